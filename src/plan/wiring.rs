//! Makes the operators, channels and tasks of a layout.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::bind::Plan;
use super::bridges;
use super::graph::Hop;
use super::idleness::Idleness;
use super::layout::{Layout, NodeLayout, Place};
use super::monitoring::Fitting;
use super::restore::Restoration;
use crate::definition::Whole;
use crate::error::{Error, Result};
use crate::runtime::{
    Attempt, Blueprint, Chain, Coordination, Gate, Gauge, Launch, Link, Mailbox, Monitor, Node,
    NodeStage, Receiver, StepCopy, Stretch, Task, channel,
};
use crate::state::{StageState, StepState};
use crate::step::{Copies, Environment, Errands, InputSpec, Message, OutputSpec, PortSpec, Share};
use crate::sync::Lock;

/// A shuffle has a channel for each pair of copies.
const MOST_CHANNELS: usize = 1 << 18;

struct Wiring<'a> {
    plan: &'a Plan<'a>,
    restoration: &'a Restoration,
    environment: Arc<Environment>,
    /// By step and stage, each with the way to it.
    coordinations: BTreeMap<(usize, usize), (Coordination, mpsc::UnboundedSender<Message>)>,
    layout: Layout,
    idleness: Idleness,
    /// For each step, the outputs of each stage.
    outputs: Vec<Vec<Arc<OutputSpec>>>,
    /// For each step, its copies.
    copies: Vec<Vec<Arc<StepCopy>>>,
    /// For each chain, the task of its first copy.
    first_tasks: Vec<usize>,
    /// For each task, its nodes.
    nodes: Vec<Vec<Node>>,
    mailboxes: Vec<Mailbox>,
    /// Each with its tasks and its hop.
    channels: Vec<((usize, usize), Hop, Receiver)>,
    fitting: Option<Fitting>,
}

/// Everything that one attempt at a run needs.
pub(super) fn launch(
    plan: &Plan,
    restoration: &Restoration,
    cancel: &CancellationToken,
    span: &Span,
) -> Result<Launch> {
    let (kill, is_checkpointed) = (cancel.child_token(), plan.surroundings.checkpoints.is_some());
    let variables = Arc::clone(&plan.surroundings.variables);
    let (steps, fitting) = (0..plan.steps.len(), Fitting::new(plan));
    let mut wiring = Wiring {
        plan,
        restoration,
        environment: Arc::new(Environment {
            variables,
            kill: kill.clone(),
            stop: Default::default(),
            is_checkpointed,
        }),
        coordinations: BTreeMap::new(),
        layout: Layout::new(plan, restoration),
        idleness: Idleness::new(plan),
        outputs: steps.clone().map(|step| outputs(plan, step, fitting.as_ref())).collect(),
        copies: copies(plan, span),
        first_tasks: Vec::new(),
        nodes: Vec::new(),
        mailboxes: Vec::new(),
        channels: Vec::new(),
        fitting,
    };
    steps.clone().try_for_each(|step| wiring.add_coordinators(step))?;
    wiring.add_nodes()?;
    for step in steps {
        wiring.link_stages(step);
        plan.graph.steps[step].readers.iter().try_for_each(|hop| wiring.link_hop(hop))?;
    }
    wiring.restore_nodes();
    wiring.fitting.take().into_iter().for_each(|fitting| fitting.finish(plan));

    let tasks = wiring.take_tasks();
    let (coordinations, coordinators) = wiring.coordinations.into_values().unzip();
    let (checkpointer, events) = mpsc::unbounded_channel();
    let checkpointer = is_checkpointed.then_some(checkpointer);
    let mut seen = HashSet::new();
    let copies = wiring.copies.concat().into_iter().filter(|it| seen.insert(Arc::as_ptr(it)));
    let attempt = Attempt {
        copies: copies.collect(),
        mailboxes: wiring.mailboxes,
        coordinators,
        checkpointer,
        kill,
        log: plan.surroundings.link.given.log.clone(),
        monitor: plan
            .transformation
            .settings
            .monitor
            .as_ref()
            .map(Monitor::downgrade)
            .unwrap_or_default(),
    };
    let attempt = Arc::new(attempt);
    let weak = Arc::downgrade(&attempt);
    _ = wiring
        .environment
        .stop
        .set(Box::new(move || weak.upgrade().iter().for_each(|it| it.stop_sources())));
    let blank = plan.transformation.steps.iter().zip(&plan.steps).filter(|_| is_checkpointed).map(
        |(declared, step)| {
            let copies = vec![vec![StageState::default(); step.bound.stages.len()]; step.copies];
            let (shape, findings) = (step.bound.shape.clone(), step.binder.findings.clone());
            (declared.name.to_string(), StepState { shape, findings, copies })
        },
    );
    Ok(Launch {
        attempt,
        tasks,
        coordinations,
        events,
        blank: blank.collect(),
        restored: restoration.id,
    })
}

