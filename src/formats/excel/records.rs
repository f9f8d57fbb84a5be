//! The records of an xls file, and a look at them before calamine gets them.
//!
//! calamine gives each cell a copy of its shared string and spells out each formula, so a small
//! file could fill any memory. Nothing here uses the formulas, and they are taken out.

use std::io::{Cursor, Read, Seek, Write};

use cfb::CompoundFile;

use super::book::{damaged, protected};
use super::limits::{self, MOST_HELD};
use crate::error::Result;

// The types of record.
pub(super) const END: u16 = 0x000a;
pub(super) const FILE_PASS: u16 = 0x002f;
pub(super) const CONTINUE: u16 = 0x003c;
pub(super) const SHEET: u16 = 0x0085;
pub(super) const STRINGS: u16 = 0x00fc;
pub(super) const TEXT: u16 = 0x00fd;
pub(super) const BEGIN: u16 = 0x0809;
/// One that readers pass over.
pub(super) const UNKNOWN: u16 = 0x0fff;
const FORMULA: u16 = 0x0006;
const NAME: u16 = 0x0018;
const ARRAY_FORMULA: u16 = 0x0221;
const SHARED_FORMULA: u16 = 0x04bc;

/// Where the length of a formula's tokens is in its record, after the value.
const TOKENS: usize = 20;

/// A stream of a compound file; `None` if it has none of that name. Blocks.
pub(super) fn stream(
    file: &mut CompoundFile<impl Read + Seek>,
    name: &str,
) -> Result<Option<Vec<u8>>> {
    let Ok(stream) = file.open_stream(name) else { return Ok(None) };
    let mut content = Vec::new();
    if stream.take(MOST_HELD).read_to_end(&mut content).map_err(damaged)? as u64 == MOST_HELD {
        return Err(limits::too_large("it", MOST_HELD));
    }
    Ok(Some(content))
}

/// The xls file that has these records.
pub(super) fn compound_file(records: &[u8]) -> Result<Vec<u8>> {
    let mut file = CompoundFile::create_with_version(cfb::Version::V3, Cursor::new(Vec::new()))?;
    file.create_stream("Workbook")
        .and_then(|mut it| it.write_all(records).and_then(|()| it.flush()))?;
    file.flush()?;
    Ok(file.into_inner().into_inner())
}

/// The type and the length of the record at an offset.
pub(super) fn record(records: &[u8], at: usize) -> Option<(u16, usize)> {
    let [a, b, c, d] = *records.get(at..)?.first_chunk()?;
    Some((u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d]).into()))
}

/// The type and the content of each whole record from an offset on.
fn walk(records: &[u8], mut at: usize) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let (kind, len) = record(records, at)?;
        at += 4 + len;
        Some((kind, records.get(at - len..at)?))
    })
}

/// Where the record that describes the encryption is. It is among the first.
pub(super) fn file_pass(records: &[u8]) -> Option<usize> {
    let starts = std::iter::successors(Some(0), |at| Some(at + 4 + record(records, *at)?.1));
    starts.take(4).find(|at| record(records, *at).is_some_and(|(kind, _)| kind == FILE_PASS))
}

/// An xls file with the same values, unless they would take too much memory. Blocks.
pub(super) fn values_only(file: impl Read + Seek) -> Result<Vec<u8>> {
    let mut file = CompoundFile::open(file).map_err(damaged)?;
    let found = stream(&mut file, "Workbook").transpose();
    let found = found.or_else(|| stream(&mut file, "Book").transpose());
    let mut records = found.ok_or_else(|| damaged("it has no workbook"))??;
    if file_pass(&records).is_some() {
        return Err(protected());
    }
    drop_formulas(&mut records);
    check_size(&records)?;
    compound_file(&records)
}

