//! The operators of one task, which hand rows to each other without a channel.
//!
//! The most downstream operator that can work goes first. So a batch passes through the whole
//! chain while it is in cache, and no more is taken in than can be sent out.

use std::task::Context;

use futures::future::{join_all, try_join_all};

use super::alignment::Barrier;
use super::channel::Element;
use super::gate::Arrival;
use super::mailbox::Priority;
use super::node::{Duty, Node};
use super::operator::Operator;
use super::{Execution, Gate, Link, Router};
use crate::error::{Result, catch_panic_now};
use crate::state::CheckpointId;
use crate::step::{Flow, Letter, Outcome, Progress, Staged};

/// A node that is hurried stops all the same when it has this much waiting to be sent.
const MOST_HURRIED: usize = 64 << 20;

pub(crate) struct Chain {
    /// Feeds the first node. For a source it has no channels.
    pub(super) gate: Gate,
    /// Each comes after the one that feeds it.
    pub(super) nodes: Vec<Node>,
    /// Where the search for work goes on.
    cursor: usize,
    /// The checkpoint that some node has yet to take.
    pub(super) checkpoint: Option<Barrier>,
    /// The latest checkpoint that has been heard of.
    pub(super) latest: CheckpointId,
}

/// What Flink calls the default action: what a task does when it has no mail.
pub(super) enum Action {
    /// Something has come through the gate.
    Accept(Arrival),
    /// The node at this position wants what is unread on this port.
    Reread(usize, usize),
    /// The node at this position can use a turn.
    Run(usize),
    /// The node at this position can take its snapshot.
    Snapshot(usize),
    /// The node at this position has finished, or nothing wants its rows any more.
    End(usize),
}

impl Chain {
    pub fn new(gate: Gate, nodes: Vec<Node>) -> Self {
        Self {
            gate,
            cursor: nodes.len() - 1,
            nodes,
            checkpoint: None,
            latest: CheckpointId::default(),
        }
    }

    /// Initialises every operator at once, and waits for all of them.
    pub(super) async fn init(&mut self) -> Result<()> {
        let operators = self.nodes.iter_mut().filter_map(Node::running);
        join_all(operators.map(Operator::init)).await.into_iter().collect()
    }

    /// The next thing to do. If there is none, the task is woken when that may have changed.
    pub(super) fn next_action(&mut self, cx: &mut Context<'_>) -> Result<Option<Action>> {
        if let Some(action) = self.checkpoint_action(cx)? {
            return Ok(Some(action));
        }
        // Only a search of the whole chain shows that there is nothing to do.
        let last = self.nodes.len() - 1;
        let whole_chain = (self.cursor < last).then_some(last);
        for start in [self.cursor].into_iter().chain(whole_chain) {
            if let Some(action) = self.search(start, cx)? {
                return Ok(Some(action));
            }
        }
        self.rewind();
        Ok(None)
    }

