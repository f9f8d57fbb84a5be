//! What to tell the user of a file's rows, once they have been read.

use std::sync::{Arc, Mutex};

use super::table::Table;
use crate::formats::chunks::Lines;
use crate::formats::title;
use crate::sync::Lock;

/// Chunks are parsed in any order, so it speaks when the last of them lets it go.
pub(super) struct Report {
    file: Arc<str>,
    notes: Mutex<Notes>,
}

#[derive(Clone, Copy, Default)]
struct Notes {
    /// The first line that was passed over for having only delimiters, and how many were.
    blank: Option<(u64, usize)>,
    /// Where the last chunk with rows starts, and the line of its last row if that is of totals.
    last: (u64, Option<u64>),
}

impl Report {
    pub fn new(file: Arc<str>) -> Self {
        Self { file, notes: Mutex::default() }
    }

    /// Looks at the cells of a chunk, whose `lines` have not been asked for yet.
    pub fn note(&self, table: &Table, width: usize, mut lines: Lines) {
        let start = lines.line(0);
        let totals = table.rows.last().map(|first| *first as usize).filter(|first| {
            let cells = (*first..first + width).filter_map(|cell| table.value(cell));
            let mut cells =
                cells.map(|cell| String::from_utf8_lossy(&cell).into_owned()).peekable();
            cells.next().is_some_and(|label| title::is_total(&label))
                && cells.peek().is_some()
                && cells.all(|cell| title::is_value(&cell))
        });
        let [blank, totals] = [table.blank.first().copied(), totals]
            .map(|cell| cell.map(|cell| lines.line(table.offset(cell))));
        let mut notes = self.notes.locked();
        if let Some(line) = blank {
            let (first, count) = notes.blank.unwrap_or((line, 0));
            notes.blank = Some((first.min(line), count + table.blank.len()));
        }
        if !table.rows.is_empty() {
            notes.last = notes.last.max((start, totals));
        }
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        let (file, Notes { blank, last }) = (&self.file, *self.notes.locked());
        if let Some((line, count)) = blank {
            let rows =
                if count == 1 { "a row".into() } else { format!("{count} rows, from here on,") };
            tracing::warn!(
                "{file}:{line}: skipped {rows} with only delimiters; `keep_blank_rows: true` reads nulls"
            );
        }
        if let (_, Some(line)) = last {
            tracing::warn!(
                "{file}:{line}: the last row looks like totals, but is read as data; a `filter` can leave it out"
            );
        }
    }
}