/// Their values stay.
fn drop_formulas(records: &mut [u8]) {
    let mut at = 0;
    while let Some((kind, len)) = record(records, at) {
        match kind {
            NAME | ARRAY_FORMULA | SHARED_FORMULA => {
                records[at..][..2].copy_from_slice(&UNKNOWN.to_le_bytes());
            }
            FORMULA if len >= TOKENS + 2 => {
                records.get_mut(at + 4 + TOKENS..at + 6 + TOKENS).unwrap_or_default().fill(0);
            }
            _ => {}
        }
        at += 4 + len;
    }
}

/// Sheets say where they start, so several can have the same records, or ones inside another.
fn check_size(records: &[u8]) -> Result<()> {
    let (mut globals, mut starts, mut lengths) =
        (walk(records, 0).peekable(), Vec::new(), Vec::new());
    while let Some((kind, content)) = globals.next().filter(|(kind, _)| *kind != END) {
        if kind == SHEET {
            starts.extend(number::<4>(content));
        } else if kind == STRINGS {
            let more = std::iter::from_fn(|| Some(globals.next_if(|it| it.0 == CONTINUE)?.1));
            let mut strings = Strings { piece: content.get(8..).unwrap_or_default(), more };
            lengths = std::iter::from_fn(|| strings.next_length()).collect();
        }
    }
    let mut size = 0;
    for start in starts {
        // A chart has a beginning and an end of its own.
        let mut depth = 0;
        for (kind, content) in walk(records, start) {
            let string = content.get(6..).and_then(number::<4>).filter(|_| kind == TEXT);
            let string = string.and_then(|it| lengths.get(it)).map_or(0, |it| u64::from(*it));
            size += 4 + content.len() as u64 + string;
            if size > MOST_HELD {
                return Err(limits::too_large("its cells, each with its text,", MOST_HELD));
            }
            let tokens = content.get(TOKENS..).and_then(number::<2>).unwrap_or(0);
            match kind {
                BEGIN => depth += 1,
                END if depth <= 1 => break,
                END => depth -= 1,
                FORMULA if tokens == 0 => {}
                FORMULA | ARRAY_FORMULA | SHARED_FORMULA => {
                    return Err(damaged("a sheet starts inside a record"));
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn number<const N: usize>(bytes: &[u8]) -> Option<usize> {
    Some(bytes.first_chunk::<N>()?.iter().rev().fold(0, |all, byte| all << 8 | usize::from(*byte)))
}

/// The shared strings, which go on from one record to the next.
struct Strings<'a, I> {
    piece: &'a [u8],
    more: I,
}

impl<'a, I: Iterator<Item = &'a [u8]>> Strings<'a, I> {
    /// In characters.
    fn next_length(&mut self) -> Option<u16> {
        if self.piece.is_empty() {
            self.piece = self.more.next()?;
            // calamine takes an empty record for an empty string.
            if self.piece.is_empty() {
                return Some(0);
            }
        }
        let (length, mut flags) = (self.number::<2>()?, self.number::<1>()?);
        let runs = if flags & 8 == 0 { 0 } else { self.number::<2>()? };
        let phonetics = if flags & 4 == 0 { 0 } else { self.number::<4>()? };
        // Each record says anew whether its characters have one byte or two.
        let mut left = length - self.skip(length, 1 + (flags & 1));
        while left > 0 {
            self.piece = self.more.next()?;
            flags = self.number::<1>()?;
            left -= self.skip(left, 1 + (flags & 1));
        }
        left = phonetics.saturating_add(4 * runs);
        left -= self.skip(left, 1);
        while left > 0 {
            self.piece = self.more.next()?;
            left -= self.skip(left, 1);
        }
        Some(length as u16)
    }

    /// Passes over as many of `count` items as this record has, and returns how many that is.
    fn skip(&mut self, count: usize, size: usize) -> usize {
        let count = count.min(self.piece.len() / size);
        self.piece = &self.piece[count * size..];
        count
    }

    fn number<const N: usize>(&mut self) -> Option<usize> {
        number::<N>(self.piece.split_off(..N)?)
    }
}
