//! What the records of one file look like.

use std::sync::{Arc, Once};

use memchr::memmem;

use super::dialect::{Dialect, Trim};
use crate::formats::lines;

/// How many delimiters of other records a quoted value must have swallowed to be doubted.
const LEAST_SWALLOWED: usize = 4;

pub(super) struct Layout {
    pub dialect: Dialect,
    /// How many columns it has.
    pub width: usize,
    /// The most cells that a record may have, in a file whose lines end with a delimiter.
    pub widest: usize,
    /// Whether a record of only delimiters is a row of nulls.
    pub keeps_blank_rows: bool,
    pub lenient: Option<Lenient>,
}

/// For a file in which every record is a row, whatever it lacks or has besides. Only an empty line
/// is blank there, and `""` is null.
pub(super) struct Lenient {
    file: Arc<str>,
    warning: Once,
}

impl Lenient {
    pub fn new(file: &Arc<str>) -> Self {
        Self { file: Arc::clone(file), warning: Once::new() }
    }

    pub fn warn_of_bytes(&self) {
        self.warning.call_once(|| {
            tracing::warn!(
                "{}: bytes that are not UTF-8 are read as \u{fffd}; set the encoding",
                self.file
            );
        });
    }
}

impl Layout {
    pub fn fits(&self, cells: usize) -> bool {
        (self.width..=self.widest).contains(&cells)
    }

    /// Whether a record has several lines, each of which would be a record by itself. Two stray
    /// quotes look like that. Prose does not, since it has a space after its commas.
    pub fn runs_away(&self, record: &[u8]) -> bool {
        let lines = || lines::split(record).map(|it| it.0).filter(|line| !line.is_empty());
        let delimiter = self.dialect.delimiter.as_bytes();
        let is_prose = |line: &[u8], at: usize| {
            self.dialect.trim == Trim::None && line.get(at + delimiter.len()) == Some(&b' ')
        };
        let is_record = |line: &[u8]| {
            let delimiters = memmem::find_iter(line, delimiter);
            self.fits(delimiters.filter(|at| !is_prose(line, *at)).count() + 1)
        };
        let starts_with_value =
            |line: &[u8]| line[0].is_ascii_alphanumeric() || !line[0].is_ascii();
        lines().skip(1).count() * (self.width - 1) >= LEAST_SWALLOWED
            && lines().all(is_record)
            && lines().skip(1).all(starts_with_value)
    }
}
