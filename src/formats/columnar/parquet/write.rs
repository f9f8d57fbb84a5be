//! Row groups, each of which is made by itself, and the footer that joins them into a file.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::Schema;
use bytes::Bytes;
use parquet::basic::{
    CompressionCodec, Encoding, LogicalType, Repetition, TimeUnit, Type as Physical,
};
use parquet::data_type::ByteArray;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::{self, ColumnDescPtr, SchemaDescriptor};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::encode::ColumnWriter;
use crate::error::{Error, Result};
use crate::formats::columnar::{note, noted};
use crate::formats::{Encoder, Written};
use crate::row::{Type, batch};

/// A decimal of up to this many digits is held in 64 bits.
pub(super) const MOST_SMALL_DIGITS: u8 = 18;
/// Batches smaller than this are joined into one page.
const LEAST_PAGE_ROWS: usize = 4096;
/// A page is cut at about this size of all its columns together.
const MOST_PAGE_BYTES: usize = 16 << 20;

/// How the pages of a Parquet file are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ParquetCompression {
    /// Fast, and every reader has it.
    #[default]
    Snappy,
    /// Smaller and slower.
    Zstd,
    /// Much slower; for readers that lack zstd.
    Gzip,
    /// Not at all.
    None,
}

impl ParquetCompression {
    /// Checkpoints store it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Snappy => "snappy",
            Self::Zstd => "zstd",
            Self::Gzip => "gzip",
            Self::None => "none",
        }
    }
}

/// What the footer needs to know of a row group. It is stored in checkpoints.
#[derive(Serialize, Deserialize)]
struct RowGroup {
    rows: u64,
    /// They lie one after another.
    columns: Vec<ColumnChunk>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct ColumnChunk {
    pub size: u64,
    pub uncompressed_size: u64,
    /// That of the first page, if it is a dictionary.
    pub dictionary_size: u64,
    pub nulls: u64,
    /// The least and the greatest value, in the encoding `PLAIN`.
    pub bounds: Option<[ByteBuf; 2]>,
}

pub(crate) struct Writer {
    kinds: Vec<Type>,
    schema: Arc<SchemaDescriptor>,
    compression: ParquetCompression,
    group_rows: usize,
}

impl Writer {
    pub fn new(
        schema: &Schema,
        compression: ParquetCompression,
        group_rows: usize,
    ) -> Result<Self> {
        if schema.fields().is_empty() {
            return Err(Error::invalid("a Parquet file needs at least one field"));
        }
        let kinds = schema.fields().iter().map(|field| Type::of(field.data_type()));
        let kinds: Vec<Type> = kinds.collect::<Result<_>>()?;
        let columns = schema.fields().iter().zip(&kinds).map(|(it, kind)| column(it.name(), *kind));
        let root = types::Type::group_type_builder("schema");
        let root = root.with_fields(columns.collect::<Result<_>>()?).build()?;
        Ok(Self {
            kinds,
            schema: Arc::new(SchemaDescriptor::new(root.into())),
            compression,
            group_rows,
        })
    }

    fn describe_group(&self, mut offset: u64, group: &RowGroup) -> Result<RowGroupMetaData> {
        let size: u64 = group.columns.iter().map(|chunk| chunk.uncompressed_size).sum();
        let mut described = RowGroupMetaData::builder(Arc::clone(&self.schema))
            .set_num_rows(group.rows as i64)
            .set_file_offset(offset as i64)
            .set_total_byte_size(size as i64);
        let codec = match self.compression {
            ParquetCompression::Snappy => CompressionCodec::SNAPPY,
            ParquetCompression::Zstd => CompressionCodec::ZSTD,
            ParquetCompression::Gzip => CompressionCodec::GZIP,
            ParquetCompression::None => CompressionCodec::UNCOMPRESSED,
        };
        for (chunk, column) in group.columns.iter().zip(self.schema.columns()) {
            let has_dictionary = chunk.dictionary_size > 0;
            let mut encodings = vec![Encoding::PLAIN, Encoding::RLE];
            encodings.extend(has_dictionary.then_some(Encoding::RLE_DICTIONARY));
            let column = ColumnChunkMetaData::builder(Arc::clone(column))
                .set_compression_codec(codec)
                .set_encodings(encodings)
                .set_num_values(group.rows as i64)
                .set_total_compressed_size(chunk.size as i64)
                .set_total_uncompressed_size(chunk.uncompressed_size as i64)
                .set_dictionary_page_offset(has_dictionary.then_some(offset as i64))
                .set_data_page_offset((offset + chunk.dictionary_size) as i64)
                .set_statistics(statistics(column, chunk));
            described = described.add_column_metadata(column.build()?);
            offset += chunk.size;
        }
        Ok(described.build()?)
    }
}

impl Encoder for Writer {
    fn encode(&self, rows: &[RecordBatch], to: &mut Vec<u8>) -> Result<Vec<u8>> {
        let (pages, mut columns) = (pages(rows)?, ColumnWriter::new(self.compression, to)?);
        let columns = (self.kinds.iter().enumerate())
            .map(|(at, kind)| columns.write(*kind, pages.iter().map(|page| page.column(at))));
        let rows = pages.iter().map(|page| page.num_rows() as u64).sum();
        note(&RowGroup { rows, columns: columns.collect::<Result<_>>()? })
    }

