//! Record batches, each of which is made by itself, and what goes before and after them.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, GenericByteViewArray, MAX_INLINE_VIEW_LEN, RecordBatch,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{ByteViewType, DataType, Field, Schema, SchemaRef};
use arrow::ipc::convert::IpcSchemaEncoder;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use arrow::ipc::{Block, CompressionType, Footer, FooterArgs, MetadataVersion};
use flatbuffers::FlatBufferBuilder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CONTINUATION, MAGIC};
use crate::error::{Error, Result};
use crate::formats::columnar::{note, noted};
use crate::formats::{Encoder, Written};
use crate::row::batch;
use crate::row::format::append_first;

/// How the columns of an Arrow file are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ArrowCompression {
    /// Not at all, so that a reader can map the file into memory.
    #[default]
    None,
    /// Fast.
    Lz4,
    /// Smaller and slower.
    Zstd,
}

/// What the footer needs to know of a record batch. It is stored in checkpoints.
#[derive(Serialize, Deserialize)]
struct Batch {
    /// The size of what comes before its body.
    metadata_size: i32,
}

pub(crate) struct Writer {
    /// What the file says that it holds. Not every reader has views, so strings have offsets.
    schema: Schema,
    /// The same with bytes for strings, which are laid out alike but need no check.
    unchecked: SchemaRef,
    options: IpcWriteOptions,
    is_stream: bool,
}

impl Writer {
    pub fn new(schema: &Schema, compression: ArrowCompression, is_stream: bool) -> Result<Self> {
        let plain = |string: DataType| {
            let fields = schema.fields().iter().map(|field| match field.data_type() {
                DataType::Utf8View => Field::new(field.name(), string.clone(), true),
                DataType::BinaryView => Field::new(field.name(), DataType::Binary, true),
                other => Field::new(field.name(), other.clone(), true),
            });
            Schema::new(Vec::from_iter(fields))
        };
        let options = IpcWriteOptions::default().try_with_compression(match compression {
            ArrowCompression::None => None,
            ArrowCompression::Lz4 => Some(CompressionType::LZ4_FRAME),
            ArrowCompression::Zstd => Some(CompressionType::ZSTD),
        })?;
        let (schema, unchecked) = (plain(DataType::Utf8), plain(DataType::Binary).into());
        Ok(Self { schema, unchecked, options, is_stream })
    }

    pub fn header(&self) -> Result<Vec<u8>> {
        let mut header = Vec::new();
        if self.is_stream {
            StreamWriter::try_new(&mut header, &self.schema)?;
        } else {
            FileWriter::try_new(&mut header, &self.schema)?;
        }
        Ok(header)
    }
}

impl Encoder for Writer {
    fn encode(&self, rows: &[RecordBatch], to: &mut Vec<u8>) -> Result<Vec<u8>> {
        let [rows] = rows else { return Err(Error::new("a record batch is made of one batch")) };
        let columns = rows.columns().iter().map(|column| match column.data_type() {
            DataType::Utf8View => with_offsets(column.as_string_view()),
            DataType::BinaryView => with_offsets(column.as_binary_view()),
            _ => Ok(Arc::clone(column)),
        });
        let columns = columns.collect::<Result<_>>()?;
        let rows = batch::new(Arc::clone(&self.unchecked), columns, rows.num_rows())?;
        let options = self.options.clone();
        let mut stream = StreamWriter::try_new_with_options(&mut *to, &self.unchecked, options)?;
        // The file has its schema already.
        stream.get_mut().clear();
        stream.write(&rows)?;
        let metadata_size = 8 + i32::from_le_bytes(std::array::from_fn(|at| to[4 + at]));
        if self.is_stream { Ok(Vec::new()) } else { note(&Batch { metadata_size }) }
    }

    fn trailer(&self, written: &Written) -> Result<Vec<u8>> {
        let end_of_stream = [CONTINUATION, [0; 4]].concat();
        if self.is_stream {
            return Ok(end_of_stream);
        }
        let blocks = written.notes.iter().map(|it| {
            let Batch { metadata_size } = noted(it)?;
            let body_size = it.length as i64 - i64::from(metadata_size);
            Ok(Block::new(it.offset as i64, metadata_size, body_size))
        });
        let blocks = blocks.collect::<Result<Vec<_>>>()?;
        let mut builder = FlatBufferBuilder::new();
        let footer = FooterArgs {
            version: MetadataVersion::V5,
            schema: Some(IpcSchemaEncoder::new().schema_to_fb_offset(&mut builder, &self.schema)),
            dictionaries: Some(builder.create_vector::<Block>(&[])),
            recordBatches: Some(builder.create_vector(&blocks)),
            custom_metadata: None,
        };
        let footer = Footer::create(&mut builder, &footer);
        builder.finish(footer, None);
        let footer = builder.finished_data();
        Ok([&end_of_stream, footer, &(footer.len() as i32).to_le_bytes(), MAGIC].concat())
    }
}

fn with_offsets<T: ByteViewType>(array: &GenericByteViewArray<T>) -> Result<ArrayRef> {
    let mut bytes = Vec::with_capacity(array.len() * 16);
    let mut offsets = vec![0; array.len() + 1];
    for (row, (view, end)) in array.views().iter().zip(&mut offsets[1..]).enumerate() {
        match *view as u32 {
            len @ ..=MAX_INLINE_VIEW_LEN => {
                let len = len * u32::from(array.is_valid(row));
                append_first(&(view >> 32).to_le_bytes(), len as usize, &mut bytes);
            }
            _ if array.is_null(row) => {}
            _ => bytes.extend_from_slice(array.value(row).as_ref()),
        }
        *end = bytes.len() as i32;
    }
    if i32::try_from(bytes.len()).is_err() {
        return Err(Error::new("a field has over 2 GiB in one batch").help("lower `batch_size`"));
    }
    let offsets = OffsetBuffer::new(offsets.into());
    Ok(Arc::new(BinaryArray::try_new(offsets, bytes.into(), array.nulls().cloned())?))
}
