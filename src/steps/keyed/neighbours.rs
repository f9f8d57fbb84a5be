use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::neighbour_calls::Call;
use super::runs::{NO_COPIES, Runs};
use crate::error::{Result, every};
use crate::row::{batch, types};
use crate::step::{Binder, Bound, Context, Flow, Input, Output, Reads, Snapshot, Step, StepConfig};
use crate::steps::strings;

/// Sets fields to values from the rows before and after each row.
///
/// It looks only within a group: consecutive rows whose keys are equal. A new field goes last; one
/// that exists is replaced where it stands. Each is one of these calls, in which `x` is an
/// expression over the input's fields, and `n` is at most 100,000:
///
/// - `lag(x, n)`, `lead(x, n)`: `x` in the row `n` before or after, or null. By default `n` is 1.
/// - `last_known(x)`: the latest `x` that is not null, which fills gaps downwards.
/// - `row_number()`: counts the rows of a group from 1. `group_number()` counts the groups.
/// - `running_sum(x)`, `running_count(x)`: of the values so far that are not null.
/// - `moving_avg(x, n)`: of the last `n` values that are not null; null until there are as many.
///
/// ```
/// use samovar::steps::Neighbours;
///
/// let history = Neighbours::new(["account"])
///     .field("previous", "lag(amount)")
///     .field("balance", "running_sum(amount)");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Neighbours {
    /// A group ends where one of these fields changes. By default, all rows are one group.
    #[serde(default)]
    keys: Vec<String>,
    /// The fields to set, each to a call such as `lag(amount)`.
    fields: IndexMap<String, String>,
}

impl Neighbours {
    /// Looks within consecutive rows in which these fields are equal.
    pub fn new(keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { keys: strings(keys), ..Self::default() }
    }

    /// Takes all rows as one group.
    pub fn all() -> Self {
        Self::default()
    }

    /// Sets a field to a call such as `lag(amount)`.
    #[must_use]
    pub fn field(mut self, name: impl Into<String>, call: impl Into<String>) -> Self {
        self.fields.insert(name.into(), call.into());
        self
    }
}

#[async_trait]
impl StepConfig for Neighbours {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let input = binder.input();
        let runs = Runs::new(&input, &binder.keys(&self.keys)?.0)?;
        let calls = every(self.fields.iter().map(|(name, text)| Call::bind(name, text, binder)))?;
        let mut fields = input.fields().to_vec();
        let mut sources = Vec::from_iter(0..fields.len());
        for (call, source) in calls.iter().zip(fields.len()..) {
            match input.index_of(call.field.name()) {
                Ok(at) => (fields[at], sources[at]) = (Arc::clone(&call.field), source),
                Err(_) => {
                    fields.push(Arc::clone(&call.field));
                    sources.push(source);
                }
            }
        }
        let ahead = calls.iter().map(Call::rows_ahead).max().unwrap_or(0);
        let texts = Vec::from_iter(self.fields.values().map(String::as_str));
        let bound = Bound::new(types::schema_of(fields)?)
            .reads(Reads::NamedAndPassesTheRest)
            .resumable_as(format!("({}) within ({})", texts.join(", "), self.keys.join(", ")))
            .single(NO_COPIES);
        let bound = if ahead > 0 { bound.blocking() } else { bound };
        let step = NeighboursStep { runs, calls, sources, ahead, waiting: None };
        Ok(bound.stage(move || step.clone()))
    }
}

#[derive(Clone)]
struct NeighboursStep {
    runs: Runs,
    calls: Vec<Call>,
    /// Where each output field is among the input's, followed by the calls'.
    sources: Vec<usize>,
    ahead: usize,
    /// Input rows that need rows that have not come yet.
    waiting: Option<RecordBatch>,
}

impl NeighboursStep {
    fn put(&mut self, rows: RecordBatch, is_last: bool, output: &mut Output) -> Result<()> {
        let arguments = |rows: &RecordBatch| {
            self.calls.iter().map(|call| call.argument(rows)).collect::<Result<Vec<ArrayRef>>>()
        };
        let (rows, arguments) = output.isolate(rows, arguments)?;
        let (starts, count) = (self.runs.starts(&rows)?, rows.num_rows());
        let last_start = starts.set_indices().last().unwrap_or(0);
        let ready = if is_last { count } else { count.saturating_sub(self.ahead).max(last_start) };
        if ready < count {
            self.waiting = Some(batch::compact(&rows.slice(ready, count - ready))?);
        }
        if ready == 0 {
            return Ok(());
        }
        let rows = rows.slice(0, ready);
        self.runs.pass(&rows)?;
        let mut columns = rows.into_parts().1;
        for (call, values) in self.calls.iter_mut().zip(&arguments) {
            let values = call.advance(values, &starts, ready);
            columns.push(values.map_err(|error| error.in_field(call.field.name()))?);
        }
        output.put_columns(self.sources.iter().map(|at| Arc::clone(&columns[*at])).collect(), ready)
    }
}

impl Step for NeighboursStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        let restored = context.restored();
        for (number, call) in self.calls.iter_mut().enumerate() {
            if let Some(saved) = restored.rows(&format!("call {number}")).await?.pop() {
                call.memory = batch::restored(call.memory.schema_ref(), &saved)?;
            }
        }
        self.runs.restore(restored).await
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let rows = match (input.get_batch(), self.waiting.take()) {
            (Some(rows), Some(waiting)) => concat_batches(rows.schema_ref(), [&waiting, &rows])?,
            (Some(rows), None) => rows,
            (None, Some(waiting)) if input.is_ended() => waiting,
            (None, waiting) => {
                self.waiting = waiting;
                return Ok(Flow::NeedInput);
            }
        };
        self.put(rows, input.is_ended(), output)?;
        Ok(Flow::NeedInput)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        for (number, call) in self.calls.iter().enumerate() {
            to.put_rows(&format!("call {number}"), call.memory.clone());
        }
        self.waiting.iter().for_each(|rows| to.put_unread(0, rows.clone()));
        self.runs.save(to);
        Ok(())
    }
}
