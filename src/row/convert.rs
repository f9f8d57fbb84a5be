//! Changes a column's type. A value converts exactly or not at all.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, StringViewBuilder, new_null_array};
use arrow::compute::{self, CastOptions};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field, FieldRef, Float64Type, TimeUnit,
    TimestampMicrosecondType,
};

use super::format::{self, Column};
use super::mask::CompiledMask;
use super::notation::Notation;
use super::parse::{MICROS_PER_DAY, Spelling, Text};
use super::{Declared, Mask, Type, Value, decimals};
use crate::error::{Error, Result};

/// 0001-01-01 to 9999-12-31, in days since 1970.
pub(super) const DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;

/// Converts by way of the text form, so that every path gives the same answer. A value that does
/// not fit becomes null, and its position is added to `failures`.
pub(crate) fn convert(
    field: &Field,
    array: &ArrayRef,
    to: Type,
    failures: &mut Vec<usize>,
) -> Result<ArrayRef> {
    let text = match (Type::of(array.data_type())?, to) {
        (from, to) if from == to => return Ok(Arc::clone(array)),
        (Type::Null, _) => return Ok(new_null_array(&to.data_type(), array.len())),
        (Type::Boolean, Type::Integer | Type::Number) => return cast(array, &to.data_type()),
        (Type::Decimal { scale, .. }, Type::Number)
            if Mask::of(field).is_empty()
                && let Some(numbers) = nearest_floats(array, scale) =>
        {
            return Ok(numbers);
        }
        (Type::String, _) => Arc::clone(array),
        _ => to_text(field, array)?,
    };
    if to == Type::String {
        return Ok(text);
    }
    let cell = cells(text.as_string_view());
    Ok(Notation::default().column(to, Spelling::Lenient, text.len(), cell, failures))
}

/// What the text form would give, if each value is short.
fn nearest_floats(array: &ArrayRef, scale: u8) -> Option<ArrayRef> {
    let nearest = |units| decimals::nearest_float(units, scale.into()).ok_or(());
    let numbers = array.as_primitive::<Decimal128Type>().try_unary::<_, Float64Type, _>(nearest);
    Some(Arc::new(numbers.ok()?))
}

/// A change of type in which a mask may say how the text, or the integer, is spelled.
#[derive(Clone)]
pub(crate) struct Conversion {
    to: Type,
    /// The source as it is written: with the mask, if that is for its type.
    from: FieldRef,
    /// The mask, if it is for the new type.
    reader: Option<Arc<CompiledMask>>,
}

impl Conversion {
    pub fn new(from: &FieldRef, to: &Declared) -> Result<Self> {
        use Type::{Date, Integer, Null, String, Timestamp};
        let Declared { kind: to, ref mask } = *to;
        let (from, reader) = match (Type::of(from.data_type())?, to) {
            _ if mask.is_empty() => (Arc::clone(from), None),
            (Null, String) => (Arc::clone(from), None),
            (Null, Integer) if mask.compile(Date).is_ok() => (Arc::clone(from), None),
            (Null | String, _) | (Integer, Date | Timestamp) => {
                (Arc::clone(from), mask.compile(to)?)
            }
            (kind, String) | (kind @ (Date | Timestamp), Integer) => {
                mask.compile(kind)?;
                (mask.put_on(from), None)
            }
            (kind, _) => {
                let message = format!(
                    "it is {}, so there is no text for a mask to read",
                    kind.with_article()
                );
                return Err(Error::invalid(message)
                    .help("give the mask under the reader's `fields`, or leave it out"));
            }
        };
        Ok(Self { to, from, reader })
    }

    /// Like [`convert`].
    pub fn apply(&self, array: &ArrayRef, failures: &mut Vec<usize>) -> Result<ArrayRef> {
        let Some(reader) = &self.reader else {
            return convert(&self.from, array, self.to, failures);
        };
        let text = convert(&self.from, array, Type::String, failures)?;
        Ok(reader.parse(text.len(), &cells(text.as_string_view()), failures))
    }

