# The auctions with the most bids in the last ten seconds, every two seconds.
name: q5
params:
  data: ~
  output: ~
steps:
  - read_json: ${data}/bid
  - watermark: { time: date_time, unit: ms, delay: 4s }
  - window:
      sliding: 10s
      every: 2s
      keys: [auction]
      aggregates: { num: count(*) }
      top: { rows: 1, by: [num desc], ties: true }
  - select: [auction, num]
  - write_csv: ${output}
