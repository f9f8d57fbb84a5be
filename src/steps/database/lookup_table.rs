use std::sync::Arc;

use arrow::datatypes::Schema;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::binding;
use super::matching::{Caching, Joined, Wanted};
use super::working::Frame;
use crate::database::{Column, Statement, Table, Url};
use crate::error::{Result, every};
use crate::row::{Type, types};
use crate::step::{Binder, Bound, StepConfig};
use crate::steps::join::{Pairs, key_and_field_builders};

/// Adds fields from the row of a database table that has the same keys.
///
/// Without a match, or with a null key, the added fields are null. One whose name is taken gets
/// the suffix `_right`. It sees what the run has written so far. For a table that is small or
/// mostly needed, `read_table` and `lookup` are faster.
///
/// ```
/// use samovar::steps::LookupTable;
///
/// let named = LookupTable::new("sqlite:shop.db", "customers").key("id").field("name");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LookupTable {
    /// The database, as in `read_table`.
    url: Url,
    /// The table, as `name` or `schema.name`.
    table: String,
    /// What must be equal: a list, or a map of `field: column`.
    keys: Pairs,
    /// The columns to add: a list, or a map of `column: new name`. By default, all but the keys.
    fields: Option<Pairs>,
    /// Types for some of those columns, in place of their own.
    #[serde(default)]
    types: IndexMap<String, Type>,
    /// Columns, each perhaps followed by `desc`. Of several matches, the first in this order
    /// counts. Without it, a row that has several is rejected.
    #[serde(default)]
    order_by: Vec<String>,
    /// How many answers are remembered, for a table that does not change during the run. Without
    /// it, each batch asks once for each of its keys.
    #[serde(default)]
    cache: usize,
}

impl LookupTable {
    /// Looks in this table.
    pub fn new(url: impl Into<String>, table: impl Into<String>) -> Self {
        let (keys, fields, types, order_by, cache) = Default::default();
        Self { url: Url(url.into()), table: table.into(), keys, fields, types, order_by, cache }
    }

    key_and_field_builders!();

    /// Reads a column as this type.
    #[must_use]
    pub fn read_as(mut self, column: impl Into<String>, kind: Type) -> Self {
        self.types.insert(column.into(), kind);
        self
    }

    /// Adds a column, perhaps followed by `desc`, that decides between several matches.
    #[must_use]
    pub fn order_by(mut self, column: impl Into<String>) -> Self {
        self.order_by.push(column.into());
        self
    }

    /// Remembers this many answers.
    #[must_use]
    pub fn cache(self, answers: usize) -> Self {
        Self { cache: answers, ..self }
    }

    fn query(&self, table: &Table, keys: &Table, added: &[Column]) -> Result<Statement> {
        let (mut query, dialect) = (Statement::default(), table.name.dialect);
        let matches = keys.equations(0..keys.columns.len(), &mut query).join(" AND ");
        let order = every(self.order_by.iter().map(|key| {
            let (name, direction) = match key.rsplit_once(' ') {
                Some((name, it)) if ["asc", "desc"].contains(&&*it.to_lowercase()) => (name, it),
                _ => (key.as_str(), "ASC"),
            };
            // Nulls come last, whatever the database would do.
            let column = dialect.list(&table.with([name.trim()])?.columns);
            Ok(format!("CASE WHEN {column} IS NULL THEN 1 ELSE 0 END, {column} {direction}"))
        }))?;
        let end = match &order[..] {
            [] => dialect.limit(2),
            order => format!(" ORDER BY {}{}", order.join(", "), dialect.limit(1)),
        };
        query.text =
            format!("SELECT {} FROM {} WHERE {matches}{end}", dialect.list(added), table.name);
        Ok(Statement { may_be_united: true, ..query })
    }
}

#[async_trait]
impl StepConfig for LookupTable {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        binding::refuse([(self.keys.0.is_empty(), "keys", "is empty")])?;
        let positions = every(self.keys.0.iter().map(|(field, _)| binder.field(field)))?;
        let session = binding::session(binder, &self.url)?;
        let name = binding::name(binder, &self.table, &session)?;
        let table = binding::readable(binder, &session, name).await?;
        let keys = table.with(self.keys.0.iter().map(|(_, column)| column.as_str()))?;
        let added: Vec<Column> = match &self.fields {
            Some(fields) => table.with(fields.0.iter().map(|(column, _)| column.as_str()))?.columns,
            None => table.columns.iter().filter(|it| !keys.columns.contains(it)).cloned().collect(),
        };
        binding::refuse([(added.is_empty(), "fields", "must name a column to add")])?;
        let mut fields = binding::fields(&added, &self.types)?;
        for (field, (_, name)) in fields.iter_mut().zip(self.fields.iter().flat_map(|it| &it.0)) {
            *field = types::renamed(field, name);
        }
        let schema = binding::extended(binder, &fields)?;
        let work = Caching {
            query: self.query(&table, &keys, &added)?,
            found: Arc::new(Schema::new(fields)),
            joined: Joined { schema: Arc::clone(&schema), keeps_all: true },
            wanted: if self.order_by.is_empty() { Wanted::Only } else { Wanted::First },
            capacity: self.cache,
            cache: Default::default(),
        };
        let keys = keys.columns.into_iter().map(Column::without_length).collect();
        Ok(Frame::new(session, schema, work).sends(positions, keys).bind(binder))
    }
}