    /// Fails at the first value that does not fit.
    pub fn apply_to_all(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let mut failures = Vec::new();
        let converted = self.apply(array, &mut failures)?;
        match failures.first() {
            Some(&row) => Err(self.misfit(array, row).suspecting(failures)),
            None => Ok(converted),
        }
    }

    /// The error for a row that [`apply`](Self::apply) did not convert.
    pub fn misfit(&self, array: &ArrayRef, row: usize) -> Error {
        let text = Value::at(array, row).to_string();
        match &self.reader {
            Some(reader) => reader.misfit(&text),
            None => misfit(&text, self.to),
        }
    }
}

/// Null is empty.
pub(crate) fn cells<'a>(texts: &'a StringViewArray) -> impl Fn(usize) -> Text<'a> + Copy {
    |row| Text::new(if texts.is_valid(row) { texts.value(row).as_bytes() } else { b"" })
}

/// Converts a column, failing at the first value that does not fit.
pub(crate) fn convert_all(field: &Field, array: &ArrayRef, to: Type) -> Result<ArrayRef> {
    let mut failures = Vec::new();
    let converted = convert(field, array, to, &mut failures)?;
    match failures.first() {
        Some(&row) => Err(misfit(&Value::at(array, row).to_string(), to).suspecting(failures)),
        None => Ok(converted),
    }
}

/// The error for a value that a type cannot hold.
pub(crate) fn misfit(text: &str, kind: Type) -> Error {
    let message = format!("{} is not {}", format::quoted(text), kind.with_article());
    let error = Error::new(message).with_code("conversion");
    let is_number = text.trim().parse::<f64>().is_ok_and(f64::is_finite);
    match kind {
        Type::Date => error.help("a date is written like 2026-01-31"),
        Type::Timestamp => error.help("a timestamp is written like 2026-01-31 23:59:59.123456"),
        Type::Integer | Type::Decimal { .. } if is_number => {
            error.help("nothing is rounded or cut unasked: use a wider type, or round() it first")
        }
        _ => error,
    }
}

fn to_text(field: &Field, array: &ArrayRef) -> Result<ArrayRef> {
    let column = Column::new(field, array)?;
    let mut strings = StringViewBuilder::with_capacity(array.len());
    let mut cell = Vec::new();
    for row in 0..array.len() {
        if column.is_null(row) {
            strings.append_null();
        } else {
            cell.clear();
            column.write(row, &mut cell);
            strings.append_value(str::from_utf8(&cell).map_err(Error::caused_by)?);
        }
    }
    Ok(Arc::new(strings.finish()))
}

/// Brings any Arrow column to the layout of its [`Type`], failing on a value outside its range.
pub(crate) fn normalize(array: ArrayRef) -> Result<ArrayRef> {
    let kind = Type::of(array.data_type())?;
    let array = match array.data_type() {
        // Dropping the zone in one cast could move the time to that zone's wall clock.
        DataType::Timestamp(_, zone @ Some(_)) => {
            let micros = cast(&array, &DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))?;
            let micros = micros.as_primitive::<TimestampMicrosecondType>().clone();
            Arc::new(micros.with_timezone_opt(None::<&str>))
        }
        _ => cast(&array, &kind.data_type())?,
    };
    let extremes = match kind {
        Type::Decimal { precision, .. } => {
            array.as_primitive::<Decimal128Type>().validate_decimal_precision(precision)?;
            [None; 2]
        }
        Type::Date => {
            let days = array.as_primitive::<Date32Type>();
            [compute::min(days), compute::max(days)].map(|day| day.map(i64::from))
        }
        Type::Timestamp => {
            let micros = array.as_primitive::<TimestampMicrosecondType>();
            [compute::min(micros), compute::max(micros)]
                .map(|it| Some(it?.div_euclid(MICROS_PER_DAY)))
        }
        _ => [None; 2],
    };
    if extremes.iter().flatten().any(|day| !DAYS.contains(day)) {
        return Err(Error::new("the date is outside the years 1 to 9999"));
    }
    Ok(array)
}

/// Arrow's cast, failing where it would otherwise give null.
pub(crate) fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(Arc::clone(array));
    }
    let options = CastOptions { safe: false, ..CastOptions::default() };
    Ok(compute::cast_with_options(array, to, &options)?)
}
