//! Splits a chunk into records and cells, and tells the sound records from the others.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask8x64, u8x64};

use super::Layout;
use super::dialect::Simple;
use super::lex::{Flaw, Kind};
use super::rewrite::{MARK, Rewritten};
use super::scan::{BLOCK, Scanner};
use super::table::Table;
use crate::formats::chunks::Chunk;

/// Space that is used again for each chunk.
#[derive(Default)]
pub(super) struct Splitter {
    /// Where each cell starts, and last where the text ends. Longer than need be.
    starts: Vec<u32>,
    rows: Vec<u32>,
    rewritten: Rewritten,
}

struct Counts {
    cells: usize,
    records: usize,
    /// The offset of each line end that is inside quotes.
    quoted_line_ends: Vec<usize>,
}

impl Splitter {
    pub fn split<'a>(&'a mut self, chunk: &'a Chunk, layout: &Layout) -> Table<'a> {
        let source = chunk.text();
        let is_utf8 = simdutf8::basic::from_utf8(source).is_ok();
        let scanned =
            layout.dialect.simple().and_then(|it| Some((it, self.scan(source, it, layout)?)));
        let Self { starts, rows, rewritten } = self;
        rows.clear();
        let table = |text, quote, starts, origins| {
            let (broken, blank, has_empty) = (Vec::new(), Vec::new(), layout.lenient.is_none());
            Table { text, quote, starts, source, origins, rows: &[], broken, blank, has_empty }
        };
        if let Some((simple, counts)) = scanned {
            let (starts, width) = (&starts[..=counts.cells], layout.width);
            let mut table = table(chunk.padded(), simple.quote.unwrap_or(MARK), starts, starts);
            let is_row = |first: usize| {
                let record = &source[starts[first] as usize..starts[first + width] as usize];
                let may_be_blank = record[0] <= b' ' || record[0] == simple.delimiter;
                record.ends_with(b"\n") && !(may_be_blank && layout.dialect.is_blank(record))
            };
            if is_utf8
                && counts.cells == counts.records * width
                && (0..counts.cells).step_by(width).all(is_row)
            {
                rows.extend((0..counts.records as u32).map(|record| record * width as u32));
                return Table { rows, ..table };
            }
            // Only rewriting can add cells, or mend them.
            let is_whole = |record: Range<usize>| {
                record.len() >= width || !layout.keeps_blank_rows && table.raw(record).is_empty()
            };
            if layout.lenient.is_none() || is_utf8 && records(source, starts).all(is_whole) {
                for record in records(source, starts) {
                    sort(&mut table, rows, record, Kind::Plain, layout, is_utf8);
                }
                return Table { rows, ..table };
            }
        }
        rewritten.fill(source, layout);
        let Rewritten { text, starts, origins, records } = &*rewritten;
        let mut table = table(text, MARK, starts, origins);
        for (record, kind) in records {
            sort(&mut table, rows, record.clone(), *kind, layout, is_utf8);
        }
        Table { rows, ..table }
    }

    /// Fills `starts`, unless the text takes a lexer.
    fn scan(&mut self, text: &[u8], simple: Simple, layout: &Layout) -> Option<Counts> {
        let counts = dispatch!(Level::new(), simd => self.find_cells(simd, text, simple))?;
        let starts = &self.starts[..=counts.cells];
        let is_in_doubt = match layout.dialect.multiline {
            Some(is_multiline) => !is_multiline && !counts.quoted_line_ends.is_empty(),
            None => {
                records_at(text, starts, &counts.quoted_line_ends).any(|it| layout.runs_away(it))
            }
        };
        (!is_in_doubt && text.ends_with(b"\n")).then_some(counts)
    }

