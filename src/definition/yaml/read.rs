//! A node as a serde `Deserializer`. Each error gets the place of the innermost node.

use std::str::FromStr;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::forward_to_deserialize_any;

use super::tree::{Content, Node};
use crate::error::{Error, ErrorKind, Result};
use crate::row::format::quoted;

impl Node {
    pub(crate) fn read<T: DeserializeOwned>(&self) -> Result<T> {
        self.read_seed(std::marker::PhantomData)
    }

    fn read_seed<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value> {
        seed.deserialize(self)
            .map_err(|error| error.with_kind(ErrorKind::Invalid).at(self.location.clone()))
    }

    pub(crate) fn expected(&self, what: &str) -> Error {
        let found = match &self.content {
            _ if self.is_null() => "nothing".to_owned(),
            Content::Text { text, .. } => quoted(text),
            Content::List(_) => "a list".to_owned(),
            Content::Map(_) => "a map".to_owned(),
        };
        self.mistake(format!("expected {what}, but found {found}"))
    }

    /// YAML reads `{ a: f(x, y) }` as `a: f(x` and a key `y)` without a value.
    fn has_open_parenthesis(&self) -> bool {
        matches!(&self.content, Content::Text { text, is_quoted: false }
            if text.matches('(').count() > text.matches(')').count() && !text.contains('\''))
    }

    fn parse<T: FromStr>(&self, what: &str) -> Result<T> {
        self.text().and_then(|text| text.trim().parse().ok()).ok_or_else(|| self.expected(what))
    }
}

macro_rules! numbers {
    ($visit:ident, $what:literal: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(self.parse($what)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for &Node {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match &self.content {
            _ if self.is_null() => visitor.visit_unit(),
            Content::Text { text, .. } => visitor.visit_str(text),
            Content::List(_) => self.deserialize_seq(visitor),
            Content::Map(_) => self.deserialize_map(visitor),
        }
    }

    numbers!(visit_u64, "a whole number": deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    numbers!(visit_i64, "a whole number": deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    numbers!(visit_f64, "a number": deserialize_f32 deserialize_f64);

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.text().map(str::to_lowercase).as_deref() {
            Some("true" | "yes" | "on") => visitor.visit_bool(true),
            Some("false" | "no" | "off") => visitor.visit_bool(false),
            _ => Err(self.expected("true or false")),
        }
    }

    /// The word `null` is text here, since it is SQL too.
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.text() {
            Some("" | "~") if self.is_null() => Err(self.expected("a value").help(
                "put it in quotes if it starts with `#` or, inside `{ }` or `[ ]`, has a comma",
            )),
            Some(text) => visitor.visit_str(text),
            None => Err(self.expected("one value")),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_string(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    /// One value needs no brackets.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match &self.content {
            Content::List(items) => visitor.visit_seq(Items(items.iter())),
            Content::Text { .. } if !self.is_null() => {
                visitor.visit_seq(Items(std::slice::from_ref(self).iter()))
            }
            _ => Err(self.expected("a list")),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match &self.content {
            Content::Map(entries) => visitor.visit_map(Entries(entries)),
            _ if self.is_null() => visitor.visit_map(Entries(&[])),
            _ => Err(self.expected("a map, such as `name: value`")),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        match &self.content {
            Content::Text { text, .. } => visitor.visit_enum(StrDeserializer::new(text)),
            Content::Map(entries) if entries.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(Entries(entries)))
            }
            _ => Err(self.expected("one choice")),
        }
    }

    forward_to_deserialize_any! {
        i128 u128 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items<'a>(std::slice::Iter<'a, Node>);

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.0.next().map(|item| item.read_seed(seed)).transpose()
    }
}

/// Those whose value has not been read.
struct Entries<'a>(&'a [(Node, Node)]);

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.0.first().map(|(key, _)| key.read_seed(seed)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let (_, value) =
            self.0.split_off_first().ok_or_else(|| Error::new("a value has no key"))?;
        if self.0.first().is_some_and(|(_, next)| next.is_null()) && value.has_open_parenthesis() {
            return Err(value
                .mistake("the value ends at its first comma")
                .help("inside `{ }` or `[ ]`, put a value that has a comma in quotes"));
        }
        value.read_seed(seed)
    }
}
