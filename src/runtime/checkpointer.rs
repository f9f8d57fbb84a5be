//! The checkpoint coordinator. It takes one checkpoint at a time: mails the trigger to every task,
//! collects the snapshots, writes them while the tasks go on, and mails the commit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::future::{BoxFuture, try_join_all};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::alignment::Barrier;
use super::mailbox::Mail;
use super::{Checkpoints, Execution};
use crate::error::{Error, Result, catch_panic};
use crate::state::{
    Archive, Checkpoint, CheckpointId, CheckpointMode, StageState, StepState, Storage, Store,
};

/// What tasks tell it.
pub(crate) enum Event {
    Saved(Saved),
    /// Every step of a task has ended. It still answers its mail.
    Ended,
}

/// One node's snapshot.
pub(crate) struct Saved {
    pub(super) id: CheckpointId,
    /// Each with its step, its copy and its number.
    pub(super) stages: Vec<(Arc<str>, usize, usize, StageState)>,
    pub(super) finishing: Vec<BoxFuture<'static, Result<()>>>,
}

/// A host's wish for a checkpoint.
pub(super) struct Request {
    /// Where a copy goes, as a savepoint.
    pub copy_to: Option<Storage>,
    pub then: Then,
    pub reply: oneshot::Sender<Result<CheckpointId>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Then {
    GoOn,
    Stop,
    /// The sources are ending, and the final checkpoint is the one that is wanted.
    Finish,
}

/// What a run starts from.
enum Start {
    /// The latest checkpoint in its storage.
    Own,
    Savepoint(Checkpoint),
    Afresh,
}

pub(crate) struct Checkpointer {
    start: Start,
    pub(super) options: Checkpoints,
    archive: Archive,
    pub started_at: DateTime<Utc>,
    origin: Option<DateTime<Utc>>,
    latest: CheckpointId,
    failures: u32,
    /// Also that of aborted checkpoints, since a step asks for each piece of work once.
    finishing: Vec<BoxFuture<'static, Result<()>>>,
}

/// What the checkpointer knows of one attempt at a run.
pub(super) struct Watch<'a> {
    pub execution: &'a Execution,
    pub events: &'a mut mpsc::UnboundedReceiver<Event>,
    pub requests: &'a mut mpsc::UnboundedReceiver<Request>,
    /// Every step, with empty states.
    pub blank: &'a BTreeMap<String, StepState>,
    pub running_tasks: usize,
}

impl Checkpointer {
    /// Claims the storage and finds what to restore. It changes no checkpoint.
    pub async fn open(options: &Checkpoints, store: &Store) -> Result<(Self, Option<Checkpoint>)> {
        let (mut archive, storage) = (options.open().await?, &options.storage);
        let own = if options.is_fresh { None } else { archive.read_latest(store).await? };
        let savepoint = match &options.savepoint {
            Some(savepoint) => Some((savepoint, savepoint.read_latest(store).await?)),
            None => None,
        };
        let restored = match (own, savepoint) {
            (own, None) => own,
            (Some(own), Some((_, saved)))
                if [own.origin, Some(own.taken_at)].contains(&Some(saved.taken_at)) =>
            {
                Some(Checkpoint { origin: Some(saved.taken_at), ..own })
            }
            (Some(_), Some((savepoint, _))) => {
                return Err(Error::new(format!(
                    "{storage} holds checkpoints that do not come from {savepoint}"
                ))
                .help("discard them with `--fresh`, or name another folder"));
            }
            (None, Some((savepoint, saved))) if saved.is_final => {
                return Err(Error::new(format!(
                    "{savepoint} was taken when its run had finished, so nothing is left to do"
                )));
            }
            (None, Some((_, saved))) => {
                let id = CheckpointId(saved.id.max(archive.latest().unwrap_or_default()).0 + 1);
                Some(Checkpoint { id, origin: Some(saved.taken_at), ..saved })
            }
        };
        let start = match &restored {
            Some(own) if Some(own.id) == archive.latest() => Start::Own,
            Some(savepoint) => Start::Savepoint(savepoint.clone()),
            None => Start::Afresh,
        };
        let checkpointer = Self {
            start,
            options: options.clone(),
            archive,
            started_at: restored.as_ref().map_or_else(Utc::now, |it| it.started_at),
            origin: restored.as_ref().and_then(|it| it.origin),
            latest: restored.as_ref().map(|it| it.id).unwrap_or_default(),
            failures: 0,
            finishing: Vec::new(),
        };
        Ok((checkpointer, restored))
    }

