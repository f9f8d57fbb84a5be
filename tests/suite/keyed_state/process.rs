//! `process`: state, backends, errors and checkpoints.

use std::collections::{BTreeMap, HashMap};

use samovar::step::StepConfig;
use samovar::steps::{Compute, Keyed, Process, map, process};
use samovar::{CheckpointMode, StateBackend};
use serde::{Deserialize, Serialize};

use super::support::*;
use crate::recovery::support::{
    Ledger, Tripwire, assert_rescales, assert_resumes, crash, in_memory, on_demand,
};

#[derive(Default, Serialize, Deserialize)]
struct History {
    total: i64,
    numbers: Vec<i64>,
    by_digit: BTreeMap<i64, usize>,
}

impl History {
    fn add(&mut self, n: i64) -> String {
        self.total += n;
        self.numbers.push(n);
        *self.by_digit.entry(n % 10).or_default() += 1;
        format!("{} {:?} {:?}", self.total, self.numbers, self.by_digit)
    }
}

/// Every seventh event clears its key.
fn histories() -> Process<String, History, String> {
    process(
        |event: &Event| event.key.clone().unwrap_or_else(|| (event.n % 50).to_string()),
        |event, key: &mut Keyed<String, History, String>| {
            let line = key.state().add(event.n);
            key.emit(line);
            if event.n % 7 == 0 {
                key.clear();
            }
            Ok(())
        },
    )
}

#[tokio::test]
async fn value_list_and_map_state_are_kept_for_each_key() {
    let events = Events::new(2000, 400);
    let mut model: HashMap<String, History> = HashMap::new();
    let line = |(event, _): (Event, i64)| {
        let key = event.key.unwrap_or_else(|| (event.n % 50).to_string());
        let line = model.entry(key.clone()).or_default().add(event.n);
        if event.n % 7 == 0 {
            model.remove(&key);
        }
        line
    };
    let expected: Vec<String> = events.all().into_iter().map(line).collect();
    for memory in MEMORIES {
        let job = || events.start(memory).step("histories", histories());
        assert_eq!(rows::<String>(&job()).await, expected);
        assert_eq!(sorted(rows::<String>(&job().copies(3)).await), sorted(expected.clone()));
    }
}

#[tokio::test]
async fn only_the_embedded_backend_needs_the_disk() {
    let start = || Events::new(2000, 400).start(TINY_MEMORY);
    assert_spills(start().step("histories", histories())).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    let in_memory = start().step("histories", histories().backend(StateBackend::Memory));
    assert_eq!(rows::<String>(&in_memory.spill_folder(file.path())).await.len(), 2000);
}

#[tokio::test]
async fn records_and_batches_of_one_key_reach_the_same_copy() {
    let count = process(
        |n: &i64| n % 50,
        |_, key: &mut Keyed<i64, i64, i64>| {
            *key.state() += 1;
            if *key.state() == 20 {
                key.emit(*key.key());
            }
            Ok(())
        },
    );
    let job = numbers(500)
        .step("batches", Compute::new().field("value", "n"))
        .step("only", samovar::steps::Select::keep(["value"]))
        .step("records", map(|n: i64| n))
        .from(["numbers"])
        .step("count", count)
        .from(["only", "records"])
        .copies(3);
    assert_eq!(sorted(rows::<i64>(&job).await), Vec::from_iter(0..50));
}

fn refuses_threes() -> impl StepConfig {
    process(
        |_: &i64| (),
        |n, key: &mut Keyed<(), (), i64>| {
            key.emit(n);
            if n % 3 == 0 { Err(format!("{n} is unlucky").into()) } else { Ok(()) }
        },
    )
}

#[tokio::test]
async fn a_failing_row_goes_to_errors_or_fails_the_run() {
    let job = || numbers(7).step("rule", refuses_threes());
    let error = failure(&job()).await;
    assert_eq!((error.step(), error.message()), (Some("rule"), "3 is unlucky"));

    let rejects = job().step("rejects", samovar::steps::Select::keep(["n"])).from(["rule.errors"]);
    assert_eq!(rows::<i64>(&rejects).await, [3, 6]);
    let rest = rejects.step("rest", map(|n: i64| n)).from(["rule"]);
    assert_eq!(rows::<i64>(&rest).await, [1, 2, 4, 5, 7]);
}

#[tokio::test]
async fn integers_that_do_not_fit_are_rejected_one_by_one() {
    let job = numbers(257).step("bytes", map(|n: u8| n));
    let job = job.step("rejects", samovar::steps::Select::keep(["n"])).from(["bytes.errors"]);
    assert_eq!(rows::<i64>(&job).await, [256, 257]);
}

#[tokio::test(start_paused = true)]
async fn state_resumes_and_rescales() {
    for memory in MEMORIES {
        let build = |wire, copies| {
            let start = Events::new(1500, 300).start(memory).step("wire", wire);
            start.step("histories", histories()).copies(copies)
        };
        assert_resumes(700, |wire| build(wire, 1)).await;
        assert_rescales(700, build).await;
    }
}

/// The last checkpoint then holds a log with changes, removals and compactions behind it.
#[tokio::test(start_paused = true)]
async fn state_resumes_after_many_checkpoints() {
    for memory in MEMORIES {
        let build = |early, late, ledger: &Ledger| {
            let start =
                Events::new(3000, 150).start(memory).step("early", early).step("late", late);
            start.step("histories", histories()).step("ledger", ledger.sink())
        };
        let (straight, ledger, storage) = (Ledger::default(), Ledger::default(), in_memory());
        build(Tripwire::none(), Tripwire::none(), &straight).run().await.unwrap();

        let checkpoints = || on_demand(&storage, CheckpointMode::Aligned);
        let often = checkpoints().every(std::time::Duration::from_millis(3));
        let late = Tripwire::after(2000);
        crash(build(Tripwire::after(0), late.clone(), &ledger), &late, often).await;
        let again = build(Tripwire::none(), Tripwire::none(), &ledger).checkpoints(checkpoints());
        again.run().await.unwrap();
        assert_eq!(ledger.rows(), straight.rows());
    }
}
