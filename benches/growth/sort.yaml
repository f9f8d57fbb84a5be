# Rows sorted by a scattered key.
params:
  rows: ~
steps:
  - generate: ${rows}
  - name: scattered
    compute: { key: (n * 2654435761) % 1000000007, amount: n % 100 }
  - sort: [key]
  - group_by: { aggregates: { rows: count(*), total: sum(amount) } }
  - write_csv: "-"
