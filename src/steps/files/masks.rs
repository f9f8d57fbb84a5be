//! The masks in a reader's `fields` and in a text writer's `formats`, when the step is bound.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use indexmap::IndexMap;

use crate::error::{Result, every};
use crate::formats::Evidence;
use crate::row::notation::Mark;
use crate::row::{Declared, Mask, Type, batch, types};
use crate::step::Binder;

/// Each declaration that has a mask, as it is written and as it is in this run.
pub(crate) struct DeclaredMasks(Vec<(Declared, Declared)>);

impl DeclaredMasks {
    /// Finds wrong masks before any input is read. The reader's own decimal `mark` holds for a mask
    /// that names no symbols.
    pub fn new(fields: &IndexMap<String, Declared>, mark: Mark, binder: &Binder) -> Result<Self> {
        let masked = fields.iter().filter(|(_, declared)| !declared.mask.is_empty());
        let pairs = masked.map(|(name, written)| {
            let Declared { kind, mut mask } = written.expanded(|text| binder.expand(text))?;
            if mark == Mark::Comma && kind.is_numeric() && !mask.has_symbols() {
                mask = mask.decimal(",");
            }
            mask.compile(kind).map_err(|error| types::mistake_in(name, error))?;
            Ok((written.clone(), kind.with_mask(mask)))
        });
        every(pairs).map(Self)
    }

    pub fn apply(&self, columns: &mut [Evidence]) {
        for declared in columns.iter_mut().filter_map(|column| column.declared.as_mut()) {
            if let Some((_, expanded)) = self.0.iter().find(|(written, _)| written == declared) {
                *declared = expanded.clone();
            }
        }
    }
}

/// What a writer's `formats` say. The rows that the writer passes on are not touched by them.
///
/// Its `Display` is to be appended to the options that checkpoints store, and is empty if there are
/// no formats.
#[derive(Clone)]
pub(crate) struct Formats {
    /// The input's fields with the masks in their metadata, if there are any.
    schema: Option<SchemaRef>,
    description: String,
}

impl Formats {
    pub fn new(formats: &IndexMap<String, Mask>, binder: &mut Binder) -> Result<Self> {
        let (mut fields, mut description) = (binder.input().fields().to_vec(), String::new());
        every(formats.iter().map(|(name, mask)| {
            let field = &mut fields[binder.field(name)?];
            let mask = mask.expanded(|text| binder.expand(text))?;
            _ = write!(description, ", {name} with {mask}");
            let kind = Type::of(field.data_type())?;
            if kind != Type::Null {
                mask.compile(kind).map_err(|error| match types::doubt(field) {
                    Some(doubt) => types::mistake_in(name, error).about(name).help(doubt),
                    None => types::mistake_in(name, error),
                })?;
                *field = mask.put_on(field);
            }
            Ok(())
        }))?;
        let schema = (!formats.is_empty()).then(|| types::schema_of(fields)).transpose()?;
        Ok(Self { schema, description })
    }

    /// The same rows, whose columns a `format::Column` writes by their masks.
    pub fn on<'a>(&self, rows: &'a RecordBatch) -> Result<Cow<'a, RecordBatch>> {
        let Some(schema) = &self.schema else { return Ok(Cow::Borrowed(rows)) };
        batch::new(Arc::clone(schema), rows.columns().to_vec(), rows.num_rows()).map(Cow::Owned)
    }
}

impl fmt::Display for Formats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}
