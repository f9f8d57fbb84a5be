use std::sync::{Arc, Mutex};

use arrow::array::Int64Array;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::row::{Type, types};
use crate::step::{
    Binder, Bound, Context, Flow, Input, Output, Reads, Setting, Snapshot, Spread, Step, StepConfig,
};
use crate::sync::Lock;

/// Numbers the rows, in a new integer field.
///
/// ```
/// use samovar::steps::Sequence;
///
/// let lines = Sequence::new("line").start(10).increment(10);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sequence {
    /// The new field's name.
    field: String,
    /// The first row's number. By default, 1.
    start: Option<Setting<i64>>,
    /// What is added for each row. By default, 1.
    increment: Option<Setting<i64>>,
    /// After this many rows, it starts again.
    cycle: Option<Setting<u64>>,
    /// Steps that name the same counter take turns at it, so that no two give the same number. That
    /// rules out checkpoints.
    counter: Option<String>,
}

impl Sequence {
    /// Numbers the rows from 1.
    pub fn new(field: impl Into<String>) -> Self {
        Self { field: field.into(), start: None, increment: None, cycle: None, counter: None }
    }

    /// Sets the first row's number.
    #[must_use]
    pub fn start(self, start: impl Into<Setting<i64>>) -> Self {
        Self { start: Some(start.into()), ..self }
    }

    /// Sets what is added for each row.
    #[must_use]
    pub fn increment(self, increment: impl Into<Setting<i64>>) -> Self {
        Self { increment: Some(increment.into()), ..self }
    }

    /// Starts again after this many rows.
    #[must_use]
    pub fn cycle(self, rows: impl Into<Setting<u64>>) -> Self {
        Self { cycle: Some(rows.into()), ..self }
    }

    /// Takes turns with the other steps that name this counter.
    #[must_use]
    pub fn counter(self, name: impl Into<String>) -> Self {
        Self { counter: Some(name.into()), ..self }
    }
}

#[async_trait]
impl StepConfig for Sequence {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let or_one = |setting: &Option<_>| setting.as_ref().map_or(Ok(1), |it| binder.setting(it));
        let (start, increment): (i64, i64) = (or_one(&self.start)?, or_one(&self.increment)?);
        let fields = binder.input().fields().to_vec();
        let schema =
            types::schema_of(fields.into_iter().chain([Type::Integer.field(&self.field)]))?;
        let cycle = match self.cycle.as_ref().map_or(Ok(u64::MAX), |it| binder.setting(it))? {
            0 => return Err(Error::invalid("`cycle` must be at least 1").about("cycle")),
            rows => rows.into(),
        };
        let series = Series { start: start.into(), increment: increment.into(), cycle };
        let new = || Mutex::new(series.start);
        let shared =
            self.counter.as_ref().map(|name| binder.common(name, || (series, Arc::new(new()))));
        if shared.as_ref().is_some_and(|it| it.0 != series) {
            let error = Error::invalid("another step has this counter, with other numbers");
            return Err(error.about("counter").help("give one of them another counter"));
        }
        let next = move || {
            shared.as_ref().map_or_else(|| Mutex::new(series.start).into(), |it| it.1.clone())
        };
        let bound = Bound::new(schema)
            .reads(Reads::NamedAndPassesTheRest)
            .stage(move || SequenceStep { series, next: next() })
            .single("they would give out the same numbers");
        Ok(match self.counter {
            Some(_) => bound.not_resumable("it shares its counter").spreads(Spread::Driver),
            None => bound.resumable_as("sequence"),
        })
    }
}

/// It counts in a wider type, so that only a number that is really given out can overflow.
#[derive(Clone, Copy, PartialEq)]
struct Series {
    start: i128,
    increment: i128,
    cycle: i128,
}

impl Series {
    /// The `count` numbers from `next`, which is moved on.
    fn take(self, next: &mut i128, mut count: usize) -> Result<Vec<i64>> {
        let mut numbers = Vec::with_capacity(count);
        while count > 0 {
            let given = (*next - self.start).checked_div(self.increment).unwrap_or(0);
            let run = (self.cycle - given).clamp(0, count as i128);
            if i64::try_from(*next + (run - 1).max(0) * self.increment).is_err() {
                return Err(Error::new("the sequence has run past the largest integer"));
            }
            let (first, increment) = (*next as i64, self.increment as i64);
            numbers
                .extend((0..run as i64).map(|row| first.wrapping_add(row.wrapping_mul(increment))));
            *next =
                if given + run >= self.cycle { self.start } else { *next + run * self.increment };
            count -= run as usize;
        }
        Ok(numbers)
    }
}

struct SequenceStep {
    series: Series,
    next: Arc<Mutex<i128>>,
}

impl Step for SequenceStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        if let Some(next) = context.restored().get::<i128>()? {
            // It is at most one increment past an integer.
            if next.unsigned_abs() > 1 << 64 {
                return Err(Error::new("its saved number is out of range"));
            }
            *self.next.locked() = next;
        }
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        let (_, mut columns, count) = rows.into_parts();
        columns.push(Arc::new(Int64Array::from(self.series.take(&mut self.next.locked(), count)?)));
        output.put_columns(columns, count)?;
        Ok(Flow::NeedInput)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put(&*self.next.locked())
    }
}
