//! Rows from several places as one stream. Fields are matched by name, never by position.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, SchemaRef};

use super::types::ShardKey;
use super::{Type, batch, convert, types};
use crate::error::{Error, Result};

/// The fields that hold the rows of all the named `sources`, in the order of the first.
pub(crate) fn unify(sources: &[(&str, SchemaRef)]) -> Result<SchemaRef> {
    let (first, mut unified) = sources[0].clone();
    for (name, schema) in &sources[1..] {
        let only_in = |(has, a): (&str, &SchemaRef), (lacks, b): (&str, &SchemaRef)| {
            let field = a.fields().iter().find(|field| b.index_of(field.name()).is_err())?;
            let error = Error::invalid(format!(
                "`{has}` has the field `{}`, and `{lacks}` does not",
                field.name()
            ));
            Some(error.about(*name).help("make their fields the same with `select` or `compute`"))
        };
        let (ours, theirs) = ((first, &unified), (*name, schema));
        if let Some(error) = only_in(ours, theirs).or_else(|| only_in(theirs, ours)) {
            return Err(error);
        }
        let fields = unified.fields().iter().map(|field| {
            common(field, &schema.fields()[schema.index_of(field.name())?])
                .map_err(|it| it.about(*name))
        });
        unified = types::schema_of(fields.collect::<Result<Vec<_>>>()?)?;
    }
    Ok(unified)
}

/// A field named like `a` that holds the values of both.
pub(crate) fn common(a: &FieldRef, b: &FieldRef) -> Result<FieldRef> {
    let digits = |kind| match kind {
        Type::Decimal { precision, scale } => Some((precision - scale, scale)),
        Type::Integer => Some((19, 0)),
        _ => None,
    };
    if ShardKey::of(a) != ShardKey::of(b) {
        return common(&ShardKey::put(None, a), &ShardKey::put(None, b));
    }
    let (first, second) = (Type::of(a.data_type())?, Type::of(b.data_type())?);
    let kind = match (first, second) {
        _ if first == second || second == Type::Null => return Ok(Arc::clone(a)),
        (Type::Null, _) => return Ok(types::renamed(b, a.name())),
        (Type::Date, Type::Timestamp) | (Type::Timestamp, Type::Date) => Type::Timestamp,
        (Type::Number, other) | (other, Type::Number) if digits(other).is_some() => Type::Number,
        _ if let (Some(a), Some(b)) = (digits(first), digits(second)) => {
            let scale = a.1.max(b.1);
            Type::Decimal { precision: (a.0.max(b.0) + scale).min(38), scale }
        }
        _ => {
            let (first, second) = (first.with_article(), second.with_article());
            let error = Error::invalid(format!(
                "`{}` is {first} on one side, and `{}` is {second} on the other",
                a.name(),
                b.name()
            ));
            let doubt = types::doubt(a).or_else(|| types::doubt(b));
            return Err(error.help(doubt.unwrap_or_else(|| {
                "declare one type for both, or convert one with `select`".into()
            })));
        }
    };
    Ok(kind.field(a.name()))
}

/// Gives batches one schema. They may come with more fields, in another order, narrower, or
/// with their names spelled otherwise.
pub(crate) struct Conformer {
    schema: SchemaRef,
    /// The schema that came last, and where it has each wanted field.
    positions: Option<(SchemaRef, Vec<usize>)>,
}

impl Conformer {
    pub fn new(schema: SchemaRef) -> Self {
        Self { schema, positions: None }
    }

    pub fn apply(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let (came, wanted) = (batch.schema_ref(), self.schema.fields());
        if Arc::ptr_eq(came, &self.schema) {
            return Ok(batch);
        }
        let positions = match self.positions.take() {
            Some((known, positions)) if Arc::ptr_eq(&known, came) => positions,
            _ => {
                let position = |field: &FieldRef| types::position(came, field.name());
                wanted.iter().map(position).collect::<Result<_>>()?
            }
        };
        let columns =
            positions.iter().zip(wanted).map(|(&position, field)| match batch.column(position) {
                column if column.data_type() == field.data_type() => Ok(Arc::clone(column)),
                column => {
                    convert::convert_all(came.field(position), column, Type::of(field.data_type())?)
                        .map_err(|error| error.in_field(field.name()))
                }
            });
        let columns = columns.collect::<Result<_>>()?;
        self.positions = Some((Arc::clone(came), positions));
        batch::new(Arc::clone(&self.schema), columns, batch.num_rows())
    }
}
