# People who open an auction in the ten seconds in which they register.
name: q8
params:
  data: ~
  output: ~
steps:
  - read_json: ${data}/auction
  - watermark: { time: date_time, unit: ms, delay: 4s }
  - name: sellers
    window: { tumbling: 10s, keys: [seller] }
  - read_json: ${data}/person
  - watermark: { time: date_time, unit: ms, delay: 4s }
  - window: { tumbling: 10s, keys: [id, name] }
  - window_join: { table: sellers, keys: { id: seller }, tumbling: 10s }
  - compute: { starttime: from_unix_millis(window_start) }
  - select: [id, name, starttime]
  - write_csv: ${output}
