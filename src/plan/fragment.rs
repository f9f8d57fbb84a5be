//! Runs one fragment of a [`Cut`], with the very stages that one process would run.
//!
//! It is made a plan of its own: a source that has a port for each exchange that comes in, a step
//! that stands for the producer of each, the pieces, and a sink for each exchange that goes out.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use tokio_util::sync::CancellationToken;

use super::bind::{BoundStep, Plan};
use super::cut::{Cut, Link, Piece, Width};
use super::graph::{Graph, Hop, Vertex};
use super::restore::Restoration;
use super::wiring;
use crate::definition::{Declaration, Transformation, Whole};
use crate::error::{Error, Result};
use crate::formats::Split;
use crate::row::types;
use crate::runtime::{self, Engine, Execution, Planned, Run};
use crate::state::Numbering;
use crate::step::{
    Binder, Bound, Cargo, Flow, Inlet, Input, Output, Share, Spread, Stage, Step, Surroundings,
};

/// The steps at a fragment's edges have no name, so no report, log or error shows them.
const EDGE: &str = "";

/// How one task's rows come and go.
pub(crate) struct Edges {
    /// Puts the rows of the nth of the [exchanges](Cut::exchanges_to) on port n + 1.
    pub intake: Stage,
    /// What takes the rows of each link that leaves it, by the link's position.
    pub outlets: HashMap<usize, Stage>,
    /// What the task reads, if the fragment has a step with files.
    pub splits: Vec<Split>,
}

struct Assembly<'a> {
    plan: &'a Plan<'a>,
    cut: &'a Cut,
    declared: Vec<Declaration>,
    steps: Vec<BoundStep>,
    vertices: Vec<Vertex>,
}

impl Plan<'_> {
    pub(crate) async fn start_fragment(
        &self,
        cut: &Cut,
        fragment: usize,
        edges: Edges,
        cancel: &CancellationToken,
    ) -> Result<Run> {
        let (declared, steps, vertices) = Default::default();
        let mut assembly = Assembly { plan: self, cut, declared, steps, vertices };
        assembly.add_all(fragment, edges);
        let Assembly { declared, steps, vertices, .. } = assembly;
        let transformation = &Transformation { steps: declared, ..self.transformation.clone() };
        let plan = Plan {
            transformation,
            graph: Graph { order: (0..vertices.len()).collect(), steps: vertices },
            is_in_loop: vec![false; steps.len()],
            steps,
            surroundings: Arc::clone(&self.surroundings),
        };
        let (name, cancel) = (transformation.name.clone(), cancel.child_token());
        let span = tracing::error_span!("run", transformation = name);
        let launch = wiring::launch(&plan, &Restoration::default(), &cancel, &span);
        let launch = launch.map_err(Error::before_start)?;
        let execution = Execution::new(name, span, Default::default(), cancel, &launch.attempt);
        let planned = Planned { execution, launch, recovery: None, snapshot_every: None };
        Ok(runtime::prepare(planned, Engine::admit(None, None).await?).await?.start())
    }

    pub(crate) fn declarations(&self) -> &[Declaration] {
        &self.transformation.steps
    }

    pub(crate) fn transformation(&self) -> &Transformation {
        self.transformation
    }

    pub(crate) fn surroundings(&self) -> &Surroundings {
        &self.surroundings
    }

    pub(crate) fn spread(&self, step: usize) -> Spread {
        self.steps[step].bound.spread()
    }

    /// The fields of each step, in words.
    pub(crate) fn fields(&self) -> Result<Vec<String>> {
        self.steps.iter().map(|step| types::describe(step.bound.schema.fields())).collect()
    }
}

impl Inlet {
    /// The fields of the rows that travel.
    pub(crate) fn sent(&self) -> SchemaRef {
        match self.cargo {
            Cargo::NumberedRows => Numbering::new(&self.schema).schema,
            Cargo::Rows | Cargo::States => Arc::clone(&self.schema),
        }
    }
}

