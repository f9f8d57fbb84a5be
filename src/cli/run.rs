//! `samovar run`

use std::io::IsTerminal;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use clap::Args;

use super::file::RunFile;
use super::logging::Console;
use super::signals::Stops;
use super::{checkpoints, secrets, table};
use crate::definition::Transformation;
use crate::error::{Error, ErrorKind, Result};
use crate::formats::Destination;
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
    let last_report = Arc::new(OnceLock::new());
    let result = async {
        let keep = Arc::clone(&last_report);
        let checkpoints = options.checkpoints.checkpoints().map_err(Error::before_start)?;
        let stops = Stops::listen(checkpoints.is_some())?;
        let mut transformation =
            options.file.load(&stops)?.on_finished(move |report| _ = keep.set(report.clone()));
        if destination.is_some() {
            transformation = transformation.snapshot_every(options.snapshot_every);
        }
        transformation.settings.checkpoints = checkpoints;
        watch(&transformation, &options, &stops, console).await
    };
    let result = result.await;
    if let Some(report) = last_report.get() {
        console.summary(report);
    }
    let Some(destination) = destination else { return result };
    let name = options.file.file.file_stem().unwrap_or_default().to_string_lossy();
    let report = last_report
        .get()
        .cloned()
        .unwrap_or_else(|| Report::unstarted(&name, result.clone().err()));
    let mut json = serde_json::to_value(&report).map_err(Error::caused_by)?;
    json["error"] = report.error.map(|error| secrets::hidden(&error.to_string())).into();
    let json = format!("{json:#}\n");
    result.and(destination.commit(json.into_bytes()))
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
