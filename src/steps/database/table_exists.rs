use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::binding;
use super::builders::option_builders;
use super::work::{Done, Piece, Work};
use super::working::Frame;
use super::writing::Named;
use crate::database::{Counts, Table, TableName, Turn, Url};
use crate::error::Result;
use crate::row::{Type, Value, types};
use crate::step::{Binder, Bound, StepConfig};

/// Adds to each row whether a database has a table, or a table has a column.
///
/// ```
/// use samovar::steps::TableExists;
///
/// let known = TableExists::named_by("sqlite:shop.db", "source", "is_known");
/// let has_column = TableExists::new("sqlite:shop.db", "orders", "is_there").column_field("name");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TableExists {
    /// The database, as in `read_table`.
    url: Url,
    /// The table, as `name` or `schema.name`.
    table: Option<String>,
    /// In place of `table`, the field that names it.
    table_field: Option<String>,
    /// The field that names a column, which the table must have too.
    column_field: Option<String>,
    /// The name of the new field.
    field: String,
    /// Takes names as Kettle does.
    #[serde(default)]
    lenient: bool,
}

impl TableExists {
    /// Adds `field`, which says whether there is this table.
    pub fn new(url: impl Into<String>, table: impl Into<String>, field: impl Into<String>) -> Self {
        let (url, table, field) = (Url(url.into()), Some(table.into()), field.into());
        Self { url, table, table_field: None, column_field: None, field, lenient: false }
    }

    /// The same for the table that the field `table_field` names.
    pub fn named_by(
        url: impl Into<String>,
        table_field: impl Into<String>,
        field: impl Into<String>,
    ) -> Self {
        Self { table: None, table_field: Some(table_field.into()), ..Self::new(url, "", field) }
    }

    option_builders!(lenient, column_field: "Also asks for the column that this field names.");
}

#[async_trait]
impl StepConfig for TableExists {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let table = Named::bind(self.table.as_deref(), self.table_field.as_deref(), binder)?;
        let column = self.column_field.as_ref().map(|it| binder.field(it)).transpose()?;
        let session = binding::session(binder, &self.url)?;
        let added = Type::Boolean.field(&self.field);
        let output = types::schema_of(binder.input().fields().iter().chain([&added]).cloned())?;
        let work = Asking { table, column, is_lenient: self.lenient, output: Arc::clone(&output) };
        Ok(Frame::new(session, output, work).bind(binder))
    }
}

struct Asking {
    table: Named,
    column: Option<usize>,
    is_lenient: bool,
    output: SchemaRef,
}

impl Asking {
    async fn table(&self, turn: &mut Turn, name: &str) -> Result<Option<Table>> {
        let Ok(name) = TableName::read(name, turn.session.address.dialect, self.is_lenient) else {
            return Ok(None);
        };
        let columns = name.columns(turn.connection().await?).await?;
        if columns.is_none() {
            // In PostgreSQL, asking has spoilt the transaction.
            turn.undo().await?;
            turn.attempt().await?;
        }
        Ok(columns.map(|columns| Table { name, columns, can_load: false }))
    }
}

#[async_trait]
impl Work for Asking {
    async fn apply(&self, turn: &mut Turn, pieces: &[Piece]) -> Result<Done> {
        let rows = Piece::joined(pieces)?.rows;
        let (mut tables, mut answers) = (HashMap::new(), Vec::new());
        for row in 0..rows.num_rows() {
            let name = self.table.of(&rows, row);
            if !tables.contains_key(name) {
                tables.insert(name, self.table(turn, name).await?);
            }
            let column = self.column.map(|at| Value::at(rows.column(at), row));
            let has_column =
                |table: &Table| column.is_none_or(|it| table.with([&*it.text(b' ')]).is_ok());
            answers.push(tables[name].as_ref().is_some_and(has_column));
        }
        let answers: ArrayRef = Arc::new(BooleanArray::from(answers));
        Done::adding(&rows, &[answers], &self.output, Counts::default())
    }
}
