//! How people write numbers and dates when no mask says: `1.234,5`, `31 Jan 2026`.
//!
//! Such a text is respelled the plain way and then goes through [`parse`] like any other.

mod clues;
mod dates;
mod numbers;

use arrow::array::ArrayRef;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use clues::{Clues, Habits};

use super::parse::{self, Spelling, Text};
use super::{Type, format};
use crate::error::Error;

/// Which of the day and the month comes first in a date such as `03/04/2026`.
///
/// ```
/// use samovar::{DateOrder, steps::ReadCsv};
///
/// let orders = ReadCsv::new("orders.csv").date_order(DateOrder::DayFirst);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DateOrder {
    /// 3 April.
    DayFirst,
    /// March 4.
    MonthFirst,
}

/// What comes before the decimals of a column's numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mark {
    /// A point, for want of any sign to the contrary. `1,234` is in doubt.
    #[default]
    Unknown,
    Point,
    Comma,
    /// Either, so `1,234` and `1.234` are both in doubt.
    Mixed,
}

/// How one column is written. The default takes only what leaves no doubt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Notation {
    mark: Mark,
    order: Option<DateOrder>,
}

impl Notation {
    /// The same, but for what the user's word says of a column of type `kind`.
    pub fn unless(self, given: Habits, kind: Type) -> Self {
        let mark = if given.mark == Mark::Unknown { self.mark } else { given.mark };
        let habits = Habits { mark, order: given.order.or(self.order) };
        Clues::default().notation(kind, habits, Habits::default())
    }

    /// Whether every plain spelling keeps its meaning.
    pub fn takes_plain(self) -> bool {
        matches!(self.mark, Mark::Unknown | Mark::Point)
    }

    /// Like [`parse::column`], in this notation.
    #[inline(always)]
    pub fn column<'a>(
        self,
        kind: Type,
        spelling: Spelling,
        len: usize,
        text: impl Fn(usize) -> Text<'a> + Copy,
        failures: &mut Vec<usize>,
    ) -> ArrayRef {
        let earlier = failures.len();
        // A column whose dates have an order is not likely to hold plain ones.
        if self.takes_plain() && self.order.is_none() {
            let array = parse::column(kind, spelling, len, text, failures);
            if failures.len() == earlier {
                return array;
            }
            failures.truncate(earlier);
        }
        self.respelled_column(kind, spelling, len, text, failures)
    }

    #[inline(never)]
    fn respelled_column<'a>(
        self,
        kind: Type,
        spelling: Spelling,
        len: usize,
        text: impl Fn(usize) -> Text<'a>,
        failures: &mut Vec<usize>,
    ) -> ArrayRef {
        let (mut plain, mut starts) = (Vec::with_capacity(len * 20), Vec::with_capacity(len + 1));
        for row in 0..len {
            starts.push(plain.len());
            self.respell(kind, text(row).bytes(), &mut plain);
        }
        starts.push(plain.len());
        parse::respelled_column(kind, spelling, &plain, &starts, failures)
    }

    /// Appends the plain spelling. A text that is in doubt gets one that no type takes.
    fn respell(self, kind: Type, text: &[u8], to: &mut Vec<u8>) {
        let text = text.trim_ascii();
        let is_done = match kind {
            Type::Integer | Type::Number | Type::Decimal { .. } => {
                numbers::Written::of(text).map(|it| it.respell(self.mark, to))
            }
            Type::Date | Type::Timestamp => {
                dates::Written::of(text).map(|it| it.respell(self.order, to))
            }
            _ => None,
        };
        match is_done {
            Some(true) => {}
            Some(false) => to.push(b'?'),
            None => to.extend_from_slice(text),
        }
    }

    /// The error for a text that would be of type `kind` in another notation.
    pub fn doubt(self, kind: Type, text: &str) -> Option<Error> {
        let (quoted, bytes) = (format::quoted(text), text.as_bytes().trim_ascii());
        let (what, advice) = match kind {
            Type::Integer | Type::Number | Type::Decimal { .. } => {
                numbers::Written::of(bytes)?.doubt(self.mark)?
            }
            Type::Date | Type::Timestamp => dates::Written::of(bytes)?.doubt(self.order)?,
            _ => return None,
        };
        Some(Error::new(format!("{quoted} {what}")).with_code("conversion").help(advice))
    }
}
