//! What a run of a job has done, and being told of it.

use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::{Error, ErrorKind, Result};
use crate::runtime::report::{message, seconds};
use crate::runtime::{Counters, Status, StepStatus};
use crate::step::Results;

/// A run of a job.
#[derive(Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The job's name.
    pub name: String,
    /// How far it has come.
    pub status: Status,
    /// When it started.
    pub started_at: DateTime<Utc>,
    /// The time from then until now, or until its end.
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub elapsed: Duration,
    /// What made it fail.
    #[serde(serialize_with = "message")]
    pub error: Option<Error>,
    /// Every entry, in the order of the definition.
    pub entries: Vec<EntryReport>,
    /// What its last entries left.
    #[serde(skip)]
    pub results: Results,
}

/// All that one entry has done in a run.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct EntryReport {
    /// The entry's name.
    pub name: String,
    /// That of its latest run.
    pub status: StepStatus,
    /// How often it has started, counting loops, rows and retries.
    pub runs: u64,
    /// How many of those failed, or answered no.
    pub failures: u64,
    /// The time that they took.
    #[serde(rename = "seconds", serialize_with = "seconds")]
    #[schemars(with = "f64")]
    pub elapsed: Duration,
    /// The sums over the children that it ran.
    #[serde(flatten)]
    pub counters: Counters,
}

impl Report {
    pub(crate) fn new(name: &str, started_at: DateTime<Utc>) -> Self {
        let (elapsed, error, entries, results) = Default::default();
        let (name, status) = (name.to_owned(), Status::Running);
        Self { name, status, started_at, elapsed, error, entries, results }
    }

    pub(super) fn conclude(&mut self, error: Option<Error>) {
        self.status = match error.as_ref().map(Error::kind) {
            None => Status::Finished,
            Some(ErrorKind::Cancelled) => Status::Cancelled,
            Some(_) => Status::Failed,
        };
        self.error = error;
    }

    /// The entry with this name.
    pub fn entry(&self, name: &str) -> Option<&EntryReport> {
        self.entries.iter().find(|entry| entry.name == name)
    }
}

impl std::fmt::Debug for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { name, status, error, entries, .. } = self;
        f.debug_tuple("Report").field(name).field(status).field(error).field(entries).finish()
    }
}

impl EntryReport {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub(super) fn start(&mut self) -> Self {
        (self.status, self.runs) = (StepStatus::Running, self.runs + 1);
        self.clone()
    }

    pub(super) fn finish(&mut self, results: &Results, took: Duration) -> Self {
        self.status = match results.error.as_ref().map(Error::kind) {
            _ if results.has_succeeded => StepStatus::Finished,
            Some(ErrorKind::Cancelled) => StepStatus::Stopped,
            _ => StepStatus::Failed,
        };
        self.failures += u64::from(self.status == StepStatus::Failed);
        self.elapsed += took;
        self.clone()
    }
}

/// Is told when a run of a job, and each of its entries, starts and ends. One that fails or panics
/// fails the job or the entry.
///
/// ```
/// use samovar::job::{EntryReport, JobListener, Results};
/// use samovar::{Result, async_trait};
///
/// struct Announce;
///
/// #[async_trait]
/// impl JobListener for Announce {
///     async fn entry_finished(&self, entry: &EntryReport, results: &Results) -> Result<()> {
///         println!("{} left {} rows", entry.name, results.rows.len());
///         Ok(())
///     }
/// }
/// ```
#[async_trait]
pub trait JobListener: Send + Sync + 'static {
    /// The job has been checked, and no entry has run.
    async fn started(&self, _report: &Report) -> Result<()> {
        Ok(())
    }

    /// An entry is about to run, or to be tried again.
    async fn entry_started(&self, _entry: &EntryReport) -> Result<()> {
        Ok(())
    }

    /// An entry has ended and cleaned up, whatever happened.
    async fn entry_finished(&self, _entry: &EntryReport, _results: &Results) -> Result<()> {
        Ok(())
    }

    /// Every entry has ended, whatever happened.
    async fn finished(&self, _report: &Report) -> Result<()> {
        Ok(())
    }
}

pub(super) struct OnFinished<F>(pub F);

#[async_trait]
impl<F: Fn(&Report) + Send + Sync + 'static> JobListener for OnFinished<F> {
    async fn finished(&self, report: &Report) -> Result<()> {
        self.0(report);
        Ok(())
    }
}
