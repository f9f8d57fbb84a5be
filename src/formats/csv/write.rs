//! Batches as delimited text.

use arrow::array::{ByteView, MAX_INLINE_VIEW_LEN, RecordBatch, StringViewArray};
use arrow::datatypes::Schema;
use wide::u8x16;

use crate::error::Result;
use crate::row::format::{Cells, Column, append_first};

/// A spreadsheet takes text that starts with one of these for a formula.
const FORMULA_STARTS: &[u8] = b"=+-@\t\r";

/// Null is nothing, and an empty string is `""`. Values are quoted only where they need to be.
#[derive(Clone)]
pub(crate) struct Writer {
    delimiter: u8,
    line_end: &'static [u8],
    escapes_formulas: bool,
    /// For each byte, whether a value that holds it must be quoted.
    is_special: [bool; 256],
}

impl Writer {
    pub fn new(delimiter: u8, line_end: &'static [u8], escapes_formulas: bool) -> Self {
        let is_special =
            std::array::from_fn(|byte| [delimiter, b'"', b'\r', b'\n'].contains(&(byte as u8)));
        Self { delimiter, line_end, escapes_formulas, is_special }
    }

    pub fn header(&self, schema: &Schema) -> Vec<u8> {
        // A reader finds the delimiter from this line, so no name may seem to hold one.
        let mut careful = self.clone();
        b",;\t|".iter().for_each(|byte| careful.is_special[usize::from(*byte)] = true);
        let mut text = Vec::new();
        for field in schema.fields() {
            careful.text(field.name().as_bytes(), &mut text);
            text.push(self.delimiter);
        }
        text.pop();
        text.extend_from_slice(self.line_end);
        text
    }

    pub fn rows(&self, batch: &RecordBatch, to: &mut Vec<u8>) -> Result<()> {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let columns =
            columns.map(|(field, array)| Column::new(field, array)).collect::<Result<Vec<_>>>()?;
        let values_may_hold_delimiter = b" +-.:".contains(&self.delimiter);
        columns.iter().for_each(Column::warm);
        for row in 0..batch.num_rows() {
            for column in &columns {
                match column.cells {
                    _ if column.is_null(row) => {}
                    Cells::String(strings) => self.string(strings, row, to),
                    _ if values_may_hold_delimiter | column.is_masked() => {
                        self.checked_value(column, row, to)
                    }
                    _ => column.write(row, to),
                }
                to.push(self.delimiter);
            }
            to.pop();
            match self.line_end {
                &[end] => to.push(end),
                ends => to.extend_from_slice(ends),
            }
        }
        Ok(())
    }

    /// Short strings are checked and copied a whole vector at a time.
    #[inline(always)]
    fn string(&self, strings: &StringViewArray, row: usize, to: &mut Vec<u8>) {
        let view = strings.views()[row];
        let len = view as u32 as usize;
        if len <= MAX_INLINE_VIEW_LEN as usize {
            let bytes = (view >> 32).to_le_bytes();
            if len > 0 && self.specials(&bytes) == 0 && !self.escapes_formulas {
                return append_first(&bytes, len, to);
            }
        } else if let ByteView { buffer_index, offset, length: ..=32, .. } = view.into()
            && let Some(bytes) =
                strings.data_buffers()[buffer_index as usize][offset as usize..].first_chunk::<32>()
            && let [low, high] = bytes.as_chunks().0
            && (self.specials(low) | self.specials(high) << 16) << (32 - len) == 0
            && !self.escapes_formulas
        {
            return append_first(bytes, len, to);
        }
        self.text(strings.value(row).as_bytes(), to);
    }

    /// A bit for each byte that calls for quotes.
    #[inline(always)]
    fn specials(&self, bytes: &[u8; 16]) -> u32 {
        let is = |byte| u8x16::from_array(*bytes).simd_eq(u8x16::splat(byte));
        (is(self.delimiter) | is(b'"') | is(b'\r') | is(b'\n')).to_bitmask()
    }

    fn text(&self, text: &[u8], to: &mut Vec<u8>) {
        if self.escapes_formulas && text.first().is_some_and(|first| FORMULA_STARTS.contains(first))
        {
            quote(&[b"'", text].concat(), to);
        } else if text
            .iter()
            .fold(text.is_empty(), |found, byte| found | self.is_special[usize::from(*byte)])
        {
            quote(text, to);
        } else {
            to.extend_from_slice(text);
        }
    }

    #[inline(never)]
    fn checked_value(&self, column: &Column, row: usize, to: &mut Vec<u8>) {
        let start = to.len();
        column.write(row, to);
        if !to[start..].iter().any(|byte| self.is_special[usize::from(*byte)]) {
            return;
        }
        if to[start..].contains(&b'"') {
            return quote(&to.split_off(start), to);
        }
        to.insert(start, b'"');
        to.push(b'"');
    }
}

fn quote(text: &[u8], to: &mut Vec<u8>) {
    to.push(b'"');
    let mut start = 0;
    for quote in memchr::memchr_iter(b'"', text) {
        // The next part starts at the same quote, which doubles it.
        to.extend_from_slice(&text[start..=quote]);
        start = quote;
    }
    to.extend_from_slice(&text[start..]);
    to.push(b'"');
}
