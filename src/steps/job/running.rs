//! The running half of the step that runs children.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::groups::{Group, Groups};
use super::handover::{Assignments, Handover};
use super::{Measure, files};
use crate::error::{Error, ErrorKind, Result};
use crate::row::conform::Conformer;
use crate::row::{Row, Value, batch, types};
use crate::state::Block;
use crate::step::{
    Call, Context, Flow, Input, Link, Outcome, Output, ResultRows, Results, Snapshot, Step, expand,
    without_texts,
};

pub(super) const OUTCOMES: usize = 1;
pub(super) const ROWS: usize = 2;
pub(super) const FILES: usize = 3;

pub(super) enum Target {
    File(PathBuf),
    Field(usize),
}

pub(super) struct Plan {
    pub target: Target,
    pub params: Assignments,
    pub vars: Assignments,
    pub uses_last_row: bool,
    pub expands_file: bool,
    pub handover: Handover,
    pub timeout: Option<Duration>,
    pub tolerates_failures: bool,
    pub measures: Vec<Measure>,
    pub rows: SchemaRef,
    pub call: Call,
    pub link: Arc<Link>,
}

struct Ran {
    group: Group,
    results: Results,
    took: Duration,
}

pub(super) struct RunStep {
    /// Ends the open group if no row does.
    timer: Option<std::pin::Pin<Box<tokio::time::Sleep>>>,
    plan: Arc<Plan>,
    groups: Groups,
    cancel: CancellationToken,
    /// A task of its own, so that the child has cleaned up before the step is disposed.
    running: Option<JoinHandle<Result<Ran>>>,
    ran: Option<Result<Ran>>,
    /// Each with its port.
    unsent: VecDeque<(usize, Block)>,
}

impl Plan {
    fn file(&self, group: &Group) -> Result<PathBuf> {
        let path = match &self.target {
            Target::File(file) => return Ok(file.clone()),
            Target::Field(at) => Value::at(group.first.column(*at), 0).to_string(),
        };
        let frame = &self.link.frame;
        if !self.expands_file {
            return Ok(frame.beside(path));
        }
        let unset = |name: &str| Error::new(format!("the variable `{name}` has no value"));
        let path = expand(&path, &|name| frame.get(name).ok_or_else(|| unset(name)))?;
        Ok(frame.beside(self.link.launcher().local_path(&path)?))
    }

    async fn run(self: Arc<Self>, group: Group, cancel: CancellationToken) -> Result<Ran> {
        let (file, mut blocks) = (self.file(&group)?, Vec::new());
        for block in &group.blocks {
            blocks.push(self.call.store.keep(&self.handover.apply(&block.load().await?)?).await?);
        }
        let (rows, log) = (ResultRows::of(blocks, None).await?, self.link.given.log.inner(None));
        let row = if self.uses_last_row { &group.last } else { &group.first };
        let call = Call {
            params: self.params.evaluate(row)?,
            vars: self.vars.evaluate(row)?,
            given: Results { rows, log: log.clone(), ..Results::default() },
            cancel: cancel.clone(),
            ..self.call.clone()
        };
        let (start, mut child) = (Instant::now(), self.link.launcher().launch(&file, call));
        let results = match self.timeout {
            None => child.await,
            Some(limit) if let Ok(results) = tokio::time::timeout(limit, &mut child).await => {
                results
            }
            Some(limit) => {
                cancel.cancel();
                child.await.failed(Error::timed_out(limit))
            }
        };
        if !results.has_succeeded {
            let error = results.error.clone().unwrap_or_else(|| Error::new("it has failed"));
            let is_tolerated = matches!(error.kind(), ErrorKind::Failed | ErrorKind::Init);
            let error = error.in_child(&file);
            if !self.tolerates_failures || !is_tolerated {
                return Err(error);
            }
            log.warn(&file.to_string_lossy(), error);
        }
        Ok(Ran { group, results: Results { log, ..results }, took: start.elapsed() })
    }

    /// Rows that a child has left, with the fields of the port.
    fn conformed(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let (mut rows, wanted) = (without_texts(rows), self.rows.fields());
        let lacks_one =
            wanted.iter().any(|it| types::position(rows.schema_ref(), it.name()).is_err());
        if lacks_one && rows.num_columns() >= wanted.len() {
            let fields = rows.schema_ref().fields().iter().zip(wanted);
            let schema =
                types::schema_of(fields.map(|(it, wanted)| types::renamed(it, wanted.name())))?;
            rows = batch::new(schema, rows.columns()[..wanted.len()].to_vec(), rows.num_rows())?;
        }
        let rows = Conformer::new(Arc::clone(&self.rows)).apply(rows);
        rows.map_err(|error| error.prefixed("the child's rows do not have the declared fields"))
    }
}

