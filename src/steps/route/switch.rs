use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Result, every};
use crate::row::batch;
use crate::step::{Binder, Bound, Expr, Flow, Input, Output, Ports, Reads, Sql, Step, StepConfig};

/// Sends each row to the first case whose condition is true.
///
/// Each case is a port of that name. Rows that match no case leave by the main output.
///
/// ```
/// use samovar::steps::Switch;
///
/// let by_size = Switch::new().case("large", "quantity >= 10").case("single", "quantity = 1");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Switch(IndexMap<String, Sql>);

impl Switch {
    /// No cases yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a case after the others.
    #[must_use]
    pub fn case(mut self, port: impl Into<String>, condition: impl Into<Sql>) -> Self {
        self.0.insert(port.into(), condition.into());
        self
    }
}

#[async_trait]
impl StepConfig for Switch {
    fn ports(&self) -> Ports {
        self.0.keys().fold(Ports::default(), Ports::output)
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let cases: Arc<[Expr]> = every(self.0.values().map(|case| binder.condition(case)))?.into();
        let bound = Bound::new(binder.input()).reads(Reads::NamedAndPassesTheRest);
        Ok(bound.concurrent_stage(move || SwitchStep(Arc::clone(&cases))))
    }
}

struct SwitchStep(Arc<[Expr]>);

impl SwitchStep {
    /// The rows for each port. A case sees only what the earlier ones left.
    fn divide(&self, rows: &RecordBatch) -> Result<Vec<RecordBatch>> {
        let mut ports = vec![rows.clone()];
        for case in self.0.iter() {
            let is_true = case.test(&ports[0])?;
            let left = batch::filter(&ports[0], !&is_true)?;
            ports.push(batch::filter(&ports[0], is_true)?);
            ports[0] = left;
        }
        Ok(ports)
    }
}

impl Step for SwitchStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        let (_, ports) = output.isolate(rows, |rows| self.divide(rows))?;
        for (port, rows) in ports.into_iter().enumerate() {
            output.put_batch_on(port, rows)?;
        }
        Ok(Flow::NeedInput)
    }
}
