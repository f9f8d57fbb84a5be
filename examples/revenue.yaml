# Revenue by customer segment and country. From the repository's root:
#
#     samovar run examples/revenue.yaml
#
# The data is made up. One order has the quantity `two`: it is logged, and the run goes on.
name: revenue
params:
  data: examples/data
  output: "-" # standard output
steps:
  - name: customers
    read_csv:
      path: ${data}/customers.csv
  - name: orders
    read_csv:
      path: ${data}/orders-*.csv
      fields: { quantity: integer, ordered_at: timestamp } # the others are inferred
  - name: live
    filter: status <> 'cancelled'
  - name: named
    lookup: { table: customers, keys: [customer_id], fields: [segment] }
  - name: priced
    compute:
      net: quantity * unit_price * (1 - coalesce(discount, 0))
  - name: totals
    group_by:
      keys: [segment, country]
      aggregates:
        orders: count(*)
        revenue: round(sum(net), 2)
  - name: ranked
    sort: [revenue desc]
  - name: report
    write_csv:
      path: ${output}
  - name: rejects
    from: orders.errors
    log:
      message: rejected order
      fields: [order_id, error_description]
