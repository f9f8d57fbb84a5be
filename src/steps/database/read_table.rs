use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::binding::{self, Reader};
use super::builders::{option_builders, parameter_and_type_builders};
use super::matching::{Gathering, Streaming};
use super::reading::{ReadStage, Reading};
use super::selecting::Selection;
use super::working::Frame;
use crate::database::{Session, Statement, Url};
use crate::error::{Result, every};
use crate::row::{Type, types};
use crate::step::{Binder, Bound, Ports, Reads, Setting, StepConfig};
use crate::steps::TimeSpan;

/// Reads a database table, or the result of a query, as a stream.
///
/// ```
/// use samovar::steps::ReadTable;
///
/// let orders = ReadTable::table("sqlite:shop.db", "orders").key("id");
/// let recent = ReadTable::query("${database}", "SELECT * FROM orders WHERE day >= ${since}");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadTable {
    /// The database: `sqlite:FILE`, `postgres://USER:PASSWORD@HOST/NAME` or `mysql://…`.
    url: Url,
    /// A query in the database's own SQL. A `${name}` in it is a value, never a piece of SQL.
    query: Option<String>,
    /// A table to read in place of a query, as `name` or `schema.name`.
    table: Option<String>,
    /// Types for some fields, in place of those that their columns have.
    #[serde(default)]
    fields: IndexMap<String, Type>,
    /// Columns that together are unique and never null. Rows come in their order, and a run with
    /// checkpoints goes on after the last one.
    #[serde(default)]
    keys: Vec<String>,
    /// Never ends, but asks this often for the rows after the last key.
    poll_every: Option<Setting<TimeSpan>>,
    /// A step or port. The query runs for each of its rows.
    input: Option<String>,
    /// The fields of `input` that fill the query's `?`s, in order. By default, all.
    #[serde(default)]
    parameters: Vec<String>,
    /// Runs the query only once, when `input` has ended. Its `?`s take the fields of one row after
    /// another.
    #[serde(default)]
    once: bool,
    /// With `input`, the most rows that are taken from each result.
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

impl ReadTable {
    /// Reads a query's result.
    pub fn query(url: impl Into<String>, query: impl Into<String>) -> Self {
        Self { query: Some(query.into()), ..Self::at(url.into()) }
    }

    /// Reads a whole table.
    pub fn table(url: impl Into<String>, table: impl Into<String>) -> Self {
        Self { table: Some(table.into()), ..Self::at(url.into()) }
    }

    fn at(url: String) -> Self {
        let (query, table, fields, keys, poll_every, input, parameters) = Default::default();
        let (once, limit, splice, lenient) = Default::default();
        Self {
            url: Url(url),
            query,
            table,
            fields,
            keys,
            poll_every,
            input,
            parameters,
            once,
            limit,
            splice,
            lenient,
        }
    }

    /// Adds a column to read in the order of, and to resume by.
    #[must_use]
    pub fn key(mut self, column: impl Into<String>) -> Self {
        self.keys.push(column.into());
        self
    }

    /// Never ends, but asks this often for new rows.
    #[must_use]
    pub fn poll_every(self, wait: Duration) -> Self {
        Self { poll_every: Some(wait.into()), ..self }
    }

    /// Runs the query for each row of this step or port.
    #[must_use]
    pub fn input(self, from: impl Into<String>) -> Self {
        Self { input: Some(from.into()), ..self }
    }

    /// Takes at most so many rows from the result for each row of the input.
    #[must_use]
    pub fn limit(self, rows: u64) -> Self {
        Self { limit: Some(rows.into()), ..self }
    }

    parameter_and_type_builders!();
    option_builders!(
        lenient,
        splice,
        once = "Runs the query once, with the fields of all the input's rows."
    );

    fn check(&self) -> Result<()> {
        let (has_input, has_keys) = (self.input.is_some(), !self.keys.is_empty());
        let mistakes = [
            (
                self.query.is_some() == self.table.is_some(),
                "query",
                "or else `table` must be given",
            ),
            (has_input && self.table.is_some(), "input", "needs a `query`"),
            (has_input && has_keys, "keys", "cannot be used with `input`"),
            (!has_input && !self.parameters.is_empty(), "parameters", "needs an `input`"),
            (!has_input && self.once, "once", "needs an `input`"),
            (!has_input && self.limit.is_some(), "limit", "needs an `input`; use the step `limit`"),
            (
                self.poll_every.is_some() && !has_keys,
                "poll_every",
                "needs `keys`, to tell new rows",
            ),
        ];
        binding::refuse(mistakes)
    }

