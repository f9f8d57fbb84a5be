//! A file's last row of totals. Only a file that seems to have one is read a second time to add up.

use super::split::Splitter;
use super::table::Table;
use super::{Csv, FileChunk};
use crate::error::Result;
use crate::formats::chunks::Lines;
use crate::formats::totals::{self, Amount, Sums};
use crate::formats::{Format, Position, Reader, Source, Visit};

/// The numbers of a record that has only a label such as `Total` and those, each with its column.
pub(super) fn labelled(table: &Table, first: usize, width: usize) -> Option<Vec<(usize, Amount)>> {
    let mut cells = (0..width).filter_map(|column| Some((column, table.value(first + column)?)));
    let (_, label) = cells.find(|(_, text)| !text.trim_ascii().is_empty())?;
    str::from_utf8(&label).ok().filter(|it| totals::is_label(it))?;
    let filled = cells.filter(|(_, text)| !text.trim_ascii().is_empty());
    let numbers: Option<Vec<_>> = filled.map(|(at, text)| Some((at, amount(&text)?))).collect();
    numbers.filter(|it| !it.is_empty())
}

/// Takes the file's totals off a chunk. Returns whether a later chunk may have them. Blocks.
pub(super) fn cut(format: &Csv, chunk: &mut FileChunk, source: &Source) -> Result<bool> {
    if !last_line(chunk.chunk.text()).is_some_and(totals::starts_with_label) {
        return Ok(true);
    }
    let mut splitter = Splitter::default();
    let table = splitter.split(&chunk.chunk, &chunk.file.layout);
    let last = table.rows.last().map(|first| *first as usize);
    let last = last.filter(|last| table.broken.iter().all(|(cells, _)| cells.start < *last));
    let found = last.and_then(|it| Some((it, labelled(&table, it, chunk.file.layout.width)?)));
    let Some((last, numbers)) = found else { return Ok(true) };
    if !source.is_pipe() && add_up(format, source, &numbers)? {
        let offset = table.offset(last);
        let line = Lines::new(chunk).line(offset);
        format.headers.warn_once(totals::skipped(&source.name, line));
        chunk.chunk.truncate(offset, line - chunk.chunk.line);
    }
    Ok(false)
}

/// The last line that has letters or digits, from the first of them.
fn last_line(text: &[u8]) -> Option<&[u8]> {
    let text = &text[..=text.iter().rposition(u8::is_ascii_alphanumeric)?];
    let line = &text[memchr::memrchr2(b'\r', b'\n', text).map_or(0, |end| end + 1)..];
    Some(&line[line.iter().position(u8::is_ascii_alphanumeric)?..])
}

/// Whether the file's first labelled row is its last, and the others add up to `numbers`. Blocks.
fn add_up(format: &Csv, source: &Source, numbers: &[(usize, Amount)]) -> Result<bool> {
    let mut format = format.clone();
    format.headers.keeps_totals = true;
    let mut reader = format.open(source, Position::default(), &Visit::default())?;
    let (mut splitter, mut sums, mut has_ended) = (Splitter::default(), Sums::default(), false);
    while let Some(FileChunk { chunk, file }) = reader.next()? {
        let table = splitter.split(&chunk, &file.layout);
        for first in table.rows.iter().map(|first| *first as usize) {
            if has_ended {
                return Ok(false);
            }
            has_ended = labelled(&table, first, file.layout.width).is_some();
            if !has_ended {
                let columns = numbers.iter().map(|(column, _)| *column);
                sums.add(columns.filter_map(|it| Some((it, amount(&table.value(first + it)?)?))));
            }
        }
    }
    Ok(has_ended && sums.are_in(numbers.iter().copied()))
}

fn amount(text: &[u8]) -> Option<Amount> {
    Amount::parse(str::from_utf8(text).ok()?)
}
