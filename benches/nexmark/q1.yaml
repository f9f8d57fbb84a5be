# Every bid, in euros.
name: q1
params:
  data: ~
  output: ~
steps:
  - read_json: ${data}/bid
  - compute: { price: "0.908::decimal(4, 3) * price" }
  - select: [auction, bidder, price, date_time, extra]
  - write_csv: ${output}
