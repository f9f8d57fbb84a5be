//! Steps that take text apart, or look for text that is like it.

mod extract;
mod fuzzy_match;
mod split_rows;

pub use extract::Extract;
pub use fuzzy_match::FuzzyMatch;
pub use split_rows::SplitRows;

pub use crate::text::Likeness;

use crate::error::{Error, Result};
use crate::row::Type;
use crate::step::Binder;

/// The position of a field of an input port that must be a string.
fn string_field(binder: &mut Binder, port: usize, name: &str) -> Result<usize> {
    let position = binder.field_on(port, name)?;
    match Type::of(binder.inputs()[port].field(position).data_type())? {
        Type::String => Ok(position),
        other => Err(Error::invalid(format!("`{name}` is {}, not a string", other.with_article()))
            .about(name)
            .help("convert it with a `select` step first")),
    }
}
