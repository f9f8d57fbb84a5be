//! The one owner of a run's tasks. It takes them through their life and always cleans up.
//!
//! It is a task itself, so it outlives a handle that is dropped.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use super::{Execution, Prepared, Run, Task};
use crate::error::{Error, ErrorKind, Result};
use crate::step::Outcome;

struct Supervisor {
    execution: Arc<Execution>,
    /// The tasks that are not running.
    tasks: Vec<Task>,
    snapshot_every: Option<Duration>,
    has_fired_stopped: bool,
}

/// Initialises every step. On failure, all have been disposed by the time this returns.
pub(crate) async fn prepare(
    execution: Execution,
    tasks: Vec<Task>,
    snapshot_every: Option<Duration>,
) -> Result<Prepared> {
    let execution = Arc::new(execution);
    let run = Run::new(&execution);
    let (initialised, has_initialised) = oneshot::channel();
    let (start, started) = oneshot::channel();
    let span = execution.span.clone();
    let supervisor = Supervisor { execution, tasks, snapshot_every, has_fired_stopped: false };
    tokio::spawn(supervisor.supervise(initialised, started).instrument(span));
    match has_initialised.await {
        Ok(()) => Ok(Prepared { run, start }),
        Err(_) => Err(run.wait_until_finished().await.err().unwrap_or_else(Error::cancelled)),
    }
}

impl Supervisor {
    async fn supervise(mut self, initialised: oneshot::Sender<()>, started: oneshot::Receiver<()>) {
        let kill = self.execution.kill.clone();
        kill.run_until_cancelled(self.init()).await;
        let is_started = !kill.is_cancelled()
            && initialised.send(()).is_ok()
            && kill.run_until_cancelled(started).await == Some(Ok(()));
        if is_started {
            self.start().await;
            self.run_tasks().await;
        } else {
            self.execution.kill_all_no_wait();
        }
        self.finish().await;
    }

    /// Every step gets to finish initialising, even if another has failed.
    async fn init(&mut self) {
        let results = join_all(self.tasks.iter_mut().map(|task| task.chain.init())).await;
        for error in results.into_iter().filter_map(Result::err) {
            self.execution.fail(error.with_kind(ErrorKind::Init));
        }
    }

    async fn start(&mut self) {
        let execution = &*self.execution;
        for listener in &execution.listeners.transformation {
            execution.fire(async { listener.started(&execution.report()).await }).await;
        }
        for copy in &execution.copies {
            copy.start();
            for listener in &execution.listeners.step {
                execution.fire(async { listener.step_started(&copy.report()).await }).await;
            }
        }
    }

    /// Spawns the tasks, and takes each back when it has ended.
    async fn run_tasks(&mut self) {
        let execution = Arc::clone(&self.execution);
        let mut running = JoinSet::new();
        for mut task in self.tasks.drain(..) {
            let execution = Arc::clone(&execution);
            running.spawn(async move {
                task.run(&execution).await;
                task
            });
        }
        let mut next_snapshot =
            self.snapshot_every.and_then(|every| Instant::now().checked_add(every));
        loop {
            let snapshot_is_due = async { sleep_until(next_snapshot?).await.into() };
            tokio::select! {
                ended = running.join_next() => match ended {
                    Some(Ok(task)) => self.tasks.push(task),
                    Some(Err(error)) => execution.fail(error.into()),
                    None => return,
                },
                () = execution.stop.cancelled(), if !self.has_fired_stopped => self.fire_stopped().await,
                Some(()) = snapshot_is_due => {
                    execution.take_snapshot();
                    next_snapshot = self.snapshot_every.and_then(|every| Instant::now().checked_add(every));
                }
            }
        }
    }

    async fn fire_stopped(&mut self) {
        let execution = &*self.execution;
        let has_failed = matches!(execution.outcome(), Outcome::Failed(_));
        if !std::mem::replace(&mut self.has_fired_stopped, true) && !has_failed {
            for listener in &execution.listeners.transformation {
                execution.fire(async { listener.stopped(&execution.report()).await }).await;
            }
        }
    }

    /// Commits if all went well, disposes what is left, and fires the last listeners.
    async fn finish(&mut self) {
        if self.execution.stop.is_cancelled() {
            self.fire_stopped().await;
        }
        let execution = &*self.execution;
        // From here on a cancellation comes too late.
        let mut outcome = execution.outcome();
        for task in &mut self.tasks {
            if let Outcome::Succeeded = outcome
                && let Err(error) = task.chain.commit().await
            {
                execution.fail(error);
                outcome = execution.outcome();
            }
        }
        join_all(self.tasks.iter_mut().map(|task| task.chain.dispose(&outcome, execution))).await;
        self.tasks.clear();
        if self.snapshot_every.is_some() {
            execution.take_snapshot();
        }
        execution.conclude(&outcome);
        for listener in &execution.listeners.transformation {
            execution.fire(async { listener.finished(&execution.report()).await }).await;
        }
        execution.conclude(&outcome);
    }
}

/// Waiters are released even if the runtime shuts down under the supervisor.
impl Drop for Supervisor {
    fn drop(&mut self) {
        self.execution.release_waiters();
    }
}
