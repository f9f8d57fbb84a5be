use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;

use crate::error::{Error, Result};
use crate::step::{
    Binder, Bound, Context, Flow, Input, Output, Reads, Setting, Snapshot, Step, StepConfig,
};

/// Rows leave in groups this far apart, and a quiet time earns no more credit than this.
const TICK: Duration = Duration::from_millis(10);

/// Passes rows on no faster than a given rate. Its copies share the rate.
///
/// ```
/// use samovar::steps::Throttle;
///
/// let gently = Throttle::new(50.0);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Throttle {
    /// The rate. It may be below 1.
    rows_per_second: Setting<f64>,
}

impl Throttle {
    /// Passes on this many rows a second.
    pub fn new(rows_per_second: impl Into<Setting<f64>>) -> Self {
        Self { rows_per_second: rows_per_second.into() }
    }
}

#[async_trait]
impl StepConfig for Throttle {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let rate = binder.setting(&self.rows_per_second)?;
        if !(1e-6..=1e12).contains(&rate) {
            return Err(Error::invalid(format!(
                "{rate} rows a second is not a rate from 0.000001 to a trillion"
            )));
        }
        let bound = Bound::new(binder.input()).reads(Reads::NamedAndPassesTheRest).resumable();
        Ok(bound.stage(move || ThrottleStep { rate, held: None, next: None }))
    }
}

struct ThrottleStep {
    rate: f64,
    held: Option<RecordBatch>,
    /// When the next rows may leave.
    next: Option<Instant>,
}

impl Step for ThrottleStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.rate /= context.copies() as f64;
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = self.held.take().or_else(|| input.get_batch()) else {
            return Ok(Flow::NeedInput);
        };
        let now = Instant::now();
        let due = self.next.filter(|next| *next + TICK >= now).unwrap_or(now);
        if due > now {
            self.held = Some(rows);
            return Ok(Flow::Sleep(due));
        }
        let count = ((self.rate * TICK.as_secs_f64()) as usize).clamp(1, rows.num_rows());
        self.next = Some(due + Duration::from_secs_f64(count as f64 / self.rate));
        self.held = (count < rows.num_rows()).then(|| rows.slice(count, rows.num_rows() - count));
        output.put_batch(rows.slice(0, count))?;
        Ok(Flow::Continue)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        self.held.iter().for_each(|rows| to.put_unread(0, rows.clone()));
        Ok(())
    }
}
