//! A run as a stream of events.
//!
//! Nothing is queued for a reader: when it is woken, it compares the run with what it saw last. So
//! a run without readers pays nothing, and a slow reader holds nothing up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::{Report, Status, StepStatus};
use crate::state::CheckpointId;

/// What has happened in a run. `R` is a transformation's [`Report`], or a [job's](crate::job::Report).
///
/// A reader that falls behind is told only the latest state of each thing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum RunEvent<R = Report> {
    /// The run's status when the reader first looked, and after each change but the last.
    Status(Status),
    /// A copy of a step, or an entry of a job, has started or ended.
    #[non_exhaustive]
    Step {
        /// That of the step or the entry.
        name: String,
        /// From zero.
        copy: usize,
        /// How far it has come.
        status: StepStatus,
    },
    /// This checkpoint has been stored.
    Checkpoint(CheckpointId),
    /// The run has failed and been restarted, so many times in all.
    Restarted(u32),
    /// The counters so far.
    Progress(R),
    /// The run has ended, and this is the last event.
    Ended(R),
}

/// A run that has events.
pub(crate) trait Eventful: Send + Sync + 'static {
    type Report: Clone + Send + 'static;

    /// Notified after each change that is an event.
    fn changed(&self) -> &Notify;

    /// The report now, and whether it is the last.
    fn look(&self) -> (Self::Report, bool);

    /// The changes between two reports.
    fn news(before: Option<&Self::Report>, now: &Self::Report) -> Vec<RunEvent<Self::Report>>;
}

struct Reader<E: Eventful> {
    run: Arc<E>,
    every: Duration,
    last_progress: Instant,
    seen: Option<E::Report>,
    unread: VecDeque<RunEvent<E::Report>>,
    has_ended: bool,
}

pub(crate) fn events<E: Eventful>(
    run: Arc<E>,
    every: Duration,
) -> BoxStream<'static, RunEvent<E::Report>> {
    let reader = Reader {
        run,
        every: every.max(Duration::from_millis(1)),
        last_progress: Instant::now(),
        seen: None,
        unread: VecDeque::new(),
        has_ended: false,
    };
    stream::unfold(reader, |mut reader| async { Some((reader.next().await?, reader)) })
        .fuse()
        .boxed()
}

impl<E: Eventful> Reader<E> {
    async fn next(&mut self) -> Option<RunEvent<E::Report>> {
        while self.unread.is_empty() && !self.has_ended {
            // Made before the look, so that a change in between is not missed.
            let changed = self.run.changed().notified();
            let (report, has_ended) = self.run.look();
            self.unread.extend(E::news(self.seen.as_ref(), &report));
            let left = self.every.saturating_sub(self.last_progress.elapsed());
            if has_ended {
                self.unread.push_back(RunEvent::Ended(report.clone()));
            } else if left.is_zero() {
                self.unread.push_back(RunEvent::Progress(report.clone()));
                self.last_progress = Instant::now();
            }
            (self.seen, self.has_ended) = (Some(report), has_ended);
            if self.unread.is_empty() {
                _ = timeout(left, changed).await;
            }
        }
        self.unread.pop_front()
    }
}

impl<R> RunEvent<R> {
    /// The end has an event of its own.
    pub(crate) fn of_status(before: Option<Status>, now: Status) -> Option<Self> {
        (before != Some(now) && !now.has_ended()).then_some(Self::Status(now))
    }
}

impl Report {
    pub(super) fn news(&self, before: Option<&Self>) -> Vec<RunEvent> {
        let mut news = Vec::from_iter(RunEvent::of_status(before.map(|it| it.status), self.status));
        let [earlier, now] = [before, Some(self)]
            .map(|report| report.and_then(|it| it.checkpoints.clone()).unwrap_or_default());
        news.extend((now.restarts > earlier.restarts).then_some(RunEvent::Restarted(now.restarts)));
        news.extend(now.latest.filter(|_| now.latest != earlier.latest).map(RunEvent::Checkpoint));
        for (position, step) in self.steps.iter().enumerate() {
            let earlier = before.and_then(|it| it.steps.get(position)).map(|it| it.status);
            if earlier.unwrap_or_default() != step.status {
                let (name, copy, status) = (step.name.clone(), step.copy, step.status);
                news.push(RunEvent::Step { name, copy, status });
            }
        }
        news
    }
}
