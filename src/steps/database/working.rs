//! The frame of a step that takes rows to a database: a concurrent stage makes them fit, and an
//! ordered one gathers them while the database is busy with those before.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::work::{Arrival, Done, Job, Piece, Timing, Work, with_row};
use crate::database::{Column, Journal, Plan, Session, fit};
use crate::error::{Error, Result};
use crate::row::{Row, batch};
use crate::state::{Block, CheckpointId};
use crate::step::{
    Binder, Bound, Context, Flow, Input, MailboxExecutor, Outcome, Output, Progress, Reads,
    Snapshot, Spread, Step,
};

/// How much is gathered for one turn at the database.
const MOST_BYTES: usize = 16 << 20;
const BULK_ROWS: usize = 1 << 17;
/// The same for work that takes a statement a row.
const ROWS: usize = 1 << 11;

pub(super) struct Frame {
    pub session: Arc<Session>,
    pub output: SchemaRef,
    /// The input fields that go to the database, and the column that each must fit.
    pub positions: Vec<usize>,
    pub columns: Vec<Column>,
    /// `None` for a step that only reads.
    pub plan: Option<Arc<Plan>>,
    /// Whether the work is just the plan's first change.
    pub is_bulk: bool,
    pub work: Arc<dyn Work>,
    pub timing: Timing,
    /// Whether the work has something to [finish](Work::finish), though it does not write.
    pub finishes: bool,
}

impl Frame {
    /// For a step that only reads, and sends no fields yet.
    pub fn new(session: Arc<Session>, output: SchemaRef, work: impl Work) -> Self {
        let (positions, columns, work) = (Vec::new(), Vec::new(), Arc::new(work));
        let (plan, is_bulk, timing, finishes) = Default::default();
        Self { session, output, positions, columns, plan, is_bulk, work, timing, finishes }
    }

    pub fn sends(self, positions: Vec<usize>, columns: Vec<Column>) -> Self {
        Self { positions, columns, ..self }
    }

    /// Sends these fields as they are.
    pub fn sends_parameters(self, positions: Vec<usize>, is_lenient: bool) -> Self {
        let columns = (0..positions.len())
            .map(|at| Column::any(&at.to_string()).lenient(is_lenient))
            .collect();
        self.sends(positions, columns)
    }

    pub fn writes(self, plan: Arc<Plan>) -> Self {
        Self { plan: Some(plan), ..self }
    }

    pub fn commits_every(mut self, rows: Option<usize>) -> Self {
        self.timing.commit_every = rows;
        self
    }

    pub fn bind(self, binder: &Binder) -> Bound {
        let output = Arc::clone(&self.output);
        let mut bound =
            Bound::new(Arc::clone(&output)).reads(Reads::NamedAndPassesTheRest).resumable();
        if let Some(plan) = &self.plan {
            bound = bound.single("the steps of a run write to a database over one connection");
            if binder.is_preview() {
                return bound.stage(move || Unwritten(Arc::clone(&output)));
            }
            self.session.enlist(&binder.name, plan);
            bound = bound.writes().resumable_as(plan.shape());
        } else if !binder.inputs().is_empty() {
            bound = bound.spreads(Spread::Anywhere);
        }
        let (frame, name) = (Arc::new(self), Arc::clone(&binder.name));
        if !binder.inputs().is_empty() {
            let frame = Arc::clone(&frame);
            bound = bound.concurrent_stage(move || FitStage(Arc::clone(&frame)));
        }
        bound.stage(move || WorkStage::new(&frame, &name)).rejects(binder.input())
    }
}

/// Stands in for a step that writes, in a preview. The fields that it would add are null.
struct Unwritten(SchemaRef);

impl Step for Unwritten {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(rows) = input.get_batch() {
            let added = self.0.fields()[rows.num_columns()..].iter();
            let added = added.map(|field| new_null_array(field.data_type(), rows.num_rows()));
            output.put_columns(
                rows.columns().iter().cloned().chain(added).collect(),
                rows.num_rows(),
            )?;
        }
        Ok(Flow::NeedInput)
    }
}

struct FitStage(Arc<Frame>);

impl Step for FitStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        let Frame { positions, columns, plan, is_bulk, .. } = &*self.0;
        let (fitted, rejects) = fit(&rows, positions, columns)?;
        let others = |all: &RecordBatch| match rejects.is_empty() {
            true => Ok(all.clone()),
            false => batch::without(all, rejects.keys().copied()),
        };
        let fitted = match plan {
            Some(plan) if *is_bulk => plan.changes[0].encode(others(&fitted)?)?,
            _ => others(&fitted)?.into(),
        };
        let (piece, size) = (Piece { rows: others(&rows)?, fitted }, batch::size(&rows));
        output.put_item(Arrival { rows, rejects, piece }, size);
        Ok(Flow::NeedInput)
    }
}

/// This is a stored format.
#[derive(Serialize, Deserialize)]
struct Saved {
    journal: Journal,
    has_finished: bool,
}

struct WorkStage {
    frame: Arc<Frame>,
    name: Arc<str>,
    /// From `init` on, when it has joined the session.
    running: Option<(MailboxExecutor<Self>, CancellationToken)>,
    waiting: Vec<Arrival>,
    /// The rows and bytes that are waiting.
    gathered: (usize, usize),
    uncommitted: usize,
    is_busy: bool,

    ready: VecDeque<Block>,
    /// How far event time had come behind the rows of the last job.
    progress: Option<Progress>,
    has_started: bool,
    has_finished: bool,
    /// The checkpoint whose commit must not carry later rows. Nothing is written until it ends.
    held_for: Option<CheckpointId>,
    is_released: bool,
}

