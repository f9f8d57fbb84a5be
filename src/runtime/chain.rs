//! The operators of one task, which hand rows to each other without a channel.
//!
//! The most downstream operator that can work goes first. So a batch passes through the whole
//! chain while it is in cache, and no more is taken in than can be sent out.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::join_all;

use super::gate::Arrival;
use super::mailbox::Priority;
use super::operator::Operator;
use super::{Execution, Gate, Link, Router, StepCopy};
use crate::error::Result;
use crate::step::{Flow, Letter, Outcome};

pub(crate) struct Chain {
    /// Feeds the first node. For a source it has no channels.
    gate: Gate,
    /// Each comes after the one that feeds it.
    nodes: Vec<Node>,
    /// Where the search for work goes on.
    cursor: usize,
}

/// An operator's place in a chain.
pub(crate) struct Node {
    /// `None` once it has been disposed.
    operator: Option<Operator>,
    pub router: Router,
    /// The step copy of each stage that the operator runs, and whether that is its last stage.
    stages: Vec<(Arc<StepCopy>, bool)>,
    /// If so, it is disposed only when the whole run has ended.
    writes: bool,
    has_ended: bool,
    is_blocked: bool,
}

/// What Flink calls the default action: what a task does when it has no mail.
pub(super) enum Action {
    /// Something has come through the gate.
    Accept(Arrival),
    /// The node at this position can use a turn.
    Run(usize),
    /// The node at this position has finished, or nothing wants its rows any more.
    End(usize),
}

impl Node {
    pub fn new(operator: Operator, stages: Vec<(Arc<StepCopy>, bool)>, writes: bool) -> Self {
        let router = Router::default();
        Self {
            operator: Some(operator),
            router,
            stages,
            writes,
            has_ended: false,
            is_blocked: false,
        }
    }

    fn running(&mut self) -> Option<&mut Operator> {
        self.operator.as_mut().filter(|_| !self.has_ended)
    }

    fn note_back_pressure(&mut self) {
        if self.is_blocked != self.router.is_blocked() {
            self.is_blocked = !self.is_blocked;
            let sending = self.stages.iter().filter(|(_, is_last)| *is_last);
            sending.for_each(|(copy, _)| copy.set_back_pressured(self.is_blocked));
        }
    }

    /// Disposes the operator; then for each step copy that this completes, logs its summary line
    /// and fires the step listeners.
    async fn dispose(&mut self, outcome: &Outcome, execution: &Execution) {
        let Some(mut operator) = self.operator.take() else { return };
        if let Err(error) = operator.dispose(outcome).await {
            execution.fail(error);
        }
        drop(operator);
        for (copy, _) in &self.stages {
            if copy.stage_was_disposed(outcome) {
                execution.step_finished(copy).await;
            }
        }
    }
}

impl Chain {
    pub fn new(gate: Gate, nodes: Vec<Node>) -> Self {
        Self { gate, cursor: nodes.len() - 1, nodes }
    }

    /// Initialises every operator at once, and waits for all of them.
    pub(super) async fn init(&mut self) -> Result<()> {
        let operators = self.nodes.iter_mut().filter_map(Node::running);
        join_all(operators.map(Operator::init)).await.into_iter().collect()
    }

