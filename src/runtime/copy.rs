//! What can be seen of one copy of a step, while it runs and afterwards.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tracing::Span;

use super::channel::Depth;
use super::{Counters, StepReport, StepStatus};
use crate::error::{Error, Location, Result};
use crate::row::Time;
use crate::step::{Counts, ErrorHop, Outcome};
use crate::sync::Lock;

/// Finds the line of a definition that an error is about.
pub(crate) type Locate = Arc<dyn Fn(&Error) -> Option<Location> + Send + Sync>;

pub(crate) struct StepCopy {
    /// Empty for a step that the planner has added.
    pub name: Arc<str>,
    pub index: usize,
    /// The same, unless an origin has made its copies as steps of their own.
    pub shown_index: usize,
    pub copies: usize,
    pub span: Span,
    pub locate: Locate,
    pub state: Mutex<CopyState>,
}

#[derive(Default)]
pub(crate) struct CopyState {
    /// The stages that have not been disposed.
    pub stages: usize,
    pub limits: Option<ErrorHop>,
    pub inputs: Vec<Arc<Depth>>,
    pub outputs: Vec<Arc<Depth>>,
    status: StepStatus,
    counters: Counters,
    busy: Duration,
    back_pressured: Duration,
    back_pressured_since: Option<Instant>,
    /// Whether a stage was disposed before it had finished.
    was_interrupted: bool,
    watermark: Option<Time>,
    /// The rows seen and rejected before the checkpoint that the run went on from.
    carried_over: (u64, u64),
}

impl CopyState {
    /// The rows seen and rejected, which the error hop's limits apply to.
    fn tally(&self) -> (u64, u64) {
        // A source reads nothing from hops, so its percentage is of what it read from outside.
        let seen = self.counters.read.max(self.counters.input);
        (self.carried_over.0 + seen, self.carried_over.1 + self.counters.rejected)
    }
}

impl StepCopy {
    pub(super) fn start(&self) {
        self.state.locked().status = StepStatus::Running;
    }

    /// Adds a burst's work. Fails if that passes the limits of the error hop.
    pub(super) fn count(&self, read: u64, counts: &Counts, busy: Duration) -> Result<()> {
        let mut state = self.state.locked();
        state.busy += busy;
        let counters = &mut state.counters;
        counters.read += read;
        counters.input += counts.input;
        counters.output += counts.output;
        counters.written += counts.written;
        counters.updated += counts.updated;
        counters.rejected += counts.rejected;
        let (seen, rejected) = state.tally();
        state.limits.as_ref().map_or(Ok(()), |limits| limits.check_limits(rejected, seen))
    }

    pub(super) fn tally(&self) -> (u64, u64) {
        self.state.locked().tally()
    }

    pub(super) fn carry_over(&self, tally: (u64, u64)) {
        self.state.locked().carried_over = tally;
    }

    pub(super) fn set_watermark(&self, watermark: Time) {
        self.state.locked().watermark = Some(watermark);
    }

    /// Counts an error, and names this step in it.
    pub(super) fn failed(&self, error: Error) -> Error {
        self.state.locked().counters.errors = 1;
        if self.name.is_empty() {
            return error;
        }
        error.map_problems(|problem| problem.in_step(&self.name).located(&*self.locate))
    }

    pub(super) fn set_back_pressured(&self, is_back_pressured: bool) {
        let mut state = self.state.locked();
        let since = std::mem::replace(
            &mut state.back_pressured_since,
            is_back_pressured.then(Instant::now),
        );
        state.back_pressured += since.map_or(Duration::ZERO, |since| since.elapsed());
    }

    pub(super) fn is_back_pressured(&self) -> bool {
        self.state.locked().back_pressured_since.is_some()
    }

    /// Returns whether that was its last stage.
    pub(super) fn stage_was_disposed(&self, outcome: &Outcome) -> bool {
        let mut state = self.state.locked();
        state.stages -= 1;
        state.was_interrupted |= !matches!(outcome, Outcome::Succeeded);
        if state.stages == 0 {
            state.status = match state.status {
                _ if state.counters.errors > 0 => StepStatus::Failed,
                StepStatus::Idle => StepStatus::Halted,
                _ if state.was_interrupted => StepStatus::Stopped,
                _ => StepStatus::Finished,
            };
        }
        state.stages == 0
    }

    pub(super) fn report(&self) -> StepReport {
        let state = self.state.locked();
        let queued = |channels: &[Arc<Depth>]| channels.iter().map(|depth| depth.rows()).sum();
        let ongoing = state.back_pressured_since.map_or(Duration::ZERO, |since| since.elapsed());
        StepReport {
            name: self.name.to_string(),
            copy: self.shown_index,
            status: state.status,
            counters: state.counters,
            busy: state.busy,
            back_pressured: state.back_pressured + ongoing,
            queued_in: queued(&state.inputs),
            queued_out: queued(&state.outputs),
            watermark: state.watermark.and_then(Time::to_utc),
        }
    }
}
