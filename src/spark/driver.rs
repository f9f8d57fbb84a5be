//! Has Spark run the fragments of a cut one after another, and then runs the last itself.

use std::collections::HashMap;

use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::envelope::WAITING;
use super::ranges::Bounds;
use super::request::{Definition, Request, StepNote, Work};
use super::session::{Cluster, Feed, Order, Session};
use super::tally::Tally;
use super::{edges, stages, with_cut};
use crate::definition::Transformation;
use crate::error::{Error, Result};
use crate::formats::Split;
use crate::plan::{Cut, Edges, Plan, Width};
use crate::runtime::Report;
use crate::step::{Purpose, Route, Spread};

/// Spark's driver and an executor each hold several copies of all that one task has made for ours,
/// by default in a heap of 1 GiB. If that is more than this, the rows are shuffled into pages.
const MOST_FETCHED: u64 = 32 << 20;

struct Driver<'a> {
    plan: &'a Plan<'a>,
    cut: &'a Cut,
    definition: Definition,
    tally: Tally<'a>,
    most_fetched: u64,
    progress: &'a (dyn Fn(String) + Sync),
}

/// Runs a transformation on a cluster. `progress` is told how far it has come. There is a report
/// unless it was refused.
pub(crate) async fn run(
    transformation: &Transformation,
    cluster: &Cluster,
    progress: &(dyn Fn(String) + Sync),
) -> (Option<Report>, Result<()>) {
    let (cancel, mut report) = (transformation.parent.clone().unwrap_or_default(), None);
    let run = async |plan: &Plan, measures, cut: Cut| {
        let (definition, tally) = (Definition::of(plan, measures)?, Tally::new(plan, &cut));
        let most_fetched = MOST_FETCHED.min(cluster.task_size);
        let mut driver = Driver { plan, cut: &cut, definition, tally, most_fetched, progress };
        let mut session = Session::start(cluster, transformation.name())?;
        let result = driver.drive(&mut session, &cancel).await;
        session.stop().await;
        driver.sweep().await;
        report = Some(driver.tally.report(&result));
        result
    };
    let result = with_cut(transformation, Purpose::Run, cluster.task_size, &cancel, run).await;
    (report, result)
}

