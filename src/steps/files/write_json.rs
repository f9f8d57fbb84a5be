use arrow::array::RecordBatch;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::parts::{self, Parts};
use super::sink::FileSink;
use crate::error::Result;
use crate::formats::json::Writer;
use crate::step::{Binder, Bound, StepConfig};

/// Writes JSON lines, one object a row, and passes the rows on.
///
/// The file appears, whole, when the run has succeeded; until then any earlier file stays as it
/// was. Missing folders are made. Times are ISO 8601. Decimals, bytes (in hexadecimal) and numbers
/// that are not finite are strings.
///
/// ```
/// use samovar::steps::WriteJson;
///
/// let report = WriteJson::new("report.jsonl");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteJson {
    /// The file, or `-` for standard output. What goes to standard output or a pipe is written at
    /// once and cannot be taken back.
    path: String,
    /// Makes `path` a folder of files that appear at checkpoints, as in `write_csv`.
    #[serde(default, deserialize_with = "parts::read")]
    #[schemars(schema_with = "parts::schema")]
    parts: Option<Parts>,
}

impl WriteJson {
    /// Writes a file, or standard output for `-`.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), parts: None }
    }

    /// Writes a folder of files in place of one file.
    #[must_use]
    pub fn parts(self, parts: Parts) -> Self {
        Self { parts: Some(parts), ..self }
    }
}

#[async_trait]
impl StepConfig for WriteJson {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let writer = Writer::new(&binder.input());
        let sink = FileSink {
            path: &self.path,
            parts: self.parts.as_ref(),
            extension: "jsonl",
            options: "JSON lines".into(),
            header: Vec::new(),
            format: move |rows: &RecordBatch, to: &mut Vec<u8>| writer.rows(rows, to),
        };
        sink.bind(binder)
    }
}
