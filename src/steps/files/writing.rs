//! The stage that writes encoded rows in order, and commits its files in two phases: a snapshot
//! syncs them under hidden names, and a commit renames those that are complete.

use std::pin::Pin;
use std::task::Poll;
use std::time::Instant;

use arrow::array::RecordBatch;
use futures::FutureExt;
use futures::future::{MaybeDone, OptionFuture, maybe_done};
use tokio::task::JoinHandle;

use crate::error::{Error, NO_CHECKPOINT, Result};
use crate::formats::{Closed, Destination, Layout, Parcel, SavedFiles, Target, Tidying};
use crate::state::CheckpointId;
use crate::step::{Context, Flow, Input, Outcome, Output, Snapshot, Step};
use crate::sync::spawn_blocking;

/// How much may wait while the last write is under way.
const MOST_WAITING: usize = 2 << 20;

/// What the stage before hands over.
pub(super) struct Encoded {
    pub parcels: Vec<Parcel>,
    /// Rows to pass on.
    pub rows: Option<RecordBatch>,
}

type Opened = (Destination, Vec<Closed>, Tidying);

pub(super) struct WriteStage {
    target: Target,
    /// `None` while a blocking thread has it.
    destination: Option<Destination>,
    /// An `init` that is cut short leaves it for `dispose`.
    opening: Option<JoinHandle<Result<Opened>>>,
    writing: MaybeDone<JoinHandle<Result<Destination>>>,
    waiting: Vec<Parcel>,
    waiting_size: usize,
    is_finished: bool,
    /// When the checkpoint under way asked for a flush.
    flushed_at: Option<Instant>,
    /// Complete files, each with the first commit that is to rename it.
    pending: Vec<(CheckpointId, Closed)>,
    /// Files that have appeared early. A restore from an older checkpoint may still need them.
    published: Vec<Closed>,
    tidying: Tidying,
}

impl WriteStage {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            destination: None,
            opening: None,
            writing: MaybeDone::Gone,
            waiting: Vec::new(),
            waiting_size: 0,
            is_finished: false,
            flushed_at: None,
            pending: Vec::new(),
            published: Vec::new(),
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
    fn hold(&mut self, closed: Vec<Closed>, id: CheckpointId) {
        let id = if self.has_parts() { id } else { CheckpointId::END };
        self.pending.extend(closed.into_iter().map(|file| (id, file)));
    }

    async fn publish_early(&mut self) -> Result<()> {
        self.prepare(CheckpointId::END);
        let mut files = Vec::from_iter(self.pending.drain(..).map(|(_, file)| file));
        let publish = move || files.iter_mut().try_for_each(Closed::publish_early).map(|()| files);
        self.published.extend(spawn_blocking(publish).await??);
        Ok(())
    }

    fn prepare(&mut self, id: CheckpointId) {
        let closed = self.destination.as_mut().map(Destination::take_closed);
        self.hold(closed.unwrap_or_default(), id);
    }
}

pub(super) fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

