//! The stage that reads chunks of files, in order, while later stages parse them.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::Poll;

use futures::FutureExt;
use futures::future::{MaybeDone, maybe_done};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::error::Result;
use crate::formats::csv::{FileChunk, Files};
use crate::step::{Flow, Input, Outcome, Output, Step};

pub(super) struct ReadStage {
    read: VecDeque<Result<FileChunk>>,
    /// `None` while a blocking thread has them, and at their end.
    files: Option<Files>,
    reading: MaybeDone<JoinHandle<(Files, Result<Option<FileChunk>>)>>,
    /// Whether a read always comes back soon, which that of a pipe may not.
    is_regular: bool,
}

impl ReadStage {
    /// Gives what has been `read` already, then the rest of the `files`.
    pub fn new(read: VecDeque<Result<FileChunk>>, files: Option<Files>, is_regular: bool) -> Self {
        Self { read, files, reading: MaybeDone::Gone, is_regular }
    }
}

impl Step for ReadStage {
    async fn process_row(&mut self, _: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(finished) = Pin::new(&mut self.reading).take_output() {
            let (files, next) = finished?;
            self.files = matches!(next, Ok(Some(_))).then_some(files);
            self.read.extend(next.transpose());
        }
        if let Some(mut files) = self.files.take_if(|_| self.read.len() <= 1) {
            self.reading = maybe_done(spawn_blocking(move || {
                let next = files.next();
                (files, next)
            }));
        }
        Ok(match self.read.pop_front().transpose()? {
            Some(chunk) => {
                let size = chunk.size();
                output.put_item(chunk, size);
                Flow::Continue
            }
            None if matches!(self.reading, MaybeDone::Gone) => Flow::Done,
            None => Flow::Wait,
        })
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        self.reading.poll_unpin(cx)
    }

    /// What was taken from a pipe is nowhere else, so it still goes through.
    fn stop(&mut self) -> Flow {
        if let MaybeDone::Future(reading) = std::mem::replace(&mut self.reading, MaybeDone::Gone)
            && let Some(Ok((_, next))) = reading.now_or_never()
        {
            self.read.extend(next.transpose());
        }
        self.files = None;
        Flow::Continue
    }

    async fn dispose(&mut self, _: &Outcome) -> Result<()> {
        if let MaybeDone::Future(reading) = &mut self.reading
            && self.is_regular
        {
            drop(reading.await);
        }
        Ok(())
    }
}
