//! The stage that writes formatted rows in order, and commits its files in two phases: a snapshot
//! syncs them under hidden names, and a commit renames those that are complete.

use std::pin::Pin;
use std::task::Poll;

use arrow::array::RecordBatch;
use futures::FutureExt;
use futures::future::{MaybeDone, maybe_done};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::error::{Error, Result};
use crate::formats::{Destination, Layout, SavedFiles, StagedFile, Target, Text, Tidying};
use crate::state::CheckpointId;
use crate::step::{Context, Flow, Input, Outcome, Output, Snapshot, Step};

/// How much may wait while the last write is under way.
const MOST_WAITING: usize = 2 << 20;

/// What the stage before hands over.
pub(super) struct Formatted {
    pub texts: Vec<Text>,
    /// The same rows, to pass on.
    pub rows: RecordBatch,
}

pub(super) struct WriteStage {
    target: Target,
    header: Vec<u8>,
    /// `None` while a blocking thread has it.
    destination: Option<Destination>,
    writing: MaybeDone<JoinHandle<Result<Destination>>>,
    waiting: Vec<Text>,
    waiting_size: usize,
    is_finished: bool,
    /// Complete files, each with the first commit that is to rename it.
    pending: Vec<(CheckpointId, StagedFile)>,
    tidying: Tidying,
}

impl WriteStage {
    pub fn new(target: Target, header: Vec<u8>) -> Self {
        Self {
            target,
            header,
            destination: None,
            writing: MaybeDone::Gone,
            waiting: Vec::new(),
            waiting_size: 0,
            is_finished: false,
            pending: Vec::new(),
            tidying: Tidying::default(),
        }
    }

    fn has_parts(&self) -> bool {
        matches!(self.target.layout, Layout::Parts { .. })
    }

    /// Comes first in each call after `init`, when every step has accepted the run.
    async fn tidy(&mut self) -> Result<()> {
        if self.tidying.is_empty() {
            return Ok(());
        }
        let tidying = std::mem::take(&mut self.tidying);
        spawn_blocking(|| tidying.apply()).await?
    }

    /// Has parts wait for the commit of checkpoint `id`, and a single file for the end.
    fn hold(&mut self, closed: Vec<StagedFile>, id: CheckpointId) {
        let id = if self.has_parts() { id } else { CheckpointId::END };
        self.pending.extend(closed.into_iter().map(|file| (id, file)));
    }

    /// Nobody could see an old part closed any sooner than this, so age needs no timer.
    fn prepare(&mut self, id: CheckpointId) {
        let closed = self.destination.as_mut().map(|it| it.take_closed(now()));
        self.hold(closed.unwrap_or_default(), id);
    }
}

fn now() -> std::time::Instant {
    tokio::time::Instant::now().into_std()
}

impl Step for WriteStage {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        let own: Vec<SavedFiles> = context.restored().dealt()?;
        let all = (context.copy() == 0).then(|| context.restored().all()).transpose()?;
        if own.is_empty() && !self.has_parts() {
            let bytes = std::mem::take(&mut self.header);
            self.waiting.push(Text { folder: String::new(), bytes });
        }
        let (target, now) = (self.target.clone(), now());
        let open = move || {
            let mut tidying = Tidying::default();
            let (destination, closed) = Destination::open(target, own, &mut tidying, now)?;
            all.map_or(Ok(()), |all| destination.find_leftovers(&all, &mut tidying))?;
            Ok::<_, Error>((destination, closed, tidying))
        };
        let (destination, closed, tidying) = spawn_blocking(open).await??;
        (self.destination, self.tidying) = (Some(destination), tidying);
        self.hold(closed, CheckpointId::default());
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        self.tidy().await?;
        if let Some(finished) = Pin::new(&mut self.writing).take_output() {
            self.destination = Some(finished??);
        }
        if let Some(Formatted { texts, rows }) = input.get_item() {
            self.waiting_size += texts.iter().map(|text| text.bytes.len()).sum::<usize>();
            self.waiting.extend(texts);
            output.count_output(rows.num_rows());
            output.put_batch(rows)?;
        }
        let is_last = input.is_ended();
        let has_work = !self.waiting.is_empty() || is_last && !self.is_finished;
        if let Some(mut destination) = self.destination.take_if(|_| has_work) {
            let (texts, now) = (std::mem::take(&mut self.waiting), now());
            (self.waiting_size, self.is_finished) = (0, is_last);
            self.writing = maybe_done(spawn_blocking(move || {
                texts.iter().try_for_each(|text| destination.write(text, now))?;
                if is_last {
                    destination.finish()?;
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

    fn can_snapshot(&self) -> bool {
        self.destination.is_some() && self.waiting.is_empty()
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        self.tidy().await?;
        self.prepare(to.id());
        let destination =
            self.destination.as_mut().ok_or_else(|| Error::new("a write is still under way"))?;
        let (saved, unsynced) =
            destination.save(self.pending.iter_mut().map(|it| &mut it.1), now());
        to.finish_with(async { spawn_blocking(|| unsynced.sync()).await? });
        to.put(&saved)
    }

    async fn commit(&mut self, id: CheckpointId) -> Result<()> {
        self.tidy().await?;
        if id == CheckpointId::END {
            self.prepare(id);
        }
        let due = self.pending.extract_if(.., |(first, _)| *first <= id);
        let due: Vec<StagedFile> = due.map(|(_, file)| file).collect();
        if due.is_empty() {
            return Ok(());
        }
        let is_durable = self.target.owner.is_some();
        spawn_blocking(move || StagedFile::publish(due, is_durable)).await?
    }

    async fn dispose(&mut self, _: &Outcome) -> Result<()> {
        // A write to a pipe may never come back, and leaves nothing to remove.
        let is_stream = matches!(self.target.layout, Layout::Stream);
        let writing = match std::mem::replace(&mut self.writing, MaybeDone::Gone) {
            MaybeDone::Future(writing) if !is_stream => writing.await.ok(),
            _ => None,
        };
        // Removing a large file takes a while.
        let unwanted = (writing, self.destination.take(), std::mem::take(&mut self.pending));
        Ok(spawn_blocking(move || drop(unwanted)).await?)
    }
}
