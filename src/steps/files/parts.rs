//! The `parts` option of the steps that write files.

use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer, MapAccess, Visitor};

use crate::error::{Error, Result, every};
use crate::formats::{Compression, Layout};
use crate::row::format::quoted;
use crate::step::{Binder, Setting};
use crate::steps::{TimeSpan, strings};

/// Has a step write a folder of files that appear as the run goes on, at its checkpoints.
///
/// ```
/// use samovar::steps::{Parts, WriteCsv};
/// use std::time::Duration;
///
/// let hourly = Parts::new().age(Duration::from_secs(3600)).by(["country"]);
/// let orders = WriteCsv::new("orders").parts(hourly);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Parts {
    /// A part is closed when it is this large. By default, `128M`.
    size: String,
    /// A part is closed when it is this old. By default, `1m`.
    age: Setting<TimeSpan>,
    /// Fields that give each row a folder, named `field=value`.
    by: Vec<String>,
    /// Compresses each part: `gzip`, `zstd` or `zip`.
    compression: Option<Compression>,
}

impl Default for Parts {
    fn default() -> Self {
        Self { size: "128M".into(), age: "1m".into(), by: Vec::new(), compression: None }
    }
}

impl Parts {
    /// Parts that are closed at 128 MB, or after a minute.
    pub fn new() -> Self {
        Self::default()
    }

    /// Closes a part after the batch of rows that brings it to this many bytes.
    pub fn size(self, bytes: u64) -> Self {
        Self { size: bytes.to_string(), ..self }
    }

    /// Closes a part this long after its first row.
    pub fn age(self, age: Duration) -> Self {
        Self { age: age.into(), ..self }
    }

    /// Puts each row in a folder named `field=value`, one level for each field.
    pub fn by(self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { by: strings(fields), ..self }
    }

    /// Compresses each part.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression: Some(compression), ..self }
    }

    /// The layout, the positions of the `by` fields, and the compression.
    pub(super) fn bind(
        &self,
        binder: &mut Binder,
    ) -> Result<(Layout, Vec<usize>, Option<Compression>)> {
        let text = binder.expand(&self.size)?;
        let size = text.parse::<bytesize::ByteSize>().ok().map(|it| it.as_u64());
        let size = size.filter(|size| *size > 0).ok_or_else(|| {
            let found = quoted(&text);
            Error::invalid(format!("expected a size above zero, such as 128M, but found {found}"))
                .about(&self.size)
        })?;
        let age = self.age.duration(binder, "age")?;
        let by = every(self.by.iter().map(|name| binder.field(name)))?;
        Ok((Layout::Parts { size, age }, by, self.compression))
    }
}

/// Reads the option: a map, or true or false.
pub(super) fn read<'de, D: Deserializer<'de>>(option: D) -> Result<Option<Parts>, D::Error> {
    option.deserialize_any(PartsVisitor)
}

pub(super) fn schema(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({ "anyOf": [{ "type": "boolean" }, generator.subschema_for::<Parts>()] })
}

struct PartsVisitor;

impl<'de> Visitor<'de> for PartsVisitor {
    type Value = Option<Parts>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("true, false or a map such as `{ size: 128M, age: 1m }`")
    }

    fn visit_bool<E: de::Error>(self, is_wanted: bool) -> Result<Self::Value, E> {
        Ok(is_wanted.then(Parts::new))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        match text.to_lowercase().as_str() {
            "true" | "yes" | "on" => self.visit_bool(true),
            "false" | "no" | "off" => self.visit_bool(false),
            _ => Err(E::invalid_value(de::Unexpected::Str(text), &self)),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        Parts::deserialize(MapAccessDeserializer::new(map)).map(Some)
    }
}