impl Ran {
    fn measure(&self, measure: Measure) -> Value<'static> {
        let Results { counters, has_succeeded, error, exit_status, .. } = &self.results;
        let count = match measure {
            Measure::Succeeded => return (*has_succeeded).into(),
            Measure::Log => return self.results.log_text().into(),
            Measure::ExitStatus => return (*exit_status).into(),
            Measure::Errors => error.is_some().into(),
            Measure::Milliseconds => self.took.as_millis() as u64,
            Measure::Input => counters.input,
            Measure::Output => counters.output,
            Measure::Read => counters.read,
            Measure::Written => counters.written,
            Measure::Updated => counters.updated,
            Measure::Rejected => counters.rejected,
        };
        (count as i64).into()
    }
}

impl RunStep {
    pub fn new(plan: &Arc<Plan>, groups: Groups) -> Self {
        let (cancel, running, ran, unsent) = Default::default();
        Self { timer: None, plan: Arc::clone(plan), groups, cancel, running, ran, unsent }
    }

    fn put(&mut self, ran: Ran, output: &mut Output) -> Result<()> {
        if output.is_read(OUTCOMES) {
            let first = Row { batch: &ran.group.first, index: 0 };
            let measures = self.plan.measures.iter().map(|it| -> Value { ran.measure(*it) });
            output.put_row_on(OUTCOMES, first.into_iter().chain(measures))?;
        }
        if output.is_read(FILES) {
            files::put(&ran.results.files, FILES, output)?;
        }
        if output.is_read(ROWS) {
            self.unsent.extend(ran.results.rows.blocks.iter().map(|block| (ROWS, block.clone())));
        }
        self.unsent.extend(ran.group.blocks.into_iter().map(|block| (0, block)));
        Ok(())
    }
}

impl Step for RunStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.cancel = context.cancellation_token();
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if self.running.is_some() {
            return Ok(Flow::Wait);
        }
        if let Some(ran) = self.ran.take() {
            self.put(ran?, output)?;
        }
        if let Some((port, block)) = self.unsent.pop_front() {
            let rows = block.load().await?;
            output.put_batch_on(
                port,
                if port == ROWS { self.plan.conformed(&rows)? } else { rows },
            )?;
            return Ok(Flow::Continue);
        }
        if input.is_flushing() {
            return Ok(Flow::NeedInput);
        }
        if self.groups.unread.is_none() {
            self.groups.unread = input.get_batch();
        }
        let is_overdue = self.groups.deadline().is_some_and(|it| it <= tokio::time::Instant::now());
        let group = match self.groups.unread {
            Some(_) => self.groups.next().await?,
            None if (input.is_ended() || is_overdue) && self.groups.open.is_some() => {
                self.groups.open.take()
            }
            None => {
                self.timer =
                    self.groups.deadline().map(|it| Box::pin(tokio::time::sleep_until(it)));
                return Ok(Flow::NeedInput);
            }
        };
        let run = |group| Arc::clone(&self.plan).run(group, self.cancel.child_token());
        self.running = group.map(|group| tokio::spawn(run(group).in_current_span()));
        Ok(Flow::Continue)
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        if self.timer.as_mut().is_some_and(|timer| timer.poll_unpin(cx).is_ready()) {
            self.timer = None;
            return Poll::Ready(());
        }
        let Some(running) = &mut self.running else { return Poll::Pending };
        let ran = std::task::ready!(running.poll_unpin(cx));
        (self.running, self.ran) = (None, Some(ran.map_err(Error::from).flatten()));
        Poll::Ready(())
    }

    fn can_snapshot(&self) -> bool {
        self.running.is_none() && self.ran.is_none() && self.unsent.is_empty()
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        self.groups.snapshot(to);
        Ok(())
    }

    async fn dispose(&mut self, _: &Outcome) -> Result<()> {
        self.cancel.cancel();
        if let Some(running) = self.running.take() {
            _ = running.await;
        }
        Ok(())
    }
}
