//! The header of a table, whatever its format: the names of the columns, and how the columns of
//! several files match.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use arrow::datatypes::Schema;

use super::title;
use super::units::{self, Verdict};
use crate::error::{Error, Location, Result};
use crate::row::{Type, format, types};
use crate::sync::Lock;

/// How many rows, after those that `skip` drops, the header is looked for in.
pub(crate) const LOOKAHEAD: usize = 64;
pub(crate) const MOST_COLUMNS: usize = 16_384;

/// One of the first rows of a table.
pub(crate) struct TextRow {
    /// Counted from 1, from the very start of the file.
    pub line: u64,
    /// Empty cells count too, so a sheet pads its rows to one length.
    pub cells: Vec<String>,
}

/// What the first rows of one file say.
pub(crate) struct Header {
    /// How many of those rows there are up to and with the header.
    pub rows: usize,
    /// Whether the next row is one of units, and not of data.
    pub has_units: bool,
    /// How many columns it has. A value in a cell after them belongs to none, and is an error.
    pub width: usize,
    /// Where its rows have each of [`Headers::names`].
    pub cells: Vec<usize>,
}

/// Reads the headers of one step's files. Its clones report a file only once between them.
#[derive(Clone)]
pub(crate) struct Headers {
    pub has_header: bool,
    /// How many lines the format drops before it gives any. If that is declared, the header is the
    /// next row that is not blank.
    pub skip: Option<u64>,
    /// Whether a row of units is under the header, if that is declared.
    pub has_units: Option<bool>,
    /// Whether a last row of totals is a row like any other.
    pub keeps_totals: bool,
    /// The names under `fields`.
    declared: Vec<String>,
    /// The first file that was not empty, and its columns. All others must match it.
    first: Option<(Arc<str>, Vec<String>)>,
    warnings: Arc<Mutex<HashSet<String>>>,
}

impl TextRow {
    /// The positions of the cells that hold more than spaces.
    pub fn filled(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.cells.len()).filter(|cell| !self.cells[*cell].trim().is_empty())
    }

    /// How many cells it has, without the blank ones at its end.
    pub fn extent(&self) -> usize {
        self.filled().next_back().map_or(0, |last| last + 1)
    }

    pub fn is_blank(&self) -> bool {
        self.filled().next().is_none()
    }

    pub fn location(&self, file: &Arc<str>) -> Location {
        Location { file: Arc::clone(file), line: self.line, column: None }
    }

    /// The start of its text, for a message.
    pub(super) fn excerpt(&self) -> String {
        format::quoted(&Vec::from_iter(self.filled().map(|it| self.cells[it].trim())).join(" "))
    }

    /// Whether it has a cell for each of the names.
    pub(super) fn has(&self, names: &[String]) -> bool {
        let cells: HashSet<String> = self.cells.iter().map(|it| types::loose_name(it)).collect();
        names.iter().all(|name| cells.contains(&types::loose_name(name)))
    }
}

impl Headers {
    pub fn new(has_header: bool, skip: Option<u64>, declared: Vec<String>) -> Self {
        let (has_units, keeps_totals, first, warnings) = Default::default();
        Self { has_header, skip, has_units, keeps_totals, declared, first, warnings }
    }

    /// With what the options `units` and `keep_totals` say.
    pub fn around(self, has_units: Option<bool>, keeps_totals: bool) -> Result<Self> {
        if has_units == Some(true) && !self.has_header {
            let error = Error::invalid("`units` needs a header").about("units");
            return Err(error.help("leave the first lines out with `skip`"));
        }
        Ok(Self { has_units, keeps_totals, ..self })
    }

    /// A file is opened for the sample, for the run, and whenever it has grown.
    pub(super) fn warn_once(&self, warning: String) {
        if self.warnings.locked().insert(warning.clone()) {
            tracing::warn!("{warning}");
        }
    }

    /// The columns of the first file that was not empty, once that has been read.
    pub fn names(&self) -> Option<Vec<String>> {
        self.first.as_ref().map(|(_, names)| names.clone())
    }

    /// Has every file match the declared columns instead.
    pub fn expect_declared(&mut self) {
        let names =
            if self.has_header { self.declared.clone() } else { numbered(self.declared.len()) };
        self.first = Some(("`fields`".into(), names));
    }

    /// The names that a header is known to have.
    pub fn known(&self) -> &[String] {
        self.first.as_ref().map_or(&self.declared, |(_, names)| names)
    }

    /// Which row is the header or, in a file without one, the first that is not blank.
    pub fn find(&self, file: &Arc<str>, rows: &[TextRow]) -> Result<Option<usize>> {
        if self.has_header && self.skip.is_none() {
            return title::header_below(file, rows, self.known());
        }
        // Without a header, blank rows may be the nulls of a lone column.
        let of_nulls = (!self.has_header && !rows.is_empty()).then_some(0);
        Ok(rows.iter().position(|row| !row.is_blank()).or(of_nulls))
    }

