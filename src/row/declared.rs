//! What a user says of a field that is read from text.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Type;

/// The declaration of a field.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Declared {
    pub(crate) kind: Type,
}

impl From<Type> for Declared {
    fn from(kind: Type) -> Self {
        Self { kind }
    }
}
