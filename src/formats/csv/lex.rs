//! Finds the cells of any dialect, one at a time. It also reads what `scan` finds odd.
//!
//! A quote is unclosed if no other follows it, or if the next one is on a later line and does not
//! end a cell. Its record then ends with its line, and the lines after it are records again.

use std::ops::Range;

use super::dialect::{Dialect, Trim, after};
use crate::formats::lines::line_end;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Flaw {
    Width,
    Misquoted,
    Unclosed,
    /// A quoted value that is sound, but whose lines look like records.
    Runaway,
    NotUtf8,
}

/// In the order of how much each says of its record.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Plain,
    /// Not quoted, but with an escape character.
    Escaped,
    Quoted,
    /// A whole line.
    Comment,
    Flawed(Flaw),
}

pub(super) struct Span {
    /// With its quotes, and without the spaces that are trimmed.
    pub bytes: Range<usize>,
    pub kind: Kind,
    pub ends_record: bool,
}

pub(super) struct Lexer<'a> {
    dialect: &'a Dialect,
    /// For each byte, whether it may end a plain cell or be an escape character.
    stops: [bool; 256],
    /// Where the next cell starts.
    pub at: usize,
    /// How far the end of that cell has been looked for in vain.
    searched: usize,
    /// How many cells of its record come before that one.
    cell: usize,
    /// Whether the rest of this line follows an unclosed quote, and is taken as it stands.
    is_literal: bool,
    pub is_multiline: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(dialect: &'a Dialect) -> Self {
        let mut stops = [false; 256];
        for symbol in ["\r", "\n", &dialect.delimiter, &dialect.escape] {
            symbol.bytes().take(1).for_each(|first| stops[usize::from(first)] = true);
        }
        let is_multiline = dialect.multiline != Some(false);
        Self { dialect, stops, at: 0, searched: 0, cell: 0, is_literal: false, is_multiline }
    }

    /// The next cell of a text that ends with a line end. Unless `is_all`, it gives `None` for a
    /// cell that may go on, and can then be called again with more.
    #[inline]
    pub fn next(&mut self, text: &[u8], is_all: bool) -> Option<Span> {
        let rest = text.get(self.at..).filter(|rest| !rest.is_empty())?;
        if self.cell == 0 && self.dialect.is_comment(rest) {
            let end = self.at + memchr::memchr2(b'\r', b'\n', rest).unwrap_or(rest.len());
            return Some(self.finish(text, self.at..end, end, Kind::Comment));
        }
        let start =
            if self.dialect.trim == Trim::None { self.at } else { self.past_spaces(text, self.at) };
        let (mut from, mut flaw) = (start, None);
        if !self.is_literal && after(&text[start..], &self.dialect.quote).is_some() {
            match self.closing_quote(text, start + self.dialect.quote.len()) {
                None if !is_all && self.is_multiline => return None,
                Some(end) if let Some(stop) = self.stop_after_spaces(text, end) => {
                    return Some(self.finish(text, start..end, stop, Kind::Quoted));
                }
                Some(end) if memchr::memchr2(b'\r', b'\n', &text[start..end]).is_none() => {
                    (from, flaw) = (end, Some(Flaw::Misquoted));
                }
                _ => (self.is_literal, flaw) = (true, Some(Flaw::Unclosed)),
            }
            self.searched = 0;
        }
        let has_escapes = flaw.is_none() && !self.is_literal;
        let (mut stop, kind) = self.plain(text, from, has_escapes);
        // An empty line is still a record of its own.
        if self.cell < self.dialect.open_cells
            && has_escapes
            && (self.cell > 0 || line_end(rest) == 0)
        {
            while let length @ 1.. = line_end(&text[stop..]) {
                if is_all && stop + length == text.len() {
                    break;
                }
                stop = self.plain(text, stop + length, true).0;
            }
        }
        if stop == text.len() && !is_all {
            self.searched = stop;
            return None;
        }
        let mut end = stop;
        if self.dialect.trim == Trim::Both {
            end = start + text[start..stop].trim_ascii_end().len();
        }
        Some(self.finish(text, start..end, stop, flaw.map_or(kind, Kind::Flawed)))
    }

    /// Where a cell that is not quoted stops.
    #[inline(always)]
    fn plain(&self, text: &[u8], from: usize, has_escapes: bool) -> (usize, Kind) {
        let (mut at, mut kind) = (from.max(self.searched), Kind::Plain);
        while let Some(len) = text[at..].iter().position(|byte| self.stops[usize::from(*byte)]) {
            at += len;
            if self.is_stop(&text[at..]) {
                return (at, kind);
            }
            match self.dialect.escaped(&text[at..]).filter(|_| has_escapes) {
                Some(symbol) => (at, kind) = (at + symbol.end, Kind::Escaped),
                None => at += 1,
            }
        }
        (text.len(), kind)
    }

    /// The end of the quote that closes a value.
    fn closing_quote(&mut self, text: &[u8], from: usize) -> Option<usize> {
        let Dialect { quote, escape, .. } = self.dialect;
        let first = quote.as_bytes()[0];
        let other = escape.bytes().next().unwrap_or(first);
        let is_mark = |byte: &u8| [first, other, b'\r', b'\n'].contains(byte);
        let mut at = from.max(self.searched);
        while let Some(len) = match self.is_multiline {
            true => memchr::memchr2(first, other, &text[at..]),
            false => text[at..].iter().position(is_mark),
        } {
            at += len;
            at += match after(&text[at..], quote) {
                Some(rest) if after(rest, quote).is_some() => 2 * quote.len(),
                Some(_) => return Some(at + quote.len()),
                None if matches!(text[at], b'\r' | b'\n') => return None,
                None => self.dialect.escaped(&text[at..]).map_or(1, |symbol| symbol.end),
            };
        }
        self.searched = text.len();
        None
    }

    #[inline(always)]
    fn is_stop(&self, rest: &[u8]) -> bool {
        matches!(rest, [] | [b'\r' | b'\n', ..]) || after(rest, &self.dialect.delimiter).is_some()
    }

    fn past_spaces(&self, text: &[u8], mut at: usize) -> usize {
        while !self.is_stop(&text[at..]) && matches!(text[at], b' ' | b'\t') {
            at += 1;
        }
        at
    }

    fn stop_after_spaces(&self, text: &[u8], at: usize) -> Option<usize> {
        Some(self.past_spaces(text, at)).filter(|stop| self.is_stop(&text[*stop..]))
    }

    /// Goes past the delimiter or the line end at `stop`.
    #[inline(always)]
    fn finish(&mut self, text: &[u8], bytes: Range<usize>, stop: usize, kind: Kind) -> Span {
        let line_end = line_end(&text[stop..]);
        let ends_record = line_end > 0 || stop == text.len();
        self.at = stop + if ends_record { line_end } else { self.dialect.delimiter.len() };
        (self.searched, self.cell) = (0, if ends_record { 0 } else { self.cell + 1 });
        self.is_literal &= !ends_record;
        Span { bytes, kind, ends_record }
    }
}

