//! The one owner of a run's tasks. It takes them through their life and always cleans up.
//!
//! It is a task itself, so it outlives a handle that is dropped.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::Instrument;

use super::checkpointer::{Event, Request, Then, Watch};
use super::mailbox::Mail;
use super::{Attempt, Checkpointer, Coordination, Execution, Prepared, Run, Task, Ticket};
use crate::error::{Error, ErrorKind, Result};
use crate::state::{CheckpointId, StepState};
use crate::step::Outcome;

/// Everything that one attempt at a run consists of.
pub(crate) struct Launch {
    pub attempt: Arc<Attempt>,
    pub tasks: Vec<Task>,
    pub coordinations: Vec<Coordination>,
    pub events: mpsc::UnboundedReceiver<Event>,
    /// Every step, with empty states.
    pub blank: BTreeMap<String, StepState>,
    pub restored: Option<CheckpointId>,
}

/// The planner, which the supervisor needs again for a restart.
#[async_trait]
pub(crate) trait Relaunch: Send + Sync {
    async fn relaunch(&self, checkpointer: &mut Checkpointer) -> Result<Launch>;
}

/// What a run with checkpoints has besides.
pub(crate) struct Recovery {
    pub checkpointer: Checkpointer,
    pub planner: Box<dyn Relaunch>,
}

/// A run of which nothing has been initialised.
pub(crate) struct Planned {
    pub execution: Execution,
    pub launch: Launch,
    pub recovery: Option<Recovery>,
    pub snapshot_every: Option<Duration>,
}

struct Supervisor {
    execution: Arc<Execution>,
    /// It has the tasks that are not running.
    launch: Launch,
    recovery: Option<Recovery>,
    requests: mpsc::UnboundedReceiver<Request>,
    snapshot_every: Option<Duration>,
}

/// Initialises every step. On failure, all have been disposed by the time this returns.
pub(crate) async fn prepare(planned: Planned, ticket: Ticket) -> Result<Prepared> {
    let Planned { execution, launch, recovery, snapshot_every } = planned;
    let execution = Arc::new(execution);
    let (requester, requests) = mpsc::unbounded_channel();
    let run = Run::new(&execution, requester.clone());
    let (initialised, has_initialised) = oneshot::channel();
    let (start, started) = oneshot::channel();
    let (span, cancel) = (execution.span.clone(), execution.cancel.clone());
    let is_checkpointed = recovery.is_some();
    let last_checkpoint = async move {
        if !is_checkpointed {
            return std::future::pending().await;
        }
        let (reply, answer) = oneshot::channel();
        _ = requester.send(Request { copy_to: None, then: Then::GoOn, reply });
        _ = answer.await;
    };
    let mut supervisor = Supervisor { execution, launch, recovery, requests, snapshot_every };
    let supervised = async move {
        ticket.during(supervisor.supervise(initialised, started), &cancel, last_checkpoint).await;
        // The engine has room again by the time that anyone hears of the end.
        drop((ticket, supervisor));
    };
    tokio::spawn(supervised.instrument(span));
    match has_initialised.await {
        Ok(()) => Ok(Prepared { run, start }),
        Err(_) => Err(run.wait_until_finished().await.err().unwrap_or_else(Error::cancelled)),
    }
}

impl Supervisor {
    async fn supervise(
        &mut self,
        initialised: oneshot::Sender<()>,
        started: oneshot::Receiver<()>,
    ) {
        let kill = self.launch.attempt.kill.clone();
        let is_started = self.init().await
            && initialised.send(()).is_ok()
            && kill.run_until_cancelled(started).await == Some(Ok(()));
        let mut outcome = if is_started {
            self.execution.started().await;
            self.run_attempt().await
        } else {
            self.launch.attempt.kill_all_no_wait();
            self.dispose(self.execution.outcome()).await
        };
        while is_started && self.wait_to_restart().await {
            outcome = self.restart().await;
        }
        // Before anyone hears of the end, requests are refused and the storage is free.
        self.requests = mpsc::unbounded_channel().1;
        self.recovery = None;
        if self.snapshot_every.is_some() {
            self.execution.take_snapshot();
        }
        self.execution.finished(&outcome).await;
    }

    /// Whether all went well. Every step gets to finish initialising, even if another has failed.
    async fn init(&mut self) -> bool {
        let (execution, Launch { attempt, tasks, coordinations, restored, .. }) =
            (&*self.execution, &mut self.launch);
        execution.begin_attempt(attempt, *restored);
        let recovery = &mut self.recovery;
        let init = async {
            let mut results: Vec<_> = coordinations.iter_mut().map(Coordination::init).collect();
            results.extend(join_all(tasks.iter_mut().map(|task| task.chain.init())).await);
            if let Some(recovery) = recovery.as_mut().filter(|_| results.iter().all(Result::is_ok))
            {
                results.push(recovery.checkpointer.adopt().await);
            }
            // The crash may have come between the checkpoint and its commit.
            if let Some(id) = restored.filter(|_| results.iter().all(Result::is_ok)) {
                results = join_all(tasks.iter_mut().map(|task| task.chain.commit(id))).await;
            }
            // A step that watches the token gives up with an error, which is no fault of its own.
            if attempt.kill.is_cancelled() {
                return;
            }
            for error in results.into_iter().filter_map(Result::err) {
                execution.fail(error.with_kind(ErrorKind::Init));
            }
        };
        attempt.kill.run_until_cancelled(init).await;
        !attempt.kill.is_cancelled()
    }

