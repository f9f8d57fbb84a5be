//! Folders of parts across checkpoints and crashes.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use samovar::CheckpointMode::{Aligned, Unaligned};
use samovar::step::{Snapshot, StepConfig};
use samovar::steps::{Compute, Parts, Throttle, custom};
use samovar::{Checkpoints, Context, Flow, Input, Output, Result, Run, Step, Transformation};
use tokio::sync::Semaphore;

use super::file_sink::{ROWS, csv, dying_at_the_end, numbers, staged};
use super::support::*;

fn parts_in(folder: &Path) -> Vec<PathBuf> {
    let pattern = folder.join("**/part-*.csv");
    glob::glob(&pattern.to_string_lossy()).unwrap().map(Result::unwrap).collect()
}

/// The first field of every row that can be seen, sorted.
fn visible(folder: &Path) -> Vec<u64> {
    let mut numbers = Vec::new();
    for part in parts_in(folder) {
        let text = fs::read_to_string(part).unwrap();
        let first = |line: &str| line.split(',').next().unwrap().parse::<u64>().unwrap();
        numbers.extend(text.lines().skip(1).map(first));
    }
    numbers.sort_unstable();
    numbers
}

#[track_caller]
fn assert_each_row_once(folder: &Path) {
    assert!(visible(folder).into_iter().eq(1..=ROWS));
    assert!(staged(folder).is_empty());
}

/// With paused time, this returns when the run has nothing left to do.
async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

pub async fn kill(run: Run) {
    run.kill_all_no_wait();
    run.wait_until_finished().await.unwrap_err();
}

/// A source of the numbers up to `ROWS`, shared between its copies. The first copy stops at
/// `pause`, without ending.
pub fn pausing_at(pause: u64) -> Transformation {
    struct Count {
        next: u64,
        stride: u64,
        pause: u64,
    }

    impl Step for Count {
        async fn init(&mut self, context: &mut Context) -> Result<()> {
            self.next = context.restored().get()?.unwrap_or(context.copy() as u64 + 1);
            self.stride = context.copies() as u64;
            self.pause = if context.copy() == 0 { self.pause } else { u64::MAX };
            Ok(())
        }

        async fn process_row(&mut self, _: &mut Input, output: &mut Output) -> Result<Flow> {
            match self.next {
                next if next > ROWS => return Ok(Flow::Done),
                next if next > self.pause => return Ok(Flow::Wait),
                next => output.put_row([samovar::Value::Integer(next as i64)])?,
            }
            self.next += self.stride;
            Ok(Flow::Continue)
        }

        async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
            to.put(&self.next)
        }
    }

    let count = custom(move || Count { next: 0, stride: 0, pause });
    Transformation::new("parts")
        .step("n", count.source().adds("n", samovar::Type::Integer).resumable())
}

async fn started(transformation: Transformation, checkpoints: Checkpoints) -> Run {
    let run = transformation.checkpoints(checkpoints).execute().await.unwrap();
    settle().await;
    run
}

#[tokio::test(start_paused = true)]
async fn parts_resume_with_any_number_of_copies() {
    for (mode, copies) in EXACTLY_ONCE.into_iter().flat_map(|it| [(it, [1, 1, 1]), (it, [2, 3, 1])])
    {
        let (folder, storage) = (tempfile::tempdir().unwrap(), in_memory());
        let build = |wire: &Tripwire, copies: u64| {
            let parts = csv(folder.path()).parts(Parts::new().size(500).by(["key"]));
            let keyed = numbers(wire).step("key", Compute::new().field("key", "n % 2"));
            keyed.step("parts", parts).copies(copies)
        };
        for copies in &copies[..2] {
            let wire = Tripwire::after(700);
            crash(build(&wire, *copies), &wire, on_demand(&storage, mode)).await;
        }
        let last = build(&Tripwire::none(), copies[2]).checkpoints(on_demand(&storage, mode));
        last.run().await.unwrap();
        assert_each_row_once(folder.path());
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_part_appears_at_the_next_checkpoint_though_no_rows_come() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), in_memory());
    let build = || pausing_at(3).step("parts", csv(folder.path()).parts(Parts::new()));
    // The part's age carries over the crash.
    for expected in [vec![], vec![1, 2, 3]] {
        let run = started(build(), on_demand(&storage, Aligned)).await;
        tokio::time::advance(Duration::from_secs(40)).await;
        assert!(visible(folder.path()).is_empty());
        run.checkpoint().await.unwrap();
        settle().await;
        assert_eq!(visible(folder.path()), expected);
        kill(run).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_part_stays_open_across_more_checkpoints_than_are_kept() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), in_memory());
    let build = |pause| pausing_at(pause).step("parts", csv(folder.path()).parts(Parts::new()));
    let run = started(build(100), on_demand(&storage, Aligned).keep(1)).await;
    for _ in 0..4 {
        run.checkpoint().await.unwrap();
    }
    kill(run).await;
    build(ROWS).checkpoints(on_demand(&storage, Aligned)).run().await.unwrap();
    assert_each_row_once(folder.path());
    assert_eq!(parts_in(folder.path()).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn one_copy_finishes_before_a_crash_and_another_after() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), in_memory());
    let parts = || csv(folder.path()).parts(Parts::new());
    let build = |pause| pausing_at(pause).copies(2).step("parts", parts()).copies(2);
    let run = started(build(100), on_demand(&storage, Aligned)).await;
    run.checkpoint().await.unwrap();
    settle().await;
    kill(run).await;
    assert!(visible(folder.path()).into_iter().eq((2..=ROWS).step_by(2)));
    build(ROWS).checkpoints(on_demand(&storage, Aligned)).run().await.unwrap();
    assert_each_row_once(folder.path());
}

