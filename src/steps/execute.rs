use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::process::Command;

use crate::error::{Error, Result, every};
use crate::process;
use crate::row::{Row, Type, Value, types};
use crate::step::{Binder, Bound, Expr, Flow, Input, Output, Reads, Sql, Step, StepConfig};

const MOST_BYTES: usize = 16 << 20;

/// Runs a program for each row, one after another and with no shell, and adds what it prints.
///
/// A row goes to `errors`, or else fails the run, if the program cannot be started, prints more than
/// 16 MiB or ends with a status other than 0. A preview runs nothing, and adds nulls.
///
/// ```
/// use samovar::steps::Execute;
///
/// let kinds = Execute::new("'file'").arg("'--brief'").arg("path").output_field("kind");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Execute {
    /// The program.
    program: Sql,
    /// Its arguments. One that is null is empty.
    #[serde(default)]
    args: Vec<Sql>,
    /// Whether `program` is a whole command, whose words are parted by spaces.
    #[serde(default)]
    split: bool,
    /// A field for its standard output, without the last line end.
    output_field: Option<String>,
    /// The same for its standard error.
    error_field: Option<String>,
    /// A field for its exit status.
    status_field: Option<String>,
    /// Whether a status other than 0 is no failure.
    #[serde(default)]
    tolerate_failures: bool,
}

impl Execute {
    /// Runs the program that an expression names.
    pub fn new(program: impl Into<Sql>) -> Self {
        let (args, split, output_field, error_field, status_field, tolerate_failures) =
            Default::default();
        Self {
            program: program.into(),
            args,
            split,
            output_field,
            error_field,
            status_field,
            tolerate_failures,
        }
    }

    /// Adds an argument.
    pub fn arg(mut self, expression: impl Into<Sql>) -> Self {
        self.args.push(expression.into());
        self
    }

    /// Adds a field for what it prints.
    pub fn output_field(self, name: impl Into<String>) -> Self {
        Self { output_field: Some(name.into()), ..self }
    }

    fn fields(&self) -> [(&Option<String>, Type); 3] {
        [
            (&self.output_field, Type::String),
            (&self.error_field, Type::String),
            (&self.status_field, Type::Integer),
        ]
    }
}

#[async_trait]
impl StepConfig for Execute {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let words =
            every([&self.program].into_iter().chain(&self.args).map(|it| binder.expression(it)))?;
        let added =
            self.fields().into_iter().filter_map(|(name, kind)| Some(kind.field(name.as_ref()?)));
        let schema = types::schema_of(binder.input().fields().iter().cloned().chain(added))?;
        let step =
            ExecuteStep { config: Arc::new(self.clone()), words, is_preview: binder.is_preview() };
        let bound = Bound::new(schema)
            .reads(Reads::NamedAndPassesTheRest)
            .resumable()
            .stage(move || step.clone());
        Ok(if binder.is_preview() { bound } else { bound.writes() })
    }
}

#[derive(Clone)]
struct ExecuteStep {
    config: Arc<Execute>,
    words: Vec<Expr>,
    is_preview: bool,
}

impl ExecuteStep {
    async fn execute(&self, row: Row<'_>) -> Result<[Value<'static>; 3]> {
        if self.is_preview {
            return Ok([Value::Null, Value::Null, Value::Null]);
        }
        let rows = row.batch.slice(row.index, 1);
        let word = |it: &Expr| Ok(Value::at(&it.evaluate(&rows)?, 0).text(b' ').into_owned());
        let words = self.words.iter().map(word).collect::<Result<Vec<_>>>()?;
        let mut first = words[0]
            .split(|it: char| self.config.split && it.is_whitespace())
            .filter(|it| !it.is_empty());
        let mut command =
            Command::new(first.next().ok_or_else(|| Error::new("no program is named"))?);
        command.args(first).args(&words[1..]);
        let (mut output, mut errors) = (String::new(), String::new());
        let status =
            process::run(command, |it| add(&mut output, it), |it| add(&mut errors, it)).await?;
        let _last_line_ends = (output.pop(), errors.pop());
        if status != 0 && !self.config.tolerate_failures {
            return Err(Error::new(format!(
                "the process ended with the status {status}: {}",
                Value::from(errors).quoted()
            )));
        }
        Ok([output.into(), errors.into(), i64::from(status).into()])
    }
}

fn add(text: &mut String, line: &str) -> Result<()> {
    text.extend([line, "\n"]);
    if text.len() > MOST_BYTES {
        Err(Error::new("the process has printed more than 16 MiB"))
    } else {
        Ok(())
    }
}

impl Step for ExecuteStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(row) = input.get_row() else { return Ok(Flow::NeedInput) };
        match self.execute(row).await {
            Ok(values) => {
                let named =
                    values.into_iter().zip(self.config.fields()).filter(|(_, it)| it.0.is_some());
                let added = Vec::from_iter(named.map(|(value, _)| value));
                output.put_row(row.into_iter().chain::<Vec<Value>>(added))?;
            }
            Err(error) => output.put_error(row, error)?,
        }
        Ok(Flow::Continue)
    }
}
