//! What all the steps do alike with their database, as Kettle's layer over JDBC does.

use std::collections::HashMap;

use serde_json::{Map, Value as Json, json};

use crate::error::Result;
use crate::kettle::connections::{Connection, System};
use crate::kettle::field::{Field, Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::native::{flag, merged};
use crate::kettle::value::{Value, cast};
use crate::kettle::xml::{Xml, verbatim};
use crate::row::Type;

/// Stands for a row's value in the name of a table. XML cannot hold it.
pub const FROM_ROW: &str = "\u{1}";

/// The database of one step.
pub struct Target<'a> {
    pub connection: Connection,
    xml: Xml<'a>,
    /// For each field, the one that goes to the database in its place.
    sent: HashMap<String, String>,
}

impl<'a> Target<'a> {
    pub fn read(xml: Xml<'a>) -> Self {
        Self { connection: Connection::read(xml, "connection"), xml, sent: HashMap::new() }
    }

    /// Whether the whole transformation is one transaction.
    pub fn is_transactional(&self) -> bool {
        self.xml.scope().document.root.flag("info/unique_connections") == Some(true)
    }

    /// The native `commit_every` for so many rows.
    pub fn commits(&self, rows: u64) -> Option<u64> {
        (!self.is_transactional()).then_some(rows)
    }

    /// The same for the step's `<commit>`, in which 0 stands for `unlimited`.
    pub fn commit_size(&self, unlimited: u64) -> Option<u64> {
        let rows = self.xml.count::<i64>("commit").and_then(|it| u64::try_from(it).ok());
        self.commits(rows.filter(|it| *it > 0).unwrap_or(unlimited))
    }

    /// The table that the `<schema>` and the `<table>` under `parent` name.
    pub fn table(&self, parent: &str) -> String {
        let [schema, table] =
            ["schema", "table"].map(|it| self.xml.template(&format!("{parent}{it}")));
        self.connection.table(self.xml, &schema, &table)
    }

    /// Adds a field with the name of each row's table, in which `part` stands for [`FROM_ROW`].
    pub async fn table_field(
        &self,
        step: &mut Lowering<'_>,
        schema: &str,
        table: &str,
        part: Value,
    ) -> Result<String> {
        let name = self.connection.table(self.xml, &self.xml.template(schema), table);
        let (before, after) = name.split_once(FROM_ROW).unwrap_or((&name, ""));
        let [before, after] =
            [before, after].map(|it| (!it.is_empty()).then(|| Value::template(it).sql));
        let parts = before.into_iter().chain([part.to(Kind::String)?.sql]).chain(after);
        let sql = format!("({})", Vec::from_iter(parts).join(" || "));
        Ok(step.temporary(Value::new(sql, Kind::String)).await?.name)
    }

    /// The name of a field that has the value as Kettle sends it.
    pub async fn send(&mut self, step: &mut Lowering<'_>, name: &str) -> Result<String> {
        let field = step.field(name)?;
        if let Some(sent) = self.sent.get(&field.name) {
            return Ok(sent.clone());
        }
        let value = self.as_sent(&field);
        let sent =
            if value.sql == field.sql { field.clone() } else { step.temporary(value).await? };
        self.sent.insert(field.name, sent.name.clone());
        Ok(sent.name)
    }

    pub fn as_sent(&self, value: &Value) -> Value {
        let sql = &value.sql;
        match (value.kind, value.format.precision) {
            (Kind::Boolean, _) if !self.connection.supports("BOOLEAN") => Value::new(
                format!("case {sql} when true then 'Y' when false then 'N' end"),
                Kind::String,
            ),
            (Kind::Number, Some(digits)) => {
                Value::new(format!("round_by({sql}, {digits}, 'half_even')"), Kind::Number)
            }
            _ => value.clone(),
        }
    }

    pub async fn send_all(
        &mut self,
        step: &mut Lowering<'_>,
        names: &[impl AsRef<str> + Sync],
    ) -> Result<Vec<String>> {
        let mut sent = Vec::new();
        for name in names {
            sent.push(self.send(step, name.as_ref()).await?);
        }
        Ok(sent)
    }

