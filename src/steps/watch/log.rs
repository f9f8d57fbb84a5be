use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Result, every};
use crate::row::Row;
use crate::step::{Binder, Bound, Flow, Input, Level, Output, Reads, Setting, Step, StepConfig};
use crate::steps::strings;

/// Logs each row, and passes it on.
///
/// The events have the level `info` and the target `samovar::rows`. Long values are cut short.
///
/// ```
/// use samovar::steps::Log;
///
/// let peek = Log::new().message("late order").fields(["order_id"]).rows(10);
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    /// Words to put before each row.
    message: Option<String>,
    /// The fields to show. By default, all.
    fields: Option<Vec<String>>,
    /// Log only this many rows in each copy, counted from when the run starts or resumes.
    rows: Option<Setting<u64>>,
    /// Whether the level is `debug`, which is not shown by default.
    debug: bool,
}

impl Log {
    /// Logs every field of every row.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts these words before each row.
    #[must_use]
    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }

    /// Shows only these fields.
    #[must_use]
    pub fn fields(self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { fields: Some(strings(fields)), ..self }
    }

    /// Logs only this many rows.
    #[must_use]
    pub fn rows(self, rows: impl Into<Setting<u64>>) -> Self {
        Self { rows: Some(rows.into()), ..self }
    }
}

#[async_trait]
impl StepConfig for Log {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let (shown, reads) = match &self.fields {
            Some(names) => {
                (every(names.iter().map(|name| binder.field(name)))?, Reads::NamedAndPassesTheRest)
            }
            None => ((0..binder.input().fields().len()).collect(), Reads::All),
        };
        let prefix = self
            .message
            .as_ref()
            .map_or(Ok(String::new()), |it| binder.expand(&format!("{it}: ")))?;
        let left = self.rows.as_ref().map_or(Ok(u64::MAX), |rows| binder.setting(rows))?;
        let level = if self.debug { Level::Debug } else { Level::Info };
        let (log, subject) = (binder.link().given.log.clone(), binder.subject());
        let step = LogStep { prefix, shown, left, level, log, subject };
        Ok(Bound::new(binder.input()).reads(reads).stage(move || step.clone()).resumable())
    }
}

#[derive(Clone)]
struct LogStep {
    prefix: String,
    shown: Vec<usize>,
    left: u64,
    level: Level,
    log: crate::step::Log,
    subject: String,
}

impl Step for LogStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        let count = self.left.min(rows.num_rows() as u64);
        self.left -= count;
        for row in Row::all(&rows.project(&self.shown)?).take(count as usize) {
            self.log.say(self.level, &self.subject, &format!("{}{row}", self.prefix));
        }
        output.put_batch(rows)?;
        Ok(Flow::NeedInput)
    }
}
