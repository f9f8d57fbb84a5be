use std::sync::Arc;

use arrow::datatypes::Schema;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::binding::{self, parameter_and_type_builders};
use super::matching::{Caching, Joined, Streaming, Wanted};
use super::working::Frame;
use crate::database::Url;
use crate::error::{Result, every};
use crate::row::Type;
use crate::step::{Binder, Bound, StepConfig};
use crate::steps::JoinType;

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
}

impl JoinQuery {
    /// An inner join with this query.
    pub fn new(url: impl Into<String>, query: impl Into<String>) -> Self {
        let (parameters, fields, kind, cache) = Default::default();
        Self { url: Url(url.into()), query: query.into(), parameters, fields, kind, cache }
    }

    parameter_and_type_builders!();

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
        binding::refuse([(
            !keeps_all && self.kind != JoinType::Inner,
            "type",
            "is `inner` or `left` here",
        )])?;
        let positions = every(self.parameters.iter().map(|name| binder.field(name)))?;
        let session = binding::session(binder, &self.url)?;
        let (sql, dialect) = (std::slice::from_ref(&self.query), session.address.dialect);
        let query = binding::statements(binder, sql, dialect, positions.len())?.remove(0);
        let fields =
            binding::fields(&binding::describe(binder, &session, &query).await?, &self.fields)?;
        let schema = binding::extended(binder, &fields)?;
        let found = Arc::new(Schema::new(fields));
        let joined = Joined { schema: Arc::clone(&schema), keeps_all };
        let frame = match self.cache {
            0 => Frame::new(session, schema, Streaming { query, found, joined: Some(joined) }),
            capacity => {
                let cache = Default::default();
                let work = Caching { query, found, joined, wanted: Wanted::All, capacity, cache };
                Frame::new(session, schema, work)
            }
        };
        Ok(frame.sends_parameters(positions).bind(binder))
    }
}
