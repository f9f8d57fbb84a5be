//! Names that may differ between two places.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

/// A map from one name to the other; or a list, if they are the same.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pairs(pub Vec<(String, String)>);

impl Pairs {
    pub fn push(&mut self, first: &str, second: &str) {
        self.0.push((first.to_owned(), second.to_owned()));
    }
}

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Pairs {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of fields, or a map from one name to another")
    }

    fn visit_str<E>(mut self, name: &str) -> Result<Self, E> {
        self.push(name, name);
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut names: A) -> Result<Self, A::Error> {
        while let Some(name) = names.next_element::<String>()? {
            self.push(&name, &name);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut pairs: A) -> Result<Self, A::Error> {
        while let Some(pair) = pairs.next_entry()? {
            self.0.push(pair);
        }
        Ok(self)
    }
}

impl JsonSchema for Pairs {
    fn schema_name() -> Cow<'static, str> {
        "pairs".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "anyOf": [
                { "type": "array", "items": { "type": "string" } },
                { "type": "object", "additionalProperties": { "type": "string" } },
            ],
        })
    }
}

/// The builder methods of a step that has `keys: Pairs` and `fields: Option<Pairs>`.
macro_rules! key_and_field_builders {
    () => {
        /// Adds a key that has this name on both sides.
        #[must_use]
        pub fn key(self, name: &str) -> Self {
            self.key_pair(name, name)
        }

        /// Adds a key that has another name in the table.
        #[must_use]
        pub fn key_pair(mut self, input: &str, table: &str) -> Self {
            self.keys.push(input, table);
            self
        }

        /// Adds this field of the table, instead of all.
        #[must_use]
        pub fn field(self, name: &str) -> Self {
            self.field_as(name, name)
        }

        /// Adds this field of the table under a new name.
        #[must_use]
        pub fn field_as(mut self, name: &str, new_name: &str) -> Self {
            self.fields.get_or_insert_default().push(name, new_name);
            self
        }
    };
}
pub(crate) use key_and_field_builders;
