params:
  rows: 10000
  child: child.yaml
entries:
  - run: rows.yaml
  - name: each
    run: { file: "${child}", params: { id: "${row.n}" } }
    for_each_row: true