    /// Leaves in the storage only what the run starts from, now that it is certain to start.
    pub(super) async fn adopt(&mut self) -> Result<()> {
        match &std::mem::replace(&mut self.start, Start::Own) {
            Start::Own => Ok(()),
            Start::Savepoint(savepoint) => {
                self.archive.set_finished(false).await?;
                self.archive.write(savepoint).await?;
                self.archive.retain(1).await
            }
            Start::Afresh => {
                self.archive.retain(0).await?;
                self.archive.set_finished(false).await
            }
        }
    }

    /// What a restart goes on from.
    pub async fn read_latest(&mut self, store: &Store) -> Result<Option<Checkpoint>> {
        (self.failures, self.finishing) = (0, Vec::new());
        self.archive.read_latest(store).await
    }

    pub(super) async fn set_finished(&mut self) -> Result<()> {
        self.archive.set_finished(true).await
    }

    /// Takes checkpoints until there is a last one: the final one, or one that the run stops at.
    /// Returns the id to commit then, or `None` if the run was killed.
    pub(super) async fn run(&mut self, mut watch: Watch<'_>) -> Result<Option<CheckpointId>> {
        let kill = watch.execution.attempt().kill.clone();
        let mut waiting: Vec<Request> = Vec::new();
        loop {
            let next = watch.next_trigger(self.options.interval, &mut waiting, &mut self.finishing);
            if kill.run_until_cancelled(next).await.is_none() {
                return Ok(None);
            }
            let is_final = watch.running_tasks == 0;
            let served: Vec<Request> =
                waiting.extract_if(.., |it| is_final || it.then != Then::Finish).collect();
            let is_savepoint =
                served.iter().any(|it| it.copy_to.is_some() || it.then == Then::Stop);
            let mode = match self.options.mode {
                CheckpointMode::AtLeastOnce if is_savepoint => CheckpointMode::Aligned,
                mode => mode,
            };
            self.latest.0 += 1;
            let barrier = Barrier {
                id: self.latest,
                mode,
                stops: served.iter().any(|it| it.then == Then::Stop),
            };
            let Some(taken) = self.take(barrier, &mut watch).await? else { return Ok(None) };

            let mut stops = false;
            for Request { copy_to, then, reply } in served {
                let result = match (&taken, copy_to) {
                    (Ok(checkpoint), Some(storage)) => save(checkpoint, &storage).await,
                    (taken, _) => taken.as_ref().map(drop).map_err(Error::clone),
                };
                stops |= then == Then::Stop && result.is_ok();
                _ = reply.send(result.map(|()| barrier.id));
            }
            match taken {
                Ok(_) if is_final => return Ok(Some(CheckpointId::END)),
                Ok(_) if stops => return Ok(Some(barrier.id)),
                Ok(_) => watch.execution.tell_all(|| Mail::Commit(barrier.id)),
                Err(error) => self.note_failure(error, watch.execution)?,
            }
            // This also lets a run go on that was to stop.
            watch.execution.tell_all(|| Mail::Abort(barrier.id));
        }
    }

