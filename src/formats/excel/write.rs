//! Rows to an xlsx file.
//!
//! A zip archive cannot be cut back to a checkpoint and continued. So rows are first staged, each
//! batch as an Arrow IPC stream, and the workbook is made from those at the end.

use std::fs::File;
use std::io::{BufRead, BufWriter, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};

use super::area::{MOST_COLUMNS, MOST_ROWS};
use super::cell::{FIRST_TRUE_SERIAL, MILLIS_PER_DAY, SERIAL_OF_1970};
use crate::error::{Error, Result};
use crate::formats::encoder::columns_of;
use crate::formats::{Conversion, Encoder};
use crate::row::format::{Cells, Column};
use crate::row::{Type, batch};

/// In UTF-16 code units, as Excel counts them.
const LONGEST_TEXT: usize = 32_767;
const LONGEST_SHEET_NAME: usize = 31;
/// Excel shows 15 digits, and drops any others when a cell is edited.
const LEAST_INEXACT: u128 = 10_u128.pow(15);
/// Columns are as wide as their values in this many rows, up to `WIDEST` characters.
const MEASURED_ROWS: usize = 1000;
pub(super) const WIDEST: usize = 60;
/// About the most bytes of XML around a value.
const CELL_MARKUP: usize = 64;
/// Faster than the default of 6, for a somewhat larger file.
pub(super) const COMPRESSION_LEVEL: u8 = 2;

pub(crate) struct Writer {
    schema: SchemaRef,
    sheet: String,
    has_header: bool,
}

impl Writer {
    pub fn new(schema: SchemaRef, sheet: String, has_header: bool) -> Result<Self> {
        check_sheet(&sheet, schema.fields().len(), MOST_COLUMNS)?;
        Ok(Self { schema, sheet, has_header })
    }

    fn add_sheet<'a>(&self, book: &'a mut Workbook, number: usize) -> Result<Sheet<'a>> {
        let mut name = self.sheet.clone();
        if number > 1 {
            let suffix = format!(" ({number})");
            while name.encode_utf16().count() + suffix.len() > LONGEST_SHEET_NAME {
                name.pop();
            }
            name += &suffix;
            tracing::warn!("a sheet holds {MOST_ROWS} rows, so the rest goes on in `{name}`");
        }
        let cells = book.add_worksheet_with_constant_memory()?.set_name(name)?;
        let widths = vec![0; self.schema.fields().len()];
        let mut sheet = Sheet { cells, row: self.has_header.into(), widths };
        let bold = Format::new().set_bold();
        for (field, column) in self.schema.fields().iter().zip(0..) {
            if let Some(code) = number_format(field)? {
                sheet.cells.set_column_format(column, &Format::new().set_num_format(code))?;
            }
            if self.has_header {
                sheet.cells.write_string_with_format(0, column, field.name(), &bold)?;
                sheet.widen(column, field.name().chars().count())?;
            }
        }
        sheet.cells.set_freeze_panes(sheet.row, 0)?;
        Ok(sheet)
    }
}

pub(super) fn check_sheet(sheet: &str, fields: usize, most: u32) -> Result<()> {
    if rust_xlsxwriter::check_sheet_name(sheet).is_err() {
        return Err(Error::invalid(format!("a sheet cannot be named `{sheet}`"))
            .about("sheet")
            .help(r"use 1 to 31 characters, none of * ? : [ ] \ /, and no ' at either end"));
    }
    if fields > most as usize {
        let message = format!("a sheet holds {most} columns, not {fields}");
        return Err(Error::invalid(message).help("`select` fewer, or write another format"));
    }
    Ok(())
}

/// Appends a piece of the staged file.
pub(super) fn stage(schema: &SchemaRef, rows: &[RecordBatch], to: &mut Vec<u8>) -> Result<Vec<u8>> {
    let mut stream = StreamWriter::try_new(to, schema)?;
    for rows in rows {
        for (field, array) in schema.fields().iter().zip(rows.columns()) {
            check_lengths(&Column::new(field, array)?).map_err(|it| it.in_field(field.name()))?;
        }
        stream.write(&batch::compact(rows)?)?;
    }
    stream.finish()?;
    Ok(Vec::new())
}

impl Encoder for Writer {
    fn encode(&self, rows: &[RecordBatch], to: &mut Vec<u8>) -> Result<Vec<u8>> {
        stage(&self.schema, rows, to)
    }

    fn conversion(&self) -> Option<&dyn Conversion> {
        Some(self)
    }
}

