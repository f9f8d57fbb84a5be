# How many bids each bidder makes in a session.
name: q11
params:
  data: ~
  output: ~
steps:
  - read_json: ${data}/bid
  - watermark: { time: date_time, unit: ms, delay: 4s }
  - window: { session: 10s, keys: [bidder], aggregates: { bids: count(*) } }
  - compute:
      starttime: from_unix_millis(window_start)
      endtime: from_unix_millis(window_end)
  - select: [bidder, bids, starttime, endtime]
  - write_csv: ${output}