    /// A native map of `field: column`. A field that goes to several columns is copied.
    pub async fn pairs(
        &mut self,
        step: &mut Lowering<'_>,
        pairs: &[(&str, &str)],
    ) -> Result<Map<String, Json>> {
        let mut map = Map::new();
        for (field, name) in pairs {
            let mut sent = self.send(step, field).await?;
            if map.contains_key(&sent) {
                sent = step.temporary(step.field(&sent)?.value).await?.name;
            }
            map.insert(sent, column(name).into());
        }
        Ok(map)
    }

    /// The native options for SQL in which Kettle may replace variables.
    pub fn query(&self, sql: &str, has_variables: bool) -> Json {
        let sql = if has_variables { self.xml.template_of(sql) } else { verbatim(sql) };
        json!({ "splice": flag(sql.contains("${")), "query": sql })
    }

    /// Adds a native step on this database.
    pub async fn add(
        &self,
        step: &mut Lowering<'_>,
        kind: &'static str,
        options: Json,
    ) -> Result<()> {
        let common = json!({ "url": self.connection.url(step), "lenient": true });
        step.add(kind, merged(common, options)).await
    }

    /// The same for one whose fields are those of its input and then these, whatever the database.
    pub async fn add_with(
        &self,
        step: &mut Lowering<'_>,
        kind: &'static str,
        options: Json,
        added: impl IntoIterator<Item = Field>,
    ) -> Result<()> {
        let fields = step.fields().list.iter().cloned().chain(added).collect();
        self.add(step, kind, options).await?;
        step.declare(fields);
        Ok(())
    }

    /// A column's value, in the type that Kettle reads it as.
    pub fn as_read(&self, column: &Value) -> Result<Value> {
        let (kind, precision) = match column.held_as {
            Type::Date => return Ok(Value::new(cast(&column.sql, Type::Timestamp), Kind::Date)),
            Type::Timestamp if self.connection.supports("TIMESTAMP") => (Kind::Timestamp, None),
            Type::Integer => (Kind::Integer, Some(0)),
            Type::Decimal { .. } if column.format.length.is_none() => (Kind::BigNumber, None),
            Type::Decimal { precision: ..=18, scale: 0 } => (Kind::Integer, Some(0)),
            Type::Decimal { precision: ..=15, scale } => (Kind::Number, Some(scale.into())),
            Type::Decimal { scale, .. } => (Kind::BigNumber, Some(scale.into())),
            Type::Binary if self.connection.system == System::Sqlite => (Kind::String, None),
            _ => return Ok(column.clone()),
        };
        Ok(column.to(kind)?.with_format(&Format { precision, ..column.format.clone() }))
    }

    /// Does that to the fields from this position on.
    pub async fn retype(&self, step: &mut Lowering<'_>, first: usize) -> Result<()> {
        for field in Vec::from_iter(step.fields().list.iter().skip(first).cloned()) {
            step.set(&field.name, self.as_read(&field)?).await?;
        }
        Ok(())
    }
}

/// A column's name without the quotes that a user may have put around it.
pub fn column(name: &str) -> &str {
    let inside = name.strip_prefix(['"', '`', '[']).and_then(|it| it.strip_suffix(['"', '`', ']']));
    inside.unwrap_or(name)
}

/// For a native map that must be given even if it is empty. One whose sides are equal is a list.
pub fn listed(pairs: Map<String, Json>) -> Json {
    match pairs.iter().all(|(field, column)| column == field) {
        _ if pairs.is_empty() => json!("[]"),
        true => pairs.into_values().collect(),
        false => pairs.into(),
    }
}

/// A new field for the option at `path`, if that names one.
pub fn new_field(step: &Lowering, xml: Xml, path: &str, value: Value) -> Option<Field> {
    let name = Some(xml.value(path)).filter(|name| !name.is_empty())?;
    Some(Field::new(step.fields().free_name(&name), value))
}

/// So many names for temporary fields that one native step adds.
pub fn temporary_names(step: &Lowering, count: usize) -> Vec<String> {
    (1..=count).map(|number| format!("{}.{number}", step.temporary_name())).collect()
}
