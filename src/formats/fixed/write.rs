//! Batches as lines of a fixed width.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use crate::error::{Error, Result};
use crate::row::format::{self, Cells, Column};

/// Numbers are padded with spaces on the left, and everything else on the right.
#[derive(Clone)]
pub(crate) struct Writer {
    /// The position of each field that is written, and its width.
    pub columns: Vec<(usize, usize)>,
    pub line_end: &'static [u8],
}

impl Writer {
    pub fn header(&self, schema: &Schema) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        for &(position, width) in &self.columns {
            let (name, start) = (schema.field(position).name(), text.len());
            text.extend_from_slice(name.as_bytes());
            pad(&mut text, start, width, false).map_err(|error| error.in_field(name))?;
        }
        text.extend_from_slice(self.line_end);
        Ok(text)
    }

    pub fn rows(&self, batch: &RecordBatch, to: &mut Vec<u8>) -> Result<()> {
        let columns = self.columns.iter().map(|&(position, width)| {
            let field = batch.schema_ref().field(position);
            let column = Column::new(field, batch.column(position))?;
            let is_number = matches!(
                column.cells,
                Cells::Integer(_) | Cells::Number { .. } | Cells::Decimal { .. }
            );
            column.warm();
            Ok((field, column, width, is_number))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            for (field, column, width, is_number) in &columns {
                let start = to.len();
                if !column.is_null(row) {
                    column.write(row, to);
                }
                pad(to, start, *width, *is_number).map_err(|error| error.in_field(field.name()))?;
            }
            to.extend_from_slice(self.line_end);
        }
        Ok(())
    }
}

/// Widens the value that `text` ends with, from `start` on.
#[inline(always)]
fn pad(text: &mut Vec<u8>, start: usize, width: usize, is_on_the_right: bool) -> Result<()> {
    let (value, end) = (&text[start..], text.len());
    let (len, has_line_end) = value.iter().fold((0, false), |(len, found), byte| {
        (len + usize::from(byte & 0xc0 != 0x80), found | matches!(byte, b'\r' | b'\n'))
    });
    if has_line_end || len > width {
        return Err(misfit(value, len, width));
    }
    let spaces = width - len;
    text.resize(end + spaces, b' ');
    if is_on_the_right {
        text.copy_within(start..end, start + spaces);
        text[start..start + spaces].fill(b' ');
    }
    Ok(())
}

#[cold]
fn misfit(value: &[u8], len: usize, width: usize) -> Error {
    let value = format::quoted(&String::from_utf8_lossy(value));
    let error = if len > width {
        Error::new(format!("{value} has {len} characters, but its width is {width}"))
            .help("widen it under `widths`, or shorten it in an earlier step")
    } else {
        Error::new(format!("{value} holds a line end")).help("replace that in an earlier step")
    };
    error.with_code("layout")
}
