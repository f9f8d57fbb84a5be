//! Init, the row loop, commit and dispose, when all goes well and when it does not.

use std::sync::Arc;

use samovar::steps::{Filter, custom, map};
use samovar::{Context, ErrorKind, Flow, Input, Output, Result, Status, Step, StepStatus};
use tokio::sync::Barrier;

use super::support::*;

#[tokio::test]
async fn a_writer_is_initialised_fed_committed_and_disposed() {
    let (step, calls) = probe(Fault::None);
    let report = numbers(3).step("probe", step).run().await.unwrap();

    assert_eq!(calls.entries(), ["init", "rows", "commit", "dispose succeeded"]);
    assert_eq!(report.status, Status::Finished);
    assert_eq!(statuses(&report), [StepStatus::Finished; 2]);
}

#[tokio::test(start_paused = true)]
async fn all_copies_of_all_steps_initialise_at_once() {
    struct Meet(Arc<Barrier>);
    impl Step for Meet {
        async fn init(&mut self, _: &mut Context) -> Result<()> {
            self.0.wait().await;
            Ok(())
        }
        async fn process_row(&mut self, input: &mut Input, _: &mut Output) -> Result<Flow> {
            input.get_batch();
            Ok(Flow::NeedInput)
        }
    }
    let barrier = Arc::new(Barrier::new(5));
    let meet = || {
        let barrier = Arc::clone(&barrier);
        custom(move || Meet(Arc::clone(&barrier)))
    };
    let meeting = numbers(3).step("a", meet()).step("b", meet()).step("c", meet()).copies(3);

    assert_eq!(finishes(meeting.run()).await.unwrap().status, Status::Finished);
}

#[tokio::test(start_paused = true)]
async fn no_row_moves_until_a_prepared_run_is_started() {
    let (step, calls) = probe(Fault::None);
    let prepared = numbers(3).step("probe", step).prepare_execution().await.unwrap();
    until_idle().await;
    assert_eq!(calls.entries(), ["init"]);

    let report = prepared.start().wait_until_finished().await.unwrap();
    assert_eq!(report.counters("probe").read, 3);
}

#[tokio::test]
async fn when_one_init_fails_all_are_disposed_and_no_row_moves() {
    for fault in [Fault::FailsIn("init"), Fault::PanicsIn("init")] {
        let ((bad, bad_calls), (good, good_calls)) = (probe(fault), probe(Fault::None));
        let reports = Journal::<samovar::Report>::new();
        let journal = reports.clone();
        let transformation = numbers(3).step("good", good).step("bad", bad);
        let error = failure(&transformation.on_finished(move |it| journal.add(it.clone()))).await;

        assert_eq!((error.kind(), error.step()), (ErrorKind::Init, Some("bad")));
        assert_eq!(bad_calls.entries(), ["init", "dispose failed"]);
        assert_eq!(good_calls.entries(), ["init", "dispose failed"]);
        let report = &reports.entries()[0];
        assert_eq!(statuses(report), [StepStatus::Halted, StepStatus::Halted, StepStatus::Failed]);
        assert_eq!(report.counters("numbers").written, 0);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn an_error_or_a_panic_stops_every_step_and_blames_only_its_own() {
    for fault in [Fault::FailsIn("rows"), Fault::PanicsIn("rows")] {
        for chaining in [true, false] {
            let (before, before_calls) = probe(Fault::None);
            let (bad, bad_calls) = probe(fault);
            let (after, after_calls) = probe(Fault::None);
            let steps = endless().step("before", before).step("bad", bad).step("after", after);
            let run = steps.chaining(chaining).execute().await.unwrap();
            let error = finishes(run.wait_until_finished()).await.unwrap_err();

            assert_eq!((error.kind(), error.step()), (ErrorKind::Failed, Some("bad")));
            assert_mentions(&error, "broken");
            assert_eq!(before_calls.entries(), ["init", "rows", "dispose failed"]);
            assert_eq!(bad_calls.entries(), ["init", "rows", "dispose failed"]);
            assert_eq!(after_calls.entries(), ["init", "dispose failed"]);
            use StepStatus::{Failed, Stopped};
            assert_eq!(statuses(&run.report()), [Stopped, Stopped, Failed, Stopped]);
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn a_panic_in_a_closure_fails_the_run() {
    let panics = map(|n: i64| if n == 5000 { panic!("too large") } else { n });
    let error = failure(&endless().step("kept", Filter::new("n > 0")).step("bad", panics)).await;

    assert_eq!((error.step(), error.message()), (Some("bad"), "panicked: too large"));
}

#[tokio::test]
async fn a_writer_that_has_ended_does_not_commit_if_a_later_step_fails() {
    let (writer, calls) = probe(Fault::None);
    let transformation = numbers(3)
        .step("writer", writer)
        .step("sorted", samovar::steps::Sort::new(["n"]))
        .step("bad", probe(Fault::FailsIn("rows")).0);

    assert_eq!(failure(&transformation.chaining(false)).await.step(), Some("bad"));
    assert_eq!(calls.entries(), ["init", "rows", "dispose failed"]);
}

#[tokio::test]
async fn a_failed_commit_fails_the_run_and_later_writers_roll_back() {
    let ((bad, bad_calls), (later, calls)) = (probe(Fault::FailsIn("commit")), probe(Fault::None));
    let error = failure(&numbers(3).step("bad", bad).step("later", later)).await;

    assert_eq!(error.step(), Some("bad"));
    assert_eq!(bad_calls.entries(), ["init", "rows", "commit", "dispose failed"]);
    assert_eq!(calls.entries(), ["init", "rows", "dispose failed"]);
}

#[tokio::test]
async fn a_failed_dispose_fails_the_run_and_the_others_are_still_disposed() {
    for fault in [Fault::FailsIn("dispose"), Fault::PanicsIn("dispose")] {
        let ((bad, bad_calls), (good, good_calls)) = (probe(fault), probe(Fault::None));
        let error = failure(&numbers(3).step("bad", bad).step("good", good)).await;

        assert_eq!(error.step(), Some("bad"));
        assert_eq!(bad_calls.entries(), ["init", "rows", "commit", "dispose succeeded"]);
        assert_eq!(good_calls.entries(), bad_calls.entries());
    }
}

#[tokio::test]
async fn any_number_of_waiters_return_whether_early_or_late() {
    let run = endless().execute().await.unwrap();
    let wait = || {
        let run = run.clone();
        tokio::spawn(async move { run.wait_until_finished().await.unwrap().status })
    };
    let mut waiters: Vec<_> = (0..20).map(|_| wait()).collect();
    tokio::task::yield_now().await;
    run.safe_stop();
    run.wait_until_finished().await.unwrap();
    waiters.extend((0..20).map(|_| wait()));

    let seen = finishes(futures::future::try_join_all(waiters)).await.unwrap();
    assert_eq!(seen, [Status::Finished; 40]);
}

#[tokio::test]
async fn runs_leave_no_task_behind_however_they_end() {
    let metrics = tokio::runtime::Handle::current().metrics();
    for round in 0..30 {
        let fault = [Fault::None, Fault::FailsIn("rows"), Fault::PanicsIn("init")][round % 3];
        let result = numbers(10).step("probe", probe(fault).0).copies(3).run().await;
        assert_eq!(result.is_ok(), round % 3 == 0);
    }
    assert_eq!(metrics.num_alive_tasks(), 0);
}
