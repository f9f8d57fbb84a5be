//! The union of a task's input channels.
//!
//! A step that waits for one port leaves the others unread. If those are fed from the same place,
//! they fill up and stop the very rows that the step waits for. So while the step is starved, the
//! gate drains such channels into a backlog, which spills.

use std::collections::VecDeque;
use std::task::{Context, Poll};

use super::channel::{Element, Receiver};
use crate::error::Result;
use crate::state::{Block, Store};
use crate::step::Packet;

pub(crate) struct Gate {
    inlets: Vec<Inlet>,
    /// Where the next search starts, so that no channel is starved.
    next: usize,
    store: Store,
}

/// One channel that has not ended yet, as the step sees it.
struct Inlet {
    port: usize,
    /// `None` once its end marker has been received.
    receiver: Option<Receiver>,
    /// Rows that were drained from the channel and come before those still in it.
    backlog: VecDeque<Block>,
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
}

impl Gate {
    pub fn new(store: &Store) -> Self {
        Self { inlets: Vec::new(), next: 0, store: store.clone() }
    }

    pub fn add(&mut self, port: usize, receiver: Receiver, can_deadlock: bool) {
        self.inlets.push(Inlet {
            port,
            receiver: Some(receiver),
            backlog: VecDeque::new(),
            can_deadlock,
        });
    }

    /// Tells the producers that no more rows are wanted.
    pub fn close(&mut self) {
        self.inlets.clear();
    }

    /// Looks for the next element of a port that the step `wants`.
    pub fn poll(
        &mut self,
        wants: impl Fn(usize) -> bool,
        cx: &mut Context<'_>,
    ) -> Result<Option<Arrival>> {
        if !self.inlets.iter().any(|inlet| wants(inlet.port)) {
            return Ok(None);
        }
        if let Some(arrival) = self.poll_wanted(&wants, cx)? {
            return Ok(Some(arrival));
        }
        for (index, inlet) in self.inlets.iter_mut().enumerate() {
            if inlet.can_deadlock
                && !wants(inlet.port)
                && let Some(packet) = inlet.poll_channel(cx)?
            {
                return Ok(Some(Arrival::ToBacklog(index, packet)));
            }
        }
        Ok(None)
    }

    /// Does an arrival's disk work, and returns what the step gets, with its port.
    pub async fn accept(&mut self, arrival: Arrival) -> Result<Option<(usize, Element)>> {
        Ok(match arrival {
            Arrival::Element(port, element) => Some((port, element)),
            Arrival::FromBacklog(port, block) => {
                Some((port, Element::Rows(Packet::Batch(block.load().await?))))
            }
            Arrival::ToBacklog(index, packet) => {
                let batch = packet.to_batch()?;
                self.inlets[index].backlog.push_back(self.store.keep(&batch).await?);
                None
            }
        })
    }

    fn poll_wanted(
        &mut self,
        wants: impl Fn(usize) -> bool,
        cx: &mut Context<'_>,
    ) -> Result<Option<Arrival>> {
        let mut unseen = self.inlets.len();
        while unseen > 0 {
            unseen -= 1;
            let index = self.next % self.inlets.len();
            self.next = index + 1;
            let inlet = &mut self.inlets[index];
            let port = inlet.port;
            if !wants(port) {
                continue;
            }
            if let Some(block) = inlet.backlog.pop_front() {
                return Ok(Some(Arrival::FromBacklog(port, block)));
            }
            if let Some(packet) = inlet.poll_channel(cx)? {
                return Ok(Some(Arrival::Element(port, Element::Rows(packet))));
            }
            if inlet.receiver.is_none() {
                self.inlets.remove(index);
                self.next = index;
                if !self.inlets.iter().any(|other| other.port == port) {
                    return Ok(Some(Arrival::Element(port, Element::End)));
                }
            }
        }
        Ok(None)
    }
}

impl Inlet {
    fn poll_channel(&mut self, cx: &mut Context<'_>) -> Result<Option<Packet>> {
        let Some(receiver) = &mut self.receiver else { return Ok(None) };
        match receiver.poll_receive(cx)? {
            Poll::Ready(Element::Rows(packet)) => return Ok(Some(packet)),
            Poll::Ready(Element::End) => self.receiver = None,
            Poll::Pending => {}
        }
        Ok(None)
    }
}
