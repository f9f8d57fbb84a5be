use std::sync::Arc;

use arrow::array::Int64Array;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::row::{Type, types};
use crate::step::{
    Binder, Bound, Context, Flow, Input, Output, Reads, Setting, Snapshot, Step, StepConfig,
};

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
}

impl Sequence {
    /// Numbers the rows from 1.
    pub fn new(field: impl Into<String>) -> Self {
        Self { field: field.into(), start: None, increment: None }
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
}

#[async_trait]
impl StepConfig for Sequence {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let or_one = |setting: &Option<_>| setting.as_ref().map_or(Ok(1), |it| binder.setting(it));
        let (start, increment): (i64, i64) = (or_one(&self.start)?, or_one(&self.increment)?);
        let fields = binder.input().fields().to_vec();
        let schema =
            types::schema_of(fields.into_iter().chain([Type::Integer.field(&self.field)]))?;
        Ok(Bound::new(schema)
            .reads(Reads::NamedAndPassesTheRest)
            .resumable_as("sequence")
            .stage(move || SequenceStep { next: start.into(), increment: increment.into() })
            .single("they would give out the same numbers"))
    }
}

/// Counts in a wider type, so that only a number that is really given out can overflow.
struct SequenceStep {
    next: i128,
    increment: i128,
}

impl Step for SequenceStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.next = context.restored().get()?.unwrap_or(self.next);
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        let (_, mut columns, count) = rows.into_parts();
        let number = |row: usize| self.next + row as i128 * self.increment;
        if i64::try_from(number(count - 1)).is_err() {
            return Err(Error::new("the sequence has run past the largest integer"));
        }
        columns
            .push(Arc::new(Int64Array::from_iter_values((0..count).map(|row| number(row) as i64))));
        self.next = number(count);
        output.put_columns(columns, count)?;
        Ok(Flow::NeedInput)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put(&self.next)
    }
}
