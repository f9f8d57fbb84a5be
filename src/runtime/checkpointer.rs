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
use crate::error::{Error, NO_CHECKPOINT, Result, catch_panic};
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
    copy_to: Option<Storage>,
    then: Then,
    reply: oneshot::Sender<Result<CheckpointId>>,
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
}

/// How a checkpoint has ended.
enum Taken {
    Stored(Checkpoint),
    /// The run may survive this.
    Aborted(Error),
    Killed,
}

/// What the checkpointer knows of one attempt at a run.
pub(super) struct Watch<'a> {
    pub execution: &'a Execution,
    pub events: &'a mut mpsc::UnboundedReceiver<Event>,
    pub requests: &'a mut mpsc::UnboundedReceiver<Request>,
    /// Every step, with empty states.
    pub blank: &'a BTreeMap<String, StepState>,
    pub running_tasks: usize,
    /// Also that of aborted checkpoints, since a step asks for each piece of work once.
    pub finishing: Vec<BoxFuture<'static, Result<()>>>,
}

impl Request {
    /// Queues one at once, and gives its answer.
    pub fn send(
        requests: &mpsc::UnboundedSender<Self>,
        copy_to: Option<Storage>,
        then: Then,
    ) -> impl Future<Output = Result<CheckpointId>> + use<> {
        let (reply, answer) = oneshot::channel();
        // If it is refused, the reply is dropped with it.
        _ = requests.send(Self { copy_to, then, reply });
        let unanswered = || Error::new("the run ended or failed before the checkpoint was taken");
        async move { answer.await.unwrap_or_else(|_| Err(unanswered())) }
    }

    /// Writes the savepoint, if one is wanted, and replies. Returns whether the run is to stop.
    async fn answer(self, taken: Result<&Checkpoint>) -> bool {
        let result = match (taken, &self.copy_to) {
            (Ok(checkpoint), Some(storage)) => save(checkpoint, storage).await,
            (taken, _) => taken.map(|checkpoint| checkpoint.id),
        };
        let stops = self.then == Then::Stop && result.is_ok();
        _ = self.reply.send(result);
        stops
    }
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
        self.archive.read_latest(store).await
    }

    pub(super) async fn set_finished(&mut self) -> Result<()> {
        self.archive.set_finished(true).await
    }

    /// Takes checkpoints until there is a last one: the final one, or one that the run stops at.
    /// Returns the id to commit then, or `None` if the run was killed.
    pub(super) async fn run(&mut self, mut watch: Watch<'_>) -> Result<Option<CheckpointId>> {
        let (execution, kill) = (watch.execution, watch.execution.attempt().kill.clone());
        let (mut waiting, mut failures) = (Vec::new(), 0);
        loop {
            let trigger = watch.next_trigger(self.options.interval, &mut waiting);
            if kill.run_until_cancelled(trigger).await.is_none() {
                return Ok(None);
            }
            let is_final = watch.running_tasks == 0;
            let served: Vec<Request> =
                waiting.extract_if(.., |it| is_final || it.then != Then::Finish).collect();
            let barrier = self.next_barrier(&served);
            match self.take(barrier, &mut watch).await? {
                Taken::Killed => return Ok(None),
                Taken::Stored(checkpoint) => {
                    let mut stops = false;
                    for request in served {
                        stops |= request.answer(Ok(&checkpoint)).await;
                    }
                    if is_final || stops {
                        return Ok(Some(if is_final { CheckpointId::END } else { barrier.id }));
                    }
                    failures = 0;
                    execution.tell_all(|| Mail::Commit(barrier.id));
                }
                Taken::Aborted(error) => {
                    for request in served {
                        request.answer(Err(error.clone())).await;
                    }
                    execution.note_failed_checkpoint();
                    failures += u32::from(!execution.is_paused());
                    if failures > self.options.tolerated_failures {
                        let error = error.prefixed("too many checkpoints in a row have failed");
                        let is_first = self.archive.latest().is_none();
                        return Err(if is_first { error.with_code(NO_CHECKPOINT) } else { error });
                    }
                    tracing::warn!("a checkpoint failed: {error}");
                }
            }
            // This also lets a run go on that was to stop.
            execution.tell_all(|| Mail::CheckpointEnded(barrier.id));
        }
    }

    /// A savepoint, or a checkpoint that the run stops at, counts each row once in any mode.
    fn next_barrier(&mut self, served: &[Request]) -> Barrier {
        let stops = served.iter().any(|it| it.then == Then::Stop);
        let is_exact = stops || served.iter().any(|it| it.copy_to.is_some());
        let mode = match self.options.mode {
            CheckpointMode::AtLeastOnce if is_exact => CheckpointMode::Aligned,
            mode => mode,
        };
        self.latest.0 += 1;
        Barrier { id: self.latest, mode, stops }
    }

    /// A write is never interrupted, so that the storage cannot change under a restart.
    async fn take(&mut self, barrier: Barrier, watch: &mut Watch<'_>) -> Result<Taken> {
        let (start, attempt, is_final) =
            (Instant::now(), watch.execution.attempt(), watch.running_tasks == 0);
        watch.execution.tell_all(|| Mail::Checkpoint(barrier));
        attempt.tell_coordinators(barrier.id);
        let collect = timeout(self.options.timeout, watch.collect(barrier.id));
        let collected = attempt.kill.run_until_cancelled(collect).await;
        let steps = match collected.filter(|_| !attempt.kill.is_cancelled()) {
            None => return Ok(Taken::Killed),
            Some(Ok(steps)) => steps,
            Some(Err(_)) => {
                let limit = humantime::format_duration(self.options.timeout);
                let error =
                    Error::new(format!("checkpoint {} was not complete after {limit}", barrier.id));
                let advice = "behind a slow step, use unaligned checkpoints or a longer timeout";
                return Ok(Taken::Aborted(error.help(advice)));
            }
        };
        try_join_all(watch.finishing.drain(..).map(catch_panic)).await?;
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
        match self.archive.write(&checkpoint).await {
            Ok(bytes) => watch.execution.note_checkpoint(barrier.id, start.elapsed(), bytes),
            Err(error) => return Ok(Taken::Aborted(error)),
        }
        if let Err(error) = self.archive.retain(self.options.kept).await {
            tracing::warn!("old checkpoints are left for now: {error}");
        }
        Ok(Taken::Stored(checkpoint))
    }
}