    /// Runs the tasks, commits if all went well, and disposes what is left.
    async fn run_attempt(&mut self) -> Outcome {
        self.execution.steps_started().await;
        let last = self.run_tasks().await;
        self.execution.note_stop().await;
        // From here on a cancellation comes too late.
        let mut outcome = self.execution.outcome();
        if let (Outcome::Succeeded, Some(id)) = (&outcome, last) {
            outcome = match self.commit(id).await {
                Ok(()) if id == CheckpointId::END => Outcome::Succeeded,
                Ok(()) => Outcome::Suspended,
                Err(error) => {
                    self.execution.fail(error);
                    self.execution.outcome()
                }
            };
        }
        self.dispose(outcome).await
    }

    /// Spawns the tasks, and takes each back when it has ended. Returns what to commit.
    async fn run_tasks(&mut self) -> Option<CheckpointId> {
        let (execution, Launch { tasks, coordinations, events, blank, .. }) =
            (&self.execution, &mut self.launch);
        let mut coordinators = JoinSet::new();
        for coordination in coordinations.drain(..) {
            let execution = Arc::clone(execution);
            coordinators
                .spawn(async move { coordination.run().await.map_err(|it| execution.fail(it)) });
        }
        let mut running = JoinSet::new();
        for mut task in tasks.drain(..) {
            let execution = Arc::clone(execution);
            running.spawn(async move {
                task.run(&execution).await;
                task
            });
        }
        let watch = Watch {
            execution,
            events,
            requests: &mut self.requests,
            blank,
            running_tasks: running.len(),
        };
        let checkpoints = async {
            let Some(recovery) = &mut self.recovery else { return Some(CheckpointId::END) };
            let last =
                recovery.checkpointer.run(watch).await.map_err(|error| execution.fail(error));
            execution.tell_all(|| Mail::Close);
            last.ok().flatten()
        };
        let (last, ended) =
            tokio::join!(checkpoints, take_back(running, execution, self.snapshot_every));
        *tasks = ended;
        coordinators.shutdown().await;
        last
    }

    async fn commit(&mut self, id: CheckpointId) -> Result<()> {
        for task in &mut self.launch.tasks {
            task.chain.commit(id).await?;
        }
        match &mut self.recovery {
            Some(recovery) if id == CheckpointId::END => recovery.checkpointer.set_finished().await,
            _ => Ok(()),
        }
    }

    async fn dispose(&mut self, outcome: Outcome) -> Outcome {
        let mut tasks = std::mem::take(&mut self.launch.tasks);
        join_all(tasks.iter_mut().map(|task| task.chain.dispose(&outcome, &self.execution))).await;
        // What fails after the last commit is not tried again.
        if matches!(outcome, Outcome::Succeeded | Outcome::Suspended) {
            self.recovery = None;
        }
        outcome
    }

    /// Whether the run has failed and is to be tried again now.
    async fn wait_to_restart(&mut self) -> bool {
        let (Some(recovery), Outcome::Failed(error)) = (&self.recovery, self.execution.outcome())
        else {
            return false;
        };
        let (options, restarts) = (&recovery.checkpointer.options, self.execution.restarts());
        if restarts >= options.restarts || self.execution.stop.is_cancelled() {
            return false;
        }
        let wait = options.backoff.saturating_mul(1 << restarts.min(6));
        let warning = format!("restarting in {}: {error}", humantime::format_duration(wait));
        self.execution.log.warn(&self.execution.name, warning);
        self.execution.stop.run_until_cancelled(sleep(wait)).await.is_some()
    }

    async fn restart(&mut self) -> Outcome {
        let Some(Recovery { checkpointer, planner }) = &mut self.recovery else {
            return self.execution.outcome();
        };
        self.execution.note_restart();
        match planner.relaunch(checkpointer).await {
            Ok(launch) => self.launch = launch,
            Err(error) => {
                self.execution.fail(error);
                return self.execution.outcome();
            }
        }
        if self.init().await {
            self.run_attempt().await
        } else {
            self.dispose(self.execution.outcome()).await
        }
    }
}

/// Waits for the tasks, and meanwhile takes performance snapshots and notices a stop.
async fn take_back(
    mut running: JoinSet<Task>,
    execution: &Execution,
    snapshot_every: Option<Duration>,
) -> Vec<Task> {
    let mut tasks = Vec::new();
    let next_snapshot = || async move {
        sleep(snapshot_every?).await;
        Some(())
    };
    let mut snapshot_is_due = Box::pin(next_snapshot());
    let mut is_stopping = false;
    loop {
        tokio::select! {
            ended = running.join_next() => match ended {
                Some(Ok(task)) => tasks.push(task),
                Some(Err(error)) => execution.fail(error.into()),
                None => return tasks,
            },
            () = execution.stop.cancelled(), if !is_stopping => {
                is_stopping = true;
                execution.note_stop().await;
            }
            Some(()) = &mut snapshot_is_due, if snapshot_every.is_some() => {
                execution.take_snapshot();
                snapshot_is_due.set(next_snapshot());
            }
        }
    }
}

/// Waiters are released even if the runtime shuts down under the supervisor.
impl Drop for Supervisor {
    fn drop(&mut self) {
        self.execution.release_waiters();
    }
}
