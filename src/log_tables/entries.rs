//! The rows that a run adds to each log table.

use chrono::{DateTime, Local, Utc};
use twox_hash::XxHash3_64;

use super::LogTables;
use crate::error::{Error, Result};
use crate::row::{Type, Value};
use crate::runtime::{Counters, Report, Status};
use crate::step::LogEntry;

const COUNTERS: [&str; 7] = [
    "lines_read",
    "lines_written",
    "lines_updated",
    "lines_input",
    "lines_output",
    "lines_rejected",
    "errors",
];

/// The name and value of each column of a row.
pub type Entry = Vec<(&'static str, Value<'static>)>;

/// Gives a run's entries. The first of each list is blank, and only shows the columns.
pub struct Log<'a> {
    report: &'a Report,
    tables: &'a LogTables,
    pub channel: String,
}

impl<'a> Log<'a> {
    pub fn new(report: &'a Report, tables: &'a LogTables) -> Self {
        let identity = format!("{} {:?} {}", report.name, report.started_at, std::process::id());
        Self {
            report,
            tables,
            channel: format!("{:016x}", XxHash3_64::oneshot(identity.as_bytes())),
        }
    }

    pub fn run(&self, has_ended: bool) -> Result<Entry> {
        let report = self.report;
        let mut counts = [0; 7];
        for (column, step) in &self.tables.lines {
            let known = || COUNTERS[..6].iter().copied();
            let at = known().position(|it| it == column);
            let at = at.ok_or_else(|| Error::unknown("counter", column, known()))?;
            if !report.steps.iter().any(|it| it.name == *step) {
                // Kettle does not mind a step that is not run.
                if self.tables.lenient {
                    continue;
                }
                return Err(Error::unknown("step", step, report.steps.iter().map(|it| &*it.name)));
            }
            counts[at] = numbers(&report.counters(step))[at];
        }
        counts[6] = report.steps.iter().map(|it| it.counters.errors).sum();
        counts[6] = counts[6].max(u64::from(report.status == Status::Failed));
        let status = match report.status {
            _ if !has_ended => "start",
            Status::Finished => "end",
            _ => "stop",
        };

        let start = self.time(report.started_at);
        Ok(vec![
            ("id_batch", 0.into()),
            ("channel_id", self.channel.clone().into()),
            ("transname", report.name.clone().into()),
            ("status", status.into()),
        ]
        .into_iter()
        .chain(counted(counts))
        .chain([
            // What an incremental load covers: from the start of the last run that succeeded.
            ("startdate", LogEntry::default().since.into()),
            ("enddate", start.clone()),
            ("logdate", self.time(Utc::now())),
            ("depdate", start.clone()),
            ("replaydate", start),
            ("log_field", report.error.as_ref().map(Error::to_string).into()),
        ])
        .chain(self.tables.lenient.then(who).into_iter().flatten())
        .collect())
    }

