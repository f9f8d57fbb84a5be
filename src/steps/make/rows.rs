use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use arrow::datatypes::FieldRef;
use async_trait::async_trait;
use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, ErrorKind, Result, every};
use crate::row::infer::Inference;
use crate::row::parse::Text;
use crate::row::{Type, Value, batch, convert, types};
use crate::step::{Binder, Bound, Flow, Input, Output, Ports, Step, StepConfig};

/// Rows that are written in the definition itself.
///
/// Types are inferred from the text as `read_csv` infers them, quoted or not. A field that a row
/// leaves out is null there.
///
/// ```
/// use samovar::steps::Rows;
///
/// let rates = Rows::new()
///     .row([("currency", "EUR".into()), ("rate", 1.0.into())])
///     .row([("currency", "USD".into()), ("rate", 0.92.into())]);
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rows {
    /// The rows, each a map from field to value.
    #[schemars(with = "Vec<IndexMap<String, serde_json::Value>>")]
    #[serde(default)]
    values: Vec<IndexMap<String, Option<String>>>,
    /// The types of some or all fields.
    #[serde(default)]
    fields: IndexMap<String, Type>,
}

impl Rows {
    /// No rows yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Declares a field's type.
    #[must_use]
    pub fn field(mut self, name: impl Into<String>, kind: Type) -> Self {
        self.fields.insert(name.into(), kind);
        self
    }

    /// Adds a row. A field that is given a string is a string, unless it has been declared.
    #[must_use]
    pub fn row<'a>(mut self, values: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> Self {
        let mut row = IndexMap::new();
        for (name, value) in values {
            if let Value::String(_) = value {
                self.fields.entry(name.to_owned()).or_insert(Type::String);
            }
            row.insert(
                name.to_owned(),
                (value != Value::Null).then(|| crate::step::verbatim(&value.to_string())),
            );
        }
        self.values.push(row);
        self
    }

    fn column(&self, name: &str, binder: &Binder) -> Result<(FieldRef, ArrayRef)> {
        let text = |row: &IndexMap<String, Option<String>>| {
            row.get(name)?.as_deref().map(|it| binder.expand(it))
        };
        let texts: StringViewArray =
            self.values.iter().map(|row| text(row).transpose()).collect::<Result<_>>()?;
        let mut inference = Inference::default();
        for text in texts.iter().flatten() {
            if text.is_empty() {
                inference.observe_string()
            } else {
                inference.observe(Text::new(text.as_bytes()))
            }
        }
        let kind = self.fields.get(name).copied().unwrap_or(inference.kind());
        let column =
            convert::convert_all(&Type::String.field(name), &(Arc::new(texts) as ArrayRef), kind);
        let column = column.map_err(|error| error.in_field(name).with_kind(ErrorKind::Invalid))?;
        Ok((inference.field(name, kind), column))
    }
}

#[async_trait]
impl StepConfig for Rows {
    fn ports(&self) -> Ports {
        Ports::source()
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let mut names: IndexSet<&String> = self.values.iter().flat_map(IndexMap::keys).collect();
        if names.is_empty() {
            names.extend(self.fields.keys());
        }
        if let Some(unknown) = self.fields.keys().find(|name| !names.contains(name)) {
            return Err(Error::unknown("field", unknown, names.iter().map(|name| name.as_str())));
        }
        let columns = every(names.iter().map(|name| self.column(name, binder)))?;
        let (fields, columns): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let rows = batch::new(types::schema_of(fields)?, columns, self.values.len())?;
        Ok(Bound::new(rows.schema())
            .stage(move || RowsStep(rows.clone()))
            .resumable()
            .single("each would give all the rows"))
    }
}

struct RowsStep(RecordBatch);

impl Step for RowsStep {
    async fn process_row(&mut self, _: &mut Input, output: &mut Output) -> Result<Flow> {
        output.put_batch(self.0.clone())?;
        Ok(Flow::Done)
    }
}
