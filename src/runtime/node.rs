//! An operator's place in a chain.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::channel::Queued;
use super::operator::Operator;
use super::{Execution, Router, StepCopy};
use crate::error::Result;
use crate::state::{CheckpointId, InputState, StageState};
use crate::step::{InputPort, Outcome, Progress, Snapshot};

pub(crate) struct Node {
    /// `None` once it has been disposed.
    pub(super) operator: Option<Operator>,
    pub router: Router,
    pub(super) stages: Vec<NodeStage>,
    /// If so, it is disposed only when the whole run has ended.
    pub(super) writes: bool,
    /// For each input port, what comes before anything new: rows from a checkpoint, or those that
    /// a barrier has overtaken.
    pub(super) unread: Vec<VecDeque<Queued>>,
    pub(super) has_ended: bool,
    pub(super) is_blocked: bool,
    pub(super) duty: Duty,
    /// Whether an unaligned barrier waits for it, so that it works despite back-pressure.
    pub(super) is_hurried: bool,
    /// What it saved before it was disposed.
    pub(super) final_state: StageState,
}

/// One stage of one step copy that a node's operator runs.
pub(crate) struct NodeStage {
    /// What its state is saved under.
    pub step: Arc<str>,
    pub copy: Arc<StepCopy>,
    /// Its number in its step.
    pub number: usize,
    pub is_last: bool,
    /// Its ports among those of the router.
    pub ports: Range<usize>,
}

/// A node's part in the checkpoint under way.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Duty {
    None,
    /// The barrier has not reached it.
    Awaited,
    /// It gets no more input until it has taken its snapshot.
    Due,
    /// It has taken the snapshot that the run stops at.
    Halted,
}

impl Node {
    pub fn new(operator: Operator, stages: Vec<NodeStage>, writes: bool) -> Self {
        Self {
            unread: operator.input.ports().iter().map(|_| VecDeque::new()).collect(),
            operator: Some(operator),
            router: Router::default(),
            stages,
            writes,
            has_ended: false,
            is_blocked: false,
            duty: Duty::None,
            is_hurried: false,
            final_state: StageState::default(),
        }
    }

    /// Takes up what the engine saved for each of its stages. The router must have its hops.
    pub fn restore(&mut self, states: &[&StageState]) {
        for (stage, state) in self.stages.iter().zip(states) {
            self.router.set_turns(stage.ports.clone(), &state.turns);
            if stage.is_last {
                stage.copy.carry_over(state.tally);
            }
        }
        let Some(operator) = &mut self.operator else { return };
        for (port, (unread, input)) in self.unread.iter_mut().zip(&states[0].inputs).enumerate() {
            operator.input.note(port, Progress::Watermark(input.watermark));
            unread.extend(input.unread.iter().map(Queued::from));
        }
        if states.iter().all(|state| state.is_finished) {
            operator.set_done();
        }
    }

    pub(super) fn running(&mut self) -> Option<&mut Operator> {
        self.operator.as_mut().filter(|_| !self.has_ended)
    }

    /// Whether the step has put its last row, even if that has not left yet.
    fn is_finished(&self) -> bool {
        self.has_ended || self.operator.as_ref().is_some_and(Operator::is_finished)
    }

    /// Whether the step is waiting for this port, and may be given anything.
    pub(super) fn wants(&self, port: usize) -> bool {
        matches!(self.duty, Duty::None | Duty::Awaited)
            && self.operator.as_ref().is_some_and(|it| it.wants(port))
    }

    /// Whether it waits for something new on this port.
    pub(super) fn wants_new(&self, port: usize) -> bool {
        self.wants(port) && self.unread[port].is_empty()
    }

    pub(super) fn set_blocked(&mut self, is_blocked: bool) {
        if std::mem::replace(&mut self.is_blocked, is_blocked) != is_blocked {
            self.last_copies().for_each(|copy| copy.set_back_pressured(is_blocked));
        }
    }

    /// The step copies whose output is this node's.
    pub(super) fn last_copies(&self) -> impl Iterator<Item = &StepCopy> {
        self.stages.iter().filter(|stage| stage.is_last).map(|stage| &*stage.copy)
    }

    /// The step's own state, and all that it has been sent and has not processed. `backlog` gives
    /// the part of that which is still in the gate.
    pub(super) async fn snapshot(
        &mut self,
        id: CheckpointId,
        backlog: Vec<Vec<Queued>>,
    ) -> Result<Snapshot> {
        let (mut snapshot, is_finished) = (Snapshot::new(id), self.is_finished());
        let Some(operator) = &mut self.operator else {
            snapshot.state = self.final_state.clone();
            return Ok(snapshot);
        };
        operator.snapshot(&mut snapshot).await?;
        snapshot.state.ended_ports =
            operator.input.ports().iter().map(InputPort::is_ended).collect();
        for (port, unread) in self.unread.iter().enumerate().filter(|_| !is_finished) {
            let given_back = snapshot
                .unread
                .iter()
                .filter(|(its, _)| *its == port)
                .map(|(_, block)| Queued::Rows(block.clone()));
            let queued = given_back
                .chain(unread.iter().chain(backlog.get(port).into_iter().flatten()).cloned());
            let unread = queued.filter_map(Queued::into_unread).collect();
            snapshot
                .state
                .inputs
                .push(InputState { watermark: operator.input.watermark_of(port), unread });
        }
        Ok(snapshot)
    }

    /// The state of each stage, given that of the operator. Those of a stretch have none of their own.
    pub(super) fn stage_states(
        &self,
        state: StageState,
    ) -> impl Iterator<Item = (&NodeStage, StageState)> {
        // The input of a later stage ends only when the stages before it have finished.
        let ended_ports = state.ended_ports.iter().map(|it| *it && self.is_finished()).collect();
        let inner = StageState { ended_ports, ..StageState::default() };
        let states = [state].into_iter().chain(std::iter::repeat(inner));
        self.stages.iter().zip(states).map(|(stage, state)| {
            let turns = self.router.turns(stage.ports.clone());
            (
                stage,
                StageState {
                    is_finished: self.is_finished(),
                    turns,
                    tally: stage.copy.tally(),
                    ..state
                },
            )
        })
    }

    /// Disposes the operator; then for each step copy that this completes, logs its summary line
    /// and fires the step listeners.
    pub(super) async fn dispose(&mut self, outcome: &Outcome, execution: &Execution) {
        let Some(mut operator) = self.operator.take() else { return };
        if let Err(error) = operator.dispose(outcome).await {
            execution.fail(error);
        }
        drop(operator);
        self.unread.iter_mut().for_each(VecDeque::clear);
        for NodeStage { copy, .. } in &self.stages {
            if copy.stage_was_disposed(outcome) {
                execution.step_finished(copy).await;
            }
        }
    }
}
