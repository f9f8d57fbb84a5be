//! A chunk's records and cells, once they have been found.

use std::borrow::Cow;
use std::ops::Range;

use super::lex::Flaw;
use crate::formats::strings::Cell;
use crate::row::parse::Text;

/// A chunk's cells, numbered through from its start. A record is a range of them.
pub(super) struct Table<'a> {
    /// The cells with one byte after each, padded. Those of `rows` are UTF-8, but for their quotes.
    pub text: &'a [u8],
    pub quote: u8,
    /// Where each cell starts in `text`, and last where that ends.
    pub starts: &'a [u32],
    /// The chunk, which is `text` unless that was [rewritten](super::rewrite).
    pub source: &'a [u8],
    /// Like `starts`, for `source`.
    pub origins: &'a [u32],
    /// The first cell of each sound record.
    pub rows: &'a [u32],
    pub broken: Vec<(Range<usize>, Flaw)>,
    /// The first cell of each record that was passed over for having only delimiters.
    pub blank: Vec<usize>,
    /// Whether `""` is an empty string, and not null.
    pub has_empty: bool,
}

impl<'a> Table<'a> {
    /// Where a cell starts in the chunk.
    pub fn offset(&self, cell: usize) -> usize {
        self.origins[cell] as usize
    }

    /// The cells at `offset` in each sound record. `is_last` says whether they may end it.
    pub fn column(&self, offset: usize, is_last: bool) -> Cells<'a> {
        let starts = self.starts.get(offset..).unwrap_or_default();
        Cells {
            text: self.text,
            starts,
            rows: self.rows,
            quote: self.quote,
            is_last,
            has_empty: self.has_empty,
        }
    }

    /// What a cell says; `None` if it is empty and not quoted.
    pub fn value(&self, cell: usize) -> Option<Cow<'a, [u8]>> {
        match self.column(0, true).raw_at(cell).bytes() {
            [] => None,
            [first, inner @ .., last] if [*first, *last] == [self.quote; 2] => {
                Some(undoubled(inner, self.quote))
            }
            plain => Some(plain.into()),
        }
    }

    /// The last cells of a record as the file has them, without the line end.
    pub fn raw(&self, cells: Range<usize>) -> &'a [u8] {
        let text = &self.source[self.offset(cells.start)..self.offset(cells.end)];
        let text = text.strip_suffix(b"\n").unwrap_or(text);
        text.strip_suffix(b"\r").unwrap_or(text)
    }
}

/// One column of a [`Table`]. It is small enough to stay in registers throughout a loop.
#[derive(Clone, Copy)]
pub(super) struct Cells<'a> {
    text: &'a [u8],
    starts: &'a [u32],
    rows: &'a [u32],
    quote: u8,
    is_last: bool,
    has_empty: bool,
}

impl<'a> Cells<'a> {
    /// A row's cell without the quotes around it. Quotes inside it are still doubled.
    #[inline(always)]
    pub fn bare(self, row: usize) -> Text<'a> {
        match self.raw_at(self.rows[row] as usize) {
            raw if raw.rest[0] == self.quote => {
                Text { rest: &raw.rest[1..], len: raw.len.saturating_sub(2) }
            }
            raw => raw,
        }
    }

    /// What a row's cell says; null if it is empty and not quoted.
    #[inline(always)]
    pub fn string(self, row: usize) -> Cell<'a> {
        match self.raw_at(self.rows[row] as usize) {
            raw if raw.len == 0 => Cell::Null,
            raw if raw.rest[0] != self.quote => Cell::InChunk(raw),
            raw if raw.len == 2 && !self.has_empty => Cell::Null,
            _ => match undoubled(self.bare(row).bytes(), self.quote) {
                Cow::Owned(text) => Cell::Rewritten(text),
                Cow::Borrowed(_) => Cell::InChunk(self.bare(row)),
            },
        }
    }

    #[inline(always)]
    fn raw_at(self, cell: usize) -> Text<'a> {
        let bounds = &self.starts[cell..cell + 2];
        let rest = &self.text[bounds[0] as usize..];
        let len = (bounds[1] - bounds[0] - 1) as usize;
        Text { rest, len: len - usize::from(self.is_last && rest[..len].ends_with(b"\r")) }
    }
}

fn undoubled(text: &[u8], quote: u8) -> Cow<'_, [u8]> {
    if memchr::memchr(quote, text).is_none() {
        return text.into();
    }
    let mut is_second = true;
    let is_kept = |byte: &u8| {
        is_second ^= *byte == quote;
        *byte != quote || !is_second
    };
    text.iter().copied().filter(is_kept).collect()
}
