//! A checkpoint's way through a chain.
//!
//! Every task is told that a checkpoint has begun. A node takes its snapshot when the barrier has
//! reached it, or at once if it has no input left, and then sends the barrier on. So sources,
//! steps that outlive their input and steps that have ended need no rules of their own.

use std::task::Context;

use super::alignment::Barrier;
use super::chain::{Action, Chain};
use super::channel::{Element, Queued};
use super::checkpointer::{Event, Saved};
use super::node::{Duty, Node};
use super::route::Target;
use super::{Execution, Link};
use crate::error::{Result, catch_panic_now};
use crate::state::{Block, CheckpointId, CheckpointMode};
use crate::step::Flow;

impl Chain {
    pub(super) fn begin(&mut self, barrier: Barrier) {
        if barrier.id > self.latest {
            self.leave(self.latest);
            (self.latest, self.checkpoint) = (barrier.id, Some(barrier));
            self.gate.alignment.announce(barrier);
            self.nodes.iter_mut().for_each(|node| node.duty = Duty::Awaited);
        }
    }

    /// Does no more for this checkpoint. Barriers that are in channels already are ignored when they arrive.
    fn leave(&mut self, id: CheckpointId) {
        self.gate.alignment.release(id);
        if id < self.latest {
            return;
        }
        (self.latest, self.checkpoint) = (id, None);
        for node in &mut self.nodes {
            node.dismiss(Duty::None);
            for target in &mut node.router.targets {
                target.pending.retain(|element| !matches!(element, Element::Barrier(_)));
            }
        }
    }

    /// Follows the checkpoint's commit, if it has one.
    pub(super) fn end_checkpoint(&mut self, id: CheckpointId) -> Result<()> {
        self.leave(id);
        self.nodes.iter_mut().filter_map(Node::running).try_for_each(|it| it.checkpoint_ended(id))
    }

    /// What the checkpoint needs next. That goes before other work, and from upstream down.
    pub(super) fn checkpoint_action(&mut self, cx: &mut Context<'_>) -> Result<Option<Action>> {
        if let Some(barrier) = self.gate.alignment.current() {
            self.begin(barrier);
        }
        self.pass_old_marker();
        let Some(barrier) = self.checkpoint else { return Ok(None) };
        let head = &self.nodes[0];
        if let Some(arrival) = self.gate.poll_barriers(|port| head.wants(port), cx)? {
            return Ok(Some(Action::Accept(arrival)));
        }
        for position in 0..self.nodes.len() {
            self.deliver(position, cx)?;
            let node = &mut self.nodes[position];
            if node.duty == Duty::Awaited
                && node
                    .needs_no_barrier(position > 0 || !self.gate.alignment.is_complete(), barrier)
            {
                node.set_due(barrier);
            }
            if node.duty == Duty::Due
                && node.running().map_or(Ok(true), |operator| operator.settle_down())?
            {
                return Ok(Some(Action::Snapshot(position)));
            }
            if node.is_hurried
                && let Some(action) = self.action_at(position, cx)?
            {
                return Ok(Some(action));
            }
            let (upstream, downstream) = self.nodes.split_at_mut(position + 1);
            for target in &mut upstream[position].router.targets {
                if let Link::Chained(reader) = target.link {
                    downstream[reader - position - 1].look_for(barrier, target)?;
                }
            }
        }
        Ok(None)
    }

    /// A source that induces checkpoints waits at each marker. It goes on once that checkpoint needs
    /// no snapshot of it any more.
    fn pass_old_marker(&mut self) {
        let owes_snapshot = matches!(self.nodes[0].duty, Duty::Awaited | Duty::Due);
        let awaited = self.checkpoint.filter(|_| owes_snapshot);
        if let Some(head) = self.nodes[0].running()
            && let Flow::Checkpoint(marker) = head.flow()
            && marker <= self.latest
            && awaited.is_none_or(|it| marker < it.id)
        {
            head.wake();
        }
    }

    /// The short, synchronous part. The checkpointer does the writing.
    pub(super) async fn snapshot(&mut self, position: usize, execution: &Execution) -> Result<()> {
        let Some(barrier) = self.checkpoint else { return Ok(()) };
        let node = &mut self.nodes[position];
        let mut backlog = Vec::new();
        if position == 0 {
            backlog.extend(
                (0..node.unread.len()).map(|port| self.gate.backlog(port).cloned().collect()),
            );
            self.gate.alignment.release(barrier.id);
        }
        let snapshot = node.snapshot(barrier.id, backlog).await?;
        if !node.has_ended {
            node.router.broadcast(|| Element::Barrier(barrier));
        }
        node.dismiss(if barrier.stops { Duty::Halted } else { Duty::None });
        let stages = node
            .stage_states(snapshot.state)
            .map(|(stage, state)| (stage.step.clone(), stage.copy.index, stage.number, state));
        execution.tell_checkpointer(Event::Saved(Saved {
            id: barrier.id,
            stages: stages.collect(),
            finishing: snapshot.finishing,
        }));
        if self.nodes.iter().all(|node| matches!(node.duty, Duty::None | Duty::Halted)) {
            self.checkpoint = None;
        }
        self.rewind();
        Ok(())
    }
}

impl Node {
    /// Whether its snapshot is due without a barrier from the node before. `has_barrier_to_come`
    /// is false for the first node once its gate has every barrier.
    fn needs_no_barrier(&mut self, has_barrier_to_come: bool, barrier: Barrier) -> bool {
        let Some(operator) = self.running() else { return true };
        match operator.flow() {
            Flow::Checkpoint(id) => id >= barrier.id,
            _ if operator.induces_checkpoints => false,
            _ => !has_barrier_to_come || operator.input.is_closed(),
        }
    }

    fn set_due(&mut self, barrier: Barrier) {
        self.duty = Duty::Due;
        self.is_hurried = barrier.mode == CheckpointMode::Unaligned;
    }

    fn dismiss(&mut self, duty: Duty) {
        (self.duty, self.is_hurried) = (duty, false);
        if let Some(operator) = self.running() {
            operator.carry_on();
        }
    }

    /// Takes the barrier from what the node before has sent, if its turn has come.
    fn look_for(&mut self, barrier: Barrier, from: &mut Target) -> Result<()> {
        let is_marker = |element: &Element| matches!(element, Element::Barrier(_) | Element::End);
        let Some(marker) =
            from.pending.iter().position(is_marker).filter(|_| self.duty == Duty::Awaited)
        else {
            return Ok(());
        };
        self.is_hurried = barrier.mode == CheckpointMode::Unaligned;
        // What passes between the stages of one step cannot be stored, so it is never overtaken.
        let overtakes = self.is_hurried && self.stages[0].number == 0;
        if overtakes {
            for element in from.pending.drain(..marker) {
                self.unread[0].extend(match element {
                    Element::Rows(packet) => {
                        Block::in_passing(catch_panic_now(|| packet.to_batch())?).map(Queued::Rows)
                    }
                    Element::Progress(progress) => Some(Queued::Progress(progress)),
                    Element::Barrier(_) | Element::End => None,
                });
            }
        }
        let is_reached = overtakes || marker == 0 && self.wants_new(0);
        let is_barrier =
            |element: &mut Element| is_reached && matches!(element, Element::Barrier(_));
        if from.pending.pop_front_if(is_barrier).is_some() || overtakes {
            self.set_due(barrier);
        }
        Ok(())
    }
}
