//! Batches as delimited text.

use std::sync::{Arc, Once};

use arrow::array::{ByteView, MAX_INLINE_VIEW_LEN, RecordBatch, StringViewArray};
use arrow::datatypes::Schema;
use wide::u8x16;

use super::dialect::{DELIMITERS, Dialect, Simple, after};
use crate::error::{Error, Result};
use crate::formats::encoder::columns_of;
use crate::row::format::{self, Cells, Column, append_first};

/// A spreadsheet takes text that starts with one of these for a formula.
const FORMULA_STARTS: &[u8] = b"=+-@\t\r";

/// Null is nothing, and an empty string is `""`. Values are quoted only where they need to be.
#[derive(Clone)]
pub(crate) struct Writer {
    dialect: Dialect,
    /// For each byte, whether a symbol or a line end starts with it.
    is_special: [bool; 256],
    pub crlf: bool,
    pub escapes_formulas: bool,
    pub quotes_all: bool,
    /// Whether a row of null strings starts with `""`, so that a reader does not skip it.
    pub marks_blank_rows: bool,
    warning: Arc<Once>,
}

impl Writer {
    pub fn new(dialect: Dialect) -> Self {
        let symbols = [&dialect.delimiter, &dialect.quote, &dialect.escape, "\r", "\n"];
        let starts = |byte| symbols.iter().any(|it| it.bytes().next() == Some(byte as u8));
        let is_special = std::array::from_fn(starts);
        let [crlf, escapes_formulas, quotes_all, marks_blank_rows] = [false; 4];
        let warning = Arc::new(Once::new());
        Self { dialect, is_special, crlf, escapes_formulas, quotes_all, marks_blank_rows, warning }
    }

    pub fn header(&self, schema: &Schema) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        for (position, field) in schema.fields().iter().enumerate() {
            text.extend(self.dialect.delimiter.bytes().filter(|_| position > 0));
            let name = field.name().as_bytes();
            self.string(name, has_delimiter(name), &mut text)
                .map_err(|it| it.in_field(field.name()))?;
        }
        self.end_line(&mut text);
        Ok(text)
    }

    pub fn rows(&self, batch: &RecordBatch, to: &mut Vec<u8>) -> Result<()> {
        let (schema, columns) = (batch.schema_ref(), columns_of(batch)?);
        columns.iter().for_each(Column::warm);
        let is_lone = columns.len() == 1;
        let is_lone_string = is_lone && matches!(columns[0].cells, Cells::String(_));
        let simple = match self.dialect.simple() {
            _ if self.quotes_all || self.escapes_formulas || is_lone_string => None,
            // Numbers and dates are written unseen, so they must be free of both.
            Some(Simple { delimiter, quote: Some(quote) }) => {
                Some([delimiter, quote]).filter(|it| {
                    !it.iter().any(|it| it.is_ascii_alphanumeric() || b" +-.:".contains(it))
                })
            }
            _ => None,
        };
        let mut value = Vec::new();
        for row in 0..batch.num_rows() {
            let start = to.len();
            match simple {
                Some(symbols) => self.simple_row(&columns, row, symbols, &mut value, to)?,
                None => self.row(schema, &columns, row, false, &mut value, to)?,
            }
            // A reader would pass over a row of only delimiters and spaces.
            if !is_lone && self.dialect.is_blank(&to[start..]) {
                to.truncate(start);
                self.row(schema, &columns, row, true, &mut value, to)?;
            }
            self.end_line(to);
        }
        Ok(())
    }

    #[inline(always)]
    fn simple_row(
        &self,
        columns: &[Column],
        row: usize,
        symbols: [u8; 2],
        value: &mut Vec<u8>,
        to: &mut Vec<u8>,
    ) -> Result<()> {
        for column in columns {
            match column.cells {
                _ if column.is_null(row) => {}
                Cells::String(strings) if append_if_plain(strings, row, symbols, to) => {}
                Cells::String(strings) => self.text(strings.value(row).as_bytes(), false, to)?,
                _ if column.is_masked() => self.value(column, row, value, to)?,
                _ => column.write(row, to),
            }
            to.push(symbols[0]);
        }
        to.truncate(to.len() - columns.len().min(1));
        Ok(())
    }

    /// A row of any dialect. One that `is_blank` gets quotes, where they change least.
    #[inline(never)]
    fn row(
        &self,
        schema: &Schema,
        columns: &[Column],
        row: usize,
        is_blank: bool,
        value: &mut Vec<u8>,
        to: &mut Vec<u8>,
    ) -> Result<()> {
        let is_null = is_blank && columns.iter().all(|column| column.is_null(row));
        let marked = if is_null { self.marked_null(columns) } else { None };
        for (position, column) in columns.iter().enumerate() {
            to.extend(self.dialect.delimiter.bytes().filter(|_| position > 0));
            let written = match column.cells {
                _ if marked == Some(position) => self.text(b"", true, to),
                _ if column.is_null(row) => {
                    to.extend(self.dialect.nulls.iter().flat_map(|null| null.bytes()));
                    Ok(())
                }
                Cells::String(strings) => {
                    let text = strings.value(row).as_bytes();
                    self.string(text, is_blank || columns.len() == 1 && has_delimiter(text), to)
                }
                _ => self.value(column, row, value, to),
            };
            written.map_err(|error| error.in_field(schema.field(position).name()))?;
        }
        Ok(())
    }

    /// Which value of a row of nulls to write as `""`: if possible, one that still reads as null.
    fn marked_null(&self, columns: &[Column]) -> Option<usize> {
        let is_string = |it: &Column| matches!(it.cells, Cells::String(_));
        let is_typed =
            |it: &Column| !is_string(it) && !matches!(it.cells, Cells::Binary(_) | Cells::Null);
        let other = || columns.iter().position(|it| !is_string(it));
        let marked = columns.iter().position(is_typed).or_else(other);
        if marked.is_some() || !self.marks_blank_rows || columns.is_empty() {
            return marked;
        }
        self.warning.call_once(|| {
            tracing::warn!(
                "a row of only nulls would look blank, so its first value is written as an empty \
                 string; `null_text` keeps the two apart"
            );
        });
        Some(0)
    }

    /// A value that is no string, by way of the space `value`.
    fn value(
        &self,
        column: &Column,
        row: usize,
        value: &mut Vec<u8>,
        to: &mut Vec<u8>,
    ) -> Result<()> {
        value.clear();
        column.write(row, value);
        self.text(value, self.quotes_all, to)
    }

    fn string(&self, text: &[u8], is_quoted: bool, to: &mut Vec<u8>) -> Result<()> {
        if self.escapes_formulas && text.first().is_some_and(|first| FORMULA_STARTS.contains(first))
        {
            return self.text(&[b"'", text].concat(), true, to);
        }
        self.text(text, is_quoted || self.quotes_all, to)
    }

    /// A value, in quotes if it `is_quoted` or needs them, and the dialect has any.
    fn text(&self, text: &[u8], is_quoted: bool, to: &mut Vec<u8>) -> Result<()> {
        let Dialect { quote, escape, .. } = &self.dialect;
        let may_have_symbol =
            text.iter().fold(false, |found, byte| found | self.is_special[usize::from(*byte)]);
        let symbols = [quote, escape, self.dialect.delimiter_start(), "\r", "\n"];
        let has_symbol = may_have_symbol && self.find(text, &symbols).next().is_some();
        let is_null = self.dialect.is_null(text);
        if !(is_quoted || has_symbol || is_null || text.is_empty()) {
            to.extend_from_slice(text);
            return Ok(());
        }
        let mark = if escape.is_empty() { quote } else { escape };
        if quote.is_empty() && (has_symbol && mark.is_empty() || is_null && !has_symbol) {
            let text = format::quoted(&String::from_utf8_lossy(text));
            let error = Error::new(format!("{text} would be misread without quotes"));
            return Err(error.with_code("layout").help("set `quote` or `escape`"));
        }
        to.extend_from_slice(quote.as_bytes());
        // Inside quotes only they and the escape character count, and most values have neither.
        let marked: &[&str] = match (quote.bytes().next(), mark.bytes().next()) {
            (Some(quote), Some(mark)) if memchr::memchr2(quote, mark, text).is_none() => &[],
            (Some(_), _) => &symbols[..2],
            (None, _) => &symbols,
        };
        let mut start = 0;
        for at in self.find(if marked.is_empty() { &[] } else { text }, marked) {
            to.extend_from_slice(&text[std::mem::replace(&mut start, at)..at]);
            to.extend_from_slice(mark.as_bytes());
        }
        to.extend_from_slice(&text[start..]);
        to.extend_from_slice(quote.as_bytes());
        Ok(())
    }

    /// Where `text` has one of `symbols`.
    fn find(&self, text: &[u8], symbols: &[&str]) -> impl Iterator<Item = usize> {
        let special = (0..text.len()).filter(|at| self.is_special[usize::from(text[*at])]);
        special.filter(|at| symbols.iter().any(|symbol| after(&text[*at..], symbol).is_some()))
    }

    #[inline(always)]
    fn end_line(&self, to: &mut Vec<u8>) {
        if self.crlf {
            to.push(b'\r');
        }
        to.push(b'\n');
    }
}

