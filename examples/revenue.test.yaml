# Tests of revenue.yaml. From the repository's root:
#
#     samovar test examples
file: revenue.yaml
tests:
  - name: cancelled orders bring no revenue
    given:
      customers: [{ customer_id: 1, segment: retail }]
      orders:
        - { customer_id: 1, country: DE, status: shipped, quantity: 2, unit_price: 5, discount: 0.1 }
        - { customer_id: 1, country: DE, status: cancelled, quantity: 9, unit_price: 5 }
    expect:
      totals: [{ segment: retail, country: DE, orders: 1, revenue: 9 }]

  - name: an unknown customer has no segment
    given:
      customers: data/customers.csv
      orders: [{ customer_id: 999, status: shipped }]
    expect:
      named: [{ customer_id: 999, segment: ~ }]
