//! The engine under load, without files: throughput, latency, start-up and many runs at once.
//!
//! ```sh
//! cargo bench --bench load                 # everything
//! cargo bench --bench load -- throughput   # one group
//! cargo test --bench load                  # each case once, unmeasured
//! ```
//!
//! Runs are driven from a task, as in a service, and the allocator is the system's.

use std::fmt;
use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::measurement::WallTime;
use criterion::{
    BenchmarkGroup, BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group,
    criterion_main,
};
use samovar::Transformation;
use samovar::step::StepConfig;
use samovar::steps::{Compute, Generate, channel, from_iter, map};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use tokio_stream::StreamExt;

/// What each step of a [`Pipeline`] is. Both add one to an integer.
#[derive(Clone, Copy)]
enum Work {
    /// A SQL expression over Arrow batches.
    Compute,
    /// A closure over typed values.
    Map,
}

/// Equal steps in a row.
#[derive(Clone, Copy)]
struct Pipeline {
    work: Work,
    is_chained: bool,
    steps: u64,
}

impl Pipeline {
    fn all(work: Work) -> impl Iterator<Item = Self> {
        [true, false]
            .into_iter()
            .flat_map(move |is_chained| [1, 10, 100].map(|steps| Self { work, is_chained, steps }))
    }

    /// `source` gives one integer field, named `value`.
    fn fed_by(self, source: impl StepConfig) -> Transformation {
        let start = Transformation::new("load").chaining(self.is_chained).step("source", source);
        (1..=self.steps).fold(start, |pipeline, step| match self.work {
            Work::Compute => {
                pipeline.step(step.to_string(), Compute::new().field("value", "value + 1"))
            }
            Work::Map => pipeline.step(step.to_string(), map(|value: i64| value + 1)),
        })
    }

    /// The source gives rows in the form that the steps take, so no conversion is measured.
    fn over(self, rows: u64) -> Transformation {
        match self.work {
            Work::Compute => self.fed_by(Generate::new(rows).field("value")),
            Work::Map => self.fed_by(from_iter(0..rows as i64)),
        }
    }

    /// Runs it to its end, and checks that every row came through.
    async fn run(self, rows: u64) {
        let report = self.over(rows).run().await.unwrap();
        assert_eq!(report.counters(&self.steps.to_string()).written, rows);
    }

    /// The time for `rows` rows to go in and come out, one at a time, once it is running.
    async fn round_trips(self, rows: u64) -> Duration {
        let (feed, source) = channel::<i64>(1);
        let mut results = self.fed_by(source).stream::<i64>().await.unwrap();
        let mut round_trip = async || {
            feed.send(0).await.unwrap();
            assert_eq!(results.try_next().await.unwrap(), Some(self.steps as i64));
        };
        round_trip().await;

        let start = Instant::now();
        for _ in 0..rows {
            round_trip().await;
        }
        let took = start.elapsed();

        feed.finish();
        results.run().wait_until_finished().await.unwrap();
        took
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let work = match self.work {
            Work::Compute => "compute",
            Work::Map => "map",
        };
        let layout = if self.is_chained { "chained" } else { "unchained" };
        write!(f, "{work}/{layout}/{}", self.steps)
    }
}

/// Rows a second, start-up included. The longest pipelines get fewer rows, to keep them short.
fn throughput(criterion: &mut Criterion) {
    let (runtime, mut group) = (Runtime::new().unwrap(), group(criterion, "throughput"));
    for pipeline in Pipeline::all(Work::Compute).chain(Pipeline::all(Work::Map)) {
        let rows = 100_000_000 / pipeline.steps.max(10);
        group.throughput(Throughput::Elements(rows));
        group.bench_function(BenchmarkId::from_parameter(pipeline), |bencher| {
            bencher.iter(|| in_task(&runtime, pipeline.run(black_box(rows))));
        });
    }
}

/// One row from a sender to a stream, through an otherwise idle run.
fn latency(criterion: &mut Criterion) {
    let (runtime, mut group) = (Runtime::new().unwrap(), group(criterion, "latency"));
    for pipeline in Pipeline::all(Work::Compute).chain(Pipeline::all(Work::Map)) {
        group.bench_function(BenchmarkId::from_parameter(pipeline), |bencher| {
            bencher.iter_custom(|rows| in_task(&runtime, pipeline.round_trips(rows)));
        });
    }
}

/// All that a run costs besides its rows: to declare, bind, initialise, start and dispose it.
fn start_up(criterion: &mut Criterion) {
    let (runtime, mut group) = (Runtime::new().unwrap(), group(criterion, "start_up"));
    for pipeline in Pipeline::all(Work::Compute) {
        group.bench_function(BenchmarkId::from_parameter(pipeline), |bencher| {
            bencher.iter(|| in_task(&runtime, pipeline.run(0)));
        });
    }
}

/// Runs a second, when this many small ones start together on one runtime.
fn runs_at_once(criterion: &mut Criterion) {
    const ROWS: u64 = 10_000;
    let pipeline = Pipeline { work: Work::Compute, is_chained: true, steps: 10 };
    let (runtime, mut group) = (Runtime::new().unwrap(), group(criterion, "runs_at_once"));
    for runs in [1, 10, 100, 1000] {
        let run_all = move || async move {
            JoinSet::from_iter((0..runs).map(|_| pipeline.run(ROWS))).join_all().await;
        };
        group.throughput(Throughput::Elements(runs));
        group.bench_function(BenchmarkId::from_parameter(runs), |bencher| {
            bencher.iter(|| in_task(&runtime, run_all()));
        });
    }
}

/// At 3.5 seconds a case, the 34 cases take two minutes.
fn group<'a>(criterion: &'a mut Criterion, name: &str) -> BenchmarkGroup<'a, WallTime> {
    let mut group = criterion.benchmark_group(name);
    group
        .sampling_mode(SamplingMode::Flat)
        .sample_size(10)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(3));
    group
}

/// On the thread that blocks, each wake-up would cost a switch of threads.
fn in_task<T: Send + 'static>(
    runtime: &Runtime,
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    runtime.block_on(runtime.spawn(work)).unwrap()
}

criterion_group!(load, throughput, latency, start_up, runs_at_once);
criterion_main!(load);
