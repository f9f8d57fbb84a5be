//! One seed: a graph is run, and run again after each mishap, until it has finished. What it has
//! committed by then must be what the model gives.

use std::sync::Arc;
use std::time::Duration;

use samovar::{CheckpointMode, Checkpoints, Status};

use crate::graph::{Event, Graph, Kind};
use crate::host::Ending;
use crate::random::Random;
use crate::storage::Unreliable;
use crate::trouble::{Method, Trouble};
use crate::world::{Findings, RunState, World};
use crate::{building, executor, host, model};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Guarantee {
    /// Without checkpoints, a run commits everything or nothing.
    AllOrNothing,
    ExactlyOnce,
    AtLeastOnce,
}

struct Seed {
    world: World,
    graph: Arc<Graph>,
    guarantee: Guarantee,
    /// For each node, in the latest run.
    copies: Vec<u64>,
    storage: Unreliable,
    savepoint: Option<Unreliable>,
    has_restored: bool,
}

pub fn simulate(number: u64, is_traced: bool) -> Findings {
    use Guarantee::{AllOrNothing, AtLeastOnce, ExactlyOnce};
    let mut random = Random(Random(number).bits());
    let guarantee =
        random.pick(&[AllOrNothing, AtLeastOnce, ExactlyOnce, ExactlyOnce, ExactlyOnce]);
    let mut kinds = Kind::INNER.to_vec();
    // A row that is counted though its source has stopped short of it could join two sessions.
    kinds.retain(|kind| guarantee != AtLeastOnce || *kind != Kind::Session);
    let graph = Arc::new(Graph::new(&mut random, &kinds));
    let troubled_runs = random.pick(&[1, 1, 2, 3]);
    // With the same number of copies, steps are chained, and each copy feeds only one.
    let common = random.pick(&[None, None, Some(2)]);
    let copies =
        graph.nodes.iter().map(|_| common.unwrap_or_else(|| draw_copies(&mut random))).collect();
    let world =
        World::new(random, Findings { trace: is_traced.then(Vec::new), ..Default::default() });
    let (storage, savepoint) = (world.new_storage(), None);
    let mut seed =
        Seed { world, graph, guarantee, copies, storage, savepoint, has_restored: false };
    seed.describe();

    let mut troubles =
        Vec::from_iter((0..troubled_runs).map(|_| {
            seed.world.draw(|it| Trouble::new(it, &seed.graph, guarantee != AllOrNothing))
        }));
    if number.is_multiple_of(2) {
        troubles[0] = seed.world.draw(|it| Trouble::one_fault(it, number as usize / 2));
    }
    let mut troubles = troubles.into_iter().chain([Trouble::default()]);
    let has_finished =
        troubles.any(|it| seed.run(it) || seed.world.lock().findings.violation.is_some());
    seed.world.lock().check(has_finished, format_args!("result: a calm run did not finish"));
    seed.check_output();
    std::mem::take(&mut seed.world.lock().findings)
}

fn draw_copies(random: &mut Random) -> u64 {
    random.pick(&[1, 1, 1, 1, 1, 2, 2, 3])
}

impl Seed {
    fn describe(&self) {
        let (mut world, graph) = (self.world.lock(), &self.graph);
        world.ends = graph.splits.iter().map(Vec::len).collect();
        world.note(format_args!("{:?}: {graph:?}", self.guarantee));
        world.cover(format!("{:?}", self.guarantee));
        graph.nodes.iter().for_each(|node| world.cover(format!("{:?}", node.kind)));
        for (is_so, what) in [(graph.fans_out(), "fan-out"), (graph.rejoins(), "rejoin")] {
            if is_so {
                world.cover(what);
            }
        }
    }

