//! Which of our types holds each of Arrow's, and how the values get there unchanged.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewBuilder, StringViewArray, TimestampMicrosecondArray,
};
use arrow::datatypes::{DataType, Field, Float32Type, Int64Type, TimeUnit};

use super::{nested, strings};
use crate::error::{Error, Result};
use crate::row::convert::{self, cast};
use crate::row::parse::MICROS_PER_DAY;
use crate::row::{Type, format};

/// The extension type of 16 bytes that are a UUID.
pub(super) const UUID: &str = "arrow.uuid";
/// That of Parquet's old timestamps: 8 bytes of nanoseconds, then 4 of the Julian day.
pub(super) const INT96: &str = "samovar.int96";
/// That of Parquet's encoding of JSON-like values.
pub(super) const VARIANT: &str = "arrow.parquet.variant";

const JULIAN_DAY_OF_1970: i128 = 2_440_588;
const NANOS_PER_DAY: i128 = MICROS_PER_DAY as i128 * 1000;

/// The type that holds a column's values.
pub(super) fn home(field: &Field) -> Result<Type> {
    use DataType as Arrow;
    let refuse = |what| {
        Err(Error::new(format!("a column of {what} cannot be read"))
            .help("leave it out with `select`, or have it written as a string"))
    };
    Ok(match (field.data_type(), field.extension_type_name()) {
        (_, Some(VARIANT)) => return refuse("variants"),
        (Arrow::Interval(_), _) => return refuse("intervals"),
        (Arrow::Union(..), _) => return refuse("unions"),
        _ if let Some(values) = packed_values(field) => home(&values)?,
        (Arrow::FixedSizeBinary(12), Some(INT96)) => Type::Timestamp,
        (Arrow::FixedSizeBinary(16), Some(UUID)) => Type::String,
        (Arrow::Time32(_) | Arrow::Time64(_) | Arrow::Duration(_), _) => Type::String,
        (Arrow::UInt64, _) => Type::Decimal { precision: 20, scale: 0 },
        (
            Arrow::Decimal32(precision, scale)
            | Arrow::Decimal64(precision, scale)
            | Arrow::Decimal128(precision, scale)
            | Arrow::Decimal256(precision, scale),
            _,
        ) if !(1..=38).contains(precision) || *scale as u8 > *precision => Type::String,
        (parent, _) if parent.is_nested() => {
            nested::children(parent).iter().try_for_each(|child| home(child).map(drop))?;
            Type::String
        }
        (other, _) => Type::of(other)?,
    })
}

/// What a column of dictionary keys or of runs stands for.
fn packed_values(field: &Field) -> Option<Field> {
    match field.data_type() {
        DataType::Dictionary(_, values) => Some(field.clone().with_data_type((**values).clone())),
        DataType::RunEndEncoded(_, values) => Some((**values).clone()),
        _ => None,
    }
}

/// A column that has a [`home`], without dictionary or runs.
pub(super) struct Values {
    pub field: Field,
    pub array: ArrayRef,
}

impl Values {
    pub fn new(field: &Field, array: &ArrayRef) -> Result<Self> {
        match packed_values(field) {
            None => Ok(Self { field: field.clone(), array: Arc::clone(array) }),
            Some(values) if is_text(values.data_type()) => {
                Self::new(&Type::String.field(""), &cast(array, &DataType::Utf8View)?)
            }
            Some(values) => Self::new(&values, &cast(array, values.data_type())?),
        }
    }

    pub fn is_text(&self) -> bool {
        is_text(self.array.data_type())
    }

    pub fn is_time(&self) -> bool {
        matches!(home(&self.field), Ok(Type::Date | Type::Timestamp))
    }

    /// In the layout of their [`home`], if it holds every one of them; otherwise as text.
    pub fn at_home(&self) -> Result<ArrayRef> {
        let home = home(&self.field)?;
        let moved = match self.array.data_type() {
            _ if home == Type::String => None,
            DataType::Timestamp(TimeUnit::Microsecond, _) => Some(Arc::clone(&self.array)),
            DataType::Timestamp(unit, _) => {
                let counts = cast(&self.array, &DataType::Int64)?;
                let counts = counts.as_primitive::<Int64Type>();
                let micros: TimestampMicrosecondArray = match nanos_in(*unit) / 1000 {
                    0 => counts.unary_opt(|nanos| (nanos % 1000 == 0).then_some(nanos / 1000)),
                    factor => counts.unary_opt(|count| count.checked_mul(factor)),
                };
                Some(Arc::new(micros) as _)
            }
            DataType::FixedSizeBinary(_) if home == Type::Timestamp => {
                let micros = self.array.as_fixed_size_binary().iter().map(|bytes| {
                    let nanos = Some(int96(bytes?)).filter(|nanos| nanos % 1000 == 0)?;
                    i64::try_from(nanos / 1000).ok()
                });
                Some(Arc::new(TimestampMicrosecondArray::from_iter(micros)) as _)
            }
            // The cast would drop a time of day, and wrap a day that is out of range.
            DataType::Date64 => None,
            _ => cast(&self.array, &home.data_type()).ok(),
        };
        let whole = moved.filter(|moved| moved.null_count() == self.array.null_count());
        match whole.and_then(|whole| convert::normalize(whole).ok()) {
            Some(whole) => Ok(whole),
            None => Ok(Arc::new(self.texts(b' ')?)),
        }
    }

