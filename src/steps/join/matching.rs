//! What a join compares and what it puts out, whichever way it finds the matches.
//!
//! Both sides are first brought to one shape: the keys, in types that the sides share, and then
//! the fields that go into the output.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::is_not_null;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};

use super::{Duplicates, Join, JoinType, LEFT, RIGHT};
use crate::error::{Result, every};
use crate::row::{Type, batch, conform, convert, types};
use crate::state::{Numbering, Order};
use crate::step::Binder;

#[derive(Clone)]
pub(crate) struct Matching {
    pub key_fields: Vec<FieldRef>,
    pub sides: [Side; 2],
    /// Takes one match of several.
    pub only: Option<Duplicates>,
    nulls_match: bool,
    /// Output fields that show the right side's key when there is no left row, each with that key.
    shared_keys: Vec<(usize, usize)>,
    pub output: SchemaRef,
}

#[derive(Clone)]
pub(crate) struct Side {
    /// Where the input has each column of `schema`.
    positions: Vec<usize>,
    pub schema: SchemaRef,
    /// Whether its rows without a match are kept.
    pub is_kept: bool,
}

impl Matching {
    /// Also returns each side's keys, under their own names but with the shared types.
    pub fn bind(
        join: &Join,
        only: Option<Duplicates>,
        binder: &mut Binder,
    ) -> Result<(Self, [Vec<FieldRef>; 2])> {
        let inputs = [LEFT, RIGHT].map(|side| binder.inputs()[side].fields().to_vec());
        let keys = every(join.keys.0.iter().map(|(left, right)| {
            let positions = [binder.field_on(LEFT, left)?, binder.field_on(RIGHT, right)?];
            let field =
                conform::common(&inputs[LEFT][positions[LEFT]], &inputs[RIGHT][positions[RIGHT]]);
            Ok((positions, field.map_err(|error| error.about(left))?))
        }))?;
        let key_fields: Vec<FieldRef> = keys.iter().map(|(_, field)| Arc::clone(field)).collect();
        let keys_of = |side: usize| keys.iter().map(move |(positions, _)| positions[side]);

        let keeps_right = matches!(join.kind, JoinType::Right | JoinType::Full);
        let shares_keys = keeps_right && !join.keep_keys;
        let shared_keys: Vec<_> = keys_of(LEFT).zip(0..).filter(|_| shares_keys).collect();
        let mut left: Vec<(usize, FieldRef)> = inputs[LEFT].iter().cloned().enumerate().collect();
        for &(position, key) in &shared_keys {
            left[position].1 = Arc::clone(&key_fields[key]);
        }
        let right = added_fields(join, &keys_of(RIGHT).collect::<Vec<_>>(), binder)?;
        let output =
            types::schema_of(left.iter().chain(&right).map(|(_, field)| Arc::clone(field)))?;

        let side = |side: usize, fields: Vec<(usize, FieldRef)>, is_kept| {
            let columns = keys_of(side).zip(key_fields.iter().cloned()).chain(fields);
            let (positions, fields): (Vec<_>, Vec<_>) = columns.unzip();
            Side { positions, schema: Arc::new(Schema::new(fields)), is_kept }
        };
        let keeps_left = matches!(join.kind, JoinType::Left | JoinType::Full);
        let sides = [side(LEFT, left, keeps_left), side(RIGHT, right, keeps_right)];
        let named_keys = [LEFT, RIGHT].map(|side| {
            let named = |(position, key): (usize, &FieldRef)| {
                types::renamed(key, inputs[side][position].name())
            };
            keys_of(side).zip(&key_fields).map(named).collect()
        });
        let nulls_match = join.nulls_match;
        Ok((Self { key_fields, sides, only, nulls_match, shared_keys, output }, named_keys))
    }

    /// The same, for sides that have been numbered. Each side's number follows its fields.
    pub fn numbered(&self) -> Self {
        let sides = self
            .sides
            .clone()
            .map(|side| Side { schema: Numbering::new(&side.schema).schema, ..side });
        let fields = sides.iter().flat_map(|side| &side.schema.fields()[self.key_fields.len()..]);
        let output = Arc::new(Schema::new(fields.cloned().collect::<Vec<_>>()));
        Self { sides, output, ..self.clone() }
    }

