//! PostgreSQL's types, and single values on their way in and out.

use std::fmt::Write;

use bytes::BytesMut;
use chrono::{DateTime, NaiveDate, NaiveTime};
use tokio_postgres::types::{self, Format, FromSql, IsNull, ToSql, to_sql_checked};

use crate::database::collector::Collector;
use crate::database::column::widened;
use crate::database::{Column, Limit};
use crate::row::convert::misfit;
use crate::row::parse::MICROS_PER_DAY;
use crate::row::{Type, Value};

// The ids of the types that are sent in binary.
const BOOL: u32 = 16;
const BYTEA: u32 = 17;
const INT8: u32 = 20;
pub(super) const INT2: u32 = 21;
pub(super) const INT4: u32 = 23;
const TEXT: u32 = 25;
pub(super) const FLOAT4: u32 = 700;
const FLOAT8: u32 = 701;
const BPCHAR: u32 = 1042;
const VARCHAR: u32 = 1043;
const DATE: u32 = 1082;
const TIMESTAMP: u32 = 1114;
const TIMESTAMPTZ: u32 = 1184;
pub(super) const NUMERIC: u32 = 1700;

// Those of some that are sent as text.
const INET: u32 = 869;
const TIME: u32 = 1083;
const TIMETZ: u32 = 1266;

/// The server counts from 2000-01-01.
pub(super) const EPOCH_DAYS: i32 = 10_957;
pub(super) const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * MICROS_PER_DAY;
/// The years 1 to 9999, in the server's days.
const DAYS: std::ops::RangeInclusive<i64> = -730_119..=2_921_939;
pub(super) const NEGATIVE: u16 = 0x4000;

type Failure = Box<dyn std::error::Error + Sync + Send>;

pub(super) fn is_native(oid: u32) -> bool {
    matches!(oid, BOOL | BYTEA | INT2 | INT4 | INT8 | FLOAT4 | FLOAT8 | NUMERIC)
        || matches!(oid, TEXT | BPCHAR | VARCHAR | DATE | TIMESTAMP | TIMESTAMPTZ)
}

/// The SQL that gives a column in a type that is native.
pub(super) fn as_native(name: &str, oid: u32) -> String {
    match oid {
        _ if is_native(oid) => name.to_owned(),
        // A cast would add `/32` to the address of a host.
        INET => format!("abbrev({name})"),
        _ => format!("{name}::text"),
    }
}

/// `modifier` is negative for a type without a size.
pub(super) fn column(name: &str, kind: &types::Type, modifier: i32) -> Column {
    let size = u32::try_from(modifier - 4).ok();
    let of = |kind, limit| Column::new(name, kind, limit);
    let column = match kind.oid() {
        BOOL => of(Type::Boolean, Limit::None),
        BYTEA => of(Type::Binary, Limit::None),
        INT2 => of(Type::Integer, Limit::Bits(16)),
        INT4 => of(Type::Integer, Limit::Bits(32)),
        INT8 => of(Type::Integer, Limit::None),
        FLOAT4 => of(Type::Number, Limit::Single),
        FLOAT8 => of(Type::Number, Limit::None),
        // The scale has 11 bits, with a sign.
        NUMERIC => Column::decimal(name, size.map(|it| (it >> 16, (it as i32) << 21 >> 21))),
        TIME | TIMETZ => of(Type::String, Limit::Fraction(u32::try_from(modifier).unwrap_or(6))),
        DATE => of(Type::Date, Limit::None),
        TIMESTAMP | TIMESTAMPTZ => {
            of(Type::Timestamp, u32::try_from(modifier).map_or(Limit::None, Limit::Fraction))
        }
        VARCHAR => of(Type::String, size.map_or(Limit::None, |it| Limit::Characters(it as usize))),
        BPCHAR => of(Type::String, size.map_or(Limit::None, |it| Limit::Padded(it as usize))),
        _ => of(Type::String, Limit::None),
    };
    Column { native: kind.oid(), ..column }
}

pub(super) fn declare(name: &str, kind: Type, _: bool) -> (String, Column) {
    let native = match kind {
        Type::String | Type::Null => types::Type::TEXT,
        Type::Integer => types::Type::INT8,
        Type::Number => types::Type::FLOAT8,
        Type::Decimal { precision, scale } => {
            let modifier = (i32::from(precision) << 16 | i32::from(scale)) + 4;
            let column = column(name, &types::Type::NUMERIC, modifier);
            return (format!("numeric({precision}, {scale})"), column);
        }
        Type::Boolean => types::Type::BOOL,
        Type::Date => types::Type::DATE,
        Type::Timestamp => types::Type::TIMESTAMP,
        Type::Binary => types::Type::BYTEA,
    };
    (native.name().to_owned(), column(name, &native, -1))
}

/// A value that is sent as text, for the server to read as the type that the statement needs.
/// The flag is for a lenient statement.
#[derive(Debug)]
pub(super) struct Parameter<'a>(pub Value<'a>, pub bool);

