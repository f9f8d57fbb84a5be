//! The union of a task's input channels.
//!
//! A step that waits for one port leaves the others unread. If those are fed from the same place,
//! they fill up and stop the very rows that the step waits for. So while the step is starved, the
//! gate drains such channels into a backlog, which spills.
//!
//! A barrier that the step would not reach, or not soon enough, is reached in the same way. The
//! backlog is then part of the checkpoint.

use std::collections::VecDeque;
use std::task::{Context, Poll};

use super::alignment::{Alignment, Reading};
use super::channel::{Element, Queued, Receiver};
use crate::error::Result;
use crate::state::{Block, Store};
use crate::step::{Packet, Progress, Watermarks};

pub(crate) struct Gate {
    inlets: Vec<Inlet>,
    ports: Vec<Port>,
    pub(super) alignment: Alignment,
    /// Where the next search starts, so that no channel is starved.
    next: usize,
    store: Store,
}

struct Port {
    /// One input for each of its inlets.
    watermarks: Watermarks,
    inlets: usize,
    open: usize,
}

/// One channel, as the step sees it.
struct Inlet {
    port: usize,
    /// Its number among those of its port.
    number: usize,
    /// `None` once its end marker has been received.
    receiver: Option<Receiver>,
    /// What was drained from the channel, and comes before what is still in it.
    backlog: VecDeque<Queued>,
    /// Progress that waits for a checkpoint to be taken.
    deferred: Option<Progress>,
    /// False once the step has been given all of it.
    is_open: bool,
    /// Whether it lies on a cycle of the task graph, ignoring directions.
    can_deadlock: bool,
}

/// What the gate found. [`Gate::accept`] must follow.
pub(crate) enum Arrival {
    /// For the step, on this port.
    Element(usize, Element),
    /// For the step, on this port, once it has been loaded.
    FromBacklog(usize, Block),
    /// For the backlog of this inlet.
    ToBacklog(usize, Packet),
    /// A marker that only the gate needed.
    Noted,
}

impl Gate {
    pub fn new(store: &Store) -> Self {
        let (inlets, ports, alignment) = Default::default();
        Self { inlets, ports, alignment, next: 0, store: store.clone() }
    }

    /// Channels of one `group` are idle together.
    pub fn add(
        &mut self,
        port: usize,
        receiver: Receiver,
        group: Option<usize>,
        can_deadlock: bool,
    ) {
        let new = || Port { watermarks: Watermarks::new([]), inlets: 0, open: 0 };
        self.ports.resize_with(self.ports.len().max(port + 1), new);
        let Port { watermarks, inlets, open } = &mut self.ports[port];
        let (number, receiver, backlog) = (*inlets, Some(receiver), VecDeque::new());
        self.inlets.push(Inlet {
            port,
            number,
            receiver,
            backlog,
            deferred: None,
            is_open: true,
            can_deadlock,
        });
        (*inlets, *open) = (number + 1, number + 1);
        watermarks.add_input(group);
        self.alignment.add_channel();
    }

    /// Tells the producers that no more rows are wanted.
    pub(super) fn close(&mut self) {
        (0..self.inlets.len()).for_each(|index| self.alignment.end(index));
        self.inlets.clear();
    }

    /// Looks for the next element of a port that the step `wants`.
    pub(super) fn poll(
        &mut self,
        wants: impl Fn(usize) -> bool,
        cx: &mut Context<'_>,
    ) -> Result<Option<Arrival>> {
        if !self.inlets.iter().any(|inlet| inlet.is_open && wants(inlet.port)) {
            return Ok(None);
        }
        for _ in 0..self.inlets.len() {
            let index = self.next;
            self.next = (index + 1) % self.inlets.len();
            if self.inlets[index].is_open
                && wants(self.inlets[index].port)
                && let Some(arrival) = self.read(index, cx)?
            {
                return Ok(Some(arrival));
            }
        }
        self.drain_first(|inlet, _| inlet.can_deadlock && !wants(inlet.port), cx)
    }

    /// Drains the channels whose barrier would otherwise not be reached soon.
    pub(super) fn poll_barriers(
        &mut self,
        wants: impl Fn(usize) -> bool,
        cx: &mut Context<'_>,
    ) -> Result<Option<Arrival>> {
        let wants_any = (0..self.ports.len()).any(&wants);
        let is_stuck = |inlet: &Inlet| !inlet.backlog.is_empty() || wants_any && !wants(inlet.port);
        self.drain_first(
            |inlet, reading| {
                reading == Reading::Drained || reading == Reading::UpToBarrier && is_stuck(inlet)
            },
            cx,
        )
    }

    /// Does an arrival's disk work, and returns what the step gets, with its port.
    pub(super) async fn accept(&mut self, arrival: Arrival) -> Result<Option<(usize, Element)>> {
        Ok(match arrival {
            Arrival::Element(port, element) => Some((port, element)),
            Arrival::FromBacklog(port, block) => Some((port, Queued::Rows(block).load().await?)),
            Arrival::ToBacklog(index, packet) => {
                let batch = packet.to_batch()?;
                self.inlets[index].backlog.push_back(Queued::Rows(self.store.keep(&batch).await?));
                None
            }
            Arrival::Noted => None,
        })
    }

