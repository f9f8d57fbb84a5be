//! Splits a chunk into records and cells.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask8x64, u8x64};

use super::Dialect;
use super::scan::{BLOCK, Scanner};
use crate::formats::chunks::Chunk;
use crate::formats::strings::Cell;
use crate::row::parse::Text;

/// Space that is used again for each chunk.
#[derive(Default)]
pub(super) struct Splitter {
    /// Where each cell starts, and last where the text ends. Longer than need be.
    starts: Vec<u32>,
    rows: Vec<u32>,
}

/// A chunk's cells, numbered through from its start. A record is a range of them.
pub(super) struct Table<'a> {
    /// The text, padded. The cells of `rows` are valid UTF-8.
    text: &'a [u8],
    dialect: Dialect,
    starts: &'a [u32],
    /// The first cell of each sound record.
    pub rows: &'a [u32],
    pub broken: Vec<(Range<usize>, Flaw)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flaw {
    Width,
    Misquoted,
    NotUtf8,
}

impl Splitter {
    /// A sound record has `width` cells. Blank lines are passed over, unless `width` is 1.
    pub fn split<'a>(&'a mut self, chunk: &'a Chunk, dialect: Dialect, width: usize) -> Table<'a> {
        let text = chunk.text();
        let (cells, records, misquoted) =
            dispatch!(Level::new(), simd => self.find_cells(simd, text, dialect));
        let starts = &self.starts[..=cells];
        let mut table =
            Table { text: chunk.padded(), dialect, starts, rows: &[], broken: Vec::new() };
        let is_utf8 = simdutf8::basic::from_utf8(text).is_ok();
        let ends_record = |cell: usize| text[starts[cell + 1] as usize - 1] == dialect.line_end;

        self.rows.clear();
        let is_regular =
            cells == records * width && (width - 1..cells).step_by(width).all(ends_record);
        if is_regular && is_utf8 && misquoted.is_empty() {
            self.rows.extend((0..records as u32).map(|record| record * width as u32));
        } else {
            let mut first = 0;
            for last in (0..cells).filter(|cell| ends_record(*cell)) {
                let record = std::mem::replace(&mut first, last + 1)..last + 1;
                let bytes = starts[record.start] as usize..starts[record.end] as usize;
                let next_misquoted =
                    misquoted.get(misquoted.partition_point(|at| *at < bytes.start));
                if next_misquoted.is_some_and(|at| bytes.contains(at)) {
                    table.broken.push((record, Flaw::Misquoted));
                } else if !is_utf8 && simdutf8::basic::from_utf8(&text[bytes.clone()]).is_err() {
                    table.broken.push((record, Flaw::NotUtf8));
                } else if record.len() == width {
                    self.rows.push(record.start as u32);
                } else if record.len() > 1 || !text[bytes].trim_ascii().is_empty() {
                    table.broken.push((record, Flaw::Width));
                }
            }
        }
        Table { rows: &self.rows, ..table }
    }

    /// Fills `starts`. Returns the number of cells and of records, and where quotes are wrong.
    #[inline(always)]
    fn find_cells(
        &mut self,
        simd: impl Simd,
        text: &[u8],
        dialect: Dialect,
    ) -> (usize, usize, Vec<usize>) {
        if self.starts.len() < text.len() + 2 * BLOCK {
            self.starts = vec![0; (text.len() + 2 * BLOCK).next_power_of_two()];
        }
        let (mut cells, mut records, mut misquoted) = (0, 0, Vec::new());
        let (mut scanner, starts) = (Scanner::new(dialect), &mut self.starts[1..]);
        let (blocks, tail) = text.as_chunks::<BLOCK>();
        for index in 0..=blocks.len() {
            let masks = match blocks.get(index) {
                Some(block) => scanner.block(simd, block),
                None => scanner.tail(simd, tail),
            };
            let offset = index * BLOCK;
            let count = masks.separators.count_ones() as usize;
            positions(
                simd,
                masks.separators,
                count,
                offset as u32 + 1,
                &mut starts[cells..][..BLOCK],
            );
            cells += count;
            records += masks.record_ends.count_ones() as usize;
            if masks.misquoted != 0 {
                misquoted.extend(
                    (0..BLOCK)
                        .filter(|bit| masks.misquoted >> bit & 1 == 1)
                        .map(|bit| offset + bit),
                );
            }
        }
        (cells, records, misquoted)
    }
}

/// Writes `base` plus the position of each of the `count` set bits. It writes whole groups, and so
/// some rubbish after them, because a branch for each bit would cost more.
#[inline(always)]
fn positions<S: Simd>(simd: S, mut mask: u64, count: usize, base: u32, to: &mut [u32]) {
    // Processors with vectors this wide compress in one instruction. On others that is slower.
    if S::u8s::LEN == BLOCK && count <= 16 {
        let bits = u8x64::from_fn(simd, |bit| bit as u8);
        let set: [u8; BLOCK] = bits.compress(mask8x64::from_bitmask(simd, mask)).into();
        to[..16].iter_mut().zip(set).for_each(|(slot, bit)| *slot = base + u32::from(bit));
        return;
    }
    const GROUP: usize = 12;
    let mut write = |group: &mut [u32]| {
        for slot in group {
            *slot = base + mask.trailing_zeros();
            mask &= mask.wrapping_sub(1);
        }
    };
    let (first, rest) = to.split_at_mut(GROUP);
    write(first);
    if count > GROUP {
        rest.as_chunks_mut::<4>().0[..(count - GROUP).div_ceil(4)]
            .iter_mut()
            .for_each(|group| write(group));
    }
}

impl<'a> Table<'a> {
    /// Where a cell starts in the text.
    pub fn offset(&self, cell: usize) -> usize {
        self.starts[cell] as usize
    }

    /// The cells at `offset` in each sound record. `is_last` says whether they end their records.
    pub fn column(&self, offset: usize, is_last: bool) -> Cells<'a> {
        let starts = self.starts.get(offset..).unwrap_or_default();
        Cells { text: self.text, starts, rows: self.rows, quote: self.dialect.quote, is_last }
    }

    fn raw(&self, cell: usize, is_last: bool) -> Text<'a> {
        self.column(0, is_last).raw_at(cell)
    }

    /// What a cell says; `None` if it is empty and not quoted.
    pub fn value(&self, cell: usize, is_last: bool) -> Option<Cow<'a, [u8]>> {
        let (raw, quote) = (self.raw(cell, is_last), self.dialect.quote);
        match raw.bytes() {
            [] => None,
            [first, inner @ .., last] if [*first, *last] == [quote; 2] => {
                Some(undoubled(inner, quote))
            }
            plain => Some(plain.into()),
        }
    }

    /// The cells from `first` to the end of the record, as the file has them.
    pub fn rest_of(&self, first: usize, record_end: usize) -> &'a [u8] {
        let last = record_end - 1;
        &self.text[self.offset(first)..self.offset(last) + self.raw(last, true).len]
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