impl Wiring<'_> {
    fn add_coordinators(&mut self, step: usize) -> Result<()> {
        for (number, stage) in self.plan.steps[step].bound.stages.iter().enumerate() {
            let Some(make) = &stage.coordinator else { continue };
            let (sender, messages) = mpsc::unbounded_channel();
            let coordination = Coordination {
                coordinator: crate::error::catch_panic_now(|| Ok(make()))?,
                copies: Copies(Vec::new()),
                messages,
                restored: self.restoration.restored(step, number, 0, 1),
                copy: Arc::clone(&self.copies[step][0]),
            };
            self.coordinations.insert((step, number), (coordination, sender));
        }
        Ok(())
    }

    fn add_nodes(&mut self) -> Result<()> {
        for chain in &self.layout.chains {
            self.first_tasks.push(self.nodes.len());
            for copy in 0..chain.copies {
                let (mailbox, mut nodes) =
                    (Mailbox::default(), Vec::with_capacity(chain.nodes.len()));
                for node in &chain.nodes {
                    let errands = Errands::new(mailbox.address(nodes.len()));
                    if let Some((coordination, _)) = self.coordinations.get_mut(&node.stages[0]) {
                        coordination.copies.0.push(Arc::clone(&errands));
                    }
                    nodes.push(self.node(node, copy, errands)?);
                }
                self.nodes.push(nodes);
                self.mailboxes.push(mailbox);
            }
        }
        Ok(())
    }

    fn restore_nodes(&mut self) {
        let afresh = StageState::default();
        let tasks = self
            .layout
            .chains
            .iter()
            .flat_map(|chain| (0..chain.copies).map(move |copy| (chain, copy)));
        for ((chain, copy), nodes) in
            tasks.zip(&mut self.nodes).filter(|_| self.restoration.id.is_some())
        {
            for (layout, node) in chain.nodes.iter().zip(nodes) {
                let start = |&(step, stage): &(usize, usize)| {
                    self.restoration.start(step, stage, copy).unwrap_or(&afresh)
                };
                node.restore(&layout.stages.iter().map(start).collect::<Vec<_>>());
            }
        }
    }

    fn take_tasks(&mut self) -> Vec<Task> {
        let edges: Vec<_> = self.channels.iter().map(|(tasks, ..)| *tasks).collect();
        let can_deadlock = bridges::on_cycles(self.nodes.len(), &edges);
        let mut gates: Vec<Gate> =
            self.nodes.iter().map(|_| Gate::new(&self.plan.surroundings.store)).collect();
        for (((_, reader), hop, receiver), can_deadlock) in
            self.channels.drain(..).zip(can_deadlock)
        {
            gates[reader].add(hop.input, receiver, self.idleness.group(&[hop]), can_deadlock);
        }
        let chains = gates
            .into_iter()
            .zip(self.nodes.drain(..))
            .map(|(gate, nodes)| Chain::new(gate, nodes));
        chains
            .zip(&self.mailboxes)
            .map(|(chain, mailbox)| Task::new(chain, mailbox.clone()))
            .collect()
    }

    fn node(&self, node: &NodeLayout, copy: usize, errands: Arc<Errands>) -> Result<Node> {
        let blueprint = |&(step, stage): &(usize, usize)| Blueprint {
            stage: self.plan.steps[step].bound.stages[stage].clone(),
            inputs: inputs(self.plan, &self.idleness, step, stage),
            output: Arc::clone(&self.outputs[step][stage]),
            copy: Arc::clone(&self.copies[step][copy]),
            is_first: stage == 0
                && !self.plan.graph.steps[step]
                    .inputs
                    .iter()
                    .flatten()
                    .any(|it| self.plan.is_inner(it)),
            environment: Arc::clone(&self.environment),
            coordinator: self.coordinations.get(&(step, stage)).map(|(_, sender)| sender.clone()),
            restored: self.restoration.restored(step, stage, copy, self.plan.steps[step].copies),
        };
        let blueprints: Vec<Blueprint> = node.stages.iter().map(blueprint).collect();
        let operator = if node.is_stretch {
            Stretch::operator(blueprints)
        } else {
            blueprints[0].build(Some(errands))
        };
        let is_last = |&(step, stage): &(usize, usize)| stage == self.plan.stage_of(step, 0);
        let writes = node.stages.iter().any(|it| is_last(it) && self.plan.steps[it.0].bound.writes);
        let stages = node.stages.iter().map(|it @ &(step, number)| {
            let first = self.first_port(step, number);
            let ports = first..first + self.outputs[step][number].ports.len();
            NodeStage {
                step: Arc::clone(&self.plan.transformation.steps[step].name),
                copy: Arc::clone(&self.copies[step][copy]),
                number,
                is_last: is_last(it),
                ports,
            }
        });
        Ok(Node::new(operator?, stages.collect(), writes))
    }

    fn link_stages(&mut self, step: usize) {
        for stage in 1..self.layout.places[step].len() {
            let (from, to) = (self.layout.places[step][stage - 1], self.layout.places[step][stage]);
            let port = self.first_port(step, stage - 1);
            for copy in (0..self.plan.steps[step].copies).filter(|_| from != to) {
                self.node_at(from, copy).router.add_hop(
                    port,
                    false,
                    Share::Any,
                    vec![Link::Chained(to.node)],
                );
            }
        }
    }

    fn link_hop(&mut self, hop: &Hop) -> Result<()> {
        let plan = self.plan;
        let stage = plan.stage_of(hop.from, hop.output);
        let (from, to) = (self.layout.places[hop.from][stage], self.layout.places[hop.to][0]);
        if from == to {
            if let Some(fitting) = &mut self.fitting {
                fitting
                    .add_gauges(hop, self.copies[hop.from].iter().cloned().map(Gauge::Stretched));
            }
            return Ok(());
        }
        let is_errors = hop.output == plan.graph.steps[hop.from].errors_port();
        let own_port =
            if is_errors { self.outputs[hop.from][stage].ports.len() - 1 } else { hop.output };
        let port = self.first_port(hop.from, stage) + own_port;
        let distributes = plan.transformation.steps[hop.from].distributes && !is_errors;
        for copy in 0..plan.steps[hop.from].copies {
            let readers =
                if plan.is_pointwise(hop) { copy..copy + 1 } else { 0..plan.steps[hop.to].copies };
            if self.channels.len() + readers.len() > MOST_CHANNELS {
                let error =
                    Error::invalid(format!("the run would have over {MOST_CHANNELS} channels"));
                return Err(
                    plan.transformation.steps[hop.to].blame(error.help("use fewer `copies`"))
                );
            }
            let links = match from.chain == to.chain {
                true => vec![Link::Chained(to.node)],
                false => {
                    readers.map(|reader| self.channel(hop, (from, copy), (to, reader))).collect()
                }
            };
            let share = plan.steps[hop.to].bound.shares[hop.input].clone();
            let router = &mut self.nodes[self.first_tasks[from.chain] + copy][from.node].router;
            router.add_hop(port, distributes, share, links);
            if let Some(fitting) = &mut self.fitting {
                fitting.add_gauges(hop, router.gauges(port));
            }
        }
        Ok(())
    }

    /// Each end is a place and a copy.
    fn channel(&mut self, hop: &Hop, from: (Place, usize), to: (Place, usize)) -> Link {
        let (sender, receiver) = channel(self.plan.transformation.settings.channel_capacity);
        self.copies[hop.from][from.1].state.locked().outputs.push(Arc::clone(&sender.depth));
        self.copies[hop.to][to.1].state.locked().inputs.push(Arc::clone(&sender.depth));
        let task = |(place, copy): (Place, usize)| self.first_tasks[place.chain] + copy;
        self.channels.push(((task(from), task(to)), *hop, receiver));
        Link::Channel(sender)
    }

    fn node_at(&mut self, place: Place, copy: usize) -> &mut Node {
        &mut self.nodes[self.first_tasks[place.chain] + copy][place.node]
    }

    /// A stretch has the ports of all its stages, one's after another's.
    fn first_port(&self, step: usize, stage: usize) -> usize {
        let place = self.layout.places[step][stage];
        let stages = self.layout.chains[place.chain].nodes[place.node].stages.iter();
        stages
            .take_while(|it| **it != (step, stage))
            .map(|&(step, stage)| self.outputs[step][stage].ports.len())
            .sum()
    }
}