    /// The inner error is one that the run may survive. A write is never interrupted, so that the
    /// storage cannot change under a restart.
    async fn take(
        &mut self,
        barrier: Barrier,
        watch: &mut Watch<'_>,
    ) -> Result<Option<Result<Checkpoint>>> {
        let (start, attempt, is_final) =
            (Instant::now(), watch.execution.attempt(), watch.running_tasks == 0);
        watch.execution.tell_all(|| Mail::Checkpoint(barrier));
        attempt.tell_coordinators(barrier.id);
        let collect = timeout(self.options.timeout, watch.collect(barrier.id, &mut self.finishing));
        let collected = attempt
            .kill
            .run_until_cancelled(collect)
            .await
            .filter(|_| !attempt.kill.is_cancelled());
        let steps = match collected {
            None => return Ok(None),
            Some(Ok(steps)) => steps,
            Some(Err(_)) => {
                let limit = humantime::format_duration(self.options.timeout);
                let error =
                    Error::new(format!("checkpoint {} was not complete after {limit}", barrier.id));
                return Ok(Some(Err(
                    error.help("behind a slow step, use unaligned checkpoints or a longer timeout")
                )));
            }
        };
        try_join_all(self.finishing.drain(..).map(catch_panic)).await?;
        let checkpoint = Checkpoint {
            id: barrier.id,
            transformation: watch.execution.name.clone(),
            mode: barrier.mode,
            is_final,
            started_at: self.started_at,
            taken_at: Utc::now(),
            origin: self.origin,
            steps,
        };
        let bytes = match self.archive.write(&checkpoint).await {
            Ok(bytes) => bytes,
            Err(error) => return Ok(Some(Err(error))),
        };
        self.failures = 0;
        watch.execution.note_checkpoint(barrier.id, start.elapsed(), bytes);
        if let Err(error) = self.archive.retain(self.options.kept).await {
            tracing::warn!("old checkpoints are left for now: {error}");
        }
        Ok(Some(Ok(checkpoint)))
    }

    fn note_failure(&mut self, error: Error, execution: &Execution) -> Result<()> {
        execution.note_failed_checkpoint();
        self.failures += u32::from(!execution.is_paused());
        if self.failures > self.options.tolerated_failures {
            return Err(error.prefixed("too many checkpoints in a row have failed"));
        }
        tracing::warn!("a checkpoint failed: {error}");
        Ok(())
    }
}

impl Watch<'_> {
    /// Waits until a checkpoint is wanted.
    async fn next_trigger(
        &mut self,
        interval: Duration,
        requests: &mut Vec<Request>,
        finishing: &mut Vec<BoxFuture<'static, Result<()>>>,
    ) {
        let mut tick = Box::pin(sleep(interval));
        while self.running_tasks > 0 && requests.iter().all(|request| request.then == Then::Finish)
        {
            tokio::select! {
                () = &mut tick => {
                    if !self.execution.is_paused() {
                        return;
                    }
                    tick.set(sleep(interval.max(Duration::from_millis(10))));
                }
                Some(event) = self.events.recv() => drop(self.note(event, finishing)),
                Some(request) = self.requests.recv() => requests.push(request),
            }
        }
        requests.extend(std::iter::from_fn(|| self.requests.try_recv().ok()));
    }

    /// Waits for every stage's snapshot.
    async fn collect(
        &mut self,
        id: CheckpointId,
        finishing: &mut Vec<BoxFuture<'static, Result<()>>>,
    ) -> BTreeMap<String, StepState> {
        let mut steps = self.blank.clone();
        let mut missing = steps.values().flat_map(StepState::stages).count();
        while missing > 0 {
            let Some(event) = self.events.recv().await else { return std::future::pending().await };
            for (step, copy, stage, state) in self
                .note(event, finishing)
                .filter(|it| it.id == id)
                .into_iter()
                .flat_map(|it| it.stages)
            {
                if let Some(step) = steps.get_mut(&*step) {
                    step.copies[copy][stage] = state;
                    missing -= 1;
                }
            }
        }
        steps
    }

    fn note(
        &mut self,
        event: Event,
        finishing: &mut Vec<BoxFuture<'static, Result<()>>>,
    ) -> Option<Saved> {
        let Event::Saved(mut saved) = event else {
            self.running_tasks -= 1;
            return None;
        };
        finishing.append(&mut saved.finishing);
        Some(saved)
    }
}

/// Writes a copy of a checkpoint that depends on no other files.
async fn save(checkpoint: &Checkpoint, storage: &Storage) -> Result<()> {
    let mut archive = Archive::open(storage).await?;
    if archive.latest().is_some() {
        return Err(
            Error::new(format!("{storage} holds a savepoint already")).help("name another folder")
        );
    }
    archive.write(checkpoint).await.map(drop)
}
