use std::sync::Arc;

use arrow::datatypes::Schema;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::binding::{self, Reader};
use super::builders::{option_builders, parameter_and_type_builders};
use super::matching::{Caching, Dynamic, Joined, Streaming, Wanted};
use super::working::Frame;
use crate::database::Url;
use crate::error::{Result, every};
use crate::row::Type;
use crate::step::{Binder, Bound, Setting, StepConfig};
use crate::steps::{JoinType, string_field};

/// Runs a database query for each row, and gives a row for each row of its result.
///
/// It has the input's fields, then the query's; one whose name is taken gets the suffix `_right`.
/// It sees what the run has written so far.
///
/// ```
/// use samovar::steps::JoinQuery;
///
/// let query = "SELECT rate FROM rates WHERE currency = ? AND day <= ? ORDER BY day DESC LIMIT 1";
/// let priced = JoinQuery::new("sqlite:shop.db", query).parameter("currency").parameter("day");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JoinQuery {
    /// The database, as in `read_table`.
    url: Url,
    /// A query in the database's own SQL. Write `??` for a question mark that is no parameter.
    query: String,
    /// The fields that fill the query's `?`s, in order.
    #[serde(default)]
    parameters: Vec<String>,
    /// Types for some of the query's fields, in place of those that their columns have.
    #[serde(default)]
    fields: IndexMap<String, Type>,
    /// `inner`, or `left` to keep the rows for which nothing is found.
    #[serde(default, rename = "type")]
    kind: JoinType,
    /// How many rows of results are remembered, for a query whose answers are small and do not
    /// change during the run.
    #[serde(default)]
    cache: usize,
    /// A field with the query to run for each row. `query` then only shows what its columns are.
    query_field: Option<String>,
    /// The most rows that are taken from each result.
    limit: Option<Setting<u64>>,
    /// Pastes each `${name}` into the SQL as text, so that it can be a name or a clause. Whoever
    /// gives its value can then run any SQL.
    #[serde(default)]
    splice: bool,
    /// Takes values and names as Kettle does: a value that does not fit is rounded, and an empty
    /// string is sent as null.
    #[serde(default)]
    lenient: bool,
}

impl JoinQuery {
    /// An inner join with this query.
    pub fn new(url: impl Into<String>, query: impl Into<String>) -> Self {
        let (parameters, fields, kind, cache) = Default::default();
        let (query_field, limit, splice, lenient) = Default::default();
        Self {
            url: Url(url.into()),
            query: query.into(),
            parameters,
            fields,
            kind,
            cache,
            query_field,
            limit,
            splice,
            lenient,
        }
    }

    parameter_and_type_builders!();
    option_builders!(lenient, splice, query_field: "Runs the query that is in this field.");

    /// Takes at most so many rows from each result.
    #[must_use]
    pub fn limit(self, rows: u64) -> Self {
        Self { limit: Some(rows.into()), ..self }
    }

    /// Keeps the rows for which nothing is found.
    #[must_use]
    pub fn left(self) -> Self {
        Self { kind: JoinType::Left, ..self }
    }

    /// Remembers this many rows of results.
    #[must_use]
    pub fn cache(self, rows: usize) -> Self {
        Self { cache: rows, ..self }
    }
}

#[async_trait]
impl StepConfig for JoinQuery {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let keeps_all = self.kind == JoinType::Left;
        let is_dynamic = self.query_field.is_some();
        binding::refuse([
            (!keeps_all && self.kind != JoinType::Inner, "type", "is `inner` or `left` here"),
            (is_dynamic && !self.parameters.is_empty(), "parameters", "is not for a `query_field`"),
            (
                self.cache > 0 && (is_dynamic || self.limit.is_some()),
                "cache",
                "cannot be used with `query_field` or `limit`",
            ),
        ])?;
        let positions = every(self.parameters.iter().map(|name| binder.field(name)))?;
        let sql = self.query_field.as_ref().map(|it| string_field(binder, 0, it)).transpose()?;
        let limit = self.limit.as_ref().map(|it| binder.setting(it)).transpose()?;
        let session = binding::session(binder, &self.url)?;
        let reader = Reader {
            dialect: session.address.dialect,
            splices: self.splice,
            is_lenient: self.lenient,
        };
        let query = reader.query(binder, &self.query, positions.len())?;
        let columns = binding::describe(binder, &session, &query).await?;
        let fields = binding::fields(&columns, &self.fields, self.lenient)?;
        let schema = binding::extended(binder, &fields, self.lenient)?;
        let found = Arc::new(Schema::new(fields));
        let joined = Joined { schema: Arc::clone(&schema), keeps_all };
        let frame = if self.cache > 0 {
            let (wanted, capacity, cache) = (Wanted::All, self.cache, Default::default());
            Frame::new(
                session,
                schema,
                Caching { query, found, joined, wanted, must_match: false, capacity, cache },
            )
        } else {
            let streaming = Streaming { query, found, joined: Some(joined), limit };
            match sql {
                Some(position) => Frame::new(session, schema, Dynamic(streaming, position)),
                None => Frame::new(session, schema, streaming),
            }
        };
        Ok(frame.sends_parameters(positions, self.lenient).bind(binder))
    }
}
