//! Steps, data and shorthands that the engine's tests share.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::TryStreamExt;
use proptest::test_runner::{Config, RngSeed};
use samovar::step::StepConfig;
use samovar::steps::{Generate, custom, for_each};
use samovar::{
    Context, Error, Flow, Input, Outcome, Output, Record, Report, Result, Row, Step, StepStatus,
    Transformation,
};

/// A memory limit that a few thousand rows exceed.
pub const TINY_MEMORY: usize = 1024;

/// A step `numbers` whose field `n` counts from 1 to `count`.
pub fn numbers(count: u64) -> Transformation {
    Transformation::new("test").step("numbers", Generate::new(count))
}

/// Like [`numbers`], without an end, in small batches.
pub fn endless() -> Transformation {
    Transformation::new("test").batch_size(16).step("numbers", Generate::endless())
}

/// Turns a hang into a failure.
pub async fn finishes<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), work).await.expect("it hangs")
}

/// On a paused clock, returns once every task is waiting.
pub async fn until_idle() {
    tokio::time::sleep(Duration::from_secs(1)).await;
}

/// The last step's field names and then its rows, each joined by commas.
pub async fn table(transformation: &Transformation) -> Vec<String> {
    let (schema, batches) = transformation.batches().await.unwrap();
    let batches: Vec<_> = finishes(batches.try_collect()).await.unwrap();
    let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    let line = |row: Row| row.into_iter().map(|it| it.to_string()).collect::<Vec<_>>().join(",");
    [names.join(",")].into_iter().chain(batches.iter().flat_map(Row::all).map(line)).collect()
}

/// The last step's rows.
pub async fn rows<T: Record>(transformation: &Transformation) -> Vec<T> {
    finishes(transformation.collect()).await.unwrap()
}

/// The error of a run that must fail.
pub async fn failure(transformation: &Transformation) -> Error {
    finishes(transformation.run()).await.expect_err("the run should fail")
}

/// Shows that a run needs the disk, by giving it a file in place of a spill folder.
pub async fn assert_spills(transformation: Transformation) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let blocked = transformation.spill_folder(file.path());
    let (_, batches) = blocked.batches().await.unwrap();
    let error = batches.try_collect::<Vec<_>>().await.expect_err("it did not spill");
    assert_mentions(&error, &file.path().display().to_string());
}

#[track_caller]
pub fn assert_mentions(error: &Error, words: &str) {
    assert!(error.to_string().contains(words), "`{words}` is not in: {error}");
}

pub fn sorted<T: Ord>(mut values: Vec<T>) -> Vec<T> {
    values.sort();
    values
}

/// The status of each step copy.
pub fn statuses(report: &Report) -> Vec<StepStatus> {
    report.steps.iter().map(|step| step.status).collect()
}

/// The same cases every time, and no regression files.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    }
}

/// Runs `work` on a runtime with this many worker threads; with none, on the current thread.
pub fn block_on<T>(workers: usize, work: impl Future<Output = T>) -> T {
    let mut builder = match workers {
        0 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    builder.worker_threads(workers.max(1)).enable_time().build().unwrap().block_on(work)
}

/// A list that steps and listeners add to, and that the test reads.
pub struct Journal<T>(Arc<Mutex<Vec<T>>>);

impl<T> Clone for Journal<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Clone> Journal<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn add(&self, entry: impl Into<T>) {
        self.0.lock().unwrap().push(entry.into());
    }

    pub fn entries(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

impl<T: Record + Clone> Journal<T> {
    /// A step that adds its rows.
    pub fn sink(&self) -> impl StepConfig + use<T> {
        let journal = self.clone();
        for_each(move |row: T| journal.add(row))
    }
}

/// What a [`Probe`] does in one of its methods.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    None,
    FailsIn(&'static str),
    PanicsIn(&'static str),
    HangsIn(&'static str),
}

/// Passes rows on and notes its life as `init`, `rows`, `commit` and `dispose <outcome>`.
pub struct Probe {
    calls: Journal<String>,
    fault: Fault,
    has_had_rows: bool,
}

/// A [`Probe`] that counts as a writer, and its calls.
pub fn probe(fault: Fault) -> (impl StepConfig, Journal<String>) {
    let calls = Journal::new();
    let journal = calls.clone();
    (custom(move || Probe { calls: calls.clone(), fault, has_had_rows: false }), journal)
}

impl Probe {
    async fn call(&mut self, entry: &str) -> Result<()> {
        self.calls.add(entry);
        match self.fault {
            Fault::FailsIn(method) if entry.starts_with(method) => Err(Error::new("broken")),
            Fault::PanicsIn(method) if entry.starts_with(method) => panic!("broken"),
            Fault::HangsIn(method) if entry.starts_with(method) => std::future::pending().await,
            _ => Ok(()),
        }
    }
}

impl Step for Probe {
    async fn init(&mut self, _: &mut Context) -> Result<()> {
        self.call("init").await
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(batch) = input.get_batch() else { return Ok(Flow::NeedInput) };
        if !std::mem::replace(&mut self.has_had_rows, true) {
            self.call("rows").await?;
        }
        output.put_batch(batch)?;
        Ok(Flow::NeedInput)
    }

    async fn commit(&mut self, _: samovar::CheckpointId) -> Result<()> {
        self.call("commit").await
    }

    async fn dispose(&mut self, outcome: &Outcome) -> Result<()> {
        self.call(match outcome {
            Outcome::Succeeded => "dispose succeeded",
            Outcome::Cancelled => "dispose cancelled",
            _ => "dispose failed",
        })
        .await
    }
}
