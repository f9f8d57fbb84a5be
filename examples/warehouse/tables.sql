CREATE TABLE IF NOT EXISTS customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, country TEXT);

CREATE TABLE IF NOT EXISTS orders (
  id INTEGER PRIMARY KEY,
  customer_id INTEGER NOT NULL REFERENCES customers,
  day TIMESTAMP NOT NULL,
  quantity INTEGER NOT NULL,
  unit_price REAL NOT NULL,
  amount REAL NOT NULL
);

CREATE VIEW IF NOT EXISTS revenue AS
SELECT country, count(*) AS orders, sum(amount) AS revenue
FROM orders JOIN customers ON customers.id = customer_id
GROUP BY country;
