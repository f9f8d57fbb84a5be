//! Steps that take text apart, or look for text that is like it.

mod extract;
mod fuzzy_match;
mod split_rows;

pub use extract::Extract;
pub use fuzzy_match::FuzzyMatch;
pub use split_rows::SplitRows;

pub use crate::text::Likeness;
