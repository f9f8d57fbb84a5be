//! Draws a transformation, and puts a monitor's instruments on the hops that run.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;

use super::bind::Plan;
use super::graph::{Graph, Hop};
use crate::definition::Transformation;
use crate::error::{Error, Result};
use crate::runtime::{
    Diagram, DiagramHop, DiagramNode, Gauge, Instruments, Meter, Monitor, Outlet,
};
use crate::step::{Link, Results, Tap};

/// The instruments of one attempt, while it is wired.
pub(super) struct Fitting {
    monitor: Monitor,
    diagram: Diagram,
    /// For each step, its node.
    nodes: Vec<usize>,
    /// For each step, the ports by which rows leave its node.
    taps: Vec<IndexMap<usize, Arc<Tap>>>,
    gauges: HashMap<Hop, Vec<Gauge>>,
}

impl Transformation {
    /// Lets `monitor` see inside the next run.
    pub fn monitor(mut self, monitor: &Monitor) -> Self {
        let link = self.link();
        self.link = Some(Arc::new(Link {
            frame: Arc::clone(&link.frame),
            given: Results { log: monitor.reading(&link.given.log), ..link.given.clone() },
            launcher: link.launcher.get().cloned().map_or_else(OnceLock::new, OnceLock::from),
            ..Link::default()
        }));
        // What cannot be drawn cannot be run either, and the run says why.
        monitor.draw(self.diagram().unwrap_or_default(), Instruments::default());
        self.settings.monitor = Some(monitor.clone());
        self
    }

    pub(crate) fn diagram(&self) -> Result<Diagram> {
        if let Some(origin) = &self.origin {
            return origin.diagram();
        }
        let mut problems = self.problems.clone();
        let graph = Graph::new(&self.steps, &mut problems)?;
        Error::all(problems)?;
        let hops = graph.steps.iter().flat_map(|step| step.inputs.iter().flatten());
        let hop = |hop: &Hop| DiagramHop::new(hop.from, hop.to, graph.port_name(hop));
        let nodes =
            self.steps.iter().map(|it| DiagramNode::new(&it.name, it.kind.as_deref(), None));
        Ok(Diagram { nodes: nodes.collect(), hops: hops.map(hop).collect() })
    }

    /// Tells the log what to hide, if a monitor reads it.
    pub(super) fn note_secrets(&self) {
        if let Some(secrets) = self.link.as_ref().and_then(|it| it.given.log.secrets()) {
            self.parameters.note_secrets(secrets);
        }
    }
}

impl Graph {
    fn port_name(&self, hop: &Hop) -> &str {
        &self.steps[hop.from].outputs[hop.output]
    }
}

impl Fitting {
    /// `None` for a run without a monitor.
    pub fn new(plan: &Plan) -> Option<Self> {
        let monitor = plan.transformation.settings.monitor.clone()?;
        let (mut diagram, secrets) = (monitor.outline(), &monitor.journal().secrets);
        let variables = plan.surroundings.variables.known();
        variables.for_each(|(name, value)| secrets.add_variable(&name, &value));
        let nodes = place(plan, &mut diagram);
        let last_steps: HashMap<usize, usize> =
            plan.graph.order.iter().map(|step| (nodes[*step], *step)).collect();
        let taps = plan.graph.steps.iter().enumerate().map(|(step, vertex)| {
            let leaving = vertex.readers.iter().filter(|hop| nodes[hop.to] != nodes[step]);
            let is_end = last_steps[&nodes[step]] == step && vertex.readers_of(0).next().is_none();
            let ports = is_end.then_some(0).into_iter().chain(leaving.map(|hop| hop.output));
            ports.map(|port| (port, Arc::new(Tap::new(secrets)))).collect()
        });
        let taps = taps.collect();
        Some(Self { monitor, diagram, nodes, taps, gauges: HashMap::new() })
    }

    pub fn tap(&self, step: usize, port: usize) -> Option<Arc<Tap>> {
        self.taps[step].get(&port).cloned()
    }

    pub fn add_gauges(&mut self, hop: &Hop, gauges: impl IntoIterator<Item = Gauge>) {
        self.gauges.entry(*hop).or_default().extend(gauges);
    }

    pub fn finish(mut self, plan: &Plan) {
        let drawn = self.diagram.hops.iter().enumerate();
        let mut drawn: HashMap<_, _> =
            drawn.map(|(at, hop)| ((hop.from, hop.to, hop.port.clone()), at)).collect();
        let mut instruments = Instruments::default();
        for (step, taps) in self.taps.iter().enumerate() {
            let (declared, vertex) = (&plan.transformation.steps[step], &plan.graph.steps[step]);
            for (&port, tap) in taps {
                let mut outlet =
                    Outlet { node: self.nodes[step], hops: Vec::new(), tap: Arc::clone(tap) };
                let readers = Vec::from_iter(vertex.readers_of(port));
                let deals = declared.distributes && port != vertex.errors_port();
                for (turn, hop) in readers.iter().enumerate() {
                    let (from, to) = (outlet.node, self.nodes[hop.to]);
                    let key = |port: &str| (from, to, port.to_owned());
                    let name = plan.graph.port_name(hop);
                    // The ports of a part have nothing to do with those of its whole.
                    let position = match plan.transformation.steps[hop.to].part_of {
                        Some(_) => {
                            ["", "errors"].iter().find_map(|it| drawn.get(&key(it))).copied()
                        }
                        None => Some(*drawn.entry(key(name)).or_insert_with(|| {
                            self.diagram.hops.push(DiagramHop::new(from, to, name));
                            self.diagram.hops.len() - 1
                        })),
                    };
                    outlet.hops.extend(position);
                    instruments.meters.extend(position.map(|position| Meter {
                        hop: position,
                        tap: Arc::clone(tap),
                        share: if deals { (readers.len() as u64, turn as u64) } else { (1, 0) },
                        gauges: self.gauges.remove(*hop).unwrap_or_default(),
                    }));
                }
                instruments.outlets.push(outlet);
            }
        }
        self.monitor.draw(self.diagram, instruments);
    }
}

/// The node of each step. One that has none is added.
fn place(plan: &Plan, diagram: &mut Diagram) -> Vec<usize> {
    let mut nodes = diagram.positions();
    let steps = plan.transformation.steps.iter().map(|step| {
        let name = &**step.shown_name();
        let found = match step.part_of {
            Some(_) => Diagram::enclosing(&nodes, name),
            None => nodes.get(name).copied(),
        };
        found.unwrap_or_else(|| {
            nodes.insert(name.to_owned(), diagram.nodes.len());
            diagram.nodes.push(DiagramNode::new(name, step.kind.as_deref(), None));
            diagram.nodes.len() - 1
        })
    });
    steps.collect()
}