impl Step for WriteStage {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        let own: Vec<SavedFiles> = context.restored().dealt()?;
        let all = (context.copy() == 0).then(|| context.restored().all()).transpose()?;
        let (target, cancel, now) = (self.target.clone(), context.cancellation_token(), now());
        let open = move || {
            let mut tidying = Tidying::default();
            let (destination, closed) = Destination::open(target, own, &mut tidying, cancel, now)?;
            all.map_or(Ok(()), |all| destination.find_leftovers(&all, &mut tidying))?;
            Ok::<_, Error>((destination, closed, tidying))
        };
        let opened = self.opening.insert(spawn_blocking(open)).await;
        self.opening = None;
        let (destination, closed, tidying) = opened??;
        (self.destination, self.tidying) = (Some(destination), tidying);
        self.hold(closed, CheckpointId::default());
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        self.tidy().await?;
        if let Some(finished) = Pin::new(&mut self.writing).take_output() {
            self.destination = Some(finished??);
        }
        if let Some(Encoded { parcels, rows }) = input.get_item() {
            self.waiting_size += parcels.iter().map(|parcel| parcel.bytes.len()).sum::<usize>();
            self.waiting.extend(parcels);
            if let Some(rows) = rows {
                output.count_output(rows.num_rows());
                output.put_batch(rows)?;
            }
        }
        // Nobody could see an old part closed any sooner than at a checkpoint, so age needs no timer.
        self.flushed_at = input.is_flushing().then(|| self.flushed_at.unwrap_or_else(now));
        let settle_at = self.flushed_at.or((self.target.layout == Layout::Stream).then(now));
        let is_last = input.is_ended();
        // Nobody sees a single file grow, and waking a thread for each piece is costly.
        let may_gather = self.target.layout == Layout::File && settle_at.is_none() && !is_last;
        let has_work = |destination: &mut Destination| {
            !self.waiting.is_empty() && (!may_gather || self.waiting_size >= MOST_WAITING / 2)
                || is_last && !self.is_finished
                || settle_at.is_some_and(|at| !destination.is_settled(at))
        };
        if let Some(mut destination) = self.destination.take_if(has_work) {
            let (parcels, now) = (std::mem::take(&mut self.waiting), now());
            (self.waiting_size, self.is_finished) = (0, is_last);
            self.writing = maybe_done(spawn_blocking(move || {
                parcels.into_iter().try_for_each(|parcel| destination.write(parcel, now))?;
                if is_last {
                    destination.finish()?;
                } else if let Some(at) = settle_at {
                    destination.settle(at)?;
                }
                Ok(destination)
            }));
        }
        if self.is_finished && self.destination.is_some() && self.target.manner.is_early {
            self.publish_early().await?;
        }
        let must_wait =
            self.destination.is_none() && (is_last || self.waiting_size >= MOST_WAITING);
        Ok(if must_wait { Flow::Wait } else { Flow::NeedInput })
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        if self.destination.is_some() { Poll::Pending } else { self.writing.poll_unpin(cx) }
    }

    fn can_snapshot(&self) -> bool {
        let now = self.flushed_at.unwrap_or_else(now);
        self.waiting.is_empty() && self.destination.as_ref().is_some_and(|it| it.is_settled(now))
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        self.tidy().await?;
        self.prepare(to.id());
        self.flushed_at = None;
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
            if !self.published.is_empty() {
                let published = std::mem::take(&mut self.published);
                spawn_blocking(|| published.into_iter().for_each(Closed::forget)).await?;
            }
        }
        let due = self.pending.extract_if(.., |(first, _)| *first <= id);
        let due: Vec<Closed> = due.map(|(_, file)| file).collect();
        if due.is_empty() {
            return Ok(());
        }
        let is_durable = self.target.owner.is_some();
        spawn_blocking(move || Closed::publish(due, is_durable)).await?
    }

    async fn dispose(&mut self, outcome: &Outcome) -> Result<()> {
        // A write to a pipe may never come back, and leaves nothing to remove.
        let is_stream = matches!(self.target.layout, Layout::Stream);
        let writing = match std::mem::replace(&mut self.writing, MaybeDone::Gone) {
            MaybeDone::Future(writing) if !is_stream => writing.await.ok(),
            MaybeDone::Done(written) => written.ok(),
            _ => None,
        };
        let opened = OptionFuture::from(self.opening.take().filter(|_| !is_stream)).await;
        let destination = self.destination.take().or(writing.and_then(Result::ok));
        let mut files = std::mem::take(&mut self.published);
        files.extend(self.pending.drain(..).map(|(_, file)| file));
        let cannot_resume =
            matches!(outcome, Outcome::Failed(error) if error.code() == Some(NO_CHECKPOINT));
        // Removing a large file takes a while.
        let remove = move || {
            drop(opened);
            if cannot_resume {
                destination.into_iter().for_each(Destination::forget);
                files.into_iter().for_each(Closed::forget);
            }
        };
        Ok(spawn_blocking(remove).await?)
    }
}
