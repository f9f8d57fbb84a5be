//! Reads the first lines of a file with each delimiter that it may have, and chooses one.

use std::sync::Arc;

use super::dialect::{DELIMITERS, Dialect, Trim};
use super::lex::{Flaw, Kind, Lexer};
use crate::error::{Error, Result};
use crate::formats::header::{Headers, MOST_COLUMNS, TextRow};
use crate::formats::lines;
use crate::formats::title::most;

/// A row that does not fit tells more against a delimiter than one that does tells for it.
const MISFIT_WEIGHT: isize = 4;

/// The first lines of a file, the last of which has a line end.
pub(super) struct Window<'a> {
    pub file: &'a Arc<str>,
    pub text: Vec<u8>,
    /// The number of its first line.
    pub line: u64,
    /// Whether the file has no more.
    pub is_all: bool,
}

/// A [`Window`] in one dialect.
pub(super) struct Reading {
    pub dialect: Dialect,
    pub rows: Vec<TextRow>,
    /// One for each row.
    pub records: Vec<Record>,
    /// The header, or else the first row that is not blank.
    pub first: Result<Option<usize>>,
}

pub(super) struct Record {
    pub bytes: std::ops::Range<usize>,
    pub flaw: Option<Flaw>,
    /// Whether it has a quote inside a value that is not quoted.
    has_stray_quote: bool,
}

impl Window<'_> {
    /// The reading that fits best, where `dialect` leaves the delimiter open, or where it may
    /// `find_spaces` after each.
    pub fn read(&self, dialect: &Dialect, headers: &Headers, find_spaces: bool) -> Result<Reading> {
        let read = |delimiter: &str| {
            let dialect = Dialect { delimiter: delimiter.into(), ..dialect.clone() };
            match self.read_as(dialect, headers) {
                spaced if find_spaces && spaced.is_spaced() => {
                    self.read_as(Dialect { trim: Trim::Start, ..spaced.dialect }, headers)
                }
                reading => reading,
            }
        };
        if !dialect.delimiter.is_empty() {
            return Ok(read(&dialect.delimiter));
        }
        let is_there = |delimiter: &&str| self.text.contains(&delimiter.as_bytes()[0]);
        let readings = DELIMITERS.into_iter().filter(is_there).map(read);
        let mut ranked = Vec::from_iter(readings.filter_map(|it| Some((it.rank()?, it))));
        ranked.sort_by_key(|(rank, _)| std::cmp::Reverse(*rank));
        if let [(best, one), (next, other), ..] = &ranked[..]
            && best == next
            && let Ok(Some(first)) = one.first
        {
            let [one_text, other] = [one, other].map(|it| it.dialect.delimiter.escape_debug());
            let error = Error::new(format!("the delimiter could be '{one_text}' or '{other}'"));
            return Err(error.help("set `delimiter`").at(one.rows[first].location(self.file)));
        }
        Ok(ranked.into_iter().next().map_or_else(|| read(DELIMITERS[0]), |(_, best)| best))
    }

    fn read_as(&self, dialect: Dialect, headers: &Headers) -> Reading {
        let (mut rows, mut records) = self.rows(&dialect, self.is_all);
        // The first quote is not closed within sight.
        if rows.iter().all(TextRow::is_blank) {
            (rows, records) = self.rows(&dialect, true);
        }
        Reading { first: headers.find(self.file, &rows), dialect, rows, records }
    }

    fn rows(&self, dialect: &Dialect, is_all: bool) -> (Vec<TextRow>, Vec<Record>) {
        let (mut lexer, mut rows, mut records) = (Lexer::new(dialect), Vec::new(), Vec::new());
        let (mut cells, mut kind, mut has_stray_quote) = (Vec::new(), Kind::Plain, false);
        let (mut start, mut line, mut text) = (0, self.line, Vec::new());
        while let Some(span) = lexer.next(&self.text, is_all) {
            text.clear();
            dialect.unquote(&self.text[span.bytes], span.kind, &mut text);
            let cell = String::from_utf8_lossy(&text);
            has_stray_quote |= span.kind == Kind::Plain
                && !dialect.quote.is_empty()
                && cell.contains(&dialect.quote);
            cells.extend((cells.len() <= MOST_COLUMNS).then(|| cell.into_owned()));
            kind = kind.max(span.kind);
            if !span.ends_record {
                continue;
            }
            let bytes = std::mem::replace(&mut start, lexer.at)..lexer.at;
            let (source, cells) = (&self.text[bytes.clone()], std::mem::take(&mut cells));
            if kind != Kind::Comment {
                let flaw = match kind {
                    _ if simdutf8::basic::from_utf8(source).is_err() => Some(Flaw::NotUtf8),
                    Kind::Flawed(flaw) => Some(flaw),
                    _ => None,
                };
                rows.push(TextRow { line, cells });
                records.push(Record { bytes, flaw, has_stray_quote });
            }
            (line, kind, has_stray_quote) = (line + lines::count(source), Kind::Plain, false);
        }
        (rows, records)
    }
}

impl Reading {
    /// The header and the rows below it that are not blank.
    pub fn table(&self) -> impl Iterator<Item = (&TextRow, &Record)> {
        let first = self.first.as_ref().ok().copied().flatten().unwrap_or(self.rows.len());
        self.rows.iter().zip(&self.records).skip(first).filter(|(row, _)| !row.is_blank())
    }

    /// Whether the header has a space after each delimiter, and most rows do.
    fn is_spaced(&self) -> bool {
        let is_spaced = |row: &TextRow| {
            row.cells[1..].iter().all(|cell| cell.is_empty() || cell.starts_with(' '))
        };
        let mut rows = self.table().map(|(row, _)| row);
        rows.next().is_some_and(|header| header.extent() > 1 && is_spaced(header))
            && most(rows.map(is_spaced))
    }

    /// Higher is better. `None` if the delimiter does not part the header.
    fn rank(&self) -> Option<(bool, isize, usize)> {
        if self.first.is_err() {
            return Some((false, 0, usize::MAX));
        }
        let (header, record) = self.table().next().filter(|(row, _)| row.cells.len() > 1)?;
        let fits = |(row, record): &(&TextRow, &Record)| {
            row.cells.len() >= header.extent()
                && row.extent() <= header.cells.len()
                && matches!(record.flaw, None | Some(Flaw::NotUtf8))
        };
        let (rows, fitting) = (self.table().count(), self.table().filter(fits).count());
        let misfits = (rows - fitting + usize::from(record.has_stray_quote)) as isize;
        let has_title = self.rows.iter().any(|row| row.line < header.line && !row.is_blank());
        let score = fitting as isize - MISFIT_WEIGHT * misfits;
        Some((misfits == 0 && !has_title, score, header.cells.len()))
    }
}
