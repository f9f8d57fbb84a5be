//! The stage that writes formatted rows to a file, in order.

use std::pin::Pin;
use std::task::Poll;

use arrow::array::RecordBatch;
use futures::FutureExt;
use futures::future::{MaybeDone, maybe_done};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::error::Result;
use crate::formats::Destination;
use crate::step::{Context, Flow, Input, Outcome, Output, Step};

/// How much may wait while the last write is under way.
const MOST_WAITING: usize = 2 << 20;

/// What the stage before hands over.
pub(super) struct Formatted {
    pub text: Vec<u8>,
    /// The same rows, to pass on.
    pub rows: RecordBatch,
}

pub(super) struct WriteStage {
    path: String,
    /// `None` while a blocking thread has it.
    destination: Option<Destination>,
    writing: MaybeDone<JoinHandle<Result<Destination>>>,
    waiting: Vec<Vec<u8>>,
    waiting_size: usize,
    is_regular: bool,
    is_prepared: bool,
}

impl WriteStage {
    pub fn new(path: String, header: Vec<u8>) -> Self {
        Self {
            path,
            destination: None,
            writing: MaybeDone::Gone,
            waiting_size: header.len(),
            waiting: vec![header],
            is_regular: true,
            is_prepared: false,
        }
    }
}

impl Step for WriteStage {
    async fn init(&mut self, _: &mut Context) -> Result<()> {
        let path = self.path.clone();
        let destination = spawn_blocking(move || Destination::create(&path)).await?;
        self.is_regular = self.destination.insert(destination?).is_regular();
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(finished) = Pin::new(&mut self.writing).take_output() {
            self.destination = Some(finished??);
        }
        if let Some(Formatted { text, rows }) = input.get_item() {
            self.waiting_size += text.len();
            self.waiting.push(text);
            output.count_output(rows.num_rows());
            output.put_batch(rows)?;
        }
        let is_last = input.is_ended();
        let has_work = !self.waiting.is_empty() || is_last && !self.is_prepared;
        if let Some(mut destination) = self.destination.take_if(|_| has_work) {
            let texts = std::mem::take(&mut self.waiting);
            (self.waiting_size, self.is_prepared) = (0, is_last);
            self.writing = maybe_done(spawn_blocking(move || {
                texts.iter().try_for_each(|text| destination.write(text))?;
                if is_last {
                    destination.prepare()?;
                }
                Ok(destination)
            }));
        }
        let must_wait =
            self.destination.is_none() && (is_last || self.waiting_size >= MOST_WAITING);
        Ok(if must_wait { Flow::Wait } else { Flow::NeedInput })
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        if self.destination.is_some() { Poll::Pending } else { self.writing.poll_unpin(cx) }
    }

    async fn commit(&mut self, _: crate::state::CheckpointId) -> Result<()> {
        let destination = self.destination.take();
        spawn_blocking(move || destination.map_or(Ok(()), Destination::commit)).await?
    }

    async fn dispose(&mut self, _: &Outcome) -> Result<()> {
        // A write to a pipe may never come back, and leaves nothing to remove.
        let writing = match std::mem::replace(&mut self.writing, MaybeDone::Gone) {
            MaybeDone::Future(writing) if self.is_regular => writing.await.ok(),
            _ => None,
        };
        // Removing a large file takes a while.
        if let Some(unwanted) = writing.and_then(Result::ok).or(self.destination.take()) {
            spawn_blocking(move || drop(unwanted)).await?;
        }
        Ok(())
    }
}
