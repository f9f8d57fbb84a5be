//! The server's figures, for Prometheus.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::record::State;
use super::runs::Runs;
use crate::error::{Error, Result};
use crate::runtime::{Counters, Engine, Monitor};
use crate::sync::Lock;

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;
type Counts = Family<Labels, Counter>;
type Seconds = Family<Labels, Counter<f64, AtomicU64>>;
type Levels = Family<Labels, Gauge>;

/// Those of runs and steps are there while the run is.
#[derive(Default)]
struct Metrics {
    runs: Levels,
    ended: Counts,
    seconds: Seconds,
    memory: Gauge,
    rows: Counts,
    busy: Seconds,
    back_pressured: Seconds,
    queued: Levels,
    watermark: Levels,
    checkpoints: Counts,
    entries: Counts,
}

pub(super) fn text(runs: &Runs, engine: Option<&Engine>) -> Result<String> {
    let (metrics, records) = (Metrics::default(), runs.records());
    for state in State::ALL {
        let count = records.iter().filter(|record| record.status == state).count();
        metrics.runs.get_or_create(&vec![("status", state.word())]).set(count as i64);
    }
    for ((definition, state), (count, seconds)) in &runs.0.locked().ended {
        let labels = vec![("definition", definition.clone()), ("status", state.word())];
        metrics.ended.get_or_create(&labels).inc_by(*count);
        metrics.seconds.get_or_create(&labels).inc_by(*seconds);
    }
    metrics.memory.set(engine.map_or(0, Engine::memory_used) as i64);
    for run in runs.live() {
        let definition = run.record.borrow().order.definition.clone();
        metrics.add(
            &run.monitor,
            &vec![("run", run.id().to_string()), ("definition", definition)],
            "",
        );
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &metrics.registry())
        .map_err(Error::new)?;
    Ok(text)
}

fn with(labels: &Labels, name: &'static str, value: &str) -> Labels {
    labels.iter().cloned().chain([(name, value.to_owned())]).collect()
}

impl Metrics {
    /// `path` has the entries that led to it.
    fn add(&self, monitor: &Monitor, run: &Labels, path: &str) {
        for entry in monitor.job().iter().flat_map(|job| job.report().entries) {
            let path =
                if path.is_empty() { entry.name.clone() } else { format!("{path}/{}", entry.name) };
            self.entries.get_or_create(&with(run, "entry", &path)).inc_by(entry.runs);
            monitor.child(&entry.name).iter().for_each(|child| self.add(child, run, &path));
        }
        let Some(report) = monitor.run().map(|run| run.report()) else { return };
        let run = if path.is_empty() { run.clone() } else { with(run, "entry", path) };
        if let Some(it) = &report.checkpoints {
            for (outcome, count) in [("completed", it.completed), ("failed", it.failed)] {
                self.checkpoints.get_or_create(&with(&run, "outcome", outcome)).inc_by(count);
            }
        }
        for step in &report.steps {
            let labels = with(&with(&run, "step", &step.name), "copy", &step.copy.to_string());
            let Counters { input, output, read, written, updated, rejected, .. } = step.counters;
            let names = ["input", "output", "read", "written", "updated", "rejected"];
            for (name, rows) in names.iter().zip([input, output, read, written, updated, rejected])
            {
                self.rows.get_or_create(&with(&labels, "counter", name)).inc_by(rows);
            }
            self.busy.get_or_create(&labels).inc_by(step.busy.as_secs_f64());
            self.back_pressured.get_or_create(&labels).inc_by(step.back_pressured.as_secs_f64());
            self.queued.get_or_create(&labels).set(step.queued_in as i64);
            if let Some(time) = step.watermark {
                self.watermark.get_or_create(&labels).set(time.timestamp());
            }
        }
    }

    fn registry(self) -> Registry {
        let mut it = Registry::with_prefix("samovar");
        it.register("runs", "Runs that are live or in the history", self.runs);
        it.register("runs_ended", "Runs that have ended since the server started", self.ended);
        it.register("run_seconds", "The time that those took", self.seconds);
        it.register("memory_reserved_bytes", "What runs hold of the memory limit", self.memory);
        it.register("step_rows", "The row counters of a step", self.rows);
        it.register("step_busy_seconds", "The time that a step has worked", self.busy);
        it.register(
            "step_back_pressured_seconds",
            "The time that it was held back",
            self.back_pressured,
        );
        it.register("step_queued_rows", "Rows that wait for a step", self.queued);
        it.register("step_watermark_seconds", "A step's watermark, in Unix time", self.watermark);
        it.register("checkpoints", "The checkpoints of a run", self.checkpoints);
        it.register("entry_runs", "How often an entry of a job has started", self.entries);
        it
    }
}