impl Watch<'_> {
    /// Waits until a checkpoint is wanted.
    async fn next_trigger(&mut self, interval: Duration, requests: &mut Vec<Request>) {
        let mut tick = Box::pin(sleep(interval));
        while self.running_tasks > 0 && requests.iter().all(|request| request.then == Then::Finish)
        {
            tokio::select! {
                biased;
                Some(event) = self.events.recv() => drop(self.note(event)),
                Some(request) = self.requests.recv() => requests.push(request),
                () = &mut tick => {
                    if !self.execution.is_paused() {
                        return;
                    }
                    tick.set(sleep(interval.max(Duration::from_millis(10))));
                }
            }
        }
        requests.extend(std::iter::from_fn(|| self.requests.try_recv().ok()));
    }

    /// Waits for every stage's snapshot.
    async fn collect(&mut self, id: CheckpointId) -> BTreeMap<String, StepState> {
        let mut steps = self.blank.clone();
        let mut missing = steps.values().flat_map(StepState::stages).count();
        while missing > 0 {
            let Some(event) = self.events.recv().await else { return std::future::pending().await };
            let Some(saved) = self.note(event).filter(|it| it.id == id) else { continue };
            for (step, copy, stage, state) in saved.stages {
                if let Some(step) = steps.get_mut(&*step) {
                    step.copies[copy][stage] = state;
                    missing -= 1;
                }
            }
        }
        steps
    }

    fn note(&mut self, event: Event) -> Option<Saved> {
        let Event::Saved(mut saved) = event else {
            self.running_tasks -= 1;
            return None;
        };
        self.finishing.append(&mut saved.finishing);
        Some(saved)
    }
}

/// Writes a copy of a checkpoint that depends on no other files.
async fn save(checkpoint: &Checkpoint, storage: &Storage) -> Result<CheckpointId> {
    let mut archive = Archive::open(storage).await?;
    if archive.latest().is_some() {
        return Err(
            Error::new(format!("{storage} holds a savepoint already")).help("name another folder")
        );
    }
    archive.write(checkpoint).await.map(|_| checkpoint.id)
}
