use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::Result;
use crate::row::{BatchBuilder, Type, Value, types};
use crate::step::{Binder, Bound, Flow, Frame, Input, LogEntry, Output, Step, StepConfig};
use crate::sync::Lock;

/// Adds fields from the run's row in the table that its file names under `log_tables`.
///
/// Without one, as in a preview, the run's number is 0 and its range starts in 1900.
///
/// ```
/// use samovar::steps::GetLogEntry;
///
/// let range = GetLogEntry::new().since("changed_after");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct GetLogEntry {
    /// The name of a field for the run's number, its `id_batch`.
    batch: Option<String>,
    /// The name of one for its `startdate`, which is when the last run that succeeded began.
    since: Option<String>,
    /// Whether the row is that of the job that runs this, if that has one.
    of_job: bool,
}

impl GetLogEntry {
    /// No fields yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a field with the run's number.
    pub fn batch(self, name: impl Into<String>) -> Self {
        Self { batch: Some(name.into()), ..self }
    }

    /// Adds a field with the time at which the last run that succeeded began.
    pub fn since(self, name: impl Into<String>) -> Self {
        Self { since: Some(name.into()), ..self }
    }

    /// Takes them from the row of the job that runs this.
    pub fn of_job(self) -> Self {
        Self { of_job: true, ..self }
    }
}

#[async_trait]
impl StepConfig for GetLogEntry {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let own = [(&self.batch, Type::Integer), (&self.since, Type::Timestamp)];
        let own = own.into_iter().filter_map(|(name, kind)| Some(kind.field(name.as_ref()?)));
        let step = LogEntryStep {
            options: self.clone(),
            own: types::schema_of(own)?,
            frame: Arc::clone(&binder.link().frame),
        };
        let input = binder.input();
        let schema = types::schema_of(input.fields().iter().chain(step.own.fields()).cloned())?;
        Ok(Bound::new(schema).stage(move || step.clone()).resumable())
    }
}

#[derive(Clone)]
struct LogEntryStep {
    options: GetLogEntry,
    own: arrow::datatypes::SchemaRef,
    frame: Arc<Frame>,
}

impl Step for LogEntryStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        let job = self.frame.chain().find(|it| it.is_job && self.options.of_job);
        let entry = job.into_iter().chain([&*self.frame]).find_map(|it| *it.log_entry.locked());
        let LogEntry { batch, since } = entry.unwrap_or_default();
        let values =
            [(&self.options.batch, Value::from(batch)), (&self.options.since, since.into())];
        let mut own = BatchBuilder::new(Arc::clone(&self.own), rows.num_rows())?;
        for _ in 0..rows.num_rows() {
            own.push_row(values.iter().filter(|it| it.0.is_some()).map(|it| it.1.clone()))?;
        }
        output.put_columns([rows.columns(), own.finish()?.columns()].concat(), rows.num_rows())?;
        Ok(Flow::NeedInput)
    }
}
