//! Which entries run, and how a job ends.

use std::sync::Arc;
use std::time::Duration;

use samovar::job::entries::{Abort, Condition, Log, Run, Variables, Wait};
use samovar::job::{Context, Entry};
use samovar::steps::Generate;
use samovar::{CancellationToken, ErrorKind, Job, Result, Status, Transformation, async_trait};
use tokio::sync::Barrier;

use super::Trace;
use crate::files::assert_says;

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test]
async fn a_failing_entry_takes_the_failure_hop() {
    let trace = Trace::default();
    let report = Job::new("job")
        .entry("load", trace.failing("load", 1))
        .on_failure(["mend"])
        .entry("publish", trace.note("publish"))
        .ends()
        .entry("mend", trace.note("mend"))
        .run()
        .await
        .unwrap();
    assert_eq!(trace.text(), "load mend");
    assert_eq!((report.status, report.entry("load").unwrap().failures), (Status::Finished, 1));
}

#[tokio::test]
async fn a_failure_that_is_not_handled_fails_the_job_though_later_branches_succeed() {
    let trace = Trace::default();
    let job = Job::new("job")
        .entry("start", trace.note("start"))
        .on_success(["first", "second"])
        .entry("first", trace.failing("first", 1))
        .entry("never", trace.note("never"))
        .ends()
        .entry("second", trace.note("second"));
    let error = job.run().await.unwrap_err();
    assert_eq!((error.kind(), error.entries()), (ErrorKind::Failed, &["first".to_owned()][..]));
    assert_eq!(trace.text(), "start first second");
}

#[tokio::test]
async fn a_handler_can_keep_the_error_and_a_last_condition_must_be_true() {
    let job = Job::new("job").entry("load", Trace::default().failing("load", 1)).always(["say"]);
    let error = job.entry("say", Log::new("over")).keep_errors().run().await.unwrap_err();
    assert_says(error, &["entry `load`: not yet"]);
    let error = Job::new("job").entry("any", Condition::new("rows > 0")).run().await.unwrap_err();
    assert_says(error, &["entry `any`: it did not succeed"]);
}

#[tokio::test]
async fn a_loop_ends_by_its_condition() {
    let trace = Trace::default();
    Job::new("job")
        .set_var("page", 0)
        .entry("next", Variables::new().compute("page", "${page} + 1"))
        .entry("fetch", trace.note("${page}"))
        .entry("is last", Condition::new("${page} = 3"))
        .on_failure(["next"])
        .run()
        .await
        .unwrap();
    assert_eq!(trace.text(), "1 2 3");
}

/// Ends only when another has started.
struct Meet(Arc<Barrier>);

#[async_trait]
impl Entry for Meet {
    async fn run(&self, _: &mut Context) -> Result<bool> {
        self.0.wait().await;
        Ok(true)
    }
}

#[tokio::test]
async fn parallel_branches_run_together_and_a_join_waits_for_all() {
    for (failures, expected) in [(0, "start slow joined"), (1, "start slow")] {
        let (trace, barrier) = (Trace::default(), Arc::new(Barrier::new(2)));
        let job = Job::new("job")
            .entry("start", trace.note("start"))
            .on_success(["left", "right"])
            .parallel()
            .entry("left", Meet(Arc::clone(&barrier)))
            .on_success(["joined"])
            .entry("right", Meet(barrier))
            .entry("slow", trace.failing("slow", failures))
            .entry("joined", trace.note("joined"))
            .join();
        assert_eq!(job.run().await.is_ok(), failures == 0);
        assert_eq!(trace.text(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn an_abort_cancels_the_other_branches() {
    let trace = Trace::default();
    let job = Job::new("job")
        .entry("start", trace.note("start"))
        .on_success(["wait", "abort"])
        .parallel()
        .entry("wait", Wait::new("1h"))
        .always(["never"])
        .entry("abort", Abort::new("enough"))
        .entry("never", trace.note("never"));
    assert_says(job.run().await.unwrap_err(), &["entry `abort`: enough"]);
    assert_eq!(trace.text(), "start");
}

#[tokio::test(start_paused = true)]
async fn retries_wait_longer_each_time_and_then_give_up() {
    let trace = Trace::default();
    let job = |entry| Job::new("job").entry("flaky", entry).retries(3, SECOND);
    let report = job(trace.failing("a", 3)).run().await.unwrap();
    assert_eq!(report.elapsed.as_secs(), 1 + 2 + 4);
    assert!(job(trace.failing("b", 4)).run().await.is_err());
    assert_eq!(trace.text(), "a a a a b b b b");
}

fn endless() -> Transformation {
    Transformation::new("endless").step("numbers", Generate::endless())
}

#[tokio::test]
async fn a_transformation_that_times_out_has_ended_before_the_job_goes_on() {
    let (trace, seen) = (Trace::default(), Trace::default());
    let shared = seen.clone();
    let child =
        endless().on_finished(move |it| shared.0.lock().unwrap().push(format!("{:?}", it.status)));
    Job::new("job")
        .entry("slow", Run::transformation(child))
        .timeout("200ms")
        .on_failure(["late"])
        .ends()
        .entry("late", seen.note("late"))
        .entry("last", trace.note("last"))
        .run()
        .await
        .unwrap();
    assert_eq!((&*seen.text(), &*trace.text()), ("Cancelled late", "last"));
}

struct Cancel(CancellationToken);

#[async_trait]
impl Entry for Cancel {
    async fn run(&self, _: &mut Context) -> Result<bool> {
        self.0.cancel();
        Ok(true)
    }
}

#[tokio::test]
async fn a_cancelled_job_follows_no_hop() {
    let (trace, token) = (Trace::default(), CancellationToken::new());
    let inner = Job::new("inner").entry("endless", Run::transformation(endless()));
    let job = Job::new("job")
        .entry("start", Log::new("starting"))
        .on_success(["inner", "cancel"])
        .parallel()
        .entry("inner", Run::job(inner))
        .always(["never"])
        .entry("cancel", Cancel(token.clone()))
        .entry("never", trace.note("never"))
        .cancelled_by(token);
    assert_eq!(job.run().await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(trace.text(), "");
}

#[tokio::test]
async fn mistakes_are_found_together_with_their_lines() {
    let yaml = "entries:
  - log: hello
    on_failure: mend
  - condition: rowz > 0
";
    let error = Job::parse(yaml).unwrap().run().await.unwrap_err();
    assert_says(error, &["YAML:3:17: entry `log`: there is no entry `mend`", "YAML:4:", "rowz"]);
    assert_says(Job::parse("entries: [wiat: 1s]").unwrap_err(), &["did you mean `wait`?"]);
}
