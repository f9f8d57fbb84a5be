//! Runs random graphs on virtual time, with faults, and compares what they commit with a model.
//!
//! A `seed` draws a `graph`, and some `trouble` for each run of it. `building` makes the
//! transformation, of built-in steps and the simulation's own `steps`, whose `lives` are watched.
//! The `host` runs it on an `executor`, with checkpoints in unreliable `storage`. Only the public
//! API is used.
//!
//! ```sh
//! SAMOVAR_SEEDS=0..100000 cargo test --test simulation seeds -- --nocapture
//! SAMOVAR_SEEDS=4711 cargo test --test simulation seeds -- --nocapture   # prints all that happens
//! ```

mod building;
mod executor;
mod graph;
mod host;
mod lives;
mod model;
mod random;
mod regressions;
mod seed;
mod steps;
mod storage;
mod trouble;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::mpsc;
use std::time::Duration;

use graph::Kind;
use seed::simulate;
use trouble::{Act, VERBS, all_faults};

/// `cargo test` runs this many seeds, and then more until they have reached all that is [`wanted`].
const QUICK: u64 = 150;
/// So many must have reached it.
const ENOUGH: u64 = 3000;

/// A task that spins keeps virtual time from passing, so only the real clock can show it.
const LONGEST_SEED: Duration = Duration::from_secs(120);

fn chosen_seeds() -> Option<Range<u64>> {
    let seeds = std::env::var("SAMOVAR_SEEDS").ok()?;
    let number = |text: &str| text.parse().expect("SAMOVAR_SEEDS is like `7` or `0..1000`");
    Some(match seeds.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&seeds)..number(&seeds) + 1,
    })
}

/// Every kind of graph, fault and recovery.
fn wanted() -> Vec<String> {
    let mut wanted = Vec::from_iter(Kind::INNER.map(|kind| format!("{kind:?}")));
    wanted.extend(Act::ALL.map(|act| format!("{act:?}")));
    wanted.extend(all_faults().map(|(method, effect)| format!("{method:?} {effect:?}")));
    for verb in VERBS {
        wanted.extend(["request", "answer"].map(|message| format!("a lost {verb} {message}")));
    }
    let others = [
        "fan-out",
        "rejoin",
        "AllOrNothing",
        "ExactlyOnce",
        "AtLeastOnce",
        "slow storage",
        "a lost commit notice",
        "an aborted checkpoint",
        "rows in a checkpoint",
        "a restore, Aligned",
        "a restore, Unaligned",
        "a restore, AtLeastOnce",
        "a restart from a checkpoint",
        "a start from a savepoint",
        "a rescale",
    ];
    wanted.into_iter().chain(others.map(String::from)).collect()
}

#[test]
fn all_seeds_commit_what_the_model_gives() {
    let chosen = chosen_seeds();
    let seeds = chosen.clone().unwrap_or(0..ENOUGH);
    let (mut queued, is_traced) = (seeds.clone(), seeds.end == seeds.start + 1);
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || queued.try_for_each(|seed| sender.send(simulate(seed, is_traced))));

    let mut covered = BTreeMap::from_iter(wanted().into_iter().map(|what| (what, 0)));
    let (mut count, mut failures) = (0, Vec::new());
    for seed in seeds {
        let findings = receiver.recv_timeout(LONGEST_SEED);
        let findings = findings.unwrap_or_else(|_| panic!("SAMOVAR_SEEDS={seed} spins or panics"));
        findings.trace.iter().flatten().for_each(|event| println!("{event}"));
        findings.covered.into_iter().for_each(|what| *covered.entry(what).or_default() += 1);
        if let Some(violation) = findings.violation {
            println!("SAMOVAR_SEEDS={seed} {violation}");
            failures.push(seed);
        }
        count += 1;
        if chosen.is_none() && count >= QUICK && covered.values().all(|seeds| *seeds > 0) {
            break;
        }
    }
    if !is_traced {
        println!("\n{count:7} seeds");
        covered.iter().for_each(|(what, seeds)| println!("{seeds:7} {what}"));
    }
    assert!(failures.is_empty(), "{} seeds failed; the first is {}", failures.len(), failures[0]);
    covered.retain(|_, seeds| *seeds == 0 && count >= ENOUGH);
    assert!(covered.is_empty(), "no seed reached {:?}", covered.keys());
}

#[test]
fn a_seed_takes_the_same_course_every_time() {
    for seed in 0..20 {
        let [first, second] = [(); 2].map(|()| simulate(seed, true).trace.unwrap());
        let difference = first.iter().zip(&second).find(|(first, second)| first != second);
        assert_eq!((difference, first.len()), (None, second.len()), "SAMOVAR_SEEDS={seed}");
    }
}