impl ToSql for Parameter<'_> {
    fn to_sql(&self, kind: &types::Type, to: &mut BytesMut) -> Result<IsNull, Failure> {
        match (&self.0, kind.oid()) {
            (Value::Null, _) => return Ok(IsNull::Yes),
            // The server would drop the time of day.
            (Value::Timestamp(time), DATE) if !self.1 && time.time() != NaiveTime::MIN => {
                return Err(misfit(&self.0.to_string(), Type::Date).into());
            }
            (Value::Binary(_), BYTEA) => write!(to, "\\x{}", self.0)?,
            (Value::Number(value), INT2 | INT4 | INT8) => write!(to, "{value}")?,
            (Value::Integer(value), _) => to.write_str(itoa::Buffer::new().format(*value))?,
            (value, _) => to.write_str(&value.text(b' '))?,
        }
        Ok(IsNull::No)
    }

    fn accepts(_: &types::Type) -> bool {
        true
    }

    fn encode_format(&self, _: &types::Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

/// A result's bytes, whatever its type.
pub(super) struct Raw<'a>(pub Option<&'a [u8]>);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &types::Type, bytes: &'a [u8]) -> Result<Self, Failure> {
        Ok(Self(Some(bytes)))
    }

    fn from_sql_null(_: &types::Type) -> Result<Self, Failure> {
        Ok(Self(None))
    }

    fn accepts(_: &types::Type) -> bool {
        true
    }
}

#[inline]
pub(super) fn decode(
    oid: u32,
    bytes: &[u8],
    at: usize,
    to: &mut Collector,
) -> crate::error::Result<()> {
    if matches!(oid, TEXT | BPCHAR | VARCHAR) {
        return to.push_text(at, bytes);
    }
    match value(oid, bytes) {
        Some(value) => to.push(at, &value),
        None if matches!(oid, DATE | TIMESTAMP | TIMESTAMPTZ) => {
            Err(to.unreadable(at, "a date outside the years 1 to 9999"))
        }
        None => Err(to.unreadable(at, "a value of the wrong length")),
    }
}

#[inline]
fn value(oid: u32, bytes: &[u8]) -> Option<Value<'_>> {
    Some(match oid {
        BOOL => (*bytes.first()? != 0).into(),
        INT2 => i64::from(i16::from_be_bytes(bytes.try_into().ok()?)).into(),
        INT4 => i32::from_be_bytes(bytes.try_into().ok()?).into(),
        INT8 => i64::from_be_bytes(bytes.try_into().ok()?).into(),
        FLOAT4 => widened(f32::from_be_bytes(bytes.try_into().ok()?)).into(),
        FLOAT8 => f64::from_be_bytes(bytes.try_into().ok()?).into(),
        NUMERIC => numeric(bytes)?,
        DATE => {
            let days = i32::from_be_bytes(bytes.try_into().ok()?);
            DAYS.contains(&days.into())
                .then(|| NaiveDate::from_epoch_days(days + EPOCH_DAYS))??
                .into()
        }
        TIMESTAMP | TIMESTAMPTZ => {
            let micros = i64::from_be_bytes(bytes.try_into().ok()?);
            let fits = DAYS.contains(&micros.div_euclid(MICROS_PER_DAY));
            fits.then(|| DateTime::from_timestamp_micros(micros + EPOCH_MICROS))??
                .naive_utc()
                .into()
        }
        _ => bytes.into(),
    })
}

/// After four words of header come digits to the base 10,000. The first has the power `weight`.
fn numeric(bytes: &[u8]) -> Option<Value<'static>> {
    let (&[_, weight, sign, scale], digits) = bytes.as_chunks::<2>().0.split_first_chunk()?;
    let (weight, scale) = (i32::from(i16::from_be_bytes(weight)), u16::from_be_bytes(scale));
    let is_negative = match u16::from_be_bytes(sign) {
        0 => false,
        NEGATIVE => true,
        0xd000 => return Some(f64::INFINITY.into()),
        0xf000 => return Some(f64::NEG_INFINITY.into()),
        _ => return Some(f64::NAN.into()),
    };
    let digit = |power: i32| {
        let digit = usize::try_from(weight - power).ok().and_then(|at| digits.get(at));
        digit.map_or(0, |it| u16::from_be_bytes(*it))
    };
    let (whole_groups, last_digits) = (i32::from(scale / 4), u32::from(scale % 4));
    let small = || {
        let mut units = 0i128;
        for power in (-whole_groups..=weight).rev() {
            units = units.checked_mul(10_000)?.checked_add(digit(power).into())?;
        }
        let last = digit(-whole_groups - 1) / 10u16.pow(4 - last_digits);
        units = units.checked_mul(10i128.pow(last_digits))?.checked_add(last.into())?;
        let units = if is_negative { -units } else { units };
        (scale <= 38).then_some(Value::Decimal { units, scale: scale as u8 })
    };
    small().or_else(|| {
        let mut text = format!("{}{}", if is_negative { "-" } else { "" }, digit(weight.max(0)));
        (0..weight).rev().try_for_each(|power| write!(text, "{:04}", digit(power))).ok()?;
        let end = text.len() + usize::from(scale) + usize::from(scale > 0);
        text.push('.');
        (1..=whole_groups + 1).try_for_each(|it| write!(text, "{:04}", digit(-it))).ok()?;
        text.truncate(end);
        Some(text.into())
    })
}
