//! The cells of sheets by their position and their own type, with nothing inferred.

use super::area::MOST_ROWS;
use super::book::{Book, Cells, damaged};
use super::cell::Cell;
use super::locked::unlocked;
use crate::error::{Error, Result};
use crate::formats::query::{Answers, Document, Query};
use crate::row::Type;
use crate::text::Pattern;

/// The fields for each column: what ends their names, and their types.
pub(crate) const CELL_TYPES: [(&str, Type); 4] = [
    ("", Type::String),
    (".number", Type::Number),
    (".timestamp", Type::Timestamp),
    (".boolean", Type::Boolean),
];

/// Its rows have the sheet's name and the row's number, and then the [`CELL_TYPES`] of each column.
pub(crate) struct Grid {
    pub parts: Vec<Part>,
    pub width: usize,
    pub blank_rows: bool,
    pub stop_at_blank: bool,
    pub password: Option<String>,
}

pub(crate) struct Part {
    /// With neither, it is of every sheet.
    pub name: Option<String>,
    pub pattern: Option<Pattern>,
    pub skip_rows: u32,
    pub skip_columns: u32,
}

impl Query for Grid {
    fn run(&self, document: Document, rows: &mut Answers) -> Result<()> {
        let Document::File(file) = document else { return Ok(()) };
        let failure = |error: Error| error.prefixed(format_args!("cannot read {}", file.name));
        let bytes = match &self.password {
            Some(password) => unlocked(file.seekable()?, password).map_err(failure)?,
            None => file.seekable()?,
        };
        let mut book = Book::open(bytes).map_err(failure)?;
        book.make = Cell::stored;
        let sheets = book.sheets();
        for part in &self.parts {
            let chosen = Vec::from_iter(sheets.iter().filter(|it| part.takes(&it.name)));
            if let (Some(name), []) = (&part.name, &chosen[..]) {
                tracing::warn!("{} has no sheet `{name}`", file.name);
            }
            for sheet in chosen {
                let cells = book.cells(&sheet.name).map_err(failure)?;
                self.read(&sheet.name, part, cells, rows).map_err(failure)?;
            }
        }
        Ok(())
    }
}

impl Part {
    fn takes(&self, sheet: &str) -> bool {
        self.name.as_ref().is_none_or(|it| it.to_lowercase() == sheet.to_lowercase())
            && self.pattern.as_ref().is_none_or(|it| it.is_match(sheet).unwrap_or(false))
    }
}

impl Grid {
    fn read(&self, sheet: &str, part: &Part, mut cells: Cells, rows: &mut Answers) -> Result<()> {
        // A row is held until it is whole, since the sheet may turn out to be damaged.
        let (mut held, mut texts) = (vec![None; self.width], String::new());
        let (mut row, mut is_blank, mut is_begun) = (part.skip_rows, true, false);
        let mut text = String::new();
        loop {
            text.clear();
            let next = cells(&mut text)?;
            if next.as_ref().is_some_and(|(place, _)| place.row >= MOST_ROWS) {
                return Err(damaged("a cell is below the last row"));
            }
            while row < next.as_ref().map_or(row + u32::from(is_begun), |(place, _)| place.row) {
                if !is_blank || self.blank_rows {
                    put(sheet, row, &mut held, &texts, rows)?;
                }
                if is_blank && self.stop_at_blank {
                    return Ok(());
                }
                texts.clear();
                (row, is_blank, is_begun) = (row + 1, true, false);
            }
            let Some((place, cell)) = next else { return Ok(()) };
            if place.row != row {
                continue;
            }
            is_begun = true;
            let cell = match cell {
                None | Some(Cell::Error(_) | Cell::Uncomputed) => continue,
                Some(Cell::Padded(_)) => Cell::Number(text.parse().unwrap_or(0.0), false),
                Some(Cell::Text(_)) => {
                    texts.push_str(&text);
                    Cell::Text(texts.len() - text.len()..texts.len())
                }
                Some(other) => other,
            };
            is_blank = false;
            let offset = place.column.checked_sub(part.skip_columns);
            if let Some(slot) = offset.and_then(|it| held.get_mut(it as usize)) {
                *slot = Some(cell);
            }
        }
    }
}

fn put(
    sheet: &str,
    row: u32,
    cells: &mut [Option<Cell>],
    texts: &str,
    to: &mut Answers,
) -> Result<()> {
    to.set(0, sheet)?;
    to.set(1, i64::from(row) + 1)?;
    for (cell, first) in cells.iter_mut().zip((2..).step_by(CELL_TYPES.len())) {
        match cell.take() {
            Some(Cell::Text(text)) => to.set(first, &texts[text])?,
            Some(Cell::Number(number, _)) => to.set(first + 1, number)?,
            Some(Cell::Timestamp(time)) => to.set(first + 2, time)?,
            Some(Cell::Boolean(is_true)) => to.set(first + 3, is_true)?,
            _ => {}
        }
    }
    to.end_row()
}
