//! Addresses of cells, and ranges of them.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

pub(super) const MOST_ROWS: u32 = 1 << 20;
pub(super) const MOST_COLUMNS: u32 = 1 << 14;

/// The place of a cell, counted from 0.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub row: u32,
    pub column: u32,
}

impl From<(u32, u32)> for Address {
    fn from((row, column): (u32, u32)) -> Self {
        Self { row, column }
    }
}

impl Address {
    /// A text such as `B3`. A part that is left out is taken from `otherwise`.
    fn parse(text: &str, otherwise: Self) -> Option<Self> {
        let text = text.trim().replace('$', "").to_ascii_uppercase();
        let digits = text.trim_start_matches(|it: char| it.is_ascii_uppercase());
        let letters = &text.as_bytes()[..text.len() - digits.len()];
        let column = match letters.len() {
            0 if !digits.is_empty() => otherwise.column,
            1..=3 => letters.iter().fold(0, |sum, it| sum * 26 + u32::from(it - b'A') + 1) - 1,
            _ => return None,
        };
        let row = match digits {
            "" => otherwise.row,
            _ => digits.parse::<u32>().ok()?.checked_sub(1)?,
        };
        (row < MOST_ROWS && column < MOST_COLUMNS).then_some(Self { row, column })
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mistake =
            || Error::invalid(format!("`{text}` is not a cell")).help("write it like `B3`");
        Self::parse(text, Area::ALL.first).ok_or_else(mistake)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = rust_xlsxwriter::column_number_to_name(self.column as u16);
        write!(f, "{column}{}", u64::from(self.row) + 1)
    }
}

/// A rectangle of cells, with both its corners.
#[derive(Clone, Copy)]
pub(crate) struct Area {
    pub(super) first: Address,
    pub(super) last: Address,
    /// Whether the first row was named, as it is not in `B:F`.
    has_top: bool,
}

impl Area {
    pub const ALL: Self = Self {
        first: Address { row: 0, column: 0 },
        last: Address { row: MOST_ROWS - 1, column: MOST_COLUMNS - 1 },
        has_top: false,
    };

    /// How many rows are above it, if it says so.
    pub fn rows_above(self) -> Option<u64> {
        self.has_top.then_some(self.first.row.into())
    }

    /// All that is below some rows.
    pub fn below(rows: u64) -> Self {
        let first = Address { row: rows.try_into().unwrap_or(u32::MAX), column: 0 };
        Self { first, has_top: true, ..Self::ALL }
    }
}

impl FromStr for Area {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let corners = match text.split_once(':') {
            Some((first, last)) => {
                Address::parse(first, Self::ALL.first).zip(Address::parse(last, Self::ALL.last))
            }
            None if !text.ends_with(|it: char| it.is_ascii_digit()) => None,
            None => Address::parse(text, Self::ALL.first).zip(Some(Self::ALL.last)),
        };
        match corners {
            Some((first, last)) if first.row <= last.row && first.column <= last.column => {
                let has_top =
                    text.chars().take_while(|it| *it != ':').any(|it| it.is_ascii_digit());
                Ok(Self { first, last, has_top })
            }
            _ => Err(Error::invalid(format!("`{text}` is not a range of cells"))
                .help("write it like `B3:F100`, `B3:F`, `B:F` or `B3`")),
        }
    }
}
