//! Sorting rows in memory.
//!
//! A *keyed* batch has one extra last column: each row's sort key as bytes that compare in the
//! wanted order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, Float64Type, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};

use crate::error::Result;
use crate::row::batch;

const KEY: &str = "\0key";

/// An order of the rows of one schema.
pub(crate) struct Order {
    positions: Vec<usize>,
    converter: RowConverter,
    plain: SchemaRef,
    keyed: SchemaRef,
}

impl Order {
    /// Ascending with nulls last, which is what a plain `sort` gives.
    pub const ASCENDING: SortOptions = SortOptions { descending: false, nulls_first: false };

    pub fn new(schema: &SchemaRef, keys: &[(usize, SortOptions)]) -> Result<Arc<Self>> {
        let fields = keys.iter().map(|&(position, options)| {
            SortField::new_with_options(schema.field(position).data_type().clone(), options)
        });
        let key = Arc::new(Field::new(KEY, DataType::Binary, false));
        Ok(Arc::new(Self {
            positions: keys.iter().map(|(position, _)| *position).collect(),
            converter: RowConverter::new(fields.collect())?,
            plain: Arc::clone(schema),
            keyed: Arc::new(Schema::new(
                schema.fields().iter().cloned().chain([key]).collect::<Vec<_>>(),
            )),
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
        let keys: Vec<&[u8]> = (0..keys.len()).map(|row| keys.value(row)).collect();
        batch::take(rows, &UInt32Array::from_iter_values(stable_order(&keys).map(|it| it as u32)))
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

    /// Saved keys are never used again, since their encoding is Arrow's and may change.
    pub fn without_keys(&self, saved: RecordBatch) -> Result<RecordBatch> {
        let count = saved.schema_ref().index_of(KEY).unwrap_or(saved.num_columns());
        batch::restored(&self.plain, &saved.project(&Vec::from_iter(0..count))?)
    }

    pub(super) fn with_keys(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = batch.columns().to_vec();
        columns.push(Arc::new(self.keys(batch)?));
        batch::new(Arc::clone(&self.keyed), columns, batch.num_rows())
    }
}

/// The keys of a keyed batch.
pub(super) fn keys_of(keyed: &RecordBatch) -> &BinaryArray {
    keyed.column(keyed.num_columns() - 1).as_binary()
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

/// Ranges of keyed batches that are still to be sorted together. Any core can do that.
pub(crate) struct Piece {
    order: Arc<Order>,
    batches: Vec<RecordBatch>,
    /// Each range with the position of its batch. Equal keys keep this order.
    ranges: Vec<(usize, Range<usize>)>,
    rows: usize,
}

impl Piece {
    pub(super) fn new(order: &Arc<Order>) -> Self {
        Self { order: Arc::clone(order), batches: Vec::new(), ranges: Vec::new(), rows: 0 }
    }

    /// All the rows of batches that have no keys yet.
    pub(super) fn of(order: &Arc<Order>, batches: Vec<RecordBatch>) -> Result<Self> {
        let mut piece = Self::new(order);
        for batch in batches {
            let position = piece.add_batch(order.with_keys(&batch)?);
            piece.add_range(position, 0..batch.num_rows());
        }
        Ok(piece)
    }

    /// Returns the position by which [`Self::add_range`] refers to the batch.
    pub(super) fn add_batch(&mut self, keyed: RecordBatch) -> usize {
        self.batches.push(keyed);
        self.batches.len() - 1
    }

    pub(super) fn add_range(&mut self, batch: usize, range: Range<usize>) {
        self.rows += range.len();
        self.ranges.push((batch, range));
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The rows in order, without their keys.
    pub fn sort(&self) -> Result<RecordBatch> {
        batch::gather(&self.order.plain, &self.batches, &self.sorted_rows())
    }

    /// The rows in order, as keyed batches of at most `rows` rows.
    pub(super) fn sort_keyed(&self, rows: usize) -> impl Iterator<Item = Result<RecordBatch>> {
        let sorted = self.sorted_rows();
        (0..sorted.len()).step_by(rows).map(move |start| {
            batch::gather(
                &self.order.keyed,
                &self.batches,
                &sorted[start..sorted.len().min(start + rows)],
            )
        })
    }

    /// Each row as its batch and its position there.
    fn sorted_rows(&self) -> Vec<(usize, usize)> {
        let mut rows = Vec::with_capacity(self.rows);
        let mut keys = Vec::with_capacity(self.rows);
        for (batch, range) in &self.ranges {
            let batch_keys = keys_of(&self.batches[*batch]);
            rows.extend(range.clone().map(|row| (*batch, row)));
            keys.extend(range.clone().map(|row| batch_keys.value(row)));
        }
        stable_order(&keys).map(|index| rows[index]).collect()
    }
}

/// The positions of `keys` in order; equal keys keep theirs.
///
/// Twelve bytes of a key and its position make one integer, which sorts without a branch or a
/// pointer to follow. Keys that tie are sorted again by their next twelve bytes.
fn stable_order(keys: &[&[u8]]) -> impl Iterator<Item = usize> + use<> {
    const STEP: usize = 12;
    let position = |entry: u128| entry as u32 as usize;
    let mut entries: Vec<u128> = (0..keys.len() as u128).collect();
    let mut ties = vec![(0..keys.len(), 0)];
    while let Some((range, depth)) = ties.pop() {
        let tied = &mut entries[range.clone()];
        let Some(depth) = first_difference(tied.iter().map(|&it| keys[position(it)]), depth) else {
            continue;
        };
        for entry in tied.iter_mut() {
            *entry = (leading_bytes(&keys[position(*entry)][depth..]) >> 32 << 32)
                | position(*entry) as u128;
        }
        tied.sort_unstable();
        let mut start = range.start;
        for same in tied.chunk_by(|a, b| a >> 32 == b >> 32) {
            // No key is the start of another, so keys that tie to the end of one are equal.
            if same.len() > 1 && keys[position(same[0])].len() > depth + STEP {
                ties.push((start..start + same.len(), depth + STEP));
            }
            start += same.len();
        }
    }
    entries.into_iter().map(position)
}

/// The first offset from `depth` on at which the keys are not all alike.
fn first_difference<'a>(mut keys: impl Iterator<Item = &'a [u8]>, depth: usize) -> Option<usize> {
    let first = &keys.next()?[depth..];
    let mut common = first.len();
    for key in keys {
        if common == 0 {
            break;
        }
        // Mostly it stays the same, which one comparison shows.
        if !key[depth..].starts_with(&first[..common]) {
            common = first.iter().zip(&key[depth..]).take_while(|(a, b)| a == b).count();
        }
    }
    (common < first.len()).then_some(depth + common)
}

fn leading_bytes(key: &[u8]) -> u128 {
    u128::from_be_bytes(key.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..key.len()].copy_from_slice(key);
        padded
    }))
}