    /// The exact text of each. `separator` goes between a date and its time.
    pub fn texts(&self, separator: u8) -> Result<StringViewArray> {
        let array = &self.array;
        match (array.data_type(), self.field.extension_type_name()) {
            (DataType::Utf8, _) => Ok(strings::from_offsets(array.as_string::<i32>())),
            (DataType::LargeUtf8, _) => Ok(strings::from_offsets(array.as_string::<i64>())),
            (parent, _) if parent.is_nested() => nested::json(self),
            (DataType::Timestamp(unit, _), _) => {
                let (counts, factor) = (cast(array, &DataType::Int64)?, nanos_in(*unit));
                let counts = counts.as_primitive::<Int64Type>();
                let nanos = |row| i128::from(counts.value(row)) * i128::from(factor);
                self.write(|row, to| instant(nanos(row), separator, to))
            }
            (DataType::FixedSizeBinary(12), Some(INT96)) => {
                let values = array.as_fixed_size_binary();
                self.write(|row, to| instant(int96(values.value(row)), separator, to))
            }
            (DataType::Date64, _) => {
                let millis = cast(array, &DataType::Int64)?;
                self.write(|row, to| {
                    let nanos =
                        i128::from(millis.as_primitive::<Int64Type>().value(row)) * 1_000_000;
                    match i32::try_from(nanos / NANOS_PER_DAY) {
                        Ok(days) if nanos % NANOS_PER_DAY == 0 => format::date(days, to),
                        _ => instant(nanos, separator, to),
                    }
                })
            }
            (DataType::FixedSizeBinary(16), Some(UUID)) => self.write(|row, to| {
                let bytes = array.as_fixed_size_binary().value(row);
                for part in [0..4, 4..6, 6..8, 8..10, 10..16] {
                    format::binary(&bytes[part], to);
                    to.push(b'-');
                }
                to.pop();
            }),
            (DataType::Float32, _) => {
                let (values, mut buffer) =
                    (array.as_primitive::<Float32Type>(), zmij::Buffer::new());
                self.write(|row, to| {
                    to.extend_from_slice(buffer.format(values.value(row)).as_bytes())
                })
            }
            _ => match home(&self.field)? {
                Type::String => Ok(cast(array, &DataType::Utf8View)?.as_string_view().clone()),
                home => {
                    let array = cast(array, &home.data_type())?;
                    let column = format::Column::new(&home.field(""), &array)?;
                    self.write(|row, to| column.write(row, to))
                }
            },
        }
    }

    /// What `write` appends for each row that is not null.
    pub fn write(&self, mut write: impl FnMut(usize, &mut Vec<u8>)) -> Result<StringViewArray> {
        let (len, nulls) = (self.array.len(), self.array.logical_nulls());
        let (mut texts, mut text) = (BinaryViewBuilder::with_capacity(len), Vec::new());
        for row in 0..len {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                texts.append_null();
            } else {
                text.clear();
                write(row, &mut text);
                texts.try_append_value(&text)?;
            }
        }
        Ok(texts.finish().to_string_view()?)
    }
}

fn is_text(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View)
}

fn nanos_in(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}

/// Nanoseconds since 1970.
fn int96(bytes: &[u8]) -> i128 {
    let nanos = bytes.first_chunk().map_or(0, |it| i64::from_le_bytes(*it));
    let day = bytes.last_chunk().map_or(0, |it| i32::from_le_bytes(*it));
    (i128::from(day) - JULIAN_DAY_OF_1970) * NANOS_PER_DAY + i128::from(nanos)
}

fn instant(nanos: i128, separator: u8, to: &mut Vec<u8>) {
    const SECOND: i128 = 1_000_000_000;
    let fraction = if nanos % 1000 == 0 { 0 } else { nanos.rem_euclid(SECOND) };
    match i64::try_from((nanos - fraction) / 1000) {
        Ok(micros) => format::timestamp(micros, separator, to),
        Err(_) => drop(write!(to, "1970-01-01{:+}s", nanos.div_euclid(SECOND))),
    }
    if fraction > 0 {
        drop(write!(to, ".{fraction:09}"));
    }
}
