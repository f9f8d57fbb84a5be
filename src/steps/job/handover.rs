//! What travels with rows that leave for another transformation.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, FieldRef, SchemaRef};
use indexmap::IndexMap;

use crate::error::Result;
use crate::row::{Value, batch, types};
use crate::step::{Binder, Expr, Sql, TEXT_OF, Values};

/// What the key of a note starts with in a field's metadata.
pub(crate) const NOTE: &str = "note:";

/// For each field, its notes.
pub(super) type Notes = IndexMap<String, IndexMap<String, String>>;

/// Adds texts and notes to rows.
#[derive(Clone)]
pub(super) struct Handover {
    pub schema: SchemaRef,
    texts: Vec<Expr>,
}

impl Handover {
    pub fn new(binder: &mut Binder, texts: &IndexMap<String, Sql>, notes: &Notes) -> Result<Self> {
        let mut fields: Vec<FieldRef> = binder.input().fields().to_vec();
        for (name, notes) in notes {
            let field = &mut fields[binder.field(name)?];
            let mut metadata = field.metadata().clone();
            for (key, note) in notes {
                metadata.insert(format!("{NOTE}{key}"), note.clone());
            }
            *field = Arc::new(Field::clone(field).with_metadata(metadata));
        }
        let mut expressions = Vec::new();
        for (name, sql) in texts {
            let (name, text) = (fields[binder.field(name)?].name(), binder.expression(sql)?);
            fields.push(text.field(&format!("{TEXT_OF}{name}")));
            expressions.push(text);
        }
        Ok(Self { schema: types::schema_of(fields)?, texts: expressions })
    }

    pub fn apply(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = rows.columns().to_vec();
        for text in &self.texts {
            columns.push(text.evaluate(rows)?);
        }
        batch::new(Arc::clone(&self.schema), columns, rows.num_rows())
    }
}

/// Variables whose values are computed from a row.
#[derive(Clone)]
pub(super) struct Assignments(Vec<(String, Expr)>);

impl Assignments {
    pub fn new(binder: &mut Binder, values: &IndexMap<String, Sql>) -> Result<Self> {
        let each = values.iter().map(|(name, sql)| Ok((name.clone(), binder.expression(sql)?)));
        each.collect::<Result<_>>().map(Self)
    }

    /// For the first of `rows`. Null is the empty text.
    pub fn evaluate(&self, rows: &RecordBatch) -> Result<Values> {
        let value = |expr: &Expr| Ok(Value::at(&expr.evaluate(rows)?, 0).to_string());
        self.0.iter().map(|(name, expr)| value(expr).map(|it| (name.clone(), it))).collect()
    }
}
