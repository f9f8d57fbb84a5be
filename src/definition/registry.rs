//! The types of step that a YAML file can name.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;

use super::yaml::Node;
use crate::error::Result;
use crate::step::StepConfig;
use crate::steps::{
    Abort, Append, Compute, Filter, Generate, GroupBy, IntervalJoin, Iterate, Join, Limit, Log,
    Lookup, ParseJson, ReadCsv, ReadFixedWidth, ReadJson, Repeat, Rows, Select, Sequence, Sort,
    Switch, Throttle, Unique, Watermark, Window, WindowJoin, WriteCsv, WriteFixedWidth, WriteJson,
};

/// The types of step that YAML files can name. By default, the built-in ones.
///
/// ```
/// use samovar::step::{Binder, Bound, StepConfig};
/// use samovar::{Registry, Result, async_trait};
/// # use samovar::{Flow, Input, Output, Step};
/// # struct PageStep;
/// # impl Step for PageStep {
/// #     async fn process_row(&mut self, _: &mut Input, _: &mut Output) -> Result<Flow> { Ok(Flow::Done) }
/// # }
///
/// /// Pages whoever is on call.
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// #[serde(deny_unknown_fields)]
/// struct Page { team: String }
///
/// #[async_trait]
/// impl StepConfig for Page {
///     async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
///         Ok(Bound::new(binder.input()).stage(|| PageStep).writes())
///     }
/// }
///
/// let registry = Registry::default().register::<Page>("page");
/// let alerts = registry.parse("steps: [{generate: 1}, {page: {team: data}}]")?;
/// # Ok::<(), samovar::Error>(())
/// ```
#[derive(Clone)]
pub struct Registry {
    pub(crate) kinds: Kinds<dyn StepConfig>,
}

/// Types of step or of entry, by name.
pub(crate) type Kinds<T> = IndexMap<String, Kind<T>>;

