//! A row, or one value, as a serde type.

use std::borrow::Cow;

use serde::de::value::StrDeserializer;
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, Visitor};

use super::Time;
use crate::error::{Error, Result};
use crate::row::parse::{self, Spelling::Lenient, Text};
use crate::row::{Row, Type, Value, convert};

/// Reads a row. `fields` pairs each name that `T` knows with its position in the row; with `None`,
/// `T` is read from the row's only field.
pub(crate) fn read<T: DeserializeOwned>(row: Row, fields: Option<&[(String, usize)]>) -> Result<T> {
    let read = match fields {
        Some(fields) => T::deserialize(Fields { row, fields, is_struct: false }),
        None => T::deserialize(Nested(row.value(0)))
            .map_err(|error| error.in_field(row.batch.schema_ref().field(0).name())),
    };
    read.map_err(|error| error.with_code("conversion"))
}

struct Fields<'a> {
    row: Row<'a>,
    fields: &'a [(String, usize)],
    /// Otherwise it is read as a map, whose values take any shape and must stay as they are.
    is_struct: bool,
}

impl<'de> Deserializer<'de> for Fields<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_map(self)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        serde::de::value::SeqDeserializer::new(self.row.into_iter()).deserialize_any(visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_map(Self { is_struct: true, ..self })
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct tuple_struct map enum identifier ignored_any
    }
}

impl<'de> MapAccess<'de> for Fields<'de> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        let name = self.fields.first().map(|(name, _)| StrDeserializer::new(name));
        name.map(|name| seed.deserialize(name)).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        let (name, position) =
            self.fields.split_off_first().ok_or_else(|| Error::new("no field is left"))?;
        let value = self.row.value(*position);
        if self.is_struct { seed.deserialize(Nested(value)) } else { seed.deserialize(value) }
            .map_err(|error| error.in_field(name))
    }
}

impl Value<'_> {
    /// Converts by way of the text form, like a whole column does.
    fn parse<T>(&self, kind: Type, parse: impl Fn(&[u8]) -> Option<T>) -> Result<T> {
        let text = self.required()?.text(b' ');
        parse(text.as_bytes().trim_ascii()).ok_or_else(|| convert::misfit(&text, kind))
    }

    fn required(&self) -> Result<&Self> {
        match self {
            Self::Null => Err(Error::new("the value is null").help("read it as an `Option`")),
            _ => Ok(self),
        }
    }

    fn json(&self) -> Result<serde_json::Value> {
        serde_json::from_str(&self.required()?.text(b'T')).map_err(Error::caused_by)
    }
}

impl<'de> serde::de::IntoDeserializer<'de, Error> for Value<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! forward {
    ($($($method:ident)* => $to:ident;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            self.$to(visitor)
        }
    )*)*};
}

macro_rules! from_json {
    ($($method:ident($($name:ident: $kind:ty),*);)*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $kind,)* visitor: V) -> Result<V::Value> {
            self.json()?.$method($($name,)* visitor).map_err(Error::caused_by)
        }
    )*};
}

impl<'de> Deserializer<'de> for Value<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::Null => visitor.visit_unit(),
            Self::Integer(value) => visitor.visit_i64(value),
            Self::Number(value) => visitor.visit_f64(value),
            Self::Boolean(value) => visitor.visit_bool(value),
            Self::Binary(Cow::Borrowed(bytes)) => visitor.visit_borrowed_bytes(bytes),
            Self::Binary(Cow::Owned(bytes)) => visitor.visit_byte_buf(bytes),
            _ => self.deserialize_str(visitor),
        }
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_i64(match self {
            Self::Integer(value) => value,
            _ => self.parse(Type::Integer, |text| parse::integer(Text::new(text), Lenient))?,
        })
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_f64(match self {
            Self::Number(value) => value,
            Self::Integer(value) => value as f64,
            _ => self.parse(Type::Number, |text| parse::number(Text::new(text), Lenient))?,
        })
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_bool(match self {
            Self::Boolean(value) => value,
            _ => self.parse(Type::Boolean, |text| parse::boolean(text, Lenient))?,
        })
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::String(Cow::Borrowed(text)) => visitor.visit_borrowed_str(text),
            Self::Timestamp(_) if Time::of::<V::Value>() == Some(Time::Zoned) => {
                visitor.visit_string(format!("{}Z", self.text(b'T')))
            }
            _ => visitor.visit_string(self.required()?.text(b'T').into_owned()),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if matches!(self, Self::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::Binary(bytes) => serde::de::value::SeqDeserializer::new(bytes.iter().copied())
                .deserialize_any(visitor),
            _ => self.json()?.deserialize_seq(visitor).map_err(Error::caused_by),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let text = self.required()?.text(b'T');
        if text.starts_with('{') {
            return self
                .json()?
                .deserialize_enum(name, variants, visitor)
                .map_err(Error::caused_by);
        }
        visitor.visit_enum(StrDeserializer::new(&text))
    }

    forward! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i128 deserialize_u8
            deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128 => deserialize_i64;
        deserialize_f32 => deserialize_f64;
        deserialize_char deserialize_string deserialize_identifier => deserialize_str;
    }

    from_json! {
        deserialize_map();
        deserialize_tuple(len: usize);
        deserialize_tuple_struct(name: &'static str, len: usize);
        deserialize_struct(name: &'static str, fields: &'static [&'static str]);
    }

    serde::forward_to_deserialize_any! { bytes byte_buf unit unit_struct ignored_any }
}

/// A value that may have been written as JSON. A type that takes any shape, such as a tagged enum,
/// gets an object or an array back as one, and not as its text.
struct Nested<'a>(Value<'a>);

macro_rules! from_value {
    ($($method:ident $(($($name:ident: $kind:ty),*))?)*) => {$(
        fn $method<V: Visitor<'de>>(self, $($($name: $kind,)*)? visitor: V) -> Result<V::Value> {
            self.0.$method($($($name,)*)? visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Nested<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match &self.0 {
            Value::String(text)
                if text.starts_with(['{', '['])
                    && let Ok(json) = self.0.json() =>
            {
                json.deserialize_any(visitor).map_err(Error::caused_by)
            }
            _ => self.0.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if matches!(self.0, Value::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    from_value! {
        deserialize_bool deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_i128 deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
        deserialize_u128 deserialize_f32 deserialize_f64 deserialize_char deserialize_str
        deserialize_string deserialize_bytes deserialize_byte_buf deserialize_unit deserialize_seq
        deserialize_map deserialize_identifier deserialize_ignored_any
        deserialize_unit_struct(name: &'static str)
        deserialize_tuple(len: usize)
        deserialize_tuple_struct(name: &'static str, len: usize)
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }
}