impl WorkStage {
    fn new(frame: &Arc<Frame>, name: &Arc<str>) -> Self {
        Self {
            frame: Arc::clone(frame),
            name: Arc::clone(name),
            running: None,
            waiting: Vec::new(),
            gathered: (0, 0),
            uncommitted: 0,
            is_busy: false,
            ready: VecDeque::new(),
            progress: None,
            has_started: frame.plan.is_none(),
            has_finished: frame.plan.is_none() && !frame.finishes,
            held_for: None,
            is_released: false,
        }
    }

    fn gather(&mut self, arrival: Arrival, output: &Output) -> Result<()> {
        let fails_now = !output.has_error_hop() && self.frame.timing.commit_every.is_none();
        if let Some((row, error)) = arrival.rejects.first_key_value().filter(|_| fails_now) {
            return Err(with_row(error.clone(), &arrival.rows, *row));
        }
        self.gathered.0 += arrival.rows.num_rows();
        self.gathered.1 += batch::size(&arrival.rows);
        self.waiting.push(arrival);
        Ok(())
    }

    fn is_full(&self) -> bool {
        let (rows, bytes) = self.gathered;
        rows >= if self.frame.is_bulk { BULK_ROWS } else { ROWS } || bytes >= MOST_BYTES
    }

    fn has_work(&self, input: &Input) -> bool {
        !self.waiting.is_empty() || !self.has_started || input.is_ended() && !self.has_finished
    }

    fn start_job(&mut self, input: &Input, output: &Output) {
        let Some((mailbox, _)) = &self.running else { return };
        let job = Job {
            step: Arc::clone(&self.name),
            work: Arc::clone(&self.frame.work),
            writes: self.frame.plan.is_some(),
            has_error_hop: output.has_error_hop(),
            arrivals: std::mem::take(&mut self.waiting),
            is_last: input.is_ended() && !self.has_finished,
            timing: Timing { uncommitted: self.uncommitted, ..self.frame.timing.clone() },
        };
        self.has_finished |= job.is_last;
        (self.gathered, self.is_busy, self.has_started) = ((0, 0), true, true);
        let session = Arc::clone(&self.frame.session);
        let progress = (!input.is_ended()).then(|| input.progress());
        let run = async move {
            session.turn().await.spawn(Arc::clone(&job.step), |turn| Box::pin(job.run(turn))).await
        };
        mailbox.spawn(run, move |step, result, output| {
            (step.is_busy, step.progress) = (false, progress);
            step.take_result(result?, output)
        });
    }

    fn take_result(&mut self, (done, job): (Done, Job), output: &mut Output) -> Result<()> {
        output.count_input(done.read);
        output.count_output(done.counts.inserted as usize);
        output.count_updated(done.counts.updated as usize);
        self.ready.extend(done.rows);
        self.uncommitted = job.timing.uncommitted;
        for Arrival { rows, rejects, .. } in job.arrivals {
            for (index, error) in rejects {
                output.put_error(Row { batch: &rows, index }, error)?;
            }
        }
        Ok(())
    }
}

impl Step for WorkStage {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.running = Some((context.mailbox()?, context.cancellation_token()));
        self.frame.session.join();
        if let Some(Saved { journal, has_finished }) = context.restored().get()? {
            self.frame.session.restore(&self.name, journal, context.restored().blocks("writes"));
            (self.has_started, self.has_finished) = (true, has_finished);
        }
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        self.is_released = false;
        if let Some(arrival) = input.get_item() {
            self.gather(arrival, output)?;
        }
        if let Some(rows) = self.ready.pop_front() {
            output.put_batch(rows.load().await?)?;
            return Ok(Flow::Continue);
        }
        self.progress.take().map_or(Ok(()), |progress| output.follow(progress))?;
        if self.has_work(input) && !self.is_busy && self.held_for.is_none() {
            self.start_job(input, output);
        }
        // Asking for input would let a watermark pass the rows that are held.
        let is_held = self.has_work(input) && !self.is_busy;
        let must_wait = is_held || self.is_full() || self.is_busy && input.is_ended();
        Ok(if must_wait { Flow::Wait } else { Flow::NeedInput })
    }

    fn poll_ready(&mut self, _: &mut std::task::Context<'_>) -> Poll<()> {
        if self.is_released { Poll::Ready(()) } else { Poll::Pending }
    }

    /// A step without input has its one turn at the database all the same.
    fn stop(&mut self) -> Flow {
        Flow::Continue
    }

    fn can_snapshot(&self) -> bool {
        self.has_started && !self.is_busy && self.waiting.is_empty() && self.ready.is_empty()
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        if self.frame.plan.is_none() {
            return Ok(());
        }
        self.held_for = Some(to.id());
        let (journal, rows) = self.frame.session.save(&self.name, to.id());
        to.put_blocks("writes", rows);
        to.put(&Saved { journal, has_finished: self.has_finished })
    }

    async fn commit(&mut self, id: CheckpointId) -> Result<()> {
        let Some((_, killed)) = self.running.as_ref().filter(|_| self.frame.plan.is_some()) else {
            return Ok(());
        };
        let commit = self.frame.session.commit(&self.name, id);
        if id == CheckpointId::END {
            return commit.await;
        }
        killed.run_until_cancelled(commit).await.unwrap_or_else(|| Err(Error::cancelled()))
    }

    fn checkpoint_ended(&mut self, id: CheckpointId) {
        self.is_released |= self.held_for.take_if(|held_for| *held_for <= id).is_some();
    }

    async fn dispose(&mut self, outcome: &Outcome) -> Result<()> {
        if self.running.take().is_some() {
            self.frame.session.leave(has_failed(outcome)).await;
        }
        Ok(())
    }
}

pub(super) fn has_failed(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Failed(_) | Outcome::Cancelled)
}