    /// Whether every operator has ended and its rows have gone.
    pub(super) fn has_ended(&self) -> bool {
        self.nodes.iter().all(|node| node.has_ended && !node.router.is_blocked())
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
            Action::Reread(position, port) => {
                let node = &mut self.nodes[position];
                let (Some(queued), Some(operator)) =
                    (node.unread[port].pop_front(), node.running())
                else {
                    return Ok(());
                };
                let element = queued.load().await;
                operator.receive(port, operator.blame(element)?)
            }
            Action::Run(position) => match self.nodes[position].running() {
                Some(operator) => operator.run().await,
                None => Ok(()),
            },
            Action::Snapshot(position) => self.snapshot(position, execution).await,
            Action::End(position) => self.end(position, execution).await,
        }
    }

    async fn end(&mut self, position: usize, execution: &Execution) -> Result<()> {
        let node = &mut self.nodes[position];
        // A source that is cut short still says what it has read, for its step's other copies.
        let has_state =
            node.running().is_some_and(|it| it.is_finished() || it.input.ports().is_empty());
        if let Some(operator) = node.running() {
            operator.retire().await;
        }
        node.has_ended = true;
        if position == 0 {
            self.gate.close();
        }
        if !node.writes {
            if has_state && execution.is_checkpointed() {
                let snapshot = node.snapshot(CheckpointId::END, Vec::new()).await?;
                try_join_all(snapshot.finishing).await?;
                node.final_state = snapshot.state;
            }
            node.dispose(&Outcome::Succeeded, execution).await;
        }
        node.router.broadcast(|| Element::End);
        Ok(())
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

    /// Tells the operators that are left that a checkpoint is complete, or the run has succeeded.
    pub(super) async fn commit(&mut self, id: CheckpointId) -> Result<()> {
        for operator in self.nodes.iter_mut().filter_map(|node| node.operator.as_mut()) {
            operator.commit(id).await?;
        }
        Ok(())
    }

    /// Disposes the operators that are left.
    pub(super) async fn dispose(&mut self, outcome: &Outcome, execution: &Execution) {
        self.gate.close();
        for node in &mut self.nodes {
            node.router = Router::default();
            node.set_blocked(false);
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
    pub(super) fn deliver(&mut self, position: usize, cx: &Context<'_>) -> Result<Option<usize>> {
        let (upstream, downstream) = self.nodes.split_at_mut(position + 1);
        let node = &mut upstream[position];
        while let Some(staged) = node.operator.as_mut().and_then(|it| it.output.take_staged()) {
            match staged {
                Staged::Rows(port, packet) => {
                    let routed = catch_panic_now(|| node.router.route(port, packet));
                    node.operator.iter().try_for_each(|operator| operator.blame(routed.clone()))?;
                }
                Staged::Progress(progress) => {
                    node.router.broadcast(|| Element::Progress(progress));
                    if let Progress::Watermark(time) = progress {
                        node.last_copies().for_each(|copy| copy.set_watermark(time));
                    }
                }
            }
        }
        let (mut last_reader, mut is_held) = (None, false);
        for target in node.router.targets.iter_mut().filter(|target| target.is_open) {
            match &target.link {
                Link::Channel(sender) if sender.poll_open(cx) => {
                    while !target.pending.is_empty()
                        && sender.try_send(|| target.pending.pop_front())
                    {}
                    is_held |= sender.is_held();
                }
                Link::Chained(number)
                    if let reader = &mut downstream[number - position - 1]
                        && !reader.has_ended =>
                {
                    let is_next = |element: &mut Element| !matches!(element, Element::Barrier(_));
                    if reader.wants_new(0)
                        && let Some((element, operator)) =
                            target.pending.pop_front_if(is_next).zip(reader.running())
                    {
                        operator.receive(0, element)?;
                        last_reader = last_reader.max(Some(*number));
                    }
                    // What it took in now, an unaligned barrier would have to push through.
                    is_held |= reader.is_blocked || !reader.unread[0].is_empty();
                    target.show_full(reader.is_blocked || !target.pending.is_empty());
                }
                _ => target.close(),
            }
        }
        node.set_blocked(is_held || node.router.is_blocked());
        Ok(last_reader)
    }

    pub(super) fn action_at(
        &mut self,
        position: usize,
        cx: &mut Context<'_>,
    ) -> Result<Option<Action>> {
        let node = &mut self.nodes[position];
        let is_blocked = node.is_blocked && !(node.is_hurried && node.router.size() < MOST_HURRIED);
        if is_blocked || node.has_ended || node.duty == Duty::Halted {
            return Ok(None);
        }
        let is_unwanted = !node.writes && node.router.is_unwanted();
        if is_unwanted || node.running().is_some_and(|operator| operator.is_finished()) {
            return Ok(Some(Action::End(position)));
        }
        if let Some(port) =
            (0..node.unread.len()).find(|port| !node.unread[*port].is_empty() && node.wants(*port))
        {
            return Ok(Some(Action::Reread(position, port)));
        }
        // A closed channel is its producer's fault, so this step is not blamed for it.
        if position == 0
            && let Some(arrival) = self.gate.poll(|port| node.wants(port), cx)?
        {
            return Ok(Some(Action::Accept(arrival)));
        }
        let is_ready = node.running().map_or(Ok(false), |operator| operator.poll_ready(cx))?;
        Ok(is_ready.then_some(Action::Run(position)))
    }
}
