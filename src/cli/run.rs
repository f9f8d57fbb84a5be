//! `samovar run`

use std::io::IsTerminal;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use clap::Args;

use super::file::RunFile;
use super::logging::Console;
use super::{secrets, table};
use crate::definition::Transformation;
use crate::error::{Error, Result};
use crate::formats::Destination;
use crate::runtime::Report;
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
        let mut transformation =
            options.file.load()?.on_finished(move |report| _ = keep.set(report.clone()));
        if destination.is_some() {
            transformation = transformation.snapshot_every(options.snapshot_every);
        }
        watch(&transformation, console).await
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

/// Runs it, and shows its progress on a terminal.
async fn watch(transformation: &Transformation, console: &Console) -> Result<()> {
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
        never = show_progress => never,
    };
    console.progress.finish_and_clear();
    result.map(drop)
}
