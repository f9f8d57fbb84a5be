use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Int64Array, RecordBatch, StringViewArray, StringViewBuilder, UInt32Array,
};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::row::{Type, batch, types};
use crate::step::{Binder, Bound, Flow, Input, Output, Reads, Step, StepConfig};
use crate::steps::string_field;
use crate::text::Pattern;

/// Splits a text, and gives a row for each part.
///
/// That has all the input's fields, and then the part. Empty parts are kept, and a null gives one
/// row, whose part is null.
///
/// ```
/// use samovar::steps::SplitRows;
///
/// let tagged = SplitRows::new("tags", ";", "tag").position("rank");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SplitRows {
    /// The field that has the text.
    field: String,
    /// What stands between two parts.
    by: String,
    /// Take `by` for a regular expression, in Java's syntax.
    #[serde(default)]
    regex: bool,
    /// The name of the new field that has the part.
    into: String,
    /// The name of one more field, which numbers the parts of each text from 1.
    position: Option<String>,
}

impl SplitRows {
    /// Splits `field` wherever it has `by`, and calls each part `into`.
    pub fn new(field: impl Into<String>, by: impl Into<String>, into: impl Into<String>) -> Self {
        Self { field: field.into(), by: by.into(), regex: false, into: into.into(), position: None }
    }

    /// Takes the separator for a regular expression, in Java's syntax.
    #[must_use]
    pub fn regex(self) -> Self {
        Self { regex: true, ..self }
    }

    /// Adds a field that numbers the parts of each text from 1.
    #[must_use]
    pub fn position(self, name: impl Into<String>) -> Self {
        Self { position: Some(name.into()), ..self }
    }
}

#[async_trait]
impl StepConfig for SplitRows {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let (text, by) = (string_field(binder, 0, &self.field)?, binder.expand(&self.by)?);
        let separator = Pattern::new(&if self.regex { by } else { Pattern::quote(&by) });
        let separator = Arc::new(separator.map_err(|error| error.about("by"))?);
        let kept = binder.needed();
        let fields = binder.input().project(&kept)?.fields().to_vec();
        let position = self.position.iter().map(|name| Type::Integer.field(name));
        let fields = fields.into_iter().chain([Type::String.field(&self.into)]).chain(position);
        let numbers = self.position.is_some();
        let step = SplitRowsStep { text, separator, kept, numbers, rest: None };
        let bound = Bound::new(types::schema_of(fields)?).reads(Reads::NamedAndPassesTheRest);
        Ok(bound.concurrent_stage(move || step.clone()))
    }
}

#[derive(Clone)]
struct SplitRowsStep {
    text: usize,
    separator: Arc<Pattern>,
    kept: Vec<usize>,
    numbers: bool,
    /// Input rows and their parts, and how many of those have been put out.
    rest: Option<(RecordBatch, Parts, usize)>,
}

#[derive(Clone)]
struct Parts {
    texts: StringViewArray,
    rows: UInt32Array,
    positions: Int64Array,
}

impl SplitRowsStep {
    fn parts(&self, batch: &RecordBatch) -> Result<Parts> {
        let (mut texts, mut rows, mut positions) = (StringViewBuilder::new(), vec![], vec![]);
        let blame = |error: Error| error.in_field(batch.schema_ref().field(self.text).name());
        for (row, text) in (0..).zip(batch.column(self.text).as_string_view()) {
            let first = rows.len();
            let mut add = |part: Option<&str>| {
                texts.append_option(part);
                rows.push(row);
                positions.push((rows.len() - first) as i64);
            };
            match text {
                Some(text) => {
                    self.separator.each_part(text, usize::MAX, |it| add(Some(it))).map_err(blame)?
                }
                None => add(None),
            }
        }
        Ok(Parts { texts: texts.finish(), rows: rows.into(), positions: positions.into() })
    }
}

impl Step for SplitRowsStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some((rows, parts, done)) = self.rest.take() else {
            let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
            let (rows, parts) = output.isolate(rows, |rows| self.parts(rows))?;
            self.rest = Some((rows.project(&self.kept)?, parts, 0));
            return Ok(Flow::Continue);
        };
        let count = output.batch_size().min(parts.rows.len() - done);
        let mut columns = batch::take(&rows, &parts.rows.slice(done, count))?.into_parts().1;
        columns.push(Arc::new(parts.texts.slice(done, count)));
        let positions = || Arc::new(parts.positions.slice(done, count)) as ArrayRef;
        columns.extend(self.numbers.then(positions));
        output.put_columns(columns, count)?;
        self.rest = (done + count < parts.rows.len()).then_some((rows, parts, done + count));
        Ok(Flow::Continue)
    }

    fn can_snapshot(&self) -> bool {
        self.rest.is_none()
    }
}
