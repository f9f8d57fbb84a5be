//! Cuts a plan into fragments, wherever rows must go from one task of a cluster to another.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::bind::Plan;
use super::graph::Hop;
use crate::error::Result;
use crate::step::{Cargo, Inlet, Leg, MakeLegs, Occasion, Route, Share, Spread};

/// A fragment has about this many tasks at most, since a shuffle grows with their square.
const MOST_TASKS: u64 = 1024;
/// A larger table is not given whole to every task.
const LARGEST_BROADCAST: u64 = 64 << 20;
/// What a source of unknown size counts as.
const UNKNOWN_TASKS: u64 = 8;

/// What a cut depends on besides the plan. Each task makes the same cut as the driver.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Measures {
    /// Tells the run from all others.
    pub run: u64,
    /// The bytes that a task should get.
    pub task_size: u64,
    /// For each step that reads files, their bytes.
    sizes: Vec<Option<u64>>,
}

pub(crate) struct Cut {
    /// How each fragment gets its tasks.
    pub fragments: Vec<Width>,
    /// Each comes after those that feed it.
    pub pieces: Vec<Piece>,
    pub links: Vec<Link>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Width {
    One,
    /// One for each share of this step's files.
    Files(usize),
    Keys(usize),
    /// As many as the rows that come call for.
    Ranges,
    /// As many as the widest fragment that feeds it.
    Forward,
    Driver,
}

/// A step, or one of its legs.
pub(crate) struct Piece {
    pub step: usize,
    pub leg: Option<Leg>,
    /// Whether it has the step's inputs and its `errors` port, and whether its other outputs.
    pub is_first: bool,
    pub is_last: bool,
    pub fragment: usize,
}

/// A hop between pieces. Unless its rows stay, it is an exchange.
pub(crate) struct Link {
    pub hop: Hop,
    pub inlet: Inlet,
}

/// A piece and one of its output ports.
type Feeder = (usize, usize);

struct Cutter<'a> {
    plan: &'a Plan<'a>,
    measures: &'a Measures,
    task: usize,
    cut: Cut,
    /// For each step so far, its first piece and its last.
    ends: Vec<[usize; 2]>,
    /// For each step so far, the bytes of the sources before it, if those are known.
    sizes: Vec<Option<u64>>,
    keeps_order: Vec<bool>,
}

impl Measures {
    /// Blocks.
    pub fn of(plan: &Plan, run: u64, task_size: u64) -> Result<Self> {
        let sizes = plan.steps.iter().map(|step| match step.bound.spread() {
            Spread::Files(files) => files.size().map(Some),
            _ => Ok(None),
        });
        Ok(Self { run, task_size, sizes: sizes.collect::<Result<_>>()? })
    }

    /// How many tasks so many bytes call for.
    pub fn tasks(&self, bytes: u64) -> usize {
        bytes.div_ceil(self.task_size).clamp(1, MOST_TASKS) as usize
    }

    /// The bytes that a task should read of a step's files.
    pub fn share(&self, step: usize) -> u64 {
        self.task_size.max(self.sizes[step].unwrap_or(0) / MOST_TASKS)
    }
}

impl Cut {
    /// As the task with this number sees it. That shows only in the names of its files.
    pub fn new(plan: &Plan, measures: &Measures, task: usize) -> Result<Self> {
        let mut cutter = Cutter {
            plan,
            measures,
            task,
            cut: Self { fragments: vec![Width::Driver], pieces: Vec::new(), links: Vec::new() },
            ends: vec![[0; 2]; plan.steps.len()],
            sizes: measures.sizes.clone(),
            keeps_order: keeps_order(plan),
        };
        for &step in &plan.graph.order {
            cutter.add_step(step).map_err(|error| plan.transformation.steps[step].blame(error))?;
        }
        Ok(cutter.cut)
    }

    /// The fragment that the driver runs. No other reads from it.
    pub const DRIVER: usize = 0;

    /// The fragments, each after those that feed it, and the driver's last.
    pub fn order(&self) -> Vec<usize> {
        let mut order = IndexSet::new();
        for fragment in (1..self.fragments.len()).chain([Self::DRIVER]) {
            self.add_with_feeders(fragment, &mut order);
        }
        order.into_iter().collect()
    }

    fn add_with_feeders(&self, fragment: usize, to: &mut IndexSet<usize>) {
        if !to.contains(&fragment) {
            self.exchanges_to(fragment)
                .for_each(|(_, it)| self.add_with_feeders(self.ends(it)[0], to));
            to.insert(fragment);
        }
    }

    /// The fragment that a link leaves, and the one that it leads to.
    pub fn ends(&self, link: &Link) -> [usize; 2] {
        [link.hop.from, link.hop.to].map(|piece| self.pieces[piece].fragment)
    }

