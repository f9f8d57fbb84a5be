//! `samovar run`

use std::io::IsTerminal;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use clap::Args;
use indicatif::ProgressBar;

use super::file::{Loaded, RunFile};
use super::logging::Console;
use super::signals::Stops;
use super::{checkpoints, secrets, table};
use crate::definition::Transformation;
use crate::error::{Error, ErrorKind, Result};
use crate::formats::Destination;
use crate::job::{EntryReport, Job, JobListener};
use crate::runtime::{Report, Status};
use crate::step::Purpose;

/// A run that ends sooner shows no progress.
const FIRST_PROGRESS: Duration = Duration::from_millis(300);
const PROGRESS_EVERY: Duration = Duration::from_millis(100);

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    file: RunFile,
    /// Write the status and every step's counters here, as JSON, however the run ends
    #[arg(long, value_name = "FILE")]
    report: Option<String>,
    /// How often the report gets a snapshot of the counters
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = humantime::parse_duration)]
    snapshot_every: Duration,
    #[command(flatten)]
    checkpoints: checkpoints::RunOptions,
}

pub(super) async fn run(options: Options, console: &Console) -> Result<()> {
    // Opened first, so that a report that cannot be written does not follow a committed run.
    let destination = options
        .report
        .as_deref()
        .map(Destination::create)
        .transpose()
        .map_err(Error::before_start)?;
    let mut report = None;
    let result = async {
        let checkpoints = options.checkpoints.checkpoints().map_err(Error::before_start)?;
        match options.file.load()? {
            Loaded::Transformation(mut it) => {
                it.settings.checkpoints = checkpoints;
                transformation(it, &options, console, &mut report).await
            }
            Loaded::Job(mut it) => {
                it.settings.checkpoints = checkpoints;
                job(it, console, &mut report).await
            }
        }
    };
    let result = result.await;
    let Some(destination) = destination else { return result };
    let name = options.file.file.file_stem().unwrap_or_default().to_string_lossy();
    let unstarted = || serde_json::to_value(Report::unstarted(&name, result.clone().err()));
    let mut json = report.unwrap_or_else(unstarted).map_err(Error::caused_by)?;
    json["error"] = json["error"].as_str().map(secrets::hidden).into();
    result.and(destination.commit(format!("{json:#}\n").into_bytes()))
}

/// The report, if the run came far enough to have one.
type Reported = Option<serde_json::Result<serde_json::Value>>;

async fn transformation(
    transformation: Transformation,
    options: &Options,
    console: &Console,
    reported: &mut Reported,
) -> Result<()> {
    let last_report = Arc::new(OnceLock::new());
    let keep = Arc::clone(&last_report);
    let stops = Stops::listen(transformation.settings.checkpoints.is_some())?;
    let mut transformation = transformation
        .cancelled_by(stops.interrupted.clone())
        .on_finished(move |report| _ = keep.set(report.clone()));
    if options.report.is_some() {
        transformation = transformation.snapshot_every(options.snapshot_every);
    }
    let result = watch(&transformation, options, &stops, console).await;
    *reported = last_report.get().inspect(|it| console.summary(it)).map(serde_json::to_value);
    result
}

/// Its progress is saved after each entry, so SIGTERM only cancels it.
async fn job(job: Job, console: &Console, reported: &mut Reported) -> Result<()> {
    let last_report = Arc::new(OnceLock::new());
    let keep = Arc::clone(&last_report);
    let job = job
        .cancelled_by(Stops::listen(false)?.interrupted)
        .listener(Progress(console.progress.clone()));
    let result = job.on_finished(move |report| _ = keep.set(report.clone())).run().await;
    console.progress.finish_and_clear();
    *reported = last_report.get().inspect(|it| console.job_summary(it)).map(serde_json::to_value);
    result.map(drop)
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
) -> Result<()> {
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
    match result?.status {
        Status::Suspended => Err(Error::new("the run was stopped before its end")
            .with_kind(ErrorKind::Cancelled)
            .help("the same command resumes it")),
        _ => Ok(()),
    }
}
