use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringViewArray, UInt32Array};
use arrow::compute::{interleave, take};
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result, every};
use crate::row::{Type, batch, conform, convert, types};
use crate::step::{Binder, Bound, Flow, Input, Output, Reads, Step, StepConfig};
use crate::steps::strings;

/// Turns fields into rows: each input row gives one row for each label.
///
/// That has the input's other fields, then the label, then the values.
///
/// ```
/// use samovar::steps::Unpivot;
///
/// let long = Unpivot::new("quarter").value("sales", ["q1", "q2", "q3", "q4"]);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unpivot {
    /// The name of the new field that has each row's label.
    label: String,
    /// New fields, each with the input fields that give its values, one for each label.
    values: IndexMap<String, Vec<String>>,
    /// The labels. By default, the names in the first list of `values`.
    labels: Option<Vec<String>>,
}

impl Unpivot {
    /// Puts the labels in a new field of this name.
    pub fn new(label: impl Into<String>) -> Self {
        Self { label: label.into(), values: IndexMap::new(), labels: None }
    }

    /// Adds a field that takes its values from these fields in turn.
    #[must_use]
    pub fn value(
        mut self,
        name: impl Into<String>,
        fields: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.values.insert(name.into(), strings(fields));
        self
    }

    /// Sets the labels, in place of the fields' names.
    #[must_use]
    pub fn labels(self, labels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { labels: Some(strings(labels)), ..self }
    }
}

#[async_trait]
impl StepConfig for Unpivot {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let labels = self.labels.as_ref().or(self.values.values().next());
        let labels = labels.filter(|it| !it.is_empty());
        let labels = labels.ok_or_else(|| Error::invalid("`values` is empty").about("values"))?;
        let values = every(self.values.iter().map(|(name, sources)| {
            if sources.len() != labels.len() {
                let error = format!("`{name}` needs {} fields, one for each label", labels.len());
                return Err(Error::invalid(error).about(name));
            }
            let (positions, fields) = binder.keys(sources)?;
            let first = Arc::clone(&fields[0]);
            let field = fields.iter().try_fold(first, |a, b| conform::common(&a, b));
            Ok((positions, types::renamed(&*field.map_err(|error| error.about(name))?, name)))
        }))?;
        let input = binder.input();
        let mut kept = Vec::from_iter(0..input.fields().len());
        kept.retain(|at| !values.iter().any(|(positions, _)| positions.contains(at)));
        let fields = kept.iter().map(|at| Arc::clone(&input.fields()[*at]));
        let added = values.iter().map(|(_, field)| Arc::clone(field));
        let schema =
            types::schema_of(fields.chain([Type::String.field(&self.label)]).chain(added))?;
        let values = values.into_iter().map(|(it, field)| Ok((it, Type::of(field.data_type())?)));
        let step = UnpivotStep {
            kept,
            labels: Arc::new(StringViewArray::from_iter_values(labels)),
            values: values.collect::<Result<_>>()?,
            rest: None,
        };
        let bound = Bound::new(schema).reads(Reads::NamedAndPassesTheRest);
        Ok(bound.concurrent_stage(move || step.clone()))
    }
}

#[derive(Clone)]
struct UnpivotStep {
    kept: Vec<usize>,
    labels: ArrayRef,
    values: Vec<(Vec<usize>, Type)>,
    /// Input rows for later turns.
    rest: Option<RecordBatch>,
}

impl UnpivotStep {
    fn columns(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let of_row = |row| (0..self.labels.len()).map(move |label| (label, row));
        let cells = Vec::from_iter((0..rows.num_rows()).flat_map(of_row));
        let positions = UInt32Array::from_iter_values(cells.iter().map(|(_, row)| *row as u32));
        let mut columns = batch::take(&rows.project(&self.kept)?, &positions)?.into_parts().1;
        let labels = UInt32Array::from_iter_values(cells.iter().map(|(label, _)| *label as u32));
        columns.push(take(&self.labels, &labels, None)?);
        for (sources, kind) in &self.values {
            let sources = sources.iter().map(|at| {
                let field = rows.schema_ref().field(*at);
                convert::convert_all(field, rows.column(*at), *kind)
                    .map_err(|error| error.in_field(field.name()))
            });
            let sources = sources.collect::<Result<Vec<_>>>()?;
            let sources: Vec<&dyn Array> = sources.iter().map(AsRef::as_ref).collect();
            columns.push(interleave(&sources, &cells)?);
        }
        Ok(columns)
    }
}

impl Step for UnpivotStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = self.rest.take().or_else(|| input.get_batch()) else {
            return Ok(Flow::NeedInput);
        };
        let count = (output.batch_size() / self.labels.len()).clamp(1, rows.num_rows());
        self.rest = Some(rows.slice(count, rows.num_rows() - count)).filter(|it| it.num_rows() > 0);
        let (rows, columns) = output.isolate(rows.slice(0, count), |rows| self.columns(rows))?;
        output.put_columns(columns, rows.num_rows() * self.labels.len())?;
        Ok(Flow::Continue)
    }

    fn can_snapshot(&self) -> bool {
        self.rest.is_none()
    }
}
