//! Records a job's runs in a log table, as those of a transformation are.

use async_trait::async_trait;

use super::{JobListener, Report};
use crate::error::Result;
use crate::log_tables::LogTables;
use crate::runtime::{self, Counters, StepReport, TransformationListener};

/// The one step that a job is taken to have, which has its latest counters.
const STEP: &str = "job";

#[async_trait]
impl JobListener for LogTables {
    async fn started(&self, report: &Report) -> Result<()> {
        TransformationListener::started(&counting(self), &as_run(report)).await
    }

    async fn finished(&self, report: &Report) -> Result<()> {
        TransformationListener::finished(&counting(self), &as_run(report)).await
    }
}

fn counting(tables: &LogTables) -> LogTables {
    let counters = ["read", "written", "updated", "input", "output", "rejected"];
    counters.into_iter().fold(tables.clone(), |it, name| it.lines(&format!("lines_{name}"), STEP))
}

fn as_run(report: &Report) -> runtime::Report {
    let (status, busy, back_pressured, queued_in, queued_out, watermark) = Default::default();
    let (name, copy, counters) =
        (STEP.to_owned(), 0, Counters { errors: 0, ..report.results.counters });
    let step = StepReport {
        name,
        copy,
        status,
        counters,
        busy,
        back_pressured,
        queued_in,
        queued_out,
        watermark,
    };
    runtime::Report {
        name: report.name.clone(),
        status: report.status,
        started_at: report.started_at,
        elapsed: report.elapsed,
        error: report.error.clone(),
        steps: vec![step],
        checkpoints: None,
        snapshots: Vec::new(),
    }
}
