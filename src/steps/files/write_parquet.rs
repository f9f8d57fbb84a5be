use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::FileOptions;
use super::parts::{self, Parts};
use super::sink::FileSink;
use crate::error::{Error, Result};
use crate::formats::columnar::parquet::{MAGIC, ParquetCompression, Writer};
use crate::row::types;
use crate::step::{Binder, Bound, Setting, StepConfig};

const ROW_GROUP_ROWS: u64 = 131_072;

/// Writes a Parquet file, and passes the rows on.
///
/// The file appears, whole, when the run has succeeded; until then any earlier file stays as it
/// was. Missing folders are made. Each column of each row group has statistics, and a dictionary if
/// its values repeat.
///
/// ```
/// use samovar::steps::{ParquetCompression, WriteParquet};
///
/// let archive = WriteParquet::new("orders.parquet").compression(ParquetCompression::Zstd);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteParquet {
    /// The file, or `-` for standard output.
    path: String,
    /// How its pages are compressed. By default, `snappy`.
    #[serde(default)]
    compression: ParquetCompression,
    /// How many rows a row group has, unless they take 64 MiB sooner. By default, 131072.
    row_group_rows: Option<Setting<u64>>,
    /// Makes `path` a folder of files that appear at checkpoints, as in `write_csv`.
    #[serde(default, deserialize_with = "parts::read")]
    #[schemars(schema_with = "parts::schema")]
    parts: Option<Parts>,
    /// Appending, names from a field, numbered files and more, as in `{ append: true }`.
    #[serde(default)]
    file: FileOptions,
}

impl WriteParquet {
    /// Writes a file, or standard output for `-`.
    pub fn new(path: impl Into<String>) -> Self {
        let compression = ParquetCompression::default();
        Self {
            path: path.into(),
            compression,
            row_group_rows: None,
            parts: None,
            file: FileOptions::new(),
        }
    }

    /// Sets how its pages are compressed.
    #[must_use]
    pub fn compression(self, compression: ParquetCompression) -> Self {
        Self { compression, ..self }
    }

    /// Sets how many rows a row group has.
    #[must_use]
    pub fn row_group_rows(self, rows: impl Into<Setting<u64>>) -> Self {
        Self { row_group_rows: Some(rows.into()), ..self }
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
impl StepConfig for WriteParquet {
    async fn bind(&self, step: &mut Binder) -> Result<Bound> {
        let mut narrowed = self.file.narrowed(step)?;
        let binder = narrowed.as_mut().unwrap_or(step);
        let rows =
            self.row_group_rows.as_ref().map_or(Ok(ROW_GROUP_ROWS), |it| binder.setting(it))?;
        if rows == 0 {
            return Err(
                Error::invalid("`row_group_rows` must be at least 1").about("row_group_rows")
            );
        }
        let input = binder.input();
        let (compression, fields) = (self.compression.name(), types::describe(input.fields())?);
        let sink = FileSink {
            path: &self.path,
            parts: self.parts.as_ref(),
            file: &self.file,
            extension: "parquet",
            options: format!("Parquet of ({fields}) with compression {compression}"),
            header: MAGIC.into(),
            format: Writer::new(&input, self.compression, rows as usize)?,
        };
        sink.bind(step)
    }
}
