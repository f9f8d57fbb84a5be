# Orders and revenue by country and category, without the cancelled orders.
name: rollup
params:
  data: ~
  output: ~
steps:
  - name: orders
    read_csv: ${data}/orders.csv
  - name: live
    filter: status <> 'cancelled'
  - name: totals
    group_by:
      keys: [country, category]
      aggregates:
        orders: count(*)
        revenue: sum(quantity * unit_price * (1 - coalesce(discount, 0)))
  - name: result
    write_csv: ${output}
