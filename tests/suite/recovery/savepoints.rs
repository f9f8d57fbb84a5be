//! Savepoints, and restoring into a transformation that has been edited.

use std::time::Duration;

use samovar::CheckpointMode::{Aligned, Unaligned};
use samovar::steps::{Compute, Filter, Generate, Sequence, Sort, Throttle, Unique};
use samovar::{Checkpoints, Status, Storage, Transformation};

use super::support::{Ledger, in_memory, on_demand};

const ROWS: usize = 1000;

fn source() -> Transformation {
    let numbers =
        Transformation::new("edited").batch_size(10).step("numbers", Generate::new(ROWS as u64));
    numbers.step("keyed", Compute::new().field("key", "n % 600")).step("slow", Throttle::new(100.0))
}

fn original(ledger: &Ledger) -> Transformation {
    source().step("first", Unique::new(["key"])).step("ledger", ledger.sink())
}

fn first_rows(count: usize) -> Vec<String> {
    (1..=count).map(|n| format!("{n},{}", n % 600)).collect()
}

/// Stops it after about 300 rows.
async fn suspend(transformation: Transformation) -> Storage {
    let run =
        transformation.checkpoints(on_demand(&in_memory(), Unaligned)).execute().await.unwrap();
    tokio::time::sleep(Duration::from_secs(3)).await;
    let savepoint = in_memory();
    run.stop_with_savepoint(savepoint.clone()).await.unwrap();
    assert_eq!(run.wait_until_finished().await.unwrap().status, Status::Suspended);
    savepoint
}

fn from(savepoint: &Storage) -> Checkpoints {
    on_demand(&in_memory(), Aligned).start_from(savepoint.clone())
}

#[tokio::test(start_paused = true)]
async fn a_stop_commits_what_came_before_it_and_is_no_end_of_input() {
    let (ledger, sorted) = (Ledger::default(), Ledger::default());
    let both = || {
        original(&ledger)
            .step("sorted", Sort::new(["n"]))
            .from(["first"])
            .step("late", sorted.sink())
    };
    let savepoint = suspend(both()).await;
    assert!((290..=310).contains(&ledger.rows().len()));
    assert_eq!(sorted.rows().len(), 0);
    both().checkpoints(from(&savepoint)).run().await.unwrap();
    assert_eq!((ledger.rows(), sorted.rows()), (first_rows(600), first_rows(600)));
}

#[tokio::test(start_paused = true)]
async fn a_drain_finishes_the_run() {
    let (ledger, savepoint) = (Ledger::default(), in_memory());
    let sorting = source().step("sorted", Sort::new(["n"])).step("ledger", ledger.sink());
    let run =
        sorting.clone().checkpoints(on_demand(&in_memory(), Aligned)).execute().await.unwrap();
    tokio::time::sleep(Duration::from_secs(3)).await;
    run.drain_with_savepoint(savepoint.clone()).await.unwrap();
    let report = run.wait_until_finished().await.unwrap();
    assert_eq!(report.status, Status::Finished);
    assert_eq!(ledger.rows(), first_rows(report.counters("numbers").written as usize));
    let error = sorting.checkpoints(from(&savepoint)).run().await.unwrap_err();
    assert!(error.message().contains("its run had finished"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_savepoint_outlives_its_run_and_is_never_overwritten() {
    let (ledger, savepoint) = (Ledger::default(), in_memory());
    let run = original(&ledger)
        .checkpoints(on_demand(&in_memory(), Aligned).keep(1))
        .execute()
        .await
        .unwrap();
    tokio::time::sleep(Duration::from_secs(3)).await;
    run.savepoint(savepoint.clone()).await.unwrap();
    let refused = run.stop_with_savepoint(savepoint.clone()).await.unwrap_err();
    assert!(refused.message().ends_with("holds a savepoint already"), "{refused}");
    assert_eq!(run.wait_until_finished().await.unwrap().status, Status::Finished);

    let report = original(&ledger).checkpoints(from(&savepoint)).run().await.unwrap();
    assert!(report.counters("numbers").written < 700);
    assert_eq!(ledger.rows(), first_rows(600));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_started_from_a_savepoint_resumes_from_its_own_checkpoints() {
    let ledger = Ledger::default();
    let (savepoint, storage) = (suspend(original(&ledger)).await, in_memory());
    let starting_from = |savepoint: &Storage| {
        original(&ledger).checkpoints(on_demand(&storage, Aligned).start_from(savepoint.clone()))
    };
    let run = starting_from(&savepoint).execute().await.unwrap();
    tokio::time::sleep(Duration::from_secs(4)).await;
    run.stop_with_savepoint(in_memory()).await.unwrap();

    let unrelated = suspend(original(&Ledger::default())).await;
    let error = starting_from(&unrelated).run().await.unwrap_err();
    assert!(error.message().contains("do not come from"), "{error}");
    assert!(starting_from(&savepoint).run().await.unwrap().counters("numbers").written < 350);
    assert_eq!(ledger.rows(), first_rows(600));
}

#[tokio::test(start_paused = true)]
async fn steps_can_be_added_and_chained_otherwise() {
    let ledger = Ledger::default();
    let savepoint = suspend(original(&ledger)).await;
    let edited = source()
        .chaining(false)
        .step("first", Unique::new(["key"]))
        .step("fewer", Filter::new("n <= 500"))
        .step("ledger", ledger.sink())
        .step("new", Sequence::new("line"))
        .from(["keyed"]);
    edited.checkpoints(from(&savepoint)).run().await.unwrap();
    assert_eq!(ledger.rows(), first_rows(500));
}

#[tokio::test(start_paused = true)]
async fn state_that_matches_no_step_is_an_error_unless_waived() {
    let edits = [
        ("renamed", "key", "has state for a step `first`"),
        ("first", "n", "it is now `unique by n`"),
    ];
    for (name, key, problem) in edits {
        let ledger = Ledger::default();
        let savepoint = suspend(original(&ledger)).await;
        let edited = source().step(name, Unique::new([key])).step("ledger", ledger.sink());
        let error = edited.clone().checkpoints(from(&savepoint)).run().await.unwrap_err();
        assert!(error.message().contains(problem), "{error}");
        edited.checkpoints(from(&savepoint).discard_unmatched_state()).run().await.unwrap();
        assert!(ledger.rows().len() > 850, "the keys before the savepoint are forgotten");
    }
}

#[tokio::test(start_paused = true)]
async fn a_finished_step_cannot_be_given_a_new_source() {
    let beside = |sources: &[&str]| {
        let with_sources =
            sources.iter().fold(source(), |it, name| it.step(name, Generate::new(3)));
        with_sources.step("small", Sort::new(["n"])).from(sources.to_vec())
    };
    let savepoint = suspend(beside(&["old"])).await;
    let error = beside(&["old", "new"]).checkpoints(from(&savepoint)).run().await.unwrap_err();
    assert_eq!(error.step(), Some("small"));
}
