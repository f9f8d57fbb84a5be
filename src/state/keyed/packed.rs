//! A row's values as bytes, so that they can be a key or be kept in a key's state.
//!
//! Checkpoints hold these bytes, so they must never change. Each value is a zero if it is null,
//! and otherwise a one and its little-endian bytes; text and bytes have their length before them.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use arrow::array::ArrayRef;
use arrow::datatypes::FieldRef;
use chrono::{DateTime, NaiveDate};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::{Error, Result};
use crate::row::format::{Cells, Column};
use crate::row::{Type, Value};
use crate::state::canonical_number;

const INLINE: usize = 30;

/// Packed values. Short ones need no allocation.
#[derive(Clone)]
pub(crate) enum Packed {
    Short(u8, [u8; INLINE]),
    Long(Box<[u8]>),
}

/// Packs the rows of some columns.
pub(crate) struct Packer<'a> {
    columns: Vec<Column<'a>>,
    /// Whether numbers that are equal must have the same bytes.
    is_key: bool,
    bytes: Vec<u8>,
}

impl<'a> Packer<'a> {
    pub fn keys(fields: &[FieldRef], arrays: &'a [ArrayRef]) -> Result<Self> {
        Ok(Self { is_key: true, ..Self::values(fields, arrays)? })
    }

    pub fn values(fields: &[FieldRef], arrays: &'a [ArrayRef]) -> Result<Self> {
        let columns = fields.iter().zip(arrays).map(|(field, array)| Column::new(field, array));
        Ok(Self { columns: columns.collect::<Result<_>>()?, is_key: false, bytes: Vec::new() })
    }

    pub fn pack(&mut self, row: usize) -> Packed {
        let to = &mut self.bytes;
        to.clear();
        for column in &self.columns {
            let is_null = column.is_null(row) || matches!(column.cells, Cells::Null);
            to.push(u8::from(!is_null));
            let mut sized = |bytes: &[u8]| {
                to.extend((bytes.len() as u32).to_le_bytes());
                to.extend_from_slice(bytes);
            };
            match column.cells {
                _ if is_null => {}
                Cells::String(values) => sized(values.value(row).as_bytes()),
                Cells::Binary(values) => sized(values.value(row)),
                Cells::Integer(values) | Cells::Timestamp(values) => {
                    to.extend(values[row].to_le_bytes())
                }
                Cells::Number { values, .. } if self.is_key => {
                    to.extend(canonical_number(values[row]).to_le_bytes())
                }
                Cells::Number { values, .. } => to.extend(values[row].to_le_bytes()),
                Cells::Decimal { values, .. } => to.extend(values[row].to_le_bytes()),
                Cells::Date(values) => to.extend(values[row].to_le_bytes()),
                Cells::Boolean(values) => to.push(values.value(row).into()),
                Cells::Null => {}
            }
        }
        Packed::new(to)
    }
}

impl Packed {
    fn new(bytes: &[u8]) -> Self {
        let mut short = [0; INLINE];
        match short.get_mut(..bytes.len()) {
            Some(start) => start.copy_from_slice(bytes),
            None => return Self::Long(bytes.into()),
        }
        Self::Short(bytes.len() as u8, short)
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Short(len, bytes) => &bytes[..*len as usize],
            Self::Long(bytes) => bytes,
        }
    }

    /// Its values, which have these types.
    pub fn unpack(&self, types: &[Type]) -> impl Iterator<Item = Result<Value<'_>>> {
        let mut rest = self.bytes();
        let misfit = || Error::new("a saved row does not have the step's fields");
        types.iter().map(move |kind| unpack(*kind, &mut rest).ok_or_else(misfit))
    }
}

impl Default for Packed {
    fn default() -> Self {
        Self::new(&[])
    }
}

fn unpack<'a>(kind: Type, rest: &mut &'a [u8]) -> Option<Value<'a>> {
    fn fixed<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
        rest.split_off(..N)?.try_into().ok()
    }
    fn sized<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        let len = u32::from_le_bytes(fixed(rest)?);
        rest.split_off(..len as usize)
    }
    if fixed(rest)? == [0] {
        return Some(Value::Null);
    }
    Some(match kind {
        Type::String => str::from_utf8(sized(rest)?).ok()?.into(),
        Type::Binary => sized(rest)?.into(),
        Type::Integer => i64::from_le_bytes(fixed(rest)?).into(),
        Type::Number => f64::from_le_bytes(fixed(rest)?).into(),
        Type::Decimal { scale, .. } => {
            Value::Decimal { units: i128::from_le_bytes(fixed(rest)?), scale }
        }
        Type::Date => NaiveDate::from_epoch_days(i32::from_le_bytes(fixed(rest)?))?.into(),
        Type::Timestamp => {
            DateTime::from_timestamp_micros(i64::from_le_bytes(fixed(rest)?))?.naive_utc().into()
        }
        Type::Boolean => (fixed(rest)? != [0]).into(),
        Type::Null => Value::Null,
    })
}

impl PartialEq for Packed {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Short(len, bytes), Self::Short(other_len, others)) => {
                len == other_len && bytes == others
            }
            _ => self.bytes() == other.bytes(),
        }
    }
}

impl Eq for Packed {}

impl PartialOrd for Packed {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Packed {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        // Zeros follow a short one, so its start compares as a number.
        let start = |it: &Self| match it {
            Self::Short(_, bytes) => bytes.first_chunk().copied().map(u128::from_be_bytes),
            Self::Long(bytes) => bytes.first_chunk().copied().map(u128::from_be_bytes),
        };
        start(self).cmp(&start(other)).then_with(|| self.bytes().cmp(other.bytes()))
    }
}

impl Hash for Packed {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(self.bytes());
    }
}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(self.bytes())
    }
}

impl<'de> Deserialize<'de> for Packed {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(from).map(Self::new)
    }
}
