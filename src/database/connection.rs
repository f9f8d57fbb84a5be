//! What a driver does.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use tokio::sync::mpsc;

use super::{Access, Address, Column, Fitted, Statement, Table, TableName};
use crate::error::{Error, Result};
use crate::row::batch;

/// The code of an error that the database has with one row's values.
const REFUSED: &str = "database";

/// One session with a database. After a call has been dropped halfway, only `close` may follow.
#[async_trait]
pub(crate) trait Connection: Send {
    /// Gives a new session its settings.
    async fn configure(&mut self, _: &Address, _: Access) -> Result<()> {
        Ok(())
    }

    /// Rolls back, and makes the session as good as new. Returns whether it could.
    async fn reset(&mut self) -> bool {
        false
    }

    /// Runs SQL that has no parameters.
    async fn run(&mut self, sql: &str) -> Result<()>;

    async fn control(&mut self, control: Control) -> Result<()> {
        self.run(control.sql()).await
    }

    /// The columns that a query gives.
    async fn describe(&mut self, query: &Statement) -> Result<Vec<Column>>;

    /// Like `describe`, for a database that may have to run the query to know their types.
    async fn describe_result(&mut self, query: &Statement) -> Result<Vec<Column>> {
        self.describe(query).await
    }

    /// Whether [`load`](Self::load) does to a table what `INSERT` does. Fails for a table whose
    /// changes cannot be rolled back.
    async fn can_load(&mut self, table: &TableName) -> Result<bool>;

    /// Runs all the statements for each row in turn. Returns how many rows each has changed.
    async fn execute(&mut self, statements: &[Statement], rows: &RecordBatch) -> Result<Vec<u64>>;

    /// Runs a query for each row in turn. It stops early if nothing receives any more.
    async fn query(
        &mut self,
        query: &Statement,
        rows: &RecordBatch,
        schema: &SchemaRef,
        to: mpsc::Sender<Found>,
    ) -> Result<()>;

    /// Inserts rows by the fastest way that there is.
    async fn load(&mut self, table: &Table, rows: &[Fitted]) -> Result<()>;

    /// Stops what is running, rolls back and disconnects. It does not wait long for a server.
    async fn close(self: Box<Self>);
}

/// What is done with a transaction, and with its one savepoint.
#[derive(Clone, Copy)]
pub(crate) enum Control {
    Begin,
    Commit,
    Savepoint,
    /// Goes back to the savepoint, which stays.
    Undo,
    Release,
}

impl Control {
    pub(super) fn sql(self) -> &'static str {
        match self {
            Self::Begin => "BEGIN",
            Self::Commit => "COMMIT",
            Self::Savepoint => "SAVEPOINT samovar",
            Self::Undo => "ROLLBACK TO SAVEPOINT samovar",
            Self::Release => "RELEASE SAVEPOINT samovar",
        }
    }
}

/// Some of the rows that a query gives.
pub(crate) struct Found {
    pub rows: RecordBatch,
    /// For each, the row of parameters that it answers.
    pub origins: Vec<u32>,
}

impl Found {
    /// For each of so many rows of parameters, the rows that answer it.
    pub fn spans(&self, asked: usize) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        (0..asked as u32).map(move |origin| {
            let start = end;
            end += self.origins[start..].iter().take_while(|it| **it == origin).count();
            start..end
        })
    }
}

/// The parameters of a statement that has no fields among them, and runs once.
pub(crate) fn once() -> Result<RecordBatch> {
    batch::new(Arc::new(Schema::empty()), Vec::new(), 1)
}

/// All that a query gives.
pub(crate) async fn fetch(
    connection: &mut dyn Connection,
    query: &Statement,
    rows: &RecordBatch,
    schema: &SchemaRef,
) -> Result<Found> {
    let (sender, mut receiver) = mpsc::channel::<Found>(2);
    let (mut batches, mut origins) = (Vec::new(), Vec::new());
    let collect = async {
        while let Some(found) = receiver.recv().await {
            batches.push(found.rows);
            origins.extend(found.origins);
        }
        Ok(())
    };
    tokio::try_join!(connection.query(query, rows, schema, sender), collect)?;
    Ok(Found { rows: concat_batches(schema, &batches)?, origins })
}

/// An error that a row's values cause, so that other rows may still succeed.
pub(crate) fn refusal(message: impl Display) -> Error {
    Error::new(message).with_code(REFUSED)
}

pub(crate) fn is_about_a_row(error: &Error) -> bool {
    matches!(error.code(), Some(REFUSED | "conversion"))
}
