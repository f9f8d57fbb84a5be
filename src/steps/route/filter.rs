use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::Result;
use crate::row::batch;
use crate::step::{
    Binder, Bound, Expr, Flow, Input, Output, Ports, Reads, Sql, Step, StepConfig, Wants,
};

const FALSE: usize = 1;

/// Keeps the rows for which a condition is true.
///
/// Those for which it is false or null go to the port `false`.
///
/// ```
/// use samovar::steps::Filter;
///
/// let live = Filter::new("status <> 'cancelled'");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// What must be true of a row.
    condition: Sql,
}

impl Filter {
    /// Keeps the rows for which `condition` is true.
    pub fn new(condition: impl Into<Sql>) -> Self {
        Self { condition: condition.into() }
    }
}

#[async_trait]
impl StepConfig for Filter {
    fn ports(&self) -> Ports {
        Ports::default().output("false")
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let (condition, needed) = (binder.condition(&self.condition)?, binder.needed());
        let wants = Wants { intervals: condition.intervals(), ..Wants::default() };
        let step =
            FilterStep { schema: Arc::new(binder.input().project(&needed)?), condition, needed };
        let bound = Bound::new(Arc::clone(&step.schema)).reads(Reads::NamedAndPassesTheRest);
        Ok(Bound { wants, ..bound }.concurrent_stage(move || step.clone()))
    }
}

#[derive(Clone)]
struct FilterStep {
    condition: Expr,
    /// A field that only the condition reads is not worth copying.
    needed: Vec<usize>,
    schema: SchemaRef,
}

impl Step for FilterStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        let (rows, is_true) = output.isolate(rows, |rows| self.condition.test(rows))?;
        let rows = batch::new(
            Arc::clone(&self.schema),
            batch::columns(&rows, &self.needed),
            rows.num_rows(),
        )?;
        if output.is_read(FALSE) {
            output.put_batch_on(FALSE, batch::filter(&rows, !&is_true)?)?;
        }
        output.put_batch(batch::filter(&rows, is_true)?)?;
        Ok(Flow::NeedInput)
    }
}