impl Assembly<'_> {
    fn add_all(&mut self, fragment: usize, mut edges: Edges) {
        let (cut, none) = (self.cut, Arc::new(Schema::empty()));
        let incoming = Vec::from_iter(cut.exchanges_to(fragment));
        let mut intake = with_stages(&none, vec![edges.intake]);
        intake.ports =
            (1..).zip(&incoming).map(|(port, (_, it))| (port, it.inlet.sent())).collect();
        self.add(Declaration::new(EDGE, None), self.bound(intake, Vec::new()), incoming.len() + 2);
        // By link, and then by piece.
        let (mut inlets, mut pieces) = (vec![0; cut.links.len()], vec![0; cut.pieces.len()]);
        for (output, (position, link)) in (1..).zip(incoming) {
            inlets[position] = self.add_edge(link, link.inlet.sent(), Stage::of(|| Uncounted));
            self.connect(Hop { from: 0, output, to: inlets[position], input: 0 });
        }
        for (position, piece) in cut.pieces_of(fragment) {
            pieces[position] = self.add_piece(piece, &edges.splits);
        }
        // Rows are dealt to a step's readers in the order of the definition.
        let mut links = Vec::from_iter(cut.links.iter().enumerate());
        links.sort_by_key(|(_, link)| cut.pieces[link.hop.to].step);
        for (position, link) in links {
            let hop = Hop { from: pieces[link.hop.from], to: pieces[link.hop.to], ..link.hop };
            let hop =
                match (cut.ends(link).map(|it| it == fragment), edges.outlets.remove(&position)) {
                    (_, Some(outlet)) => Hop {
                        to: self.add_edge(link, Arc::clone(&link.inlet.schema), outlet),
                        input: 0,
                        ..hop
                    },
                    ([true, true], _) => hop,
                    ([false, true], _) => Hop { from: inlets[position], output: 0, ..hop },
                    _ => continue,
                };
            self.connect(hop);
        }
    }

    fn add_piece(&mut self, piece: &Piece, splits: &[Split]) -> usize {
        let (whole, mut declared) = (&self.plan.steps[piece.step], self.declared(piece));
        let mut step = match &piece.leg {
            Some(leg) => {
                let bound = Bound {
                    writes: whole.bound.writes && piece.is_last,
                    rejects: whole.bound.rejects.clone().filter(|_| piece.is_first),
                    ..with_stages(&leg.output, leg.stages.clone())
                };
                self.bound(bound, leg.inlets.iter().map(Inlet::sent).collect())
            }
            None => self.bound(whole.bound.clone(), whole.inputs().to_vec()),
        };
        step.errors = whole.errors.clone().filter(|_| piece.is_first);
        match step.bound.spread() {
            Spread::Files(files)
                if self.cut.fragments[piece.fragment] == Width::Files(piece.step) =>
            {
                step.bound.stages[0] = files.stage(splits.to_vec());
            }
            // Elsewhere the tasks are its copies.
            _ if piece.leg.is_none() && self.cut.is_single(piece.fragment) => {
                step.copies = whole.copies;
            }
            _ => {}
        }
        // The driver applies them to the totals.
        if !self.cut.is_single(piece.fragment) {
            declared.errors = declared.errors.without_limits();
        }
        self.add(declared, step, self.plan.graph.steps[piece.step].outputs.len())
    }

    /// The legs of a step are parts of one whole.
    fn declared(&self, piece: &Piece) -> Declaration {
        let mut declared = self.plan.transformation.steps[piece.step].clone();
        if piece.leg.is_some() {
            declared.part_of.get_or_insert(Whole { name: Arc::clone(&declared.name), copy: 0 });
        }
        declared
    }

    /// On a link inside a whole it is a part of that, so that the link's rows are not counted.
    fn add_edge(&mut self, link: &Link, schema: SchemaRef, stage: Stage) -> usize {
        let [from, to] = [link.hop.from, link.hop.to]
            .map(|piece| self.declared(&self.cut.pieces[piece]).part_of);
        let part_of = from.filter(|whole| Some(whole) == to.as_ref());
        let step = self.bound(with_stages(&schema, vec![stage]), vec![schema]);
        self.add(Declaration { part_of, ..Declaration::new(EDGE, None) }, step, 2)
    }

    fn bound(&self, mut bound: Bound, inputs: Vec<SchemaRef>) -> BoundStep {
        bound.shares.resize(inputs.len(), Share::Any);
        let binder = Binder::new(&self.plan.surroundings, &EDGE.into(), inputs);
        BoundStep { bound, binder, copies: 1, errors: None }
    }

    /// `ports` counts the main output and `errors` too.
    fn add(&mut self, declared: Declaration, step: BoundStep, ports: usize) -> usize {
        let (inputs, outputs) = (vec![Vec::new(); step.inputs().len()], vec![String::new(); ports]);
        self.vertices.push(Vertex { inputs, outputs, ..Vertex::default() });
        self.declared.push(declared);
        self.steps.push(step);
        self.steps.len() - 1
    }

    fn connect(&mut self, hop: Hop) {
        self.vertices[hop.from].readers.push(hop);
        self.vertices[hop.to].inputs[hop.input].push(hop);
    }
}

fn with_stages(output: &SchemaRef, stages: Vec<Stage>) -> Bound {
    Bound { stages, ..Bound::new(Arc::clone(output)) }
}

/// Passes rows on, without counting them as read.
struct Uncounted;

impl Step for Uncounted {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        input.get_packet().into_iter().for_each(|packet| output.stage(0, packet));
        Ok(Flow::NeedInput)
    }
}
