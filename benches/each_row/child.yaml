params:
  id: ~
steps:
  - generate: 10
  - compute: { total: "n * ${id}" }
  - filter: total > 5
  - put_rows
