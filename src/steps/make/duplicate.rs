use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::row::{Row, Type, batch, types};
use crate::step::{
    Binder, Bound, Context, Expr, Flow, Input, Output, Reads, Snapshot, Spread, Sql, Step,
    StepConfig,
};

/// Gives each row a number of times, one after another.
///
/// A row whose number is null goes to `errors`, or else fails the run.
///
/// ```
/// use samovar::steps::Duplicate;
///
/// let one_for_each_piece = Duplicate::new("quantity").field("piece");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Duplicate {
    /// How often; an integer. With zero or less, the row is dropped.
    times: Sql,
    /// The name of a field to add, which counts each row's duplicates from 1.
    field: Option<String>,
}

impl Duplicate {
    /// Gives each row as often as the expression says.
    pub fn new(times: impl Into<Sql>) -> Self {
        Self { times: times.into(), field: None }
    }

    /// Adds a field that counts each row's duplicates from 1.
    #[must_use]
    pub fn field(self, name: impl Into<String>) -> Self {
        Self { field: Some(name.into()), ..self }
    }
}

#[async_trait]
impl StepConfig for Duplicate {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        binder.expression(&self.times)?;
        let times = binder.expression(&format!("cast({} as integer)", self.times).into())?;
        let added = self.field.iter().map(|name| Type::Integer.field(name));
        let schema = types::schema_of(binder.input().fields().iter().cloned().chain(added))?;
        let step = DuplicateStep {
            times,
            counts: self.field.is_some(),
            held: None,
            state: State::default(),
        };
        Ok(Bound::new(schema)
            .reads(Reads::NamedAndPassesTheRest)
            .resumable_as("duplicate")
            .spreads(Spread::Anywhere)
            .stage(move || step.clone())
            .single("it could not resume in the middle of a row"))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct State {
    /// How often the next row has been given already.
    given: i64,
}

#[derive(Clone)]
struct DuplicateStep {
    times: Expr,
    counts: bool,
    /// Rows, and how often each is wanted.
    held: Option<(RecordBatch, Int64Array)>,
    state: State,
}

impl Step for DuplicateStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.state = context.restored().get()?.unwrap_or_default();
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some((rows, times)) = self.held.take() else {
            let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
            let (rows, times) = output.isolate(rows, |rows| self.times.evaluate(rows))?;
            self.held = Some((rows, times.as_primitive::<Int64Type>().clone()));
            return Ok(Flow::Continue);
        };
        let (mut indices, mut numbers, mut done) = (Vec::new(), Vec::new(), 0);
        for (index, wanted) in times.iter().enumerate() {
            if wanted.is_none() {
                output.put_error(Row { batch: &rows, index }, Error::new("`times` is null"))?;
            }
            let (given, room) = (self.state.given, output.batch_size() - indices.len());
            let count = wanted.unwrap_or(0).saturating_sub(given).clamp(0, room as i64);
            indices.extend(std::iter::repeat_n(index as u32, count as usize));
            numbers.extend(given + 1..=given + count);
            self.state.given += count;
            if wanted.is_some_and(|wanted| wanted > self.state.given) {
                break;
            }
            (done, self.state.given) = (index + 1, 0);
        }
        let left = rows.num_rows() - done;
        self.held = (left > 0).then(|| (rows.slice(done, left), times.slice(done, left)));
        let (_, mut columns, count) = batch::take(&rows, &indices.into())?.into_parts();
        columns.extend(self.counts.then(|| Arc::new(Int64Array::from(numbers)) as _));
        output.put_columns(columns, count)?;
        Ok(Flow::Continue)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        self.held.iter().for_each(|(rows, _)| to.put_unread(0, rows.clone()));
        to.put(&self.state)
    }
}
