//! Learns a type's fields by watching what it asks a deserializer for.

use std::cell::Cell;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use serde::de::value::{StrDeserializer, UsizeDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, Visitor};

use super::{Time, VALUE};
use crate::error::{Error, Result};
use crate::row::{Type, Value};

/// Most types can be read from one of these.
const SAMPLES: [&str; 6] =
    ["1", "[]", "{}", "2000-01-01", "2000-01-01T00:00:00", "2000-01-01T00:00:00Z"];

/// The fields of a serde type.
pub(crate) struct Layout {
    pub schema: SchemaRef,
    pub is_struct: bool,
    /// What each field asked for.
    pub asked: Vec<Asked>,
    /// Each `#[serde(alias)]`, with the name of its field.
    pub aliases: Vec<(&'static str, &'static str)>,
}

/// What a type asked the deserializer for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Asked {
    /// `None` for anything that is kept as JSON.
    pub kind: Option<Type>,
    /// The names of its fields, if it is a struct.
    names: Option<&'static [&'static str]>,
    /// Its first variant, if it is an enum.
    variant: Option<&'static str>,
}

impl Layout {
    pub fn of<T: DeserializeOwned>() -> Self {
        let ask = |question| probe::<T>(question).0.unwrap_or_default();
        let whole = ask(Question::Whole);
        let aliases = whole.names.map(aliases::<T>).unwrap_or_default();
        let mut names = whole.names.unwrap_or(&[VALUE]).to_vec();
        names.retain(|name| aliases.iter().all(|(alias, _)| alias != name));
        let asked: Vec<Asked> = match whole.names {
            Some(_) => names.iter().map(|name| ask(Question::Field(name))).collect(),
            None => vec![whole],
        };
        let kinds = asked.iter().map(|asked| asked.kind.unwrap_or(Type::String));
        let fields: Vec<_> = kinds.zip(names).map(|(kind, name)| kind.field(name)).collect();
        Self {
            schema: Arc::new(Schema::new(fields)),
            is_struct: whole.names.is_some(),
            asked,
            aliases,
        }
    }
}

/// serde lists aliases among a struct's `names`. It tells a field's own name only in the error for
/// a field that is given twice.
fn aliases<T: DeserializeOwned>(names: &[&'static str]) -> Vec<(&'static str, &'static str)> {
    // With as many fields as names there is none, and the type need not see a made-up value.
    let last = names.len().checked_sub(1);
    if last.is_none_or(|last| probe::<T>(Question::Position(last)).0.is_some()) {
        return Vec::new();
    }
    let own_name = |name| {
        let variant = probe::<T>(Question::Field(name)).0?.variant;
        [None, variant].into_iter().chain(SAMPLES.map(Some)).find_map(|sample| {
            let error = probe::<T>(Question::Twice(name, sample)).1?;
            let twice = <Error as serde::de::Error>::duplicate_field;
            names.iter().copied().find(|own| twice(own).message() == error.message())
        })
    };
    let named = names.iter().filter_map(|name| Some((*name, own_name(*name)?)));
    named.filter(|(name, own)| name != own).collect()
}

/// What the type asked for, if anything, and the error that it ended in.
fn probe<T: DeserializeOwned>(question: Question) -> (Option<Asked>, Option<Error>) {
    let asked = Cell::default();
    let error = T::deserialize(Probe { question, keys_given: 0, asked: &asked }).err();
    (asked.get(), error)
}

#[derive(Clone, Copy)]
enum Question {
    Whole,
    /// One field of a struct, by its name or by its position.
    Field(&'static str),
    Position(usize),
    /// Gives a field twice, with this text or null.
    Twice(&'static str, Option<&'static str>),
}

/// Notes the first request that its question is about, and fails it.
struct Probe<'a> {
    question: Question,
    keys_given: usize,
    asked: &'a Cell<Option<Asked>>,
}

impl Probe<'_> {
    fn note<T>(self, asked: Asked) -> Result<T> {
        self.asked.set(Some(asked));
        Err(Error::new("probed"))
    }
}

macro_rules! note {
    ($($kind:ident: $($method:ident)*;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
            let kind = Time::of::<V::Value>().map_or(Type::$kind, Time::kind);
            self.note(Asked { kind: Some(kind), ..Asked::default() })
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
        unit unit_struct seq tuple tuple_struct map identifier
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
        self.note(Asked::default())
    }

    /// What a struct asks for a field that it does not have.
    fn deserialize_ignored_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
        Err(Error::new("probed"))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        _: V,
    ) -> Result<V::Value> {
        self.note(Asked { variant: variants.first().copied(), ..Asked::default() })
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
        match self.question {
            Question::Whole => self.note(Asked { names: Some(names), ..Asked::default() }),
            _ => visitor.visit_map(self),
        }
    }
}

impl<'de> MapAccess<'de> for Probe<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.keys_given += 1;
        match (self.question, self.keys_given) {
            (Question::Field(name), 1) | (Question::Twice(name, _), 1 | 2) => {
                seed.deserialize(StrDeserializer::new(name)).map(Some)
            }
            (Question::Position(at), 1) => seed.deserialize(UsizeDeserializer::new(at)).map(Some),
            _ => Ok(None),
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        match self.question {
            Question::Twice(_, sample) => seed.deserialize(Value::from(sample)),
            _ => seed.deserialize(Probe { question: Question::Whole, ..*self }),
        }
    }
}
