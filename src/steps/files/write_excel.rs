use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::FileOptions;
use super::parts::{self, Parts};
use super::sink::FileSink;
use crate::error::{Error, Result};
use crate::formats::Compression;
use crate::formats::excel::Writer;
use crate::row::types;
use crate::step::{Binder, Bound, StepConfig};

/// Writes an xlsx workbook, and passes the rows on.
///
/// The file appears, whole, when the run has succeeded. Text stays text, even if it starts with
/// `=`. A value that a number cell cannot hold exactly is written as text. Rows that do not fit
/// the sheet go on in further ones. A row with a text of over 32,767 characters goes to `errors`,
/// or else fails the run.
///
/// ```
/// use samovar::steps::WriteExcel;
///
/// let report = WriteExcel::new("report.xlsx").sheet("Revenue");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteExcel {
    /// The file, or `-` for standard output.
    path: String,
    /// The name of the sheet. By default, `Sheet1`.
    sheet: Option<String>,
    /// Whether the first row names the fields. It is bold, and stays in view.
    #[serde(default = "super::yes")]
    header: bool,
    /// Makes `path` a folder of files that appear at checkpoints, as in `write_csv`.
    #[serde(default, deserialize_with = "parts::read")]
    #[schemars(schema_with = "parts::schema")]
    parts: Option<Parts>,
    /// Appending, names from a field, numbered files and more, as in `{ append: true }`.
    #[serde(default)]
    file: FileOptions,
}

impl WriteExcel {
    /// Writes a file, or standard output for `-`.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), sheet: None, header: true, parts: None, file: FileOptions::new() }
    }

    /// Names the sheet.
    #[must_use]
    pub fn sheet(self, name: impl Into<String>) -> Self {
        Self { sheet: Some(name.into()), ..self }
    }

    /// Leaves out the row of field names.
    #[must_use]
    pub fn without_header(self) -> Self {
        Self { header: false, ..self }
    }

    /// Writes a folder of files in place of one file.
    #[must_use]
    pub fn parts(self, parts: Parts) -> Self {
        Self { parts: Some(parts), ..self }
    }

    /// Says how files are named, what goes into them, and when they appear.
    #[must_use]
    pub fn file(self, file: FileOptions) -> Self {
        Self { file, ..self }
    }
}

#[async_trait]
impl StepConfig for WriteExcel {
    async fn bind(&self, step: &mut Binder) -> Result<Bound> {
        let mut narrowed = self.file.narrowed(step)?;
        let binder = narrowed.as_mut().unwrap_or(step);
        let path = binder.expand(&self.path)?.to_lowercase();
        let has_extension = |it: &&str| Compression::split(&path).0.ends_with(it);
        if let Some(other) = [".xls", ".xlsb", ".xlsm"].into_iter().find(has_extension) {
            return Err(Error::invalid(format!("this step cannot write a `{other}` file"))
                .about(&self.path)
                .help("write a `.xlsx` file"));
        }
        let sheet = binder.expand(self.sheet.as_deref().unwrap_or("Sheet1"))?;
        let sink = FileSink {
            path: &self.path,
            parts: self.parts.as_ref(),
            file: &self.file,
            extension: "xlsx",
            options: format!("xlsx of {}", types::describe(binder.input().fields())?),
            header: Vec::new(),
            format: Writer::new(binder.input(), sheet, self.header)?,
        };
        sink.bind(step)
    }
}