    /// Like [`numbered`](Self::numbered), for inputs that have the number as their last field.
    pub fn of_numbered(&self, inputs: &[SchemaRef]) -> Self {
        let mut numbered = self.numbered();
        for (side, input) in numbered.sides.iter_mut().zip(inputs) {
            side.positions.push(input.fields().len());
        }
        numbered
    }

    /// Where the [numbered](Self::numbered) output has the number of the left row and of the right.
    pub fn numbers(&self) -> [usize; 2] {
        let left = self.width(LEFT);
        [left, left + 1 + self.width(RIGHT)]
    }

    /// How many fields a side puts out.
    pub fn width(&self, side: usize) -> usize {
        self.sides[side].schema.fields().len() - self.key_fields.len()
    }

    pub fn by_key(&self, side: usize) -> Result<Arc<Order>> {
        Order::ascending(&self.sides[side].schema, 0..self.key_fields.len())
    }

    /// Brings input rows to their side's shape.
    pub fn shape(&self, side: usize, rows: &RecordBatch) -> Result<RecordBatch> {
        let Side { positions, schema, .. } = &self.sides[side];
        let columns = positions.iter().zip(schema.fields()).map(|(&position, field)| {
            let came = rows.schema_ref().field(position);
            convert::convert_all(came, rows.column(position), Type::of(field.data_type())?)
                .map_err(|error| error.in_field(came.name()))
        });
        batch::new(Arc::clone(schema), columns.collect::<Result<_>>()?, rows.num_rows())
    }

    pub fn keys<'a>(&self, shaped: &'a RecordBatch) -> &'a [ArrayRef] {
        &shaped.columns()[..self.key_fields.len()]
    }

    /// The rows that match nothing, because of a null in their key, are null here.
    pub fn null_keys(&self, shaped: &RecordBatch) -> Option<NullBuffer> {
        let nulls =
            self.keys(shaped).iter().filter(|_| !self.nulls_match).map(|key| key.logical_nulls());
        nulls.reduce(|a, b| NullBuffer::union(a.as_ref(), b.as_ref()))?
    }

    /// One output row for each pair of positions; a null position is a missing partner. Without
    /// left positions, every left row is taken once.
    pub fn combine(
        &self,
        left: (&RecordBatch, Option<&UInt32Array>),
        right: (&RecordBatch, &UInt32Array),
    ) -> Result<RecordBatch> {
        let fields = |shaped: &RecordBatch| {
            shaped.project(&Vec::from_iter(self.key_fields.len()..shaped.num_columns()))
        };
        let mut columns = match left {
            (rows, Some(positions)) => batch::take(&fields(rows)?, positions)?.into_parts().1,
            (rows, None) => fields(rows)?.into_parts().1,
        };
        for &(field, key) in &self.shared_keys {
            let from_right = batch::take(&right.0.project(&[key])?, right.1)?;
            columns[field] =
                zip(&is_not_null(&columns[field])?, &columns[field], from_right.column(0))?;
        }
        columns.extend(batch::take(&fields(right.0)?, right.1)?.into_parts().1);
        batch::new(Arc::clone(&self.output), columns, right.1.len())
    }
}

/// The table's fields that go into the output, by position and under their new names.
fn added_fields(
    join: &Join,
    keys: &[usize],
    binder: &mut Binder,
) -> Result<Vec<(usize, FieldRef)>> {
    let table = Arc::clone(&binder.inputs()[RIGHT]);
    let added: Vec<(usize, String)> = match &join.fields {
        Some(fields) => every(
            fields.0.iter().map(|(old, new)| Ok((binder.field_on(RIGHT, old)?, new.clone()))),
        )?,
        None => {
            let names = table.fields().iter().map(|field| field.name().clone());
            names
                .enumerate()
                .filter(|(position, _)| join.keep_keys || !keys.contains(position))
                .collect()
        }
    };
    let field = |(position, mut name): (usize, String)| {
        // Both count as used, or pruning one would change what the other is called.
        if let Ok(taken) = binder.input().index_of(&name) {
            binder.note_uses(LEFT, [taken]);
            binder.note_uses(RIGHT, [position]);
            name += "_right";
        }
        (position, types::renamed(table.field(position), name))
    };
    Ok(added.into_iter().map(field).collect())
}
