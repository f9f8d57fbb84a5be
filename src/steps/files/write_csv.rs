use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::writing::{Formatted, WriteStage};
use crate::error::{Error, Result};
use crate::formats::Destination;
use crate::formats::csv::{self, Writer};
use crate::step::{Binder, Bound, Flow, Input, Output, Step, StepConfig};
use crate::steps::route::PassStep;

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
}

#[async_trait]
impl StepConfig for WriteCsv {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let bound = Bound::new(binder.input())
            .single("it writes one file, and formats it on all cores already");
        if binder.is_preview() {
            return Ok(bound.stage(|| PassStep));
        }
        let delimiter =
            csv::symbol("delimiter", &binder.expand(self.delimiter.as_deref().unwrap_or(","))?)?;
        if delimiter == b'"' {
            return Err(Error::invalid("the delimiter cannot be the quote").about("delimiter"));
        }
        let path = binder.expand(&self.path)?;
        csv::check_path(&path).map_err(|error| error.about(&self.path))?;
        if path.ends_with(std::path::is_separator) {
            return Err(
                Error::invalid(format!("`{path}` is not the name of a file")).about(&self.path)
            );
        }
        let writer =
            Writer::new(delimiter, if self.crlf { b"\r\n" } else { b"\n" }, self.escape_formulas);
        let header = if self.header { writer.header(&binder.input()) } else { Vec::new() };
        let bound = Bound { file: Destination::identity(&path), ..bound };
        Ok(bound
            .concurrent_stage(move || FormatStage { writer: writer.clone(), row_size: 64 })
            .stage(move || WriteStage::new(path.clone(), header.clone()))
            .writes())
    }
}

struct FormatStage {
    writer: Writer,
    /// The bytes in a row of the last batch, to size the next buffer by.
    row_size: usize,
}

impl Step for FormatStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(rows) = input.get_batch() {
            let mut text = Vec::with_capacity(((self.row_size + 2) * rows.num_rows()).min(4 << 20));
            self.writer.rows(&rows, &mut text)?;
            let size = text.len();
            self.row_size = size / rows.num_rows();
            output.put_item(Formatted { text, rows }, size);
        }
        Ok(Flow::NeedInput)
    }
}