#[tokio::test]
async fn a_commit_can_be_repeated_but_a_lost_part_is_an_error() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), in_memory());
    let run = async |dies| {
        let parts = csv(folder.path()).parts(Parts::new().size(5000));
        let all = dying_at_the_end(numbers(&Tripwire::none()), dies).step("parts", parts);
        all.checkpoints(on_demand(&storage, Aligned)).run().await
    };
    run(true).await.unwrap_err();
    assert!(visible(folder.path()).is_empty());
    let (part, aside) = (staged(folder.path()).remove(0), folder.path().join("aside"));
    fs::rename(&part, &aside).unwrap();
    assert!(run(false).await.unwrap_err().message().contains("it is missing"));
    fs::rename(&aside, &part).unwrap();

    // This start commits the checkpoint's parts, and ends before it has taken another.
    let parts = csv(folder.path()).parts(Parts::new().size(5000));
    let again = dying_at_the_end(numbers(&Tripwire::none()), false).step("parts", parts);
    kill(again.checkpoints(on_demand(&storage, Aligned)).execute().await.unwrap()).await;
    assert_each_row_once(folder.path());
    run(false).await.unwrap();
    assert_each_row_once(folder.path());
}

/// Passes rows on. Its first copy takes no snapshot while there is no permit.
fn stubborn(permits: &Arc<Semaphore>) -> impl StepConfig {
    struct Stubborn {
        permits: Arc<Semaphore>,
        copy: usize,
    }

    impl Step for Stubborn {
        async fn init(&mut self, context: &mut Context) -> Result<()> {
            self.copy = context.copy();
            Ok(())
        }

        async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
            input.get_batch().map_or(Ok(()), |rows| output.put_batch(rows))?;
            Ok(Flow::NeedInput)
        }

        fn can_snapshot(&self) -> bool {
            self.copy > 0 || self.permits.available_permits() > 0
        }
    }

    let permits = Arc::clone(permits);
    custom(move || Stubborn { permits: Arc::clone(&permits), copy: 0 }).resumable()
}

#[tokio::test(start_paused = true)]
async fn an_aborted_checkpoint_shows_nothing_and_the_next_shows_its_parts() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), in_memory());
    let permits = Arc::new(Semaphore::new(0));
    let build = |pause| {
        pausing_at(pause)
            .step("parts", csv(folder.path()).parts(Parts::new().size(1)))
            .step("stubborn", stubborn(&permits))
    };
    let run = started(build(3), on_demand(&storage, Aligned)).await;
    run.checkpoint().await.unwrap_err();
    settle().await;
    assert!(visible(folder.path()).is_empty());
    kill(run).await;

    let run = started(build(3), on_demand(&storage, Aligned)).await;
    run.checkpoint().await.unwrap_err();
    permits.add_permits(1);
    run.checkpoint().await.unwrap();
    settle().await;
    assert_eq!(visible(folder.path()), [1, 2, 3]);
    kill(run).await;
    build(ROWS).checkpoints(on_demand(&storage, Aligned)).run().await.unwrap();
    assert_each_row_once(folder.path());
}

#[tokio::test(start_paused = true)]
async fn a_first_checkpoint_that_only_one_copy_has_saved_counts_for_nothing() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), in_memory());
    let permits = Arc::new(Semaphore::new(0));
    let build = |pause| {
        (pausing_at(pause).copies(2).step("stubborn", stubborn(&permits)).copies(2))
            .step("parts", csv(folder.path()).parts(Parts::new()))
            .copies(2)
    };
    let run = started(build(100), on_demand(&storage, Aligned)).await;
    run.checkpoint().await.unwrap_err();
    kill(run).await;
    assert_eq!(staged(folder.path()).len(), 1, "the part that the second copy has saved");
    assert!(visible(folder.path()).is_empty());

    permits.add_permits(1);
    let report = build(ROWS).checkpoints(on_demand(&storage, Aligned)).run().await.unwrap();
    assert_eq!(report.counters("n").written, ROWS);
    assert_each_row_once(folder.path());
}

#[tokio::test(start_paused = true)]
async fn parts_of_an_unaligned_checkpoint_that_failed_are_committed_once() {
    for is_followed_by_another in [false, true] {
        let (folder, storage) = (tempfile::tempdir().unwrap(), in_memory());
        let (permits, second) = (Arc::new(Semaphore::new(1)), Duration::from_secs(1));
        let held_back = (numbers(&Tripwire::none()).chaining(false))
            .step("parts", csv(folder.path()).parts(Parts::new().size(100)))
            .step("slow", Throttle::new(100.0))
            .step("stubborn", stubborn(&permits))
            .checkpoints(on_demand(&storage, Unaligned).timeout(second));
        let run = held_back.execute().await.unwrap();
        for succeeds in [true, false].into_iter().chain(is_followed_by_another.then_some(true)) {
            tokio::time::sleep(second * 2).await;
            let _refusal = permits.try_acquire_many(u32::from(!succeeds)).unwrap();
            assert_eq!(run.checkpoint().await.is_ok(), succeeds);
        }
        kill(run).await;
        assert!(held_back.run().await.unwrap().counters("numbers").written < ROWS);
        assert_each_row_once(folder.path());
    }
}
