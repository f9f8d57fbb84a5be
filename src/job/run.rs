//! The handle on a job's run, and what it shares with the run.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use chrono::Utc;
use futures::stream::BoxStream;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{EntryReport, Job, Report};
use crate::error::{Error, Result};
use crate::runtime::{Eventful, Monitor, RunEvent, events};
use crate::sync::Lock;

/// A job that has been started.
///
/// Clones refer to the same run. Dropping the last one cancels it, and it then cleans up in the
/// background.
///
/// ```
/// use samovar::job::entries::Log;
/// use samovar::{Job, Status};
///
/// # #[tokio::main] async fn main() -> samovar::Result<()> {
/// let run = Job::new("greeting").entry("greet", Log::new("hello")).execute().await?;
/// assert_eq!(run.wait_until_finished().await?.status, Status::Finished);
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "dropping it cancels the run"]
pub struct JobRun {
    pub(super) progress: Arc<Progress>,
    pub(super) _cancels_when_dropped: Option<Arc<DropGuard>>,
}

pub(super) struct Progress {
    report: Mutex<Report>,
    start: Instant,
    changed: Notify,
    pub cancel: CancellationToken,
    /// Cancelled by a safe stop too.
    pub stop: CancellationToken,
}

/// Releases those who wait even if the runtime shuts down under the run.
pub(super) struct Ending(pub Arc<Progress>);

impl JobRun {
    /// Waits until every entry has ended and every listener has been called. The error is what made
    /// the job fail; [`report`](Self::report) still has the entries then.
    pub async fn wait_until_finished(&self) -> Result<Report> {
        loop {
            // Made before the look, so that an end in between is not missed.
            let changed = self.progress.changed.notified();
            if self.progress.so_far().status.has_ended() {
                let report = self.report();
                return report.error.clone().map_or(Ok(report), Err);
            }
            changed.await;
        }
    }

    /// Cancels the run and its children, and returns at once.
    pub fn kill_all_no_wait(&self) {
        self.progress.cancel.cancel();
    }

    /// Lets the entries that are running end, and starts no more. If any were left, the job ends as
    /// cancelled.
    pub fn safe_stop(&self) {
        self.progress.stop.cancel();
    }

    /// The status, and each entry so far.
    pub fn report(&self) -> Report {
        self.progress.report()
    }

    /// Like [`Run::events`](crate::Run::events), with entries in place of steps.
    pub fn events(&self, every: Duration) -> BoxStream<'static, RunEvent<Report>> {
        events(Arc::clone(&self.progress), every)
    }
}

impl Monitor {
    /// The job's run, once it has been checked. Dropping this handle cancels nothing.
    pub fn job(&self) -> Option<JobRun> {
        self.handle()
    }
}

impl Progress {
    pub fn new(job: &Job, cancel: CancellationToken) -> Self {
        let mut report = Report::new(&job.name, Utc::now());
        report.entries = job.entries.iter().map(|it| EntryReport::new(&it.name)).collect();
        let (report, stop) = (Mutex::new(report), cancel.child_token());
        Self { report, start: Instant::now(), changed: Notify::new(), cancel, stop }
    }

    fn so_far(&self) -> MutexGuard<'_, Report> {
        self.report.locked()
    }

    pub fn report(&self) -> Report {
        let mut report = self.so_far().clone();
        if !report.status.has_ended() {
            report.elapsed = self.start.elapsed();
        }
        report
    }

    pub fn change<T>(&self, entry: usize, change: impl FnOnce(&mut EntryReport) -> T) -> T {
        let result = change(&mut self.so_far().entries[entry]);
        self.changed.notify_waiters();
        result
    }

    pub fn end(&self, report: &Report) {
        *self.so_far() = report.clone();
        self.changed.notify_waiters();
    }
}

impl Eventful for Progress {
    type Report = Report;

    fn changed(&self) -> &Notify {
        &self.changed
    }

    fn look(&self) -> (Report, bool) {
        let report = self.report();
        let has_ended = report.status.has_ended();
        (report, has_ended)
    }

    fn news(before: Option<&Report>, now: &Report) -> Vec<RunEvent<Report>> {
        let entries =
            now.entries.iter().enumerate().filter_map(|(position, entry)| {
                let earlier = before.map(|it| &it.entries[position]).map(|it| (it.status, it.runs));
                (earlier.unwrap_or_default() != (entry.status, entry.runs)).then(|| {
                    RunEvent::Step { name: entry.name.clone(), copy: 0, status: entry.status }
                })
            });
        let status = RunEvent::of_status(before.map(|it| it.status), now.status);
        status.into_iter().chain(entries).collect()
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        if !self.0.so_far().status.has_ended() {
            let mut report = self.0.report();
            report.conclude(Some(Error::cancelled()));
            self.0.end(&report);
        }
    }
}

impl std::fmt::Debug for JobRun {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("JobRun").field(&self.report()).finish()
    }
}
