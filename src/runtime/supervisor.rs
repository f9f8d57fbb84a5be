//! The one owner of a run's tasks. It takes them through their life and always cleans up.
//!
//! An *attempt* initialises the steps, runs the tasks, commits and disposes. A run is one attempt,
//! and one more for each restart. The supervisor is a task itself, so it outlives a handle that is
//! dropped.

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
        _ = Request::send(&requester, None, Then::GoOn).await;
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
        let outcome = if is_started { self.run_attempts().await } else { self.abandon().await };
        // Before anyone hears of the end, requests are refused and the storage is free.
        self.requests = mpsc::unbounded_channel().1;
        self.recovery = None;
        if self.snapshot_every.is_some() {
            self.execution.take_snapshot();
        }
        self.execution.finished(&outcome).await;
    }

    /// The first attempt has been initialised.
    async fn run_attempts(&mut self) -> Outcome {
        self.execution.started().await;
        let mut outcome = self.run_attempt().await;
        // What fails after the last commit is not in the outcome, and so is not tried again.
        while let Outcome::Failed(error) = &outcome
            && self.wait_to_restart(error).await
        {
            outcome = self.restart().await;
        }
        outcome
    }

    /// Whether all went well.
    async fn init(&mut self) -> bool {
        let kill = self.launch.attempt.kill.clone();
        self.execution.begin_attempt(&self.launch.attempt, self.launch.restored);
        // A step that watches the token gives up with an error, which is no fault of its own.
        if let Some(Err(errors)) = kill.run_until_cancelled(self.try_init()).await
            && !kill.is_cancelled()
        {
            errors.into_iter().for_each(|it| self.execution.fail(it.with_kind(ErrorKind::Init)));
        }
        !kill.is_cancelled()
    }

    /// Every step gets to finish initialising, even if another has failed.
    async fn try_init(&mut self) -> Result<(), Vec<Error>> {
        let Launch { tasks, coordinations, restored, .. } = &mut self.launch;
        let mut results: Vec<_> = coordinations.iter_mut().map(Coordination::init).collect();
        results.extend(join_all(tasks.iter_mut().map(|task| task.chain.init())).await);
        all_ok(results)?;
        if let Some(recovery) = &mut self.recovery {
            all_ok([recovery.checkpointer.adopt().await])?;
        }
        // The crash may have come between the checkpoint and its commit.
        let Some(id) = *restored else { return Ok(()) };
        all_ok(join_all(tasks.iter_mut().map(|task| task.chain.commit(id))).await)
    }

    /// Ends an attempt in which no row has moved.
    async fn abandon(&mut self) -> Outcome {
        self.launch.attempt.kill_all_no_wait();
        self.dispose(self.execution.outcome()).await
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
            finishing: Vec::new(),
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
        outcome
    }

    /// Whether a run that has failed is to be tried again now.
    async fn wait_to_restart(&mut self, error: &Error) -> bool {
        let execution = &self.execution;
        let options = self.recovery.as_ref().map(|it| &it.checkpointer.options);
        let wait = options.and_then(|it| it.backoff_after(execution.restarts()));
        let Some(wait) = wait.filter(|_| !execution.stop.is_cancelled()) else { return false };
        let warning = format!("restarting in {}: {error}", humantime::format_duration(wait));
        execution.log.warn(&execution.name, warning);
        execution.stop.run_until_cancelled(sleep(wait)).await.is_some()
    }

    async fn restart(&mut self) -> Outcome {
        let Some(Recovery { checkpointer, planner }) = &mut self.recovery else {
            return self.execution.outcome();
        };
        self.execution.note_restart();
        match planner.relaunch(checkpointer).await {
            Ok(launch) => self.launch = launch,
            Err(_) if self.execution.cancel.is_cancelled() => return Outcome::Cancelled,
            Err(error) => {
                self.execution.fail(error);
                return self.execution.outcome();
            }
        }
        if self.init().await { self.run_attempt().await } else { self.abandon().await }
    }
}

fn all_ok(results: impl IntoIterator<Item = Result<()>>) -> Result<(), Vec<Error>> {
    let errors = Vec::from_iter(results.into_iter().filter_map(Result::err));
    if errors.is_empty() { Ok(()) } else { Err(errors) }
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
            biased;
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
