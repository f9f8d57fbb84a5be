//! `samovar run`

use std::io::IsTerminal;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use clap::Args;
use indicatif::ProgressBar;

use super::file::{Loaded, RunFile};
use super::logging::Console;
use super::scale::{ShardOption, SparkOptions, job_on_spark};
use super::serve::{self, Door};
use super::signals::Stops;
use super::{checkpoints, secrets, table};
use crate::definition::Transformation;
use crate::error::{Error, ErrorKind, Result};
use crate::formats::Destination;
use crate::job::{EntryReport, Job, JobListener};
use crate::runtime::{Report, Status};
use crate::server::{Live, Server};
use crate::spark::{self, Cluster};
use crate::step::Purpose;

/// A run that ends sooner shows no progress.
const FIRST_PROGRESS: Duration = Duration::from_millis(300);
const PROGRESS_EVERY: Duration = Duration::from_millis(100);

#[derive(Args)]
#[command(group = clap::ArgGroup::new("entry").args(["token", "hosts"]).multiple(true).requires("monitor"))]
pub(super) struct Options {
    #[command(flatten)]
    file: RunFile,
    /// Write how the run went, however it ends: as a page if FILE ends in .html, and else as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<String>,
    /// How often the report gets a snapshot of the counters
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = humantime::parse_duration)]
    snapshot_every: Duration,
    /// Serve a page that shows and controls the run, for as long as it lasts
    #[arg(long)]
    monitor: bool,
    /// Where the page is served; port 0 is any that is free
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0", requires = "monitor")]
    listen: String,
    #[command(flatten)]
    door: Door,
    #[command(flatten)]
    checkpoints: checkpoints::RunOptions,
    #[command(flatten)]
    spark: SparkOptions,
    #[command(flatten)]
    shard: ShardOption,
}

pub(super) async fn run(mut options: Options, console: &Console) -> Result<()> {
    options.shard.shard.into_iter().for_each(|shard| options.checkpoints.enter(shard));
    let cluster = options.spark.cluster()?;
    if cluster.is_some() && options.reports_as_page() {
        return Err(
            Error::invalid("a run on Spark has no page").help("name a JSON file for `--report`")
        );
    }
    // Opened first, so that a report that cannot be written does not follow a committed run.
    let destination = options
        .report
        .as_deref()
        .map(Destination::create)
        .transpose()
        .map_err(Error::before_start)?;
    let mut loaded = if cluster.is_some() { options.file.load_as_given() } else { options.load() };
    let is_resumable =
        matches!(&loaded, Ok(Loaded::Transformation(it)) if it.settings.checkpoints.is_some());
    // A job's progress is saved after each entry, so SIGTERM only cancels it.
    let stops = Stops::listen(is_resumable)?;
    let live = options.live(loaded.as_mut().ok(), &stops);
    let mut report = None;
    let run = async {
        let cancel = stops.interrupted.clone();
        let loaded = match (loaded?, &live) {
            (loaded, Some(live)) => live.watching(loaded),
            (loaded, None) => loaded.cancelled_by(cancel),
        };
        match (loaded, &cluster) {
            (Loaded::Transformation(it), None) => {
                transformation(it, &options, &stops, console, &mut report).await
            }
            (Loaded::Transformation(it), Some(cluster)) => {
                on_spark(it, cluster, console, &mut report).await
            }
            (Loaded::Job(it), None) => job(it, console, &mut report).await,
            (Loaded::Job(_), Some(_)) => Err(job_on_spark()),
        }
    };
    let result = match &live {
        Some(live) => show(live, run, &options, console).await,
        None => run.await,
    };
    let result = result.and_then(|status| match status {
        Status::Suspended => Err(Error::new("the run was stopped before its end")
            .with_kind(ErrorKind::Cancelled)
            .help("the same command resumes it")),
        _ => Ok(()),
    });
    let Some(destination) = destination else { return result };
    if let Some(live) = live.filter(|_| options.reports_as_page()) {
        return result.and(live.report().and_then(|page| destination.commit(page.into_bytes())));
    }
    let name = options.file.file.file_stem().unwrap_or_default().to_string_lossy();
    let unstarted = || serde_json::to_value(Report::unstarted(&name, result.clone().err()));
    let mut json = report.unwrap_or_else(unstarted).map_err(Error::caused_by)?;
    json["error"] = json["error"].as_str().map(secrets::hidden_in_message).into();
    result.and(destination.commit(format!("{json:#}\n").into_bytes()))
}

impl Options {
    fn load(&self) -> Result<Loaded> {
        let checkpoints = self.checkpoints.checkpoints().map_err(Error::before_start)?;
        let mut loaded = self.shard.apply(self.file.load()?)?;
        if matches!(loaded, Loaded::Job(_)) {
            self.checkpoints.refuse_for_job()?;
        }
        loaded.parts().1.checkpoints = checkpoints;
        Ok(loaded)
    }

