//! A record batch taken apart, so that each column can be read and decoded by itself.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, UnionMode};
use arrow::ipc::{self, BodyCompression, BodyCompressionArgs, CompressionType, MetadataVersion};
use bytes::Bytes;
use flatbuffers::FlatBufferBuilder;

use super::read::corrupt;
use crate::error::{Error, Result};
use crate::formats::columnar::group::{self, Decoder, Group};
use crate::formats::columnar::{nested, strings};

/// The columns in use of a batch are in memory together, and may take this much.
pub(super) const MOST_SIZE: u64 = 2 << 30;

pub(super) type Dictionaries = HashMap<i64, ArrayRef>;

/// What a batch says of one column.
pub(super) struct Column {
    field: FieldRef,
    version: MetadataVersion,
    nodes: Vec<ipc::FieldNode>,
    /// From the start of the `range`.
    buffers: Vec<ipc::Buffer>,
    /// For each array of views, how many buffers they point into.
    buffer_counts: Vec<i64>,
    /// Where it is in the batch's body.
    pub range: Range<u64>,
}

pub(super) struct RecordBatch {
    rows: usize,
    codec: Option<CompressionType>,
    dictionaries: Arc<Dictionaries>,
    columns: Vec<Mutex<State>>,
}

enum State {
    Read(Column, Bytes),
    Decoded(ArrayRef),
}

pub(super) fn rows(described: &ipc::RecordBatch) -> Result<usize> {
    let first = described.nodes().and_then(|nodes| nodes.iter().next());
    let rows = Some(described.length()).filter(|rows| first.is_none_or(|it| it.length() == *rows));
    rows.and_then(|rows| rows.try_into().ok())
        .ok_or_else(|| corrupt("a batch has counts of rows that disagree"))
}

/// The `selected` columns of a batch.
pub(super) fn columns(
    message: &ipc::Message,
    described: &ipc::RecordBatch,
    fields: &Fields,
    selected: &[usize],
) -> Result<Vec<Column>> {
    let mut nodes = described.nodes().into_iter().flatten();
    let mut buffers = described.buffers().into_iter().flatten();
    let mut counts = described.variadicBufferCounts().into_iter().flatten();
    let lacks = || corrupt("a batch does not have the columns of the schema");
    let mut columns = Vec::with_capacity(selected.len());
    for (at, field) in fields.iter().enumerate() {
        let (field, version, range) = (Arc::clone(field), message.version(), 0..0);
        let mut pending = vec![fields[at].data_type()];
        let mut column = Column {
            field,
            version,
            nodes: Vec::new(),
            buffers: Vec::new(),
            buffer_counts: Vec::new(),
            range,
        };
        while let Some(data_type) = pending.pop() {
            column.nodes.push(*nodes.next().ok_or_else(lacks)?);
            let mut count = buffer_count(data_type, version);
            if matches!(data_type, DataType::Utf8View | DataType::BinaryView) {
                let more = counts.next().ok_or_else(lacks)?;
                column.buffer_counts.push(more);
                count += u64::try_from(more).map_err(|_| lacks())?;
            }
            for _ in 0..count {
                column.buffers.push(*buffers.next().ok_or_else(lacks)?);
            }
            pending.extend(nested::children(data_type).iter().rev().map(|it| it.data_type()));
        }
        if selected.binary_search(&at).is_ok() {
            column.set_range()?;
            columns.push(column);
        }
    }
    if nodes.next().is_some() || buffers.next().is_some() { Err(lacks()) } else { Ok(columns) }
}

/// Without those of its children, and those that views point into.
fn buffer_count(data_type: &DataType, version: MetadataVersion) -> u64 {
    use DataType as Arrow;
    match data_type {
        Arrow::Null | Arrow::RunEndEncoded(..) => 0,
        Arrow::Struct(_) | Arrow::FixedSizeList(..) => 1,
        Arrow::Union(_, mode) => {
            1 + u64::from(*mode == UnionMode::Dense) + u64::from(version < MetadataVersion::V5)
        }
        Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Binary | Arrow::LargeBinary => 3,
        Arrow::ListView(_) | Arrow::LargeListView(_) => 3,
        _ => 2,
    }
}

/// How much the buffers of a body will take. A compressed one starts with that, or with -1.
pub(super) fn unpacked_size(
    described: &ipc::RecordBatch,
    buffers: &[ipc::Buffer],
    body: &[u8],
) -> u64 {
    if described.compression().is_none() {
        return body.len() as u64;
    }
    let sizes = buffers.iter().filter(|buffer| buffer.length() > 0).filter_map(|buffer| {
        let claim = i64::from_le_bytes(*body.get(buffer.offset() as usize..)?.first_chunk()?);
        Some(claim.max(buffer.length()) as u64)
    });
    sizes.fold(0, u64::saturating_add)
}

