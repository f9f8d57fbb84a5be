# Hits and bytes of each user in each minute.
name: window
params:
  data: ~
  output: ~
steps:
  - name: events
    read_json: ${data}/events.jsonl
  - name: clock
    watermark: { time: ts, unit: ms, delay: 2s }
  - name: minutes
    window:
      tumbling: 1m
      keys: [user_id]
      aggregates:
        hits: count(*)
        bytes: sum(bytes)
  - name: columns
    select: [window_start, user_id, hits, bytes]
  - name: result
    write_csv: ${output}
