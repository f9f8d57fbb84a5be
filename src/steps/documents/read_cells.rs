use async_trait::async_trait;

use schemars::JsonSchema;
use serde::Deserialize;

use super::stage;
use crate::error::{Result, every};
use crate::formats::excel::{CELL_TYPES, Grid, Part};
use crate::row::Type;
use crate::step::{Binder, Bound, StepConfig};
use crate::steps::strings;
use crate::text::Pattern;

/// Reads the cells of workbooks by their position, and keeps the type that each one has.
///
/// Unlike `read_excel`, it looks for no header and converts nothing. A column `price` gives four
/// fields, of which one at most has a value: `price` for text, `price.number`, `price.timestamp`
/// and `price.boolean`. An error such as `#N/A`, or a formula without a stored value, is null.
///
/// ```
/// use samovar::steps::{ReadCells, SheetPart};
///
/// let prices = ReadCells::new("file", ["sku", "price"]).sheet(SheetPart::named("Prices").skip(3, 1));
/// ```
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["path_field"]))]
#[must_use]
pub struct ReadCells {
    /// The field that has the path of each workbook.
    path_field: Option<String>,
    /// Names for the columns, from left to right.
    columns: Vec<String>,
    /// What to read of each workbook, in order. By default, all of every sheet.
    sheets: Vec<SheetPart>,
    /// Whether blank rows are read too.
    blank_rows: bool,
    /// Whether a blank row is the last of its sheet.
    stop_at_blank: bool,
    /// The name of a field to add, with the name of each row's sheet.
    sheet_field: Option<String>,
    /// The name of a field to add, with each row's number in its sheet.
    line_field: Option<String>,
    /// What opens those of the workbooks that are encrypted.
    password: Option<String>,
}

/// Some sheets, hidden or not, and where to start in them. By default, all of every sheet.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct SheetPart {
    /// A sheet's name, in any letter case. A workbook that lacks it gives a warning.
    name: Option<String>,
    /// A regular expression for whole names.
    pattern: Option<String>,
    /// How many rows to pass over.
    skip_rows: u32,
    /// How many columns to pass over.
    skip_columns: u32,
}

impl ReadCells {
    /// Reads some columns of the workbooks that a field names.
    pub fn new(
        path_field: impl Into<String>,
        columns: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self { path_field: Some(path_field.into()), columns: strings(columns), ..Self::default() }
    }

    /// Adds to the sheets that are read.
    pub fn sheet(mut self, part: SheetPart) -> Self {
        self.sheets.push(part);
        self
    }

    /// Opens encrypted workbooks with this password.
    pub fn password(self, password: impl Into<String>) -> Self {
        Self { password: Some(password.into()), ..self }
    }

    /// Reads blank rows too.
    pub fn blank_rows(self) -> Self {
        Self { blank_rows: true, ..self }
    }

    /// Ends each sheet at its first blank row.
    pub fn stop_at_blank(self) -> Self {
        Self { stop_at_blank: true, ..self }
    }

    /// Adds a field with the name of each row's sheet.
    pub fn sheet_field(self, name: impl Into<String>) -> Self {
        Self { sheet_field: Some(name.into()), ..self }
    }

    /// Adds a field with each row's number in its sheet.
    pub fn line_field(self, name: impl Into<String>) -> Self {
        Self { line_field: Some(name.into()), ..self }
    }
}

impl SheetPart {
    /// The sheet that has this name.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    /// The sheets whose whole names match a regular expression.
    pub fn matching(pattern: impl Into<String>) -> Self {
        Self { pattern: Some(pattern.into()), ..Self::default() }
    }

    /// Passes over the first rows and columns.
    pub fn skip(self, rows: u32, columns: u32) -> Self {
        Self { skip_rows: rows, skip_columns: columns, ..self }
    }

    fn bind(&self, binder: &Binder) -> Result<Part> {
        Ok(Part {
            name: binder.expand_some(self.name.as_deref())?,
            pattern: binder
                .expand_some(self.pattern.as_deref())?
                .as_deref()
                .map(Pattern::whole)
                .transpose()?,
            skip_rows: self.skip_rows,
            skip_columns: self.skip_columns,
        })
    }
}

#[async_trait]
impl StepConfig for ReadCells {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let all = [SheetPart::default()];
        let parts = if self.sheets.is_empty() { &all[..] } else { &self.sheets };
        let grid = Grid {
            parts: every(parts.iter().map(|part| part.bind(binder)))?,
            width: self.columns.len(),
            blank_rows: self.blank_rows,
            stop_at_blank: self.stop_at_blank,
            password: binder.expand_some(self.password.as_deref())?,
        };
        let places = [(&self.sheet_field, Type::String), (&self.line_field, Type::Integer)];
        let places = places.map(|(name, kind)| name.as_ref().map(|name| kind.field(name)));
        let cells = self.columns.iter().flat_map(|name| {
            CELL_TYPES.map(|(ending, kind)| Some(kind.field(format!("{name}{ending}"))))
        });
        stage::bind(
            binder,
            [None, self.path_field.as_deref()],
            places.into_iter().chain(cells),
            grid,
        )
    }
}
