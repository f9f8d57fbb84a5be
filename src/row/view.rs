//! A row of a batch.

use std::fmt;

use arrow::array::{ArrayRef, RecordBatch};
use serde::Deserialize;
use serde::ser::SerializeMap;

use super::{Value, types};
use crate::error::Result;

/// One row, borrowed from its batch.
///
/// ```
/// # use samovar::{Result, Row};
/// fn total(row: Row) -> Result<f64> {
///     let discount: Option<f64> = row.get("discount")?;
///     Ok(row.get::<f64>("price")? * (1.0 - discount.unwrap_or(0.0)))
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(crate) batch: &'a RecordBatch,
    pub(crate) index: usize,
}

impl<'a> Row<'a> {
    /// Every row of a batch that came from a run.
    pub fn all(batch: &'a RecordBatch) -> impl ExactSizeIterator<Item = Self> {
        (0..batch.num_rows()).map(move |index| Self { batch, index })
    }

    /// The field `name` as any type that can hold it. Only an `Option` holds null.
    pub fn get<T: Deserialize<'a>>(&self, name: &str) -> Result<T> {
        let value = self.value(types::position(self.batch.schema_ref(), name)?);
        T::deserialize(value).map_err(|error| error.in_field(name))
    }

    /// The value at a position that [`Binder::field`](crate::step::Binder::field) gave.
    ///
    /// # Panics
    /// If the row has no such position.
    pub fn value(&self, position: usize) -> Value<'a> {
        Value::at(self.batch.column(position), self.index)
    }

    /// This row's values and one more, for [`Output::put_row`](crate::Output::put_row).
    pub fn with<V: Into<Value<'a>>>(self, value: V) -> impl Iterator<Item = Value<'a>> {
        self.into_iter().chain([value.into()])
    }

    fn named(self) -> impl Iterator<Item = (&'a str, Value<'a>)> {
        self.batch.schema_ref().fields().iter().map(|field| field.name().as_str()).zip(self)
    }
}

/// The values of a [`Row`], in the order of its fields.
pub struct Values<'a> {
    columns: std::slice::Iter<'a, ArrayRef>,
    index: usize,
}

impl<'a> Iterator for Values<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        self.columns.next().map(|column| Value::at(column, self.index))
    }
}

impl<'a> IntoIterator for Row<'a> {
    type Item = Value<'a>;
    type IntoIter = Values<'a>;

    fn into_iter(self) -> Values<'a> {
        Values { columns: self.batch.columns().iter(), index: self.index }
    }
}

/// `id = 7, name = "Ada"`
impl fmt::Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, (name, value)) in self.named().enumerate() {
            let comma = if position > 0 { ", " } else { "" };
            write!(f, "{comma}{} = {}", name.escape_debug(), value.quoted())?;
        }
        Ok(())
    }
}

impl fmt::Debug for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.named()).finish()
    }
}

/// A map from field names to values.
impl serde::Serialize for Row<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.batch.num_columns()))?;
        self.named().try_for_each(|(name, value)| map.serialize_entry(name, &value))?;
        map.end()
    }
}
