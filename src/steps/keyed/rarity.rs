//! Tells whether keys hardly ever come again, from how often the first of them do.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::FieldRef;

use crate::error::Result;
use crate::state::KeyTable;

/// One row in about this many is looked up.
const STRIDE: usize = 16;

pub(super) struct Rarity {
    first_keys: KeyTable,
    width: usize,
    /// How many of the later rows were looked up and found.
    found: usize,
    /// The rows that no look-up stands for yet.
    passed: usize,
}

impl Rarity {
    /// The keys are the first columns of these and all later `states`.
    pub fn new(keys: &[FieldRef], states: &RecordBatch) -> Result<Self> {
        let (mut first_keys, width) = (KeyTable::new(keys), keys.len());
        first_keys.insert(&states.columns()[..width], states.num_rows())?;
        Ok(Self { first_keys, width, found: 0, passed: 0 })
    }

    /// What to reserve for it. Its table does not grow.
    pub fn size(&self) -> usize {
        self.first_keys.size_when_grown() / 2
    }

    /// Whether the first keys have come again less than once each.
    pub fn holds_after(&mut self, states: &RecordBatch) -> bool {
        self.passed += states.num_rows();
        let rows = (self.passed / STRIDE).min(states.num_rows());
        self.passed -= rows * STRIDE;
        let keys: Vec<ArrayRef> =
            states.columns()[..self.width].iter().map(|it| it.slice(0, rows)).collect();
        let numbers = self.first_keys.find(&keys, rows);
        self.found += numbers.iter().filter(|it| **it != KeyTable::ABSENT).count();
        self.found * STRIDE < self.first_keys.len()
    }
}