    #[inline(always)]
    fn find_cells(&mut self, simd: impl Simd, text: &[u8], simple: Simple) -> Option<Counts> {
        if self.starts.len() < text.len() + 2 * BLOCK {
            self.starts = vec![0; (text.len() + 2 * BLOCK).next_power_of_two()];
        }
        let (mut cells, mut records, mut odd, mut quoted_line_ends) = (0, 0, 0, Vec::new());
        let (mut scanner, starts) = (Scanner::new(simple), &mut self.starts[1..]);
        let (blocks, tail) = text.as_chunks::<BLOCK>();
        for index in 0..=blocks.len() {
            let masks = match blocks.get(index) {
                Some(block) => scanner.block(simd, block),
                None => scanner.tail(simd, tail),
            };
            odd |= masks.odd;
            let (count, base) = (masks.separators.count_ones() as usize, index * BLOCK + 1);
            positions(simd, masks.separators, count, base as u32, &mut starts[cells..][..BLOCK]);
            cells += count;
            records += masks.record_ends.count_ones() as usize;
            if masks.line_ends != masks.record_ends {
                note_bits(
                    masks.line_ends ^ masks.record_ends,
                    index * BLOCK,
                    &mut quoted_line_ends,
                );
            }
        }
        (odd == 0 && !scanner.is_inside_quotes()).then_some(Counts {
            cells,
            records,
            quoted_line_ends,
        })
    }
}

/// The cells of each record of a text that has been scanned.
fn records(text: &[u8], starts: &[u32]) -> impl Iterator<Item = Range<usize>> {
    let ends = (1..starts.len()).filter(|cell| text[starts[*cell] as usize - 1] == b'\n');
    ends.scan(0, |first, end| Some(std::mem::replace(first, end)..end))
}

/// The text of each record that holds one of the `offsets`, which are in order.
fn records_at<'a>(
    text: &'a [u8],
    starts: &[u32],
    offsets: &[usize],
) -> impl Iterator<Item = &'a [u8]> {
    let starts_record = move |start: &&u32| **start == 0 || text[**start as usize - 1] == b'\n';
    let mut end = 0;
    offsets.iter().filter_map(move |offset| {
        let offset = Some(*offset).filter(|offset| *offset >= end)?;
        let (before, after) = starts.split_at(starts.partition_point(|it| *it as usize <= offset));
        end = *after.iter().find(starts_record)? as usize;
        Some(&text[*before.iter().rfind(starts_record)? as usize..end])
    })
}

#[cold]
#[inline(never)]
fn note_bits(mut mask: u64, base: usize, to: &mut Vec<usize>) {
    while mask != 0 {
        to.push(base + mask.trailing_zeros() as usize);
        mask &= mask - 1;
    }
}

/// Adds a record to the sound, the broken or the blank ones. In a file of one column, a blank line
/// is sound.
#[inline(always)]
fn sort(
    table: &mut Table,
    rows: &mut Vec<u32>,
    record: Range<usize>,
    kind: Kind,
    layout: &Layout,
    is_utf8: bool,
) {
    let text = table.raw(record.clone());
    if layout.lenient.is_some() {
        let is_row = kind != Kind::Comment && (layout.keeps_blank_rows || !text.is_empty());
        return rows.extend(is_row.then_some(record.start as u32));
    }
    let is_empty = |cell| table.value(cell).is_none_or(|text| text.trim_ascii().is_empty());
    let fits = layout.fits(record.len()) && (record.start + layout.width..record.end).all(is_empty);
    let is_kept = fits && (layout.width == 1 || layout.keeps_blank_rows);
    match kind {
        Kind::Comment => {}
        _ if !is_utf8 && simdutf8::basic::from_utf8(text).is_err() => {
            table.broken.push((record, Flaw::NotUtf8));
        }
        Kind::Flawed(flaw) => table.broken.push((record, flaw)),
        _ if !is_kept && layout.dialect.is_blank(text) => {
            table.blank.extend((record.len() > 1).then_some(record.start));
        }
        _ if fits => rows.push(record.start as u32),
        _ => table.broken.push((record, Flaw::Width)),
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
