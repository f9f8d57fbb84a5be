//! One log table, whose columns may have other names than Kettle's.

use std::sync::Arc;

use arrow::datatypes::Schema;
use chrono::Timelike;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::LogTables;
use super::entries::{Entry, kind};
use crate::database::{
    Change, Connection, Dialect, Limit, NewTable, Statement, Table, TableName, fetch, once,
};
use crate::error::{Error, Result};
use crate::row::{BatchBuilder, Row, Type, Value, types};

/// A log table.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogTable {
    /// Its name.
    pub(super) table: String,
    /// The column for each of Kettle's fields that is to be filled, such as `id_batch: run`. By
    /// default, each that has a column of its own name.
    columns: Option<IndexMap<String, String>>,
    /// When a run ends, the rows of its transformation or job that are older are deleted.
    pub(super) keep_days: Option<f64>,
}

/// A log table that is known to exist.
pub struct Opened<'a> {
    pub options: &'a LogTable,
    table: Table,
    is_lenient: bool,
}

impl LogTable {
    pub(super) fn new(table: String) -> Self {
        Self { table, columns: None, keep_days: None }
    }

    fn column<'a>(&'a self, field: &'a str) -> Option<&'a str> {
        self.columns.as_ref().map_or(Some(field), |it| it.get(field).map(String::as_str))
    }

    /// One that is made has the fields of `like`, and perhaps the first as its key.
    pub(super) async fn open(
        &self,
        to: &mut dyn Connection,
        dialect: &'static Dialect,
        all: &LogTables,
        like: &Entry,
        has_key: bool,
    ) -> Result<Opened<'_>> {
        let name = TableName::read(&self.table, dialect, all.lenient)?;
        let table = match name.columns(to).await? {
            Some(columns) => Table { name, columns, can_load: false },
            None if all.create => {
                let columns = like.iter().filter_map(|(field, value)| {
                    Some((self.column(field)?.to_owned(), kind(value)))
                });
                let key = self.column("id_batch").filter(|_| has_key).map(str::to_owned);
                let new = NewTable {
                    columns: columns.collect(),
                    primary_key: Vec::from_iter(key),
                    ..NewTable::default()
                };
                let (create, table) = new.define(&name);
                to.run(&create).await.map(|()| table)?
            }
            None => return Err(name.missing()),
        };
        table.with(self.columns.iter().flatten().map(|it| it.1.as_str()))?;
        Ok(Opened { options: self, table, is_lenient: all.lenient })
    }
}

impl Opened<'_> {
    /// The quoted column for a field, if there is one.
    pub fn column(&self, field: &str) -> Option<String> {
        let column = self.table.with([self.options.column(field)?]).ok()?;
        Some(self.table.name.dialect.list(&column.columns))
    }

    /// The largest value of a field among the rows that have these values. `None` too if the table
    /// lacks the field; one that it lacks is not compared.
    pub async fn largest<T: DeserializeOwned + 'static>(
        &self,
        to: &mut dyn Connection,
        field: &str,
        equal: Entry,
    ) -> Result<Option<T>> {
        let Some(column) = self.column(field) else { return Ok(None) };
        let (conditions, values) = self.conditions(equal);
        let sql = format!("SELECT max({column}) FROM {} WHERE 1 = 1{conditions}", self.table.name);
        let query = Statement::with_values(&sql, self.table.name.dialect, values)?;
        let kind = if field == "id_batch" { Type::Integer } else { Type::Timestamp };
        let found =
            fetch(to, &query, &once()?, &Arc::new(Schema::new([kind.field(field)]))).await?.rows;
        Row::all(&found).next().map_or(Ok(None), |row| row.get(field))
    }

    /// The end of a `WHERE` clause that asks for these values, and its parameters.
    fn conditions(&self, equal: Entry) -> (String, Vec<Value<'static>>) {
        let condition = |(field, value): (&'static str, Value<'static>)| {
            Some((format!(" AND {} = ?", self.column(field)?), value))
        };
        equal.into_iter().filter_map(condition).unzip()
    }

    /// Others may share the table and keep their rows for longer, so only those of `name` go.
    pub async fn delete_before(
        &self,
        to: &mut dyn Connection,
        time: Value<'static>,
        name: &str,
    ) -> Result<()> {
        let column = self.column("logdate").or_else(|| self.column("log_date"));
        let column = column
            .ok_or_else(|| Error::invalid("`keep_days` needs a column for the log's date"))?;
        let (conditions, mut values) = self.conditions(vec![("transname", name.to_owned().into())]);
        values.insert(0, time);
        let sql = format!("DELETE FROM {} WHERE {column} < ?{conditions}", self.table.name);
        let delete = Statement {
            is_lenient: true,
            ..Statement::with_values(&sql, self.table.name.dialect, values)?
        };
        to.execute(&[delete], &once()?).await.map(drop)
    }

    /// Inserts entries or, with `keys`, updates the rows that match in so many first columns.
    pub async fn write(
        &self,
        to: &mut dyn Connection,
        entries: &[Entry],
        keys: Option<usize>,
    ) -> Result<()> {
        let Some(first) = entries.first() else { return Ok(()) };
        let kept =
            Vec::from_iter((0..first.len()).filter(|at| self.column(first[*at].0).is_some()));
        let mut table =
            self.table.with(kept.iter().filter_map(|at| self.options.column(first[*at].0)))?;
        table.columns = table.columns.into_iter().map(|it| it.lenient(self.is_lenient)).collect();
        let schema =
            types::schema_of(kept.iter().map(|at| kind(&first[*at].1).field(first[*at].0)))?;
        let mut builder = BatchBuilder::new(schema, entries.len())?;
        for entry in entries {
            builder.push_row(kept.iter().zip(&table.columns).map(|(at, column)| {
                match (&entry[*at].1, column.limit) {
                    (Value::Timestamp(time), Limit::Fraction(..6)) => {
                        time.with_nanosecond(0).into()
                    }
                    (value, _) => value.clone(),
                }
            }))?;
        }
        let rows = table.fit(&builder.finish()?)?;
        let change = match keys {
            Some(keys) => Change::update(table, keys),
            None => Change::insert(table),
        };
        change.apply(to, &[rows]).await.map(drop)
    }
}
