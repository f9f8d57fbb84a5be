use arrow::array::RecordBatch;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::FileOptions;
use super::parts::{self, Parts};
use super::sink::FileSink;
use crate::error::Result;
use crate::formats::Compression;
use crate::formats::json::{Array, Writer};
use crate::step::{Binder, Bound, StepConfig};

/// Writes one JSON object a row, as lines or as an array, and passes the rows on.
///
/// The file appears, whole, when the run has succeeded; until then any earlier file stays as it
/// was. Missing folders are made. Times are ISO 8601. Decimals, bytes (in hexadecimal) and numbers
/// that are not finite are strings.
///
/// ```
/// use samovar::steps::WriteJson;
///
/// let lines = WriteJson::new("report.jsonl");
/// let document = WriteJson::new("report.json");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteJson {
    /// The file, or `-` for standard output. What goes to standard output or a pipe is written at
    /// once and cannot be taken back.
    path: String,
    /// Whether each file is one array rather than lines. By default it is if `path` ends in `.json`.
    array: Option<bool>,
    /// Makes `path` a folder of files that appear at checkpoints, as in `write_csv`.
    #[serde(default, deserialize_with = "parts::read")]
    #[schemars(schema_with = "parts::schema")]
    parts: Option<Parts>,
    /// Appending, names from a field, numbered files and more, as in `{ append: true }`.
    #[serde(default)]
    file: FileOptions,
}

impl WriteJson {
    /// Writes a file, or standard output for `-`.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), array: None, parts: None, file: FileOptions::new() }
    }

    /// Writes one array, or else lines, whatever the path ends in.
    #[must_use]
    pub fn array(self, is_array: bool) -> Self {
        Self { array: Some(is_array), ..self }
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
impl StepConfig for WriteJson {
    async fn bind(&self, step: &mut Binder) -> Result<Bound> {
        let mut narrowed = self.file.narrowed(step)?;
        let binder = narrowed.as_mut().unwrap_or(step);
        let writer = Writer::new(&binder.input());
        let path = binder.expand(&self.path)?.to_lowercase();
        if self.array.unwrap_or_else(|| Compression::split(&path).0.ends_with(".json")) {
            let sink = FileSink {
                path: &self.path,
                parts: self.parts.as_ref(),
                file: &self.file,
                extension: "json",
                options: "a JSON array".into(),
                header: Array::HEADER.into(),
                format: Array(writer),
            };
            return sink.bind(step);
        }
        let sink = FileSink {
            path: &self.path,
            parts: self.parts.as_ref(),
            file: &self.file,
            extension: "jsonl",
            options: "JSON lines".into(),
            header: Vec::new(),
            format: move |rows: &RecordBatch, to: &mut Vec<u8>| writer.rows(rows, to),
        };
        sink.bind(step)
    }
}