impl Dialect {
    /// Where the symbol is that an escape character at the start of `text` stands before. Before
    /// anything else it is a character like any other, as in `C:\data` and `\N`.
    fn escaped(&self, text: &[u8]) -> Option<Range<usize>> {
        let rest = after(text, &self.escape)?;
        let symbols = [&self.escape, &self.quote, self.delimiter_start(), "\r", "\n"];
        let symbol = symbols.into_iter().find(|symbol| after(rest, symbol).is_some())?;
        Some(self.escape.len()..self.escape.len() + symbol.len())
    }

    /// Appends what a cell says. One with a flaw says all that the file has.
    #[inline(always)]
    pub(super) fn unquote(&self, cell: &[u8], kind: Kind, to: &mut Vec<u8>) {
        let (mut rest, quote) = match kind {
            Kind::Quoted => (&cell[self.quote.len()..cell.len() - self.quote.len()], &*self.quote),
            Kind::Escaped => (cell, ""),
            _ => return to.extend_from_slice(cell),
        };
        let [first, other] = [quote, &self.escape].map(|it| it.bytes().next().unwrap_or(0));
        while let Some(len) = memchr::memchr2(first, other, rest) {
            to.extend_from_slice(&rest[..len]);
            rest = &rest[len..];
            let doubled = || after(rest, quote).map(|_| quote.len()..2 * quote.len());
            let kept = self.escaped(rest).or_else(doubled).unwrap_or(0..1);
            to.extend_from_slice(&rest[kept.clone()]);
            rest = &rest[kept.end..];
        }
        to.extend_from_slice(rest);
    }
}
