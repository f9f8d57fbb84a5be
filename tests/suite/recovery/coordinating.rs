//! When checkpoints are taken, given up and committed, and how a run is restarted.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use samovar::CheckpointMode::{Aligned, AtLeastOnce, Unaligned};
use samovar::steps::{
    Filter, Generate, Lookup, Rows, Throttle, custom, from_iter, from_position, try_map,
};
use samovar::{
    CheckpointId, CheckpointMode, Checkpoints, Error, ErrorKind, Flow, Input, Output, Result, Run,
    Step, Transformation,
};
use tokio::time::{Instant, sleep};

use super::support::{Ledger, Tripwire, assert_resumes, crash, in_memory, on_demand};

const SECOND: Duration = Duration::from_secs(1);

fn numbers(count: i64) -> Vec<String> {
    (1..=count).map(|n| n.to_string()).collect()
}

/// A second for each hundred rows, behind a channel.
fn slowly(rows: u64, ledger: &Ledger) -> Transformation {
    Transformation::new("slowly")
        .batch_size(100)
        .chaining(false)
        .step("numbers", Generate::new(rows))
        .step("all", Filter::new("true"))
        .step("slow", Throttle::new(100.0))
        .step("ledger", ledger.sink())
}

#[tokio::test(start_paused = true)]
async fn a_run_shorter_than_the_interval_commits_at_its_final_checkpoint() {
    let (ledger, storage) = (Ledger::default(), in_memory());
    let report =
        slowly(300, &ledger).checkpoints(on_demand(&storage, Aligned)).run().await.unwrap();
    assert_eq!(ledger.rows(), numbers(300));
    assert_eq!(report.checkpoints.unwrap().completed, 1);
    assert!(storage.list().await.unwrap().remove(0).unwrap().is_final);
}

#[tokio::test(start_paused = true)]
async fn checkpoints_go_on_when_a_source_has_finished() {
    let storage = in_memory();
    let run = Transformation::new("looked up")
        .batch_size(10)
        .step("table", Rows::new().row([("n", 1.into()), ("name", "one".into())]))
        .step("numbers", Generate::endless())
        .step("slow", Throttle::new(1000.0))
        .step("named", Lookup::new("table").key("n"))
        .checkpoints(Checkpoints::new(storage.clone()).every(SECOND).keep(1));
    let run = run.execute().await.unwrap();
    sleep(SECOND * 10).await;
    assert!(run.report().checkpoints.unwrap().completed >= 9);
    run.checkpoint().await.unwrap();
    let latest = storage.list().await.unwrap().pop().unwrap().unwrap();
    assert!(latest.steps["table"].is_finished && !latest.steps["numbers"].is_finished);
}

/// In the paused clock's time, which counts only the throttle's waits.
async fn time_a_checkpoint(run: &Run) -> Duration {
    let start = Instant::now();
    run.checkpoint().await.unwrap();
    start.elapsed()
}

