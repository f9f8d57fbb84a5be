//! `last_value` for many groups at once. DataFusion keeps an accumulator for each group, unless the
//! call has an `ORDER BY`. The state is the same as there: the value, and whether there is one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use datafusion_common::{DataFusionError, Result};
use datafusion_expr::{EmitTo, GroupsAccumulator};

use crate::row::batch;

/// The place of the null that stands for a group without a value.
const UNSET: (usize, usize) = (0, 0);

pub(super) struct LastValues {
    /// A null, and then the columns that values have come in.
    columns: Vec<ArrayRef>,
    /// For each group, the column and the row of its value.
    places: Vec<(usize, usize)>,
    /// What the columns hold, in rows and in bytes.
    rows: usize,
    size: usize,
}

impl LastValues {
    pub fn new(kind: &DataType) -> Self {
        Self { columns: vec![new_null_array(kind, 1)], places: Vec::new(), rows: 0, size: 0 }
    }

    fn gather(&self, places: &[(usize, usize)]) -> Result<ArrayRef> {
        let columns: Vec<&dyn Array> = self.columns.iter().map(AsRef::as_ref).collect();
        Ok(interleave(&columns, places)?)
    }

    fn keep(&mut self, column: ArrayRef) -> Result<()> {
        let rows = batch::compact(&RecordBatch::try_from_iter([("", column)])?)
            .map_err(|error| DataFusionError::External(error.into()))?;
        self.rows += rows.num_rows();
        self.size += batch::size(&rows);
        self.columns.push(Arc::clone(rows.column(0)));
        Ok(())
    }

    /// Lets go of the values that have been replaced.
    fn compact(&mut self) -> Result<()> {
        let values = self.gather(&self.places)?;
        self.columns.truncate(1);
        (self.rows, self.size) = (0, 0);
        let places = self.places.iter_mut().enumerate().filter(|(_, place)| **place != UNSET);
        places.for_each(|(group, place)| *place = (1, group));
        self.keep(values)
    }
}

impl GroupsAccumulator for LastValues {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.places.resize(count, UNSET);
        for (row, group) in groups.iter().enumerate() {
            if filter.is_none_or(|it| it.is_valid(row) && it.value(row)) {
                self.places[*group] = (self.columns.len(), row);
            }
        }
        self.keep(Arc::clone(&values[0]))?;
        if self.rows > 2 * count { self.compact() } else { Ok(()) }
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.update_batch(states, groups, Some(states[1].as_boolean()), count)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let places = emit.take_needed(&mut self.places);
        self.gather(&places)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let places = emit.take_needed(&mut self.places);
        let is_set = BooleanArray::from_iter(places.iter().map(|place| *place != UNSET));
        Ok(vec![self.gather(&places)?, Arc::new(is_set)])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let is_set = filter.cloned().unwrap_or_else(|| vec![true; values[0].len()].into());
        Ok(vec![Arc::clone(&values[0]), Arc::new(is_set)])
    }

    fn size(&self) -> usize {
        self.size + size_of_val(&self.places[..])
    }
}
