# Each row joined with one of a table that is as large.
params:
  rows: ~
steps:
  - generate: ${rows}
  - name: scattered
    compute: { key: (n * 2654435761) % 1000000007, amount: n % 100 }
  - name: table
    compute: { other: amount }
  - from: scattered
    join: { table: table, keys: [key], fields: [other] }
  - group_by: { aggregates: { rows: count(*), total: sum(amount) } }
  - write_csv: "-"
