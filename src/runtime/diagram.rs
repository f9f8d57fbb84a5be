//! A transformation or a job as its author drew it, and the instruments on its hops.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::route::Gauge;
use crate::step::Tap;

/// Steps or entries, and the hops between them. Those of Kettle's files are Kettle's own, whatever
/// they are run as.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Diagram {
    /// The steps or entries.
    pub nodes: Vec<DiagramNode>,
    /// The first that leads to a step is its main input.
    pub hops: Vec<DiagramHop>,
}

/// A step with all its copies, or an entry.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct DiagramNode {
    /// As in reports.
    pub name: String,
    /// What its file calls this type of step or entry.
    pub kind: Option<String>,
    /// Its x and y, if its file has them.
    pub position: Option<[i32; 2]>,
}

/// A hop at one moment. In a job, nothing flows through it.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct DiagramHop {
    /// A position among the nodes.
    pub from: usize,
    /// A position among the nodes.
    pub to: usize,
    /// Empty on the main line; else a step's port, such as `errors`, or `failure` or `always`.
    pub port: String,
    /// The rows that have been put on it.
    pub rows: u64,
    /// Those of them that are waiting.
    pub queued: u64,
    /// How full its fullest queue is, from 0 to 1. Chained steps have no queue: their hop is full
    /// while it holds back the step before it, and empty otherwise.
    pub fill: f64,
    /// Whether its two ends run in one stretch, and so are held back together.
    #[serde(skip)]
    #[cfg_attr(not(feature = "server"), allow(dead_code))]
    pub(crate) is_stretched: bool,
}

/// A few rows that have left a step lately, as text.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Sample {
    /// The step's name.
    pub step: String,
    /// The port, as in a hop. Rejected rows leave by `errors`.
    pub port: String,
    /// The steps that get the rows.
    pub readers: Vec<String>,
    /// At most 100. A field that no later step uses may be missing, since it is never made.
    pub fields: Vec<String>,
    /// At most 20, with at most 200 characters of each value.
    pub rows: Vec<Vec<Option<String>>>,
}

/// Where the figures of a diagram come from, in one attempt at a run.
#[derive(Default)]
pub(crate) struct Instruments {
    pub meters: Vec<Meter>,
    pub outlets: Vec<Outlet>,
}

/// On a hop that runs, which is one of those that a hop of the diagram stands for.
pub(crate) struct Meter {
    pub hop: usize,
    pub tap: Arc<Tap>,
    /// Rows are dealt in turn to so many readers, and which of those this one is.
    pub share: (u64, u64),
    pub gauges: Vec<Gauge>,
}

/// A port by which rows leave a node.
pub(crate) struct Outlet {
    pub node: usize,
    /// Those of the diagram that it feeds.
    pub hops: Vec<usize>,
    pub tap: Arc<Tap>,
}

impl Diagram {
    pub(crate) fn positions(&self) -> HashMap<String, usize> {
        self.nodes.iter().map(|node| node.name.clone()).zip(0..).collect()
    }

    /// The node of a step. Those inside a mapping are named `mapping/step` or `mapping.copy/step`.
    pub(crate) fn enclosing(positions: &HashMap<String, usize>, step: &str) -> Option<usize> {
        let outer = step.rmatch_indices(['/', '.']).map(|(end, _)| &step[..end]);
        [step].into_iter().chain(outer).find_map(|name| positions.get(name).copied())
    }
}

impl DiagramNode {
    pub(crate) fn new(name: &str, kind: Option<&str>, position: Option<[i32; 2]>) -> Self {
        Self { name: name.to_owned(), kind: kind.map(str::to_owned), position }
    }
}

impl DiagramHop {
    pub(crate) fn new(from: usize, to: usize, port: &str) -> Self {
        Self { from, to, port: port.to_owned(), ..Self::default() }
    }
}

impl Instruments {
    pub(super) fn read(&self, hops: &mut [DiagramHop]) {
        for Meter { hop, tap, share: (readers, turn), gauges } in &self.meters {
            let hop = &mut hops[*hop];
            hop.rows += (tap.rows() + readers - 1 - turn) / readers;
            hop.is_stretched |= matches!(gauges.first(), Some(Gauge::Stretched(_)));
            for (queued, fill) in gauges.iter().map(Gauge::read) {
                (hop.queued, hop.fill) = (hop.queued + queued, hop.fill.max(fill));
            }
        }
    }

    /// Of the copies of one of Kettle's steps, the first that has rows stands for all.
    pub(super) fn samples(&self, diagram: &Diagram) -> Vec<Sample> {
        let mut seen = HashSet::new();
        let samples = self.outlets.iter().filter_map(|Outlet { node, hops, tap }| {
            let kept = Some(tap.look()).filter(|it| !it.rows.is_empty())?;
            let is_first = seen.insert((node, hops));
            let hops = || hops.iter().map(|hop| &diagram.hops[*hop]);
            is_first.then(|| Sample {
                step: diagram.nodes[*node].name.clone(),
                port: hops().next().map(|hop| hop.port.clone()).unwrap_or_default(),
                readers: hops().map(|hop| diagram.nodes[hop.to].name.clone()).collect(),
                fields: kept.fields,
                rows: kept.rows.into(),
            })
        });
        samples.collect()
    }
}
