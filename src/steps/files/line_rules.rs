//! The `lines` option of `read_csv`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result, every};
use crate::formats::{Needle, Sieve};
use crate::step::Binder;

/// Which lines of a report are its records.
///
/// ```
/// use samovar::steps::{LineRules, LineText, ReadCsv};
///
/// let rules = LineRules::new().header(2).footer(1).drop(LineText::new("---").at(0));
/// let report = ReadCsv::new("report.txt").lenient().without_header().lines(rules);
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct LineRules {
    /// How many lines to drop at the start, or at that of each page.
    header: u32,
    /// How many to drop at the end, or at that of each page.
    footer: u32,
    /// How many records a page has.
    page: Option<u32>,
    /// How many lines to join into each record.
    join: Option<u32>,
    /// Lines that have one of these are dropped, and not counted.
    drop: Vec<LineText>,
    /// So are those that have none of these, if there are any.
    keep: Vec<LineText>,
    /// A file ends before the first line that has one of these.
    until: Vec<LineText>,
}

/// A text that [`LineRules`] look for.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct LineText {
    /// What a line must hold.
    text: String,
    /// How many characters come before it. Its letter case then does not matter. By default it can
    /// be anywhere.
    at: Option<u32>,
}

impl LineText {
    /// This text, anywhere in a line.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), at: None }
    }

    /// Only after this many characters, but in any letter case.
    pub fn at(self, characters: u32) -> Self {
        Self { at: Some(characters), ..self }
    }
}

impl LineRules {
    /// Every line is a record.
    pub fn new() -> Self {
        Self::default()
    }

    /// Drops lines at the start, or at that of each page.
    pub fn header(self, lines: u32) -> Self {
        Self { header: lines, ..self }
    }

    /// Drops lines at the end, or at that of each page.
    pub fn footer(self, lines: u32) -> Self {
        Self { footer: lines, ..self }
    }

    /// Says how many records a page has.
    pub fn page(self, records: u32) -> Self {
        Self { page: Some(records), ..self }
    }

    /// Joins this many lines into each record.
    pub fn join(self, lines: u32) -> Self {
        Self { join: Some(lines), ..self }
    }

    /// Drops the lines that have a text.
    pub fn drop(mut self, text: LineText) -> Self {
        self.drop.push(text);
        self
    }

    /// Keeps only the lines that have one such text.
    pub fn keep(mut self, text: LineText) -> Self {
        self.keep.push(text);
        self
    }

    /// Ends a file before the line that has a text.
    pub fn until(mut self, text: LineText) -> Self {
        self.until.push(text);
        self
    }

    pub(super) fn bind(&self, binder: &Binder, skip: u64, keeps_empty: bool) -> Result<Sieve> {
        let is_size = |it: Option<u32>| it.is_none_or(|it| (1..=1 << 30).contains(&it));
        if !is_size(self.page) || !is_size(self.join) {
            return Err(Error::invalid("`page` and `join` must be from 1 to 2^30").about("lines"));
        }
        let needles = |texts: &[LineText]| {
            every(texts.iter().map(|LineText { text, at }| {
                Ok(Needle { text: binder.expand(text)?, at: at.map(|at| at as usize) })
            }))
        };
        Ok(Sieve {
            skip,
            keeps_empty,
            until: needles(&self.until)?,
            drop: needles(&self.drop)?,
            keep: needles(&self.keep)?,
            header: self.header.into(),
            page: self.page.map(u64::from),
            footer: self.footer.into(),
            join: self.join.unwrap_or(1).into(),
        })
    }
}