/// A reader finds the delimiter from the header, or from the rows if that has none. So there no
/// text may seem to hold one.
fn has_delimiter(text: &[u8]) -> bool {
    text.iter().any(|byte| DELIMITERS.iter().any(|it| it.as_bytes()[0] == *byte))
}

/// Checks and copies a string a whole vector at a time, if it needs no quotes.
#[inline(always)]
pub(in crate::formats) fn append_if_plain(
    strings: &StringViewArray,
    row: usize,
    symbols: [u8; 2],
    to: &mut Vec<u8>,
) -> bool {
    let view = strings.views()[row];
    let len = view as u32 as usize;
    if len <= MAX_INLINE_VIEW_LEN as usize {
        let bytes = (view >> 32).to_le_bytes();
        if len > 0 && specials(&bytes, symbols) == 0 {
            append_first(&bytes, len, to);
            return true;
        }
    } else if let ByteView { buffer_index, offset, length: ..=32, .. } = view.into()
        && let Some(bytes) =
            strings.data_buffers()[buffer_index as usize][offset as usize..].first_chunk::<32>()
        && let [low, high] = bytes.as_chunks().0
        && (specials(low, symbols) | specials(high, symbols) << 16) << (32 - len) == 0
    {
        append_first(bytes, len, to);
        return true;
    } else if len > 32 {
        return append_long_if_plain(strings.value(row).as_bytes(), symbols, to);
    }
    false
}

#[inline(never)]
fn append_long_if_plain(text: &[u8], symbols: [u8; 2], to: &mut Vec<u8>) -> bool {
    let mut blocks = text.as_chunks().0.iter().chain(text.last_chunk());
    let is_plain = blocks.all(|block| specials(block, symbols) == 0);
    to.extend_from_slice(if is_plain { text } else { &[] });
    is_plain
}

/// A bit for each byte that calls for quotes.
#[inline(always)]
fn specials(bytes: &[u8; 16], [delimiter, quote]: [u8; 2]) -> u32 {
    let is = |byte| u8x16::from_array(*bytes).simd_eq(u8x16::splat(byte));
    (is(delimiter) | is(quote) | is(b'\r') | is(b'\n')).to_bitmask()
}
