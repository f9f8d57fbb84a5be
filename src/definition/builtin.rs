//! The built-in types of step: each one's name in a file, its short form and an example.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{Kind, Registry};
use crate::step::StepConfig;
use crate::steps::*;

impl Default for Registry {
    fn default() -> Self {
        Self { kinds: IndexMap::new() }
            .builtin::<ReadCsv>(
                "read_csv",
                "path",
                "{ path: orders-*.csv, fields: { quantity: integer } }",
            )
            .builtin::<ReadFixedWidth>(
                "read_fixed_width",
                "path",
                "{ path: accounts.txt, widths: { id: 8, name: 30 } }",
            )
            .builtin::<ReadJson>(
                "read_json",
                "path",
                "{ path: events.jsonl, fields: { at: timestamp } }",
            )
            .with_spreadsheets()
            .builtin::<ReadProperties>("read_properties", "path", "settings.properties")
            .builtin::<ListFiles>("list_files", "path", r"{ path: inbox, include: '.*\.csv' }")
            .builtin::<WriteCsv>("write_csv", "path", "report.csv")
            .builtin::<WriteFixedWidth>(
                "write_fixed_width",
                "path",
                "{ path: accounts.txt, widths: { id: 8, name: 30 } }",
            )
            .builtin::<WriteText>("write_text", "path", "{ path: report.txt, separator: ' | ' }")
            .builtin::<WriteJson>("write_json", "path", "report.jsonl")
            .with_xml()
            .with_columnar_files()
            .builtin::<Generate>("generate", "rows", "{ rows: 1000, field: id }")
            .builtin::<Rows>(
                "rows",
                "values",
                "[{ currency: EUR, rate: 1.0 }, { currency: USD, rate: 0.92 }]",
            )
            .builtin::<Filter>("filter", "condition", "status <> 'cancelled'")
            .builtin::<Switch>("switch", None, "{ large: quantity >= 10, single: quantity = 1 }")
            .builtin::<Compute>("compute", None, "{ net: quantity * unit_price, tax: net * 0.2 }")
            .builtin::<Select>("select", "keep", "{ keep: [id, qty], rename: { qty: quantity } }")
            .builtin::<ParseJson>(
                "parse_json",
                None,
                "{ field: body, fields: { id: integer }, paths: { city: $.address.city } }",
            )
            .builtin::<QueryJson>(
                "query_json",
                None,
                "{ field: body, paths: { title: $..title, price: $..price } }",
            )
            .builtin::<Sequence>("sequence", "field", "{ field: line, start: 10, increment: 10 }")
            .builtin::<Extract>(
                "extract",
                None,
                r"{ field: file, pattern: '(\w+)-(\d+)', into: [shop, year] }",
            )
            .builtin::<SplitRows>("split_rows", None, "{ field: tags, by: ';', into: tag }")
            .builtin::<Validate>(
                "validate",
                "rules",
                "[{ check: quantity > 0, field: quantity, code: NOT_POSITIVE }]",
            )
            .builtin::<FuzzyMatch>(
                "fuzzy_match",
                None,
                "{ table: cities, compare: city, with: name, max: 2, fields: [country] }",
            )
            .builtin::<Lookup>(
                "lookup",
                None,
                "{ table: customers, keys: [customer_id], fields: [segment] }",
            )
            .builtin::<Join>("join", None, "{ table: products, keys: [sku], type: left }")
            .builtin::<Compare>("compare", None, "{ with: yesterday, keys: [id] }")
            .builtin::<IntervalJoin>(
                "interval_join",
                None,
                "{ table: payments, keys: [order_id], from: 0s, to: 15m }",
            )
            .builtin::<WindowJoin>(
                "window_join",
                None,
                "{ table: clicks, keys: [ad_id], tumbling: 1m }",
            )
            .builtin::<GroupBy>(
                "group_by",
                None,
                "{ keys: [country], aggregates: { orders: count(*) } }",
            )
            .builtin::<Sort>("sort", "keys", "[country, revenue desc]")
            .builtin::<Unique>("unique", "keys", "[customer_id]")
            .builtin::<Neighbours>(
                "neighbours",
                None,
                "{ keys: [account], fields: { previous: lag(amount), line: row_number() } }",
            )
            .builtin::<Pivot>(
                "pivot",
                None,
                "{ keys: [country], on: quarter, labels: [Q1, Q2], value: sum(net) }",
            )
            .builtin::<Unpivot>(
                "unpivot",
                None,
                "{ label: quarter, values: { sales: [q1, q2, q3, q4] } }",
            )
            .builtin::<MergeSorted>(
                "merge_sorted",
                None,
                "{ inputs: [orders, returns], keys: [at] }",
            )
            .builtin::<Watermark>("watermark", "time", "{ time: ts, unit: ms, delay: 2s }")
            .builtin::<Window>(
                "window",
                None,
                "{ tumbling: 1m, keys: [page], aggregates: { hits: count(*) } }",
            )
            .builtin::<Limit>("limit", "rows", "10")
            .builtin::<Sample>("sample", "rows", "{ rows: 100, seed: 7 }")
            .builtin::<Duplicate>("duplicate", "times", "{ times: quantity, field: piece }")
            .builtin::<Hold>("hold", "until", "[load_customers]")
            .builtin::<Execute>(
                "execute",
                None,
                r#"{ program: "'cksum'", args: [path], output_field: sum }"#,
            )
            .builtin::<Delay>("delay", "seconds", "0.5 * attempt")
            .builtin::<Append>("append", "inputs", "[this_year, last_year]")
            .builtin::<Log>(
                "log",
                "message",
                "{ message: late order, fields: [order_id], rows: 10 }",
            )
            .builtin::<Abort>(
                "abort",
                "message",
                "{ message: a price is negative, when: unit_price < 0 }",
            )
            .builtin::<Throttle>("throttle", "rows_per_second", "50")
            .builtin::<Iterate>("iterate", None, "{}")
            .builtin::<Repeat>("repeat", "to", "loop")
            .with_jobs()
            .with_databases()
            .with_services()
    }
}

