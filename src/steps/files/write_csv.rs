use arrow::array::RecordBatch;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::masks::Formats;
use super::parts::{self, Parts};
use super::sink::FileSink;
use crate::error::{Error, Result};
use crate::formats::csv::{self, Writer};
use crate::row::Mask;
use crate::step::{Binder, Bound, StepConfig};

/// Writes delimited text in UTF-8, and passes the rows on.
///
/// The file appears, whole, when the run has succeeded; until then any earlier file stays as it
/// was. Missing folders are made. Null is written as nothing, and an empty string as `""`.
///
/// ```
/// use samovar::steps::WriteCsv;
///
/// let report = WriteCsv::new("report.csv").delimiter(';');
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteCsv {
    /// The file, or `-` for standard output. What goes to standard output or a pipe is written at
    /// once and cannot be taken back.
    path: String,
    /// Whether the first line names the fields.
    #[serde(default = "super::yes")]
    header: bool,
    /// One character, or `tab`. By default, a comma.
    #[serde(default, deserialize_with = "csv::given")]
    delimiter: Option<String>,
    /// Whether lines end as on Windows.
    #[serde(default)]
    crlf: bool,
    /// Whether text that starts with `=`, `+`, `-` or `@` gets an apostrophe before it, so that a
    /// spreadsheet does not run it. That changes the text for any other reader.
    #[serde(default)]
    escape_formulas: bool,
    /// How to write some fields, as in `{ total: "#,##0.00", day: { format: d MMM, locale: de } }`.
    #[serde(default)]
    formats: IndexMap<String, Mask>,
    /// Makes `path` a folder of files that appear at checkpoints, for a run that does not end.
    /// `true` stands for `{ size: 128M, age: 1m, by: [] }`: a file is closed when it is that large
    /// or that old, and `by` names fields that give each row a `field=value` folder.
    #[serde(default, deserialize_with = "parts::read")]
    #[schemars(schema_with = "parts::schema")]
    parts: Option<Parts>,
}

impl WriteCsv {
    /// Writes a file, or standard output for `-`.
    pub fn new(path: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            header: true,
            delimiter: None,
            crlf: false,
            escape_formulas: false,
            formats: IndexMap::new(),
            parts: None,
        }
    }

    /// Leaves out the line of field names.
    #[must_use]
    pub fn without_header(self) -> Self {
        Self { header: false, ..self }
    }

    /// Sets the delimiter.
    #[must_use]
    pub fn delimiter(self, delimiter: char) -> Self {
        Self { delimiter: Some(delimiter.into()), ..self }
    }

    /// Ends lines as Windows does.
    #[must_use]
    pub fn crlf(self) -> Self {
        Self { crlf: true, ..self }
    }

    /// Puts an apostrophe before text that a spreadsheet would run as a formula.
    #[must_use]
    pub fn escape_formulas(self) -> Self {
        Self { escape_formulas: true, ..self }
    }

    /// Writes a field by a mask.
    #[must_use]
    pub fn format(mut self, field: impl Into<String>, mask: impl Into<Mask>) -> Self {
        self.formats.insert(field.into(), mask.into());
        self
    }

    /// Writes a folder of files in place of one file.
    #[must_use]
    pub fn parts(self, parts: Parts) -> Self {
        Self { parts: Some(parts), ..self }
    }
}

#[async_trait]
impl StepConfig for WriteCsv {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let delimiter =
            csv::symbol("delimiter", &binder.expand(self.delimiter.as_deref().unwrap_or(","))?)?;
        if delimiter == b'"' {
            return Err(Error::invalid("the delimiter cannot be the quote").about("delimiter"));
        }
        let Self { header, crlf, escape_formulas, .. } = *self;
        let writer = Writer::new(delimiter, if crlf { b"\r\n" } else { b"\n" }, escape_formulas);
        let formats = Formats::new(&self.formats, binder)?;
        let sink = FileSink {
            path: &self.path,
            parts: self.parts.as_ref(),
            extension: "csv",
            options: format!(
                "CSV (header: {header}, delimiter: '{}', crlf: {crlf}, escape_formulas: {escape_formulas}{formats})",
                delimiter.escape_ascii()
            ),
            header: if header { writer.header(&binder.input()) } else { Vec::new() },
            format: move |rows: &RecordBatch, to: &mut Vec<u8>| {
                writer.rows(&*formats.on(rows)?, to)
            },
        };
        sink.bind(binder)
    }
}