impl Driver<'_> {
    async fn drive(&mut self, session: &mut Session, cancel: &CancellationToken) -> Result<()> {
        let in_tasks = async {
            (self.progress)("Spark is starting".into());
            let (mut splits, ()) = tokio::try_join!(self.divide_files(), session.started())?;
            let fragments = self.cut.order().into_iter().filter(|it| *it != Cut::DRIVER);
            for (stage, fragment) in fragments.enumerate() {
                let splits = splits.remove(&fragment).unwrap_or_default();
                self.run_stage(session, stage, fragment, splits).await?;
            }
            Ok(())
        };
        cancel.run_until_cancelled(in_tasks).await.unwrap_or_else(|| Err(Error::cancelled()))?;
        (self.progress)(String::new());
        self.run_own_fragment(session, cancel).await
    }

    /// By fragment, what each task reads.
    async fn divide_files(&self) -> Result<HashMap<usize, Vec<Vec<Split>>>> {
        let mut dividing = Vec::new();
        for (fragment, width) in self.cut.fragments.iter().enumerate() {
            let Width::Files(step) = *width else { continue };
            let Spread::Files(files) = self.plan.spread(step) else { continue };
            let share = self.definition.measures.share(step);
            dividing.push(async move {
                let splits = spawn_blocking(move || files.divide(share)).await?;
                Ok((fragment, splits.map_err(|error| self.plan.declarations()[step].blame(error))?))
            });
        }
        futures::future::try_join_all(dividing).await.map(HashMap::from_iter)
    }

    async fn run_stage(
        &mut self,
        session: &mut Session,
        stage: usize,
        fragment: usize,
        splits: Vec<Vec<Split>>,
    ) -> Result<()> {
        let (cut, bounds) = (self.cut, self.bounds(fragment));
        let forwarded =
            cut.exchanges_to(fragment).filter(|(_, it)| matches!(it.inlet.route, Route::Forward));
        let tasks = match cut.fragments[fragment] {
            Width::One | Width::Driver => 1,
            Width::Files(_) => splits.len(),
            Width::Keys(tasks) => tasks,
            Width::Ranges => bounds.as_ref().map_or(1, Bounds::ranges),
            Width::Forward => {
                forwarded.map(|(_, it)| self.tally.tasks(cut.ends(it)[0])).fold(1, usize::max)
            }
        };
        let feeds = Vec::from_iter(
            cut.exchanges_to(fragment).map(|(link, _)| self.feed(link, bounds.as_ref())),
        );
        let title = stages::title(self.plan, cut, stage, fragment);
        let request = self.request(Work::Fragment { fragment, splits });
        session
            .order(&Order::Run { fragment, title: title.clone(), request, tasks, feeds })
            .await?;
        loop {
            (self.progress)(format!("{title}: {} of {tasks} tasks", self.tally.tasks(fragment)));
            let Some(envelope) = session.next().await? else { break };
            self.tally.hear(&envelope)?;
        }
        if self.tally.tasks(fragment) != tasks {
            return Err(Error::new(format!("Spark has not run all tasks of {title}")));
        }
        for (link, _) in cut.exchanges_from(fragment) {
            let (rows, bytes) =
                self.tally.sent(link).fold((0, 0), |(a, b), it| (a + it.rows, b + it.bytes));
            tracing::info!(
                tasks,
                rows,
                bytes,
                "{title} has sent rows {}",
                stages::label(&cut.links[link].inlet.route)
            );
        }
        self.tally.finish(fragment)
    }

    /// `None` unless the rows that a fragment gets are to be divided into several ranges.
    fn bounds(&self, fragment: usize) -> Option<Bounds> {
        let links = self
            .cut
            .exchanges_to(fragment)
            .filter(|(_, it)| matches!(it.inlet.route, Route::Ranges(_)));
        let sent = Vec::from_iter(links.flat_map(|(link, _)| self.tally.sent(link)));
        let ranges = self.definition.measures.tasks(sent.iter().map(|it| it.bytes).sum());
        Some(Bounds::new(sent.iter().map(|it| &it.sample), ranges)).filter(|it| it.ranges() > 1)
    }

    fn feed(&self, link: usize, bounds: Option<&Bounds>) -> Feed {
        let (route, from) =
            (&self.cut.links[link].inlet.route, self.cut.ends(&self.cut.links[link])[0]);
        let bounds = bounds.filter(|_| matches!(route, Route::Ranges(_))).cloned();
        let routing = bounds.map(|bounds| self.request(Work::Ranges { link, bounds }));
        Feed { link, from, is_broadcast: matches!(route, Route::Broadcast), routing }
    }

    fn request(&self, work: Work) -> Request {
        Request { definition: self.definition.clone(), work }
    }

    async fn run_own_fragment(
        &mut self,
        session: &mut Session,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let (plan, cut, (sender, envelopes)) = (self.plan, self.cut, mpsc::channel(WAITING));
        let intake = edges::intake(cut, Cut::DRIVER, envelopes);
        let edges = Edges { intake, outlets: HashMap::new(), splits: Vec::new() };
        let run = plan.start_fragment(cut, Cut::DRIVER, edges, cancel).await?;
        let fetch = async {
            for (link, _) in cut.exchanges_to(Cut::DRIVER) {
                let sizes = || self.tally.sent(link).map(|sent| sent.bytes);
                let pages = sizes()
                    .any(|it| it > self.most_fetched)
                    .then(|| sizes().sum::<u64>().div_ceil(self.most_fetched));
                session.order(&Order::Fetch { feed: self.feed(link, None), pages }).await?;
                while let Some(envelope) = session.next().await? {
                    match envelope.link {
                        ..0 => self.tally.hear(&envelope)?,
                        _ => drop(sender.send(Ok(envelope)).await),
                    }
                }
            }
            Ok(())
        };
        let fetched = tokio::select! {
            fetched = fetch => fetched,
            _ = run.wait_until_finished() => Ok(()),
        };
        // The end of its input would have it commit.
        let _open = fetched.is_err().then_some(sender).inspect(|_| run.kill_all_no_wait());
        let result = run.wait_until_finished().await;
        self.tally.add(StepNote::all(run.report()));
        fetched.and(result)?;
        self.tally.finish(Cut::DRIVER)
    }

    /// What cannot be removed is hidden, and is no reason to fail a run that has committed.
    async fn sweep(&self) {
        for sweep in self.cut.pieces.iter().filter_map(|piece| piece.leg.as_ref()?.sweep.clone()) {
            if let Ok(Err(error)) = spawn_blocking(move || sweep()).await {
                tracing::warn!("{error}");
            }
        }
    }
}
