//! The nearest value that a type has, for steps that are as lenient as JDBC is.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::{cast, nullif};
use arrow::datatypes::{Field, Schema};
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use chrono::DateTime;

use crate::error::Result;
use crate::row::convert::convert;
use crate::row::parse::{self, Spelling, Text};
use crate::row::{BatchBuilder, Type, Value};

/// For a value that does not convert exactly.
pub(super) fn nearest(value: &Value, to: Type) -> Option<Value<'static>> {
    let time = || match value {
        // That is how SQLite's JDBC driver stores a time.
        Value::Integer(millis) => DateTime::from_timestamp_millis(*millis),
        _ => {
            let text = value.text(b' ').trim().replace('/', "-");
            DateTime::from_timestamp_micros(parse::timestamp(text.as_bytes(), Spelling::Lenient)?)
        }
    };
    match to {
        Type::Integer => i64::try_from(rounded(value, 0)?).ok().map(Value::Integer),
        Type::Decimal { scale, .. } => {
            Some(Value::Decimal { units: rounded(value, scale)?, scale })
        }
        Type::Boolean => {
            let number = parse::number(Text::new(value.text(b' ').as_bytes()), Spelling::Lenient);
            Some((number? != 0.0).into())
        }
        Type::Date => Some(time()?.date_naive().into()),
        Type::Timestamp => Some(time()?.naive_utc().into()),
        Type::Binary => Some(Value::Binary(value.to_string().into_bytes().into())),
        _ => None,
    }
}

/// The digits of a number that is rounded as databases do it, half away from zero.
fn rounded(value: &Value, scale: u8) -> Option<i128> {
    /// More digits than any number has, and few enough to be quick.
    const LONGEST: usize = 1100;
    let number: BigDecimal = match value {
        Value::Boolean(value) => u8::from(*value).into(),
        _ => Some(value.text(b' ').trim()).filter(|it| it.len() <= LONGEST)?.parse().ok()?,
    };
    if number.fractional_digit_count().unsigned_abs() > LONGEST as u64 {
        return None;
    }
    number.with_scale_round(scale.into(), RoundingMode::HalfUp).into_bigint_and_scale().0.to_i128()
}

/// Like [`convert`], but an empty string is null, and a value that does not fit is brought near.
pub(super) fn convert_leniently(
    field: &Field,
    values: &ArrayRef,
    to: Type,
    failures: &mut Vec<usize>,
) -> Result<ArrayRef> {
    let mut values = Arc::clone(values);
    if let Some(texts) = values.as_string_view_opt() {
        let is_empty = BooleanArray::from_unary(texts, str::is_empty);
        if is_empty.true_count() > 0 {
            values = nullif(&values, &is_empty)?;
        }
    }
    if let (Type::Timestamp, Type::Date)
    | (Type::Date, Type::Timestamp)
    | (Type::String, Type::Binary) = (Type::of(values.data_type())?, to)
    {
        return Ok(cast(&values, &to.data_type())?);
    }
    let mut inexact = Vec::new();
    let converted = convert(field, &values, to, &mut inexact)?;
    if inexact.is_empty() {
        return Ok(converted);
    }
    let mut builder = BatchBuilder::new(Arc::new(Schema::new([to.field("")])), values.len())?;
    let mut inexact = inexact.into_iter().peekable();
    for row in 0..values.len() {
        let value = match inexact.next_if_eq(&row) {
            Some(_) => nearest(&Value::at(&values, row), to),
            None => Some(Value::at(&converted, row)),
        };
        if value.is_none_or(|it| builder.push(0, &it).is_err()) {
            failures.push(row);
        }
        builder.end_row();
    }
    Ok(Arc::clone(builder.finish()?.column(0)))
}
