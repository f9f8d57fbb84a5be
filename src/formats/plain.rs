//! Batches as lines of text, in which nothing is quoted or escaped unless that is asked for.

use arrow::array::{RecordBatch, StringViewArray};
use memchr::{memchr, memmem};
use schemars::JsonSchema;
use serde::Deserialize;

use super::csv::append_if_plain;
use super::encoder::columns_of;
use crate::error::Result;
use crate::row::format::{Cells, Column};

/// When a value is put in quotes. An empty one never is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Quoting {
    /// If it holds the separator or the quote.
    #[default]
    Needed,
    /// Whatever it holds.
    Always,
    /// Not at all.
    Never,
}

#[derive(Debug)]
pub(crate) struct Writer {
    pub separator: String,
    pub quote: String,
    pub line_end: String,
    pub between: String,

    pub styles: Vec<Style>,
}

/// How one column is written.
#[derive(Debug)]
pub(crate) struct Style {
    pub quoting: Quoting,
    pub null: String,
    /// In characters.
    pub width: Option<usize>,
}

impl Writer {
    pub fn rows(&self, batch: &RecordBatch, to: &mut Vec<u8>) -> Result<()> {
        let columns = columns_of(batch)?;
        columns.iter().for_each(Column::warm);
        // A value without these bytes needs no closer look.
        let starts = [&self.separator, &self.quote].map(|it| it.bytes().next().unwrap_or(b'\n'));
        for row in 0..batch.num_rows() {
            if row > 0 {
                append(&self.between, to);
            }
            for (position, (column, style)) in columns.iter().zip(&self.styles).enumerate() {
                if position > 0 {
                    append(&self.separator, to);
                }
                let start = to.len();
                match column.cells {
                    _ if column.is_null(row) => append(&style.null, to),
                    Cells::String(strings)
                        if style.width.is_none()
                            && self.append_plain(strings, row, style.quoting, starts, to) =>
                    {
                        continue;
                    }
                    Cells::Binary(bytes) => to.extend_from_slice(bytes.value(row)),
                    _ => {
                        column.write(row, to);
                        style.width.inspect(|width| fit(to, start, *width));
                    }
                }
                let may_need = || to[start..].iter().any(|byte| starts.contains(byte));
                if style.quoting == Quoting::Always
                    || style.quoting == Quoting::Needed && may_need()
                {
                    self.enclose(to, start, style.quoting);
                }
            }
            append(&self.line_end, to);
        }
        Ok(())
    }

    /// Appends a string with any quotes around it, if it has none inside.
    #[inline(always)]
    fn append_plain(
        &self,
        strings: &StringViewArray,
        row: usize,
        quoting: Quoting,
        starts: [u8; 2],
        to: &mut Vec<u8>,
    ) -> bool {
        if quoting != Quoting::Always {
            return append_if_plain(strings, row, starts, to);
        }
        let start = to.len();
        append(&self.quote, to);
        let is_plain = append_if_plain(strings, row, [starts[1]; 2], to);
        if is_plain {
            append(&self.quote, to)
        } else {
            to.truncate(start)
        }
        is_plain
    }

    /// Quotes the value that starts at `start`, if it is to be.
    fn enclose(&self, to: &mut Vec<u8>, start: usize, quoting: Quoting) {
        let (value, quote) = (&to[start..], self.quote.as_bytes());
        let has = |symbol: &[u8]| match symbol {
            [] => false,
            [only] => memchr(*only, value).is_some(),
            _ => memmem::find(value, symbol).is_some(),
        };
        if quote.is_empty() || value.is_empty() {
            return;
        }
        if has(quote) {
            let value = to.split_off(start);
            let mut from = 0;
            for at in memmem::find_iter(&value, quote) {
                to.extend_from_slice(&value[std::mem::replace(&mut from, at)..at]);
                to.extend_from_slice(quote);
            }
            to.extend_from_slice(&value[from..]);
        } else if quoting == Quoting::Needed && !has(self.separator.as_bytes()) {
            return;
        }
        quote.iter().rev().for_each(|byte| to.insert(start, *byte));
        append(&self.quote, to);
    }
}

#[inline(always)]
fn append(text: &str, to: &mut Vec<u8>) {
    match text.as_bytes() {
        [] => {}
        [only] => to.push(*only),
        bytes => to.extend_from_slice(bytes),
    }
}

/// Cuts the text that starts at `start` to `width` characters, or adds spaces to it.
fn fit(to: &mut Vec<u8>, start: usize, width: usize) {
    let mut starts = (start..to.len()).filter(|at| to[*at] as i8 >= -0x40);
    let count = starts.by_ref().take(width).count();
    let end = starts.next().unwrap_or(to.len() + width - count);
    to.resize(end, b' ');
}
