//! Batches as JSON lines, or as the items of an array. A value is written as [`Value`](crate::Value) serializes it.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use crate::error::Result;
use crate::formats::encoder::columns_of;
use crate::formats::{Encoder, Written};
use crate::row::format::{self, Cells, Column};

/// One object a row, with every field.
#[derive(Clone)]
pub(crate) struct Writer {
    /// For each field, what goes before its value: `{"id":`, `,"name":` and so on.
    keys: Vec<Vec<u8>>,
}

impl Writer {
    pub fn new(schema: &Schema) -> Self {
        let keys = schema.fields().iter().enumerate().map(|(position, field)| {
            let mut key = vec![if position == 0 { b'{' } else { b',' }];
            string(field.name().as_bytes(), &mut key);
            key.push(b':');
            key
        });
        Self { keys: keys.collect() }
    }

    pub fn rows(&self, batch: &RecordBatch, to: &mut Vec<u8>) -> Result<()> {
        self.objects(batch, b"}\n", to)
    }

    /// Each object ends with `end`.
    fn objects<const N: usize>(
        &self,
        batch: &RecordBatch,
        end: &[u8; N],
        to: &mut Vec<u8>,
    ) -> Result<()> {
        let columns = columns_of(batch)?;
        for row in 0..batch.num_rows() {
            for (key, column) in self.keys.iter().zip(&columns) {
                to.extend_from_slice(key);
                value(column, row, to);
            }
            if columns.is_empty() {
                to.push(b'{');
            }
            to.extend_from_slice(end);
        }
        Ok(())
    }
}

/// One document, with an object on each line.
pub(crate) struct Array(pub Writer);

impl Array {
    pub const HEADER: &[u8] = b"[\n";
}

impl Encoder for Array {
    fn encode(&self, rows: &[RecordBatch], to: &mut Vec<u8>) -> Result<Vec<u8>> {
        rows.iter().try_for_each(|rows| self.0.objects(rows, b"},\n", to))?;
        to.truncate(to.len().saturating_sub(self.separator().len()));
        Ok(Vec::new())
    }

    fn separator(&self) -> &[u8] {
        b",\n"
    }

    fn trailer(&self, written: &Written) -> Result<Vec<u8>> {
        Ok(if written.pieces == 0 { "]\n" } else { "\n]\n" }.into())
    }
}

#[inline]
fn value(column: &Column, row: usize, to: &mut Vec<u8>) {
    match column.cells {
        _ if column.is_null(row) => to.extend_from_slice(b"null"),
        Cells::String(strings) => string(strings.value(row).as_bytes(), to),
        Cells::Integer(values) => format::integer(values[row], to),
        Cells::Number { values, .. } if values[row].is_finite() => {
            format::number(values[row], 1, to);
        }
        Cells::Boolean(values) => format::boolean(values.value(row), to),
        Cells::Timestamp(values) => in_quotes(to, |to| format::timestamp(values[row], b'T', to)),
        _ => in_quotes(to, |to| column.write(row, to)),
    }
}

#[inline]
fn in_quotes(to: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    to.push(b'"');
    write(to);
    to.push(b'"');
}

#[inline]
fn string(text: &[u8], to: &mut Vec<u8>) {
    // With no branch in it, the compiler checks many bytes at once.
    let is_plain = !text.iter().fold(false, |found, byte| found | needs_escape(*byte));
    in_quotes(to, |to| if is_plain { to.extend_from_slice(text) } else { escape(text, to) });
}

#[inline]
fn needs_escape(byte: u8) -> bool {
    (byte < 0x20) | (byte == b'"') | (byte == b'\\')
}

fn escape(mut text: &[u8], to: &mut Vec<u8>) {
    while let Some(next) = text.iter().position(|byte| needs_escape(*byte)) {
        to.extend_from_slice(&text[..next]);
        to.push(b'\\');
        match text[next] {
            byte @ (b'"' | b'\\') => to.push(byte),
            0x08 => to.push(b'b'),
            0x0C => to.push(b'f'),
            b'\n' => to.push(b'n'),
            b'\r' => to.push(b'r'),
            b'\t' => to.push(b't'),
            control => {
                to.extend_from_slice(b"u00");
                format::binary(&[control], to);
            }
        }
        text = &text[next + 1..];
    }
    to.extend_from_slice(text);
}
