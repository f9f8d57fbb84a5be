//! Rows to a chosen place in a workbook, which may be there already.
//!
//! They are staged as for a new workbook, and at the end laid into a [`Sheet`] of either format.

mod package;
mod parts;
mod styles;
mod xls;
mod xlsx;

use std::fs::File;
use std::io::{BufRead, ErrorKind};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;

use super::area::Address;
use super::limits::{self, MOST_HELD};
use super::write::{self, WIDEST};
use crate::error::{Error, Result};
use crate::formats::encoder::columns_of;
use crate::formats::{Conversion, Encoder};
use crate::row::format::Cells;

/// The options of `write_cells`, which describes them.
pub(crate) struct Filling {
    /// The fields of the `columns`, and their positions in the step's input.
    pub schema: SchemaRef,
    pub positions: Vec<usize>,
    pub columns: Vec<FilledColumn>,
    pub is_xls: bool,
    pub keep_file: bool,
    pub template: Option<String>,
    pub sheet: String,
    pub template_sheet: Option<String>,
    pub hide_template_sheet: bool,
    pub replace_sheet: bool,
    pub start: Address,
    pub append: bool,
    pub gap: i64,
    pub overwrite: bool,
    pub header: bool,
    pub header_once: bool,
    pub footer: bool,
    pub keep_styles: bool,
    pub fit_columns: bool,
    pub activate: bool,
}

pub(crate) struct FilledColumn {
    pub title: String,
    pub is_formula: bool,
    pub look: Look,
    pub title_look: Look,
}

#[derive(Default)]
pub(crate) struct Look {
    /// Such as `#,##0.00`.
    pub format: Option<String>,
    /// The cell whose style it has, such as `B2` or `Styles!B2`.
    pub like: Option<String>,
}

#[derive(Clone, Copy)]
enum Content<'a> {
    Blank,
    Text(&'a str),
    Number(f64),
    Boolean(bool),
    Formula(&'a str),
}

/// A sheet that is open for writing, with its workbook. Its methods block.
trait Sheet {
    /// How many rows it had, or `None` if it is new.
    fn height(&self) -> Option<u32>;

    /// How many rows it can hold.
    fn room(&self) -> u32;

    /// Cells come row by row, from left to right. A blank one leaves what was there.
    fn put(&mut self, place: Address, content: Content, look: &Look) -> Result<()>;

    /// `widths` are those of the columns, in characters.
    fn save(self: Box<Self>, widths: &[(u32, usize)], to: &mut File) -> Result<()>;
}

impl Filling {
    /// Refuses what the format cannot hold, and gives the columns their default formats.
    pub fn checked(mut self) -> Result<Self> {
        let most = if self.is_xls { xls::MOST_COLUMNS } else { super::area::MOST_COLUMNS };
        write::check_sheet(&self.sheet, self.start.column as usize + self.columns.len(), most)?;
        let is_beyond = |it: &FilledColumn| it.is_formula || it.look.like.is_some();
        if self.is_xls
            && (self.template.is_some()
                || self.template_sheet.is_some()
                || self.columns.iter().any(is_beyond))
        {
            return Err(Error::invalid(
                "an xls file cannot be given templates, styles or formulas",
            )
            .help("write a `.xlsx` file"));
        }
        for (column, field) in self.columns.iter_mut().zip(self.schema.fields()) {
            if column.look.format.is_none() && column.look.like.is_none() {
                column.look.format = write::number_format(field)?;
            }
        }
        Ok(self)
    }

    /// The sheet, and whether an earlier run may have written to it.
    fn open(&self, path: &str) -> Result<(Box<dyn Sheet + '_>, bool)> {
        if self.keep_file && path.contains("://") {
            return Err(Error::new("only a local file can be added to"));
        }
        let existing = if self.keep_file { read(path)? } else { None };
        let is_old = existing.is_some();
        let base = match (existing, &self.template) {
            (None, Some(path)) => Some(
                read(path)?.ok_or_else(|| Error::new(format!("there is no template {path}")))?,
            ),
            (existing, _) => existing,
        };
        let name = self.template.as_deref().filter(|_| !is_old).unwrap_or(path);
        let replaces = self.replace_sheet && is_old;
        let sheet: Result<Box<dyn Sheet>> = match self.is_xls {
            true => xls::Book::open(base, self, replaces).map(|it| Box::new(it) as _),
            false => xlsx::Edited::open(base, self, replaces).map(|it| Box::new(it) as _),
        };

        let sheet = sheet.map_err(|it| it.prefixed(format_args!("cannot add to {name}")))?;
        let is_old = is_old && sheet.height().is_some();
        Ok((sheet, is_old))
    }
}

/// `None` if there is no such file.
fn read(path: &str) -> Result<Option<Vec<u8>>> {
    match std::fs::metadata(path) {
        Err(why) if why.kind() == ErrorKind::NotFound => Ok(None),
        Ok(it) if it.len() > MOST_HELD => Err(limits::too_large(path, MOST_HELD)),
        _ => std::fs::read(path).map(Some).map_err(|why| Error::io("read", path, why)),
    }
}

impl Encoder for Filling {
    fn encode(&self, rows: &[RecordBatch], to: &mut Vec<u8>) -> Result<Vec<u8>> {
        let rows = rows.iter().map(|rows| Ok(rows.project(&self.positions)?));
        write::stage(&self.schema, &rows.collect::<Result<Vec<_>>>()?, to)
    }

    fn conversion(&self) -> Option<&dyn Conversion> {
        Some(self)
    }
}

impl Conversion for Filling {
    fn convert(&self, mut staged: &mut dyn BufRead, path: &str, to: &mut File) -> Result<()> {
        let (sheet, is_old) = self.open(path)?;
        let height = sheet.height().unwrap_or(0);
        let top = if self.append && sheet.height().is_some() { height } else { self.start.row };
        let gap = if is_old { self.gap } else { 0 };
        let row = u32::try_from(i64::from(top).saturating_add(gap).max(0)).unwrap_or(u32::MAX);
        if !self.overwrite && row < height {
            return Err(Error::new(format!(
                "the sheet `{}` has rows from {} on",
                self.sheet,
                row + 1
            ))
            .help("start below them, or let them be overwritten"));
        }
        let mut pen = Pen { filling: self, sheet, row, widths: vec![0; self.columns.len()] };
        if self.header && !(self.header_once && is_old) {
            pen.titles()?;
        }
        while !staged.fill_buf()?.is_empty() {
            StreamReader::try_new(&mut staged, None)?.try_for_each(|rows| pen.rows(&rows?))?;
        }
        if self.footer {
            pen.titles()?;
        }
        let widths = (self.start.column..).zip(pen.widths).filter(|_| self.fit_columns);
        let widths = Vec::from_iter(widths.map(|(column, it)| (column, (it + 2).min(WIDEST))));
        pen.sheet.save(&widths, to)
    }
}

struct Pen<'a> {
    filling: &'a Filling,
    sheet: Box<dyn Sheet + 'a>,
    /// The next to be written.
    row: u32,
    widths: Vec<usize>,
}

