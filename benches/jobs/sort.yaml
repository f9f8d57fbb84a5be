# All orders, by country and time.
name: sort
params:
  data: ~
  output: ~
steps:
  - name: orders
    read_csv: ${data}/orders.csv
  - name: sorted
    sort: [country, ordered_at, order_id]
  - name: result
    write_csv: ${output}
