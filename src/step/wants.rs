//! What a step tells the one that feeds it, so that rows it would drop need not be made.

use crate::row::Interval;

/// Rows outside this make no difference to the step. By default, all do.
#[derive(Clone, Default)]
pub(crate) struct Wants {
    /// How many of the first.
    pub first: Option<u64>,
    /// Each holds for every row that is wanted.
    pub intervals: Vec<Interval>,
}

impl Wants {
    pub fn is_all(&self) -> bool {
        self.first.is_none() && self.intervals.is_empty()
    }
}
