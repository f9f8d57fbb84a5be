use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::FileOptions;
use super::parts::{self, Parts};
use super::sink::FileSink;
use crate::error::Result;
use crate::formats::columnar::ipc::{ArrowCompression, Writer};
use crate::formats::{Compression, is_standard_stream};
use crate::row::types;
use crate::step::{Binder, Bound, StepConfig};

/// Writes an Arrow IPC file (Feather 2) or stream, and passes the rows on.
///
/// The file appears, whole, when the run has succeeded; until then any earlier file stays as it
/// was. Missing folders are made.
///
/// ```
/// use samovar::steps::{ArrowCompression, WriteArrow};
///
/// let cache = WriteArrow::new("orders.arrow").compression(ArrowCompression::Lz4);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteArrow {
    /// The file, or `-` for standard output. What goes to standard output or a pipe is written at
    /// once and cannot be taken back.
    path: String,
    /// Whether to write the stream format, which has no index at its end. By default, only for `-`
    /// and for a name that ends in `.arrows`.
    stream: Option<bool>,
    /// How its columns are compressed. By default, `none`.
    #[serde(default)]
    compression: ArrowCompression,
    /// Makes `path` a folder of files that appear at checkpoints, as in `write_csv`.
    #[serde(default, deserialize_with = "parts::read")]
    #[schemars(schema_with = "parts::schema")]
    parts: Option<Parts>,
    /// Appending, names from a field, numbered files and more, as in `{ append: true }`.
    #[serde(default)]
    file: FileOptions,
}

impl WriteArrow {
    /// Writes a file, or standard output for `-`.
    pub fn new(path: impl Into<String>) -> Self {
        let compression = ArrowCompression::default();
        Self { path: path.into(), stream: None, compression, parts: None, file: FileOptions::new() }
    }

    /// Chooses between the stream format and the file format, whatever the path.
    #[must_use]
    pub fn stream(self, stream: bool) -> Self {
        Self { stream: Some(stream), ..self }
    }

    /// Sets how its columns are compressed.
    #[must_use]
    pub fn compression(self, compression: ArrowCompression) -> Self {
        Self { compression, ..self }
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
impl StepConfig for WriteArrow {
    async fn bind(&self, step: &mut Binder) -> Result<Bound> {
        let mut narrowed = self.file.narrowed(step)?;
        let binder = narrowed.as_mut().unwrap_or(step);
        let (input, path) = (binder.input(), binder.expand(&self.path));
        // A preview needs no path, and otherwise the sink reports what is wrong with it.
        let names_stream = path.is_ok_and(|path| {
            is_standard_stream(&path) || Compression::split(&path).0.ends_with(".arrows")
        });
        let is_stream = self.stream.unwrap_or(names_stream);
        let writer = Writer::new(&input, self.compression, is_stream)?;
        let (kind, extension) = if is_stream { ("stream", "arrows") } else { ("file", "arrow") };
        let sink = FileSink {
            path: &self.path,
            parts: self.parts.as_ref(),
            file: &self.file,
            extension,
            options: format!("an Arrow {kind} of ({})", types::describe(input.fields())?),
            header: writer.header()?,
            format: writer,
        };
        sink.bind(step)
    }
}
