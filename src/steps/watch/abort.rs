use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::row::Row;
use crate::step::{
    Binder, Bound, Context, Environment, Expr, Flow, Input, Output, Setting, Snapshot, Sql, Step,
    StepConfig,
};

/// Fails the run when a row arrives, and shows that row. Until then, rows pass.
///
/// ```
/// use samovar::steps::Abort;
///
/// let guard = Abort::new("a price is negative").when("unit_price < 0");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Abort {
    /// What the error says.
    message: Option<String>,
    /// Count only the rows for which this is true.
    when: Option<Sql>,
    /// Let this many such rows pass first.
    after: Option<Setting<u64>>,
    /// Whether to stop the run safely instead, with a warning. That row is the last to pass; the
    /// sources end, and the run commits and succeeds.
    succeed: bool,
}

impl Abort {
    /// Fails with this message at the first row.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..Self::default() }
    }

    /// Counts only the rows for which `condition` is true.
    #[must_use]
    pub fn when(self, condition: impl Into<Sql>) -> Self {
        Self { when: Some(condition.into()), ..self }
    }

    /// Lets this many rows pass first.
    #[must_use]
    pub fn after(self, rows: impl Into<Setting<u64>>) -> Self {
        Self { after: Some(rows.into()), ..self }
    }
}

#[async_trait]
impl StepConfig for Abort {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let step = AbortStep {
            message: binder.expand(self.message.as_deref().unwrap_or("the run was aborted"))?,
            condition: binder.condition(self.when.as_ref().unwrap_or(&"true".into()))?,
            allowed: self.after.as_ref().map_or(Ok(0), |after| binder.setting(after))?,
            passed: 0,
            succeeds: self.succeed,
            environment: None,
        };
        let counts = step.allowed > 0;
        let bound = Bound::new(binder.input()).stage(move || step.clone()).resumable_as("abort");
        Ok(if counts { bound.single("each would count for itself") } else { bound })
    }
}

#[derive(Clone)]
struct AbortStep {
    message: String,
    condition: Expr,
    allowed: u64,
    passed: u64,
    succeeds: bool,
    /// The way to stop the run, if it succeeds.
    environment: Option<Arc<Environment>>,
}

impl Step for AbortStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.passed = context.restored().get()?.unwrap_or(0);
        self.environment = self.succeeds.then(|| Arc::clone(&context.environment));
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        let (rows, counts) = output.isolate(rows, |rows| self.condition.test(rows))?;
        if let Some(index) = counts
            .set_indices()
            .nth(usize::try_from(self.allowed.saturating_sub(self.passed)).unwrap_or(usize::MAX))
        {
            let message = format!("{} ({})", self.message, Row { batch: &rows, index });
            let Some(environment) = &self.environment else { return Err(Error::new(message)) };
            tracing::warn!("{message}");
            environment.stop_sources();
            return output.put_batch(rows.slice(0, index + 1)).map(|()| Flow::Done);
        }
        self.passed += counts.count_set_bits() as u64;
        output.put_batch(rows)?;
        Ok(Flow::NeedInput)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        if self.passed > 0 { to.put(&self.passed) } else { Ok(()) }
    }
}