    /// Whether it has committed everything.
    fn run(&mut self, trouble: Trouble) -> bool {
        self.world.lock().note(format_args!("run: {trouble:?}"));
        let has_short_timeout = trouble.has_short_timeout;
        self.world.lock().run = RunState::default();
        self.world.lock().run.trouble = trouble;
        let before = self.copies.clone();
        for copies in &mut self.copies {
            *copies = self.world.draw(|it| if it.one_in(4) { draw_copies(it) } else { *copies });
        }
        let transformation = building::transformation(&self.graph, &self.copies, &self.world);
        if self.guarantee == Guarantee::AllOrNothing {
            return self.conclude_unsaved(host::run(transformation, &self.world));
        }
        let mode = match self.guarantee {
            Guarantee::AtLeastOnce => CheckpointMode::AtLeastOnce,
            _ => {
                self.world.draw(|it| it.pick(&[CheckpointMode::Aligned, CheckpointMode::Unaligned]))
            }
        };
        let kept = self.world.draw(|it| it.within(1..=2));
        let checkpoints = self.checkpoints(mode, has_short_timeout).keep(kept);
        let ending = host::run(transformation.checkpoints(checkpoints), &self.world);
        if let Some(report) = ending.report.as_ref().and_then(|it| it.checkpoints.as_ref()) {
            let has_restored = report.restored_from.is_some();
            let has_resumed = has_restored && report.restarts == 0;
            self.has_restored |= has_restored || report.restarts > 0;
            for (is_so, what) in [
                (has_restored, &*format!("a restore, {mode:?}")),
                (has_restored && report.restarts > 0, "a restart from a checkpoint"),
                (has_resumed && before != self.copies, "a rescale"),
                (has_resumed && self.savepoint.is_some(), "a start from a savepoint"),
                (report.failed > 0 && has_short_timeout, "an aborted checkpoint"),
            ] {
                if is_so {
                    self.world.lock().cover(what);
                }
            }
        }
        self.conclude_saved(ending, kept)
    }

    fn checkpoints(&self, mode: CheckpointMode, has_short_timeout: bool) -> Checkpoints {
        let checkpoints = self.world.draw(|it| {
            Checkpoints::new(self.storage.storage())
                .mode(mode)
                .every(it.millis(1..=4))
                .timeout(if has_short_timeout { it.millis(1..=3) } else { Duration::MAX })
                .tolerate_failures(it.pick(&[0, 1, 3]))
                .restarts(it.pick(&[0, 0, 1, 3]), it.millis(1..=3))
        });
        self.world.lock().note(format_args!("{checkpoints:?}"));
        match &self.savepoint {
            Some(savepoint) => checkpoints.start_from(savepoint.storage()),
            None => checkpoints,
        }
    }

    /// Only a commit that is cut short, or what comes after it, may leave rows behind a failure.
    fn conclude_unsaved(&self, ending: Ending) -> bool {
        let Some(Err(error)) = ending.result else {
            self.world.lock().ledger.retain(|_, _| ending.result.is_some());
            return ending.result.is_some();
        };
        let mut world = self.world.lock();
        let may_be_late = |method: &Method| {
            use Method::{Commit, Dispose, Finished, StepFinished};
            matches!(method, Commit | Dispose | StepFinished | Finished)
        };
        let is_late = world.run.struck.first().is_some_and(may_be_late);
        let is_clean = std::mem::take(&mut world.ledger).is_empty();
        world.check(is_clean || is_late, format_args!("commit: rows were committed: {error}"));
        false
    }

    fn conclude_saved(&mut self, ending: Ending, kept: usize) -> bool {
        let storage = &self.storage;
        let (names, damage, litter) = executor::block_on(1, async {
            (storage.names().await, storage.damage().await, storage.litter(kept).await)
        });
        let is_marked = names.iter().any(|name| name == "finished");
        let status = ending.report.map(|it| it.status);
        let mut world = self.world.lock();
        world.check(damage.is_none(), format_args!("storage: {damage:?}"));
        if status == Some(Status::Finished) {
            let is_tidy = litter.is_empty() || !world.run.could_tidy;
            world.check(is_tidy, format_args!("storage: {litter:?} were left behind"));
            world.check(is_marked, format_args!("storage: it does not say that the run finished"));
        }
        if status == Some(Status::Suspended) && ending.savepoint.is_some() && world.random.one_in(2)
        {
            (self.storage, self.savepoint) = (self.world.new_storage(), ending.savepoint);
        }
        is_marked
    }

    fn check_output(&self) {
        let mut world = self.world.lock();
        for (sink, expected) in model::outputs(&self.graph, &world.ends) {
            let transactions = world.ledger.values().filter(|(its, _)| *its == sink);
            let mut rows: Vec<Event> = transactions.flat_map(|(_, rows)| rows).copied().collect();
            rows.sort_unstable();
            let is_right = match self.guarantee {
                Guarantee::AtLeastOnce if self.has_restored => covers(&rows, &expected),
                _ => rows == expected,
            };
            world.check(
                is_right,
                format_args!("output: sink {sink} has {rows:?}, not {expected:?}"),
            );
        }
    }
}

/// Whether no row is lost. Those that are counted twice can only raise a total.
fn covers(rows: &[Event], expected: &[Event]) -> bool {
    let totals = model::totals(rows.iter().copied());
    model::totals(expected.iter().copied()).iter().all(|least| {
        totals
            .iter()
            .any(|it| (it.key, it.time) == (least.key, least.time) && it.value >= least.value)
    })
}
