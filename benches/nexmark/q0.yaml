# Every bid, passed through.
name: q0
params:
  data: ~
  output: ~
steps:
  - read_json: ${data}/bid
  - select: [auction, bidder, price, date_time, extra]
  - write_csv: ${output}