    fn reports_as_page(&self) -> bool {
        let name = self.report.as_deref().unwrap_or_default().to_ascii_lowercase();
        name.ends_with(".html") || name.ends_with(".htm")
    }

    /// `None` if no page is wanted.
    fn live(&self, loaded: Option<&mut Loaded>, stops: &Stops) -> Option<Arc<Live>> {
        (self.monitor || self.reports_as_page()).then(|| {
            let every = loaded.and_then(|it| Some(it.parts().1.checkpoints.as_ref()?.interval));
            let (folder, params) = (self.checkpoints.savepoint_folder(), self.file.params());
            let savepoints = Box::new(move |name: &str| checkpoints::storage(&folder.join(name)));
            let (params, cancel) = (params.into_iter().collect(), stops.interrupted.child_token());
            Live::alone(&self.file.file, params, every, cancel, &secrets::SECRETS, savepoints)
        })
    }
}

/// Has `live` follow the run, and serves its page meanwhile if that is wanted.
async fn show(
    live: &Arc<Live>,
    run: impl Future<Output = Result<Status>>,
    options: &Options,
    console: &Console,
) -> Result<Status> {
    let run = async {
        let result = live.follow(run).await;
        live.end(&result);
        result
    };
    if !options.monitor {
        return run.await;
    }
    let served = async {
        let server = Server::of(live, options.door.token(), options.door.hosts.clone())?;
        options.door.open_during(serve::bind(&options.listen).await?, &server, console, run).await
    };
    served.await.inspect_err(|error| live.end(&Err(error.clone())))?
}

/// The report, if the run came far enough to have one.
type Reported = Option<serde_json::Result<serde_json::Value>>;

async fn transformation(
    transformation: Transformation,
    options: &Options,
    stops: &Stops,
    console: &Console,
    reported: &mut Reported,
) -> Result<Status> {
    let last_report = Arc::new(OnceLock::new());
    let keep = Arc::clone(&last_report);
    let mut transformation = transformation.on_finished(move |report| _ = keep.set(report.clone()));
    if options.report.is_some() && !options.reports_as_page() {
        transformation = transformation.snapshot_every(options.snapshot_every);
    }
    let result = watch(&transformation, options, stops, console).await;
    *reported = last_report.get().inspect(|it| console.summary(it)).map(serde_json::to_value);
    result
}

async fn on_spark(
    transformation: Transformation,
    cluster: &Cluster,
    console: &Console,
    reported: &mut Reported,
) -> Result<Status> {
    let progress = |text: String| console.progress.set_message(table::printable(&text));
    let (report, result) = spark::run(&transformation, cluster, &progress).await;
    console.progress.finish_and_clear();
    *reported = report.inspect(|it| console.summary(it)).map(serde_json::to_value);
    result.map(|()| Status::Finished)
}

async fn job(job: Job, console: &Console, reported: &mut Reported) -> Result<Status> {
    let last_report = Arc::new(OnceLock::new());
    let keep = Arc::clone(&last_report);
    let job = job.listener(Progress(console.progress.clone()));
    let result = job.on_finished(move |report| _ = keep.set(report.clone())).run().await;
    console.progress.finish_and_clear();
    *reported = last_report.get().inspect(|it| console.job_summary(it)).map(serde_json::to_value);
    result.map(|report| report.status)
}

/// Shows the entry that started last.
struct Progress(ProgressBar);

#[async_trait]
impl JobListener for Progress {
    async fn entry_started(&self, entry: &EntryReport) -> Result<()> {
        self.0.set_message(format!("{}, run {}", table::printable(&entry.name), entry.runs));
        Ok(())
    }
}

/// Runs it, shows its progress on a terminal, and stops it with a savepoint on SIGTERM.
async fn watch(
    transformation: &Transformation,
    options: &Options,
    stops: &Stops,
    console: &Console,
) -> Result<Status> {
    let mut writes_output = false;
    let run = transformation
        .prepare(Purpose::Run, |plan| writes_output = plan.writes_standard_output())
        .await?
        .start();
    let rows_share_the_terminal = writes_output && std::io::stdout().is_terminal();
    let show_progress = async {
        tokio::time::sleep(FIRST_PROGRESS).await;
        while !rows_share_the_terminal && !console.progress.is_hidden() {
            console.progress.set_message(table::counters(&run.report()));
            tokio::time::sleep(PROGRESS_EVERY).await;
        }
        std::future::pending().await
    };
    let result = tokio::select! {
        result = run.wait_until_finished() => result,
        () = stops.terminated.cancelled() => {
            let stopped = options.checkpoints.stop(&run).await;
            console.progress.finish_and_clear();
            match stopped {
                Ok(savepoint) => console.note(format_args!("savepoint: {}", savepoint.display())),
                Err(error) => {
                    tracing::warn!("there is no savepoint: {error}");
                    run.kill_all_no_wait();
                }
            }
            run.wait_until_finished().await
        }
        never = show_progress => never,
    };
    console.progress.finish_and_clear();
    result.map(|report| report.status)
}