#[tokio::test(start_paused = true)]
async fn an_unaligned_barrier_overtakes_the_rows_before_a_slow_step() {
    for (mode, chaining) in
        [(Aligned, false), (Unaligned, false), (Aligned, true), (Unaligned, true)]
    {
        let slow = slowly(1_000_000, &Ledger::default()).chaining(chaining);
        let run = slow.checkpoints(on_demand(&in_memory(), mode)).execute().await.unwrap();
        sleep(SECOND * 5 / 2).await;
        let waited = time_a_checkpoint(&run).await;
        assert_eq!(waited < SECOND / 10, mode == Unaligned, "{mode:?} took {waited:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn unaligned_checkpoints_do_not_lift_back_pressure() {
    for chaining in [false, true] {
        let slow = slowly(1_000_000, &Ledger::default()).chaining(chaining);
        let run =
            slow.checkpoints(Checkpoints::new(in_memory()).mode(Unaligned).every(SECOND / 10));
        let run = run.execute().await.unwrap();
        sleep(SECOND * 30).await;
        let report = run.report();
        assert!(report.checkpoints.as_ref().unwrap().completed > 250);
        let ahead = report.counters("numbers").written - report.counters("ledger").read;
        assert!(ahead <= 4000, "{ahead} rows have piled up");
    }
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_that_times_out_is_given_up_and_loses_nothing() {
    let ledger = Ledger::default();
    let impatient = Checkpoints::new(in_memory()).every(SECOND).timeout(SECOND);
    let report = slowly(3000, &ledger)
        .checkpoints(impatient.clone().tolerate_failures(100))
        .run()
        .await
        .unwrap();
    assert!(report.checkpoints.unwrap().failed > 3);
    assert_eq!(ledger.rows(), numbers(3000));

    let error = slowly(3000, &ledger).checkpoints(impatient.fresh()).run().await.unwrap_err();
    assert!(error.message().starts_with("too many checkpoints in a row have failed"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_pause_fails_no_run() {
    let ledger = Ledger::default();
    let checkpoints = Checkpoints::new(in_memory()).mode(Unaligned).every(SECOND).timeout(SECOND);
    let run =
        slowly(500, &ledger).checkpoints(checkpoints.tolerate_failures(0)).execute().await.unwrap();
    run.pause();
    sleep(SECOND * 60).await;
    run.resume();
    run.wait_until_finished().await.unwrap();
    assert_eq!(ledger.rows(), numbers(500));
}

/// Fails at its first commit, which comes before that of any step after it.
struct FailsToCommit(Arc<AtomicU32>);

impl Step for FailsToCommit {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        input.get_batch().map_or(Ok(()), |rows| output.put_batch(rows))?;
        Ok(Flow::NeedInput)
    }

    async fn commit(&mut self, _: CheckpointId) -> Result<()> {
        if self.0.fetch_add(1, SeqCst) == 0 { Err(Error::new("the power failed")) } else { Ok(()) }
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_between_the_final_checkpoint_and_its_commit_is_made_good() {
    let (ledger, commits) = (Ledger::default(), Arc::new(AtomicU32::new(0)));
    let transformation = Transformation::new("unlucky")
        .step("numbers", Generate::new(50))
        .step("unlucky", custom(move || FailsToCommit(Arc::clone(&commits))).resumable())
        .step("ledger", ledger.sink())
        .checkpoints(on_demand(&in_memory(), Aligned));
    transformation.run().await.unwrap_err();
    assert_eq!(ledger.rows().len(), 0);
    let report = transformation.run().await.unwrap();
    assert_eq!((ledger.rows(), report.counters("numbers").written), (numbers(50), 0));
}

/// Fails the first `failures` times that it meets row 250.
fn flaky(failures: u32, restarts: u32, ledger: &Ledger) -> Transformation {
    let met = AtomicU32::new(0);
    let flake = move |n: i64| {
        if n == 250 && met.fetch_add(1, SeqCst) < failures { Err("flaked") } else { Ok(n) }
    };
    let checkpoints = Checkpoints::new(in_memory()).mode(Unaligned).every(SECOND);
    Transformation::new("flaky")
        .step("numbers", Generate::new(300))
        .step("slow", Throttle::new(100.0))
        .step("flaky", try_map(flake))
        .step("ledger", ledger.sink())
        .checkpoints(checkpoints.restarts(restarts, SECOND * 100))
}

#[tokio::test(start_paused = true)]
async fn a_failed_run_restarts_from_its_checkpoint_with_growing_waits() {
    let (ledger, start, ends) = (Ledger::default(), Instant::now(), Arc::new(AtomicU32::new(0)));
    let counted = Arc::clone(&ends);
    let report = flaky(3, 3, &ledger)
        .on_finished(move |_| _ = counted.fetch_add(1, SeqCst))
        .run()
        .await
        .unwrap();
    assert_eq!(ledger.rows(), numbers(300));
    assert_eq!((report.checkpoints.as_ref().unwrap().restarts, ends.load(SeqCst)), (3, 1));
    assert!(report.counters("ledger").read < 150);
    assert_eq!(start.elapsed().as_secs() / 100, 1 + 2 + 4);
}

#[tokio::test(start_paused = true)]
async fn restarts_have_a_limit_and_can_be_cancelled() {
    let error = flaky(3, 2, &Ledger::default()).run().await.unwrap_err();
    assert_eq!((error.step(), error.message()), (Some("flaky"), "flaked"));

    let error = flaky(0, 1, &Ledger::default()).collect::<i64>().await.unwrap_err();
    assert!(error.message().contains("cannot have restarts"), "{error}");

    let run = flaky(3, 3, &Ledger::default()).execute().await.unwrap();
    sleep(SECOND * 50).await;
    run.kill_all_no_wait();
    assert_eq!(run.wait_until_finished().await.unwrap_err().message(), "flaked");
    assert_eq!(run.report().checkpoints.unwrap().restarts, 0);
}

#[tokio::test(start_paused = true)]
async fn at_least_once_loses_nothing() {
    let (ledger, storage, wire) = (Ledger::default(), in_memory(), Tripwire::after(500));
    let merged = |wire| {
        let numbers = Transformation::new("merged")
            .batch_size(10)
            .step("numbers", Generate::new(2000))
            .copies(3);
        numbers.step("wire", wire).step("ledger", ledger.sink())
    };
    let options = |mode: CheckpointMode| on_demand(&storage, mode);
    crash(merged(wire.clone()), &wire, options(AtLeastOnce)).await;
    merged(Tripwire::none()).checkpoints(options(AtLeastOnce)).run().await.unwrap();
    let mut seen: Vec<i64> = ledger.rows().iter().map(|row| row.parse().unwrap()).collect();
    seen.sort_unstable();
    seen.dedup();
    assert_eq!(seen, Vec::from_iter(1..=2000));
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_can_be_opened_at_a_position_resumes() {
    let squares = |read: u64| tokio_stream::iter((read..1000).map(|n| Ok::<_, Error>(n * n)));
    assert_resumes(100, |wire| {
        Transformation::new("squares")
            .batch_size(7)
            .step("squares", from_position(squares))
            .step("wire", wire)
    })
    .await;
}

#[tokio::test]
async fn a_step_that_cannot_resume_is_refused_before_the_run() {
    let undeclared = custom(|| FailsToCommit(Arc::default()));
    let refused = [
        Transformation::new("once").step("it", from_iter([1, 2])),
        Transformation::new("undeclared").step("numbers", Generate::new(1)).step("it", undeclared),
    ];
    for transformation in refused {
        let error =
            transformation.checkpoints(Checkpoints::new(in_memory())).run().await.unwrap_err();
        assert_eq!((error.kind(), error.step()), (ErrorKind::Invalid, Some("it")));
        assert!(
            error.message().starts_with("it cannot resume from a checkpoint, because"),
            "{error}"
        );
    }
}
