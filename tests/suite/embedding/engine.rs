//! Runs that share an engine.

use std::time::Duration;

use futures::FutureExt;
use samovar::steps::{Sort, Throttle, channel, for_each, map};
use samovar::{CancellationToken, Checkpoints, Engine, ErrorKind, Job, Transformation, job};
use tokio::runtime::{Builder, Handle};
use tokio::time::Instant;

use crate::engine::support::{
    Fault, Journal, assert_mentions, endless, numbers, probe, until_idle,
};
use crate::files::Folder;

const MINUTE: Duration = Duration::from_secs(60);

/// It takes a second for each row.
fn slow(rows: u64) -> Transformation {
    numbers(rows).step("slow", Throttle::new(1.0))
}

#[tokio::test(start_paused = true)]
async fn runs_wait_for_room_in_the_order_in_which_they_came() {
    let (engine, ended) = (Engine::new().max_runs(2), Journal::<u64>::new());
    let runs = [10, 30, 5, 2].map(|rows| {
        let ended = ended.clone();
        let slow = slow(rows).engine(&engine).on_finished(move |_| ended.add(rows));
        tokio::spawn(async move { slow.run().await })
    });
    until_idle().await;
    assert_eq!(engine.running(), 2);
    for run in runs {
        run.await.unwrap().unwrap();
    }
    assert_eq!((ended.entries(), engine.running()), (vec![10, 5, 2, 30], 0));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_waits_for_room_can_be_cancelled() {
    let (engine, token) = (Engine::new().max_runs(1), CancellationToken::new());
    let _first = slow(100).engine(&engine).execute().await.unwrap();
    let second = numbers(1).engine(&engine).cancelled_by(token.clone());
    let (result, ()) = tokio::join!(second.run(), until_idle().map(|()| token.cancel()));
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn the_children_of_a_job_need_no_room_of_their_own() {
    let engine = Engine::new().max_runs(1);
    let child = job::entries::Run::transformation(numbers(3).engine(&engine));
    Job::new("parent").entry("child", child).engine(&engine).run().await.unwrap();
    assert_eq!(engine.running(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_lets_runs_finish_and_then_cancels_them() {
    let engine = Engine::new().max_runs(3);
    let ((writer, calls), start) = (probe(Fault::None), Instant::now());
    let short = slow(10).engine(&engine).execute().await.unwrap();
    let long = slow(1000).step("writer", writer).engine(&engine).execute().await.unwrap();
    let job = Job::new("long")
        .entry("child", job::entries::Run::transformation(slow(1000)))
        .engine(&engine);
    let waiting = numbers(1).engine(&engine);
    let shutdown = async {
        let (refused, ()) = tokio::join!(
            until_idle().then(|()| waiting.run()),
            until_idle().then(|()| until_idle()).then(|()| engine.shutdown(MINUTE))
        );
        assert_mentions(&refused.unwrap_err(), "the engine has been shut down");
    };
    let (job, ()) = tokio::join!(job.run(), shutdown);

    assert_eq!((start.elapsed().as_secs(), engine.running()), (62, 0));
    assert_eq!(calls.entries(), ["init", "rows", "dispose cancelled"]);
    assert!(short.wait_until_finished().await.is_ok());
    assert_eq!(long.wait_until_finished().await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(job.unwrap_err().kind(), ErrorKind::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_leaves_a_checkpoint_to_go_on_from() {
    let (folder, seen, engine) = (Folder::new(), Journal::<i64>::new(), Engine::new());
    let checkpoints = Checkpoints::new(folder.path("checkpoints")).every(100 * MINUTE);
    let counted = slow(20).batch_size(1).step("seen", seen.sink()).checkpoints(checkpoints);
    let run = counted.clone().engine(&engine).execute().await.unwrap();
    until_idle().await;
    engine.shutdown(MINUTE).await;
    assert_eq!(run.wait_until_finished().await.unwrap_err().kind(), ErrorKind::Cancelled);

    let report = counted.run().await.unwrap();
    assert!(report.checkpoints.unwrap().restored_from.is_some());
    assert_eq!(seen.entries(), Vec::from_iter(1..=20));
}

#[tokio::test(start_paused = true)]
async fn runs_share_the_memory_and_give_it_back() {
    const LIMIT: usize = 1 << 20;
    let (engine, mut runs) = (Engine::new().memory_limit(LIMIT), Vec::new());
    for _ in 0..8 {
        let (feed, source) = channel::<i64>(50_000);
        let sorted =
            Transformation::new("sort").step("given", source).step("sorted", Sort::new(["value"]));
        let rows = sorted.engine(&engine).stream::<i64>().await.unwrap();
        for value in (0..50_000).rev() {
            feed.send(value).await.unwrap();
        }
        runs.push((feed, rows));
    }
    until_idle().await;
    assert!((1..=LIMIT).contains(&engine.memory_used()), "{}", engine.memory_used());

    for (feed, rows) in runs {
        feed.finish();
        let rows: Vec<i64> = futures::TryStreamExt::try_collect(rows).await.unwrap();
        assert!(rows.into_iter().eq(0..50_000));
    }
    assert_eq!(engine.memory_used(), 0);
}

#[test]
fn a_run_goes_to_the_engines_runtime_from_a_thread_that_has_none() {
    let runtime =
        Builder::new_multi_thread().thread_name("pipelines").enable_time().build().unwrap();
    let engine = Engine::new().runtime(runtime.handle().clone());
    let thread = |_: i64| std::thread::current().name().map(str::to_owned);
    let named = numbers(1).step("thread", map(thread)).engine(&engine);
    let job = Job::new("parent")
        .entry("child", job::entries::Run::transformation(numbers(1)))
        .engine(&engine);
    futures::executor::block_on(async {
        assert_eq!(named.collect::<String>().await.unwrap(), ["pipelines"]);
        job.run().await.unwrap();
        engine.shutdown(MINUTE).await;
    });
}

#[tokio::test(start_paused = true)]
async fn runs_that_fail_panic_or_are_dropped_leave_nothing_behind() {
    let (engine, held) = (Engine::new().max_runs(8), std::sync::Arc::new(()));
    let tasks = || Handle::current().metrics().num_alive_tasks();
    let faults = [
        Fault::None,
        Fault::FailsIn("init"),
        Fault::FailsIn("rows"),
        Fault::PanicsIn("rows"),
        Fault::HangsIn("rows"),
    ];
    for (round, fault) in faults.into_iter().cycle().take(100).enumerate() {
        let kept = std::sync::Arc::clone(&held);
        let keeper = for_each(move |_: i64| assert!(std::sync::Arc::strong_count(&kept) > 1));
        let source = if round % 3 == 0 { endless() } else { numbers(3) };
        let faulty = source.step("probe", probe(fault).0).step("keeper", keeper);
        let Ok(run) = faulty.chaining(round % 2 == 0).engine(&engine).execute().await else {
            continue;
        };
        tokio::task::yield_now().await;
        drop(run);
    }
    until_idle().await;
    assert_eq!((tasks(), engine.running(), std::sync::Arc::strong_count(&held)), (0, 0, 1));
}
