# Makes the files that the manual's snippets name, in the current folder.
set -euo pipefail

# Writes a file, with a line for each further argument.
put() {
    mkdir -p "$(dirname "$1")"
    printf '%s\n' "${@:2}" >"$1"
}

# Writes a CSV file of one row, given each field as NAME=VALUE.
put_row() {
    local file=$1 IFS=,
    shift
    put "$file" "${*%%=*}" "${*#*=}"
}

# The row that a fragment is given, and those of the steps that it joins.
put_row row.csv id=1 order_id=1 customer_id=1 user_id=1 ad_id=1 message_id=1 account=1 sku=tea \
    status=shipped channel=web country=DE city=Berlim page=/ quarter=Q1 title='Green tea' \
    email=ann@example.org tags='hot;green' quantity=2 qty=2 unit_price=4.5 discount=0.1 net=8.1 \
    revenue=8.1 amount=8.1 q1=1 q2=2 q3=3 q4=4 a=0 attempt=0 ts=1000 due='31 Jan 2026' \
    at='2026-01-31 12:00:00' sent_at='2026-01-31 12:00:00' ordered_at='2026-01-31 12:00:00' \
    latest=2026-01-31 name=customers table_name=customers file=north-2026 path=south.csv \
    archived=south.old
put_row matches.csv order_id=1 customer_id=1 ad_id=1 sku=tea segment=public at='2026-01-31 12:00:01'
put_row cities.csv name=Berlin country=DE at='2026-01-31 12:00:00'
put bodies.csv body '<order><address><city>Bonn</city></address><prices><price sku="a">2</price></prices><line sku="a" price="2" quantity="3"><details/></line></order>'
put bodies.jsonl '{"body": {"id": 1, "address": {"city": "Bonn"}, "lines": [{"quantity": 2, "product": {"sku": "a"}}], "books": [{"title": "Tea", "price": 9}]}}'

put orders.csv id,quantity 1,2 ,3
put orders-1.csv id,quantity 1,2
put south.csv id,amount 1,2.5
put north/1.csv id,amount 2,3.5
put inbox/orders-1.csv id 1
put users.csv user_id,country 1,DE
put people.csv 'born;seen;salary;active' '3. März 1990;31/01/2026 12:00;1.234,50;Y'
put dump.txt $'id\tnote' $'1\t\\N'
put report.txt Sales by region 'north|12' 'Page 1' 'south|n/a' End
put accounts.txt "$(printf '%-8s%s' 1 Ann)"
put statement.txt Accounts "$(printf '%-8s%-30s%s' 1 Ann 2026-01-31)"
put settings.properties colour=green
put events.jsonl '{"ts": 1000, "at": "2026-01-31 12:00:00", "page": "/", "bytes": 5}' \
    '{"ts": 99000, "page": "/", "bytes": 7}' '{"ts": 2000, "page": "/late", "bytes": 9}'
put logs/1.jsonl '{"at": "2026-01-31 12:00:00", "user": 1, "page": "/"}'
put users.json '{"data": {"items": [{"id": 1, "address": {"city": "Bonn"}, "tags": ["new"]}]}}'
put orders.xml '<orders><order id="2"/><batch name="a"><order id="1"><address><city>Bonn</city></address></order></batch></orders>'
put exports/1.xml '<order id="1">tea</order>'

# What jobs and commands run.
put load.yaml 'steps: [read_csv: work/orders.csv, write_csv: loaded.csv]'
put fetch.yaml 'steps: [rows: [name: orders], write_table: { url: "sqlite:warehouse.db", table: sources, create: true }]'
put copy.yaml 'params: { table: ~ }' 'steps: [read_table: { url: "sqlite:shop.db", table: "${table}" }]'
put results.yaml 'steps: [read_csv: row.csv, put_rows: {}, put_files: path]'
put with_results.yaml 'entries: [run: results.yaml, run: block.yaml]'
put orders.yaml 'steps: [read_csv: orders.csv, write_csv: copied.csv]'
put orders.ktr '<transformation>
  <info><parameters><parameter><name>table</name><default_value>orders</default_value></parameter></parameters></info>
  <order><hop><from>Read</from><to>Write</to></hop></order>
  <step>
    <name>Read</name><type>CsvInput</type><filename>${table}.csv</filename><header>Y</header>
    <fields><field><name>id</name><type>String</type></field></fields>
  </step>
  <step><name>Write</name><type>TextFileOutput</type><file><name>copied</name></file></step>
</transformation>'
cp orders.ktr load.ktr
mkdir pipelines reports orders
cp orders.yaml pipelines

# Databases, and the formats that are not text.
samovar run --quiet /dev/stdin <<'YAML'
steps:
  - rows: [{ id: 1, status: shipped, ordered_on: 2026-01-31 }]
  - write_csv: orders.csv.zip
  - write_arrow: orders.arrow
  - write_parquet: orders/1.parquet
  - write_excel: { path: orders.xlsx, sheet: January }
  - write_excel: { path: orders-1.xlsx, sheet: 2026-01 }
  - write_excel: { path: letterhead.xlsx, sheet: Styles }
  - rows: [{ sku: tea, price: 4.5 }]
  - write_cells: { path: prices.xlsx, sheet: Prices, start: A4 }
  - write_cells: { path: reports/1.xlsx, sheet: 2026-01, start: B4 }
  - rows: [{ id: 1, a: 1, name: Ann, city: Bonn, status: new, channel: web }]
  - write_table: { url: "sqlite:a.db", table: t, create: true }
  - write_table: { url: "sqlite:shop.db", table: customers, create: true, fields: [id, name] }
  - dimension: { url: "sqlite:a.db", table: shops, create: true, surrogate: key, keys: [id], history: [city] }
  - select: { drop: [key] }
  - combination: { url: "sqlite:a.db", table: flags, create: true, surrogate: key, keys: [status, channel] }
  - rows: [{ id: 1, quantity: 1 }]
  - write_table: { url: "sqlite:shop.db", table: orders, create: true, keys: [id], action: upsert }
YAML
mv orders.csv.zip inbox/orders.zip
