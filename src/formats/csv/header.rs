//! The start of a file: its dialect and the names of its columns.

use std::collections::HashSet;

use super::split::{Flaw, Splitter};
use super::{Dialect, Options, parse};
use crate::error::{Error, Result};
use crate::formats::chunks::{Chunk, Chunker};

const DELIMITERS: [u8; 4] = *b",;\t|";
const MOST_COLUMNS: usize = 16_384;

/// Looks at the first line that is not blank, and passes over what comes before it. `None` if
/// that line is still being written.
pub(super) fn dialect(chunker: &mut Chunker, options: &Options) -> Result<Option<Dialect>> {
    let quote = options.quote;
    let mut delimiter = options.delimiter;
    loop {
        // One byte after a `\r` tells whether it stands alone.
        let is_enough =
            |text: &[u8]| line_end(text, quote).is_some_and(|end| text[end..] != *b"\r");
        let Some(text) = chunker.peek(is_enough)? else { return Ok(None) };
        let (line, rest) = text.split_at(line_end(text, quote).unwrap_or(text.len()));
        let (end_len, line_end) = match rest {
            [b'\r', b'\n', ..] => (2, b'\n'),
            [end, ..] => (1, *end),
            [] => (0, b'\n'),
        };
        match line.trim_ascii_start() {
            // Excel's way of naming the delimiter.
            &[b's', b'e', b'p', b'=', named] if named.is_ascii() && named != quote => {
                delimiter = delimiter.or(Some(named))
            }
            [] if end_len > 0 && options.has_header => {}
            _ => {
                let delimiter = delimiter.map_or_else(|| most_frequent(line, quote), Ok)?;
                return Ok(Some(Dialect { delimiter, quote, line_end }));
            }
        }
        let len = line.len() + end_len;
        chunker.skip(len, 1);
    }
}

/// The bytes that are outside quotes, with their positions, before the delimiter is known.
fn unquoted(text: &[u8], quote: u8) -> impl Iterator<Item = (usize, u8)> {
    let (mut is_inside, mut before) = (false, b',');
    text.iter().copied().enumerate().filter(move |&(_, byte)| {
        let may_open = before == quote || DELIMITERS.contains(&before);
        is_inside ^= byte == quote && (is_inside || may_open);
        before = byte;
        !is_inside
    })
}

fn line_end(text: &[u8], quote: u8) -> Option<usize> {
    memchr::memchr2(b'\r', b'\n', text)?;
    unquoted(text, quote).find(|(_, byte)| matches!(byte, b'\r' | b'\n')).map(|(at, _)| at)
}

fn most_frequent(line: &[u8], quote: u8) -> Result<u8> {
    let mut counts =
        DELIMITERS.map(|it| (unquoted(line, quote).filter(|(_, byte)| *byte == it).count(), it));
    counts.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
    match counts {
        [(most, first), (next, second), ..] if most == next && most > 0 => {
            let (first, second) = (char::from(first), char::from(second));
            Err(Error::new(format!("the delimiter could be {first:?} or {second:?}"))
                .help("set `delimiter`"))
        }
        [(_, delimiter), ..] => Ok(delimiter),
    }
}

pub(super) fn numbered(columns: usize) -> Vec<String> {
    (1..=columns).map(|number| format!("field_{number}")).collect()
}

/// The names of the columns. A header is taken off the chunk; without one, they are numbered.
pub(super) fn names(chunk: &mut Chunk, dialect: Dialect, has_header: bool) -> Result<Vec<String>> {
    let mut splitter = Splitter::default();
    // No record is allowed this width, so each is listed with its cells.
    let table = splitter.split(chunk, dialect, MOST_COLUMNS + 1);
    let first = table.broken.first().filter(|(cells, _)| cells.start == 0);
    let (cells, flaw) = first.cloned().unwrap_or((0..1, Flaw::Width));
    if cells.len() > MOST_COLUMNS || table.rows.first() == Some(&0) {
        return Err(Error::new(format!("the file has more than {MOST_COLUMNS} columns")));
    }
    if !has_header {
        return Ok(numbered(cells.len()));
    }
    if flaw != Flaw::Width {
        return Err(parse::explain(flaw, 0, 0));
    }
    let text = |cell| table.value(cell, cell + 1 == cells.end).unwrap_or_default();
    if cells.clone().any(|cell| text(cell).contains(&0)) {
        return Err(Error::new("the header holds zero bytes, so it is not UTF-8 text")
            .help("if the file is UTF-16, set `encoding` to utf-16le or utf-16be"));
    }
    if cells.len() > 2 && cells.clone().skip(1).all(|cell| text(cell).trim_ascii().is_empty()) {
        return Err(Error::new(
            "the first line is a title or is empty, and does not name the columns",
        )
        .help("remove the lines above the header, or set `header: false`"));
    }
    let mut taken = HashSet::new();
    let names = cells.clone().map(|cell| {
        let mut name = match String::from_utf8_lossy(&text(cell)).trim() {
            "" => format!("field_{}", cell + 1),
            name => name.to_owned(),
        };
        while !taken.insert(name.clone()) {
            name = format!("{name}_{}", cell + 1);
        }
        name
    });
    let (names, len) = (names.collect(), table.offset(cells.end));
    chunk.skip(len, memchr::memchr_iter(dialect.line_end, &chunk.text()[..len]).count() as u64);
    Ok(names)
}
