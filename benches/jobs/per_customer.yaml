# Orders, revenue and the latest order of each customer.
name: per_customer
params:
  data: ~
  output: ~
steps:
  - name: orders
    read_csv: ${data}/orders.csv
  - name: totals
    group_by:
      keys: [customer_id]
      aggregates:
        orders: count(*)
        revenue: sum(quantity * unit_price * (1 - coalesce(discount, 0)))
        last_order: max(ordered_at)
  - name: result
    write_csv: ${output}
