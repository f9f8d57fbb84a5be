//! Steps that ask a database about each row.

use serde_json::{Map, Value as Json, json};

use super::keys::{Keys, is_same};
use super::target::{FROM_ROW, Target, column, listed, temporary_names};
use crate::error::Result;
use crate::kettle::field::{Field, Format, Kind, Trim};
use crate::kettle::lowering::Lowering;
use crate::kettle::native::{flag, merged};
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, verbatim};

pub const DB_LOOKUP: StepType = step_type!(["DBLookup"], db_lookup)
    .notes(&["Even without a cache, neighbouring rows with the same keys share one answer."]);

pub const TABLE_EXISTS: StepType = step_type!(["TableExists"], table_exists);

pub const COLUMN_EXISTS: StepType = step_type!(["ColumnExists"], column_exists);

/// For a cache that Kettle would not limit.
const LARGE_CACHE: usize = 1 << 20;

/// The columns that a lookup reads, each into a temporary field.
pub struct Columns<'a> {
    names: Vec<(&'a str, String)>,
    /// The field that is null unless there is a match.
    pub found: String,
}

impl<'a> Columns<'a> {
    pub fn new(step: &Lowering, wanted: impl IntoIterator<Item = &'a str>) -> Self {
        let mut columns = Vec::<&str>::new();
        for name in wanted.into_iter().map(column) {
            columns.extend((!columns.iter().any(|it| is_same(it, name))).then_some(name));
        }
        let mut fields = temporary_names(step, columns.len() + 1);
        Self {
            found: fields.pop().unwrap_or_default(),
            names: columns.into_iter().zip(fields).collect(),
        }
    }

    /// The native `fields`.
    pub fn pairs(&self) -> Map<String, Json> {
        self.names.iter().map(|(column, field)| ((*column).to_owned(), json!(field))).collect()
    }

    /// The value of a column, once the native step has been added.
    pub fn value(&self, step: &Lowering, target: &Target, name: &str) -> Result<Value> {
        let field =
            self.names.iter().find(|it| is_same(it.0, column(name))).map_or(name, |it| &it.1);
        target.as_read(&step.field(field)?.value)
    }
}

async fn db_lookup(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (mut target, keys, values) = (Target::read(xml), Keys::read(xml), xml.all("lookup/value"));
    let (table, order) = (target.table("lookup/"), xml.text("lookup/orderby").trim());
    let (is_cached, loads_all) = (xml.flag("cache"), xml.flag("cache_load_all"));
    let (eats, wants_one) =
        (xml.flag("lookup/eat_row_on_failure"), xml.flag("lookup/fail_on_multiple"));
    let size = Some(xml.number_or("cache_size", 0)).filter(|it| *it > 0).unwrap_or(LARGE_CACHE);
    let must_match = step.has_error_hop() && !eats;
    let needs_found =
        eats || values.iter().any(|it| it.given("default").is_some()) || values.is_empty();
    let columns = Columns::new(step, values.iter().map(|it| it.text("name")));

    match keys.pairs().filter(|it| is_cached && loads_all && !must_match && !it.is_empty()) {
        Some(pairs) => {
            let order = if order.is_empty() {
                String::new()
            } else {
                format!(" ORDER BY {}", verbatim(order))
            };
            let query = format!("SELECT * FROM {}{order}", target.connection.in_sql(&table));
            in_memory(step, &target, &query, &pairs, &columns).await?;
        }
        None => {
            let options = json!({
                "table": table,
                "fields": listed(columns.pairs()),
                "first_by": (!wants_one || is_cached && loads_all).then_some(order),
                "found": needs_found.then_some(&columns.found),
                "must_match": flag(must_match),
                "cache": is_cached.then_some(size),
            });
            let keys = keys.options(step, &mut target, true).await?;
            target.add(step, "lookup_table", merged(options, keys)).await?;
        }
    }
    let found = Value::identifier(&columns.found);
    if eats {
        step.add("filter", json!(format!("{found} is not null"))).await?;
    }
    for it in values {
        let read = columns.value(step, &target, it.text("name"))?;
        let kind = Kind::read(it, "type").or(read.kind);
        let trim = Trim::read(it, "trim_type");
        let mut value = read.to(kind)?;
        if kind == Kind::String {
            value = value.trimmed(trim);
        }
        if let Some(default) = it.given("default") {
            let default = Value::constant(default, kind, &Format::default())?;
            value = Value::new(
                format!("case when {found} then {} else {} end", value.sql, default.sql),
                kind,
            );
        }
        step.append(it.text("rename|name"), value.with_format(&Format::default())).await?;
    }
    Ok(())
}

/// Reads the whole table when the first row comes, as Kettle does. It may have no index.
async fn in_memory(
    step: &mut Lowering<'_>,
    target: &Target<'_>,
    query: &str,
    pairs: &[(&str, &str)],
    columns: &Columns<'_>,
) -> Result<()> {
    let input = step.stream().await?;
    step.add("limit", json!(1)).await?;
    let first = step.stream().await?;
    target
        .add(step, "read_table", json!({ "query": query, "splice": true, "input": first.port() }))
        .await?;
    let (mut kept, mut kinds) = (Vec::new(), Vec::new());
    for ((_, name), key) in pairs.iter().zip(temporary_names(step, pairs.len())) {
        let field = step.set(&key, target.as_read(&step.field(name)?.value)?.nulled()).await?;
        kinds.push((key.clone(), field.kind));
        kept.push((field, key));
    }
    for (name, field) in &columns.names {
        kept.push((step.field(name)?, field.clone()));
    }
    kept.push((
        step.set(&columns.found, Value::new("true", Kind::Boolean)).await?,
        columns.found.clone(),
    ));
    step.select(kept).await?;
    let table = step.stream().await?;

    step.switch_to(input).await?;
    let mut keys = Map::new();
    for ((name, _), (key, kind)) in pairs.iter().zip(kinds) {
        keys.insert(step.temporary(step.field(name)?.to(kind)?.nulled()).await?.name, key.into());
    }
    step.add("lookup", json!({ "table": table.port(), "keys": keys, "nulls_match": true })).await
}

async fn table_exists(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    exists(step, xml, true, None).await
}

async fn column_exists(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let column = step.field(xml.text("columnnamefield"))?.name;
    exists(step, xml, xml.flag("istablenameInfield"), Some(column)).await
}

async fn exists(
    step: &mut Lowering<'_>,
    xml: Xml<'_>,
    is_in_field: bool,
    column: Option<String>,
) -> Result<()> {
    let (target, field) = (Target::read(xml), xml.text("tablenamefield"));
    let table =
        target.connection.table(xml, &xml.template("schemaname"), &xml.template("tablename"));
    let place = match is_in_field {
        true => {
            let name = step.field(field)?.value;
            json!({ "table_field": target.table_field(step, "schemaname", FROM_ROW, name).await? })
        }
        false => json!({ "table": table }),
    };
    let name = step.fields().free_name(&xml.value("resultfieldname"));
    let options = merged(place, json!({ "column_field": column, "field": name }));
    target
        .add_with(step, "table_exists", options, [Field::new(&name, Value::new("", Kind::Boolean))])
        .await
}
