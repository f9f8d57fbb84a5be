//! Opens a workbook of any type, and gives the cells of a sheet one by one.

use std::collections::HashSet;
use std::io::{Read, Seek, SeekFrom};

use calamine::{
    Data, DataRef, Ods, OdsError, Range, Reader, Sheet, SheetType, Sheets, Style, Xls, XlsError,
    XlsOptions, Xlsb, Xlsx, XlsxError,
};
use zip::ZipArchive;

use super::area::Address;
use super::cell::Cell;
use super::limits::{self, CELL_SIZE, MOST_HELD};
use super::records;
use crate::error::{Error, Result};
use crate::formats::{Ranges, Seekable};

/// How an xls file starts, and an encrypted xlsx file too.
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";

/// Gives the next cell, with `None` for an empty one, and appends its text. Blocks.
pub(super) type Cells<'a> =
    Box<dyn FnMut(&mut String) -> Result<Option<(Address, Option<Cell>)>> + Send + 'a>;

/// Makes a cell of a value, as [`Cell::new`] does.
type Make = fn(&DataRef, bool, &mut String) -> Option<Cell>;

/// Its methods block.
pub(super) struct Book {
    sheets: Sheets<Seekable>,
    bytes: Seekable,
    pub make: Make,
}

impl Book {
    /// Goes by the content, since exports are often named `.xls` whatever they are.
    pub fn open(mut bytes: Seekable) -> Result<Self> {
        let mut start = Vec::new();
        (&mut bytes).take(512).read_to_end(&mut start)?;
        if start.starts_with(COMPOUND_FILE) {
            return Ok(Self {
                sheets: Sheets::Xls(Self::open_xls(bytes.clone())?),
                bytes,
                make: Cell::new,
            });
        }
        if !start.starts_with(b"PK\x03\x04") {
            return Err(not_a_workbook(&start));
        }
        let mut zip = ZipArchive::new(bytes.clone()).map_err(damaged)?;
        limits::check_parts(&zip)?;
        let has = |part| zip.index_for_name(part).is_some();
        let (is_ods, is_xlsb) = (has("content.xml"), has("xl/workbook.bin"));
        if is_ods {
            limits::check_ods(&mut zip)?;
        }
        bytes.rewind()?;
        let sheets = if is_ods {
            Sheets::Ods(Ods::new(bytes.clone()).map_err(|why| match why {
                OdsError::Password => protected(),
                why => damaged(why),
            })?)
        } else if is_xlsb {
            Sheets::Xlsb(Xlsb::new(bytes.clone()).map_err(damaged)?)
        } else {
            Sheets::Xlsx(Xlsx::new(bytes.clone()).map_err(damaged)?)
        };
        Ok(Self { sheets, bytes, make: Cell::new })
    }

    fn open_xls(mut bytes: Seekable) -> Result<Xls<Seekable>> {
        if bytes.seek(SeekFrom::End(0))? > MOST_HELD {
            return Err(limits::too_large("it", MOST_HELD));
        }
        if let Err(XlsxError::Password) = Xlsx::new(&mut bytes) {
            return Err(protected());
        }
        bytes.rewind()?;
        let bytes = Seekable::new(Ranges::of_bytes(records::values_only(bytes)?.into()));
        let mut options = XlsOptions::default();
        options.max_cells = (MOST_HELD / CELL_SIZE) as usize;
        match Xls::new_with_options(bytes, options) {
            Ok(book) => Ok(book),
            Err(XlsError::Password) => Err(protected()),
            Err(XlsError::CellLimitExceeded { .. }) => Err(limits::too_many_cells()),
            Err(why) => Err(damaged(why)),
        }
    }

    /// Those that hold cells, rather than a chart or a macro.
    pub fn sheets(&self) -> Vec<Sheet> {
        let sheets = self.sheets.sheets_metadata().iter();
        sheets.filter(|sheet| sheet.typ == SheetType::WorkSheet).cloned().collect()
    }

    /// Row by row, from left to right.
    pub fn cells<'a>(&'a mut self, sheet: &'a str) -> Result<Cells<'a>> {
        let make = self.make;
        Ok(match &mut self.sheets {
            Sheets::Xlsx(book) => xlsx_cells(book, &self.bytes, sheet, make)?,
            Sheets::Xlsb(book) => {
                let is_1904 = book.has_1904_epoch();
                let mut cells = book.worksheet_cells_reader(sheet).map_err(damaged)?;
                Box::new(move |texts| {
                    let Some(cell) = cells.next_cell().map_err(damaged)? else { return Ok(None) };
                    let value = make(cell.get_value(), is_1904, texts);
                    Ok(Some((cell.get_position().into(), value)))
                })
            }
            Sheets::Xls(book) => {
                let values = book.worksheet_range(sheet).map_err(damaged)?;
                held_cells(values, Range::empty(), book.has_1904_epoch(), make)
            }
            Sheets::Ods(book) => {
                let values = book.worksheet_range(sheet).map_err(damaged)?;
                held_cells(values, book.worksheet_formula(sheet).map_err(damaged)?, false, make)
            }
        })
    }
}

