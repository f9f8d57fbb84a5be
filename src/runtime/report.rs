//! What a run has done, as plain data.

use std::time::Duration;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use crate::error::Error;
use crate::state::CheckpointId;
pub use crate::step::exported::Counters;

/// A run at one moment: while it runs, or when it has ended.
///
/// ```
/// # use samovar::{Transformation, steps::Generate};
/// # #[tokio::main] async fn main() -> samovar::Result<()> {
/// let report = Transformation::new("count").step("numbers", Generate::new(100)).run().await?;
/// assert_eq!(report.counters("numbers").written, 100);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The transformation's name.
    pub name: String,
    /// How far it has come.
    pub status: Status,
    /// When it was prepared.
    pub started_at: DateTime<Utc>,
    /// The time from then until now, or until its end.
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub elapsed: Duration,
    /// The first thing that went wrong.
    #[serde(serialize_with = "message")]
    pub error: Option<Error>,
    /// Every copy of every step, in the order of the definition.
    pub steps: Vec<StepReport>,
    /// `None` for a run without checkpoints.
    pub checkpoints: Option<CheckpointReport>,
    /// The latest 1,000, if [asked for](crate::Transformation::snapshot_every), and one at the end.
    pub snapshots: Vec<PerformanceSnapshot>,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It has not been started.
    Preparing,
    /// Rows are moving.
    Running,
    /// It waits to be resumed.
    Paused,
    /// It succeeded, and its output is committed.
    Finished,
    /// It stopped at a savepoint, and can go on from there.
    Suspended,
    /// It failed.
    Failed,
    /// It was cancelled.
    Cancelled,
}

/// One copy of a step at one moment.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct StepReport {
    /// The step's name.
    pub name: String,
    /// Which copy, from zero.
    pub copy: usize,
    /// How far it has come.
    pub status: StepStatus,
    /// Its rows so far.
    #[serde(flatten)]
    pub counters: Counters,
    /// The time that it has worked, summed over cores.
    #[serde(rename = "busy_seconds", serialize_with = "seconds")]
    #[schemars(with = "f64")]
    pub busy: Duration,
    /// The time that it has waited for later steps to take its rows.
    #[serde(rename = "back_pressured_seconds", serialize_with = "seconds")]
    #[schemars(with = "f64")]
    pub back_pressured: Duration,
    /// Rows waiting in its input channels. Chained steps have none between them.
    pub queued_in: u64,
    /// Rows waiting in its output channels.
    pub queued_out: u64,
    /// The latest watermark that it has sent on.
    #[schemars(with = "Option<String>")]
    pub watermark: Option<DateTime<Utc>>,
}

/// A run's checkpoints so far.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct CheckpointReport {
    /// The one that the run, or its latest restart, went on from. Counters start at zero there.
    #[schemars(with = "Option<u64>")]
    pub restored_from: Option<CheckpointId>,
    /// How often the run has been restarted after a failure.
    pub restarts: u32,
    /// How many have been stored.
    pub completed: u64,
    /// How many timed out or could not be written.
    pub failed: u64,
    /// The latest that was stored.
    #[schemars(with = "Option<u64>")]
    pub latest: Option<CheckpointId>,
    /// The time from its trigger until it was stored.
    #[serde(rename = "latest_seconds", serialize_with = "seconds")]
    #[schemars(with = "f64")]
    pub latest_took: Duration,
    /// The bytes that it added to the storage.
    pub latest_bytes: u64,
}

/// How far a step copy has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepStatus {
    /// The run has not been started.
    #[default]
    Idle,
    /// It has started and has not been disposed.
    Running,
    /// It did all that was wanted of it.
    Finished,
    /// It had an error.
    Failed,
    /// It was interrupted, by a cancellation or another step's error.
    Stopped,
    /// The run ended before it started.
    Halted,
}

/// Every step copy at one moment of a run. The counters are totals, not differences.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PerformanceSnapshot {
    /// How far into the run.
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub elapsed: Duration,
    /// Every copy of every step.
    pub steps: Vec<StepReport>,
}

impl Status {
    pub(crate) fn has_ended(self) -> bool {
        !matches!(self, Self::Preparing | Self::Running | Self::Paused)
    }
}

impl Report {
    /// For a run that failed before it had any steps.
    #[cfg(feature = "cli")]
    pub(crate) fn unstarted(name: &str, error: Option<Error>) -> Self {
        let is_cancelled =
            error.as_ref().is_some_and(|it| it.kind() == crate::ErrorKind::Cancelled);
        let status = if is_cancelled { Status::Cancelled } else { Status::Failed };
        let (elapsed, steps, snapshots) = Default::default();
        Self {
            name: name.to_owned(),
            status,
            started_at: Utc::now(),
            elapsed,
            error,
            steps,
            checkpoints: None,
            snapshots,
        }
    }

    /// The counters of a step, summed over its copies; all zero if there is no such step.
    pub fn counters(&self, step: &str) -> Counters {
        let copies = self.steps.iter().filter(|copy| copy.name == step);
        copies.fold(Counters::default(), |sum, it| sum.joined(it.counters, u64::saturating_add))
    }
}

pub(crate) fn seconds<S: Serializer>(
    duration: &Duration,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}

pub(crate) fn message<S: Serializer>(
    error: &Option<Error>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    error.as_ref().map(Error::to_string).serialize(serializer)
}
