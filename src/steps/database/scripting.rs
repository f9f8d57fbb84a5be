//! The running halves of `execute_sql`.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;

use super::work::{Done, Piece, Work};
use crate::database::{Connection, Counts, Plan, Statement, Turn, fetch, once, refusal};
use crate::error::{Error, Result};
use crate::row::{Type, Value, batch};
use crate::step::{Flow, Input, Output, Step};

/// For statements that have run before the run started.
pub(super) struct Finished;

impl Step for Finished {
    async fn process_row(&mut self, _: &mut Input, _: &mut Output) -> Result<Flow> {
        Ok(Flow::Done)
    }
}

/// Runs each statement by itself, so that it may need what the one before it has made.
pub(super) struct Scripting {
    pub script: Script,
    /// The first words of the statements whose rows are counted, one for each added field.
    pub counted: Vec<&'static str>,
    pub is_alone: bool,
    pub output: SchemaRef,
}

pub(super) enum Script {
    Fixed(Vec<Statement>),
    /// The text of a field, and whether that is one statement.
    Field(usize, bool),
}

impl Scripting {
    fn statements(
        &self,
        turn: &Turn,
        rows: &RecordBatch,
        row: usize,
    ) -> Result<Cow<'_, [Statement]>> {
        let (text, is_whole) = match &self.script {
            Script::Fixed(statements) => return Ok(statements.into()),
            Script::Field(at, is_whole) => (Value::at(rows.column(*at), row), *is_whole),
        };
        let (text, dialect) = (text.text(b' '), turn.session.address.dialect);
        let statements = dialect.statements(&text, is_whole).into_iter();
        let statements = Vec::from_iter(statements.map(|it| Statement::from(it.to_owned())));
        if !self.is_alone {
            statements.iter().try_for_each(Statement::check)?;
        }
        Ok(statements.into())
    }

    /// How many rows it has changed, or read if that is counted.
    async fn run(
        &self,
        to: &mut dyn Connection,
        statement: &Statement,
        values: &RecordBatch,
    ) -> Result<u64> {
        if statement.verb() == "select" && self.counted.contains(&"select") {
            let columns = to.describe(statement).await?;
            let texts = Schema::new(Vec::from_iter(columns.iter().map(|_| Type::String.field(""))));
            Ok(fetch(to, statement, values, &Arc::new(texts)).await?.origins.len() as u64)
        } else if statement.is_plain() || !statement.parameters.is_empty() {
            Ok(to.execute(std::slice::from_ref(statement), values).await?.iter().sum())
        } else {
            // Not every statement can be prepared.
            to.run(&statement.text).await.map(|()| 0)
        }
    }
}

#[async_trait]
impl Work for Scripting {
    async fn apply(&self, turn: &mut Turn, pieces: &[Piece]) -> Result<Done> {
        // Whatever is wrong with a row's SQL is wrong with the row.
        let of_row = |error: Error| refusal(error.message());
        let Piece { rows, fitted } = Piece::joined(pieces)?;
        let mut added = vec![vec![0; rows.num_rows()]; self.counted.len()];
        let mut counts = Counts::default();
        for row in 0..rows.num_rows() {
            let values = fitted.rows.slice(row, 1);
            for statement in self.statements(turn, &rows, row).map_err(of_row)?.iter() {
                let to = turn.connection().await?;
                let count = self.run(to, statement, &values).await.map_err(of_row)?;
                let verb = statement.verb();
                counts.updated += if verb == "select" { 0 } else { count };
                if let Some((_, added)) =
                    self.counted.iter().zip(&mut added).find(|it| *it.0 == verb)
                {
                    added[row] += count as i64;
                }
            }
        }
        let added = added.into_iter().map(|it| Arc::new(Int64Array::from(it)) as ArrayRef);
        Done::adding(&rows, &Vec::from_iter(added), &self.output, counts)
    }

    fn is_alone(&self) -> bool {
        self.is_alone
    }
}

/// Passes rows on, and then makes each of the plan's changes once.
pub(super) struct Ending(pub Arc<str>, pub Arc<Plan>);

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
    pub is_alone: bool,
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

    fn is_alone(&self) -> bool {
        self.is_alone
    }
}
