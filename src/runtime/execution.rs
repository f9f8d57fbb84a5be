//! What a run's handle, supervisor and tasks share.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::checkpointer::Event;
use super::mailbox::Mail;
use super::monitor::WeakMonitor;
use super::{
    CheckpointReport, Eventful, Listeners, Mailbox, PerformanceSnapshot, Report, RunEvent, Status,
    StepCopy, StepReport,
};
use crate::error::{Error, Result, catch_panic};
use crate::state::CheckpointId;
use crate::step::{Level, Log, Message, Outcome};
use crate::sync::Lock;

const MOST_SNAPSHOTS: usize = 1000;

pub(crate) struct Execution {
    pub(super) name: String,
    pub(super) span: Span,
    listeners: Listeners,
    /// Cancelled by the host, directly or through its parent token.
    pub(super) cancel: CancellationToken,
    /// Cancelled by a safe stop too.
    pub(super) stop: CancellationToken,
    started: (DateTime<Utc>, Instant),
    state: Mutex<State>,
    result: OnceLock<Result<Report>>,
    /// In place of Kettle's blocking finished queue. It serves any number of waiters.
    finished: Notify,
    /// Wakes the readers of its events.
    changed: Notify,
    pub(super) log: Log,
}

/// The part that a restart replaces.
pub(crate) struct Attempt {
    pub copies: Vec<Arc<StepCopy>>,
    pub mailboxes: Vec<Mailbox>,
    pub coordinators: Vec<mpsc::UnboundedSender<Message>>,
    /// `None` without checkpoints.
    pub checkpointer: Option<mpsc::UnboundedSender<Event>>,
    /// Cancelled by a failure, and with the whole run.
    pub kill: CancellationToken,
    pub log: Log,
    pub monitor: WeakMonitor,
}

struct State {
    attempt: Arc<Attempt>,
    status: Status,
    error: Option<Error>,
    took: Option<Duration>,
    snapshots: VecDeque<PerformanceSnapshot>,
    checkpoints: CheckpointReport,
    has_noted_stop: bool,
}

impl Attempt {
    /// Signals every task to end, and waits for none.
    pub(super) fn kill_all_no_wait(&self) {
        self.kill.cancel();
    }

    pub(super) fn tell_coordinators(&self, id: CheckpointId) {
        self.coordinators
            .iter()
            .for_each(|coordinator| _ = coordinator.send(Message::Checkpoint(id)));
    }

    pub fn stop_sources(&self) {
        self.tell_all(|| Mail::Stop);
    }

    /// A task that has ended needs no telling.
    fn tell_all(&self, mail: impl Fn() -> Mail) {
        self.mailboxes.iter().for_each(|mailbox| _ = mailbox.send(mail()));
    }
}

impl Execution {
    pub fn new(
        name: String,
        span: Span,
        listeners: Listeners,
        cancel: CancellationToken,
        attempt: &Arc<Attempt>,
    ) -> Self {
        let state = State {
            attempt: Arc::clone(attempt),
            status: Status::Preparing,
            error: None,
            took: None,
            snapshots: VecDeque::new(),
            checkpoints: CheckpointReport::default(),
            has_noted_stop: false,
        };
        Self {
            name,
            span,
            listeners,
            stop: cancel.child_token(),
            cancel,
            started: (Utc::now(), Instant::now()),
            state: Mutex::new(state),
            result: OnceLock::new(),
            finished: Notify::new(),
            changed: Notify::new(),
            log: attempt.log.clone(),
        }
    }

    pub(super) fn attempt(&self) -> Arc<Attempt> {
        Arc::clone(&self.state.locked().attempt)
    }

    /// A pause or a stop that came during a restart holds for the new tasks too.
    pub(super) fn begin_attempt(&self, attempt: &Arc<Attempt>, restored: Option<CheckpointId>) {
        let mut state = self.state.locked();
        state.attempt = Arc::clone(attempt);
        state.checkpoints.restored_from = restored;
        if let Some(id) = restored {
            tracing::info!(parent: &self.span, "Resuming from checkpoint {id}");
            self.show(format_args!("Resuming from checkpoint {id}"));
        }
        if self.stop.is_cancelled() {
            attempt.tell_all(|| Mail::Stop);
        } else if state.status == Status::Paused {
            attempt.tell_all(|| Mail::Pause);
        }
    }

    /// Fails the run. The first error is the one returned; later ones are logged.
    pub(super) fn fail(&self, error: Error) {
        let mut state = self.state.locked();
        match state.error {
            None => state.error = Some(error),
            Some(_) => {
                self.span.in_scope(|| self.log.warn(&self.name, format_args!("also: {error}")))
            }
        }
        drop(state);
        self.attempt().kill_all_no_wait();
    }

    pub(super) fn outcome(&self) -> Outcome {
        let state = self.state.locked();
        match &state.error {
            Some(error) => Outcome::Failed(error.clone()),
            None if state.attempt.kill.is_cancelled() => Outcome::Cancelled,
            None => Outcome::Succeeded,
        }
    }

    pub(super) fn set_running(&self) {
        // It may have been cancelled, and have ended, while it waited to be started.
        let mut state = self.state.locked();
        if state.status == Status::Preparing {
            state.status = Status::Running;
        }
        let monitor = state.attempt.monitor.upgrade();
        drop(state);
        self.show("Started");
        self.changed.notify_waiters();
        if monitor.is_some_and(|it| it.is_held()) {
            self.set_paused(true);
        }
    }

