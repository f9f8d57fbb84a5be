//! A number or a flag that may come from a parameter.

use std::borrow::Cow;
use std::fmt::Display;
use std::marker::PhantomData;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

use crate::error::{Error, Result};
use crate::row::format::quoted;

/// A value of type `T`, or a text with `${name}` in it that gives one when the run starts.
///
/// ```
/// use samovar::steps::Limit;
///
/// let fixed = Limit::new(10);
/// let from_a_parameter = Limit::new("${rows}");
/// ```
#[derive(Clone, Debug)]
pub struct Setting<T> {
    text: String,
    kind: PhantomData<fn() -> T>,
}

impl<T: FromStr<Err: Display>> Setting<T> {
    pub(crate) fn resolve(&self, expand: impl Fn(&str) -> Result<String>) -> Result<T> {
        let text = expand(&self.text)?;
        text.trim().parse().map_err(|why| Self::misfit(&text, why).about(&self.text))
    }

    /// The standard library's own reasons, such as "invalid digit", do not say what is wanted.
    fn misfit(text: &str, why: T::Err) -> Error {
        let is_integer = text.trim().parse::<i128>().is_ok();
        let wanted = match std::any::type_name::<T>() {
            "u64" if is_integer => "a whole number from 0 to 2^64 - 1",
            "i64" if is_integer => "a whole number that fits 64 bits",
            "u64" | "i64" => "a whole number",
            "f64" => "a number",
            "bool" => "true or false",
            _ => return Error::invalid(format!("{} is not valid here: {why}", quoted(text))),
        };
        Error::invalid(format!("expected {wanted}, but found {}", quoted(text)))
    }
}

impl<T> Setting<T> {
    /// As it is written.
    #[cfg(feature = "cli")]
    pub(crate) fn text(&self) -> &str {
        &self.text
    }
}

impl<T> From<&str> for Setting<T> {
    fn from(text: &str) -> Self {
        Self { text: text.to_owned(), kind: PhantomData }
    }
}

macro_rules! setting_from {
    ($($kind:ty),*) => {$(
        impl From<$kind> for Setting<$kind> {
            fn from(value: $kind) -> Self {
                value.to_string().as_str().into()
            }
        }
    )*};
}

setting_from!(u64, i64, f64, bool);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Setting<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let setting = Self::from(String::deserialize(deserializer)?.as_str());
        if !setting.text.contains("${") {
            setting.resolve(|text| Ok(text.to_owned())).map_err(serde::de::Error::custom)?;
        }
        Ok(setting)
    }
}

impl<T: JsonSchema> JsonSchema for Setting<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("{}_setting", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let parameter =
            json_schema!({ "title": "`${parameter}`", "type": "string", "pattern": r"\$\{" });
        json_schema!({ "anyOf": [generator.subschema_for::<T>(), parameter] })
    }
}
