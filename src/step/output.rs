//! A step's outbox.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;

use super::packet::{Packet, Record, Records};
use super::{ErrorHop, Progress, Tap};
use crate::error::{Error, Result};
use crate::row::serde::Layout;
use crate::row::{BatchBuilder, Row, Time, Value, batch};

/// Where a step puts its rows. Nothing here waits: the engine sends them on after the turn, and
/// gives the step no other turn until they have gone. So put about a batch a turn, not everything.
///
/// ```
/// use samovar::{Error, Flow, Input, Output, Result, Step};
///
/// struct RejectRefunds;
///
/// impl Step for RejectRefunds {
///     async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
///         let Some(row) = input.get_row() else { return Ok(Flow::NeedInput) };
///         match row.get::<i64>("quantity")? {
///             ..0 => output.put_error(row, Error::new("it is negative").in_field("quantity"))?,
///             _ => output.put_row(row)?,
///         }
///         Ok(Flow::Continue)
///     }
/// }
/// ```
pub struct Output {
    spec: Arc<OutputSpec>,
    /// For each port, the rows that were put one by one.
    builders: Vec<Option<BatchBuilder>>,
    staged: VecDeque<Staged>,
    counts: Counts,
    /// The latest watermark that was put.
    watermark: Time,
    is_idle: bool,
    /// The input's watermark passes up to here; with `None`, the step puts its own.
    hold: Option<Time>,
}

pub(crate) enum Staged {
    /// With the output port.
    Rows(usize, Packet),
    /// For every port.
    Progress(Progress),
}

pub(crate) struct OutputSpec {
    /// The main port, the named ones, and last the error hop if it is read.
    pub ports: Vec<PortSpec>,
    pub errors: Option<ErrorHop>,
    pub batch_size: usize,
    pub is_blocking: bool,
    pub is_in_loop: bool,
}

#[derive(Clone)]
pub(crate) struct PortSpec {
    /// With `None`, packets pass as they are.
    pub schema: Option<SchemaRef>,
    pub is_read: bool,
    /// What each row adds to the W counter.
    pub weight: u64,
    /// Only with a monitor.
    pub tap: Option<Arc<Tap>>,
}

impl PortSpec {
    /// One that passes packets on as they are, and counts nothing.
    pub const INNER: Self = Self { schema: None, is_read: true, weight: 0, tap: None };
}

/// What a step has done since the counts were last collected.
#[derive(Default)]
pub(crate) struct Counts {
    pub input: u64,
    pub output: u64,
    pub written: u64,
    pub updated: u64,
    pub rejected: u64,
}

impl Output {
    pub(crate) fn new(spec: &Arc<OutputSpec>) -> Self {
        let builders = spec.ports.iter().map(|_| None).collect();
        Self {
            spec: Arc::clone(spec),
            builders,
            staged: VecDeque::new(),
            counts: Counts::default(),
            watermark: Time::MIN,
            is_idle: false,
            hold: Some(if spec.is_blocking { Time::MIN } else { Time::MAX }),
        }
    }