    /// The links between fragments, each with its position.
    pub fn exchanges(&self) -> impl Iterator<Item = (usize, &Link)> {
        self.links.iter().enumerate().filter(|(_, link)| !matches!(link.inlet.route, Route::Stay))
    }

    pub fn exchanges_to(&self, fragment: usize) -> impl Iterator<Item = (usize, &Link)> {
        self.exchanges().filter(move |(_, link)| self.ends(link)[1] == fragment)
    }

    pub fn exchanges_from(&self, fragment: usize) -> impl Iterator<Item = (usize, &Link)> {
        self.exchanges().filter(move |(_, link)| self.ends(link)[0] == fragment)
    }

    pub fn pieces_of(&self, fragment: usize) -> impl Iterator<Item = (usize, &Piece)> {
        self.pieces.iter().enumerate().filter(move |(_, piece)| piece.fragment == fragment)
    }

    /// Whether a fragment has only one task.
    pub fn is_single(&self, fragment: usize) -> bool {
        matches!(self.fragments[fragment], Width::One | Width::Driver)
    }
}

impl Cutter<'_> {
    fn add_step(&mut self, step: usize) -> Result<()> {
        let (bound, vertex) = (&self.plan.steps[step].bound, &self.plan.graph.steps[step]);
        let feeder = |hop: &Hop| {
            let is_errors = hop.output == self.plan.graph.steps[hop.from].errors_port();
            (self.ends[hop.from][usize::from(!is_errors)], hop.output)
        };
        let feeders: Vec<Vec<Feeder>> =
            vertex.inputs.iter().map(|hops| hops.iter().map(feeder).collect()).collect();
        let from = self.fragments_of(feeders.iter().flatten());
        if !from.is_empty() {
            self.sizes[step] = self.size_of(vertex.inputs.iter().flatten());
        }
        let is_in_one_task = from.len() == 1 && from.iter().all(|it| self.cut.is_single(*it));
        let is_large = self.sizes[step].is_some_and(|size| size > self.measures.task_size);
        let route = match spread(self.plan, step) {
            _ if from.contains(&Cut::DRIVER) => Route::Driver,
            Spread::Driver | Spread::Refused(_) => Route::Driver,
            Spread::Shipped(_) if self.has_readers_of_fields(step) => Route::Driver,
            Spread::Shipped(legs) => return self.add_legs(step, &legs, feeders),
            Spread::Files(_) if is_large => {
                let fragment = self.add_fragment(Width::Files(step));
                self.ends[step] = [self.add_piece(step, None, fragment); 2];
                return Ok(());
            }
            Spread::Anywhere if !bound.is_partitioned() => Route::Stay,
            _ if is_in_one_task => Route::Stay,
            Spread::Joined { legs, may_broadcast: true }
                if legs.is_none() || self.has_small_table(step) =>
            {
                Route::Broadcast
            }
            Spread::Legs { legs, .. } | Spread::Joined { legs: Some(legs), .. } => {
                return self.add_legs(step, &legs, feeders);
            }
            _ => Route::Gather,
        };
        let inlets = self.plan.steps[step].inputs().iter().enumerate().map(|(port, schema)| {
            let is_main_of_join = port == 0 && matches!(route, Route::Broadcast);
            if is_main_of_join { Route::Stay } else { route.clone() }.of(schema, Cargo::Rows)
        });
        let inlets = Vec::from_iter(inlets);
        let width = if matches!(route, Route::Driver) { Width::Driver } else { Width::One };
        self.ends[step] = [self.place(step, None, inlets, feeders, width); 2];
        Ok(())
    }

    fn add_legs(
        &mut self,
        step: usize,
        legs: &MakeLegs,
        mut feeders: Vec<Vec<Feeder>>,
    ) -> Result<()> {
        let (run, task, keeps_order) = (self.measures.run, self.task, self.keeps_order[step]);
        let first = self.cut.pieces.len();
        for leg in legs(&self.plan.steps[step].bound, Occasion { run, task, keeps_order })? {
            let piece = self.place(step, Some(leg.clone()), leg.inlets, feeders, Width::One);
            feeders = vec![vec![(piece, 0)]];
        }
        let last = self.cut.pieces.len() - 1;
        for (at, piece) in self.cut.pieces.iter_mut().enumerate().skip(first) {
            (piece.is_first, piece.is_last) = (at == first, at == last);
        }
        self.ends[step] = [first, last];
        Ok(())
    }

    /// Adds a piece and its links. Its first inlet says where it runs; a source has `width`.
    fn place(
        &mut self,
        step: usize,
        leg: Option<Leg>,
        mut inlets: Vec<Inlet>,
        feeders: Vec<Vec<Feeder>>,
        width: Width,
    ) -> usize {
        let unknown = self.measures.task_size.saturating_mul(UNKNOWN_TASKS);
        let fragment = match inlets.first().map(|inlet| &inlet.route) {
            None => self.add_fragment(width),
            Some(Route::Stay) => match self.home(&inlets, &feeders) {
                Some(fragment) => fragment,
                None => self.add_fragment(Width::Forward),
            },
            Some(Route::Driver) => Cut::DRIVER,
            Some(Route::Ranges(_)) => self.add_fragment(Width::Ranges),
            Some(Route::Keys(_)) => self.add_fragment(Width::Keys(
                self.measures.tasks(self.sizes[step].unwrap_or(unknown)),
            )),
            Some(_) => self.add_fragment(Width::One),
        };
        let to = self.add_piece(step, leg, fragment);
        for (input, (inlet, feeders)) in inlets.iter_mut().zip(feeders).enumerate() {
            for (from, output) in feeders {
                let route = match &inlet.route {
                    _ if self.cut.pieces[from].fragment == fragment => Route::Stay,
                    Route::Stay => Route::Forward,
                    other => other.clone(),
                };
                let (hop, inlet) =
                    (Hop { from, output, to, input }, Inlet { route, ..inlet.clone() });
                self.cut.links.push(Link { hop, inlet });
            }
        }
        to
    }

    /// The fragment that has all the rows that are to stay, unless a table comes from it too.
    fn home(&self, inlets: &[Inlet], feeders: &[Vec<Feeder>]) -> Option<usize> {
        let of = |stays: bool| {
            let ports = inlets.iter().zip(feeders);
            let ports = ports.filter(|(inlet, _)| matches!(inlet.route, Route::Stay) == stays);
            self.fragments_of(ports.flat_map(|(_, feeders)| feeders))
        };
        let (homes, mut before_tables) = (of(true), IndexSet::new());
        of(false).into_iter().for_each(|it| self.cut.add_with_feeders(it, &mut before_tables));
        homes.first().copied().filter(|home| homes.len() == 1 && !before_tables.contains(home))
    }

    fn add_fragment(&mut self, width: Width) -> usize {
        if width == Width::Driver {
            return Cut::DRIVER;
        }
        self.cut.fragments.push(width);
        self.cut.fragments.len() - 1
    }

    fn add_piece(&mut self, step: usize, leg: Option<Leg>, fragment: usize) -> usize {
        self.cut.pieces.push(Piece { step, leg, is_first: true, is_last: true, fragment });
        self.cut.pieces.len() - 1
    }

    fn fragments_of<'a>(&self, feeders: impl Iterator<Item = &'a Feeder>) -> BTreeSet<usize> {
        feeders.map(|(piece, _)| self.cut.pieces[*piece].fragment).collect()
    }

    fn size_of<'a>(&self, mut hops: impl Iterator<Item = &'a Hop>) -> Option<u64> {
        hops.try_fold(0_u64, |sum, hop| Some(sum.saturating_add(self.sizes[hop.from]?)))
    }

    /// A lookup's table is taken to be, unless its files say otherwise.
    fn has_small_table(&self, step: usize) -> bool {
        let is_lookup = self.plan.steps[step].bound.shares[1] == Share::All;
        let size = self.size_of(self.plan.graph.steps[step].inputs[1].iter());
        size.map_or(is_lookup, |size| size <= LARGEST_BROADCAST.min(self.measures.task_size))
    }

    fn has_readers_of_fields(&self, step: usize) -> bool {
        let mut readers = self.plan.graph.steps[step].readers_of(0);
        readers.any(|hop| !self.plan.steps[hop.to].inputs()[hop.input].fields().is_empty())
    }
}

/// Which reader is dealt a row depends on all the rows before it.
fn spread(plan: &Plan, step: usize) -> Spread {
    let vertex = &plan.graph.steps[step];
    let has_several = |port| vertex.readers_of(port).count() > 1;
    let deals =
        plan.transformation.steps[step].distributes && (0..vertex.errors_port()).any(has_several);
    match plan.steps[step].bound.spread() {
        Spread::Shipped(_) | Spread::Driver if deals => Spread::Driver,
        _ if deals => Spread::Alone,
        other => other,
    }
}

/// For each step, whether any later one depends on the order of its rows.
fn keeps_order(plan: &Plan) -> Vec<bool> {
    let mut keeps = vec![false; plan.steps.len()];
    for &step in plan.graph.order.iter().rev() {
        keeps[step] = plan.graph.steps[step].readers.iter().any(|hop| match spread(plan, hop.to) {
            Spread::Legs { ignores_order, .. } => !ignores_order,
            Spread::Anywhere | Spread::Joined { .. } if hop.input == 0 => keeps[hop.to],
            _ => true,
        });
    }
    keeps
}