impl Pen<'_> {
    fn titles(&mut self) -> Result<()> {
        for (offset, column) in self.filling.columns.iter().enumerate() {
            self.put(offset, Content::Text(&column.title), &column.title, &column.title_look)?;
        }
        self.row += 1;
        Ok(())
    }

    fn rows(&mut self, rows: &RecordBatch) -> Result<()> {
        let (values, mut buffer) = (columns_of(rows)?, Vec::new());
        for row in 0..rows.num_rows() {
            for (offset, (values, column)) in values.iter().zip(&self.filling.columns).enumerate() {
                if values.is_null(row) {
                    self.put(offset, Content::Blank, "", &column.look)?;
                    continue;
                }
                let number = write::number(values, row, &mut buffer);
                let text = write::text(values, row, &mut buffer)?;
                let content = match (&values.cells, number) {
                    _ if text.is_empty() => Content::Blank,
                    _ if column.is_formula => {
                        Content::Formula(text.strip_prefix('=').unwrap_or(text))
                    }
                    (_, Some(number)) => Content::Number(number),
                    (Cells::Boolean(it), _) => Content::Boolean(it.value(row)),
                    _ => Content::Text(text),
                };
                self.put(offset, content, text, &column.look)?;
            }
            self.row += 1;
        }
        Ok(())
    }

    fn put(&mut self, offset: usize, content: Content, text: &str, look: &Look) -> Result<()> {
        if self.row >= self.sheet.room() {
            return Err(Error::new(format!("the sheet holds only {} rows", self.sheet.room()))
                .with_code("limit")
                .help("split them between files, or write another format"));
        }
        if self.filling.fit_columns {
            self.widths[offset] = self.widths[offset].max(text.chars().count());
        }
        let place = Address { row: self.row, column: self.filling.start.column + offset as u32 };
        self.sheet.put(place, content, look)
    }
}
