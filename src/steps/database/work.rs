//! One turn at the database: what a step does in it, and finding the rows at fault.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;

use crate::database::{Counts, Fitted, TableName, Turn, is_about_a_row};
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

    /// Whether what it does cannot be undone. It then gets one row at a time, in no transaction.
    fn is_alone(&self) -> bool {
        false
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

    /// Some of the rows that these have together.
    fn range(pieces: &[Self], range: Range<usize>) -> Vec<Self> {
        let mut end = 0;
        let part = |piece: &Self| {
            let start = end;
            end += piece.rows.num_rows();
            let (from, to) = (range.start.max(start), range.end.min(end));
            (from < to).then(|| piece.slice(from - start, to - from))
        };
        pieces.iter().filter_map(part).collect()
    }

    pub fn slice(&self, start: usize, len: usize) -> Self {
        if len == self.rows.num_rows() {
            return self.clone();
        }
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

    pub fn add(&mut self, more: Self) {
        self.rows.extend(more.rows);
        self.counts += more.counts;
        self.read += more.read;
    }
}

/// When a step commits, and empties its table, while the run is under way.
#[derive(Clone, Default)]
pub(super) struct Timing {
    pub commit_every: Option<usize>,
    /// The rows since it last committed.
    pub uncommitted: usize,
    /// The table that it writes, which any step may have asked to have emptied first.
    pub table: Option<TableName>,
    /// Whether that is done even if no row comes.
    pub always_empties: bool,
}

pub(super) struct Job {
    pub step: Arc<str>,
    pub work: Arc<dyn Work>,
    pub writes: bool,
    pub has_error_hop: bool,
    /// Afterwards they also have the rows that the database has refused.
    pub arrivals: Vec<Arrival>,
    pub is_last: bool,
    pub timing: Timing,
}

impl Job {
    pub async fn run(mut self, turn: &mut Turn) -> Result<(Done, Self)> {
        let misfit = self.stop_at_misfit();
        let (mut done, mut arrivals) = (Done::default(), std::mem::take(&mut self.arrivals));
        turn.open().await?;
        let pieces: Vec<Piece> = arrivals.iter().map(|it| it.piece.clone()).collect();
        let count: usize = pieces.iter().map(|it| it.rows.num_rows()).sum();
        let Timing { commit_every, uncommitted, table, always_empties } = &self.timing;
        if let Some(table) = table.as_ref().filter(|_| count > 0 || self.is_last && *always_empties)
        {
            turn.empty_if_due(table).await?;
        }
        // Of the commits that fall among these rows, only the last makes a difference.
        let last_commit =
            commit_every.map_or(0, |every| count.saturating_sub((uncommitted + count) % every));
        let mut finished = 0;
        for end in [last_commit, count] {
            if end > finished && !self.work.is_alone() {
                let Ok(part) = self.attempt(turn, &Piece::range(&pieces, finished..end)).await?
                else {
                    break;
                };
                done.add(part);
                finished = end;
            }
        }
        for arrival in &mut arrivals {
            let start = finished.min(arrival.piece.rows.num_rows());
            finished -= start;
            self.isolate(turn, arrival, start, &mut done).await?;
        }
        misfit?;
        if self.is_last {
            done.add(self.work.finish(turn).await?);
            if self.timing.commit_every.is_some() {
                turn.commit_now().await?;
            }
        }
        Ok((done, Self { arrivals, ..self }))
    }

    /// Leaves only the rows before one that fails the run, since some of those may be committed.
    fn stop_at_misfit(&mut self) -> Result<()> {
        let first = self.arrivals.iter().position(|it| !it.rejects.is_empty());
        let Some(first) = first.filter(|_| !self.has_error_hop) else { return Ok(()) };
        self.arrivals.truncate(first + 1);
        let Arrival { rows, rejects, piece } = &mut self.arrivals[first];
        let Some((row, error)) = std::mem::take(rejects).pop_first() else { return Ok(()) };
        *piece = piece.slice(0, row);
        Err(with_row(error, rows, row))
    }

    /// The inner error is about a row, and nothing has been done.
    async fn attempt(&mut self, turn: &mut Turn, pieces: &[Piece]) -> Result<Result<Done>> {
        if self.work.is_alone() {
            turn.commit_now().await?;
            return match self.work.apply(turn, pieces).await {
                Err(error) if !is_about_a_row(&error) => Err(error),
                result => turn.settle().await.map(|()| result),
            };
        }
        if self.writes {
            turn.begin().await?;
        }
        turn.attempt().await?;
        let done = match self.work.apply(turn, pieces).await {
            Ok(done) => turn.keep(&self.step).await.map(|()| done)?,
            // Some errors end the whole transaction.
            Err(error) if is_about_a_row(&error) && turn.undo().await.is_ok() => {
                return Ok(Err(error));
            }
            Err(error) => return Err(error),
        };
        let Timing { commit_every, uncommitted, .. } = &mut self.timing;
        *uncommitted += pieces.iter().map(|it| it.rows.num_rows()).sum::<usize>();
        if let Some(every) = commit_every.filter(|every| *uncommitted >= *every) {
            *uncommitted %= every;
            turn.commit_now().await?;
        }
        Ok(Ok(done))
    }

    /// Goes through the rows from `start` on, taking half as many after a failure and twice as many
    /// after a success. So a bad row costs a few attempts, whether there is one or nothing else.
    async fn isolate(
        &mut self,
        turn: &mut Turn,
        arrival: &mut Arrival,
        mut start: usize,
        done: &mut Done,
    ) -> Result<()> {
        let Arrival { rows, rejects, piece } = arrival;
        let count = piece.rows.num_rows();
        if start == count {
            return Ok(());
        }
        let origins: Vec<usize> =
            (0..rows.num_rows()).filter(|it| !rejects.contains_key(it)).collect();
        let mut len = count;
        while start < count {
            let until_commit = match self.timing.commit_every {
                _ if self.work.is_alone() => 1,
                every => every.unwrap_or(usize::MAX) - self.timing.uncommitted,
            };
            len = len.min(count - start).min(until_commit);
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
