//! What the runs of a service share.

use std::sync::Arc;
use std::time::Duration;

use futures::future::Either;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::context::TokioContext;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::error::{Error, ErrorKind, Result};
use crate::state::{Budget, DEFAULT_MEMORY_LIMIT};
use crate::step::Commons;

/// Bounds the number of runs and their memory, pools their connections to databases, and ends them
/// when the service does.
///
/// It starts no thread or task of its own. Clones refer to the same engine, so set it up before
/// cloning it. A job counts as one run, with all its children.
///
/// ```
/// use std::time::Duration;
/// use samovar::{Engine, Transformation, steps::Generate};
///
/// # #[tokio::main] async fn main() -> samovar::Result<()> {
/// let engine = Engine::new().max_runs(64).memory_limit(512 << 20);
/// let count = Transformation::new("count").step("numbers", Generate::new(3)).engine(&engine);
/// count.run().await?;
///
/// engine.shutdown(Duration::from_secs(10)).await;
/// assert!(count.run().await.is_err());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Engine {
    slots: Arc<Semaphore>,
    pub(crate) commons: Commons,
    runtime: Option<Handle>,
    runs: TaskTracker,
    /// Cancelled when a shutdown begins.
    closing: CancellationToken,
    /// Cancelled when its grace is over.
    kill: CancellationToken,
}

/// A run's place in an engine. A shutdown waits until it is dropped.
pub(crate) struct Ticket(Option<Place>);

struct Place {
    _slot: OwnedSemaphorePermit,
    _counted: TaskTrackerToken,
    closing: CancellationToken,
    kill: CancellationToken,
}

impl Engine {
    /// With any number of runs, and 1 GiB between them.
    pub fn new() -> Self {
        let (runtime, runs, closing, kill) = Default::default();
        let slots = Arc::new(Semaphore::new(Semaphore::MAX_PERMITS));
        let commons = Commons {
            budget: Some(Budget::new(DEFAULT_MEMORY_LIMIT, None)),
            #[cfg(feature = "database")]
            pool: Some(Default::default()),
        };
        Self { slots, commons, runtime, runs, closing, kill }
    }

    /// The most runs at a time, at least one. Others wait to be prepared, in the order in which they
    /// came.
    #[must_use]
    pub fn max_runs(self, runs: usize) -> Self {
        Self { slots: Arc::new(Semaphore::new(runs.clamp(1, Semaphore::MAX_PERMITS))), ..self }
    }

    /// The bytes that all runs together may hold before they spill to disk. A run's
    /// [own limit](crate::Transformation::memory_limit) holds as well.
    #[must_use]
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.commons.budget = Some(Budget::new(bytes, None));
        self
    }

    /// Runs the tasks on this runtime, wherever a run is started. It needs its timer and, for
    /// servers, its I/O.
    #[must_use]
    pub fn runtime(self, runtime: Handle) -> Self {
        Self { runtime: Some(runtime), ..self }
    }

    /// How many runs have been let in and have not ended.
    pub fn running(&self) -> usize {
        self.runs.len()
    }

    /// The bytes of the memory limit that runs have reserved.
    pub fn memory_used(&self) -> usize {
        self.commons.budget.as_ref().map_or(0, |budget| budget.used())
    }

    /// Refuses new and waiting runs, gives the others so long to finish, and cancels the rest. It
    /// returns when all have cleaned up.
    ///
    /// A transformation with checkpoints does not wait: it takes one more and is cancelled, so that
    /// it can go on from there. No run is ever cut short and then committed.
    pub async fn shutdown(&self, grace: Duration) {
        self.slots.close();
        self.runs.close();
        self.closing.cancel();
        Self::enter(Some(self), async {
            _ = tokio::time::timeout(grace, self.runs.wait()).await;
            self.kill.cancel();
            self.runs.wait().await;
            #[cfg(feature = "database")]
            if let Some(pool) = &self.commons.pool {
                pool.close().await;
            }
        })
        .await;
    }

    /// Waits for room for one more run, if there is an engine.
    pub(crate) async fn admit(
        engine: Option<&Self>,
        cancel: Option<&CancellationToken>,
    ) -> Result<Ticket> {
        let Some(Self { slots, runs, closing, kill, .. }) = engine else { return Ok(Ticket(None)) };
        let slot = Arc::clone(slots).acquire_owned();
        let slot = match cancel {
            Some(cancel) => cancel.run_until_cancelled(slot).await.ok_or_else(Error::cancelled)?,
            None => slot.await,
        };
        // Counted before the look, so that a shutdown cannot miss it.
        let counted = runs.token();
        let slot = slot.ok().filter(|_| !slots.is_closed()).ok_or_else(|| {
            Error::new("the engine has been shut down").with_kind(ErrorKind::Cancelled)
        })?;
        let (closing, kill) = (closing.clone(), kill.clone());
        Ok(Ticket(Some(Place { _slot: slot, _counted: counted, closing, kill })))
    }

    /// What `work` spawns goes to the engine's runtime, if it has one.
    pub(crate) fn enter<F: Future>(
        engine: Option<&Self>,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        match engine.and_then(|it| it.runtime.clone()) {
            Some(runtime) => Either::Left(TokioContext::new(work, runtime)),
            None => Either::Right(work),
        }
    }
}

impl Ticket {
    /// Does `work`, and has a shutdown cancel it: when `last_words` have been said, or else when
    /// the grace is over.
    pub async fn during<T>(
        &self,
        work: impl Future<Output = T>,
        cancel: &CancellationToken,
        last_words: impl Future<Output = ()>,
    ) -> T {
        let watch = async {
            if let Some(Place { closing, kill, .. }) = &self.0 {
                closing.cancelled().await;
                kill.run_until_cancelled(last_words).await;
                cancel.cancel();
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            done = work => done,
            never = watch => never,
        }
    }
}

impl Default for Engine {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").field("running", &self.running()).finish_non_exhaustive()
    }
}
