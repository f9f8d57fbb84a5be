//! What the parsers of all formats know of a column.

use crate::error::Error;
use crate::row::parse::Spelling;
use crate::row::{Type, convert, format};

const INFERRED: &str =
    "that type was inferred from the first rows; declare the right one under `fields`";

/// What to do with one column of the input.
pub(crate) struct ColumnPlan {
    pub name: String,
    pub kind: Type,
    /// A declared type is checked even if the column is not needed.
    pub is_declared: bool,
    pub is_needed: bool,
}

impl ColumnPlan {
    pub(super) fn spelling(&self) -> Spelling {
        if self.is_declared { Spelling::Lenient } else { Spelling::Exact }
    }

    pub(super) fn misfit(&self, text: &str) -> Error {
        let error = convert::misfit(text, self.kind).in_field(&self.name);
        if !self.is_declared {
            return error.help(INFERRED);
        }
        error.or_help("mend the value, or add a step that reads this step's `errors`")
    }

    /// The error for a value that its format marks as a string, whatever it looks like.
    pub(super) fn wrong_string(&self, text: &str) -> Error {
        let (text, kind) = (format::quoted(text), self.kind.with_article());
        let error = Error::new(format!("{text} is a string, not {kind}"));
        error.with_code("conversion").in_field(&self.name).help(INFERRED)
    }
}
