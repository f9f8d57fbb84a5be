//! Learns a type's fields by watching what it asks a deserializer for.

use std::cell::Cell;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use serde::de::value::StrDeserializer;
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, Visitor};

use super::{Time, VALUE};
use crate::error::{Error, Result};
use crate::row::Type;

/// The fields of a serde type.
pub(crate) struct Layout {
    pub schema: SchemaRef,
    pub is_struct: bool,
    /// What each field asked for.
    pub asked: Vec<Asked>,
}

/// What a type asked the deserializer for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Asked {
    /// `None` for anything that is kept as JSON.
    pub kind: Option<Type>,
    /// The names of its fields, if it is a struct.
    names: Option<&'static [&'static str]>,
}

impl Layout {
    pub fn of<T: DeserializeOwned>() -> Self {
        let ask = |field| {
            let asked = Cell::default();
            // The probe always ends in an error, since it has no value to give.
            let _ = T::deserialize(Probe { field, asked: &asked });
            asked.get()
        };
        let whole = ask(None);
        let (names, asked) = match whole.names {
            Some(names) => (names, names.iter().map(|name| ask(Some(name))).collect()),
            None => (&[VALUE][..], vec![whole]),
        };
        let kinds = asked.iter().map(|asked: &Asked| asked.kind.unwrap_or(Type::String));
        let fields: Vec<_> = kinds.zip(names).map(|(kind, name)| kind.field(*name)).collect();
        Self { schema: Arc::new(Schema::new(fields)), is_struct: whole.names.is_some(), asked }
    }
}

/// Notes the first request. Given a `field`, it notes that field's request instead.
struct Probe<'a> {
    field: Option<&'static str>,
    asked: &'a Cell<Asked>,
}

impl Probe<'_> {
    fn note<T>(self, kind: Option<Type>, names: Option<&'static [&'static str]>) -> Result<T> {
        self.asked.set(Asked { kind, names });
        Err(Error::new("probed"))
    }
}

macro_rules! note {
    ($($kind:ident: $($method:ident)*;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
            self.note(Some(Time::of::<V::Value>().map_or(Type::$kind, Time::kind)), None)
        }
    )*)*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    note! {
        Integer: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
            deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128;
        Number: deserialize_f32 deserialize_f64;
        Boolean: deserialize_bool;
        String: deserialize_char deserialize_str deserialize_string;
        Binary: deserialize_bytes deserialize_byte_buf;
    }

    serde::forward_to_deserialize_any! {
        unit unit_struct seq tuple tuple_struct map enum identifier ignored_any
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
        self.note(None, None)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if self.field.is_some() { visitor.visit_map(self) } else { self.note(None, Some(names)) }
    }
}

impl<'de> MapAccess<'de> for Probe<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.field.take().map(|name| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        seed.deserialize(Probe { field: None, asked: self.asked })
    }
}
