//! Makes batches of the values that a driver reads.

use std::fmt::Display;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::lenient::nearest;
use super::{Found, Statement};
use crate::error::{Error, Result};
use crate::row::{BatchBuilder, Type, Value};

pub(super) struct Collector {
    schema: SchemaRef,
    builder: BatchBuilder,
    origins: Vec<u32>,
    pub is_lenient: bool,
}

impl Collector {
    const ROWS: usize = 8192;

    pub fn new(query: &Statement, schema: &SchemaRef) -> Result<Self> {
        let builder = BatchBuilder::new(Arc::clone(schema), 0)?;
        Ok(Self {
            schema: Arc::clone(schema),
            builder,
            origins: Vec::new(),
            is_lenient: query.is_lenient,
        })
    }

    pub fn expect_columns(&self, columns: usize) -> Result<()> {
        match self.schema.fields().len() {
            fields if fields == columns => Ok(()),
            fields => Err(Error::new(format!(
                "the statement gives {columns} columns, and the step has {fields} fields for them"
            ))),
        }
    }

    #[inline]
    pub fn push(&mut self, position: usize, value: &Value) -> Result<()> {
        self.builder
            .push(position, value)
            .or_else(|error| self.push_nearest(position, value, error))
    }

    #[cold]
    fn push_nearest(&mut self, position: usize, value: &Value, error: Error) -> Result<()> {
        let to = Type::of(self.schema.field(position).data_type())?;
        match self.is_lenient.then(|| nearest(value, to)).flatten() {
            Some(value) if self.builder.push(position, &value).is_ok() => Ok(()),
            _ => Err(error.help("declare another type for the field, or convert it in SQL")),
        }
    }

    /// For a value that no field can hold.
    pub fn unreadable(&self, position: usize, what: impl Display) -> Error {
        Error::new(format!("{what} cannot be read"))
            .with_code("conversion")
            .in_field(self.schema.field(position).name())
            .help("convert it in SQL")
    }

    /// Text for a field that is not binary.
    #[inline]
    pub fn push_text(&mut self, position: usize, bytes: &[u8]) -> Result<()> {
        if *self.schema.field(position).data_type() == Type::Binary.data_type() {
            return self.push(position, &bytes.into());
        }
        match simdutf8::basic::from_utf8(bytes) {
            Ok(text) => self.push(position, &text.into()),
            Err(_) => Err(self.unreadable(position, "text that is not UTF-8")),
        }
    }

    /// Gives a batch when one is full.
    #[inline]
    pub fn end_row(&mut self, origin: usize) -> Result<Option<Found>> {
        self.builder.end_row();
        self.origins.push(origin as u32);
        if self.builder.is_full(Self::ROWS) { self.take(self.origins.len()) } else { Ok(None) }
    }

    pub fn finish(mut self) -> Result<Option<Found>> {
        self.take(0)
    }

    fn take(&mut self, capacity: usize) -> Result<Option<Found>> {
        let fresh = BatchBuilder::new(Arc::clone(&self.schema), capacity)?;
        let rows = std::mem::replace(&mut self.builder, fresh).finish()?;
        let origins = std::mem::take(&mut self.origins);
        Ok((!origins.is_empty()).then_some(Found { rows, origins }))
    }
}