impl Registry {
    fn with_spreadsheets(self) -> Self {
        let registry = self;
        #[cfg(feature = "excel")]
        let registry = registry
            .builtin::<ReadExcel>(
                "read_excel",
                "path",
                "{ path: orders.xlsx, sheet: January }",
            )
            .builtin::<WriteExcel>(
                "write_excel",
                "path",
                "{ path: report.xlsx, sheet: Revenue }",
            )
            .builtin::<ReadCells>("read_cells", None, "{ path_field: file, columns: [sku, price], sheets: [{ name: Prices, skip_rows: 3 }] }")
            .builtin::<WriteCells>("write_cells", "path", "{ path: log.xlsx, keep_file: true, append: true, header_once: true }");
        registry
    }

    /// The steps that run scripts, or talk to web services and message brokers, as far as features allow.
    fn with_services(self) -> Self {
        let registry = self;
        #[cfg(feature = "javascript")]
        let registry = registry.builtin::<JavaScript>(
            "javascript",
            "script",
            "{ script: 'var words = title.split(\" \").length', fields: { words: integer } }",
        );
        #[cfg(feature = "http")]
        let registry = registry.builtin::<Http>(
            "http",
            "url",
            "{ url: 'https://api.example.com/users/{user_id}', accept: [404], status_field: status }",
        );
        #[cfg(feature = "kafka")]
        let registry = registry
            .builtin::<ReadKafka>(
                "read_kafka",
                None,
                "{ brokers: 'localhost:9092', topic: orders, fields: { id: integer } }",
            )
            .builtin::<CommitKafka>(
                "commit_kafka",
                None,
                "{ brokers: 'localhost:9092', topic: orders, group: billing }",
            )
            .builtin::<WriteKafka>(
                "write_kafka",
                None,
                "{ brokers: 'localhost:9092', topic: totals, key: customer_id }",
            );
        registry
    }