    fn show(&self, text: impl std::fmt::Display) {
        self.log.show(Level::Info, &self.name, text);
    }

    pub(super) fn is_paused(&self) -> bool {
        self.state.locked().status == Status::Paused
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
            state.attempt.tell_all(|| if pauses { Mail::Pause } else { Mail::Resume });
            self.changed.notify_waiters();
        }
    }

    pub(super) fn safe_stop(&self) {
        self.stop.cancel();
        self.attempt().stop_sources();
        self.set_paused(false);
    }

    pub(super) fn tell_all(&self, mail: impl Fn() -> Mail) {
        self.attempt().tell_all(mail);
    }

    pub(super) fn is_checkpointed(&self) -> bool {
        self.state.locked().attempt.checkpointer.is_some()
    }

    pub(super) fn tell_checkpointer(&self, event: Event) {
        if let Some(checkpointer) = &self.attempt().checkpointer {
            // It is refused only if the run is ending.
            _ = checkpointer.send(event);
        }
    }

    pub(super) fn note_checkpoint(&self, id: CheckpointId, took: Duration, bytes: u64) {
        tracing::debug!(parent: &self.span, seconds = took.as_secs_f64(), bytes, "Checkpoint {id} is complete");
        let report = &mut self.state.locked().checkpoints;
        report.completed += 1;
        (report.latest, report.latest_took, report.latest_bytes) = (Some(id), took, bytes);
        self.changed.notify_waiters();
    }

    pub(super) fn note_failed_checkpoint(&self) {
        self.state.locked().checkpoints.failed += 1;
    }

    pub(super) fn restarts(&self) -> u32 {
        self.state.locked().checkpoints.restarts
    }

    pub(super) fn note_restart(&self) {
        let mut state = self.state.locked();
        state.error = None;
        state.checkpoints.restarts += 1;
        self.changed.notify_waiters();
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
            checkpoints: state.attempt.checkpointer.as_ref().map(|_| state.checkpoints.clone()),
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
        self.attempt().copies.iter().map(|copy| copy.report()).collect()
    }

    pub(super) async fn started(&self) {
        for listener in &self.listeners.transformation {
            self.fire(async { listener.started(&self.report()).await }).await;
        }
    }

    pub(super) async fn steps_started(&self) {
        for copy in &self.attempt().copies {
            copy.start();
            for listener in &self.listeners.step {
                self.fire(async { listener.step_started(&copy.report()).await }).await;
            }
        }
        self.changed.notify_waiters();
    }

    /// Logs a copy's summary line and fires the step listeners.
    pub(super) async fn step_finished(&self, copy: &StepCopy) {
        if copy.name.is_empty() {
            return;
        }
        let report = copy.report();
        tracing::info!(parent: &copy.span, "Finished processing ({})", report.counters);
        self.log.show(
            Level::Info,
            &copy.name,
            format_args!("Finished processing ({})", report.counters),
        );
        self.changed.notify_waiters();
        for listener in &self.listeners.step {
            self.fire(async { listener.step_finished(&report).await }).await;
        }
    }

    /// Tells the listeners, once, if the run has been asked to stop and has not failed.
    pub(super) async fn note_stop(&self) {
        let is_news = {
            let mut state = self.state.locked();
            self.stop.is_cancelled()
                && !std::mem::replace(&mut state.has_noted_stop, true)
                && state.error.is_none()
        };
        for listener in self.listeners.transformation.iter().filter(|_| is_news) {
            self.fire(async { listener.stopped(&self.report()).await }).await;
        }
    }

    /// Sets the final status and fires the last listeners, which may still overrule it.
    pub(super) async fn finished(&self, outcome: &Outcome) {
        if matches!(outcome, Outcome::Cancelled) {
            self.note_stop().await;
        }
        self.conclude(outcome);
        for listener in &self.listeners.transformation {
            self.fire(async { listener.finished(&self.report()).await }).await;
        }
        self.conclude(outcome);
    }

    /// Calls one listener. Its failure fails the run, and stops no other listener.
    async fn fire(&self, call: impl Future<Output = Result<()>>) {
        if let Err(error) = catch_panic(call).await {
            self.fail(error.prefixed("a listener failed"));
        }
    }

    fn conclude(&self, outcome: &Outcome) {
        let mut state = self.state.locked();
        state.took.get_or_insert_with(|| self.started.1.elapsed());
        state.status = match outcome {
            _ if state.error.is_some() => Status::Failed,
            Outcome::Succeeded => Status::Finished,
            Outcome::Suspended => Status::Suspended,
            _ => Status::Cancelled,
        };
    }

    /// Releases everyone who waits, now or later.
    pub(super) fn release_waiters(&self) {
        self.result.get_or_init(|| match self.report() {
            Report { error: Some(error), .. } => Err(error),
            report @ Report { status: Status::Finished | Status::Suspended, .. } => Ok(report),
            _ => Err(Error::cancelled()),
        });
        self.finished.notify_waiters();
        self.changed.notify_waiters();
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

impl Eventful for Execution {
    type Report = Report;

    fn changed(&self) -> &Notify {
        &self.changed
    }

    fn look(&self) -> (Report, bool) {
        let has_ended = self.result.get().is_some();
        let mut report = self.report();
        // The runtime has shut down under it.
        if has_ended && !report.status.has_ended() {
            report.status = Status::Cancelled;
        }
        (report, has_ended)
    }

    fn news(before: Option<&Report>, now: &Report) -> Vec<RunEvent> {
        now.news(before)
    }
}
