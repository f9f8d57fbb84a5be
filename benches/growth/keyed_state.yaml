# A key with a timer for each row, none of which expires before the end.
params:
  rows: ~
steps:
  - generate: ${rows}
  - name: scattered
    compute: { key: (n * 2654435761) % 1000000007, amount: n % 100 }
  - watermark: { time: n, unit: ms }
  - unique: { keys: [key], expire: 30d }
  - group_by: { aggregates: { rows: count(*), total: sum(amount) } }
  - write_csv: "-"
