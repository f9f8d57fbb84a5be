use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::FileOptions;
use super::sink::FileSink;
use crate::error::{Result, every};

use crate::formats::excel::{FilledColumn, Filling, Look};
use crate::row::types;
use crate::step::{Binder, Bound, StepConfig};

/// Writes rows at a chosen place in a new workbook, a copy of a template, or a workbook that is
/// there already, and passes the rows on.
///
/// It writes xlsx or xls. Values are written as by
/// `write_excel`, and a null leaves its cell as it was. Formulas are computed when a spreadsheet
/// program opens the file.
///
/// ```
/// use samovar::steps::{CellColumn, WriteCells};
///
/// let report = WriteCells::new("report.xlsx")
///     .template("letterhead.xlsx")
///     .start("B5")
///     .column(CellColumn::new("country"))
///     .column(CellColumn::new("revenue").title("Revenue").format("#,##0.00"));
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["path"]))]
#[must_use]
pub struct WriteCells {
    /// The file.
    #[schemars(skip_serializing_if = "String::is_empty")]
    path: String,
    /// The name of the sheet, which is added if it is missing. By default, `Sheet1`.
    sheet: Option<String>,
    /// What to write, from left to right. By default, every field.
    columns: Vec<CellColumn>,
    /// The first cell. By default, `A1`.
    start: Option<String>,
    /// Whether the first row has the titles. By default it has.
    header: Option<bool>,
    /// Whether the last row has the titles.
    footer: bool,
    /// Whether a file that is there keeps its content, rather than being replaced.
    keep_file: bool,
    /// With `keep_file`, empties the sheet first.
    replace_sheet: bool,
    /// Starts below the last row of a sheet that is there.
    append: bool,
    /// How many rows lower to start in a sheet that is kept; it may be negative.
    gap: i64,
    /// Leaves out the header in a sheet that is kept.
    header_once: bool,
    /// Fails the run if the sheet has rows where the new ones start, or below.
    protect_rows: bool,
    /// A workbook that a new file starts as.
    template: Option<String>,
    /// A sheet of the workbook that a new sheet starts as.
    template_sheet: Option<String>,
    /// Hides that sheet once it has been copied.
    hide_template_sheet: bool,
    /// Whether a cell that is there keeps its style, whatever its column says.
    keep_styles: bool,
    /// Makes the columns as wide as their values, unless the sheet has widths already.
    fit_columns: bool,
    /// Makes the sheet the one that is shown first.
    activate: bool,
    /// Whether to write xls rather than xlsx. By default, if `path` ends in `.xls`.
    xls: Option<bool>,
    /// How the file is named and when it appears, as in `write_csv`.
    file: FileOptions,
}

/// A column of [`WriteCells`].
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct CellColumn {
    /// The field that has its values.
    field: String,
    /// By default, the field's name.
    title: Option<String>,
    /// A number format of Excel's, such as `#,##0.00` or `dd/mm/yyyy`.
    format: Option<String>,
    /// Whether its values are formulas, such as `SUM(A2:C2)`. Never set it for text from outside.
    #[serde(default)]
    formula: bool,
    /// A cell whose style its values get, such as `B2` or `Styles!B2`.
    style: Option<String>,
    /// A cell whose style its title gets.
    title_style: Option<String>,
}

/// Declares a method that turns on each of these options.
macro_rules! switches {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(self) -> Self {
            Self { $name: true, ..self }
        }
    )*};
}

/// Declares a method that sets each of these options.
macro_rules! texts {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(self, $name: impl Into<String>) -> Self {
            Self { $name: Some($name.into()), ..self }
        }
    )*};
}

impl WriteCells {
    /// Writes a file.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// Adds a column. Without any, every field is written.
    pub fn column(mut self, column: CellColumn) -> Self {
        self.columns.push(column);
        self
    }

    /// Writes xls, or else xlsx, whatever the path ends in.
    pub fn xls(self, is_xls: bool) -> Self {
        Self { xls: Some(is_xls), ..self }
    }

    /// Says how the file is named and when it appears.
    pub fn file(self, file: FileOptions) -> Self {
        Self { file, ..self }
    }

