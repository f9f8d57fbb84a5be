//! Small operations on whole batches.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, GenericByteViewArray,
    RecordBatch, RecordBatchOptions, UInt32Array, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute;
use arrow::datatypes::{ByteViewType, DataType, SchemaRef};

use crate::error::{Error, Result};

/// Steps that build batches cut them at about this size, however few rows that is.
pub(crate) const MOST_BYTES: usize = 1 << 20;

/// A batch that knows its row count even if every column has been pruned.
pub(crate) fn new(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}

/// Rows from a checkpoint, which must have the fields of `schema`.
pub(crate) fn restored(schema: &SchemaRef, saved: &RecordBatch) -> Result<RecordBatch> {
    let describe = |schema: &SchemaRef| -> Vec<String> {
        schema
            .fields()
            .iter()
            .map(|it| format!("{} {}", it.name().escape_debug(), it.data_type()))
            .collect()
    };
    let (was, is) = (describe(saved.schema_ref()), describe(schema));
    if was != is {
        return Err(Error::new(format!(
            "its saved rows have the fields ({}), and now it needs ({})",
            was.join(", "),
            is.join(", ")
        ))
        .help("undo the change, or rename the step and discard its old state"));
    }
    new(Arc::clone(schema), saved.columns().to_vec(), saved.num_rows())
}

/// The columns at `positions`.
pub(crate) fn columns(batch: &RecordBatch, positions: &[usize]) -> Vec<ArrayRef> {
    positions.iter().map(|&position| Arc::clone(batch.column(position))).collect()
}

/// The rows at `indices`; a null index gives a row of nulls.
pub(crate) fn take(batch: &RecordBatch, indices: &UInt32Array) -> Result<RecordBatch> {
    if batch.num_rows() == 0 {
        let nulls = |column: &ArrayRef| new_null_array(column.data_type(), indices.len());
        return new(batch.schema(), batch.columns().iter().map(nulls).collect(), indices.len());
    }
    new(batch.schema(), compute::take_arrays(batch.columns(), indices, None)?, indices.len())
}

/// Rows of several batches, each given as its batch and its position there. They have as many of the
/// columns as `schema` has fields.
pub(crate) fn gather(
    schema: &SchemaRef,
    batches: &[RecordBatch],
    rows: &[(usize, usize)],
) -> Result<RecordBatch> {
    let columns = (0..schema.fields().len()).map(|position| {
        let parts: Vec<&dyn Array> =
            batches.iter().map(|it| it.column(position).as_ref()).collect();
        Ok(compute::interleave(&parts, rows)?)
    });
    new(Arc::clone(schema), columns.collect::<Result<_>>()?, rows.len())
}

/// The rows whose bit is set.
pub(crate) fn filter(batch: &RecordBatch, keep: BooleanBuffer) -> Result<RecordBatch> {
    // Where most rows stay, Arrow copies each stretch by itself, which is slow if they are short.
    let kept = keep.count_set_bits();
    if (80..96).contains(&(kept * 100 / keep.len().max(1))) {
        let mut indices = Vec::with_capacity(kept);
        indices.extend(keep.set_indices_u32());
        return take(batch, &indices.into());
    }
    Ok(compute::filter_record_batch(batch, &BooleanArray::new(keep, None))?)
}

/// All but the rows at `indices`.
pub(crate) fn without(
    batch: &RecordBatch,
    indices: impl IntoIterator<Item = usize>,
) -> Result<RecordBatch> {
    let mut keep = BooleanBufferBuilder::new(batch.num_rows());
    keep.append_n(batch.num_rows(), true);
    indices.into_iter().for_each(|row| keep.set_bit(row, false));
    filter(batch, keep.finish())
}

/// The bytes that the rows hold, whatever larger buffers they are a slice of.
pub(crate) fn size(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| column_size(column)).sum::<usize>() + 64
}

fn column_size(column: &dyn Array) -> usize {
    /// The array's own structs.
    const OVERHEAD: usize = 128;
    OVERHEAD
        + match column.data_type() {
            DataType::Utf8View => views_size(column.as_string_view()),
            DataType::BinaryView => views_size(column.as_binary_view()),
            other => match other.primitive_width() {
                Some(width) => width * column.len(),
                None => column.to_data().get_slice_memory_size().unwrap_or_default(),
            },
        }
}

fn views_size<T: ByteViewType>(views: &GenericByteViewArray<T>) -> usize {
    let long = if views.data_buffers().is_empty() { 0 } else { views.total_buffer_bytes_used() };
    views.len() * 16 + long
}

/// Lets go of text that the rows no longer refer to. Do this before keeping a batch for long.
pub(crate) fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    fn views<T: ByteViewType>(views: &GenericByteViewArray<T>) -> ArrayRef {
        let held: usize = views.data_buffers().iter().map(|buffer| buffer.capacity()).sum();
        let wasteful = held > 0 && held > views.total_buffer_bytes_used() / 4 * 5;
        Arc::new(if wasteful { views.gc() } else { views.clone() })
    }
    let columns = batch.columns().iter().map(|column| match column.data_type() {
        DataType::Utf8View => views(column.as_string_view()),
        DataType::BinaryView => views(column.as_binary_view()),
        _ => Arc::clone(column),
    });
    new(batch.schema(), columns.collect(), batch.num_rows())
}

/// Slices of at most `rows` rows.
pub(crate) fn slices(batch: &RecordBatch, rows: usize) -> impl Iterator<Item = RecordBatch> {
    let len = batch.num_rows();
    (0..len).step_by(rows).map(move |start| batch.slice(start, rows.min(len - start)))
}

/// How many rows like those of `batch` make `bytes`; at least one.
pub(crate) fn rows_in(bytes: usize, batch: &RecordBatch) -> usize {
    (bytes.saturating_mul(batch.num_rows()) / size(batch)).max(1)
}
