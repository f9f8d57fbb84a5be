//! One turn at the database: what a step does in it, and finding the rows at fault.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;

use crate::database::{Counts, Fitted, Turn, is_about_a_row};
use crate::error::{Error, Result};
use crate::row::{Row, batch};
use crate::state::Block;

/// What is particular to a step.
#[async_trait]
pub(super) trait Work: Send + Sync + 'static {
    /// Deals with some rows. After an error that [is about a row](is_about_a_row), what it has
    /// done is undone, and it is called again with fewer.
    async fn apply(&self, turn: &mut Turn, pieces: &[Piece]) -> Result<Done>;

    /// Follows the last rows.
    async fn finish(&self, _: &mut Turn) -> Result<Done> {
        Ok(Done::default())
    }
}

/// Input rows, and those of their fields that go to the database.
#[derive(Clone)]
pub(super) struct Piece {
    pub rows: RecordBatch,
    pub fitted: Fitted,
}

impl Piece {
    /// All as one. There must be at least one.
    pub fn joined(pieces: &[Self]) -> Result<Self> {
        let join = |part: fn(&Self) -> &RecordBatch| {
            concat_batches(part(&pieces[0]).schema_ref(), pieces.iter().map(part))
        };
        Ok(Self { rows: join(|it| &it.rows)?, fitted: join(|it| &it.fitted.rows)?.into() })
    }

    fn slice(&self, start: usize, len: usize) -> Self {
        Self {
            rows: self.rows.slice(start, len),
            fitted: self.fitted.rows.slice(start, len).into(),
        }
    }
}

/// A batch as it came, what is wrong with some of its rows, and the others.
pub(super) struct Arrival {
    pub rows: RecordBatch,
    pub rejects: BTreeMap<usize, Error>,
    pub piece: Piece,
}

/// What work has given.
#[derive(Default)]
pub(super) struct Done {
    pub rows: Vec<Block>,
    pub counts: Counts,
    pub read: usize,
}

impl Done {
    /// For a step that passes its rows on.
    pub fn passing(pieces: &[Piece], counts: Counts) -> Self {
        let rows = pieces.iter().filter_map(|it| Block::in_passing(it.rows.clone())).collect();
        Self { rows, counts, read: 0 }
    }

    /// For a step that adds fields to its rows.
    pub fn adding(
        rows: &RecordBatch,
        added: &[ArrayRef],
        schema: &SchemaRef,
        counts: Counts,
    ) -> Result<Self> {
        let rows =
            batch::new(Arc::clone(schema), [rows.columns(), added].concat(), rows.num_rows())?;
        Ok(Self { rows: Block::in_passing(rows).into_iter().collect(), counts, read: 0 })
    }

    fn add(&mut self, more: Self) {
        self.rows.extend(more.rows);
        self.counts += more.counts;
        self.read += more.read;
    }
}

pub(super) struct Job {
    pub step: Arc<str>,
    pub work: Arc<dyn Work>,
    pub writes: bool,
    pub has_error_hop: bool,
    pub arrivals: Vec<Arrival>,
    pub is_last: bool,
}

impl Job {
    /// Returns the arrivals too, with the rows that the database has refused.
    pub async fn run(mut self, turn: &mut Turn) -> Result<(Done, Vec<Arrival>)> {
        let (mut done, mut arrivals) = (Done::default(), std::mem::take(&mut self.arrivals));
        turn.open().await?;
        let pieces = arrivals.iter().map(|it| it.piece.clone());
        let pieces: Vec<Piece> = pieces.filter(|it| it.rows.num_rows() > 0).collect();
        if !pieces.is_empty() {
            match self.attempt(turn, &pieces).await? {
                Ok(all) => done = all,
                Err(_) => {
                    for arrival in &mut arrivals {
                        self.isolate(turn, arrival, &mut done).await?;
                    }
                }
            }
        }
        if self.is_last {
            done.add(self.work.finish(turn).await?);
        }
        Ok((done, arrivals))
    }

    /// The inner error is about a row, and nothing has been done.
    async fn attempt(&self, turn: &mut Turn, pieces: &[Piece]) -> Result<Result<Done>> {
        if self.writes {
            turn.begin().await?;
        }
        turn.attempt().await?;
        match self.work.apply(turn, pieces).await {
            Ok(done) => turn.keep(&self.step).await.map(|()| Ok(done)),
            // Some errors end the whole transaction.
            Err(error) if is_about_a_row(&error) && turn.undo().await.is_ok() => Ok(Err(error)),
            Err(error) => Err(error),
        }
    }

    /// Goes through the rows in order, taking half as many after a failure and twice as many after
    /// a success. So a bad row costs a few attempts, whether there is one or nothing else.
    async fn isolate(&self, turn: &mut Turn, arrival: &mut Arrival, done: &mut Done) -> Result<()> {
        let Arrival { rows, rejects, piece } = arrival;
        let origins: Vec<usize> =
            (0..rows.num_rows()).filter(|it| !rejects.contains_key(it)).collect();
        let (mut start, mut len) = (0, origins.len());
        while start < origins.len() {
            len = len.min(origins.len() - start);
            match self.attempt(turn, &[piece.slice(start, len)]).await? {
                Ok(part) => {
                    done.add(part);
                    (start, len) = (start + len, len * 2);
                }
                Err(_) if len > 1 => len /= 2,
                Err(error) if self.has_error_hop => {
                    rejects.insert(origins[start], error);
                    start += 1;
                }
                Err(error) => return Err(with_row(error, rows, origins[start])),
            }
        }
        Ok(())
    }
}

/// For a bad row that fails the run.
pub(super) fn with_row(error: Error, rows: &RecordBatch, index: usize) -> Error {
    let mut shown = Row { batch: rows, index }.to_string();
    if let Some((cut, _)) = shown.char_indices().nth(200) {
        shown.replace_range(cut.., "…");
    }
    error
        .prefixed(format_args!("in the row ({shown})"))
        .or_help("to go on without such rows, read the step's `errors`")
}
