use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result, every};
use crate::row::convert::Conversion;
use crate::row::{Declared, Row, batch, types};
use crate::step::{Binder, Bound, Flow, Input, Output, Reads, Step, StepConfig};
use crate::steps::strings;

/// Keeps, drops, renames and converts fields. Every name is that of an input field.
///
/// ```
/// use samovar::{Type, steps::Select};
///
/// let tidy = Select::keep(["id", "qty"]).rename("qty", "quantity").convert("id", Type::String);
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Select {
    /// The fields to keep, in their new order. By default, all.
    keep: Option<Vec<String>>,
    /// The fields to drop.
    drop: Vec<String>,
    /// New names, as `old: new`.
    rename: IndexMap<String, String>,
    /// New types, each perhaps with a format that says how the text is spelled, whichever side is
    /// the string. A value converts exactly or not at all: its row then goes to `errors`, or else
    /// fails the run.
    convert: IndexMap<String, Declared>,
}

impl Select {
    /// Keeps every field.
    pub fn all() -> Self {
        Self::default()
    }

    /// Keeps these fields, in this order.
    pub fn keep(fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { keep: Some(strings(fields)), ..Self::default() }
    }

    /// Keeps all but these fields.
    pub fn drop(fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { drop: strings(fields), ..Self::default() }
    }

    /// Renames a field.
    #[must_use]
    pub fn rename(mut self, old: impl Into<String>, new: impl Into<String>) -> Self {
        self.rename.insert(old.into(), new.into());
        self
    }

    /// Converts a field.
    #[must_use]
    pub fn convert(mut self, field: impl Into<String>, to: impl Into<Declared>) -> Self {
        self.convert.insert(field.into(), to.into());
        self
    }

    /// The positions, before pruning, of the fields that go on.
    fn kept(&self, binder: &mut Binder) -> Result<Vec<usize>> {
        let full = Arc::clone(&binder.full_inputs[0]);
        let dropped = every(self.drop.iter().map(|name| types::position(&full, name)))?;
        let mut kept = match &self.keep {
            Some(names) => every(names.iter().map(|name| unpruned(binder, name)))?,
            None => (0..full.fields().len()).collect(),
        };
        kept.retain(|position| !dropped.contains(position));
        if kept.is_empty() && !self.drop.is_empty() {
            return Err(Error::invalid("no field would be left"));
        }
        Ok(kept)
    }
}

/// The position of a field before pruning. To pass a field on is no use of it, unless the step
/// gives it another spelling.
fn unpruned(binder: &mut Binder, name: &str) -> Result<usize> {
    let full = Arc::clone(&binder.full_inputs[0]);
    full.index_of(name).or_else(|_| binder.field(name).and_then(|_| types::position(&full, name)))
}

/// Each change by the position of its field, which must be one of those `kept`.
fn by_position<'a, T>(
    changes: &'a IndexMap<String, T>,
    kept: &[usize],
    binder: &mut Binder,
) -> Result<HashMap<usize, &'a T>> {
    let changes = changes.iter().map(|(name, change)| match unpruned(binder, name)? {
        position if kept.contains(&position) => Ok((position, change)),
        _ => Err(Error::invalid(format!("`{name}` is changed but not kept")).about(name)),
    });
    Ok(every(changes)?.into_iter().collect())
}

#[async_trait]
impl StepConfig for Select {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let (input, kept) = (binder.input(), self.kept(binder)?);
        let (names, kinds) =
            (by_position(&self.rename, &kept, binder)?, by_position(&self.convert, &kept, binder)?);
        every(self.convert.keys().map(|name| binder.field(name)))?;
        let full = Arc::clone(&binder.full_inputs[0]);
        let name = |at: &usize| names.get(at).map_or(full.field(*at).name(), |name| name);
        let passes = kept.iter().map(|at| (full.field(*at).name().clone(), name(at).clone()));
        let passes = passes.collect();
        // Those that are left after pruning, with their positions then and now.
        let left: HashMap<_, usize> = input.fields().iter().map(|it| it.name()).zip(0..).collect();
        let kept = kept.iter().filter_map(|at| Some((at, *left.get(full.field(*at).name())?)));
        let kept = Vec::from_iter(kept);
        let fields = kept.iter().map(|&(at, position)| {
            let field = input.field(position);
            kinds
                .get(at)
                .map_or_else(|| types::renamed(field, name(at)), |to| to.kind.field(name(at)))
        });
        let schema = types::schema_of(fields)?;
        let columns = every(kept.iter().map(|(at, position)| {
            let field = &input.fields()[*position];
            let conversion = kinds.get(at).map(|to| {
                let to = to.expanded(|text| binder.expand(text))?;
                Conversion::new(field, &to).map_err(|error| types::mistake_in(field.name(), error))
            });
            Ok((*position, conversion.transpose()?))
        }))?;
        let step = SelectStep { columns, schema: Arc::clone(&schema) };
        let reads = if self.keep.is_some() { Reads::Named } else { Reads::NamedAndPassesTheRest };
        let mut bound = Bound::new(schema).reads(reads);
        bound.passes = passes;
        Ok(bound.concurrent_stage(move || step.clone()))
    }
}

#[derive(Clone)]
struct SelectStep {
    /// Each field's position in the input, and how it is converted if it is.
    columns: Vec<(usize, Option<Conversion>)>,
    schema: SchemaRef,
}

impl Step for SelectStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        let mut columns = Vec::with_capacity(self.columns.len());
        let mut misfits: BTreeMap<usize, Vec<Error>> = BTreeMap::new();
        for (position, conversion) in &self.columns {
            let (field, column) = (rows.schema_ref().field(*position), rows.column(*position));
            let Some(conversion) = conversion else {
                columns.push(Arc::clone(column));
                continue;
            };
            let mut failures = Vec::new();
            columns.push(conversion.apply(column, &mut failures)?);
            for index in failures {
                misfits
                    .entry(index)
                    .or_default()
                    .push(conversion.misfit(column, index).in_field(field.name()));
            }
        }
        let mut selected = batch::new(Arc::clone(&self.schema), columns, rows.num_rows())?;
        if !misfits.is_empty() {
            selected = batch::without(&selected, misfits.keys().copied())?;
        }
        for (index, errors) in misfits {
            Error::all(errors)
                .or_else(|error| output.put_error(Row { batch: &rows, index }, error))?;
        }
        output.put_batch(selected)?;
        Ok(Flow::NeedInput)
    }
}
