# Loads a star schema into SQLite. From the repository's root:
#
#     samovar run examples/star_schema.yaml
#
# It makes two dimensions and a fact table in mart.db, all in one transaction. Running it again
# changes nothing; running it after a customer's segment has changed adds a version of that
# customer. With `--param database=postgres://…` it loads PostgreSQL instead.
name: star_schema
params:
  data: examples/data
  database: sqlite:mart.db
steps:
  - name: customers
    read_csv: ${data}/customers.csv
  - name: dim_customer
    dimension:
      url: ${database}
      table: dim_customer
      create: true
      surrogate: customer_key
      keys: [customer_id]
      history: [segment]
      overwrite: [name]

  - name: orders
    read_csv:
      path: ${data}/orders-*.csv
      fields:
        quantity: integer
        unit_price: decimal(10, 2)
        discount: decimal(3, 2)
  - name: keyed
    lookup: { table: dim_customer, keys: [customer_id], fields: [customer_key] }
  - name: dim_sale
    combination:
      url: ${database}
      table: dim_sale
      create: true
      surrogate: sale_key
      keys: [status, country, category]
  - name: fact_order
    write_table:
      url: ${database}
      table: fact_order
      create: true
      action: upsert
      keys: [order_id]
      fields: [customer_key, sale_key, ordered_at, quantity, unit_price, discount]

  - name: rejects
    from: orders.errors
    log: bad order