pub(super) fn check_size(bytes: u64) -> Result<()> {
    if bytes > MOST_SIZE {
        return Err(Error::new("a batch takes more than 2 GiB")
            .help("unless the file is corrupt, have it written in smaller batches"));
    }
    Ok(())
}

impl Column {
    fn set_range(&mut self) -> Result<()> {
        let filled = self.buffers.iter().filter(|buffer| buffer.length() != 0);
        let spans = filled.map(|buffer| group::span(buffer.offset(), buffer.length()));
        let spans = spans.collect::<Result<Vec<_>>>()?.into_iter();
        self.range = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0);
        for buffer in &mut self.buffers {
            let is_filled = buffer.length() != 0;
            buffer.set_offset(if is_filled {
                buffer.offset() - self.range.start as i64
            } else {
                0
            });
        }
        Ok(())
    }
}

impl RecordBatch {
    /// `bodies` are the bytes of the columns.
    pub fn group(
        described: &ipc::RecordBatch,
        columns: Vec<Column>,
        bodies: Vec<Bytes>,
        dictionaries: &Arc<Dictionaries>,
    ) -> Result<Group> {
        let sizes = columns.iter().zip(&bodies);
        let sizes = sizes.map(|(column, body)| unpacked_size(described, &column.buffers, body));
        let (rows, bytes) = (rows(described)?, sizes.fold(0, u64::saturating_add));
        check_size(bytes)?;
        Group::new(rows, columns.len(), bytes, |_| {
            let columns = columns.into_iter().zip(bodies);
            Ok(Self {
                rows,
                codec: described.compression().map(|it| it.codec()),
                dictionaries: Arc::clone(dictionaries),
                columns: columns.map(|(column, body)| State::Read(column, body).into()).collect(),
            })
        })
    }

    /// A column of string views that is stored as it will be held, if it is plainly sound.
    fn string_views(&self, column: &Column, body: &Bytes) -> Option<ArrayRef> {
        let (DataType::Utf8View, None, [node]) =
            (column.field.data_type(), self.codec, &column.nodes[..])
        else {
            return None;
        };
        let parts = column
            .buffers
            .iter()
            .map(|it| body.slice(it.offset() as usize..).split_to(it.length() as usize));
        let [valid, views, buffers @ ..] = &Vec::from_iter(parts.map(Buffer::from))[..] else {
            return None;
        };
        let nulls = match node.null_count() {
            0 => None,
            _ if valid.len() < self.rows.div_ceil(8) => return None,
            _ => Some(NullBuffer::new(BooleanBuffer::new(valid.clone(), 0, self.rows))),
        };
        let views = views.get(..self.rows.checked_mul(16)?).map(|bytes| {
            if bytes.as_ptr().cast::<u128>().is_aligned() {
                views.clone()
            } else {
                Buffer::from_slice_ref(bytes)
            }
        });
        let count = nulls.as_ref().map_or(0, NullBuffer::null_count);
        let is_counted = node.length() == self.rows as i64 && node.null_count() == count as i64;
        strings::from_views(
            ScalarBuffer::new(views.filter(|_| is_counted)?, 0, self.rows),
            buffers,
            nulls,
        )
    }

    /// Hands Arrow's reader the column as a batch of its own.
    fn decode_column(&self, column: &Column, body: &Bytes) -> Result<ArrayRef> {
        if let Some(strings) = self.string_views(column, body) {
            return Ok(strings);
        }
        let mut builder = FlatBufferBuilder::new();
        let described = ipc::RecordBatchArgs {
            length: self.rows as i64,
            nodes: Some(builder.create_vector(&column.nodes)),
            buffers: Some(builder.create_vector(&column.buffers)),
            variadicBufferCounts: Some(builder.create_vector(&column.buffer_counts)),
            compression: self.codec.map(|codec| {
                BodyCompression::create(
                    &mut builder,
                    &BodyCompressionArgs { codec, ..Default::default() },
                )
            }),
        };
        let described = ipc::RecordBatch::create(&mut builder, &described);
        builder.finish(described, None);
        let described = flatbuffers::root::<ipc::RecordBatch>(builder.finished_data());
        let decoded = ipc::reader::read_record_batch(
            &body.clone().into(),
            described.map_err(corrupt)?,
            Arc::new(Schema::new([Arc::clone(&column.field)])),
            &self.dictionaries,
            None,
            &column.version,
        )?;
        Ok(Arc::clone(decoded.column(0)))
    }
}

impl Decoder for RecordBatch {
    fn decode(&self, rows: Range<usize>) -> Result<Vec<ArrayRef>> {
        group::share(&self.columns, |state| {
            let array = match state {
                State::Read(column, body) => self.decode_column(column, body)?,
                State::Decoded(array) => Arc::clone(array),
            };
            let chunk = array.slice(rows.start, rows.len());
            *state = State::Decoded(array);
            Ok(chunk)
        })
    }
}