    fn piece_rows(&self) -> Option<usize> {
        Some(self.group_rows)
    }

    fn trailer(&self, written: &Written) -> Result<Vec<u8>> {
        let groups = written.notes.iter().map(|it| self.describe_group(it.offset, &noted(it)?));
        let groups: Vec<_> = groups.collect::<Result<_>>()?;
        let rows = groups.iter().map(RowGroupMetaData::num_rows).sum();
        let maker = concat!("samovar version ", env!("CARGO_PKG_VERSION")).to_owned();
        let file = FileMetaData::new(1, rows, Some(maker), None, Arc::clone(&self.schema), None);
        let mut footer = Vec::new();
        ParquetMetaDataWriter::new(&mut footer, &ParquetMetaData::new(file, groups)).finish()?;
        use_type_order(&mut footer, self.kinds.len());
        Ok(footer)
    }
}

/// The parquet crate says that numbers have IEEE 754's total order. Older readers do not know that
/// order, and Polars 1.20 refuses the whole file for it.
fn use_type_order(footer: &mut [u8], columns: usize) {
    const TOTAL_ORDER: [u8; 3] = [0x2c, 0, 0];
    const TYPE_ORDER: [u8; 3] = [0x1c, 0, 0];
    // The orders come last, before the end of the struct, its length and the magic.
    let end = footer.len() - 9;
    let (orders, _) = footer[end - 3 * columns..end].as_chunks_mut();
    orders.iter_mut().filter(|order| **order == TOTAL_ORDER).for_each(|order| *order = TYPE_ORDER);
}

fn column(name: &str, kind: Type) -> Result<types::TypePtr> {
    let of = |physical, logical| {
        let column = types::Type::primitive_type_builder(name, physical);
        column.with_repetition(Repetition::OPTIONAL).with_logical_type(logical)
    };
    let column = match kind {
        Type::String => of(Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Type::Binary => of(Physical::BYTE_ARRAY, None),
        Type::Integer => of(Physical::INT64, None),
        Type::Number => of(Physical::DOUBLE, None),
        Type::Decimal { precision, scale } => {
            let decimal = Some(LogicalType::decimal(scale.into(), precision.into()));
            let column = match precision {
                ..=MOST_SMALL_DIGITS => of(Physical::INT64, decimal),
                _ => of(Physical::FIXED_LEN_BYTE_ARRAY, decimal).with_length(16),
            };
            column.with_precision(precision.into()).with_scale(scale.into())
        }
        Type::Boolean => of(Physical::BOOLEAN, None),
        Type::Date => of(Physical::INT32, Some(LogicalType::Date)),
        Type::Timestamp => {
            of(Physical::INT64, Some(LogicalType::timestamp(false, TimeUnit::MICROS)))
        }
        Type::Null => of(Physical::INT32, Some(LogicalType::Unknown)),
    };
    Ok(column.build()?.into())
}

fn statistics(column: &ColumnDescPtr, chunk: &ColumnChunk) -> Statistics {
    fn of<T>(chunk: &ColumnChunk, read: impl Fn(&[u8]) -> Option<T>) -> ValueStatistics<T> {
        let [least, greatest] = [0, 1].map(|at| read(&chunk.bounds.as_ref()?[at]));
        ValueStatistics::new(least, greatest, None, Some(chunk.nulls), false)
    }
    let bytes = |it: &[u8]| ByteArray::from(Bytes::copy_from_slice(it));
    match column.physical_type() {
        Physical::BOOLEAN => of(chunk, |it| Some(it == [1])).into(),
        Physical::INT32 => of(chunk, |it| it.try_into().ok().map(i32::from_le_bytes)).into(),
        Physical::INT64 => of(chunk, |it| it.try_into().ok().map(i64::from_le_bytes)).into(),
        Physical::DOUBLE => of(chunk, |it| it.try_into().ok().map(f64::from_le_bytes)).into(),
        Physical::BYTE_ARRAY => Statistics::ByteArray(of(chunk, |it| Some(bytes(it)))),
        _ => Statistics::FixedLenByteArray(of(chunk, |it| Some(bytes(it).into()))),
    }
}

/// The same rows, in batches that make pages of a good size.
fn pages(mut batches: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
    let mut pages = Vec::new();
    while let Some(first) = batches.first() {
        let mut rows = 0;
        let joined = batches.iter().take_while(|it| {
            let has_room = rows < LEAST_PAGE_ROWS;
            rows += it.num_rows();
            has_room
        });
        let (joined, rest) = batches.split_at(joined.count());
        let page = match joined {
            [only] => only.clone(),
            _ => concat_batches(first.schema_ref(), joined)?,
        };
        let most_rows = batch::rows_in(MOST_PAGE_BYTES, &page).min(8 * LEAST_PAGE_ROWS);
        pages.extend(batch::slices(&page, most_rows));
        batches = rest;
    }
    Ok(pages)
}
