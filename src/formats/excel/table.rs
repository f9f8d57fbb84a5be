//! Finds the table in a sheet.

use std::sync::Arc;

use super::area::{Area, MOST_COLUMNS};
use super::cell::Cell;
use super::rows::Rows;
use crate::error::{Error, Location, Result};
use crate::formats::header::{Headers, LOOKAHEAD, TextRow};

/// What is known of a sheet once its header has been read.
pub(super) struct Table {
    /// Such as `orders.xlsx[January]`.
    pub name: Arc<str>,
    /// Its first column in the sheet.
    pub left: u32,
    pub width: usize,
    /// Where it has each of the step's columns, counted from `left`.
    pub cells: Vec<usize>,
}

impl Table {
    /// Takes the header, and all above it, off the first rows of a sheet. `None` if all are blank.
    pub fn find(
        file: &str,
        block: &mut Rows,
        area: Option<Area>,
        headers: &mut Headers,
    ) -> Result<Option<Self>> {
        let name: Arc<str> = format!("{file}[{}]", block.sheet).into();
        let mut left = area.map_or(0, |area| area.first.column);
        let mut rows = text_rows(block, left);
        let Some(at) = headers.find(&name, &rows)? else { return Ok(None) };
        let (known, mut len) = (headers.known().len(), rows[0].cells.len());
        match area {
            Some(area) if area.last.column < MOST_COLUMNS - 1 => {
                len = (area.last.column + 1 - left) as usize;
            }
            Some(area) if area.first.column > 0 => len = len.max(known),
            _ => {
                let margin = rows[at..].iter().filter_map(|row| row.filled().next()).min();
                let margin = margin.unwrap_or(0);
                // Without a header, only their count shows that the first columns are not just null.
                if headers.has_header || known == 0 || len - margin == known {
                    rows.iter_mut().for_each(|row| unindent(row, margin));
                    left += margin as u32;
                    len = rows.iter().map(TextRow::extent).max().unwrap_or(0);
                }
                len = len.max(known);
            }
        }
        if !headers.has_header {
            rows.iter_mut().for_each(|row| row.cells.resize(len, String::new()));
        }
        let Some(header) = headers.read(&name, &rows)? else { return Ok(None) };
        let table = Self { name, left, width: header.width, cells: header.cells };
        let lines = rows[..header.rows].last().map_or(0, |row| row.line);
        let above = block.rows.iter().take_while(|(row, _)| u64::from(*row) < lines).count();
        if let Some((row, cells)) = block.rows.drain(..above).next_back()
            && block.cells[cells].iter().any(|(_, cell)| matches!(cell, Cell::Uncomputed))
        {
            let error = Error::new("the header has a formula without a stored value");
            return Err(error.at(table.locate(row)).help(RECALCULATE));
        }
        if header.has_units && block.rows.first().is_some_and(|it| u64::from(it.0) == lines) {
            block.rows.remove(0);
        }
        Ok(Some(table))
    }

    /// Which of its columns one of the sheet's is.
    pub fn offset(&self, column: u32) -> Option<usize> {
        column.checked_sub(self.left).map(|it| it as usize).filter(|it| *it < self.width)
    }

    pub fn locate(&self, row: u32) -> Location {
        Location { file: Arc::clone(&self.name), line: u64::from(row) + 1, column: None }
    }
}

pub(super) const RECALCULATE: &str = "open the workbook in a spreadsheet program, and save it";

/// The first rows from the column `left` on, with one blank row for each gap between them.
fn text_rows(block: &Rows, left: u32) -> Vec<TextRow> {
    let mut rows: Vec<TextRow> = Vec::new();
    for (row, cells) in block.rows.iter().take(LOOKAHEAD) {
        let (line, mut texts) = (u64::from(*row) + 1, Vec::new());
        for (column, cell) in &block.cells[cells.clone()] {
            let offset = (column - left) as usize;
            texts.resize(texts.len().max(offset + 1), String::new());
            texts[offset] = match cell {
                Cell::Uncomputed => "=".into(),
                cell => cell.text(&block.texts),
            };
        }
        if rows.last().is_some_and(|last| last.line + 1 < line) {
            rows.push(TextRow { line: line - 1, cells: Vec::new() });
        }
        rows.push(TextRow { line, cells: texts });
    }
    let len = rows.iter().map(TextRow::extent).max().unwrap_or(0);
    rows.iter_mut().for_each(|row| row.cells.resize(len, String::new()));
    rows
}

/// Moves up to `margin` blank cells from the start of a row to its end. A title may have fewer.
fn unindent(row: &mut TextRow, margin: usize) {
    let blanks = row.filled().next().map_or(0, |first| first.min(margin));
    row.cells.rotate_left(blanks);
}
