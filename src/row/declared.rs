//! What a user says of a field that is read from text, and how that and a mask are written in YAML.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Mask, Type};
use crate::error::Result;

/// The declaration of a field: its type, and perhaps how its values are spelled.
///
/// ```
/// use samovar::{Mask, Type, steps::ReadCsv};
///
/// let orders = ReadCsv::new("orders.csv")
///     .field("quantity", Type::Integer)
///     .field("day", Type::Date.with_mask("dd/MM/yyyy"))
///     .field("price", Type::Number.with_mask(Mask::new("#,##0.00 ¤").locale("de")));
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    pub(crate) kind: Type,
    /// Empty for a type alone.
    pub(crate) mask: Mask,
}

impl Type {
    /// Declares a field of this type whose values are spelled as the mask says.
    pub fn with_mask(self, mask: impl Into<Mask>) -> Declared {
        Declared { kind: self, mask: mask.into() }
    }
}

impl Declared {
    /// The same with each `${name}` replaced.
    pub(crate) fn expanded(&self, expand: impl Fn(&str) -> Result<String>) -> Result<Self> {
        Ok(self.kind.with_mask(self.mask.expanded(expand)?))
    }
}

impl From<Type> for Declared {
    fn from(kind: Type) -> Self {
        kind.with_mask(Mask::default())
    }
}

// The long form of both. Serde cannot flatten a struct and also refuse unknown keys.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Options {
    #[serde(rename = "type")]
    #[schemars(with = "Type")]
    kind: Option<Type>,
    /// A pattern such as `dd/MM/yyyy`, `"#,##0.00"`, or `Y/N` for true and false.
    format: Given,
    /// Where names and symbols come from, such as `de` or `fr-CH`. By default, `en-US`.
    locale: Given,
    /// Whose clocks the text shows, such as `Europe/Berlin` or `+02:00`. The timestamp is in UTC.
    zone: Given,
    /// What comes before the decimals, in place of the locale's symbol.
    decimal: Given,
    /// What comes between groups of digits, in place of the locale's symbol.
    grouping: Given,
    /// What `¤` stands for, in place of the locale's currency.
    currency: Given,
    /// Whether to read as Java does by default: 31 February is 3 March, and what follows a value
    /// is ignored.
    lenient: bool,
    /// Whether to read Java's loose spellings, but no day that does not exist, and no number that
    /// other text follows.
    tolerant: bool,
    /// Whether a timestamp such as `2026-01-31 23:59:59.5` is read too, whatever the format is.
    or_iso: bool,
    /// How a number is rounded for writing, such as `half_up` or `floor`. By default, `half_even`.
    rounding: Given,
}

// An option that may be left out but not left empty, as YAML leaves `format: #,##0`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(from = "String")]
#[schemars(inline, extend("type" = ["string", "number"]))]
struct Given(Option<String>);

impl From<String> for Given {
    fn from(text: String) -> Self {
        Self(Some(text))
    }
}

/// What is written either as one text or as [`Options`].
trait Written: Sized {
    const EXPECTED: &str;

    fn short<E: de::Error>(text: &str) -> Result<Self, E>;

    fn long<E: de::Error>(kind: Option<Type>, mask: Mask) -> Result<Self, E>;
}

impl Written for Declared {
    const EXPECTED: &str = "a type, or a map such as `{ type: date, format: dd/MM/yyyy }`";

    fn short<E: de::Error>(text: &str) -> Result<Self, E> {
        text.parse::<Type>().map(Self::from).map_err(E::custom)
    }

    fn long<E: de::Error>(kind: Option<Type>, mask: Mask) -> Result<Self, E> {
        let missing = || E::custom(format_args!("`type` is missing; write {}", Self::EXPECTED));
        Ok(kind.ok_or_else(missing)?.with_mask(mask))
    }
}

impl Written for Mask {
    const EXPECTED: &str = "a format, in quotes if it starts with `#`, or a map such as \
        `{ format: dd/MM/yyyy, locale: de }`";

    fn short<E: de::Error>(text: &str) -> Result<Self, E> {
        Ok(text.into())
    }

    fn long<E: de::Error>(kind: Option<Type>, mask: Mask) -> Result<Self, E> {
        match kind {
            Some(_) => Err(E::custom("a format takes no `type`; a `select` step converts fields")),
            None => Ok(mask),
        }
    }
}

struct ShortOrLong<T>(PhantomData<T>);

impl<'de, T: Written> Visitor<'de> for ShortOrLong<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(T::EXPECTED)
    }

    fn visit_unit<E: de::Error>(self) -> Result<T, E> {
        Err(E::custom(format_args!("expected {}, but found nothing", T::EXPECTED)))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        T::short(text)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        let it = Options::deserialize(MapAccessDeserializer::new(map))?;
        let mask = Mask {
            format: it.format.0,
            locale: it.locale.0,
            zone: it.zone.0,
            decimal: it.decimal.0,
            grouping: it.grouping.0,
            currency: it.currency.0,
            rounding: it.rounding.0,
            lenient: it.lenient,
            tolerant: it.tolerant,
            or_iso: it.or_iso,
        };
        T::long(it.kind, mask)
    }
}

impl<'de> Deserialize<'de> for Declared {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShortOrLong(PhantomData))
    }
}

impl<'de> Deserialize<'de> for Mask {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShortOrLong(PhantomData))
    }
}

impl JsonSchema for Declared {
    fn schema_name() -> Cow<'static, str> {
        "declaration".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut long = Options::json_schema(generator);
        long.insert("required".into(), ["type"].into());
        let short = generator.subschema_for::<Type>();
        json_schema!({ "title": "type or `{ type, format, … }`", "anyOf": [short, long] })
    }
}

impl JsonSchema for Mask {
    fn schema_name() -> Cow<'static, str> {
        "mask".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut long = Options::json_schema(generator);
        if let Some(options) = long.get_mut("properties").and_then(|it| it.as_object_mut()) {
            options.shift_remove("type");
        }
        let short = json_schema!({ "type": ["string", "number"] });
        json_schema!({ "title": "format or `{ format, locale, … }`", "anyOf": [short, long] })
    }
}
