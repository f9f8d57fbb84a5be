//! The handles that a host holds.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::DropGuard;

use super::checkpointer::{Request, Then};
use super::{Execution, Report, RunEvent, events};
use crate::error::{Error, Result};
use crate::state::{CheckpointId, Storage};

/// A run whose steps have all initialised, and in which no row has moved. Dropping it disposes
/// them.
///
/// ```
/// # use samovar::{Transformation, steps::Generate};
/// # #[tokio::main] async fn main() -> samovar::Result<()> {
/// let count = Transformation::new("count").step("numbers", Generate::new(3));
/// let prepared = count.prepare_execution().await?;
/// // Every file is open and every connection made.
/// prepared.start().wait_until_finished().await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "dropping it cancels the run"]
pub struct Prepared {
    pub(super) run: Run,
    pub(super) start: oneshot::Sender<()>,
}

impl Prepared {
    /// Lets the rows move. Kettle calls this `startThreads`.
    pub fn start(self) -> Run {
        self.run.execution.set_running();
        // If nobody listens the run has been cancelled, and waiting for it says so.
        let _ = self.start.send(());
        self.run
    }
}

/// A transformation that has been started.
///
/// Clones refer to the same run. Dropping the last one cancels it, and it then cleans up in the
/// background.
///
/// ```
/// # use samovar::{ErrorKind, Transformation, steps::Generate};
/// # #[tokio::main] async fn main() -> samovar::Result<()> {
/// let run = Transformation::new("endless").step("numbers", Generate::endless()).execute().await?;
/// run.kill_all_no_wait();
/// assert_eq!(run.wait_until_finished().await.unwrap_err().kind(), ErrorKind::Cancelled);
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "dropping it cancels the run"]
pub struct Run {
    execution: Arc<Execution>,
    requests: mpsc::UnboundedSender<Request>,
    /// A monitor's handle has none.
    _cancels_when_dropped: Option<Arc<DropGuard>>,
}

impl Run {
    pub(super) fn new(
        execution: &Arc<Execution>,
        requests: mpsc::UnboundedSender<Request>,
    ) -> Self {
        let guard = Arc::new(execution.cancel.clone().drop_guard());
        let run = Self { execution: Arc::clone(execution), requests, _cancels_when_dropped: None };
        execution.attempt().monitor.upgrade().iter().for_each(|it| it.attach(run.clone()));
        Self { _cancels_when_dropped: Some(guard), ..run }
    }

    /// Waits until every step has been disposed and every listener has been called. Any number of
    /// callers may wait, before or after the end.
    ///
    /// The error is the first thing that went wrong; [`report`](Self::report) still has the
    /// counters then.
    pub async fn wait_until_finished(&self) -> Result<Report> {
        self.execution.wait_until_finished().await
    }

    /// Cancels the run and returns at once. Rows on their way are dropped, and nothing more is
    /// committed.
    pub fn kill_all_no_wait(&self) {
        self.execution.cancel.cancel();
    }

    /// Ends the sources, as if their input had ended. The rows that they have read go through,
    /// and the run commits and succeeds. A paused run is resumed.
    pub fn safe_stop(&self) {
        self.execution.safe_stop();
    }

    /// Holds every task after the batch that it is working on.
    pub fn pause(&self) {
        self.execution.set_paused(true);
    }

    /// Ends a pause.
    pub fn resume(&self) {
        self.execution.set_paused(false);
    }

    /// Takes a [checkpoint](crate::Checkpoints) now, and returns when it is stored.
    pub async fn checkpoint(&self) -> Result<CheckpointId> {
        self.request(None, Then::GoOn).await
    }

    /// Takes a checkpoint, and writes a copy that needs no other files and is never removed. A run
    /// can [start from](crate::Checkpoints::start_from) it.
    pub async fn savepoint(&self, to: impl Into<Storage>) -> Result<CheckpointId> {
        self.request(Some(to.into()), Then::GoOn).await
    }

    /// Takes a savepoint and ends the run there, as [`Suspended`](crate::Status::Suspended).
    /// Windows and timers stay open. If the savepoint fails, the run goes on.
    pub async fn stop_with_savepoint(&self, to: impl Into<Storage>) -> Result<CheckpointId> {
        let id = self.request(Some(to.into()), Then::Stop).await?;
        self.wait_until_finished().await.map(|_| id)
    }

    /// [Stops safely](Self::safe_stop), so that every window and timer fires, and saves the final
    /// checkpoint. That is a record only: the run has finished, and cannot go on.
    pub async fn drain_with_savepoint(&self, to: impl Into<Storage>) -> Result<CheckpointId> {
        let id = self.request(Some(to.into()), Then::Finish).await?;
        self.wait_until_finished().await.map(|_| id)
    }

    /// Ends the run at a checkpoint, from which the same storage lets it go on.
    #[cfg(feature = "server")]
    pub(crate) async fn suspend(&self) -> Result<CheckpointId> {
        self.request(None, Then::Stop).await
    }

    async fn request(&self, copy_to: Option<Storage>, then: Then) -> Result<CheckpointId> {
        if !self.execution.is_checkpointed() {
            return Err(Error::new("the run takes no checkpoints")
                .help("set `Transformation::checkpoints`"));
        }
        if then == Then::GoOn && self.execution.is_paused() {
            return Err(Error::new("the run is paused").help("resume it first"));
        }
        let answer = Request::send(&self.requests, copy_to, then);
        match then {
            Then::GoOn => {}
            Then::Stop => self.resume(),
            Then::Finish => self.safe_stop(),
        }
        answer.await
    }

    /// The status and live counters.
    pub fn report(&self) -> Report {
        self.execution.report()
    }

    /// What happens from now on, with the counters `every` so often; with `Duration::MAX`, never.
    ///
    /// The stream does not keep the run alive or hold it up. It always ends with
    /// [`RunEvent::Ended`], however late or slowly it is read.
    ///
    /// ```
    /// # use samovar::{RunEvent, Transformation, steps::Generate};
    /// # use std::time::Duration;
    /// use futures::StreamExt;
    ///
    /// # #[tokio::main] async fn main() -> samovar::Result<()> {
    /// let run = Transformation::new("count").step("numbers", Generate::new(100)).execute().await?;
    /// let mut events = run.events(Duration::from_secs(1));
    /// while let Some(event) = events.next().await {
    ///     if let RunEvent::Progress(report) | RunEvent::Ended(report) = event {
    ///         println!("{} rows", report.counters("numbers").written);
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub fn events(&self, every: Duration) -> BoxStream<'static, RunEvent> {
        events(Arc::clone(&self.execution), every)
    }
}

impl std::fmt::Debug for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Run").field(&self.report()).finish()
    }
}
