//! Sorting rows in memory.
//!
//! A row's *key* is bytes that compare in the wanted order. Keys are made again when they are needed,
//! and never kept: they can be as large as the rows, and their encoding is Arrow's and may change.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::{Float64Type, SchemaRef};
use arrow::row::{RowConverter, SortField};

use super::ranking::{Key, stable_order};
use crate::error::Result;
use crate::row::batch;

/// An order of the rows of one schema.
pub(crate) struct Order {
    positions: Vec<usize>,
    converter: RowConverter,
    schema: SchemaRef,
}

impl Order {
    /// Ascending with nulls last, which is what a plain `sort` gives.
    pub const ASCENDING: SortOptions = SortOptions { descending: false, nulls_first: false };

    pub fn new(schema: &SchemaRef, keys: &[(usize, SortOptions)]) -> Result<Arc<Self>> {
        let fields = keys.iter().map(|&(position, options)| {
            SortField::new_with_options(schema.field(position).data_type().clone(), options)
        });

        Ok(Arc::new(Self {
            positions: keys.iter().map(|(position, _)| *position).collect(),
            converter: RowConverter::new(fields.collect())?,
            schema: Arc::clone(schema),
        }))
    }

    pub fn ascending(
        schema: &SchemaRef,
        positions: impl IntoIterator<Item = usize>,
    ) -> Result<Arc<Self>> {
        let keys: Vec<_> =
            positions.into_iter().map(|position| (position, Self::ASCENDING)).collect();
        Self::new(schema, &keys)
    }

    /// The sort key of each row.
    pub fn keys(&self, batch: &RecordBatch) -> Result<BinaryArray> {
        if self.positions.is_empty() {
            return Ok(BinaryArray::from_iter_values(std::iter::repeat_n([], batch.num_rows())));
        }
        let columns: Vec<ArrayRef> =
            self.positions.iter().map(|&it| canonical(batch.column(it))).collect();
        Ok(self.converter.convert_columns(&columns)?.try_into_binary()?)
    }

    /// Sorts a batch on this thread, so it should be small. Equal keys keep their order.
    pub fn sort(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let keys = self.keys(rows)?;
        let order = stable_order(keys.len(), |row| Key::at(&keys, row));
        batch::take(rows, &UInt32Array::from_iter_values(order.map(|it| it as u32)))
    }

    /// Which rows of a sorted batch have another key than the row before. `last` carries the last
    /// key from one batch to the next.
    pub fn key_starts(
        &self,
        sorted: &RecordBatch,
        last: &mut Option<Vec<u8>>,
    ) -> Result<BooleanBuffer> {
        let keys = self.keys(sorted)?;
        let before =
            |row: usize| if row == 0 { last.as_deref() } else { Some(keys.value(row - 1)) };
        let starts =
            BooleanBuffer::collect_bool(keys.len(), |row| before(row) != Some(keys.value(row)));
        *last = keys.iter().flatten().next_back().map(<[u8]>::to_vec).or(last.take());
        Ok(starts)
    }

    /// The first of `keys` that is less than the one before it, if they follow `before`.
    pub fn first_too_late(before: &BinaryArray, keys: &BinaryArray) -> Option<usize> {
        let last = before.iter().flatten().next_back().unwrap_or_default();
        let before = std::iter::once(last).chain(keys.iter().flatten());
        before.zip(keys.iter().flatten()).position(|(before, key)| key < before)
    }

    /// Rows from a checkpoint, which must have the fields that it orders.
    pub fn restored(&self, saved: &RecordBatch) -> Result<RecordBatch> {
        batch::restored(&self.schema, saved)
    }
}

/// One bit pattern for numbers that are equal as keys: `-0.0` is `0.0`, and all NaNs are one.
pub(crate) fn canonical_number(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value + 0.0 }
}

fn canonical(column: &ArrayRef) -> ArrayRef {
    match column.as_primitive_opt::<Float64Type>() {
        Some(numbers) => Arc::new(numbers.unary::<_, Float64Type>(canonical_number)),
        None => Arc::clone(column),
    }
}

/// Ranges of batches that are still to be sorted together. Any core can do that.
pub(crate) struct Piece {
    order: Arc<Order>,
    batches: Vec<RecordBatch>,
    /// Those of each batch.
    keys: Vec<BinaryArray>,
    /// Each range with the position of its batch. Equal keys keep this order.
    ranges: Vec<(usize, Range<usize>)>,
    rows: usize,
}

impl Piece {
    pub(super) fn new(order: &Arc<Order>) -> Self {
        let (batches, keys, ranges) = Default::default();
        Self { order: Arc::clone(order), batches, keys, ranges, rows: 0 }
    }

    /// All the rows of the batches.
    pub(super) fn of(order: &Arc<Order>, batches: &[RecordBatch]) -> Result<Self> {
        let mut piece = Self::new(order);
        for batch in batches {
            let position = piece.add_batch(batch, &order.keys(batch)?);
            piece.add_range(position, 0..batch.num_rows());
        }
        Ok(piece)
    }

    /// Returns the position by which [`Self::add_range`] refers to the batch.
    pub(super) fn add_batch(&mut self, batch: &RecordBatch, keys: &BinaryArray) -> usize {
        self.batches.push(batch.clone());
        self.keys.push(keys.clone());
        self.batches.len() - 1
    }

    pub(super) fn add_range(&mut self, batch: usize, range: Range<usize>) {
        self.rows += range.len();
        self.ranges.push((batch, range));
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Its rows, such that a stable sort puts them in order.
    pub(super) fn slices(&self) -> impl Iterator<Item = RecordBatch> {
        self.ranges.iter().map(|(batch, rows)| self.batches[*batch].slice(rows.start, rows.len()))
    }

    /// The rows in order.
    pub fn sort(&self) -> Result<RecordBatch> {
        batch::gather(&self.order.schema, &self.batches, &self.sorted_rows())
    }

    /// The rows in order, as batches of at most `rows` rows.
    pub(super) fn sort_into(&self, rows: usize) -> impl Iterator<Item = Result<RecordBatch>> {
        let sorted = self.sorted_rows();
        (0..sorted.len()).step_by(rows).map(move |start| {
            let some = &sorted[start..sorted.len().min(start + rows)];
            batch::gather(&self.order.schema, &self.batches, some)
        })
    }

    /// Each row as its batch and its position there.
    fn sorted_rows(&self) -> Vec<(usize, usize)> {
        let mut rows = Vec::with_capacity(self.rows);
        for (batch, range) in &self.ranges {
            rows.extend(range.clone().map(|row| (*batch as u32, row as u32)));
        }
        let row = |index: usize| (rows[index].0 as usize, rows[index].1 as usize);
        let key = |index| Key::at(&self.keys[row(index).0], row(index).1);
        stable_order(self.rows, key).map(row).collect()
    }
}
