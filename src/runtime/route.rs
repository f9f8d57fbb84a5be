//! From an operator's output ports to the copies of the steps that read them.
//!
//! In Flink's words, a port is a directed output, a port with several hops a broadcasting output,
//! and a [`Link::Chained`] a chaining output. Batches are immutable, so none of them copies.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::StepCopy;
use super::channel::{Element, Level, Sender};
use crate::error::Result;
use crate::step::{Packet, Share};

#[derive(Default)]
pub(crate) struct Router {
    ports: Vec<Port>,
    pub(super) targets: Vec<Target>,
}

#[derive(Default)]
struct Port {
    hops: Vec<Hop>,
    /// Set if rows are dealt to the hops rather than copied to each.
    dealer: Option<Dealer>,
}

/// The way to all the copies of one reader.
struct Hop {
    targets: Range<usize>,
    share: Share,
    dealer: Dealer,
}

/// One copy of one reader.
pub(super) struct Target {
    pub link: Link,
    /// Routed, but not yet accepted. The operator gets no turn while anything is here.
    pub pending: VecDeque<Element>,
    /// False once the reader wants no more rows.
    pub is_open: bool,
    /// For a monitor, whether a chained reader holds the operator back.
    is_full: Option<Arc<AtomicBool>>,
}

/// Shows a monitor how full a hop is.
pub(crate) enum Gauge {
    Channel(Level),
    Chained(Arc<AtomicBool>),
    /// Inside a stretch, whose steps are all held back together.
    Stretched(Arc<StepCopy>),
}

pub(crate) enum Link {
    /// The node at this position in the same chain.
    Chained(usize),
    Channel(Sender),
}

/// Deals single rows in turn, so that who gets which row does not depend on the batch size.
#[derive(Default)]
struct Dealer {
    next: usize,
}

impl Router {
    /// Adds a reader of `port`, with a link to each of its copies that this operator feeds.
    pub fn add_hop(&mut self, port: usize, distributes: bool, share: Share, links: Vec<Link>) {
        if self.ports.len() <= port {
            self.ports.resize_with(port + 1, Port::default);
        }
        let targets = self.targets.len()..self.targets.len() + links.len();
        let target = |link| Target { link, pending: VecDeque::new(), is_open: true, is_full: None };
        self.targets.extend(links.into_iter().map(target));
        self.ports[port].hops.push(Hop { targets, share, dealer: Dealer::default() });
        self.ports[port].dealer = distributes.then(Dealer::default);
    }

    /// One for each link of the hop that was last added to `port`.
    pub fn gauges(&mut self, port: usize) -> impl Iterator<Item = Gauge> {
        let targets = self.ports[port].hops.last().map_or(0..0, |hop| hop.targets.clone());
        self.targets[targets].iter_mut().map(|target| match &target.link {
            Link::Channel(sender) => Gauge::Channel(sender.level()),
            Link::Chained(_) => Gauge::Chained(Arc::clone(target.is_full.insert(Arc::default()))),
        })
    }

    pub(super) fn route(&mut self, port: usize, packet: Packet) -> Result<()> {
        let Some(Port { hops, dealer }) = self.ports.get_mut(port) else { return Ok(()) };
        if let [only] = hops.as_mut_slice() {
            return only.route(packet, &mut self.targets);
        }
        let packets = match dealer {
            Some(dealer) => dealer.deal(packet, hops.len())?,
            None => copies(&packet, hops.len())?,
        };
        hops.iter_mut()
            .zip(packets)
            .try_for_each(|(hop, packet)| hop.route(packet, &mut self.targets))
    }

    /// Queues a marker for every reader of every port.
    pub(super) fn broadcast(&mut self, marker: impl Fn() -> Element) {
        self.targets.iter_mut().for_each(|target| target.queue(marker()));
    }

    /// For each of these ports, whose turn it is if its rows are dealt.
    pub(super) fn turns(&self, ports: Range<usize>) -> Vec<usize> {
        ports
            .map(|port| {
                self.ports.get(port).and_then(|it| it.dealer.as_ref()).map_or(0, |it| it.next)
            })
            .collect()
    }

    pub(super) fn set_turns(&mut self, ports: Range<usize>, turns: &[usize]) {
        for (port, turn) in self.ports.iter_mut().take(ports.end).skip(ports.start).zip(turns) {
            port.dealer.iter_mut().for_each(|dealer| dealer.next = *turn);
        }
    }

    /// The bytes that wait to be sent.
    pub(super) fn size(&self) -> usize {
        let pending = self.targets.iter().flat_map(|target| &target.pending);
        pending
            .map(|element| if let Element::Rows(packet) = element { packet.size() } else { 0 })
            .sum()
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.targets.iter().any(|target| !target.pending.is_empty())
    }

    /// Whether it had readers, and all of them have gone.
    pub(super) fn is_unwanted(&self) -> bool {
        !self.targets.is_empty() && self.targets.iter().all(|target| !target.is_open)
    }
}

impl Hop {
    fn route(&mut self, packet: Packet, targets: &mut [Target]) -> Result<()> {
        let targets = &mut targets[self.targets.clone()];
        let packets = match (&self.share, targets.len()) {
            (_, 1) => {
                targets[0].queue(Element::Rows(packet));
                return Ok(());
            }
            (Share::Any, count) => self.dealer.deal(packet, count)?,
            (Share::All, count) => copies(&packet, count)?,
            (keyed, count) => keyed.split_by_key(packet, count)?,
        };
        targets
            .iter_mut()
            .zip(packets)
            .for_each(|(target, packet)| target.queue(Element::Rows(packet)));
        Ok(())
    }
}

impl Target {
    fn queue(&mut self, element: Element) {
        let is_empty = match &element {
            Element::Rows(packet) => packet.rows() == 0 && !matches!(packet, Packet::Item { .. }),
            _ => false,
        };
        if self.is_open && !is_empty {
            self.pending.push_back(element);
        }
    }

    pub fn close(&mut self) {
        self.is_open = false;
        self.pending.clear();
        self.show_full(false);
    }

    pub fn show_full(&self, is_full: bool) {
        self.is_full.iter().for_each(|flag| flag.store(is_full, Relaxed));
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        self.show_full(false);
    }
}

impl Gauge {
    /// The rows that are waiting, and how full it is.
    pub(super) fn read(&self) -> (u64, f64) {
        match self {
            Self::Channel(level) => level.read(),
            Self::Chained(is_full) => (0, is_full.load(Relaxed).into()),
            Self::Stretched(producer) => (0, producer.is_back_pressured().into()),
        }
    }
}

impl Dealer {
    fn deal(&mut self, packet: Packet, parts: usize) -> Result<Vec<Packet>> {
        let turns = (0..parts as u32).cycle().skip(self.next);
        let part_of: Vec<u32> = turns.take(packet.rows()).collect();
        self.next = (self.next + packet.rows()) % parts;
        packet.split(&part_of, parts)
    }
}

fn copies(packet: &Packet, count: usize) -> Result<Vec<Packet>> {
    Ok(std::iter::repeat_n(packet.to_batch()?, count).map(Packet::Batch).collect())
}
