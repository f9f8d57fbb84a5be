use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result, every};
use crate::row::{Row, Value, batch};
use crate::step::{Binder, Bound, Expr, Flow, Input, Output, Reads, Sql, Step, StepConfig};

/// Checks each row against rules. One that breaks any goes to `errors`, or else fails the run.
///
/// As with SQL's `CHECK`, a rule is broken where its condition is false, and not where it is null.
///
/// ```
/// use samovar::steps::{Rule, Validate};
///
/// let sound = Validate::new()
///     .rule(Rule::new("email is not null").field("email").code("NO_EMAIL"))
///     .rule(Rule::new("quantity between 1 and 99").message("the quantity is odd"));
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Validate {
    /// What must hold, in the order in which it is reported.
    rules: Vec<Rule>,
    /// How a row that breaks several rules is reported.
    #[serde(default)]
    report: Breaches,
    /// For `report: all`, what stands between two messages, fields or codes. By default, `; `.
    separator: Option<String>,
}

/// One thing that a [`Validate`] step checks.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The condition.
    check: Sql,
    /// The field that is at fault if the rule is broken.
    field: Option<String>,
    /// The error's code. By default, `invalid`.
    code: Option<String>,
    /// The error's description. By default, the condition and the values that it read.
    message: Option<String>,
}

/// How a [`Validate`] step reports a row that breaks several rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Breaches {
    /// Once, with all of them.
    #[default]
    All,
    /// Once, with the first.
    First,
    /// Once for each.
    Each,
}

impl Validate {
    /// No rules yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a rule, after the others.
    #[must_use]
    pub fn rule(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }

    /// Sets how a row that breaks several rules is reported.
    #[must_use]
    pub fn report(self, report: Breaches) -> Self {
        Self { report, ..self }
    }

    /// Sets what stands between two messages, fields or codes.
    #[must_use]
    pub fn separator(self, text: impl Into<String>) -> Self {
        Self { separator: Some(text.into()), ..self }
    }
}

impl Rule {
    /// A rule that is broken where `check` is false.
    pub fn new(check: impl Into<Sql>) -> Self {
        Self { check: check.into(), field: None, code: None, message: None }
    }

    /// Names the field that is at fault.
    #[must_use]
    pub fn field(self, name: impl Into<String>) -> Self {
        Self { field: Some(name.into()), ..self }
    }

    /// Sets the error's code.
    #[must_use]
    pub fn code(self, code: impl Into<String>) -> Self {
        Self { code: Some(code.into()), ..self }
    }

    /// Sets the error's description.
    #[must_use]
    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }
}

#[async_trait]
impl StepConfig for Validate {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let checks = every(self.rules.iter().map(|rule| {
            rule.field.as_ref().map(|name| binder.field(name)).transpose()?;
            let code = binder.expand_some(rule.code.as_deref())?;
            let message = binder.expand_some(rule.message.as_deref())?;
            let condition = binder.condition(&rule.check)?;
            Ok(Check {
                uses: condition.uses(),
                condition,
                rule: Rule { code, message, ..rule.clone() },
            })
        }))?;
        let separator = binder.expand(self.separator.as_deref().unwrap_or("; "))?;
        let step = ValidateStep { checks: checks.into(), report: self.report, separator };
        let bound = Bound::new(binder.input()).reads(Reads::NamedAndPassesTheRest);
        Ok(bound.concurrent_stage(move || step.clone()))
    }
}

struct Check {
    rule: Rule,
    condition: Expr,
    uses: Vec<usize>,
}

impl Check {
    /// The rows that break it.
    fn breaches(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let holds: ArrayRef = self.condition.evaluate(rows)?;
        Ok(match holds.as_boolean_opt().map(|it| (!it.values(), holds.nulls())) {
            Some((is_false, Some(nulls))) => &is_false & nulls.inner(),
            Some((is_false, None)) => is_false,
            None => BooleanBuffer::new_unset(rows.num_rows()),
        })
    }

    fn message(&self, row: Row) -> Result<String> {
        Ok(match (&self.rule.message, &*self.uses) {
            (Some(message), _) => message.clone(),
            (None, []) => format!("`{}` is false", self.rule.check),
            (None, uses) => {
                let read = Row { batch: &row.batch.project(uses)?, ..row };
                format!("`{}` is false for {read}", self.rule.check)
            }
        })
    }
}

#[derive(Clone)]
struct ValidateStep {
    checks: Arc<[Check]>,
    report: Breaches,
    separator: String,
}

impl ValidateStep {
    fn reject(&self, row: Row, broken: &[&Check], output: &mut Output) -> Result<()> {
        let messages = broken.iter().map(|it| it.message(row)).collect::<Result<Vec<_>>>()?;
        let fields = Vec::from_iter(broken.iter().filter_map(|it| it.rule.field.as_deref()));
        let codes = broken.iter().map(|it| it.rule.code.as_deref().unwrap_or("invalid"));
        let (message, codes) = (messages.join(&self.separator), Vec::from_iter(codes));
        if !output.has_error_hop() {
            let error = Error::new(message).with_code("invalid");
            let error = error.help("mend the row, or read the step's `errors` port");
            return Err(fields.into_iter().take(1).fold(error, Error::in_field));
        }
        let fields = (!fields.is_empty()).then(|| fields.join(&self.separator));
        let count = Value::Integer(broken.len() as i64);
        let codes = codes.join(&self.separator);
        output.put_rejected(row, [count, message.into(), fields.into(), codes.into()])
    }
}

impl Step for ValidateStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        let test = |rows: &_| self.checks.iter().map(|it| it.breaches(rows)).collect();
        let (rows, breaches): (_, Vec<BooleanBuffer>) = output.isolate(rows, test)?;
        let none = BooleanBuffer::new_unset(rows.num_rows());
        let is_invalid = breaches.iter().fold(none, |any, these| &any | these);
        for index in is_invalid.set_indices() {
            let checks = self.checks.iter().zip(&breaches).filter(|(_, it)| it.value(index));
            let (broken, row) =
                (Vec::from_iter(checks.map(|it| it.0)), Row { batch: &rows, index });
            match self.report {
                Breaches::All => self.reject(row, &broken, output)?,
                Breaches::First => self.reject(row, &broken[..1], output)?,
                Breaches::Each => {
                    broken.chunks(1).try_for_each(|it| self.reject(row, it, output))?
                }
            }
        }
        output.put_batch(batch::filter(&rows, !&is_invalid)?)?;
        Ok(Flow::NeedInput)
    }
}