pub(crate) struct Kind<T: ?Sized> {
    /// The option that a value other than a map stands for.
    pub short: Option<&'static str>,
    /// What follows the type's name in a file, for the reference.
    pub example: Option<&'static str>,
    pub load: fn(&Node) -> Result<Arc<T>>,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
}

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
            .builtin::<crate::steps::ReadProperties>(
                "read_properties",
                "path",
                "settings.properties",
            )
            .builtin::<crate::steps::ListFiles>(
                "list_files",
                "path",
                r"{ path: inbox, include: '.*\.csv' }",
            )
            .builtin::<WriteCsv>("write_csv", "path", "report.csv")
            .builtin::<WriteFixedWidth>(
                "write_fixed_width",
                "path",
                "{ path: accounts.txt, widths: { id: 8, name: 30 } }",
            )
            .builtin::<crate::steps::WriteText>(
                "write_text",
                "path",
                "{ path: report.txt, separator: ' | ' }",
            )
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
            .builtin::<crate::steps::QueryJson>(
                "query_json",
                None,
                "{ field: body, paths: { title: $..title, price: $..price } }",
            )
            .builtin::<Sequence>("sequence", "field", "{ field: line, start: 10, increment: 10 }")
            .builtin::<crate::steps::Extract>(
                "extract",
                None,
                r"{ field: file, pattern: '(\w+)-(\d+)', into: [shop, year] }",
            )
            .builtin::<crate::steps::SplitRows>(
                "split_rows",
                None,
                "{ field: tags, by: ';', into: tag }",
            )
            .builtin::<crate::steps::Validate>(
                "validate",
                "rules",
                "[{ check: quantity > 0, field: quantity, code: NOT_POSITIVE }]",
            )
            .builtin::<crate::steps::FuzzyMatch>(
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
            .builtin::<crate::steps::Compare>("compare", None, "{ with: yesterday, keys: [id] }")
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
            .builtin::<crate::steps::Neighbours>(
                "neighbours",
                None,
                "{ keys: [account], fields: { previous: lag(amount), line: row_number() } }",
            )
            .builtin::<crate::steps::Pivot>(
                "pivot",
                None,
                "{ keys: [country], on: quarter, labels: [Q1, Q2], value: sum(net) }",
            )
            .builtin::<crate::steps::Unpivot>(
                "unpivot",
                None,
                "{ label: quarter, values: { sales: [q1, q2, q3, q4] } }",
            )
            .builtin::<crate::steps::MergeSorted>(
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
            .builtin::<crate::steps::Sample>("sample", "rows", "{ rows: 100, seed: 7 }")
            .builtin::<crate::steps::Duplicate>(
                "duplicate",
                "times",
                "{ times: quantity, field: piece }",
            )
            .builtin::<crate::steps::Hold>("hold", "until", "[load_customers]")
            .builtin::<crate::steps::Execute>(
                "execute",
                None,
                r#"{ program: "'file'", args: [path], output_field: kind }"#,
            )
            .builtin::<crate::steps::Delay>("delay", "seconds", "0.5 * attempt")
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
            .builtin::<crate::steps::ReadExcel>(
                "read_excel",
                "path",
                "{ path: orders.xlsx, sheet: January }",
            )
            .builtin::<crate::steps::WriteExcel>(
                "write_excel",
                "path",
                "{ path: report.xlsx, sheet: Revenue }",
            )
            .builtin::<crate::steps::ReadCells>("read_cells", None, "{ path_field: file, columns: [sku, price], sheets: [{ name: Prices, skip_rows: 3 }] }")
            .builtin::<crate::steps::WriteCells>("write_cells", "path", "{ path: log.xlsx, keep_file: true, append: true, header_once: true }");
        registry
    }

    /// Lets files use `name` for steps that `C` configures. Its doc comments become its reference.
    #[must_use]
    pub fn register<C: StepConfig + DeserializeOwned + JsonSchema>(mut self, name: &str) -> Self {
        self.kinds.insert(name.to_owned(), Kind::of::<C>());
        self
    }

    /// The name of each type of step.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.kinds.keys().map(String::as_str)
    }

    /// The steps that run scripts, or talk to web services and message brokers, as far as features allow.
    fn with_services(self) -> Self {
        let registry = self;
        #[cfg(feature = "javascript")]
        let registry = registry.builtin::<crate::steps::JavaScript>(
            "javascript",
            "script",
            "{ script: 'var words = title.split(\" \").length', fields: { words: integer } }",
        );
        #[cfg(feature = "http")]
        let registry = registry.builtin::<crate::steps::Http>(
            "http",
            "url",
            "{ url: 'https://api.example.com/users/{user_id}', accept: [404], status_field: status }",
        );
        #[cfg(feature = "kafka")]
        let registry = registry
            .builtin::<crate::steps::ReadKafka>(
                "read_kafka",
                None,
                "{ brokers: 'localhost:9092', topic: orders, fields: { id: integer } }",
            )
            .builtin::<crate::steps::CommitKafka>(
                "commit_kafka",
                None,
                "{ brokers: 'localhost:9092', topic: orders, group: billing }",
            )
            .builtin::<crate::steps::WriteKafka>(
                "write_kafka",
                None,
                "{ brokers: 'localhost:9092', topic: totals, key: customer_id }",
            );
        registry
    }

    #[cfg(feature = "xml")]
    fn with_xml(self) -> Self {
        use crate::steps::{ParseXml, ReadXml, WriteXml};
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
            .builtin::<crate::steps::QueryXml>(
                "query_xml",
                None,
                "{ field: body, records: //line, paths: { total: '@price * @quantity' } }",
            )
            .builtin::<crate::steps::XmlEvents>(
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
        use crate::steps::{
            GetFiles, GetLogEntry, GetRows, PutFiles, PutRows, RunChild, SetVariables,
        };
        self.builtin::<GetRows>("get_rows", None, "{ fields: { table_name: string } }")
            .builtin::<PutRows>("put_rows", None, "{}")
            .builtin::<GetFiles>("get_files", None, "{}")
            .builtin::<GetLogEntry>("get_log_entry", None, "{ since: changed_after }")
            .builtin::<crate::steps::ProcessFiles>(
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
        use crate::steps;
        let registry = self
            .builtin::<steps::ReadArrow>("read_arrow", "path", "orders.arrow")
            .builtin::<steps::WriteArrow>("write_arrow", "path", "report.arrow");
        #[cfg(feature = "parquet")]
        let registry = registry
            .builtin::<steps::ReadParquet>("read_parquet", "path", "orders/*.parquet")
            .builtin::<steps::WriteParquet>(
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
        use crate::steps::{
            Combination, Dimension, ExecuteSql, JoinQuery, LookupTable, NextValue, ReadTable,
            TableExists, WriteTable,
        };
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

impl<T: ?Sized> Clone for Kind<T> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

impl Kind<dyn StepConfig> {
    fn of<C: StepConfig + DeserializeOwned + JsonSchema>() -> Self {
        let load = |node: &Node| Ok(Arc::new(node.read::<C>()?) as _);
        Self { short: None, example: None, load, schema: C::json_schema }
    }
}
