//! Rows to serde types and back.
//!
//! A struct's fields are the row's fields. Any other type is one field named `value`. What a
//! field cannot hold, such as a `Vec` or a nested struct, is JSON text.
//!
//! `serde_arrow` is not used because it cannot derive a schema from a type with a `chrono` field,
//! and converts values by rules of its own.

mod layout;
mod read;
mod write;

pub(crate) use layout::Layout;
pub(crate) use read::read;
pub(crate) use write::write;

use super::Type;

/// The field that holds a type that is not a struct.
const VALUE: &str = "value";

/// Which of chrono's types `T` is. To serde they are all strings, so only the name tells.
#[derive(PartialEq)]
enum Time {
    Date,
    Naive,
    Zoned,
}

impl Time {
    fn of<T>() -> Option<Self> {
        match std::any::type_name::<T>().strip_prefix("chrono::")? {
            name if name.contains("DateTime<") => Some(Self::Zoned),
            name if name.ends_with("NaiveDateTime") => Some(Self::Naive),
            name if name.ends_with("NaiveDate") => Some(Self::Date),
            _ => None,
        }
    }

    fn kind(self) -> Type {
        if self == Self::Date { Type::Date } else { Type::Timestamp }
    }
}
