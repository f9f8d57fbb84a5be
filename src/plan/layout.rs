//! Which stages share a task, and which of those run together as a stretch.

use super::bind::Plan;
use super::graph::Hop;
use super::restore::Restoration;
use crate::step::Share;

/// A task looks through its whole chain for work, so a longer one is cut.
const LONGEST_CHAIN: usize = 256;

pub(super) struct Layout {
    pub chains: Vec<ChainLayout>,
    /// For each step, where each of its stages runs.
    pub places: Vec<Vec<Place>>,
}

/// There is one task for each copy.
pub(super) struct ChainLayout {
    pub copies: usize,
    pub nodes: Vec<NodeLayout>,
}

pub(super) struct NodeLayout {
    /// Each as its step and its number there. Only a stretch has more than one.
    pub stages: Vec<(usize, usize)>,
    pub is_stretch: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Place {
    pub chain: usize,
    pub node: usize,
}

impl Layout {
    pub fn new(plan: &Plan, restoration: &Restoration) -> Self {
        let mut layout = Self { chains: Vec::new(), places: vec![Vec::new(); plan.steps.len()] };
        for &position in &plan.graph.order {
            let step = &plan.steps[position];
            let hop = plan.chained_hop(position);
            // The place of the stage that feeds the next one, and whether they may share a stretch.
            let mut feeder = hop.map(|hop| {
                let is_alone =
                    hop.output == 0 && plan.graph.steps[hop.from].readers_of(0).count() == 1;
                // Rows from a checkpoint can enter a stretch only at its start.
                let may_join = is_alone && !restoration.has_unread(position);
                (layout.places[hop.from][plan.stage_of(hop.from, hop.output)], may_join)
            });
            feeder.take_if(|(place, _)| layout.chains[place.chain].nodes.len() >= LONGEST_CHAIN);
            for (number, stage) in step.bound.stages.iter().enumerate() {
                let commits = step.bound.writes && number + 1 == step.bound.stages.len();
                let is_concurrent =
                    stage.is_concurrent && !commits && (number > 0 || step.inputs().len() == 1);
                let place = layout.place(feeder, is_concurrent, step.copies);
                layout.chains[place.chain].nodes[place.node].stages.push((position, number));
                layout.places[position].push(place);
                feeder = Some((place, true));
            }
        }
        layout
    }

    fn place(
        &mut self,
        feeder: Option<(Place, bool)>,
        is_concurrent: bool,
        copies: usize,
    ) -> Place {
        let chain = match feeder {
            Some((place, true))
                if is_concurrent && self.chains[place.chain].nodes[place.node].is_stretch =>
            {
                return place;
            }
            Some((place, _)) => place.chain,
            None => {
                self.chains.push(ChainLayout { copies, nodes: Vec::new() });
                self.chains.len() - 1
            }
        };
        let nodes = &mut self.chains[chain].nodes;
        nodes.push(NodeLayout { stages: Vec::new(), is_stretch: is_concurrent });
        Place { chain, node: nodes.len() - 1 }
    }
}

impl Plan<'_> {
    /// The stage of a step that puts rows on an output port.
    pub(super) fn stage_of(&self, step: usize, output: usize) -> usize {
        let bound = &self.steps[step].bound;
        if output == self.graph.steps[step].errors_port() {
            return bound.rejects.as_ref().map_or(0, |(stage, _)| *stage);
        }
        bound.stages.len() - 1
    }

    /// Whether each copy of the producer feeds only the reader's copy of the same number.
    pub(super) fn is_pointwise(&self, hop: &Hop) -> bool {
        let (from, to) = (&self.steps[hop.from], &self.steps[hop.to]);
        from.copies == to.copies && (to.copies == 1 || to.bound.shares[hop.input] == Share::Any)
    }

    /// The hop into a step, if it is the only one and needs no channel.
    fn chained_hop(&self, step: usize) -> Option<Hop> {
        let [hops] = self.graph.steps[step].inputs.as_slice() else { return None };
        let &[hop] = hops.as_slice() else { return None };
        (self.transformation.settings.chaining && self.is_pointwise(&hop)).then_some(hop)
    }
}
