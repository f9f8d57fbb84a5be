//! What a run's handle, supervisor and tasks share.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::mailbox::Mail;
use super::{Listeners, Mailbox, PerformanceSnapshot, Report, Status, StepCopy, StepReport};
use crate::error::{Error, Result, catch_panic};
use crate::step::Outcome;
use crate::sync::Lock;

const MOST_SNAPSHOTS: usize = 1000;

pub(crate) struct Execution {
    name: String,
    pub(super) span: Span,
    pub(super) copies: Vec<Arc<StepCopy>>,
    mailboxes: Vec<Mailbox>,
    pub(super) listeners: Listeners,
    /// Cancelled by [`Self::kill_all_no_wait`] or by the host's parent token.
    pub(super) kill: CancellationToken,
    /// Cancelled by a safe stop too.
    pub(super) stop: CancellationToken,
    started: (DateTime<Utc>, Instant),
    state: Mutex<State>,
    result: OnceLock<Result<Report>>,
    /// In place of Kettle's blocking finished queue. It serves any number of waiters.
    finished: Notify,
}

struct State {
    status: Status,
    error: Option<Error>,
    took: Option<Duration>,
    snapshots: VecDeque<PerformanceSnapshot>,
}

impl Execution {
    pub fn new(
        name: String,
        span: Span,
        copies: Vec<Arc<StepCopy>>,
        mailboxes: Vec<Mailbox>,
        listeners: Listeners,
        kill: CancellationToken,
    ) -> Self {
        let state = State {
            status: Status::Preparing,
            error: None,
            took: None,
            snapshots: VecDeque::new(),
        };
        Self {
            name,
            span,
            copies,
            mailboxes,
            listeners,
            stop: kill.child_token(),
            kill,
            started: (Utc::now(), Instant::now()),
            state: Mutex::new(state),
            result: OnceLock::new(),
            finished: Notify::new(),
        }
    }

    /// Signals every task to end, and waits for none.
    pub(super) fn kill_all_no_wait(&self) {
        self.kill.cancel();
    }

    /// Fails the run. The first error is the one returned; later ones are logged.
    pub(super) fn fail(&self, error: Error) {
        let mut state = self.state.locked();
        match state.error {
            None => state.error = Some(error),
            Some(_) => tracing::warn!(parent: &self.span, "also: {error}"),
        }
        drop(state);
        self.kill_all_no_wait();
    }

    pub(super) fn outcome(&self) -> Outcome {
        match &self.state.locked().error {
            Some(error) => Outcome::Failed(error.clone()),
            None if self.kill.is_cancelled() => Outcome::Cancelled,
            None => Outcome::Succeeded,
        }
    }

    pub(super) fn set_running(&self) {
        // It may have been cancelled, and have ended, while it waited to be started.
        let mut state = self.state.locked();
        if state.status == Status::Preparing {
            state.status = Status::Running;
        }
    }

    pub(super) fn set_paused(&self, pauses: bool) {
        let (from, to) = if pauses {
            (Status::Running, Status::Paused)
        } else {
            (Status::Paused, Status::Running)
        };
        // The lock is held while sending, so that every task sees the calls in one order.
        let mut state = self.state.locked();
        if state.status == from {
            state.status = to;
            self.tell_all(|| if pauses { Mail::Pause } else { Mail::Resume });
        }
    }

    pub(super) fn safe_stop(&self) {
        self.tell_all(|| Mail::Stop);
        self.set_paused(false);
        self.stop.cancel();
    }

    fn tell_all(&self, mail: impl Fn() -> Mail) {
        for mailbox in &self.mailboxes {
            // A task that has ended needs no telling.
            mailbox.send(mail());
        }
    }

    pub(super) fn report(&self) -> Report {
        let steps = self.step_reports();
        let state = self.state.locked();
        Report {
            name: self.name.clone(),
            status: state.status,
            started_at: self.started.0,
            elapsed: state.took.unwrap_or_else(|| self.started.1.elapsed()),
            error: state.error.clone(),
            steps,
            snapshots: state.snapshots.iter().cloned().collect(),
        }
    }

    pub(super) fn take_snapshot(&self) {
        let snapshot =
            PerformanceSnapshot { elapsed: self.started.1.elapsed(), steps: self.step_reports() };
        let snapshots = &mut self.state.locked().snapshots;
        if snapshots.len() == MOST_SNAPSHOTS {
            snapshots.pop_front();
        }
        snapshots.push_back(snapshot);
    }

    fn step_reports(&self) -> Vec<StepReport> {
        self.copies.iter().map(|copy| copy.report()).collect()
    }

    /// Logs a copy's summary line and fires the step listeners.
    pub(super) async fn step_finished(&self, copy: &StepCopy) {
        let report = copy.report();
        tracing::info!(parent: &copy.span, "Finished processing ({})", report.counters);
        for listener in &self.listeners.step {
            self.fire(async { listener.step_finished(&report).await }).await;
        }
    }

    /// Calls one listener. Its failure fails the run, and stops no other listener.
    pub(super) async fn fire(&self, call: impl Future<Output = Result<()>>) {
        if let Err(error) = catch_panic(call).await {
            self.fail(error.prefixed("a listener failed"));
        }
    }

    /// Sets the final status. An error since `outcome` was decided overrules it.
    pub(super) fn conclude(&self, outcome: &Outcome) {
        let mut state = self.state.locked();
        state.took.get_or_insert_with(|| self.started.1.elapsed());
        state.status = match outcome {
            _ if state.error.is_some() => Status::Failed,
            Outcome::Succeeded => Status::Finished,
            _ => Status::Cancelled,
        };
    }

    /// Releases everyone who waits, now or later.
    pub(super) fn release_waiters(&self) {
        self.result.get_or_init(|| match self.report() {
            Report { error: Some(error), .. } => Err(error),
            report if report.status == Status::Finished => Ok(report),
            _ => Err(Error::cancelled()),
        });
        self.finished.notify_waiters();
    }

    pub(super) async fn wait_until_finished(&self) -> Result<Report> {
        loop {
            // Made before the look, so that a release in between is not missed.
            let finished = self.finished.notified();
            if let Some(result) = self.result.get() {
                return result.clone();
            }
            finished.await;
        }
    }
}
