# Every bid, with a value from a table.
name: q13
params:
  data: ~
  output: ~
steps:
  - name: side
    read_json: ${data}/side
  - read_json: ${data}/bid
  - compute: { key: auction % 10000 }
  - join: { table: side, keys: [key] }
  - select: [auction, bidder, price, date_time, value]
  - write_csv: ${output}
