# A group for each row.
params:
  rows: ~
steps:
  - generate: ${rows}
  - name: scattered
    compute: { key: (n * 2654435761) % 1000000007, amount: n % 100 }
  - group_by: { keys: [key], aggregates: { amount: sum(amount) } }
  - group_by: { aggregates: { rows: count(*), total: sum(amount) } }
  - write_csv: "-"
