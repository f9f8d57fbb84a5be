//! One value of any type.

use std::borrow::Cow;
use std::fmt;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType,
};
use chrono::{DateTime, NaiveDate, NaiveDateTime};

use super::format;

/// One cell of a row. Text and bytes are borrowed from the batch where they can be.
///
/// ```
/// use samovar::Value;
///
/// assert_eq!(Value::from(Some(3)), Value::Integer(3));
/// assert_eq!(Value::Decimal { units: 1250, scale: 2 }.to_string(), "12.50");
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// No value.
    Null,
    /// Text.
    String(Cow<'a, str>),
    /// A whole number.
    Integer(i64),
    /// A floating-point number.
    Number(f64),
    /// An exact decimal number.
    Decimal {
        /// The digits, without the point.
        units: i128,
        /// How many of them come after the point.
        scale: u8,
    },
    /// True or false.
    Boolean(bool),
    /// A day.
    Date(NaiveDate),
    /// A date and a time.
    Timestamp(NaiveDateTime),
    /// Bytes.
    Binary(Cow<'a, [u8]>),
}

impl<'a> Value<'a> {
    /// The same value, no longer borrowed from a batch.
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::String(text) => Value::String(text.into_owned().into()),
            Self::Integer(value) => Value::Integer(value),
            Self::Number(value) => Value::Number(value),
            Self::Decimal { units, scale } => Value::Decimal { units, scale },
            Self::Boolean(value) => Value::Boolean(value),
            Self::Date(value) => Value::Date(value),
            Self::Timestamp(value) => Value::Timestamp(value),
            Self::Binary(bytes) => Value::Binary(bytes.into_owned().into()),
        }
    }

    pub(crate) fn at(array: &'a dyn Array, row: usize) -> Self {
        match array.data_type() {
            _ if array.is_null(row) => Self::Null,
            DataType::Utf8View => array.as_string_view().value(row).into(),
            DataType::Int64 => array.as_primitive::<Int64Type>().value(row).into(),
            DataType::Float64 => array.as_primitive::<Float64Type>().value(row).into(),
            DataType::Decimal128(_, scale) => Self::Decimal {
                units: array.as_primitive::<Decimal128Type>().value(row),
                scale: *scale as u8,
            },
            DataType::Boolean => array.as_boolean().value(row).into(),
            DataType::Date32 => {
                NaiveDate::from_epoch_days(array.as_primitive::<Date32Type>().value(row)).into()
            }
            DataType::Timestamp(..) => {
                let micros = array.as_primitive::<TimestampMicrosecondType>().value(row);
                DateTime::from_timestamp_micros(micros).map(|time| time.naive_utc()).into()
            }
            DataType::BinaryView => array.as_binary_view().value(row).into(),
            _ => Self::Null,
        }
    }

    /// The text form, with `separator` between a timestamp's date and time.
    pub(crate) fn text(&self, separator: u8) -> Cow<'_, str> {
        let mut text = Vec::new();
        match self {
            Self::Null => {}
            Self::String(text) => return Cow::Borrowed(text),
            Self::Integer(value) => format::integer(*value, &mut text),
            Self::Number(value) => format::number(*value, 1, &mut text),
            Self::Decimal { units, scale } => format::decimal(*units, *scale, &mut text),
            Self::Boolean(value) => format::boolean(*value, &mut text),
            Self::Date(value) => format::date(value.to_epoch_days(), &mut text),
            Self::Timestamp(value) => {
                format::timestamp(value.and_utc().timestamp_micros(), separator, &mut text);
            }
            Self::Binary(bytes) => format::binary(bytes, &mut text),
        }
        String::from_utf8_lossy(&text).into_owned().into()
    }

    /// The value as a message shows it.
    pub(crate) fn quoted(&self) -> String {
        match self {
            Self::Null => "null".to_owned(),
            Self::String(_) | Self::Binary(_) => format::quoted(&self.text(b' ')),
            _ => self.to_string(),
        }
    }
}

/// The text that a CSV file would hold; nothing for null.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text(b' '))
    }
}

/// Times are ISO 8601. Decimals, and numbers that are not finite, are strings, so that a format
/// with only floating-point numbers cannot change them.
impl serde::Serialize for Value<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Integer(value) => serializer.serialize_i64(*value),
            Self::Number(value) if value.is_finite() => serializer.serialize_f64(*value),
            Self::Boolean(value) => serializer.serialize_bool(*value),
            _ => serializer.serialize_str(&self.text(b'T')),
        }
    }
}

macro_rules! value_from {
    ($($from:ty => $variant:ident),* $(,)?) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from! {
    &'a str => String,
    String => String,
    i32 => Integer,
    u32 => Integer,
    i64 => Integer,
    f64 => Number,
    bool => Boolean,
    NaiveDate => Date,
    NaiveDateTime => Timestamp,
    &'a [u8] => Binary,
    Vec<u8> => Binary,
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