    async fn bind_to_input(&self, binder: &mut Binder, session: Arc<Session>) -> Result<Bound> {
        let positions = match &self.parameters[..] {
            [] => (0..binder.input().fields().len()).collect(),
            names => every(names.iter().map(|name| binder.field(name)))?,
        };
        let (reader, sql) = (self.reader(&session), self.query.as_slice());
        // A lenient query need not use its input, which then only says when it runs.
        let wanted = match reader.read(binder, sql, true)?.1 {
            found if self.once || self.lenient && found == 0 => found,
            _ => positions.len(),
        };
        let query = reader.query(binder, &sql[0], wanted)?;
        let columns = binding::describe(binder, &session, &query).await?;
        let found = types::schema_of(binding::fields(&columns, &self.fields, self.lenient)?)?;
        let limit = self.limit.as_ref().map(|it| binder.setting(it)).transpose()?;
        let streaming = Streaming { query, found: Arc::clone(&found), joined: None, limit };
        let frame = match self.once {
            true => Frame::new(
                session,
                found,
                Gathering { streaming, wanted, values: Default::default() },
            ),
            false => Frame::new(session, found, streaming),
        };
        let frame =
            Frame { finishes: self.once, ..frame.sends_parameters(positions, self.lenient) };
        let bound = frame.bind(binder).reads(if self.parameters.is_empty() {
            Reads::All
        } else {
            Reads::Named
        });
        Ok(match self.once {
            true => bound
                .single("it runs its query once")
                .not_resumable("it does not keep its parameters"),
            false => bound,
        })
    }

    fn reader(&self, session: &Session) -> Reader {
        Reader { dialect: session.address.dialect, splices: self.splice, is_lenient: self.lenient }
    }
}

#[async_trait]
impl StepConfig for ReadTable {
    fn ports(&self) -> Ports {
        self.input.iter().fold(Ports::source(), Ports::input)
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        self.check()?;
        let session = binding::session(binder, &self.url)?;
        if self.input.is_some() {
            return self.bind_to_input(binder, session).await;
        }
        let poll_every =
            self.poll_every.as_ref().map(|it| it.duration(binder, "poll_every")).transpose()?;
        let dialect = session.address.dialect;
        let (mut query, mut fields);
        if let Some(table) = &self.table {
            let name = binding::name(binder, table, &session, self.lenient)?;
            let table = binding::readable(binder, &session, name).await?;
            fields = binding::fields(&table.columns, &self.fields, self.lenient)?;
            let all = types::schema_of(fields.iter().cloned())?;
            let keys = every(self.keys.iter().map(|name| types::position(&all, name)))?;
            let is_used = |at: &usize| keys.contains(at) || binder.is_needed(fields[*at].name());
            let mut used: Vec<usize> = (0..fields.len()).filter(is_used).collect();
            used.extend(used.is_empty().then_some(0));
            let columns = dialect.list(used.iter().map(|at| &table.columns[*at]));
            query = Statement::from(format!("SELECT {columns} FROM {}", table.name));
            query.is_lenient = self.lenient;
            fields = used.iter().map(|at| Arc::clone(&fields[*at])).collect();
        } else {
            query = self.reader(&session).query(
                binder,
                self.query.as_deref().unwrap_or_default(),
                0,
            )?;
            fields = binding::fields(
                &binding::describe(binder, &session, &query).await?,
                &self.fields,
                self.lenient,
            )?;
            if !self.keys.is_empty() {
                query.text = format!("SELECT * FROM ({}) samovar_query", query.text);
            }
        }
        let schema = types::schema_of(fields)?;
        let keys = every(self.keys.iter().map(|name| types::position(&schema, name)))?;
        let names: Vec<String> =
            keys.iter().map(|at| dialect.quote(schema.field(*at).name())).collect();
        let selection = Selection { all: query, keys: names, dialect };

        let bound = Bound::new(Arc::clone(&schema)).single("it reads one result, in order");
        let bound = match types::describe(schema.project(&keys)?.fields())? {
            _ if keys.is_empty() => {
                bound.not_resumable("a result has no place to go on from; give the step `keys`")
            }
            keys => bound.resumable_as(format!("rows by ({keys})")),
        };
        let name = Arc::clone(&binder.name);
        let reading = Arc::new(Reading { name, session, selection, schema, keys, poll_every });
        Ok(bound.stage(move || ReadStage::new(&reading)))
    }
}