    /// Finds the header in a file's first [`LOOKAHEAD`] rows, reports the text above it, and
    /// matches its columns. `None` if all the rows are blank.
    pub fn read(&mut self, file: &Arc<str>, rows: &[TextRow]) -> Result<Option<Header>> {
        let Some(at) = self.find(file, rows)? else { return Ok(None) };
        let (row, width) = (&rows[at], self.width(&rows[at..]));
        if width > MOST_COLUMNS {
            let error = Error::new(format!("the file has more than {MOST_COLUMNS} columns"));
            return Err(error.at(row.location(file)));
        }
        let names = if self.has_header { distinct(&row.cells[..width]) } else { numbered(width) };
        let (first_file, first) =
            self.first.get_or_insert_with(|| (Arc::clone(file), names.clone()));
        let cells = matching(first, first_file, &names).map_err(|it| it.at(row.location(file)))?;
        self.report(file, &rows[..at], row);
        let has_units = self.has_header
            && self.has_units.unwrap_or_else(|| self.finds_units(file, &rows[at + 1..]));
        Ok(Some(Header { rows: if self.has_header { at + 1 } else { 0 }, has_units, width, cells }))
    }

    /// Whether the first of the rows under the header is one of units. It reports any that may be.
    fn finds_units(&self, file: &Arc<str>, rows: &[TextRow]) -> bool {
        let Some((row, below)) = rows.split_first() else { return false };
        let (place, text) = (row.location(file), row.excerpt());
        let verdict = units::verdict(row, below);
        self.warn_once(match verdict {
            Verdict::Data => return false,
            Verdict::Units => format!(
                "{place}: skipped the units under the header: {text}; `units: true` does so \
                 without a warning, and `units: false` reads them as a row"
            ),
            Verdict::Either => format!(
                "{place}: {text} may be units, but is read as data; set `units: true` to skip it, \
                 or `units: false` if it is a row"
            ),
        });
        matches!(verdict, Verdict::Units)
    }

    /// The cells of the first of `rows`, less those at its end that have no name and no values.
    fn width(&self, rows: &[TextRow]) -> usize {
        let len = rows[0].cells.len();
        let least = match self.known().len() {
            0 if !self.has_header => len,
            known => known,
        };
        // One row with a value too many is an error in that row, if the others are shorter.
        let has_room = rows[1..].iter().filter(|it| !it.is_blank()).map(|it| it.cells.len() >= len);
        let rows = if title::most(has_room) { rows } else { &rows[..1] };
        rows.iter().map(TextRow::extent).fold(least, usize::max).min(len)
    }

    fn report(&self, file: &Arc<str>, above: &[TextRow], header: &TextRow) {
        const MOST_QUOTED: usize = 5;
        let texts = Vec::from_iter(above.iter().filter(|row| !row.is_blank()));
        if texts.is_empty() {
            return;
        }
        let lines = match (texts[0].line, header.line - 1) {
            (first, last) if first == last => format!("line {first}"),
            (first, last) => format!("lines {first} to {last}"),
        };
        let more = if texts.len() > MOST_QUOTED { ", …" } else { "" };
        let texts = Vec::from_iter(texts.iter().take(MOST_QUOTED).map(|row| row.excerpt()));
        self.warn_once(format!(
            "{file}: skipped {lines} above the header: {}{more}; `skip: {}` does so without a warning",
            texts.join(", "),
            header.line - 1
        ));
    }
}

fn numbered(columns: usize) -> Vec<String> {
    (1..=columns).map(|number| format!("field_{number}")).collect()
}

/// A name for each cell, with the column's number if it is blank or taken.
pub(super) fn distinct(cells: &[String]) -> Vec<String> {
    let mut taken = HashSet::new();
    let names = cells.iter().zip(1..).map(|(cell, number)| {
        let mut name = match cell.trim() {
            "" => format!("field_{number}"),
            name => name.to_owned(),
        };
        while !taken.insert(name.clone()) {
            name = format!("{name}_{number}");
        }
        name
    });
    names.collect()
}

/// Where `names` has each of the `first` file's.
pub(super) fn matching(first: &[String], first_file: &str, names: &[String]) -> Result<Vec<usize>> {
    if first == names {
        return Ok((0..names.len()).collect());
    }
    let differs =
        |how: String| Error::new(how).help("read files with other columns in steps of their own");
    let columns = Schema::new(Vec::from_iter(names.iter().map(|name| Type::String.field(name))));
    let mut is_matched = vec![false; names.len()];
    let (mut cells, position) = (Vec::new(), types::positions(&columns));
    for wanted in first {
        let cell = position(wanted).ok().filter(|cell| !is_matched[*cell]).ok_or_else(|| {
            differs(format!("the file lacks the column `{wanted}`, which {first_file} has"))
        })?;
        is_matched[cell] = true;
        cells.push(cell);
    }
    match is_matched.iter().position(|is_matched| !is_matched) {
        Some(extra) => Err(differs(format!(
            "the file has a column `{}`, which {first_file} lacks",
            names[extra]
        ))),
        None => Ok(cells),
    }
}
