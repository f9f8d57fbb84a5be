use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::binding::{self, parameter_and_type_builders};
use super::work::{Done, Piece, Work};
use super::working::Frame;
use super::write_table::Writing;
use crate::database::{Change, Counts, Plan, Statement, Turn, Url, fetch, once, refusal};
use crate::error::{Result, every};
use crate::row::{Type, batch, types};
use crate::step::{Binder, Bound, Ports, StepConfig};

/// Runs SQL statements or stored procedures, once or for each row, in the run's transaction.
///
/// ```
/// use samovar::steps::{ExecuteSql, When};
///
/// let tidy = ExecuteSql::new("${database}", "DELETE FROM orders WHERE day = ${day}");
/// let book = ExecuteSql::new("${database}", "CALL book(?)").when(When::EachRow).parameter("id");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecuteSql {
    /// The database, as in `read_table`.
    url: Url,
    /// One statement, or a list of them. A `${name}` in one is a value, never a piece of SQL.
    sql: Statements,
    /// When they run.
    #[serde(default)]
    when: When,
    /// The fields that fill the `?`s of all the statements, in order.
    #[serde(default)]
    parameters: Vec<String>,
    /// A name and a type for each column that the last statement gives, such as a procedure's
    /// results. They are added to each row, and are null if it gives no row.
    #[serde(default)]
    fields: IndexMap<String, Type>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a statement, or a list of statements")]
#[schemars(inline)]
enum Statements {
    One(String),
    Many(Vec<String>),
}

/// When an [`ExecuteSql`] runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum When {
    /// Once, before the run writes any row to this database. The step has no input.
    #[default]
    Start,
    /// For each row, which is then passed on.
    EachRow,
    /// Once, when its input has ended. It passes the rows on.
    End,
}

impl Statements {
    fn all(&self) -> &[String] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::Many(many) => many,
        }
    }
}

impl ExecuteSql {
    /// Runs a statement at the start.
    pub fn new(url: impl Into<String>, sql: impl Into<String>) -> Self {
        let (when, parameters, fields) = Default::default();
        Self { url: Url(url.into()), sql: Statements::One(sql.into()), when, parameters, fields }
    }

    /// Adds a statement.
    #[must_use]
    pub fn then(self, sql: impl Into<String>) -> Self {
        Self { sql: Statements::Many([self.sql.all(), &[sql.into()]].concat()), ..self }
    }

    /// Sets when the statements run.
    #[must_use]
    pub fn when(self, when: When) -> Self {
        Self { when, ..self }
    }

    parameter_and_type_builders!();
}

#[async_trait]
impl StepConfig for ExecuteSql {
    fn ports(&self) -> Ports {
        if self.when == When::Start { Ports::source() } else { Ports::default() }
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let is_once = self.when != When::EachRow;
        binding::refuse([
            (self.sql.all().is_empty(), "sql", "is empty"),
            (is_once && !self.parameters.is_empty(), "parameters", "needs `when: each_row`"),
            (is_once && !self.fields.is_empty(), "fields", "needs `when: each_row`"),
        ])?;
        let positions = every(self.parameters.iter().map(|name| binder.field(name)))?;
        let session = binding::session(binder, &self.url)?;
        let dialect = session.address.dialect;
        let statements = binding::statements(binder, self.sql.all(), dialect, positions.len())?;
        let mut plan = Plan { locks_tables: true, ..Plan::default() };
        match self.when {
            When::Start => plan.scripts.clone_from(&statements),
            When::EachRow => plan.changes.push(Change::Statements(statements.clone())),
            // Each is prepared only when the one before it has run.
            When::End => {
                plan.changes.extend(statements.chunks(1).map(|it| Change::Statements(it.to_vec())))
            }
        }
        let (plan, input) = (Arc::new(plan), binder.input());
        if self.fields.is_empty() {
            let frame = match is_once {
                true => {
                    Frame::new(session, input, Ending(Arc::clone(&binder.name), Arc::clone(&plan)))
                }
                false => Frame::new(session, input, Writing(Arc::clone(&plan))),
            };
            return Ok(frame.sends_parameters(positions).writes(plan).bind(binder));
        }
        let added: Vec<_> = self.fields.iter().map(|(name, kind)| kind.field(name)).collect();
        let output = types::schema_of(input.fields().iter().chain(&added).cloned())?;
        let work = Calling {
            statements,
            found: Arc::new(Schema::new(added)),
            output: Arc::clone(&output),
        };
        let bound =
            Frame::new(session, output, work).sends_parameters(positions).writes(plan).bind(binder);
        Ok(bound.not_resumable("statements that ran again might not give the same `fields`"))
    }
}

/// Passes rows on, and then makes each of the plan's changes once.
struct Ending(Arc<str>, Arc<Plan>);

#[async_trait]
impl Work for Ending {
    async fn apply(&self, _: &mut Turn, pieces: &[Piece]) -> Result<Done> {
        Ok(Done::passing(pieces, Counts::default()))
    }

    async fn finish(&self, turn: &mut Turn) -> Result<Done> {
        let (Self(step, plan), mut done) = (self, Done::default());
        for change in 0..plan.changes.len() {
            turn.begin().await?;
            done.counts += turn.apply(plan, change, &[once()?.into()]).await?;
        }
        turn.record(step).await.map(|()| done)
    }
}

/// Adds to each row what the last of some statements gives.
pub(super) struct Calling {
    pub statements: Vec<Statement>,
    pub found: SchemaRef,
    pub output: SchemaRef,
}

#[async_trait]
impl Work for Calling {
    async fn apply(&self, turn: &mut Turn, pieces: &[Piece]) -> Result<Done> {
        let Piece { rows, fitted } = Piece::joined(pieces)?;
        let Some((last, others)) = self.statements.split_last() else { return Ok(Done::default()) };
        let (connection, mut added) = (turn.connection().await?, Vec::new());
        let together = if others.is_empty() { rows.num_rows() } else { 1 };
        for values in Vec::<RecordBatch>::from_iter(batch::slices(&fitted.rows, together)) {
            connection.execute(others, &values).await?;
            let found = fetch(connection, last, &values, &self.found).await?;
            let only = found.spans(values.num_rows()).map(|span| match span.len() {
                0 => Ok(None),
                1 => Ok(Some(span.start as u32)),
                _ => Err(refusal("the statement gives more than one row")),
            });
            added.push(batch::take(&found.rows, &only.collect::<Result<_>>()?)?);
        }
        let added = concat_batches(&self.found, &added)?;
        Done::adding(&rows, added.columns(), &self.output, Counts::default())
    }
}
