//! Gathers the cells of a sheet into blocks of rows.

use std::ops::Range;
use std::sync::Arc;

use super::area::Area;
use super::book::Cells;
use super::cell::Cell;
use super::limits;
use crate::error::Result;
use crate::formats::chunks::{CHUNK_SIZE, LONGEST_RECORD};
use crate::formats::header::LOOKAHEAD;
use crate::formats::totals;

/// Rows of one sheet that are not blank.
pub(super) struct Rows {
    pub sheet: Arc<str>,
    /// Each row's number, counted from 0, and its part of `cells`.
    pub rows: Vec<(u32, Range<usize>)>,
    /// Each with its column.
    pub cells: Vec<(u32, Cell)>,
    pub texts: String,
    /// Whether the sheet has no more.
    pub is_last: bool,
}

impl Rows {
    fn new(sheet: &Arc<str>) -> Self {
        let sheet = Arc::clone(sheet);
        Self { sheet, rows: Vec::new(), cells: Vec::new(), texts: String::new(), is_last: false }
    }

    /// An empty block with as much room, which spares the one busy thread from growing it.
    fn successor(&self) -> Self {
        Self {
            sheet: Arc::clone(&self.sheet),
            rows: Vec::with_capacity(self.rows.capacity()),
            cells: Vec::with_capacity(self.cells.capacity()),
            texts: String::with_capacity(self.texts.capacity().min(CHUNK_SIZE)),
            is_last: false,
        }
    }

    pub fn size(&self) -> usize {
        self.cells.len() * size_of::<(u32, Cell)>() + self.texts.len()
    }

    /// The first block of a sheet must have the rows that its header is looked for in.
    fn is_full(&self) -> bool {
        self.size() >= if self.rows.len() < LOOKAHEAD { LONGEST_RECORD } else { CHUNK_SIZE }
    }

    /// Gives the cells of an area to `put`, a block at a time, and returns the last block. Blocks.
    pub async fn gather<Put: Future<Output = ()>>(
        sheet: Arc<str>,
        mut cells: Cells<'_>,
        area: Area,
        put: impl Fn(Self) -> Put,
    ) -> Result<Self> {
        let (mut block, mut text, mut row_start) = (Self::new(&sheet), String::new(), 0);
        while let Some((place, cell)) = cells(&mut text)? {
            if place.row > area.last.row {
                break;
            }
            let is_inside = place.row >= area.first.row
                && (area.first.column..=area.last.column).contains(&place.column);
            if let Some(cell) = cell.filter(|_| is_inside) {
                if block.rows.last().is_none_or(|(row, _)| *row != place.row) {
                    if block.is_full() {
                        let next = block.successor();
                        put(std::mem::replace(&mut block, next)).await;
                    }
                    row_start = block.size();
                    block.rows.push((place.row, block.cells.len()..block.cells.len()));
                }
                block.push(place.column, cell, &text);
                if block.size() - row_start > LONGEST_RECORD {
                    let row = format!("row {} of `{sheet}`", u64::from(place.row) + 1);
                    return Err(limits::too_large(&row, LONGEST_RECORD as u64));
                }
            }
            text.clear();
        }
        Ok(Self { is_last: true, ..block })
    }

    /// The number of the sheet's last row, if it has only a label such as `Total` and numbers.
    pub fn totals(&self) -> Option<u32> {
        let (row, cells) = self.rows.last().filter(|_| self.is_last)?;
        let ((_, label), rest) = self.cells[cells.clone()].split_first()?;

        let is_numbers = !rest.is_empty() && rest.iter().all(|it| matches!(it.1, Cell::Number(..)));
        (is_numbers && totals::is_label(&label.text(&self.texts))).then_some(row + 1)
    }

    /// Empties the cells whose text or error is one of `nulls`. Their rows stay.
    pub fn drop_nulls(&mut self, nulls: &[String]) {
        let is_kept = |(_, cell): &&(u32, Cell)| match cell {
            Cell::Text(text) | Cell::Error(text) => {
                nulls.iter().all(|null| *null != self.texts[text.clone()])
            }
            _ => true,
        };
        let mut kept = Vec::with_capacity(self.cells.len());
        for (_, cells) in &mut self.rows {
            let start = kept.len();
            kept.extend(self.cells[cells.clone()].iter().filter(is_kept).cloned());
            *cells = start..kept.len();
        }
        self.cells = kept;
    }

    /// Adds a cell to the last row.
    fn push(&mut self, column: u32, mut cell: Cell, text: &str) {
        if let Cell::Text(range) | Cell::Padded(range) | Cell::Error(range) = &mut cell {
            *range = self.texts.len()..self.texts.len() + text.len();
            self.texts.push_str(text);
        }
        self.cells.push((column, cell));
        if let Some((_, cells)) = self.rows.last_mut() {
            cells.end += 1;
        }
    }
}
