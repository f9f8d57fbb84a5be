//! Rows as `COPY` takes them: in binary, which spares the server the parsing, or else as text.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use bytes::Bytes;

use super::values::{EPOCH_DAYS, EPOCH_MICROS, FLOAT4, INT2, INT4, NEGATIVE, NUMERIC, is_native};
use crate::database::Column;
use crate::error::Result;
use crate::row::batch;
use crate::row::format::{self, Cells};

pub(super) const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub(super) const TRAILER: &[u8] = &[0xff; 2];

pub(super) fn is_binary(columns: &[Column], rows: &RecordBatch) -> bool {
    columns.iter().zip(rows.columns()).all(|(column, values)| {
        is_native(column.native)
            && (column.native != NUMERIC || *values.data_type() != DataType::Utf8View)
    })
}

pub(super) fn encode(columns: &[Column], rows: &RecordBatch) -> Result<Bytes> {
    let fields = rows.schema_ref().fields().iter().zip(rows.columns());
    let cells = fields.map(|(field, array)| format::Column::new(field, array));
    let cells = cells.collect::<Result<Vec<_>>>()?;
    let mut to = Vec::with_capacity(batch::size(rows) + rows.num_rows() * (2 + 4 * cells.len()));
    if is_binary(columns, rows) {
        for row in 0..rows.num_rows() {
            to.extend_from_slice(&(cells.len() as i16).to_be_bytes());
            cells
                .iter()
                .zip(columns)
                .for_each(|(it, column)| binary(it, column.native, row, &mut to));
        }
    } else {
        for row in 0..rows.num_rows() {
            for column in &cells {
                text(column, row, &mut to);
                to.push(b'\t');
            }
            to.pop();
            to.push(b'\n');
        }
    }
    Ok(to.into())
}

/// The value fits the column, so nothing is lost by a cast.
#[inline(always)]
fn binary(column: &format::Column, native: u32, row: usize, to: &mut Vec<u8>) {
    match (&column.cells, native) {
        _ if column.is_null(row) => to.extend_from_slice(&[0xff; 4]),
        (Cells::String(texts), _) => put(texts.value(row).as_bytes(), to),
        (Cells::Integer(values), INT2) => put(&(values[row] as i16).to_be_bytes(), to),
        (Cells::Integer(values), INT4) => put(&(values[row] as i32).to_be_bytes(), to),
        (Cells::Integer(values), NUMERIC) => numeric(values[row].into(), 0, to),
        (Cells::Integer(values), _) => put(&values[row].to_be_bytes(), to),
        (Cells::Number { values, .. }, FLOAT4) => put(&(values[row] as f32).to_be_bytes(), to),
        (Cells::Number { values, .. }, _) => put(&values[row].to_be_bytes(), to),
        (Cells::Decimal { values, scale }, _) => numeric(values[row], *scale, to),
        (Cells::Boolean(values), _) => put(&[values.value(row).into()], to),
        (Cells::Date(values), _) => put(&values[row].saturating_sub(EPOCH_DAYS).to_be_bytes(), to),
        (Cells::Timestamp(values), _) => {
            put(&values[row].saturating_sub(EPOCH_MICROS).to_be_bytes(), to)
        }
        (Cells::Binary(values), _) => put(values.value(row), to),
        (Cells::Null, _) => {}
    }
}

#[inline(always)]
fn put(bytes: &[u8], to: &mut Vec<u8>) {
    to.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
    to.extend_from_slice(bytes);
}

/// Digits to the base 10,000, lined up at the point. The server drops the zeros at either end.
fn numeric(units: i128, scale: u8, to: &mut Vec<u8>) {
    let (mut digits, mut count) = ([0u16; 12], 0);
    let mut rest = units.unsigned_abs();
    // Dividing 128 bits is slow, and seldom needed.
    let mut split = |base: u64| {
        let (high, low) = match u64::try_from(rest) {
            Ok(small) => ((small / base).into(), small % base),
            Err(_) => (rest / u128::from(base), (rest % u128::from(base)) as u64),
        };
        rest = high;
        (low as u16, high == 0)
    };
    let (last_digits, mut is_done) = (u32::from(scale % 4), false);
    if last_digits > 0 {
        (digits[0], is_done) = split(10u64.pow(last_digits));
        digits[0] *= 10u16.pow(4 - last_digits);
        count = 1;
    }
    while !is_done {
        (digits[count], is_done) = split(10_000);
        count += 1;
    }
    let weight = count as i16 - 1 - i16::from(scale.div_ceil(4));
    let header = [count as u16, weight as u16, if units < 0 { NEGATIVE } else { 0 }, scale.into()];
    to.extend_from_slice(&(8 + 2 * count as u32).to_be_bytes());
    for word in header.iter().chain(digits[..count].iter().rev()) {
        to.extend_from_slice(&word.to_be_bytes());
    }
}

fn text(column: &format::Column, row: usize, to: &mut Vec<u8>) {
    match &column.cells {
        _ if column.is_null(row) => to.extend_from_slice(b"\\N"),
        Cells::String(texts) => {
            for byte in texts.value(row).bytes() {
                match byte {
                    b'\\' => to.extend_from_slice(b"\\\\"),
                    b'\t' => to.extend_from_slice(b"\\t"),
                    b'\n' => to.extend_from_slice(b"\\n"),
                    b'\r' => to.extend_from_slice(b"\\r"),
                    _ => to.push(byte),
                }
            }
        }
        Cells::Binary(_) => {
            to.extend_from_slice(b"\\\\x");
            column.write(row, to);
        }
        _ => column.write(row, to),
    }
}
