use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanBuilder, RecordBatch, StringViewBuilder};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::row::{Type, types};
use crate::step::{Binder, Bound, Flow, Input, Output, Reads, Step, StepConfig};
use crate::steps::{string_field, strings};
use crate::text::{Matcher, Pattern};

/// Adds a string field for each group of a regular expression.
///
/// The first match counts. Without one, and for a group that took no part in it, the field is null.
///
/// ```
/// use samovar::steps::Extract;
///
/// let named = Extract::new("file", r"(\w+)-(\d+)\.csv", ["shop", "year"]).whole();
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Extract {
    /// The field that has the text.
    field: String,
    /// The regular expression, in Java's syntax.
    pattern: String,
    /// The new fields' names, one for each group.
    into: Vec<String>,
    /// Match only all of the text.
    #[serde(default)]
    whole: bool,
    /// The name of one more field, which says whether there was a match. It is null if the text is.
    matched: Option<String>,
}

impl Extract {
    /// Puts the groups that `pattern` finds in `field` into new fields.
    pub fn new(
        field: impl Into<String>,
        pattern: impl Into<String>,
        into: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let (field, pattern, into) = (field.into(), pattern.into(), strings(into));
        Self { field, pattern, into, whole: false, matched: None }
    }

    /// Matches only all of the text.
    #[must_use]
    pub fn whole(self) -> Self {
        Self { whole: true, ..self }
    }

    /// Adds a field that says whether there was a match.
    #[must_use]
    pub fn matched(self, name: impl Into<String>) -> Self {
        Self { matched: Some(name.into()), ..self }
    }
}

#[async_trait]
impl StepConfig for Extract {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let position = string_field(binder, 0, &self.field)?;
        let compile = if self.whole { Pattern::whole } else { Pattern::new };
        let pattern = compile(&binder.expand(&self.pattern)?).map_err(|it| it.about("pattern"))?;
        let (groups, names) = (pattern.groups(), self.into.len());
        if groups != names {
            let error = format!("the pattern's groups number {groups}, but their fields {names}");
            let advice = "name a field for each group; `(?:…)` needs none";
            return Err(Error::invalid(error).about("into").help(advice));
        }
        let wanted = (1..).zip(&self.into).filter(|(_, name)| binder.is_needed(name));
        let (groups, added): (_, Vec<_>) =
            wanted.map(|(number, name)| (number, Type::String.field(name))).unzip();
        let matched = self.matched.iter().map(|name| Type::Boolean.field(name));
        let fields = binder.input().fields().to_vec().into_iter().chain(added).chain(matched);
        let says_matched = self.matched.is_some();
        let step = ExtractStep { position, pattern: Arc::new(pattern), groups, says_matched };
        let bound = Bound::new(types::schema_of(fields)?).reads(Reads::NamedAndPassesTheRest);
        Ok(bound.concurrent_stage(move || step.clone()))
    }
}

#[derive(Clone)]
struct ExtractStep {
    position: usize,
    pattern: Arc<Pattern>,
    /// The numbers of those that later steps use.
    groups: Vec<usize>,
    says_matched: bool,
}

impl ExtractStep {
    fn columns(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let column = |_| StringViewBuilder::with_capacity(rows.num_rows());
        let mut groups = Vec::from_iter(self.groups.iter().map(column));
        let mut matched = BooleanBuilder::with_capacity(rows.num_rows());
        let mut matcher = Matcher::new(Arc::clone(&self.pattern));
        for text in rows.column(self.position).as_string_view() {
            matched.append_option(text.map(|text| matcher.find(text)).transpose()?);
            for (column, number) in groups.iter_mut().zip(&self.groups) {
                column.append_option(text.zip(matcher.group(*number)).map(|(text, at)| &text[at]));
            }
        }
        let mut columns = rows.columns().to_vec();
        columns.extend(groups.iter_mut().map(|it| Arc::new(it.finish()) as ArrayRef));
        columns.extend(self.says_matched.then(|| Arc::new(matched.finish()) as ArrayRef));
        Ok(columns)
    }
}

impl Step for ExtractStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        let name = rows.schema_ref().field(self.position).name().clone();
        let extract = |rows: &_| self.columns(rows).map_err(|error| error.in_field(&name));
        let (rows, columns) = output.isolate(rows, extract)?;
        output.put_columns(columns, rows.num_rows())?;
        Ok(Flow::NeedInput)
    }
}
