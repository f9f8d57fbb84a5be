use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Sleep, sleep};

use super::field::{TimeField, extremes, unmarked};
use super::{TimeSpan, TimeUnit};
use crate::error::Result;
use crate::row::Time;
use crate::step::{
    Binder, Bound, Context, Flow, Input, Output, Reads, Setting, Snapshot, Step, StepConfig,
};

/// Says which field holds each row's event time, and how far out of order rows may come.
///
/// The watermark is the greatest time so far, less the delay. It tells later steps, such as
/// `window`, when they can stop waiting for rows. Every row passes.
///
/// ```
/// use samovar::steps::{TimeUnit, Watermark};
///
/// let clock = Watermark::new("ts").unit(TimeUnit::Milliseconds).delay("2s").idle("1m");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Watermark {
    /// The field: a timestamp, a date, or an integer with a `unit`.
    time: String,
    /// What an integer time counts, from 1970.
    unit: Option<TimeUnit>,
    /// How far a row may be behind the greatest time before it. By default, not at all.
    delay: Option<Setting<TimeSpan>>,
    /// After waiting this long for a row, let steps with other inputs go on without this one.
    idle: Option<Setting<TimeSpan>>,
}

impl Watermark {
    /// Takes event time from this field.
    pub fn new(time: impl Into<String>) -> Self {
        Self { time: time.into(), unit: None, delay: None, idle: None }
    }

    /// Says what an integer time counts.
    #[must_use]
    pub fn unit(self, unit: TimeUnit) -> Self {
        Self { unit: Some(unit), ..self }
    }

    /// Allows rows to be this far out of order.
    #[must_use]
    pub fn delay(self, delay: impl Into<Setting<TimeSpan>>) -> Self {
        Self { delay: Some(delay.into()), ..self }
    }

    /// Stops holding other inputs back after waiting this long for a row.
    #[must_use]
    pub fn idle(self, idle: impl Into<Setting<TimeSpan>>) -> Self {
        Self { idle: Some(idle.into()), ..self }
    }

    /// What it means for rows that have these fields.
    pub(in crate::steps) fn timing(&self, schema: &Schema, binder: &Binder) -> Result<Timing> {
        let time = TimeField::of(schema, &self.time, self.unit)?;
        let delay = self.delay.as_ref().map_or(Ok(0), |it| it.not_negative(binder, "delay"))?;
        let idle = self.idle.as_ref().map(|it| it.duration(binder, "idle")).transpose()?;
        let mut fields: Vec<_> = schema.fields().iter().map(|it| unmarked(it)).collect();
        fields[time.position] = time.marked(time.field.name());
        Ok(Timing { time, delay, idle, schema: Arc::new(Schema::new(fields)) })
    }
}

pub(in crate::steps) struct Timing {
    pub time: TimeField,
    /// In microseconds.
    pub delay: i64,
    pub idle: Option<Duration>,
    /// The same fields, with that of the time marked.
    pub schema: SchemaRef,
}

#[async_trait]
impl StepConfig for Watermark {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        binder.field(&self.time)?;
        let Timing { time, delay, idle, schema } = self.timing(&binder.input(), binder)?;
        Ok(Bound::new(schema)
            .reads(Reads::NamedAndPassesTheRest)
            .resumable_as(format!("watermark on {}", time.field.name()))
            .makes_watermarks()
            .stage(move || WatermarkStep {
                time: time.clone(),
                delay,
                greatest: i64::MIN,
                has_started: false,
                idleness: idle.map(Idleness::new),
            }))
    }
}

#[derive(Serialize, Deserialize)]
struct Saved {
    greatest: Time,
}

struct WatermarkStep {
    time: TimeField,
    delay: i64,
    greatest: i64,
    has_started: bool,
    idleness: Option<Idleness>,
}

impl WatermarkStep {
    fn watermark(&self) -> Time {
        Time::from_micros(self.greatest.saturating_sub(self.delay))
    }

    /// A row that is behind gets the exact watermark before it, so that whether it is late does
    /// not depend on where batches end.
    fn pass(&mut self, rows: &RecordBatch, times: &[i64], output: &mut Output) -> Result<()> {
        const CHUNK: usize = 64;
        let (mut start, mut announced) = (0, self.watermark());
        for (number, chunk) in times.chunks(CHUNK).enumerate() {
            let (least, greatest) = extremes(chunk);
            if least + self.delay >= greatest.max(self.greatest) {
                self.greatest = greatest.max(self.greatest);
                continue;
            }
            for (row, time) in (number * CHUNK..).zip(chunk) {
                if time + self.delay < self.greatest && announced < self.watermark() {
                    output.put_batch(rows.slice(start, row - start))?;
                    (start, announced) = (row, self.watermark());
                    output.put_watermark(announced)?;
                }
                self.greatest = self.greatest.max(*time);
            }
        }
        output.put_batch(rows.slice(start, rows.num_rows() - start))?;
        output.put_watermark(self.watermark())
    }
}

impl Step for WatermarkStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        let restored = context.restored();
        let saved: Vec<Saved> =
            if restored.is_rescaled() { restored.all()? } else { restored.dealt()? };
        self.greatest = saved.iter().map(|it| it.greatest).min().unwrap_or(Time::MIN).micros();
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let rows = input.get_batch();
        // This also ends idleness, and keeps the input's own watermarks from passing.
        if !std::mem::replace(&mut self.has_started, true) || rows.is_some() {
            output.put_watermark(self.watermark())?;
        }
        if let Some(rows) = rows {
            self.idleness.iter_mut().for_each(Idleness::reset);
            let (rows, times) = self.time.read(rows, output)?;
            self.pass(&rows, &times, output)?;
        } else if self.idleness.as_ref().is_some_and(Idleness::has_come) {
            output.put_idle()?;
        }
        Ok(Flow::NeedInput)
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        self.idleness.as_mut().map_or(Poll::Pending, |idleness| idleness.poll(cx))
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put(&Saved { greatest: Time::from_micros(self.greatest) })
    }
}

/// Measures how long a step has waited for input.
///
/// A step is not polled under back-pressure. So the wait is counted in ticks, each of which starts
/// at a poll, and a stall of any length counts for one at most.
struct Idleness {
    tick: Duration,
    ticks: u32,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Idleness {
    const TICKS: u32 = 8;

    fn new(limit: Duration) -> Self {
        Self { tick: limit / Self::TICKS, ticks: 0, timer: None }
    }

    fn reset(&mut self) {
        (self.ticks, self.timer) = (0, None);
    }

    fn has_come(&self) -> bool {
        self.ticks == Self::TICKS
    }

    /// Ready once for each wait that reaches the limit.
    fn poll(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        if self.has_come() {
            return Poll::Pending;
        }
        while !self.has_come() {
            ready!(self.timer.get_or_insert_with(|| Box::pin(sleep(self.tick))).as_mut().poll(cx));
            (self.ticks, self.timer) = (self.ticks + 1, None);
        }
        Poll::Ready(())
    }
}
