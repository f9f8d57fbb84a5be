//! The stage that reads the files that its input rows name.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::ahead::ReadAhead;
use super::finding::Finder;
use super::parsing::Portion;
use super::reading::report;
use crate::error::{Error, Result};
use crate::formats::{self, Files, Format, Position, Source};
use crate::row::{Value, batch};
use crate::step::{Context, Flow, Input, Outcome, Output, Snapshot, Step};

/// A barrier comes behind the rows before it, so this many are taken in before their turn.
const MOST_WAITING: usize = 100_000;
/// What a checkpoint calls the rows.
const ROWS: &str = "rows";

/// What a copy keeps in a checkpoint for each row that it holds.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Saved {
    /// The files that the row was found to name, and how far each has been put out.
    files: IndexMap<String, Position>,
}

pub(super) struct ListedStage<F: Format> {
    field: usize,
    finder: Finder,
    assumptions: Arc<[String]>,
    /// One row each. The first is being read if `is_begun`.
    rows: VecDeque<(RecordBatch, Saved)>,
    is_begun: bool,
    /// Whether another turn would get something done without waiting.
    has_work: bool,
    ahead: ReadAhead<F>,
}

impl<F: Format> ListedStage<F> {
    pub fn new(format: F, field: usize, finder: &Finder, assumptions: &Arc<[String]>) -> Self {
        let (ahead, assumptions) =
            (ReadAhead::of_files(Files::new(format, false)), Arc::clone(assumptions));
        Self {
            field,
            finder: finder.clone(),
            assumptions,
            rows: VecDeque::new(),
            is_begun: false,
            has_work: false,
            ahead,
        }
    }

    /// Returns whether there may be more to do at once.
    async fn advance(&mut self, output: &mut Output) -> Result<bool> {
        let Some((row, saved)) = self.rows.front_mut() else { return Ok(false) };
        if let Some(piece) = self.ahead.next()? {
            saved.files.insert(piece.name.to_string(), piece.position);
            if let Some(chunk) = piece.chunk {
                Portion { chunk, file: piece.name, row: Some(row.clone()) }.put(output);
            }
            return Ok(true);
        }
        let Some(files) = self.ahead.files() else { return Ok(false) };
        if self.is_begun {
            files.clear();
            self.rows.pop_front();
        } else {
            let (row, field, finder) = (row.clone(), self.field, self.finder.clone());
            let is_new = saved.files.is_empty();
            let find = if is_new { Finder::find_some } else { Finder::find };
            let found =
                spawn_blocking(move || sources(&row, field, |it| find(&finder, it))).await??;
            if is_new {
                saved
                    .files
                    .extend(found.iter().map(|it| (it.name.to_string(), Position::default())));
            }
            let source = Source::by_name(&found);
            saved.files.iter().for_each(|(name, position)| files.add(source(name), *position));
        }
        self.is_begun = !self.is_begun;
        Ok(true)
    }
}

/// The files that a row names. Blocks.
pub(in crate::steps) fn sources(
    row: &RecordBatch,
    field: usize,
    find: impl Fn(&str) -> Result<Vec<Source>>,
) -> Result<Vec<Source>> {
    let found = match Value::at(row.column(field), 0) {
        Value::Null => Err(Error::new("the path is null").help("filter such rows out first")),
        path => {
            let path = path.to_string();
            formats::check_path(&path).and_then(|()| find(&path))
        }
    };
    let checked = found.and_then(|sources| match sources.iter().find(|it| it.is_pipe()) {
        Some(pipe) => Err(Error::new(format!("{} is not a file", pipe.name))),
        None => Ok(sources),
    });
    checked.map_err(|error| error.in_field(row.schema_ref().field(field).name()))
}

impl<F: Format> Step for ListedStage<F> {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        report(&self.assumptions, context);
        if let Some(files) = self.ahead.files() {
            files.set_saved(context.is_checkpointed());
        }
        let batches = context.restored().rows(ROWS).await?;
        let rows = batches.iter().flat_map(|rows| batch::slices(rows, 1));
        let saved = context.restored().dealt::<Vec<Saved>>()?;
        self.rows = rows.zip(saved.into_iter().flatten()).collect();
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(rows) = input.get_batch() {
            self.rows.extend(batch::slices(&rows, 1).map(|row| (row, Saved::default())));
        }
        self.has_work = self.advance(output).await?;
        let has_room = self.rows.len() < MOST_WAITING && !input.is_ended();
        Ok(if has_room || self.rows.is_empty() { Flow::NeedInput } else { Flow::Wait })
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        if self.has_work { Poll::Ready(()) } else { self.ahead.poll_ready(cx) }
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        if let Some((first, _)) = self.rows.front() {
            to.put_rows(
                ROWS,
                concat_batches(first.schema_ref(), self.rows.iter().map(|it| &it.0))?,
            );
        }
        to.put(&Vec::from_iter(self.rows.iter().map(|(_, saved)| saved)))
    }

    async fn dispose(&mut self, _: &Outcome) -> Result<()> {
        self.ahead.dispose().await;
        Ok(())
    }
}
