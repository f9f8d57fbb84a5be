use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Result, every};
use crate::row::{Row, Value};
use crate::step::{
    Binder, Bound, Expr, Flow, Input, Level, Output, Reads, Setting, Spread, Sql, Step, StepConfig,
};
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
    /// In place of the fields, an expression whose value is shown.
    text: Option<Sql>,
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

    /// Shows the value of an expression in place of the fields.
    #[must_use]
    pub fn text(self, text: impl Into<Sql>) -> Self {
        Self { text: Some(text.into()), ..self }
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
        let text = self.text.as_ref().map(|it| binder.expression(it)).transpose()?;
        let (shown, reads) = match &self.fields {
            _ if text.is_some() => (Vec::new(), Reads::NamedAndPassesTheRest),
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
        let step = LogStep { prefix, shown, text, left, level, log, subject };
        let bound = Bound::new(binder.input()).reads(reads).spreads(Spread::Driver);
        Ok(bound.stage(move || step.clone()).resumable())
    }
}

#[derive(Clone)]
struct LogStep {
    prefix: String,
    shown: Vec<usize>,
    text: Option<Expr>,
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
        let logged = rows.slice(0, count as usize);
        let texts = self.text.as_ref().map(|it| it.evaluate(&logged)).transpose()?;
        for row in Row::all(&logged.project(&self.shown)?) {
            let text = texts
                .as_ref()
                .map_or_else(|| row.to_string(), |it| Value::at(it, row.index).to_string());
            self.log.say(self.level, &self.subject, &format!("{}{text}", self.prefix));
        }
        output.put_batch(rows)?;
        Ok(Flow::NeedInput)
    }
}
