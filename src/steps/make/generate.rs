use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::Int64Array;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;

use crate::error::Result;
use crate::row::{Type, types};
use crate::step::{
    Binder, Bound, Context, Flow, Input, Output, Ports, Setting, Snapshot, Spread, Step, StepConfig,
};
use crate::steps::TimeSpan;

/// Makes rows with one integer field that counts from 1. Copies share the numbers between them.
///
/// ```
/// use samovar::steps::Generate;
///
/// let ids = Generate::new(1000).field("id");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Generate {
    /// How many. By default it goes on until the run is stopped or no step wants more.
    rows: Option<Setting<u64>>,
    /// The field's name.
    #[serde(default = "default_field")]
    field: String,
    /// Has each copy make one row at a time, this far apart. Unlike with `throttle`, none is then
    /// waiting when the run is stopped.
    every: Option<Setting<TimeSpan>>,
}

fn default_field() -> String {
    "n".into()
}

impl Generate {
    /// Makes this many rows, with the field `n`.
    pub fn new(rows: impl Into<Setting<u64>>) -> Self {
        Self { rows: Some(rows.into()), ..Self::endless() }
    }

    /// Makes rows until the run is stopped or no step wants more.
    pub fn endless() -> Self {
        Self { rows: None, field: default_field(), every: None }
    }

    /// Names the field.
    #[must_use]
    pub fn field(self, name: impl Into<String>) -> Self {
        Self { field: name.into(), ..self }
    }

    /// Makes one row at a time, this far apart.
    #[must_use]
    pub fn every(self, interval: impl Into<Setting<TimeSpan>>) -> Self {
        Self { every: Some(interval.into()), ..self }
    }
}

#[async_trait]
impl StepConfig for Generate {
    fn ports(&self) -> Ports {
        Ports::source()
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let rows = self.rows.as_ref().map_or(Ok(u64::MAX), |rows| binder.setting(rows))?;
        let schema = types::schema_of([Type::Integer.field(&self.field)])?;
        let last = rows.min(i64::MAX as u64);
        let every = self.every.as_ref().map(|it| binder.setting(it)).transpose()?;
        let every = every.map(|it| Duration::from_micros(it.micros().try_into().unwrap_or(0)));
        Ok(Bound::new(schema)
            .stage(move || GenerateStep { series: VecDeque::new(), last, every, due: None })
            .resumable_as("generate")
            .spreads(if self.rows.is_some() {
                Spread::Alone
            } else {
                Spread::Refused("it never ends")
            }))
    }
}

struct GenerateStep {
    /// The next number and the stride of each series that is left to this copy. It has one, unless
    /// the number of copies has changed.
    series: VecDeque<(u64, u64)>,
    last: u64,
    every: Option<Duration>,
    /// With `every`, when the next row may be made.
    due: Option<Instant>,
}

impl Step for GenerateStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        let (copy, copies, restored) =
            (context.copy() as u64, context.copies() as u64, context.restored());
        let share = |(next, stride): (u64, u64)| {
            (next.saturating_add(copy.saturating_mul(stride)), stride.saturating_mul(copies))
        };
        let saved: Vec<Vec<(u64, u64)>> = restored.all()?;
        self.series = match saved.len() {
            0 => [share((1, 1))].into(),
            _ if restored.is_rescaled() => saved.concat().into_iter().map(share).collect(),
            _ => restored.get()?.unwrap_or_default(),
        };
        Ok(())
    }

    async fn process_row(&mut self, _: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some((next, stride)) = self.series.pop_front() else { return Ok(Flow::Done) };
        let Some(ahead) = self.last.checked_sub(next) else { return Ok(Flow::Continue) };
        let mut count = (ahead / stride + 1).min(output.batch_size() as u64);
        if let Some(every) = self.every {
            let now = Instant::now();
            if let Some(due) = self.due.filter(|due| *due > now) {
                self.series.push_front((next, stride));
                return Ok(Flow::Sleep(due));
            }
            (count, self.due) = (1, Some(now + every));
        }
        let numbers =
            Int64Array::from_iter_values((0..count).map(|row| (next + row * stride) as i64));
        self.series.push_back((next.saturating_add(count.saturating_mul(stride)), stride));
        output.put_columns(vec![Arc::new(numbers)], count as usize)?;
        Ok(Flow::Continue)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put(&self.series)
    }
}
