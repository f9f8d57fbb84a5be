//! Faults that seeds have found, each in its smallest form. A seed's course changes with the engine.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use samovar::step::{Binder, Bound, Snapshot, StepConfig};
use samovar::steps::{Append, Generate, Sort, TimeUnit, Window, custom};
use samovar::{
    CancellationToken, CheckpointMode, Checkpoints, Context, Error, ErrorKind, Flow, Input, Output,
    Result, Status, Step, Time, Transformation, Type, async_trait,
};
use tokio::time::{Instant, sleep};

use crate::storage::{Fate, Message, Unreliable};

const SECOND: Duration = Duration::from_secs(1);

/// Loses these messages, once each and in this order. The start of a name is enough.
fn losing(messages: &'static [Message]) -> Unreliable {
    let left = Mutex::new(messages.iter().peekable());
    Unreliable::new(move |(verb, name, leg)| {
        let is_next = |it: &&Message| (it.0, it.2) == (verb, leg) && name.starts_with(it.1);
        Fate { delay: None, is_lost: left.lock().unwrap().next_if(is_next).is_some() }
    })
}

fn on_demand(storage: &Unreliable) -> Checkpoints {
    Checkpoints::new(storage.storage()).every(Duration::MAX).keep(1)
}

/// Asks for three checkpoints, each with new rows, and lets the run finish with none.
async fn checkpoint_a_sort(storage: &Unreliable) {
    let run = Transformation::new("sorting")
        .step("numbers", Generate::new(5).every("1s"))
        .step("sorted", Sort::new(["n"]))
        .checkpoints(on_demand(storage))
        .execute()
        .await
        .unwrap();
    for _ in 0..3 {
        sleep(SECOND).await;
        _ = run.checkpoint().await;
    }
    run.wait_until_finished().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_manifest_that_only_seemed_to_fail_does_not_outlive_its_data() {
    let storage = losing(&[("put", "checkpoint", "answer"), ("delete", "checkpoint", "request")]);
    checkpoint_a_sort(&storage).await;
    assert_eq!(storage.damage().await.map(|it| it.to_string()), None);
    assert_eq!(storage.litter(1).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_removal_that_only_seemed_to_fail_does_not_hold_up_the_later_ones() {
    let storage = losing(&[("delete", "checkpoint", "answer")]);
    checkpoint_a_sort(&storage).await;
    assert_eq!(storage.litter(1).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_data_file_that_could_not_be_removed_is_tried_again() {
    let storage = losing(&[("delete", "data", "request")]);
    checkpoint_a_sort(&storage).await;
    assert_eq!(storage.litter(1).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_restarted_for_its_finished_mark_still_writes_it() {
    let storage = losing(&[("put", "finished", "request")]);
    let numbers = Transformation::new("marked")
        .step("numbers", Generate::new(1))
        .checkpoints(on_demand(&storage).restarts(1, SECOND));
    assert_eq!(numbers.run().await.unwrap().checkpoints.unwrap().restarts, 1);
    assert!(numbers.run().await.unwrap_err().message().contains("has finished"));
}

/// Fails at its first turn. Once it has, binding it cancels the token and never ends.
struct CancelsItsRestart(CancellationToken, &'static AtomicUsize);

struct Fails(&'static AtomicUsize);

#[async_trait]
impl StepConfig for CancelsItsRestart {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let Self(ref token, failures) = *self;
        if failures.load(SeqCst) > 0 {
            token.cancel();
            std::future::pending::<()>().await;
        }
        Ok(Bound::new(binder.input()).stage(move || Fails(failures)).resumable())
    }
}

impl Step for Fails {
    async fn process_row(&mut self, _: &mut Input, _: &mut Output) -> Result<Flow> {
        self.0.fetch_add(1, SeqCst);
        Err(Error::new("broken"))
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_cancelled_while_it_restarts_ends_as_cancelled() {
    static FAILURES: AtomicUsize = AtomicUsize::new(0);
    let token = CancellationToken::new();
    let run = Transformation::new("cancelled")
        .step("numbers", Generate::new(1))
        .step("fails", CancelsItsRestart(token.clone(), &FAILURES))
        .checkpoints(on_demand(&losing(&[])).restarts(1, SECOND))
        .cancelled_by(token)
        .execute()
        .await
        .unwrap();
    assert_eq!(run.wait_until_finished().await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(run.report().status, Status::Cancelled);
}

/// Each of two copies has one time, and only announces it as its watermark. One that `goes_on` from
/// there puts both.
struct Times {
    left: Vec<i64>,
    goes_on: bool,
}

impl Step for Times {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.left = match self.goes_on {
            true => context.restored().all::<Vec<i64>>()?.concat(),
            false => vec![[100, 0][context.copy()]],
        };
        self.left.sort_unstable();
        Ok(())
    }

    async fn process_row(&mut self, _: &mut Input, output: &mut Output) -> Result<Flow> {
        if !self.goes_on {
            return output.put_watermark(Time::from_millis(self.left[0])).map(|()| Flow::Wait);
        }
        self.left.drain(..).try_for_each(|time| output.put_row([time.into()]))?;
        Ok(Flow::Done)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put(&self.left)
    }
}

#[tokio::test(start_paused = true)]
async fn rows_that_reach_another_copy_after_a_rescale_upstream_are_not_late() {
    let storage = losing(&[]);
    let windows = |source_copies: u64, goes_on| {
        let times = custom(move || Times { left: Vec::new(), goes_on });
        let window = Window::tumbling("10ms").time("time").unit(TimeUnit::Milliseconds);
        Transformation::new("rescaled")
            .step("times", times.source().adds("time", Type::Integer).resumable())
            .copies(source_copies)
            .step("between", custom(|| Checks).pure().resumable())
            .copies(2)
            .step("windows", window.aggregate("rows", "count(*)"))
            .checkpoints(on_demand(&storage))
    };
    let run = windows(2, false).execute().await.unwrap();
    sleep(SECOND).await;
    run.stop_with_savepoint(losing(&[]).storage()).await.unwrap();
    let report = windows(1, true).run().await.unwrap();
    assert_eq!(report.counters("windows").written, 2);
}

/// Passes rows on, and fails at one that is behind the watermark.
struct Checks;

impl Step for Checks {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let watermark = input.watermark();
        let Some(row) = input.get_row() else { return Ok(Flow::NeedInput) };
        if Time::from_millis(row.get("time")?) < watermark {
            return Err(Error::new("a row is late"));
        }
        output.put_row(row).map(|()| Flow::Continue)
    }
}

/// Puts a row and then a later watermark: after its first snapshot, or at once if it `goes_on`.
struct AfterTheBarrier {
    is_due: bool,
    goes_on: bool,
}

impl Step for AfterTheBarrier {
    async fn process_row(&mut self, _: &mut Input, output: &mut Output) -> Result<Flow> {
        if std::mem::take(&mut self.is_due) || self.goes_on {
            output.put_row([0.into()])?;
            output.put_watermark(Time::from_millis(100))?;
        }
        Ok(if self.goes_on { Flow::Done } else { Flow::Sleep(Instant::now() + SECOND) })
    }

    async fn snapshot(&mut self, _: &mut Snapshot) -> Result<()> {
        self.is_due = true;
        Ok(())
    }
}

/// Drops its rows, and holds a barrier up.
struct SlowToSave;

impl Step for SlowToSave {
    async fn process_row(&mut self, input: &mut Input, _: &mut Output) -> Result<Flow> {
        input.get_batch();
        Ok(Flow::NeedInput)
    }

    async fn snapshot(&mut self, _: &mut Snapshot) -> Result<()> {
        sleep(SECOND * 5).await;
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn at_least_once_saves_no_watermark_that_came_after_the_barrier() {
    let storage = losing(&[]);
    let appending = |goes_on| {
        let times = custom(move || AfterTheBarrier { is_due: false, goes_on });
        Transformation::new("appending")
            .chaining(false)
            .step("times", times.source().adds("time", Type::Integer).resumable())
            .step("slow", custom(|| SlowToSave).pure().resumable())
            .step("both", Append::new(["slow", "times"]))
            .step("checked", custom(|| Checks).pure().resumable())
            .checkpoints(on_demand(&storage).mode(CheckpointMode::AtLeastOnce))
    };
    let run = appending(false).execute().await.unwrap();
    run.checkpoint().await.unwrap();
    run.kill_all_no_wait();
    run.wait_until_finished().await.unwrap_err();
    assert_eq!(appending(true).run().await.unwrap().counters("checked").read, 2);
}

/// A source without rows that takes its time, so that a barrier comes together with its end.
struct SlowToEnd;

impl Step for SlowToEnd {
    async fn process_row(&mut self, _: &mut Input, _: &mut Output) -> Result<Flow> {
        sleep(SECOND * 5).await;
        Ok(Flow::Done)
    }
}

#[tokio::test(start_paused = true)]
async fn a_stretch_that_is_saved_between_the_end_of_its_input_and_its_own_resumes() {
    let stretched = Transformation::new("stretched")
        .step("times", custom(|| SlowToEnd).source().adds("time", Type::Integer).resumable())
        .step("first", custom(|| Checks).concurrent())
        .step("second", custom(|| Checks).concurrent())
        .checkpoints(on_demand(&losing(&[])));
    let run = stretched.execute().await.unwrap();
    sleep(SECOND).await;
    run.stop_with_savepoint(losing(&[]).storage()).await.unwrap();
    assert_eq!(run.report().status, Status::Suspended);
    assert_eq!(stretched.run().await.unwrap().status, Status::Finished);
}
