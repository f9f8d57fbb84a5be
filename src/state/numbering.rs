//! A step that has to sort its rows to spill numbers them first, so that it can put them back.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};

use crate::error::Result;
use crate::row::{Type, batch};

/// Adds a last column that counts the rows.
#[derive(Clone)]
pub(crate) struct Numbering {
    pub schema: SchemaRef,
    pub next: i64,
}

impl Numbering {
    pub fn new(schema: &Schema) -> Self {
        let fields = schema.fields().iter().cloned().chain([Type::Integer.field("\0number")]);
        Self { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), next: 0 }
    }

    /// Where the number is.
    pub fn position(&self) -> usize {
        self.schema.fields().len() - 1
    }

    pub fn apply(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let (_, mut columns, rows) = batch.into_parts();
        let first = self.next;
        self.next += rows as i64;
        columns.push(Arc::new(Int64Array::from_iter_values(first..self.next)));
        batch::new(Arc::clone(&self.schema), columns, rows)
    }
}
