//! What a seed's steps, storage, listeners and host share.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Arguments;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use samovar::{CancellationToken, Error, Result};
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::graph::Event;
use crate::lives::Lives;
use crate::random::Random;
use crate::storage::{Fate, Message, Unreliable};
use crate::trouble::{Effect, METHODS, Method, Trouble};

/// The message of every error and panic that is made on purpose.
pub const INJECTED: &str = "injected";

#[derive(Clone)]
pub struct World(Arc<Mutex<State>>);

/// What outlives a run.
pub struct State {
    pub random: Random,
    /// Each committed transaction by its number, with its sink.
    pub ledger: BTreeMap<u64, (usize, Vec<Event>)>,
    /// For each split, how many rows it has, or had when its source was stopped.
    pub ends: Vec<usize>,
    /// The latest checkpoint whose manifest has been stored.
    pub durable: u64,
    pub run: RunState,
    pub findings: Findings,
}

#[derive(Default)]
pub struct RunState {
    pub trouble: Trouble,
    pub lives: Lives,
    /// The host's token.
    pub parent: CancellationToken,
    /// Those in which a fault has struck.
    pub struck: Vec<Method>,
    pub has_storage_failed: bool,
    /// Whether the storage has worked ever since the latest checkpoint was first stored.
    pub could_tidy: bool,
    pub is_cancelled: bool,
    /// How often each method has been called.
    pub calls: [usize; METHODS.len()],
    moment: usize,
    alarms: Vec<(usize, oneshot::Sender<()>)>,
}

#[derive(Default)]
pub struct Findings {
    /// The first check that failed.
    pub violation: Option<String>,
    pub covered: BTreeSet<String>,
    /// All that happened, if that is wanted.
    pub trace: Option<Vec<String>>,
}

impl State {
    pub fn check(&mut self, holds: bool, otherwise: Arguments) {
        if !holds {
            self.note(format_args!("VIOLATION: {otherwise}"));
            self.findings.violation.get_or_insert_with(|| otherwise.to_string());
        }
    }

    pub fn cover(&mut self, what: impl Into<String>) {
        self.findings.covered.insert(what.into());
    }

    pub fn note(&mut self, event: Arguments) {
        if let Some(trace) = &mut self.findings.trace {
            trace.push(format!("{:4} {event}", self.run.moment));
        }
    }

    /// Counts a moment, and wakes the acts that wait for it.
    fn tick(&mut self) {
        let RunState { moment, alarms, trouble, .. } = &mut self.run;
        *moment += usize::from(!trouble.awaits_checkpoint);
        alarms.extract_if(.., |(at, _)| at <= moment).for_each(|(_, alarm)| _ = alarm.send(()));
    }

    fn fate(&mut self, (verb, name, leg): Message) -> Fate {
        self.tick();
        let (trouble, random) = (&self.run.trouble, &mut self.random);
        let is_slow = trouble.has_slow_storage && random.one_in(4);
        let delay = is_slow.then(|| random.millis(1..=8));
        let is_lost =
            trouble.failing_verbs.contains(&verb) && random.one_in(4 * trouble.failing_verbs.len());
        // The rest of a data file's name is not the same every time.
        let (file, id) = name.split_once('-').unwrap_or((name, ""));
        self.note(format_args!("storage: {verb} {file} {leg}, lost: {is_lost}"));
        match (verb, file, leg) {
            ("put", "checkpoint", "answer") => {
                let id = id.parse().unwrap();
                self.run.trouble.awaits_checkpoint = false;
                self.run.could_tidy |= std::mem::replace(&mut self.durable, id) != id;
            }
            ("put", "data", "answer") => self.cover("rows in a checkpoint"),
            _ => {}
        }
        if is_slow {
            self.cover("slow storage");
        }
        if is_lost {
            self.cover(format!("a lost {verb} {leg}"));
            (self.run.has_storage_failed, self.run.could_tidy) = (true, false);
        }
        Fate { delay, is_lost }
    }

    /// Counts a call, and says what is to go wrong in it.
    fn enter(&mut self, method: Method, who: &str) -> Option<Effect> {
        self.tick();
        self.note(format_args!("{who}: {method:?}"));
        self.run.calls[method as usize] += 1;
        let Trouble { faults, awaits_checkpoint: false, .. } = &mut self.run.trouble else {
            return None;
        };
        let next = faults.iter().position(|it| it.method == method)?;
        if faults[next].after > 0 {
            faults[next].after -= 1;
            return None;
        }
        let effect = faults.remove(next).effect;
        self.note(format_args!("{who}: {effect:?}"));
        self.cover(format!("{method:?} {effect:?}"));
        self.run.struck.extend((effect != Effect::Hangs).then_some(method));
        Some(effect)
    }
}

impl World {
    pub fn new(random: Random, findings: Findings) -> Self {
        let (ledger, ends, durable, run) = Default::default();
        Self(Arc::new(Mutex::new(State { random, ledger, ends, durable, run, findings })))
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn draw<T>(&self, draw: impl FnOnce(&mut Random) -> T) -> T {
        draw(&mut self.lock().random)
    }

    pub fn new_storage(&self) -> Unreliable {
        let world = self.clone();
        Unreliable::new(move |message| world.lock().fate(message))
    }

    pub async fn until(&self, moment: usize) {
        let (alarm, rings) = oneshot::channel();
        self.lock().run.alarms.push((moment, alarm));
        rings.await.unwrap();
    }

    /// Starts a method that cannot wait or fail.
    pub fn call_now(&self, method: Method, who: &str) {
        let effect = self.lock().enter(method, who);
        if effect.is_some() {
            panic_quietly();
        }
    }

    /// Starts a method. It may take some time, so that the tasks interleave in many ways.
    pub async fn call(&self, method: Method, who: &str) -> Result<()> {
        let effect = self.lock().enter(method, who);
        match self.draw(|it| it.below(16)) {
            0 => sleep(Duration::from_millis(1)).await,
            1 => tokio::task::yield_now().await,
            _ => {}
        }
        match effect {
            None => Ok(()),
            Some(Effect::Fails) => Err(Error::new(INJECTED)),
            Some(Effect::Panics) => panic_quietly(),
            Some(Effect::Hangs) => {
                let world = self.clone();
                // The future that hangs may be dropped first.
                tokio::spawn(async move { world.cancel_parent() });
                std::future::pending().await
            }
        }
    }

    pub fn cancel_parent(&self) {
        let run = &mut self.lock().run;
        run.is_cancelled = true;
        run.parent.cancel();
    }
}

/// Unlike `panic!`, this prints nothing.
fn panic_quietly() -> ! {
    std::panic::resume_unwind(Box::new(INJECTED))
}
