# Each order that was not cancelled, with its customer and its net price.
name: enrich
params:
  data: ~
  output: ~
steps:
  - name: customers
    read_csv: ${data}/customers.csv
  - name: orders
    read_csv: ${data}/orders.csv
  - name: live
    filter: status <> 'cancelled'
  - name: named
    lookup: { table: customers, keys: [customer_id], fields: [name, segment] }
  - name: priced
    compute:
      status: upper(status)
      net: round(quantity * unit_price * (1 - coalesce(discount, 0)), 2)
  - name: columns
    select: [order_id, ordered_at, status, name, segment, net, note]
  - name: result
    write_csv: ${output}
