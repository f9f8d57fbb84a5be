//! One attempt at one task. Envelopes come on standard input, and go to standard output.
//!
//! The first that comes is the request, and the last that goes is the note. A failure is told in
//! the note, so that it stays out of Spark's logs and is not tried again. Standard input is closed
//! only to cancel.

use std::sync::Arc;

use tokio::sync::mpsc::Receiver;
use tokio_util::sync::CancellationToken;

use super::edges::{self, Packer};
use super::envelope::{self, Envelope, Post};
use super::ranges::Bounds;
use super::request::{Note, Problem, Request, StepNote, Work};
use crate::error::{Error, Result};
use crate::formats::Split;
use crate::plan::{Cut, Edges, Plan};
use crate::state::decode;
use crate::step::{Purpose, Route};
use crate::sync::Lock;

struct Worker {
    incoming: Receiver<Result<Envelope>>,
    post: Post,
    cancel: CancellationToken,
}

/// `memory_limit` holds unless the user has set one.
pub(crate) async fn work(memory_limit: Option<usize>) -> Result<()> {
    let cancel = CancellationToken::new();
    let at_eof = cancel.clone().drop_guard();
    let mut incoming = envelope::receive(std::io::stdin(), || drop(at_eof));
    let (post, writing) = envelope::send(std::io::stdout());
    let request = decode(&incoming.recv().await.ok_or_else(Error::cancelled)??.data)?;
    let (mut note, mut task) = (Note::default(), 0);
    let worker = Worker { incoming, post: post.clone(), cancel: cancel.clone() };
    if let Err(error) = worker.perform(request, memory_limit, &mut task, &mut note).await {
        note.problems = error.problems().map(Problem::of).collect();
    }
    if cancel.is_cancelled() {
        return Err(Error::cancelled());
    }
    post.send(Envelope::note(task, &note)?).await?;
    drop(post);
    writing.await?
}

impl Worker {
    async fn perform(
        mut self,
        Request { definition, work }: Request,
        memory_limit: Option<usize>,
        task: &mut usize,
        note: &mut Note,
    ) -> Result<()> {
        // A run whose paths are all absolute needs no such folder.
        _ = std::env::set_current_dir(&definition.folder);
        let transformation = definition.transformation(memory_limit)?;
        let store = transformation.settings.store();
        let plan =
            transformation.plan(Purpose::Run, &store, definition.now, None, &self.cancel).await;
        let plan = plan.map_err(|error| error.map_problems(|it| it.prefixed("on an executor")))?;
        check_fields(&plan, &definition.fields)?;
        match work {
            Work::Fragment { fragment, splits } => {
                let marker = self.incoming.recv().await.transpose()?;
                let marker = marker.filter(|it| it.link == Envelope::MARKER);
                *task = marker.ok_or_else(|| Error::new("Spark has not numbered the task"))?.task
                    as usize;
                note.fragment = Some(fragment);
                let cut = Cut::new(&plan, &definition.measures, *task)?;
                let splits = splits.into_iter().nth(*task).unwrap_or_default();
                self.run_fragment(&plan, &cut, (fragment, *task), splits, note).await
            }
            Work::Ranges { link, bounds } => {
                self.send_to_ranges(&Cut::new(&plan, &definition.measures, 0)?, link, &bounds).await
            }
        }
    }

    async fn run_fragment(
        self,
        plan: &Plan<'_>,
        cut: &Cut,
        (fragment, task): (usize, usize),
        splits: Vec<Split>,
        note: &mut Note,
    ) -> Result<()> {
        let sent = Arc::default();
        let outlet = |(link, _)| (link, edges::outlet(cut, link, task, &self.post, &sent));
        let outlets = cut.exchanges_from(fragment).map(outlet).collect();
        let edges = Edges { intake: edges::intake(cut, fragment, self.incoming), outlets, splits };
        let run = plan.start_fragment(cut, fragment, edges, &self.cancel).await?;
        let result = run.wait_until_finished().await;
        (note.steps, note.sent) =
            (StepNote::all(run.report()), std::mem::take(&mut *sent.locked()));
        note.sent.sort_by_key(|sent| sent.link);
        result.map(drop)
    }

    async fn send_to_ranges(mut self, cut: &Cut, link: usize, bounds: &Bounds) -> Result<()> {
        let Route::Ranges(order) = &cut.links[link].inlet.route else {
            return Err(Error::new("the rows have no ranges"));
        };
        let mut packer = None;
        while let Some(envelope) = self.incoming.recv().await.transpose()? {
            let new = || Packer::new(link, envelope.task as usize, bounds.ranges(), &self.post);
            let packer = packer.get_or_insert_with(new);
            for rows in envelope.unpack() {
                let rows = rows?;
                let keys = order.keys(&rows)?;
                packer.add(rows, |row| bounds.range_of(keys.value(row))).await?;
            }
        }
        match &mut packer {
            Some(packer) => packer.flush().await,
            None => Ok(()),
        }
    }
}

/// Fields are inferred from files, which may have changed, or be others here.
fn check_fields(plan: &Plan, expected: &[String]) -> Result<()> {
    let found = plan.fields()?;
    let mut steps = plan.declarations().iter().zip(found.iter().zip(expected));
    let Some((step, (found, expected))) = steps.find(|(_, (found, expected))| found != expected)
    else {
        return Ok(());
    };
    let error =
        Error::new(format!("it has the fields ({found}) on an executor, and ({expected}) here"));
    Err(step.blame(error.help("executors must see the same files, which must not change")))
}