    pub fn time(&self, time: DateTime<Utc>) -> Value<'static> {
        if self.tables.lenient {
            time.with_timezone(&Local).naive_local()
        } else {
            time.naive_utc()
        }
        .into()
    }

    fn entry(
        &self,
        own: [(&'static str, Value<'static>); 2],
        step: &str,
        copy: usize,
        counts: [u64; 7],
    ) -> Entry {
        let names = [
            ("transname", self.report.name.clone().into()),
            ("stepname", step.to_owned().into()),
            ("step_copy", (copy as i64).into()),
        ];
        [("id_batch", 0.into())]
            .into_iter()
            .chain(own)
            .chain(names)
            .chain(counted(counts))
            .collect()
    }

    /// The run and each copy of a step, as Kettle's channels.
    pub fn channels(&self) -> Vec<Entry> {
        let entry = |number: Option<usize>, name: &str, copy: Option<usize>| -> Entry {
            let channel =
                number.map_or(self.channel.clone(), |it| format!("{}-{it}", self.channel));
            vec![
                ("id_batch", 0.into()),
                ("channel_id", channel.into()),
                ("log_date", self.time(Utc::now())),
                ("logging_object_type", if number.is_some() { "STEP" } else { "TRANS" }.into()),
                ("object_name", name.to_owned().into()),
                ("object_copy", copy.map(|it| it.to_string()).into()),
                ("parent_channel_id", number.map(|_| self.channel.clone()).into()),
                ("root_channel_id", self.channel.clone().into()),
            ]
        };
        let run = entry(None, &self.report.name, None);
        let steps = self
            .report
            .steps
            .iter()
            .zip(1..)
            .map(|(it, number)| entry(Some(number), &it.name, Some(it.copy)));
        [run.clone(), run].into_iter().chain(steps).collect()
    }

    /// Of Kettle's metrics, when the run started and stopped.
    pub fn metrics(&self) -> Vec<Entry> {
        let entry = |(kind, at): (&'static str, DateTime<Utc>)| -> Entry {
            vec![
                ("id_batch", 0.into()),
                ("channel_id", self.channel.clone().into()),
                ("log_date", self.time(Utc::now())),
                ("metrics_date", self.time(at)),
                ("metrics_code", "METRIC_TRANSFORMATION_EXECUTION".into()),
                ("metrics_type", kind.into()),
            ]
        };
        let started = ("START", self.report.started_at);
        [started, started, ("STOP", Utc::now())].map(entry).into()
    }

    pub fn steps(&self) -> Vec<Entry> {
        let own =
            || [("channel_id", self.channel.clone().into()), ("log_date", self.time(Utc::now()))];
        let steps = self
            .report
            .steps
            .iter()
            .map(|it| self.entry(own(), &it.name, it.copy, numbers(&it.counters)));
        [self.entry(own(), "", 0, [0; 7])].into_iter().chain(steps).collect()
    }

    pub fn snapshots(&self) -> Vec<Entry> {
        let entry =
            |number: usize, at, step: &str, copy, counts, [queued_in, queued_out]: [u64; 2]| {
                let own = [("seq_nr", (number as i64).into()), ("logdate", self.time(at))];
                let mut entry = self.entry(own, step, copy, counts);
                entry.push(("input_buffer_rows", (queued_in as i64).into()));
                entry.push(("output_buffer_rows", (queued_out as i64).into()));
                entry
            };
        let Report { started_at, snapshots, steps, .. } = self.report;
        let mut entries = vec![entry(0, *started_at, "", 0, [0; 7], [0; 2])];
        let mut before = vec![[0; 7]; steps.len()];
        for (snapshot, number) in snapshots.iter().zip(1..) {
            for (step, before) in snapshot.steps.iter().zip(&mut before) {
                let now = numbers(&step.counters);
                let since = std::array::from_fn(|at| now[at].saturating_sub(before[at]));
                let (at, queued) =
                    (*started_at + snapshot.elapsed, [step.queued_in, step.queued_out]);
                entries.push(entry(number, at, &step.name, step.copy, since, queued));
                *before = now;
            }
        }
        entries
    }
}

/// In the order of [`COUNTERS`].
fn numbers(it: &Counters) -> [u64; 7] {
    [it.read, it.written, it.updated, it.input, it.output, it.rejected, it.errors]
}

fn counted(counts: [u64; 7]) -> impl Iterator<Item = (&'static str, Value<'static>)> {
    COUNTERS.into_iter().zip(counts.map(|count| (count as i64).into()))
}

fn who() -> [(&'static str, Value<'static>); 3] {
    [
        ("executing_server", whoami::hostname().ok().into()),
        ("executing_user", whoami::username().ok().into()),
        ("client", "samovar".into()),
    ]
}

pub fn kind(value: &Value) -> Type {
    match value {
        Value::Integer(_) => Type::Integer,
        Value::Timestamp(_) => Type::Timestamp,
        _ => Type::String,
    }
}