impl Conversion for Writer {
    fn convert(&self, mut staged: &mut dyn BufRead, _: &str, to: &mut File) -> Result<()> {
        let mut book = Workbook::new();
        book.set_zip_compression_level(COMPRESSION_LEVEL);
        let (mut sheet, mut sheets, mut size) = (self.add_sheet(&mut book, 1)?, 1, 0);
        while !staged.fill_buf()?.is_empty() {
            for rows in StreamReader::try_new(&mut staged, None)? {
                let mut rows = rows?;
                size += (batch::size(&rows) + rows.num_rows() * rows.num_columns() * CELL_MARKUP)
                    as u64;
                while rows.num_rows() > 0 {
                    if sheet.row == MOST_ROWS {
                        sheets += 1;
                        sheet = self.add_sheet(&mut book, sheets)?;
                    }
                    let fitting = rows.num_rows().min((MOST_ROWS - sheet.row) as usize);
                    sheet.write(&rows.slice(0, fitting))?;
                    rows = rows.slice(fitting, rows.num_rows() - fitting);
                }
            }
        }
        // A sheet of 4 GiB needs ZIP64, which some programs cannot open.
        book.use_zip_large_file(size > 3 << 30);
        let mut to = BufWriter::new(to);
        book.save_to_writer(&mut to)?;
        Ok(to.flush()?)
    }
}

struct Sheet<'a> {
    cells: &'a mut Worksheet,
    /// The next to be written.
    row: u32,
    /// In characters.
    widths: Vec<usize>,
}

impl Sheet<'_> {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let (columns, mut buffer) = (columns_of(rows)?, Vec::new());
        for row in 0..rows.num_rows() {
            for (values, column) in columns.iter().zip(0..).filter(|(it, _)| !it.is_null(row)) {
                if (self.row as usize) < MEASURED_ROWS {
                    self.widen(column, text(values, row, &mut buffer)?.chars().count())?;
                }
                let cells = &mut *self.cells;
                match (&values.cells, number(values, row, &mut buffer)) {
                    (_, Some(number)) => cells.write_number(self.row, column, number),
                    (Cells::Boolean(it), _) => cells.write_boolean(self.row, column, it.value(row)),
                    _ => cells.write_string(self.row, column, text(values, row, &mut buffer)?),
                }?;
            }
            self.row += 1;
        }
        Ok(())
    }

    fn widen(&mut self, column: u16, len: usize) -> Result<()> {
        let width = &mut self.widths[usize::from(column)];
        if len > *width {
            *width = len;
            self.cells.set_column_width(column, (len + 2).clamp(10, WIDEST) as f64)?;
        }
        Ok(())
    }
}

pub(super) fn text<'a>(values: &Column, row: usize, buffer: &'a mut Vec<u8>) -> Result<&'a str> {
    buffer.clear();
    values.write(row, buffer);
    str::from_utf8(buffer).map_err(Error::caused_by)
}

/// The number for a value that a number cell holds without loss.
pub(super) fn number(values: &Column, row: usize, buffer: &mut Vec<u8>) -> Option<f64> {
    let serial = |millis: i64| {
        let millis = millis + SERIAL_OF_1970 * MILLIS_PER_DAY;
        (millis >= FIRST_TRUE_SERIAL * MILLIS_PER_DAY)
            .then(|| millis as f64 / MILLIS_PER_DAY as f64)
    };
    match values.cells {
        Cells::Integer(it) => {
            (u128::from(it[row].unsigned_abs()) < LEAST_INEXACT).then(|| it[row] as f64)
        }
        Cells::Number { values, .. } => Some(values[row]).filter(|it| it.is_finite()),
        Cells::Decimal { values: units, scale } => {
            let mut digits = units[row].unsigned_abs();
            for _ in 0..scale {
                digits /= if digits >= LEAST_INEXACT && digits % 10 == 0 { 10 } else { break };
            }
            (digits < LEAST_INEXACT).then(|| text(values, row, buffer).ok()?.parse().ok())?
        }
        Cells::Date(days) => serial(i64::from(days[row]) * MILLIS_PER_DAY),
        Cells::Timestamp(micros) if micros[row] % 1000 == 0 => serial(micros[row] / 1000),
        _ => None,
    }
}

pub(super) fn number_format(field: &Field) -> Result<Option<String>> {
    Ok(Some(match Type::of(field.data_type())? {
        // The general format would show 12 digits as 1.23457E+11.
        Type::Integer | Type::Decimal { scale: 0, .. } => "0".into(),
        Type::Decimal { scale, .. } => format!("0.{}", "0".repeat(scale.min(30).into())),
        Type::Date => "yyyy-mm-dd".into(),
        Type::Timestamp => "yyyy-mm-dd hh:mm:ss".into(),
        _ => return Ok(None),
    }))
}

/// Done while staging, so that the row can go to the error hop.
fn check_lengths(values: &Column) -> Result<()> {
    let len = match values.cells {
        Cells::String(strings) => {
            let long = strings.iter().flatten().filter(|it| it.len() > LONGEST_TEXT);
            long.map(|it| it.encode_utf16().count()).max()
        }
        Cells::Binary(values) => values.iter().flatten().map(|it| it.len() * 2).max(),
        _ => None,
    };
    let Some(len) = len.filter(|len| *len > LONGEST_TEXT) else { return Ok(()) };
    Err(Error::new(format!("a value has {len} characters, but a cell holds {LONGEST_TEXT}"))
        .with_code("limit")
        .help("shorten it with left(), or write another format"))
}

impl From<XlsxError> for Error {
    fn from(why: XlsxError) -> Self {
        Self::caused_by(why)
    }
}