/// For each step, its copies. The parts of a whole share one.
fn copies(plan: &Plan, run: &Span) -> Vec<Vec<Arc<StepCopy>>> {
    let mut wholes: HashMap<&Whole, Arc<StepCopy>> = HashMap::new();
    let steps = plan.transformation.steps.iter().zip(&plan.steps);
    let copies = steps.map(|(declared, step)| {
        let new = |index| {
            let name = Arc::clone(declared.shown_name());
            let shown_index = declared.part_of.as_ref().map_or(index, |whole| whole.copy);
            Arc::new(StepCopy {
                // At this level it is recorded whenever any event in it is.
                span: tracing::error_span!(parent: run, "step", step = &*name, copy = shown_index),
                name,
                index,
                shown_index,
                copies: step.copies,
                locate: Arc::clone(&declared.locate),
                state: Default::default(),
            })
        };
        let copies = match &declared.part_of {
            Some(whole) => vec![Arc::clone(wholes.entry(whole).or_insert_with(|| new(0)))],
            None => Vec::from_iter((0..step.copies).map(new)),
        };
        for copy in &copies {
            let mut state = copy.state.locked();
            state.stages += step.bound.stages.len();
            if declared.errors.has_limit() {
                state.limits = Some(declared.errors.clone());
            }
        }
        copies
    });
    copies.collect()
}

