use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;

use crate::error::{Error, Result};
use crate::row::Value;
use crate::step::{
    Binder, Bound, Expr, Flow, Input, Output, Reads, Snapshot, Sql, Step, StepConfig,
};

const LONGEST_SECONDS: f64 = 365.0 * 86_400.0;

/// Waits before it passes each row on, one row after another.
///
/// ```
/// use samovar::steps::Delay;
///
/// let backing_off = Delay::new("0.5 * attempt");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Delay {
    /// How long, up to a year. With null or less than zero, the row does not wait.
    seconds: Sql,
}

impl Delay {
    /// Waits for as many seconds as the expression gives.
    pub fn new(seconds: impl Into<Sql>) -> Self {
        Self { seconds: seconds.into() }
    }
}

#[async_trait]
impl StepConfig for Delay {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        binder.expression(&self.seconds)?;
        let seconds = binder.expression(&format!("cast({} as double)", self.seconds).into())?;
        let bound = Bound::new(binder.input()).reads(Reads::NamedAndPassesTheRest).resumable();
        Ok(bound.stage(move || DelayStep { seconds: seconds.clone(), held: None, due: None }))
    }
}

struct DelayStep {
    seconds: Expr,
    /// Rows, and the seconds for each.
    held: Option<(RecordBatch, ArrayRef)>,
    /// When the first of them may leave.
    due: Option<Instant>,
}

impl Step for DelayStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some((rows, seconds)) = self.held.take().filter(|(rows, _)| rows.num_rows() > 0) else {
            let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
            self.held = Some(output.isolate(rows, |rows| self.seconds.evaluate(rows))?);
            return Ok(Flow::Continue);
        };
        let wait = match Value::at(&seconds, 0) {
            Value::Number(seconds) if seconds > LONGEST_SECONDS => {
                return Err(Error::new(format!("{seconds} seconds are more than a year")));
            }
            Value::Number(seconds) => Duration::try_from_secs_f64(seconds).unwrap_or_default(),
            _ => Duration::ZERO,
        };
        let due = *self.due.get_or_insert_with(|| Instant::now() + wait);
        if due > Instant::now() {
            self.held = Some((rows, seconds));
            return Ok(Flow::Sleep(due));
        }
        let left = rows.num_rows() - 1;
        (self.held, self.due) = (Some((rows.slice(1, left), seconds.slice(1, left))), None);
        output.put_batch(rows.slice(0, 1))?;
        Ok(Flow::Continue)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        let held = self.held.iter().filter(|(rows, _)| rows.num_rows() > 0);
        held.for_each(|(rows, _)| to.put_unread(0, rows.clone()));
        Ok(())
    }
}