    /// The next thing to do; `None` once every operator has ended and its rows have gone.
    pub(super) fn poll_action(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Action>>> {
        // Only a search of the whole chain shows that there is nothing to do.
        let last = self.nodes.len() - 1;
        let whole_chain = (self.cursor < last).then_some(last);
        for start in [self.cursor].into_iter().chain(whole_chain) {
            if let Some(action) = self.search(start, cx)? {
                return Poll::Ready(Ok(Some(action)));
            }
        }
        self.rewind();
        let is_over = self.nodes.iter().all(|node| node.has_ended && !node.router.is_blocked());
        if is_over { Poll::Ready(Ok(None)) } else { Poll::Pending }
    }

    /// Has the next search start at the far end, where a step may have stopped waiting.
    pub(super) fn rewind(&mut self) {
        self.cursor = self.nodes.len() - 1;
    }

    pub(super) async fn perform(&mut self, action: Action, execution: &Execution) -> Result<()> {
        match action {
            Action::Accept(arrival) => {
                let Some(head) = self.nodes[0].running() else { return Ok(()) };
                let accepted = self.gate.accept(arrival).await;
                head.blame(accepted)?.map_or(Ok(()), |(port, element)| head.receive(port, element))
            }
            Action::Run(position) => match self.nodes[position].running() {
                Some(operator) => operator.run().await,
                None => Ok(()),
            },
            Action::End(position) => {
                let node = &mut self.nodes[position];
                if let Some(operator) = node.running() {
                    operator.retire().await;
                }
                node.has_ended = true;
                if position == 0 {
                    self.gate.close();
                }
                if !node.writes {
                    node.dispose(&Outcome::Succeeded, execution).await;
                }
                node.router.end();
                Ok(())
            }
        }
    }

    pub(super) fn read_letter(&mut self, position: usize, letter: Letter) -> Result<()> {
        self.cursor = self.cursor.max(position);
        self.nodes[position].running().map_or(Ok(()), |operator| operator.read_letter(letter))
    }

    pub(super) fn stop_source(&mut self) -> Result<()> {
        self.nodes[0].running().map_or(Ok(()), Operator::stop)
    }

    /// The position of the most downstream step that is yielding.
    pub(super) fn least_priority(&self) -> Priority {
        let yields =
            |node: &Node| node.operator.as_ref().is_some_and(|it| it.flow() == Flow::Yield);
        self.nodes.iter().rposition(yields)
    }

    /// Commits the operators that write.
    pub(super) async fn commit(&mut self) -> Result<()> {
        for operator in self.nodes.iter_mut().filter_map(|node| node.operator.as_mut()) {
            operator.commit().await?;
        }
        Ok(())
    }

    /// Disposes the operators that are left.
    pub(super) async fn dispose(&mut self, outcome: &Outcome, execution: &Execution) {
        self.gate.close();
        for node in &mut self.nodes {
            node.router = Router::default();
            node.note_back_pressure();
            node.dispose(outcome, execution).await;
        }
    }

    /// Walks upstream from `position`, going back down whenever rows have moved.
    fn search(&mut self, mut position: usize, cx: &mut Context<'_>) -> Result<Option<Action>> {
        loop {
            if let Some(reader) = self.deliver(position, cx)? {
                position = reader;
            } else if let Some(action) = self.action_at(position, cx)? {
                self.cursor = position;
                return Ok(Some(action));
            } else if position > 0 {
                position -= 1;
            } else {
                return Ok(None);
            }
        }
    }

    /// Moves a node's rows on as far as there is room. Returns the last node that got any.
    fn deliver(&mut self, position: usize, cx: &Context<'_>) -> Result<Option<usize>> {
        let (upstream, downstream) = self.nodes.split_at_mut(position + 1);
        let node = &mut upstream[position];
        if let Some(operator) = &mut node.operator {
            while let Some((port, packet)) = operator.output.take_staged() {
                let routed = crate::error::catch_panic_now(|| node.router.route(port, packet));
                operator.blame(routed)?;
            }
        }
        let mut last_reader = None;
        for target in node.router.targets.iter_mut().filter(|target| target.is_open) {
            match &target.link {
                Link::Channel(sender) if sender.poll_open(cx) => {
                    while !target.pending.is_empty()
                        && sender.try_send(|| target.pending.pop_front())
                    {}
                }
                Link::Chained(reader)
                    if let Some(operator) = downstream[reader - position - 1].running() =>
                {
                    if operator.wants(0)
                        && let Some(element) = target.pending.pop_front()
                    {
                        operator.receive(0, element)?;
                        last_reader = last_reader.max(Some(*reader));
                    }
                }
                _ => target.close(),
            }
        }
        node.note_back_pressure();
        Ok(last_reader)
    }

    fn action_at(&mut self, position: usize, cx: &mut Context<'_>) -> Result<Option<Action>> {
        let node = &mut self.nodes[position];
        let is_unwanted = !node.writes && node.router.is_unwanted();
        let is_blocked = node.is_blocked;
        let Some(operator) = node.running().filter(|_| !is_blocked) else { return Ok(None) };
        if is_unwanted || operator.is_finished() {
            return Ok(Some(Action::End(position)));
        }
        if operator.poll_ready(cx)? {
            return Ok(Some(Action::Run(position)));
        }
        if position > 0 {
            return Ok(None);
        }
        // A closed channel is its producer's fault, so this step is not blamed for it.
        Ok(self.gate.poll(|port| operator.wants(port), cx)?.map(Action::Accept))
    }
}