    /// Puts one row: a value for each of the step's fields, in order. A value of another type is
    /// converted if that loses nothing.
    pub fn put_row<'a>(&mut self, values: impl IntoIterator<Item = Value<'a>>) -> Result<()> {
        self.put_row_on(0, values)
    }

    /// Like [`put_row`](Self::put_row). Named [ports](super::Ports) are numbered from 1.
    pub fn put_row_on<'a>(
        &mut self,
        port: usize,
        values: impl IntoIterator<Item = Value<'a>>,
    ) -> Result<()> {
        let mut builder = match self.builders.get_mut(port).and_then(Option::take) {
            Some(builder) => builder,
            None => BatchBuilder::new(Arc::clone(self.schema(port)?), 0)?,
        };
        let pushed = builder.push_row(values);
        let is_full = builder.is_full(self.spec.batch_size);
        self.builders[port] = Some(builder);
        if is_full { pushed.and(self.flush_port(port)) } else { pushed }
    }

    /// Puts a batch that has the step's fields.
    pub fn put_batch(&mut self, batch: RecordBatch) -> Result<()> {
        self.put_batch_on(0, batch)
    }

    /// Like [`put_batch`](Self::put_batch). Named [ports](super::Ports) are numbered from 1.
    pub fn put_batch_on(&mut self, port: usize, mut batch: RecordBatch) -> Result<()> {
        if let Some(schema) = &self.port(port)?.schema
            && !Arc::ptr_eq(schema, batch.schema_ref())
        {
            let (_, columns, rows) = batch.into_parts();
            batch = batch::new(Arc::clone(schema), columns, rows)
                .map_err(|error| error.prefixed("the batch does not have the step's fields"))?;
        }
        self.flush_port(port)?;
        match batch.num_rows() {
            0 => {}
            rows if rows <= self.spec.batch_size => self.stage(port, Packet::Batch(batch)),
            _ => batch::slices(&batch, self.spec.batch_size)
                .for_each(|it| self.stage(port, Packet::Batch(it))),
        }
        Ok(())
    }

    /// Puts `rows` rows, given as a column for each of the step's fields.
    pub fn put_columns(&mut self, columns: Vec<ArrayRef>, rows: usize) -> Result<()> {
        self.put_batch(batch::new(Arc::clone(self.schema(0)?), columns, rows)?)
    }

    /// Hands something of about `size` bytes to the [next stage](super::Bound::stage) of this step.
    pub fn put_item(&mut self, item: impl Any + Send, size: usize) {
        self.stage(0, Packet::Item { item: Box::new(item), size });
    }

    /// Sends an input row down the error hop. If no step reads `errors`, this returns `error`
    /// instead, so that `?` fails the run.
    pub fn put_error<'a>(
        &mut self,
        row: impl IntoIterator<Item = Value<'a>>,
        error: Error,
    ) -> Result<()> {
        match self.has_error_hop() {
            true => self.put_rejected(row, ErrorHop::details(&error)),
            false => Err(error),
        }
    }

    /// Like [`put_error`](Self::put_error), with the count, description, fields and codes given.
    pub(crate) fn put_rejected<'a>(
        &mut self,
        row: impl IntoIterator<Item = Value<'a>>,
        details: [Value<'a>; 4],
    ) -> Result<()> {
        let hop = self.spec.errors.as_ref().ok_or_else(|| Error::new("no step reads `errors`"))?;
        let values = hop.values(details);

        self.put_row_on(self.spec.ports.len() - 1, row.into_iter().chain(values))
    }

    /// Applies `work` to a batch. If that fails, it finds the rows at fault by halving, sends them
    /// to [`put_error`](Self::put_error), and applies `work` to the rest, which it also returns.
    pub fn isolate<T>(
        &mut self,
        batch: RecordBatch,
        work: impl Fn(&RecordBatch) -> Result<T>,
    ) -> Result<(RecordBatch, T)> {
        let error = match work(&batch) {
            Ok(result) => return Ok((batch, result)),
            Err(error) => error,
        };
        // With many bad rows, halving tries nearly every row alone.
        let hinted = error.suspects().iter().filter(|row| **row < batch.num_rows());
        let errors = Vec::from_iter(
            hinted.filter_map(|&row| Some((row, work(&batch.slice(row, 1)).err()?))),
        );
        if !errors.is_empty()
            && let rest = batch::without(&batch, errors.iter().map(|(row, _)| *row))?
            && let Ok(result) = work(&rest)
        {
            for (index, error) in errors {
                self.put_error(Row { batch: &batch, index }, error)?;
            }
            return Ok((rest, result));
        }
        let mut rejected = Vec::new();
        let mut suspects = vec![(0, batch.num_rows())];
        while let Some((start, len)) = suspects.pop() {
            match work(&batch.slice(start, len)) {
                Ok(_) => {}
                Err(_) if len > 1 => {
                    suspects.extend([(start + len / 2, len - len / 2), (start, len / 2)])
                }
                Err(error) => {
                    self.put_error(Row { batch: &batch, index: start }, error)?;
                    rejected.push(start);
                }
            }
        }
        let rest = batch::without(&batch, rejected)?;
        work(&rest).map(|result| (rest, result))
    }

    /// Says, after the rows put so far, that rows before `time` are late from now on.
    ///
    /// By default the input's watermark goes on whenever the step waits for input and for no mail.
    /// Once a step has called this, only its own do.
    pub fn put_watermark(&mut self, time: Time) -> Result<()> {
        self.put_progress(Progress::Watermark(time))
    }

    /// Says that no rows are expected for now, so that steps with other inputs go on without this
    /// one. The next [watermark](Self::put_watermark) ends that.
    pub fn put_idle(&mut self) -> Result<()> {
        self.put_progress(Progress::Idle)
    }

    /// Lets the input's watermark pass only up to `time`, for a step that holds rows from then on.
    pub fn hold_watermark(&mut self, time: Time) {
        self.hold = Some(time);
    }

    /// For a step that from now on holds rows until its input ends, having run out of memory.
    pub(crate) fn start_blocking(&mut self) -> Result<()> {
        if self.spec.is_in_loop {
            return Err(Error::new("it has run out of memory, and cannot spill inside a loop")
                .help("raise the memory limit"));
        }
        self.hold_watermark(Time::MIN);
        Ok(())
    }

    /// Passes on the input's progress, as far as the step allows.
    pub(crate) fn follow(&mut self, input: Progress) -> Result<()> {
        match (self.hold, input) {
            (None | Some(Time::MIN), _) => Ok(()),
            (Some(hold), Progress::Watermark(time)) => {
                self.stage_progress(Progress::Watermark(time.min(hold)))
            }
            (Some(_), Progress::Idle) => self.stage_progress(input),
        }
    }

    pub(crate) fn put_progress(&mut self, progress: Progress) -> Result<()> {
        self.hold = None;
        self.stage_progress(progress)
    }

    /// Stages it if it is news.
    fn stage_progress(&mut self, progress: Progress) -> Result<()> {
        let before = (self.watermark, self.is_idle);
        match progress {
            Progress::Watermark(time) => {
                (self.watermark, self.is_idle) = (self.watermark.max(time), false)
            }
            Progress::Idle => self.is_idle = true,
        }
        if (self.watermark, self.is_idle) != before {
            self.flush_ports()?;
            let progress =
                if self.is_idle { Progress::Idle } else { Progress::Watermark(self.watermark) };
            self.staged.push_back(Staged::Progress(progress));
        }
        Ok(())
    }

    /// Whether any step reads this port. Rows put on one that is not read are dropped.
    pub fn is_read(&self, port: usize) -> bool {
        self.port(port).is_ok_and(|port| port.is_read)
    }

    /// Whether [`put_error`](Self::put_error) would take a row.
    pub(crate) fn has_error_hop(&self) -> bool {
        self.spec.errors.is_some()
    }

    /// The most rows that a batch has in this run.
    pub fn batch_size(&self) -> usize {
        self.spec.batch_size
    }

    /// Counts rows read from a file or a server (I).
    pub fn count_input(&mut self, rows: usize) {
        self.counts.input += rows as u64;
    }

    /// Counts rows written to a file or a server (O).
    pub fn count_output(&mut self, rows: usize) {
        self.counts.output += rows as u64;
    }

    /// Counts rows updated in a database (U).
    pub fn count_updated(&mut self, rows: usize) {
        self.counts.updated += rows as u64;
    }

    pub(crate) fn put_records<T: Record>(&mut self, values: Vec<T>, layout: &Arc<Layout>) {
        if !values.is_empty() {
            self.stage(
                0,
                Packet::Records(Box::new(Records { values, layout: Arc::clone(layout) })),
            );
        }
    }

    pub(crate) fn stage(&mut self, port: usize, packet: Packet) {
        let spec = &self.spec.ports[port];
        if self.spec.errors.is_some() && port + 1 == self.spec.ports.len() {
            self.counts.rejected += packet.rows() as u64;
        }
        self.counts.written += packet.rows() as u64 * spec.weight;
        if let Some(tap) = &spec.tap {
            tap.see(&packet);
        }
        if spec.is_read {
            self.staged.push_back(Staged::Rows(port, packet));
        }
    }

    pub(crate) fn has_staged(&self) -> bool {
        !self.staged.is_empty()
    }

    pub(crate) fn take_staged(&mut self) -> Option<Staged> {
        self.staged.pop_front()
    }

    /// Stages the rows that were put one by one, and returns the counts since the last call.
    pub(crate) fn flush(&mut self) -> Result<Counts> {
        self.flush_ports()?;
        Ok(std::mem::take(&mut self.counts))
    }

    fn flush_ports(&mut self) -> Result<()> {
        (0..self.builders.len()).try_for_each(|port| self.flush_port(port))
    }

    fn flush_port(&mut self, port: usize) -> Result<()> {
        if let Some(builder) = self.builders[port].take() {
            let batch =
                builder.finish().map_err(|error| error.prefixed("a row was put only in part"))?;
            if batch.num_rows() > 0 {
                self.stage(port, Packet::Batch(batch));
            }
        }
        Ok(())
    }

    fn port(&self, port: usize) -> Result<&PortSpec> {
        self.spec
            .ports
            .get(port)
            .ok_or_else(|| Error::new(format!("the step has no output port {port}")))
    }

    fn schema(&self, port: usize) -> Result<&SchemaRef> {
        let schema = self.port(port)?.schema.as_ref();
        schema.ok_or_else(|| Error::new("only the last stage of a step can put rows or columns"))
    }
}
