use std::sync::Arc;

use arrow::datatypes::Schema;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::binding;
use super::builders::option_builders;
use super::conditions::{ColumnIs, Conditions};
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
    #[serde(default)]
    keys: Pairs,
    /// Other conditions that the table's row must meet.
    #[serde(default, rename = "where")]
    conditions: Vec<ColumnIs>,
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
    /// In place of `order_by`, the first match counts, in the order of this SQL. It is pasted after
    /// `ORDER BY`; if it is empty, any match will do.
    first_by: Option<String>,
    /// The name of a new field that is true if there is a match, and else null.
    found: Option<String>,
    /// Rejects a row that has no match.
    #[serde(default)]
    must_match: bool,
    /// Takes values and names as Kettle does: a value that does not fit is rounded, and an empty
    /// string is sent as null.
    #[serde(default)]
    lenient: bool,
}

impl LookupTable {
    /// Looks in this table.
    pub fn new(url: impl Into<String>, table: impl Into<String>) -> Self {
        let (keys, fields, types, order_by, cache) = Default::default();
        let (conditions, first_by, found, must_match, lenient) = Default::default();
        let (url, table) = (Url(url.into()), table.into());
        Self {
            url,
            table,
            keys,
            conditions,
            fields,
            types,
            order_by,
            cache,
            first_by,
            found,
            must_match,
            lenient,
        }
    }

    key_and_field_builders!();
    option_builders!(
        lenient,
        must_match = "Rejects a row that has no match.",
        found: "Adds a field that is true if there is a match.",
        first_by: "Takes the first match in the order of this SQL."
    );

    /// Adds a condition that the table's row must meet.
    #[must_use]
    pub fn condition(mut self, condition: ColumnIs) -> Self {
        self.conditions.push(condition);
        self
    }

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

    fn query(
        &self,
        table: &Table,
        keys: &Table,
        conditions: &Conditions,
        added: &[Column],
    ) -> Result<Statement> {
        let (mut query, dialect) = (Statement::default(), table.name.dialect);
        let matches = conditions.on(table)?.sql(keys, keys.columns.len(), &mut query);
        let order = every(self.order_by.iter().map(|key| {
            let (name, direction) = match key.rsplit_once(' ') {
                Some((name, it)) if ["asc", "desc"].contains(&&*it.to_lowercase()) => (name, it),
                _ => (key.as_str(), "ASC"),
            };
            // Nulls come last, whatever the database would do.
            let column = dialect.list(&table.with([name.trim()])?.columns);
            Ok(format!("CASE WHEN {column} IS NULL THEN 1 ELSE 0 END, {column} {direction}"))
        }))?;
        let order = self.first_by.clone().unwrap_or_else(|| order.join(", "));
        let end = match order.trim() {
            "" => dialect.limit(if self.first_by.is_some() { 1 } else { 2 }),
            order => format!(" ORDER BY {order}{}", dialect.limit(1)),
        };
        let columns = added.iter().map(|it| dialect.quote(&it.name));
        let columns = Vec::from_iter(columns.chain(self.found.as_ref().map(|_| "1".to_owned())));
        query.text =
            format!("SELECT {} FROM {} WHERE {matches}{end}", columns.join(", "), table.name);
        Ok(Statement { may_be_united: true, is_lenient: self.lenient, ..query })
    }
}

#[async_trait]
impl StepConfig for LookupTable {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        binding::refuse([
            (self.keys.0.is_empty() && self.conditions.is_empty(), "keys", "is empty"),
            (
                self.first_by.is_some() && !self.order_by.is_empty(),
                "first_by",
                "is in place of `order_by`",
            ),
        ])?;
        let mut positions = every(self.keys.0.iter().map(|(field, _)| binder.field(field)))?;
        let conditions = Conditions::bind(&self.conditions, binder)?;
        positions.extend(&conditions.positions);
        let session = binding::session(binder, &self.url)?;
        let name = binding::name(binder, &self.table, &session, self.lenient)?;
        let table = binding::readable(binder, &session, name).await?;
        let keys = table.with(self.keys.0.iter().map(|(_, column)| column.as_str()))?;
        let added: Vec<Column> = match &self.fields {
            Some(fields) => table.with(fields.0.iter().map(|(column, _)| column.as_str()))?.columns,
            None => table.columns.iter().filter(|it| !keys.columns.contains(it)).cloned().collect(),
        };
        binding::refuse([(
            added.is_empty() && self.found.is_none(),
            "fields",
            "must name a column to add",
        )])?;
        let mut fields = binding::fields(&added, &self.types, self.lenient)?;
        for (field, (_, name)) in fields.iter_mut().zip(self.fields.iter().flat_map(|it| &it.0)) {
            *field = types::renamed(field, name);
        }
        fields.extend(self.found.as_ref().map(|name| Type::Boolean.field(name)));
        let schema = binding::extended(binder, &fields, self.lenient)?;
        let is_ordered = self.first_by.is_some() || !self.order_by.is_empty();
        let work = Caching {
            query: self.query(&table, &keys, &conditions, &added)?,
            found: Arc::new(Schema::new(fields)),
            joined: Joined { schema: Arc::clone(&schema), keeps_all: true },
            wanted: if is_ordered { Wanted::First } else { Wanted::Only },
            must_match: self.must_match,
            capacity: self.cache,
            cache: Default::default(),
        };
        let keys = keys.columns.into_iter().map(|it| it.without_length().lenient(self.lenient));
        let keys = keys.chain(conditions.columns(self.lenient)).collect();
        Ok(Frame::new(session, schema, work).sends(positions, keys).bind(binder))
    }
}
