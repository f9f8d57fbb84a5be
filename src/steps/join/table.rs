//! The right side of a hash join, in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::concat_batches;

use super::matching::Matching;
use super::{Duplicates, LEFT, RIGHT};
use crate::error::Result;
use crate::row::batch;
use crate::state::{KeyTable, Reservation, Store};

/// Stands for "no row".
const NONE: u32 = u32::MAX;

pub(super) struct Table {
    matching: Arc<Matching>,
    keys: KeyTable,
    /// Shaped rows: many batches while it is being built, and then one.
    pub batches: Vec<RecordBatch>,
    rows_size: usize,
    /// For each key, its first and its last row.
    ends: Vec<[u32; 2]>,
    /// For each row, the next with the same key.
    next: Vec<u32>,
    has_repeats: bool,
    /// For each row, whether it has been matched; empty unless the others are wanted.
    is_matched: Vec<AtomicBool>,
    reservation: Reservation,
}

/// Left rows on their way through a table. They may give more than one batch.
pub(super) struct Probe {
    table: Arc<Table>,
    rows: RecordBatch,
    /// For each row, its next match.
    matches: Vec<u32>,
    row: usize,
}

impl Table {
    pub fn new(matching: &Arc<Matching>, store: &Store) -> Self {
        Self {
            matching: Arc::clone(matching),
            keys: KeyTable::new(&matching.key_fields),
            batches: Vec::new(),
            rows_size: 0,
            ends: Vec::new(),
            next: Vec::new(),
            has_repeats: false,
            is_matched: Vec::new(),
            reservation: store.budget.table(),
        }
    }

    /// Adds shaped rows, and returns whether it still fits the budget.
    pub fn add(&mut self, rows: &RecordBatch) -> Result<bool> {
        let numbers = self.keys.insert(self.matching.keys(rows), rows.num_rows())?;
        let nulls = self.matching.null_keys(rows);
        let first_row = self.next.len();
        self.ends.resize(self.keys.len(), [NONE; 2]);
        self.next.resize(first_row + rows.num_rows(), NONE);
        let numbers = numbers.into_iter().enumerate();
        for (index, number) in
            numbers.filter(|(index, _)| nulls.as_ref().is_none_or(|it| it.is_valid(*index)))
        {
            let row = (first_row + index) as u32;
            match (&mut self.ends[number], self.matching.only) {
                (ends @ [NONE, _], _) | (ends, Some(Duplicates::Last)) => *ends = [row; 2],
                (_, Some(Duplicates::First)) => {}
                ([_, last], None) => {
                    self.next[std::mem::replace(last, row) as usize] = row;
                    self.has_repeats = true;
                }
            }
        }
        self.rows_size += batch::size(rows);
        self.batches.push(batch::compact(rows)?);
        // Making one batch of them all holds the rows twice.
        let size = 2 * self.rows_size + self.keys.size_when_grown() + 16 * self.next.len();
        Ok(self.next.len() < i32::MAX as usize && self.reservation.try_resize(size))
    }

    /// Blocks.
    pub fn finish(mut self) -> Result<Arc<Self>> {
        let side = &self.matching.sides[RIGHT];
        self.batches = vec![concat_batches(&side.schema, &self.batches)?];
        if side.is_kept {
            self.is_matched.resize_with(self.next.len(), AtomicBool::default);
        }
        Ok(Arc::new(self))
    }

    /// Notes that the rows with these keys have been matched. Returns the keys that are new.
    pub fn mark(&self, keys: &RecordBatch) -> Result<RecordBatch> {
        let numbers = self.keys.find(keys.columns(), keys.num_rows());
        let is_new = BooleanBuffer::collect_bool(numbers.len(), |index| {
            let first =
                self.ends.get(numbers[index]).map(|ends| ends[0]).filter(|row| *row != NONE);
            let first = first.filter(|row| !self.is_matched[*row as usize].load(Relaxed));
            let rows = std::iter::successors(first, |row| {
                Some(self.next[*row as usize]).filter(|it| *it != NONE)
            });
            rows.for_each(|row| self.is_matched[row as usize].store(true, Relaxed));
            first.is_some()
        });
        batch::filter(keys, is_new)
    }

    /// The output for the rows that have not been matched.
    pub fn unmatched(&self) -> Result<RecordBatch> {
        let rows = (0..self.is_matched.len() as u32)
            .filter(|row| !self.is_matched[*row as usize].load(Relaxed));
        let right = UInt32Array::from_iter_values(rows);
        let nothing = RecordBatch::new_empty(Arc::clone(&self.matching.sides[LEFT].schema));
        self.matching.combine(
            (&nothing, Some(&UInt32Array::new_null(right.len()))),
            (&self.batches[0], &right),
        )
    }
}

impl Probe {
    pub fn new(table: Arc<Table>, rows: &RecordBatch) -> Result<Self> {
        let rows = table.matching.shape(LEFT, rows)?;
        let numbers = table.keys.find(table.matching.keys(&rows), rows.num_rows());
        let matches = numbers
            .iter()
            .map(|number| table.ends.get(*number).map_or(NONE, |ends| ends[0]))
            .collect();
        Ok(Self { table, rows, matches, row: 0 })
    }

    pub fn is_done(&self) -> bool {
        self.row == self.rows.num_rows()
    }

    /// The next output rows, about `most` of them.
    pub fn next(&mut self, most: usize) -> Result<RecordBatch> {
        let table = &*self.table;
        let keeps_left = table.matching.sides[LEFT].is_kept;
        let (left, right) = if keeps_left && !table.has_repeats {
            self.row = self.rows.num_rows();
            (None, std::mem::take(&mut self.matches))
        } else {
            let (mut left, mut right) = (Vec::new(), Vec::new());
            while let Some(found) = self.matches.get_mut(self.row).filter(|_| right.len() < most) {
                if *found != NONE || keeps_left {
                    left.push(self.row as u32);
                    right.push(*found);
                }
                *found = table.next.get(*found as usize).copied().unwrap_or(NONE);
                self.row += usize::from(*found == NONE);
            }
            (Some(UInt32Array::from(left)), right)
        };

        let is_found =
            NullBuffer::new(BooleanBuffer::collect_bool(right.len(), |index| right[index] != NONE));
        let right = right.into_iter().map(|row| if row == NONE { 0 } else { row }).collect();
        let right = UInt32Array::new(right, Some(is_found).filter(|it| it.null_count() > 0));
        table.matching.combine((&self.rows, left.as_ref()), (&table.batches[0], &right))
    }
}
