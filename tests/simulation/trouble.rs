//! What goes wrong in one run, and what its host does to it.

use crate::graph::{Graph, Kind};
use crate::random::Random;

/// Where the engine calls code that is not its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Bind,
    Make,
    Init,
    ProcessRow,
    PollReady,
    Stop,
    CanSnapshot,
    Snapshot,
    FinishWith,
    Commit,
    CheckpointEnded,
    Dispose,
    /// The future of a `map_async`.
    Call,
    /// A coordinator's `restore`.
    Restore,
    /// A coordinator's `event`.
    Event,
    /// A coordinator's `checkpoint`.
    Announce,
    Started,
    Stopped,
    Finished,
    StepStarted,
    StepFinished,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Fails,
    Panics,
    /// It never returns, and the host cancels the run.
    Hangs,
}

const ANY: &[Effect] = &[Effect::Fails, Effect::Panics, Effect::Hangs];
const FALLIBLE: &[Effect] = &[Effect::Fails, Effect::Panics];
const INFALLIBLE: &[Effect] = &[Effect::Panics];

/// Each with what it can do wrong, and roughly how often a run calls it.
pub const METHODS: [(Method, &[Effect], usize); 21] = [
    (Method::Bind, ANY, 12),
    (Method::Make, INFALLIBLE, 12),
    (Method::Init, ANY, 10),
    (Method::ProcessRow, ANY, 50),
    (Method::PollReady, INFALLIBLE, 80),
    (Method::Stop, INFALLIBLE, 1),
    (Method::CanSnapshot, INFALLIBLE, 6),
    (Method::Snapshot, FALLIBLE, 12),
    (Method::FinishWith, FALLIBLE, 2),
    (Method::Commit, FALLIBLE, 4),
    (Method::CheckpointEnded, INFALLIBLE, 3),
    (Method::Dispose, FALLIBLE, 8),
    (Method::Call, FALLIBLE, 3),
    (Method::Restore, INFALLIBLE, 1),
    (Method::Event, FALLIBLE, 1),
    (Method::Announce, FALLIBLE, 2),
    (Method::Started, FALLIBLE, 1),
    (Method::Stopped, FALLIBLE, 1),
    (Method::Finished, FALLIBLE, 1),
    (Method::StepStarted, FALLIBLE, 8),
    (Method::StepFinished, FALLIBLE, 8),
];

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub method: Method,
    pub effect: Effect,
    /// How many calls of the method, in whichever steps, are still to go well.
    pub after: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    Pause,
    SafeStop,
    Kill,
    CancelParent,
    /// Drops the runtime, so that nothing cleans up.
    Crash,
    Checkpoint,
    Savepoint,
    StopWithSavepoint,
    DrainWithSavepoint,
}

impl Act {
    pub const ALL: [Self; 9] = [
        Self::Pause,
        Self::SafeStop,
        Self::Kill,
        Self::CancelParent,
        Self::Crash,
        Self::Checkpoint,
        Self::Savepoint,
        Self::StopWithSavepoint,
        Self::DrainWithSavepoint,
    ];
}

pub const VERBS: [&str; 4] = ["put", "get", "list", "delete"];
const FAILING_VERBS: [&[&str]; 4] = [&VERBS, &["put", "delete"], &["put", "get"], &["delete"]];

#[derive(Debug, Default)]
pub struct Trouble {
    pub faults: Vec<Fault>,
    /// Each with its moment: the number of calls of any method, or of the storage, before it.
    pub acts: Vec<(usize, Act)>,
    /// Whether the faults and acts start to count only once a checkpoint has been stored.
    pub awaits_checkpoint: bool,
    pub has_slow_storage: bool,
    /// The requests to the storage that may fail.
    pub failing_verbs: &'static [&'static str],
    pub has_short_timeout: bool,
    pub loses_commits: bool,
}

/// Every way in which a method can go wrong.
pub fn all_faults() -> impl Iterator<Item = (Method, Effect)> {
    METHODS.into_iter().flat_map(|(method, effects, _)| effects.iter().map(move |it| (method, *it)))
}

impl Method {
    fn comes_before_the_rows(self) -> bool {
        use Method::{Bind, Event, Init, Make, Restore, Started, StepStarted};
        matches!(self, Bind | Make | Init | Restore | Event | Started | StepStarted)
    }
}

impl Fault {
    fn new(random: &mut Random, (method, effect): (Method, Effect)) -> Self {
        let (.., calls) = METHODS[method as usize];
        Self { method, effect, after: if random.one_in(3) { 0 } else { random.below(calls) } }
    }
}

impl Trouble {
    /// Only one fault. Seeds take these in turn, so that a few of them reach all.
    pub fn one_fault(random: &mut Random, turn: usize) -> Self {
        let fault = Fault::new(random, all_faults().nth(turn % all_faults().count()).unwrap());
        Self { faults: vec![fault], acts: stop_for(&[fault], random), ..Self::default() }
    }

    pub fn new(random: &mut Random, graph: &Graph, is_checkpointed: bool) -> Self {
        let has_calls = graph.nodes.iter().any(|node| node.kind == Kind::MapAsync);
        let mut faults = Vec::new();
        for _ in 0..random.pick(&[0, 0, 1, 1, 1, 2, 3]) {
            let (method, effects, _) = match random.below(6) {
                0 => METHODS[Method::ProcessRow as usize],
                1 | 2 if has_calls => METHODS[Method::Call as usize],
                _ => random.pick(&METHODS),
            };
            let effect = random.pick(effects);
            faults.push(Fault::new(random, (method, effect)));
        }
        // With other faults, those of the start are left to strike in a restart.
        let is_early = matches!(faults[..], [only] if only.method.comes_before_the_rows());
        let awaits_checkpoint = is_checkpointed && !is_early && !random.one_in(4);
        let mut acts = stop_for(&faults, random);
        for _ in 0..random.pick(&[0, 1, 1, 2, 2, 3]) {
            let act = match random.one_in(3) {
                true => random.pick(&[Act::Crash, Act::StopWithSavepoint]),
                false => random.pick(&Act::ALL),
            };
            if acts.iter().all(|(_, other)| *other != act) {
                let latest = random.pick(&[15, 40, 80, 160]);
                acts.push((random.within(1..=latest), act));
            }
        }
        Self {
            faults,
            acts,
            awaits_checkpoint,
            has_slow_storage: random.one_in(4),
            failing_verbs: if random.one_in(3) { random.pick(&FAILING_VERBS) } else { &[] },
            has_short_timeout: random.one_in(5),
            loses_commits: random.one_in(3),
        }
    }
}

/// A safe stop, if some fault cannot strike without one.
fn stop_for(faults: &[Fault], random: &mut Random) -> Vec<(usize, Act)> {
    let is_needed = faults.iter().any(|it| matches!(it.method, Method::Stop | Method::Stopped));
    Vec::from_iter(is_needed.then(|| (random.within(1..=40), Act::SafeStop)))
}
