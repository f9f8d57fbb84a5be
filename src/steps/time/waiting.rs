//! Rows that wait for the watermark, and then go on in order of time.
//!
//! They stay in batches, which may spill. A batch of which only some rows are due is split as in a
//! radix heap: the further off a row is, the wider the span of time that it shares a bucket with. So
//! a row is moved a few times at most, however disordered the input is.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{Int64Type, Schema, SchemaRef};

use super::field::{Times, extremes};
use crate::error::Result;
use crate::row::{Type, batch};
use crate::state::{Block, Merge, Numbering, Order, Sorter, Store};

/// Its rows have two more columns: the time, and a number that keeps rows of one time in order.
pub(super) struct Waiting {
    pub shape: Shape,
    /// No row is earlier than the key of its bucket.
    buckets: BTreeMap<i64, Vec<Block>>,
    /// The rows that are due: those that were put back, and then the others.
    first: Option<RecordBatch>,
    due: Option<Merge>,
    store: Store,
}

/// The columns of the rows, and their order.
#[derive(Clone)]
pub(super) struct Shape {
    timed: SchemaRef,
    pub numbering: Numbering,
    order: Arc<Order>,
}

impl Shape {
    pub fn new(schema: &Schema) -> Result<Self> {
        let fields = schema.fields().iter().cloned().chain([Type::Integer.field("\0time")]);
        let timed = Arc::new(Schema::new(Vec::from_iter(fields)));
        let numbering = Numbering::new(&timed);
        let order =
            Order::ascending(&numbering.schema, timed.fields().len() - 1..=numbering.position())?;
        Ok(Self { timed, numbering, order })
    }
}

impl Waiting {
    pub fn new(shape: &Shape, store: &Store) -> Self {
        let (buckets, first, due) = Default::default();
        Self { shape: shape.clone(), buckets, first, due, store: store.clone() }
    }

    /// Those of rows that it has given.
    pub fn times(rows: &RecordBatch) -> &[i64] {
        rows.column(rows.num_columns() - 2).as_primitive::<Int64Type>().values()
    }

    /// The rows as it keeps them.
    pub fn stamp(&mut self, rows: RecordBatch, times: Times) -> Result<RecordBatch> {
        let (_, mut columns, count) = rows.into_parts();
        columns.push(Arc::new(Int64Array::new(times, None)));
        self.shape.numbering.apply(batch::new(Arc::clone(&self.shape.timed), columns, count)?)
    }

    /// Rows that it has [saved](Self::blocks), as it keeps them.
    pub fn restored(&self, saved: RecordBatch) -> Result<RecordBatch> {
        self.shape.order.restored(&saved)
    }

    /// Adds rows as it keeps them.
    pub async fn add(&mut self, rows: RecordBatch) -> Result<()> {
        self.file(extremes(Self::times(&rows)).0, rows).await
    }

    /// The next of the rows that are before `end`, which never falls.
    pub async fn next_before(&mut self, end: i64) -> Result<Option<RecordBatch>> {
        while self.first.is_none() {
            if let Some(due) = &mut self.due {
                self.first = due.next_batch().await?;
                self.due.take_if(|_| self.first.is_none());
            } else if self.buckets.range(..end).next().is_some() {
                self.due = Some(self.take_before(end).await?);
            } else {
                break;
            }
        }
        Ok(self.first.take())
    }

    /// Has the rows that it gave last come next again, but for the first `used`.
    pub fn put_back(&mut self, rows: &RecordBatch, used: usize) {
        self.first = (used < rows.num_rows()).then(|| rows.slice(used, rows.num_rows() - used));
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block> {
        let due = self.due.iter().flat_map(Merge::blocks);
        let first = self.first.clone().and_then(Block::in_passing);
        first.into_iter().chain(due).chain(self.buckets.values().flatten().cloned())
    }

    async fn take_before(&mut self, end: i64) -> Result<Merge> {
        let mut sorter = Sorter::new(&self.shape.order, &self.store);
        let later = self.buckets.split_off(&end);
        for block in std::mem::replace(&mut self.buckets, later).into_values().flatten() {
            let rows = block.load().await?;
            if extremes(Self::times(&rows)).1 < end {
                sorter.push(&rows).await?;
                continue;
            }
            let mut parts = BTreeMap::<_, Vec<u32>>::new();
            for (row, time) in (0..).zip(Self::times(&rows)) {
                let width = ((time ^ end) as u64 | 1).ilog2();
                parts.entry((*time >= end).then(|| time >> width << width)).or_default().push(row);
            }
            for (bucket, indices) in parts {
                let part = batch::take(&rows, &indices.into())?;
                match bucket {
                    Some(start) => self.file(start, part).await?,
                    None => sorter.push(&part).await?,
                }
            }
            tokio::task::consume_budget().await;
        }
        sorter.finish().await
    }

    async fn file(&mut self, bucket: i64, rows: RecordBatch) -> Result<()> {
        match rows.num_rows() {
            0 => Ok(()),
            _ => self.store.append(self.buckets.entry(bucket).or_default(), rows).await,
        }
    }
}
