//! Drops rows that cannot be among the first of a sort.

use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;

use crate::error::Result;
use crate::row::batch;
use crate::state::Order;
use crate::step::{Flow, Input, Output, Step};

/// These two keep the keys that it holds within a few megabytes.
pub(super) const MOST_ROWS: u64 = 20_000;
const LONGEST_KEY: usize = 256;

/// A row is dropped if enough rows that it has passed already sort before it.
#[derive(Clone)]
pub(super) struct ShortlistStage {
    order: Arc<Order>,
    rows: usize,
    /// The least keys that it has passed.
    keys: BinaryHeap<Vec<u8>>,
}

impl ShortlistStage {
    pub fn new(order: &Arc<Order>, rows: u64) -> Self {
        Self { order: Arc::clone(order), rows: rows as usize, keys: BinaryHeap::new() }
    }

    fn admits(&mut self, key: &[u8]) -> bool {
        let is_full = self.keys.len() == self.rows;
        if is_full && self.keys.peek().is_none_or(|last| key >= last.as_slice()) {
            return false;
        }
        if key.len() <= LONGEST_KEY {
            let mut kept = if is_full { self.keys.pop().unwrap_or_default() } else { Vec::new() };
            key.clone_into(&mut kept);
            self.keys.push(kept);
        }
        true
    }
}

impl Step for ShortlistStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(rows) = input.get_batch() {
            let keys = self.order.keys(&rows)?;
            let admitted =
                BooleanBuffer::collect_bool(rows.num_rows(), |row| self.admits(keys.value(row)));
            output.put_batch(batch::filter(&rows, admitted)?)?;
        }
        Ok(Flow::NeedInput)
    }
}