/// calamine gives a cell's formula or its style, but not both. Styles count only if one pads numbers.
/// Then the formulas take a pass of their own, once there is an empty cell that could have one.
fn xlsx_cells<'a>(
    book: &'a mut Xlsx<Seekable>,
    bytes: &'a Seekable,
    sheet: &'a str,
    make: Make,
) -> Result<Cells<'a>> {
    let is_1904 = book.has_1904_epoch();
    let mut cells = book.worksheet_cells_reader(sheet).map_err(damaged)?;
    let digits = Vec::from_iter(cells.styles().iter().map(padding));
    if digits.iter().all(|digits| *digits < 2) {
        return Ok(Box::new(move |texts| {
            let cell = cells.next_cell_with_formula_metadata().map_err(damaged)?;
            Ok(cell.map(|cell| match (&cell.value, cell.formula) {
                (DataRef::Empty, Some(_)) => (cell.pos.into(), Some(Cell::Uncomputed)),
                (value, _) => (cell.pos.into(), make(value, is_1904, texts)),
            }))
        }));
    }
    let mut formulas = None;
    Ok(Box::new(move |texts| {
        let next = cells.next_cell_with_style_id().map_err(damaged)?;
        let Some((cell, style)) = next else { return Ok(None) };
        let (place, digits) = (cell.get_position(), digits.get(style).map_or(0, |it| *it));
        let value = match cell.get_value() {
            DataRef::Empty => {
                let formulas = match &mut formulas {
                    Some(formulas) => formulas,
                    none => none.insert(uncomputed(bytes.clone(), sheet).map_err(damaged)?),
                };
                formulas.contains(&place).then_some(Cell::Uncomputed)
            }
            value => make(value, is_1904, texts).map(|it| it.padded(digits, texts)),
        };
        Ok(Some((place.into(), value)))
    }))
}

/// Where a sheet has formulas without a value.
fn uncomputed(bytes: Seekable, sheet: &str) -> Result<HashSet<(u32, u32)>, XlsxError> {
    let (mut book, mut places) = (Xlsx::new(bytes)?, HashSet::new());
    let mut cells = book.worksheet_cells_reader(sheet)?;
    while let Some(cell) = cells.next_cell_with_formula_metadata()? {
        places.extend(cell.formula.filter(|_| cell.value == DataRef::Empty).map(|_| cell.pos));
    }
    Ok(places)
}

/// The number of zeros in a format that has nothing else.
fn padding(style: &Style) -> usize {
    let code = style.number_format.as_ref().map_or("", |format| &format.format_code);
    if code.len() <= 255 && code.bytes().all(|it| it == b'0') { code.len() } else { 0 }
}

fn held_cells(
    values: Range<Data>,
    formulas: Range<String>,
    is_1904: bool,
    make: Make,
) -> Cells<'static> {
    let corners = [values.start(), values.end(), formulas.start(), formulas.end()];
    let span = |side: fn((u32, u32)) -> u32| {
        let sides = || corners.into_iter().flatten().map(side);
        sides().min().unwrap_or(1)..=sides().max().unwrap_or(0)
    };
    let columns = span(|(_, column)| column);
    let mut places =
        span(|(row, _)| row).flat_map(move |row| columns.clone().map(move |column| (row, column)));
    Box::new(move |texts| {
        let Some(place) = places.next() else { return Ok(None) };
        let data = match values.get_value(place).unwrap_or(&Data::Empty) {
            Data::Empty if formulas.get_value(place).is_some_and(|it| !it.is_empty()) => {
                return Ok(Some((place.into(), Some(Cell::Uncomputed))));
            }
            Data::Empty => DataRef::Empty,
            Data::Int(it) => DataRef::Int(*it),
            Data::Float(it) => DataRef::Float(*it),
            Data::String(it) => DataRef::SharedString(it),
            Data::Bool(it) => DataRef::Bool(*it),
            Data::DateTime(it) => DataRef::DateTime(*it),
            Data::DateTimeIso(it) => DataRef::DateTimeIso(it.clone()),
            Data::DurationIso(it) => DataRef::DurationIso(it.clone()),
            Data::Error(it) => DataRef::Error(it.clone()),
        };
        Ok(Some((place.into(), make(&data, is_1904, texts))))
    })
}

fn not_a_workbook(start: &[u8]) -> Error {
    let text = String::from_utf8_lossy(start);
    let text = text.trim_start_matches(|it: char| it.is_whitespace() || it == '\u{feff}');
    let (what, advice) = match text.chars().next() {
        None => ("empty", "check that it was saved or copied whole"),
        Some('<') => ("HTML or XML", "open it in a spreadsheet program, and save it as xlsx"),
        _ => ("not xlsx, xlsb, xls or ods", "if it is delimited text, use `read_csv`"),
    };
    Error::new(format!("whatever its name says, it is {what}")).help(advice)
}

pub(super) fn protected() -> Error {
    Error::new("it is protected by a password").help("save a copy without the password")
}

pub(super) fn damaged(why: impl std::fmt::Display) -> Error {
    Error::new(format!("it is damaged, or not a workbook ({why})"))
        .help("open it in a spreadsheet program, and save it again")
}
