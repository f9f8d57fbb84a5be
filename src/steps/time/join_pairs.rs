//! One batch of the output of a join in event time.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Builder};

use crate::error::Result;
use crate::row::{BatchBuilder, Type};
use crate::state::keyed::Packed;
use crate::steps::join::{LEFT, Matching, RIGHT};

/// Right rows, and the positions that pair them with the rows of one left batch.
pub(super) struct Pairs<'a> {
    matching: &'a Matching,
    /// Those of the right side's shape: its keys, then its fields.
    types: Vec<Type>,
    right: BatchBuilder,
    right_count: u32,
    positions: [UInt32Builder; 2],
    /// How many more rows it will look at, whether or not they give output.
    room: usize,
}

impl<'a> Pairs<'a> {
    pub fn new(matching: &'a Matching, room: usize) -> Result<Self> {
        let schema = &matching.sides[RIGHT].schema;
        let types = schema.fields().iter().map(|it| Type::of(it.data_type()));
        Ok(Self {
            matching,
            types: types.collect::<Result<_>>()?,
            right: BatchBuilder::new(Arc::clone(schema), 0)?,
            right_count: 0,
            positions: [(); 2].map(|()| UInt32Builder::with_capacity(0)),
            room,
        })
    }

    pub fn is_full(&self) -> bool {
        self.room == 0 || self.right.is_full(usize::MAX)
    }

    /// Counts a row that gives no output.
    pub fn pass(&mut self) {
        self.room = self.room.saturating_sub(1);
    }

    /// A left row's position, and a right row's key and fields. One without a partner is put out
    /// only if its side is kept.
    #[inline]
    pub fn put(&mut self, left: Option<usize>, right: Option<[&Packed; 2]>) -> Result<()> {
        self.pass();
        let [lefts, rights] = &self.matching.sides;
        if left.is_none() && !rights.is_kept || right.is_none() && !lefts.is_kept {
            return Ok(());
        }
        self.positions[LEFT].append_option(left.map(|it| it as u32));
        self.positions[RIGHT].append_option(right.map(|_| self.right_count));
        if let Some([key, row]) = right {
            let (keys, fields) = self.types.split_at(self.matching.key_fields.len());
            for (position, value) in key.unpack(keys).chain(row.unpack(fields)).enumerate() {
                self.right.push(position, &value?)?;
            }
            self.right.end_row();
            self.right_count += 1;
        }
        Ok(())
    }

    /// `left` has the left side's shape, and may have more columns after that.
    pub fn finish(self, left: Option<&RecordBatch>) -> Result<RecordBatch> {
        let shape = &self.matching.sides[LEFT].schema;
        let left = match left {
            Some(rows) => rows.project(&Vec::from_iter(0..shape.fields().len()))?,
            None => RecordBatch::new_empty(Arc::clone(shape)),
        };
        let [lefts, rights] = self.positions.map(|mut it| it.finish());
        self.matching.combine((&left, Some(&lefts)), (&self.right.finish()?, &rights))
    }
}
