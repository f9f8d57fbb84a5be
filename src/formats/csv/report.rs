//! What to tell the user of a file's rows, once they have been read.

use std::sync::{Arc, Mutex};

use super::table::Table;
use super::totals::labelled;
use crate::formats::chunks::Lines;
use crate::formats::totals::doubted;
use crate::sync::Lock;

/// Chunks are parsed in any order, so it speaks when the last of them lets it go.
pub(super) struct Report {
    file: Arc<str>,
    keeps_totals: bool,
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
    pub fn new(file: Arc<str>, keeps_totals: bool) -> Self {
        Self { file, keeps_totals, notes: Mutex::default() }
    }

    /// Looks at the cells of a chunk, whose `lines` have not been asked for yet.
    pub fn note(&self, table: &Table, width: usize, mut lines: Lines) {
        let start = lines.line(0);
        let last = table.rows.last().map(|first| *first as usize).filter(|_| !self.keeps_totals);
        let totals = last.filter(|first| labelled(table, *first, width).is_some());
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
            tracing::warn!("{}", doubted(file, line));
        }
    }
}