    /// Leaves out the row of titles.
    pub fn without_header(self) -> Self {
        Self { header: Some(false), ..self }
    }

    /// Starts this many rows lower in a sheet that is kept.
    pub fn gap(self, gap: i64) -> Self {
        Self { gap, ..self }
    }

    texts! {
        /// Names the sheet.
        sheet,
        /// Sets the first cell, such as `B5`.
        start,
        /// Starts a new file as a copy of this workbook.
        template,
        /// Starts a new sheet as a copy of this one.
        template_sheet,
    }

    switches! {
        /// Repeats the titles in the last row.
        footer,
        /// Adds to a file that is there.
        keep_file,
        /// Empties the sheet of a file that is kept.
        replace_sheet,
        /// Starts below the last row of a sheet that is there.
        append,
        /// Leaves out the header in a sheet that is kept.
        header_once,
        /// Fails rather than overwrite rows.
        protect_rows,
        /// Hides the template sheet once it has been copied.
        hide_template_sheet,
        /// Leaves the styles of the cells that are there.
        keep_styles,
        /// Makes the columns as wide as their values.
        fit_columns,
        /// Makes the sheet the one that is shown first.
        activate,
    }
}

impl CellColumn {
    /// Has the values of a field.
    pub fn new(field: impl Into<String>) -> Self {
        Self { field: field.into(), ..Self::default() }
    }

    texts! {
        /// Sets its title.
        title,
        /// Sets its number format, such as `#,##0.00`.
        format,
        /// Gives its values the style of a cell, such as `Styles!B2`.
        style,
        /// Gives its title the style of a cell.
        title_style,
    }

    switches! {
        /// Writes its values as formulas.
        formula,
    }

    fn filled(&self) -> FilledColumn {
        FilledColumn {
            title: self.title.clone().unwrap_or_else(|| self.field.clone()),
            is_formula: self.formula,
            look: Look { format: self.format.clone(), like: self.style.clone() },
            title_look: Look { format: None, like: self.title_style.clone() },
        }
    }
}

#[async_trait]
impl StepConfig for WriteCells {
    async fn bind(&self, step: &mut Binder) -> Result<Bound> {
        let mut narrowed = self.file.narrowed(step)?;
        let binder = narrowed.as_mut().unwrap_or(step);
        let (input, path) = (binder.input(), binder.expand(&self.path)?);
        let all = Vec::from_iter(input.fields().iter().map(|it| CellColumn::new(it.name())));
        let columns = if self.columns.is_empty() { &all } else { &self.columns };
        let positions = every(columns.iter().map(|column| binder.field(&column.field)))?;
        let is_xls = self.xls.unwrap_or(path.to_lowercase().ends_with(".xls"));
        let filling = Filling {
            schema: input.project(&positions)?.into(),
            columns: columns.iter().map(CellColumn::filled).collect(),
            positions,
            is_xls,
            keep_file: self.keep_file,
            template: binder.expand_some(self.template.as_deref())?,
            sheet: binder.expand(self.sheet.as_deref().unwrap_or("Sheet1"))?,
            template_sheet: binder.expand_some(self.template_sheet.as_deref())?,
            hide_template_sheet: self.hide_template_sheet,
            replace_sheet: self.replace_sheet,
            start: binder.expand(self.start.as_deref().unwrap_or("A1"))?.parse()?,
            append: self.append,
            gap: self.gap,
            overwrite: !self.protect_rows,
            header: self.header.unwrap_or(true),
            header_once: self.header_once,
            footer: self.footer,
            keep_styles: self.keep_styles,
            fit_columns: self.fit_columns,
            activate: self.activate,
        };
        let sink = FileSink {
            path: &self.path,
            parts: None,
            file: &self.file,
            extension: if is_xls { "xls" } else { "xlsx" },
            options: format!("cells of {}", types::describe(filling.schema.fields())?),
            header: Vec::new(),
            format: filling.checked()?,
        };
        // Another step may have written its sheet by the time that this one ends.
        sink.bind(step).map(|it| Bound { file: it.file.filter(|_| !self.keep_file), ..it })
    }
}
