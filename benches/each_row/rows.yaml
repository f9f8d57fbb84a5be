steps:
  - generate: ${rows}
  - put_rows
