//! Chooses the sheets of a workbook.

use calamine::{Sheet, SheetVisible};
use indexmap::IndexSet;

use super::area::Area;
use super::book::{Book, Cells};
use super::cell::Cell;
use crate::error::{Error, Result, every};
use crate::formats::pattern::WILDCARDS;

/// The most lines in a sheet of notes.
const MOST_NOTES: usize = 20;

/// The part of each workbook that a step reads.
pub(crate) struct Selection {
    /// Names or patterns. With none, the only visible sheet that has data.
    pub sheets: Vec<String>,
    /// With `None`, the table is looked for.
    pub area: Option<Area>,
}

impl Selection {
    /// The names of its sheets. `file` is given if what is left out should be reported. Blocks.
    pub(super) fn sheets(&self, book: &mut Book, file: Option<&str>) -> Result<IndexSet<String>> {
        let (sheets, mut chosen) = (book.sheets(), IndexSet::new());
        for wanted in &self.sheets {
            chosen.extend(matching(&sheets, wanted)?);
        }
        if !self.sheets.is_empty() {
            return Ok(chosen);
        }
        let contents = every(sheets.iter().map(|sheet| match sheets.len() {
            1 => Ok(Content::Table),
            _ => Content::of(book.cells(&sheet.name)?),
        }))?;
        let sheets = || sheets.iter().zip(&contents).filter(|(_, it)| **it != Content::Nothing);
        let has_table = sheets().any(|(sheet, it)| is_visible(sheet) && *it == Content::Table);
        for (sheet, content) in sheets() {
            let why = if !is_visible(sheet) {
                "is hidden"
            } else if has_table && *content == Content::Notes {
                "has only a few lines of text"
            } else {
                chosen.insert(sheet.name.clone());
                continue;
            };
            if let Some(file) = file {
                tracing::warn!("{file}: skipped the sheet `{}`, which {why}", sheet.name);
            }
        }
        if chosen.len() > 1 {
            let names = Vec::from_iter(chosen.iter().take(20).map(|name| format!("`{name}`")));
            return Err(Error::new(format!("it has data in the sheets {}", names.join(", ")))
                .help("name one or more as `sheet`, or read all with `sheet: \"*\"`"));
        }
        Ok(chosen)
    }

    /// What gives a position its meaning. Checkpoints depend on its wording.
    pub(super) fn wording(&self) -> String {
        let Area { first, last, .. } = self.area.unwrap_or(Area::ALL);
        format!("{}!{first}:{last}", self.sheets.join("/"))
    }
}

/// The sheet that has a name, or else the visible ones that match it as a pattern.
fn matching(sheets: &[Sheet], wanted: &str) -> Result<Vec<String>> {
    let names = |test: &dyn Fn(&Sheet) -> bool| {
        let names = Vec::from_iter(sheets.iter().filter(|it| test(it)).map(|it| it.name.clone()));
        Some(names).filter(|names| !names.is_empty())
    };
    let loose = |name: &str| name.trim().to_lowercase();
    let pattern = glob::Pattern::new(&loose(wanted)).ok().filter(|_| wanted.contains(WILDCARDS));
    let is_match = |sheet: &Sheet| match &pattern {
        Some(it) => is_visible(sheet) && it.matches(&loose(&sheet.name)),
        None => loose(&sheet.name) == loose(wanted),
    };
    (names(&|sheet| sheet.name == wanted).or_else(|| names(&is_match)))
        .ok_or_else(|| Error::unknown("sheet", wanted, sheets.iter().map(|it| it.name.as_str())))
}

fn is_visible(sheet: &Sheet) -> bool {
    sheet.visible == SheetVisible::Visible
}

/// What a sheet's first cells show it to hold.
#[derive(PartialEq)]
enum Content {
    Nothing,
    /// A short column of text, which cannot be rows of a `Table`.
    Notes,
    Column,
    Table,
}

impl Content {
    fn of(mut cells: Cells) -> Result<Self> {
        let (mut content, mut last_row, mut lines) = (Self::Nothing, None, 0);
        while let Some((place, cell)) = cells(&mut String::new())? {
            let Some(cell) = cell else { continue };
            lines += 1;
            if last_row.replace(place.row) == Some(place.row) {
                return Ok(Self::Table);
            } else if lines > MOST_NOTES {
                return Ok(Self::Column);
            }
            let is_notes = content != Self::Column && matches!(cell, Cell::Text(_));
            content = if is_notes { Self::Notes } else { Self::Column };
        }
        Ok(content)
    }
}
