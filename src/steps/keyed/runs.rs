//! A *run* is a stretch of consecutive rows whose keys are equal.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;

use crate::error::Result;
use crate::row::batch;
use crate::state::Order;
use crate::step::{Restored, Snapshot};

/// Why a step that works on runs cannot have copies.
pub(super) const NO_COPIES: &str = "each would see only some of the consecutive rows";

/// Finds where runs start, from one batch to the next. Without keys, all rows are one run.
#[derive(Clone)]
pub(super) struct Runs {
    keys: Vec<usize>,
    order: Arc<Order>,
    /// The keys of the last row that has passed, if any has.
    last: RecordBatch,
}

impl Runs {
    pub fn new(input: &SchemaRef, keys: &[usize]) -> Result<Self> {
        let schema = Arc::new(input.project(keys)?);
        let order = Order::ascending(&schema, 0..keys.len())?;
        Ok(Self { keys: keys.to_vec(), order, last: RecordBatch::new_empty(schema) })
    }

    pub fn last(&self) -> &RecordBatch {
        &self.last
    }

    /// Which of the rows that follow those that have [passed](Self::pass) start a run.
    pub fn starts(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let mut last = self.order.keys(&self.last)?.iter().flatten().next().map(<[u8]>::to_vec);
        self.order.key_starts(&rows.project(&self.keys)?, &mut last)
    }

    pub fn pass(&mut self, rows: &RecordBatch) -> Result<()> {
        if let Some(last) = rows.num_rows().checked_sub(1) {
            self.last = batch::compact(&rows.project(&self.keys)?.slice(last, 1))?;
        }
        Ok(())
    }

    /// Forgets the last run.
    pub fn end(&mut self) {
        self.last = self.last.slice(0, 0);
    }

    pub fn save(&self, to: &mut Snapshot) {
        to.put_rows("last key", self.last.clone());
    }

    pub async fn restore(&mut self, restored: &Restored) -> Result<()> {
        if let Some(saved) = restored.rows("last key").await?.pop() {
            self.last = batch::restored(self.last.schema_ref(), &saved)?;
        }
        Ok(())
    }
}
