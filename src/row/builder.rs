//! Builds a batch a row at a time.

use std::sync::Arc;

use arrow::array::{
    ArrayBuilder, BinaryViewBuilder, BooleanBuilder, Date32Builder, Decimal128Builder,
    Float64Builder, Int64Builder, NullBuilder, RecordBatch, StringViewBuilder,
    TimestampMicrosecondBuilder,
};
use arrow::datatypes::{Decimal128Type, DecimalType, SchemaRef};

use super::parse::{self, Spelling::Lenient, Text};
use super::{Type, Value, batch, convert};
use crate::error::{Error, Result};

pub(crate) struct BatchBuilder {
    schema: SchemaRef,
    columns: Vec<ColumnBuilder>,
    rows: usize,
    /// The bytes of text and binary values so far.
    bytes: usize,
}

enum ColumnBuilder {
    String(StringViewBuilder),
    Integer(Int64Builder),
    Number(Float64Builder),
    Decimal { values: Decimal128Builder, precision: u8, scale: u8 },
    Boolean(BooleanBuilder),
    Date(Date32Builder),
    Timestamp(TimestampMicrosecondBuilder),
    Binary(BinaryViewBuilder),
    Null(NullBuilder),
}

impl BatchBuilder {
    pub fn new(schema: SchemaRef, capacity: usize) -> Result<Self> {
        let kinds = schema.fields().iter().map(|field| Type::of(field.data_type()));
        let columns = kinds.map(|kind| Ok(ColumnBuilder::new(kind?, capacity)));
        Ok(Self { columns: columns.collect::<Result<_>>()?, schema, rows: 0, bytes: 0 })
    }

    pub fn is_full(&self, rows: usize) -> bool {
        self.rows >= rows || self.bytes >= batch::MOST_BYTES
    }

    /// Adds a whole row. After an error the builder must not be used.
    pub fn push_row<'a>(&mut self, values: impl IntoIterator<Item = Value<'a>>) -> Result<()> {
        let mut count = 0;
        for value in values {
            if count < self.columns.len() {
                self.push(count, &value)?;
            }
            count += 1;
        }
        if count != self.columns.len() {
            let fields = self.columns.len();
            let message = format!("the row has {count} values, but the step has {fields} fields");
            return Err(Error::new(message).help("declare the fields that the step adds"));
        }
        self.rows += 1;
        Ok(())
    }

    /// Sets one field of the row being built.
    #[inline]
    pub fn push(&mut self, position: usize, value: &Value) -> Result<()> {
        match value {
            Value::String(text) => self.bytes += text.len(),
            Value::Binary(bytes) => self.bytes += bytes.len(),
            _ => {}
        }
        if self.columns[position].push(value).is_some() {
            return Ok(());
        }
        let field = self.schema.field(position);
        Err(convert::misfit(&value.text(b' '), Type::of(field.data_type())?).in_field(field.name()))
    }

    /// Ends the row being built. Fields that were not set are null.
    pub fn end_row(&mut self) {
        self.rows += 1;
        for column in &mut self.columns {
            if column.builder().len() < self.rows {
                column.push_null();
            }
        }
    }

    pub fn finish(mut self) -> Result<RecordBatch> {
        let columns = self.columns.iter_mut().map(|column| column.builder().finish()).collect();
        batch::new(Arc::clone(&self.schema), columns, self.rows)
    }
}

impl ColumnBuilder {
    fn new(kind: Type, capacity: usize) -> Self {
        match kind {
            Type::String => Self::String(StringViewBuilder::with_capacity(capacity)),
            Type::Integer => Self::Integer(Int64Builder::with_capacity(capacity)),
            Type::Number => Self::Number(Float64Builder::with_capacity(capacity)),
            Type::Decimal { precision, scale } => {
                let values =
                    Decimal128Builder::with_capacity(capacity).with_data_type(kind.data_type());
                Self::Decimal { values, precision, scale }
            }
            Type::Boolean => Self::Boolean(BooleanBuilder::with_capacity(capacity)),
            Type::Date => Self::Date(Date32Builder::with_capacity(capacity)),
            Type::Timestamp => {
                Self::Timestamp(TimestampMicrosecondBuilder::with_capacity(capacity))
            }
            Type::Binary => Self::Binary(BinaryViewBuilder::with_capacity(capacity)),
            Type::Null => Self::Null(NullBuilder::new()),
        }
    }

    /// `None` if the value does not fit.
    #[inline]
    fn push(&mut self, value: &Value) -> Option<()> {
        match (&mut *self, value) {
            (_, Value::Null) => self.push_null(),
            (Self::String(to), Value::String(text)) => to.append_value(text),
            (Self::Integer(to), Value::Integer(value)) => to.append_value(*value),
            (Self::Number(to), Value::Number(value)) => to.append_value(*value),
            (Self::Decimal { values, precision, scale }, Value::Decimal { units, scale: from })
                if scale == from
                    && Decimal128Type::is_valid_decimal_precision(*units, *precision) =>
            {
                values.append_value(*units);
            }
            (Self::Boolean(to), Value::Boolean(value)) => to.append_value(*value),
            (Self::Date(to), Value::Date(value)) => to.append_value(value.to_epoch_days()),
            (Self::Timestamp(to), Value::Timestamp(value)) => {
                to.append_value(value.and_utc().timestamp_micros());
            }
            (Self::Binary(to), Value::Binary(bytes)) => to.append_value(bytes),
            _ => return self.push_text(&value.text(b' ')),
        }
        Some(())
    }

    /// A value of another type converts by way of its text, like a whole column does.
    fn push_text(&mut self, text: &str) -> Option<()> {
        let bytes = text.as_bytes().trim_ascii();
        match self {
            Self::String(to) => to.append_value(text),
            _ if bytes.is_empty() => self.push_null(),
            Self::Integer(to) => to.append_value(parse::integer(Text::new(bytes), Lenient)?),
            Self::Number(to) => to.append_value(parse::number(Text::new(bytes), Lenient)?),
            Self::Decimal { values, precision, scale } => {
                values.append_value(parse::decimal(bytes, *precision, *scale)?);
            }
            Self::Boolean(to) => to.append_value(parse::boolean(bytes, Lenient)?),
            Self::Date(to) => to.append_value(parse::date(bytes, Lenient)?),
            Self::Timestamp(to) => to.append_value(parse::timestamp(bytes, Lenient)?),
            Self::Binary(to) => to.append_value(parse::hexadecimal(bytes)?),
            Self::Null(_) => return None,
        }
        Some(())
    }

    fn push_null(&mut self) {
        match self {
            Self::String(to) => to.append_null(),
            Self::Integer(to) => to.append_null(),
            Self::Number(to) => to.append_null(),
            Self::Decimal { values, .. } => values.append_null(),
            Self::Boolean(to) => to.append_null(),
            Self::Date(to) => to.append_null(),
            Self::Timestamp(to) => to.append_null(),
            Self::Binary(to) => to.append_null(),
            Self::Null(to) => to.append_null(),
        }
    }

    fn builder(&mut self) -> &mut dyn ArrayBuilder {
        match self {
            Self::String(builder) => builder,
            Self::Integer(builder) => builder,
            Self::Number(builder) => builder,
            Self::Decimal { values, .. } => values,
            Self::Boolean(builder) => builder,
            Self::Date(builder) => builder,
            Self::Timestamp(builder) => builder,
            Self::Binary(builder) => builder,
            Self::Null(builder) => builder,
        }
    }
}
