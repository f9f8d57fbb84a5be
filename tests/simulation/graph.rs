//! A random graph and its input. Every stream in it has the fields of an [`Event`].

use serde::{Deserialize, Serialize};

use crate::random::Random;

/// After every time that a source gives, so that no watermark makes it late.
pub const LAST_TIME: i64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Event {
    pub key: i64,
    /// In milliseconds.
    pub time: i64,
    /// Always positive.
    pub value: i64,
}

/// What a node does; `model` says exactly what. No result depends on the order of the input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Source,
    Relay,
    Concurrent,
    Map,
    MapAsync,
    /// Odd keys leave by a second port.
    Split,
    /// Deals its rows to two steps, whose streams then rejoin.
    Distribute,
    Append,
    Join,
    Count,
    /// Like `Group`, with keyed state and timers.
    Timers,
    Group,
    Sort,
    Limit,
    Tumbling,
    Sliding,
    Session,
    Loop,
    /// Commits its rows, and passes them on.
    Sink,
}

impl Kind {
    /// Those that have an input.
    pub const INNER: [Self; 18] = [
        Self::Relay,
        Self::Concurrent,
        Self::Map,
        Self::MapAsync,
        Self::Split,
        Self::Distribute,
        Self::Append,
        Self::Join,
        Self::Count,
        Self::Timers,
        Self::Group,
        Self::Sort,
        Self::Limit,
        Self::Tumbling,
        Self::Sliding,
        Self::Session,
        Self::Loop,
        Self::Sink,
    ];
}

/// A node's position, and one of its output ports.
pub type Stream = (usize, usize);

#[derive(Debug)]
pub struct Node {
    pub kind: Kind,
    /// It reads their union; but `Append` and `Join` have a port for each.
    pub inputs: Vec<Stream>,
    /// A source's rows, as positions in [`Graph::splits`].
    pub splits: Vec<usize>,
}

#[derive(Debug, Default)]
pub struct Graph {
    /// Each comes after those that it reads.
    pub nodes: Vec<Node>,
    /// What the copies of the sources share out, like the partitions of a topic.
    pub splits: Vec<Vec<Event>>,
}

impl Graph {
    pub fn new(random: &mut Random, kinds: &[Kind]) -> Self {
        let mut graph = Self::default();
        for _ in 0..random.pick(&[1, 1, 1, 2]) {
            graph.add_source(random);
        }
        for _ in 0..random.pick(&[1, 1, 2, 2, 3, 4]) {
            let kind = random.pick(kinds);
            let has_two_ports = matches!(kind, Kind::Append | Kind::Join);
            let mut inputs = vec![graph.pick_stream(random)];
            if has_two_ports || random.one_in(3) {
                inputs.push(random.pick(&graph.streams()));
            }
            if !has_two_ports {
                inputs.dedup();
            }
            graph.nodes.push(Node { kind, inputs, splits: Vec::new() });
        }
        let mut unread = graph.unread();
        unread.retain(|(node, _)| graph.nodes[*node].kind != Kind::Sink);
        for inputs in unread.chunks(random.within(1..=3)) {
            graph.nodes.push(Node { kind: Kind::Sink, inputs: inputs.into(), splits: Vec::new() });
        }
        graph
    }

    /// Whether some stream has several readers.
    pub fn fans_out(&self) -> bool {
        self.streams().iter().any(|stream| self.readers(*stream) > 1)
    }

    /// Whether some node gets the rows of one source in two ways.
    pub fn rejoins(&self) -> bool {
        (0..self.nodes.len()).any(|node| {
            let mut sources = self.sources_of(node);
            sources.sort_unstable();
            sources.windows(2).any(|pair| pair[0] == pair[1])
        })
    }

    /// Times rise, but not in order.
    fn add_source(&mut self, random: &mut Random) {
        let first = self.splits.len();
        for _ in 0..random.pick(&[1, 2, 2, 3]) {
            let rows = (0..random.pick(&[0, 2, 4, 5, 6, 7])).map(|row| Event {
                key: random.below(5) as i64,
                time: (row * 3 + random.below(5)) as i64,
                value: random.within(1..=999) as i64,
            });
            self.splits.push(rows.collect());
        }
        let splits = (first..self.splits.len()).collect();
        self.nodes.push(Node { kind: Kind::Source, inputs: Vec::new(), splits });
    }

    /// Mostly one that has no reader yet, so that graphs grow long.
    fn pick_stream(&self, random: &mut Random) -> Stream {
        let choices = if random.one_in(4) { self.streams() } else { self.unread() };
        random.pick(&choices)
    }

    fn streams(&self) -> Vec<Stream> {
        let ports = |node: &Node| if node.kind == Kind::Split { 0..2 } else { 0..1 };
        let nodes = self.nodes.iter().enumerate();
        nodes.flat_map(|(position, node)| ports(node).map(move |port| (position, port))).collect()
    }

    fn unread(&self) -> Vec<Stream> {
        self.streams().into_iter().filter(|stream| self.readers(*stream) == 0).collect()
    }

    fn readers(&self, stream: Stream) -> usize {
        self.nodes.iter().flat_map(|node| &node.inputs).filter(|it| **it == stream).count()
    }

    /// One for each way to the node.
    fn sources_of(&self, node: usize) -> Vec<usize> {
        match &self.nodes[node].inputs[..] {
            [] => vec![node],
            inputs => inputs.iter().flat_map(|(from, _)| self.sources_of(*from)).collect(),
        }
    }
}