    /// What a checkpoint saves of a port's backlog. The watermarks of one channel among several say
    /// nothing of the port, and those from behind a barrier would make the rows that come again late.
    pub(super) fn backlog(&self, port: usize) -> impl Iterator<Item = &Queued> {
        let inlets = self.inlets.iter().enumerate().filter(move |(_, inlet)| inlet.port == port);
        inlets.flat_map(move |(index, inlet)| {
            let has_watermarks =
                self.ports[port].inlets == 1 && self.alignment.reading(index) != Reading::RowsOnly;
            inlet.backlog.iter().filter(move |it| has_watermarks || matches!(it, Queued::Rows(_)))
        })
    }

    /// The next thing that an inlet has for the step.
    fn read(&mut self, index: usize, cx: &mut Context<'_>) -> Result<Option<Arrival>> {
        let takes_markers = self.alignment.reading(index) != Reading::RowsOnly;
        let inlet = &mut self.inlets[index];
        let port = inlet.port;
        let progress = match inlet
            .deferred
            .take_if(|_| takes_markers)
            .map(Queued::Progress)
            .or_else(|| inlet.backlog.pop_front())
        {
            Some(Queued::Rows(block)) => return Ok(Some(Arrival::FromBacklog(port, block))),
            Some(Queued::Progress(progress)) => progress,
            None if inlet.receiver.is_none() => {
                return Ok(takes_markers.then(|| self.finish(index)));
            }
            None => {
                inlet.hold(false);
                match self.receive(index, cx)? {
                    Some(Element::Progress(progress)) => progress,
                    Some(Element::Barrier(_) | Element::End) => return Ok(Some(Arrival::Noted)),
                    rows => return Ok(rows.map(|rows| Arrival::Element(port, rows))),
                }
            }
        };
        let inlet = &mut self.inlets[index];
        if !takes_markers {
            inlet.deferred = Some(progress);
            return Ok(Some(Arrival::Noted));
        }
        Ok(Some(told(port, self.ports[port].watermarks.update(inlet.number, progress))))
    }

    fn finish(&mut self, index: usize) -> Arrival {
        let inlet = &mut self.inlets[index];
        let port = &mut self.ports[inlet.port];
        inlet.is_open = false;
        port.open -= 1;
        match port.open {
            0 => Arrival::Element(inlet.port, Element::End),
            _ => told(inlet.port, port.watermarks.end(inlet.number)),
        }
    }

    /// Moves one element to the backlog of the first inlet that has one and `is_drained`.
    fn drain_first(
        &mut self,
        is_drained: impl Fn(&Inlet, Reading) -> bool,
        cx: &mut Context<'_>,
    ) -> Result<Option<Arrival>> {
        for index in 0..self.inlets.len() {
            let reading = self.alignment.reading(index);
            if !is_drained(&self.inlets[index], reading) {
                continue;
            }
            // An unaligned barrier comes whether or not its producer may work.
            if reading != Reading::Drained {
                self.inlets[index].hold(false);
            }
            match self.receive(index, cx)? {
                Some(Element::Rows(packet)) => return Ok(Some(Arrival::ToBacklog(index, packet))),
                Some(Element::Progress(progress)) => {
                    self.inlets[index].backlog.push_back(Queued::Progress(progress))
                }
                Some(Element::Barrier(_) | Element::End) => {}
                None => continue,
            }
            return Ok(Some(Arrival::Noted));
        }
        Ok(None)
    }

    /// The next element of a channel, if it may be read. Barriers and ends are noted here.
    fn receive(&mut self, index: usize, cx: &mut Context<'_>) -> Result<Option<Element>> {
        let inlet = &mut self.inlets[index];
        let receiver =
            inlet.receiver.as_mut().filter(|_| self.alignment.reading(index) != Reading::Blocked);
        let Some(Poll::Ready(element)) = receiver.map(|receiver| receiver.poll_receive(cx)) else {
            return Ok(None);
        };
        match element {
            Ok(Element::Barrier(barrier)) => {
                // Otherwise each checkpoint would add a channel's worth of rows to the backlog.
                inlet.hold(!inlet.backlog.is_empty());
                self.alignment.pass(index, barrier)?;
            }
            Ok(Element::End) => {
                inlet.receiver = None;
                self.alignment.end(index);
            }
            _ => {}
        }
        element.map(Some)
    }
}

fn told(port: usize, progress: Option<Progress>) -> Arrival {
    progress.map_or(Arrival::Noted, |progress| Arrival::Element(port, Element::Progress(progress)))
}

impl Inlet {
    fn hold(&self, is_held: bool) {
        self.receiver.iter().for_each(|receiver| receiver.hold(is_held));
    }
}
