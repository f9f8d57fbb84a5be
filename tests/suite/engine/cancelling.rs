//! Cancelling, stopping safely and pausing.

use futures::StreamExt;
use samovar::steps::{GroupBy, Sort, channel, from_stream};
use samovar::{CancellationToken, ErrorKind, Status, StepStatus, Transformation};

use super::support::*;

/// A source that gives one row and then keeps the run waiting.
fn quiet() -> Transformation {
    let one_row = futures::stream::iter([1]).chain(futures::stream::pending());
    Transformation::new("quiet").step("source", from_stream(one_row))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn killing_a_busy_run_cancels_it_and_blames_no_step() {
    for _ in 0..20 {
        let busy = endless().step("a", probe(Fault::None).0).copies(3).chaining(false);
        let mut rows = busy.step("b", probe(Fault::None).0).stream::<i64>().await.unwrap();
        rows.next().await.unwrap().unwrap();
        rows.run().kill_all_no_wait();

        let error = finishes(rows.run().wait_until_finished()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Cancelled, "{error}");
        assert_eq!(statuses(&rows.run().report()), [StepStatus::Stopped; 6]);
    }
}

#[tokio::test(start_paused = true)]
async fn killing_an_idle_run_disposes_without_committing() {
    for chaining in [true, false] {
        let (step, calls) = probe(Fault::None);
        let run = quiet().step("probe", step).chaining(chaining).execute().await.unwrap();
        until_idle().await;
        run.kill_all_no_wait();

        assert_eq!(run.wait_until_finished().await.unwrap_err().kind(), ErrorKind::Cancelled);
        assert_eq!(run.report().status, Status::Cancelled);
        assert_eq!(calls.entries(), ["init", "rows", "dispose cancelled"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_parent_token_interrupts_a_step_that_hangs() {
    for method in ["init", "rows"] {
        let ((step, calls), token) = (probe(Fault::HangsIn(method)), CancellationToken::new());
        let stuck = numbers(3).step("stuck", step).cancelled_by(token.clone());
        let cancel = async {
            until_idle().await;
            token.cancel();
        };
        let (error, ()) = tokio::join!(failure(&stuck), cancel);

        assert_eq!(error.kind(), ErrorKind::Cancelled);
        assert!(calls.entries().ends_with(&[method.into(), "dispose cancelled".into()]));
    }
}

#[tokio::test]
async fn a_failure_does_not_cancel_the_parent_token() {
    let token = CancellationToken::new();
    failure(&numbers(3).step("bad", probe(Fault::FailsIn("rows")).0).cancelled_by(token.clone()))
        .await;
    assert!(!token.is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_cancelled_before_its_start_stays_cancelled() {
    let token = CancellationToken::new();
    let prepared = numbers(3).cancelled_by(token.clone()).prepare_execution().await.unwrap();
    token.cancel();
    until_idle().await;
    let run = prepared.start();

    assert_eq!(run.wait_until_finished().await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(run.report().status, Status::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_cancels_and_cleans_up() {
    let (step, calls) = probe(Fault::None);
    let run = quiet().step("probe", step).execute().await.unwrap();
    drop(run.clone());
    until_idle().await;
    assert_eq!(calls.entries(), ["init", "rows"]);

    drop(run);
    until_idle().await;
    assert_eq!(calls.entries(), ["init", "rows", "dispose cancelled"]);
}

#[tokio::test(start_paused = true)]
async fn dropping_a_prepared_run_disposes_its_steps() {
    let (step, calls) = probe(Fault::None);
    drop(numbers(3).step("probe", step).prepare_execution().await.unwrap());
    until_idle().await;
    assert_eq!(calls.entries(), ["init", "dispose cancelled"]);
}

#[tokio::test]
async fn a_safe_stop_drains_every_row_that_was_read_and_commits() {
    for chaining in [true, false] {
        let (step, calls) = probe(Fault::None);
        let mut rows = endless().step("probe", step).chaining(chaining).stream().await.unwrap();
        let mut seen: Vec<i64> = vec![rows.next().await.unwrap().unwrap()];
        rows.run().safe_stop();
        while let Some(n) = finishes(rows.next()).await {
            seen.push(n.unwrap());
        }

        let made = rows.run().report().counters("numbers").written as i64;
        assert_eq!(seen, Vec::from_iter(1..=made));
        assert_eq!(calls.entries(), ["init", "rows", "commit", "dispose succeeded"]);
    }
}

#[tokio::test]
async fn a_safe_stop_flushes_what_was_sent_through_blocking_steps() {
    let (feed, source) = channel::<i64>(8);
    let total = GroupBy::all().aggregate("total", "sum(value)");
    let fed = Transformation::new("fed").step("fed", source).step("sorted", Sort::new(["value"]));
    let mut totals = fed.step("total", total).stream::<i64>().await.unwrap();
    for value in 1..=4 {
        feed.send(value).await.unwrap();
    }
    totals.run().safe_stop();

    assert_eq!(finishes(totals.next()).await.unwrap().unwrap(), 10);
    assert!(feed.send(5).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn no_row_moves_during_a_pause() {
    let ((feed, source), seen) = (channel::<i64>(8), Journal::<i64>::new());
    let fed = Transformation::new("fed").step("fed", source).step("seen", seen.sink());
    let run = fed.execute().await.unwrap();
    feed.send(1).await.unwrap();
    until_idle().await;

    run.pause();
    until_idle().await;
    feed.send(2).await.unwrap();
    feed.finish();
    until_idle().await;
    assert_eq!((run.report().status, seen.entries()), (Status::Paused, vec![1]));

    run.resume();
    finishes(run.wait_until_finished()).await.unwrap();
    assert_eq!(seen.entries(), [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_paused_run_can_be_stopped_or_killed() {
    for (end, status) in [
        (samovar::Run::safe_stop as fn(&_), Status::Finished),
        (samovar::Run::kill_all_no_wait, Status::Cancelled),
    ] {
        let run = endless().step("probe", probe(Fault::None).0).copies(2).execute().await.unwrap();
        run.pause();
        until_idle().await;
        end(&run);
        let _ = finishes(run.wait_until_finished()).await;
        assert_eq!(run.report().status, status);
    }
}