impl Plan<'_> {
    /// Whether it joins two parts of one whole, so that its rows are not counted.
    fn is_inner(&self, hop: &Hop) -> bool {
        let whole = |step: usize| self.transformation.steps[step].part_of.as_ref();
        whole(hop.from).is_some() && whole(hop.from) == whole(hop.to)
    }
}

fn inputs(plan: &Plan, idleness: &Idleness, position: usize, stage: usize) -> Vec<InputSpec> {
    let step = &plan.steps[position];
    // A closure consumes its record, so only a batch has the row to reject afterwards.
    let record = step.bound.record.filter(|_| step.errors.is_none());
    match stage {
        0 => step
            .inputs()
            .iter()
            .zip(&plan.graph.steps[position].inputs)
            .map(|(schema, hops)| InputSpec {
                schema: Some(Arc::clone(schema)),
                record,
                group: idleness.group(hops),
            })
            .collect(),
        _ => vec![InputSpec::default()],
    }
}

fn outputs(plan: &Plan, position: usize, fitting: Option<&Fitting>) -> Vec<Arc<OutputSpec>> {
    let (declared, vertex, step) =
        (&plan.transformation.steps[position], &plan.graph.steps[position], &plan.steps[position]);
    let tap = |output: usize| fitting?.tap(position, output);
    let port = |output: usize| {
        let is_read = vertex.readers_of(output).next().is_some();
        let readers = vertex.readers_of(output).filter(|hop| !plan.is_inner(hop)).count() as u64;
        let is_end = output == 0 && !is_read && declared.name == *declared.shown_name();
        let weight =
            if declared.distributes { readers.min(1) } else { readers } + u64::from(is_end);
        PortSpec {
            schema: Some(Arc::clone(step.output(output))),
            is_read,
            weight,
            tap: tap(output),
        }
    };
    let stage = |stage: usize| {
        let mut ports = match stage == plan.stage_of(position, 0) {
            true => (0..vertex.errors_port()).map(port).collect(),
            false => vec![PortSpec::INNER],
        };
        let schema =
            step.errors.clone().filter(|_| stage == plan.stage_of(position, vertex.errors_port()));
        let errors = schema.is_some().then(|| declared.errors.clone());
        ports.extend(schema.is_some().then(|| PortSpec {
            schema,
            tap: tap(vertex.errors_port()),
            ..PortSpec::INNER
        }));
        let (batch_size, is_blocking) =
            (plan.transformation.settings.batch_size, step.bound.is_blocking);
        Arc::new(OutputSpec {
            ports,
            errors,
            batch_size,
            is_blocking,
            is_in_loop: plan.is_in_loop[position],
        })
    };
    (0..step.bound.stages.len()).map(stage).collect()
}
