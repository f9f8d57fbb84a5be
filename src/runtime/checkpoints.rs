//! How a run is checkpointed.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::state::{Archive, CheckpointMode, Storage};

/// Makes a run survive a crash: running it again with the same storage goes on from the latest
/// checkpoint. Storage whose run has finished is refused, unless it is made [`fresh`](Self::fresh).
///
/// ```
/// use samovar::steps::{Generate, WriteCsv};
/// use samovar::{Checkpoints, Transformation};
/// use std::time::Duration;
///
/// # #[tokio::main] async fn main() -> samovar::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// # let (checkpoints, output) = (folder.path().join("checkpoints"), folder.path().join("n.csv").display().to_string());
/// Transformation::new("numbers")
///     .step("numbers", Generate::new(1000))
///     .step("file", WriteCsv::new(output))
///     .checkpoints(Checkpoints::new(checkpoints).every(Duration::from_secs(1)))
///     .run()
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Checkpoints {
    pub(crate) storage: Storage,
    pub(crate) mode: CheckpointMode,
    pub(crate) discards_unmatched_state: bool,
    pub(crate) interval: Duration,
    pub(super) timeout: Duration,
    pub(super) kept: usize,
    pub(super) tolerated_failures: u32,
    pub(crate) restarts: u32,
    backoff: Duration,
    pub(crate) is_fresh: bool,
    /// Whether a run that has finished is restored all the same, for the results that its job lacks.
    pub(crate) reopens: bool,
    pub(crate) savepoint: Option<Storage>,
}

impl Checkpoints {
    /// Keeps them in this folder, which is made if need be, or in other [`Storage`].
    pub fn new(storage: impl Into<Storage>) -> Self {
        Self {
            storage: storage.into(),
            mode: CheckpointMode::Aligned,
            discards_unmatched_state: false,
            interval: Duration::from_secs(10),
            timeout: Duration::from_secs(600),
            kept: 3,
            tolerated_failures: 3,
            restarts: 0,
            backoff: Duration::from_secs(1),
            is_fresh: false,
            reopens: false,
            savepoint: None,
        }
    }

    /// The time from the end of one to the start of the next; by default 10 seconds. With
    /// `Duration::MAX` they are taken only [on demand](crate::Run::checkpoint) and at the end.
    pub fn every(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }

    /// By default, aligned.
    pub fn mode(self, mode: CheckpointMode) -> Self {
        Self { mode, ..self }
    }

    /// Aborts one that some step has not taken after this long; by default 10 minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How many are kept; by default 3, and at least 1.
    pub fn keep(self, count: usize) -> Self {
        Self { kept: count.max(1), ..self }
    }

    /// How many in a row may time out or fail to be written before the run fails; by default 3.
    pub fn tolerate_failures(self, count: u32) -> Self {
        Self { tolerated_failures: count, ..self }
    }

    /// Restarts a run that fails, up to `limit` times, from its latest checkpoint. The wait starts
    /// at `backoff` and doubles, up to 64 times that. By default a run is not restarted.
    pub fn restarts(self, limit: u32, backoff: Duration) -> Self {
        Self { restarts: limit, backoff, ..self }
    }

    /// Discards the checkpoints that the storage holds.
    pub fn fresh(self) -> Self {
        Self { is_fresh: true, ..self }
    }

    /// Starts from a [savepoint](crate::Run::savepoint), or from the checkpoint with this path.
    /// Once the run has checkpoints of its own, the same settings go on from those.
    pub fn start_from(self, savepoint: impl Into<Storage>) -> Self {
        Self { savepoint: Some(savepoint.into()), ..self }
    }

    /// Drops saved state that no step matches any more. By default that is an error.
    pub fn discard_unmatched_state(self) -> Self {
        Self { discards_unmatched_state: true, ..self }
    }

    /// How long to wait before the next restart, after so many; `None` if that is the limit.
    pub(super) fn backoff_after(&self, restarts: u32) -> Option<Duration> {
        (restarts < self.restarts).then(|| self.backoff.saturating_mul(1 << restarts.min(6)))
    }

    /// Locks the storage. One whose run has finished is refused.
    pub(crate) async fn open(&self) -> Result<Archive> {
        let archive = Archive::open(&self.storage).await?;
        if archive.has_finished() && !self.is_fresh && !self.reopens {
            return Err(Error::new(format!("the run in {} has finished", self.storage))
                .help("run it again with `--fresh`, or name another folder"));
        }
        Ok(archive)
    }
}