    #[cfg(feature = "xml")]
    fn with_xml(self) -> Self {
        self.builtin::<ReadXml>("read_xml", "path", "{ path: orders.xml, records: /orders/order }")
            .builtin::<WriteXml>(
                "write_xml",
                "path",
                "{ path: orders.xml, root: orders, row: order }",
            )
            .builtin::<ParseXml>(
                "parse_xml",
                None,
                "{ field: body, paths: { city: address/city } }",
            )
            .builtin::<QueryXml>(
                "query_xml",
                None,
                "{ field: body, records: //line, paths: { total: '@price * @quantity' } }",
            )
            .builtin::<XmlEvents>(
                "xml_events",
                None,
                "{ path_field: file, parts: { at: path, text: value }, trim: true }",
            )
    }

    #[cfg(not(feature = "xml"))]
    fn with_xml(self) -> Self {
        self
    }

    fn with_jobs(self) -> Self {
        self.builtin::<GetRows>("get_rows", None, "{ fields: { table_name: string } }")
            .builtin::<PutRows>("put_rows", None, "{}")
            .builtin::<GetFiles>("get_files", None, "{}")
            .builtin::<GetLogEntry>("get_log_entry", None, "{ since: changed_after }")
            .builtin::<ProcessFiles>(
                "process_files",
                None,
                "{ action: move, field: path, to: archived }",
            )
            .builtin::<PutFiles>("put_files", "field", "path")
            .builtin::<SetVariables>("set_variables", None, "{ set: { since: latest } }")
            .builtin::<RunChild>(
                "run",
                "file",
                "{ file: copy.yaml, params: { table: table_name } }",
            )
    }

    fn with_columnar_files(self) -> Self {
        let registry = self
            .builtin::<ReadArrow>("read_arrow", "path", "orders.arrow")
            .builtin::<WriteArrow>("write_arrow", "path", "report.arrow");
        #[cfg(feature = "parquet")]
        let registry = registry
            .builtin::<ReadParquet>("read_parquet", "path", "orders/*.parquet")
            .builtin::<WriteParquet>(
            "write_parquet",
            "path",
            "{ path: report.parquet, compression: zstd }",
        );
        registry
    }

    #[cfg(not(feature = "database"))]
    fn with_databases(self) -> Self {
        self
    }

    #[cfg(feature = "database")]
    fn with_databases(self) -> Self {
        self.builtin::<ReadTable>("read_table", None, "{ url: sqlite:shop.db, table: orders }")
            .builtin::<WriteTable>(
                "write_table",
                None,
                "{ url: sqlite:shop.db, table: customers, action: upsert, keys: [id] }",
            )
            .builtin::<LookupTable>(
                "lookup_table",
                None,
                "{ url: sqlite:shop.db, table: customers, keys: { customer_id: id } }",
            )
            .builtin::<JoinQuery>(
                "join_query",
                None,
                "{ url: sqlite:a.db, query: 'SELECT * FROM t WHERE a > ?', parameters: [a] }",
            )
            .builtin::<TableExists>(
                "table_exists",
                None,
                "{ url: sqlite:shop.db, table_field: name, field: is_known }",
            )
            .builtin::<ExecuteSql>(
                "execute_sql",
                None,
                "{ url: sqlite:shop.db, sql: ANALYZE, when: end }",
            )
            .builtin::<NextValue>(
                "next_value",
                None,
                "{ url: postgres://localhost/shop, sequence: invoices, field: invoice }",
            )
            .builtin::<Dimension>(
                "dimension",
                None,
                "{ url: sqlite:a.db, table: shops, surrogate: key, keys: [id], history: [city] }",
            )
            .builtin::<Combination>(
                "combination",
                None,
                "{ url: sqlite:a.db, table: flags, surrogate: key, keys: [status, channel] }",
            )
    }

    fn builtin<C: StepConfig + DeserializeOwned + JsonSchema>(
        mut self,
        name: &str,
        short: impl Into<Option<&'static str>>,
        example: &'static str,
    ) -> Self {
        let kind = Kind { short: short.into(), example: Some(example), ..Kind::of::<C>() };
        self.kinds.insert(name.to_owned(), kind);
        self
    }
}
