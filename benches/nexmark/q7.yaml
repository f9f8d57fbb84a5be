# The highest bids of each ten seconds.
name: q7
params:
  data: ~
  output: ~
steps:
  - read_json: ${data}/bid
  - name: bids
    watermark: { time: date_time, unit: ms, delay: 4s }
  - name: highest
    window: { tumbling: 10s, aggregates: { price: max(price) } }
  - from: bids
    interval_join: { table: highest, keys: [price], from: -10s, to: 0s }
  - select: [auction, price, bidder, date_time, extra]
  - write_csv: ${output}
