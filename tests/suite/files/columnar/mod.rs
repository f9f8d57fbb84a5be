//! Parquet and Arrow files. The files that are read come from the writers of the two crates.

mod corrupt;
#[cfg(feature = "parquet")]
mod crafted;
mod many_files;
mod resuming;
mod round_trips;
#[cfg(feature = "parquet")]
mod skipping;
mod types;

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use samovar::Transformation;

use super::Folder;

/// A way to store rows.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    #[cfg(feature = "parquet")]
    Parquet,
    ArrowFile,
    ArrowStream,
    ArrowZstd,
}

const FORMS: &[Form] = &[
    #[cfg(feature = "parquet")]
    Form::Parquet,
    Form::ArrowFile,
    Form::ArrowStream,
    Form::ArrowZstd,
];

impl Form {
    /// What follows `read_` or `write_`.
    fn step(self) -> &'static str {
        match self {
            #[cfg(feature = "parquet")]
            Self::Parquet => "parquet",
            _ => "arrow",
        }
    }

    /// A file with a row group, or a record batch, for each of the `groups`.
    fn file(self, groups: &[RecordBatch]) -> Vec<u8> {
        let (mut file, schema) = (Vec::new(), groups[0].schema());
        match self {
            #[cfg(feature = "parquet")]
            Self::Parquet => return parquet_file(groups, Default::default()),
            Self::ArrowStream => {
                let mut writer = StreamWriter::try_new(&mut file, &schema).unwrap();
                groups.iter().for_each(|group| writer.write(group).unwrap());
                writer.finish().unwrap();
            }
            Self::ArrowFile | Self::ArrowZstd => {
                let codec = (self == Self::ArrowZstd).then_some(CompressionType::ZSTD);
                let options = IpcWriteOptions::default().try_with_compression(codec).unwrap();
                let mut writer =
                    FileWriter::try_new_with_options(&mut file, &schema, options).unwrap();
                groups.iter().for_each(|group| writer.write(group).unwrap());
                writer.finish().unwrap();
            }
        }
        file
    }

    /// A step `in` that reads the folder's `in/`, and then the YAML of more steps.
    fn reading(self, folder: &Folder, options: &str, more: &str) -> Transformation {
        let read = format!("read_{}: {{ path: '${{here}}/in', {options} }}", self.step());
        folder.load(&format!("steps: [{{ name: in, {read} }}, {more}]")).unwrap()
    }

    fn folder(self, rows: RecordBatch) -> Folder {
        Folder::new().with("in/a", self.file(&[rows]))
    }
}

#[cfg(feature = "parquet")]
fn parquet_file(
    groups: &[RecordBatch],
    properties: parquet::file::properties::WriterPropertiesBuilder,
) -> Vec<u8> {
    let (schema, properties) = (groups[0].schema(), Some(properties.build()));
    let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), schema, properties).unwrap();
    for group in groups {
        writer.write(group).unwrap();
        writer.flush().unwrap();
    }
    writer.into_inner().unwrap()
}

fn array(values: impl arrow::array::Array + 'static) -> ArrayRef {
    Arc::new(values)
}

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, it)| (name, it, true))).unwrap()
}

/// `n`, and a `text` that is `n` padded to `width`.
fn numbered(rows: std::ops::Range<i64>, width: usize) -> RecordBatch {
    let texts = StringArray::from_iter_values(rows.clone().map(|n| format!("{n:0width$}")));
    batch([("n", array(Int64Array::from_iter_values(rows))), ("text", array(texts))])
}
