//! What the parsers of all formats know of a column, and how they convert its texts.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::FieldRef;

use crate::error::{Error, Result};
use crate::row::mask::CompiledMask;
use crate::row::notation::Notation;
use crate::row::parse::{Spelling, Text};
use crate::row::{Declared, Type, Value, convert, format};

const INFERRED: &str =
    "that type was inferred from the first rows; declare the right one under `fields`";

/// What to do with one column of the input.
#[derive(Clone)]
pub(crate) struct ColumnPlan {
    pub name: String,
    pub kind: Type,
    pub field: FieldRef,
    /// A declared type is checked even if the column is not needed.
    pub is_declared: bool,
    pub is_needed: bool,
    pub(super) notation: Notation,
    /// It takes the place of the notation.
    pub mask: Option<Arc<CompiledMask>>,
    /// Why it cannot be read without the user's word.
    pub problem: Option<Error>,
    /// What was taken for granted to read it.
    pub assumption: Option<String>,
}

impl ColumnPlan {
    /// For a column that is needed.
    pub fn new(field: FieldRef, declared: Option<&Declared>, notation: Notation) -> Result<Self> {
        Ok(Self {
            name: field.name().clone(),
            kind: Type::of(field.data_type())?,
            field,
            is_declared: declared.is_some(),
            is_needed: true,
            notation,
            mask: declared.map_or(Ok(None), |it| it.mask.compile(it.kind))?,
            problem: None,
            assumption: None,
        })
    }

    /// Whether its values must be looked at.
    pub fn is_parsed(&self) -> bool {
        self.is_needed || self.is_declared && self.kind != Type::String
    }

    /// Converts `len` texts, for any type but string. Empty text is null. So is text that does not
    /// fit, whose position is added to `failures`.
    #[inline(always)]
    pub fn parse<'a>(
        &self,
        len: usize,
        text: impl Fn(usize) -> Text<'a> + Copy,
        failures: &mut Vec<usize>,
    ) -> ArrayRef {
        match &self.mask {
            Some(mask) => {
                mask.parse_bare(len, text).unwrap_or_else(|| mask.parse(len, &text, failures))
            }
            None => self.notation.column(self.kind, self.spelling(), len, text, failures),
        }
    }

    /// Like [`parse`](Self::parse), where a row that `is_typed` has the plain spelling of a value
    /// with a type of its own, to which no notation applies.
    #[inline(always)]
    pub fn parse_mixed<'a>(
        &self,
        len: usize,
        text: impl Fn(usize) -> Text<'a> + Copy,
        is_typed: impl Fn(usize) -> bool,
        failures: &mut Vec<usize>,
    ) -> ArrayRef {
        if self.takes_plain() {
            return self.parse(len, text, failures);
        }
        let is_masked = |row| self.mask.as_ref().is_some_and(|mask| mask.reads_typed(text(row)));
        let is_typed = |row| is_typed(row) && !is_masked(row);
        self.parse_apart(&text, (0..len).map(is_typed).collect::<Vec<_>>().into(), failures)
    }

    fn parse_apart<'a>(
        &self,
        text: &dyn Fn(usize) -> Text<'a>,
        typed: BooleanArray,
        failures: &mut Vec<usize>,
    ) -> ArrayRef {
        let (len, earlier, typed) = (typed.len(), failures.len(), &typed);
        let only =
            |wanted| move |row| if typed.value(row) == wanted { text(row) } else { Text::new(b"") };
        let plain = match self.mask.as_ref().and_then(|mask| mask.for_typed()) {
            Some(mask) => mask.parse(len, &only(true), failures),
            None => {
                Notation::default().column(self.kind, self.spelling(), len, only(true), failures)
            }
        };
        let written = self.parse(len, only(false), failures);
        failures[earlier..].sort_unstable();
        zip(typed, &plain, &written).expect("both have the column's type and length")
    }

    /// Whether a plain spelling keeps its meaning in this column.
    fn takes_plain(&self) -> bool {
        self.mask.is_none() && self.notation.takes_plain()
    }

    fn spelling(&self) -> Spelling {
        if self.is_declared { Spelling::Lenient } else { Spelling::Exact }
    }

    /// The plain spelling of what a text is read as.
    pub(super) fn reading(&self, text: &str) -> Option<String> {
        let (text, mut failures) = (Text::new(text.as_bytes()), Vec::new());
        let array = self.parse(1, |_| text, &mut failures);
        failures.is_empty().then(|| Value::at(&array, 0).to_string())
    }

    /// The error for a text that could be read in another notation.
    pub(super) fn doubt(&self, text: &str) -> Option<Error> {
        self.notation.doubt(self.kind, text).filter(|_| self.mask.is_none())
    }

    /// The error for a text that [`parse`](Self::parse) did not take.
    pub fn misfit(&self, text: &str) -> Error {
        if let Some(error) =
            self.mask.as_ref().map(|it| it.misfit(text)).or_else(|| self.doubt(text))
        {
            return error.in_field(&self.name);
        }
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
