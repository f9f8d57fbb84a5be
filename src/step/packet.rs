//! What travels from one step to the next.

use std::any::Any;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::row::batch;
use crate::row::serde::{self as row_serde, Layout};

/// A type that can stand for a row. Deriving `Serialize` and `Deserialize` is enough.
///
/// A struct's fields are the row's fields; any other type is one field named `value`. chrono's
/// dates and times are dates and timestamps, to the microsecond. What no field can hold, such as
/// a `Vec` or a nested struct, is JSON text. Between two steps of the same type, values pass as
/// they are.
pub trait Record: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Record for T {}

pub(crate) enum Packet {
    Batch(RecordBatch),
    Records(Box<dyn AnyRecords>),
    /// Something that only the next stage of the same step understands.
    Item {
        item: Box<dyn Any + Send>,
        size: usize,
    },
}

pub(crate) struct Records<T> {
    pub values: Vec<T>,
    pub layout: Arc<Layout>,
}

pub(crate) trait AnyRecords: Any + Send {
    fn rows(&self) -> usize;
    fn size(&self) -> usize;
    fn to_batch(&self) -> Result<RecordBatch>;
    fn split(self: Box<Self>, part_of: &[u32], parts: usize) -> Vec<Packet>;
}

impl<T: Record> AnyRecords for Records<T> {
    fn rows(&self) -> usize {
        self.values.len()
    }

    /// What the values own on the heap cannot be seen from here.
    fn size(&self) -> usize {
        size_of_val(self.values.as_slice())
    }

    fn to_batch(&self) -> Result<RecordBatch> {
        row_serde::write(&self.values, &self.layout)
    }

    fn split(self: Box<Self>, part_of: &[u32], parts: usize) -> Vec<Packet> {
        let packet =
            |values| Packet::Records(Box::new(Self { values, layout: Arc::clone(&self.layout) }));
        deal(self.values, part_of, parts).into_iter().map(packet).collect()
    }
}

fn deal<T>(values: impl IntoIterator<Item = T>, part_of: &[u32], parts: usize) -> Vec<Vec<T>> {
    let share = (part_of.len() + part_of.len() / 8).div_ceil(parts);
    let mut dealt: Vec<Vec<T>> = (0..parts).map(|_| Vec::with_capacity(share)).collect();
    values.into_iter().zip(part_of).for_each(|(value, part)| dealt[*part as usize].push(value));
    dealt
}

impl Packet {
    pub fn rows(&self) -> usize {
        match self {
            Self::Batch(batch) => batch.num_rows(),
            Self::Records(records) => records.rows(),
            Self::Item { .. } => 0,
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Batch(batch) => batch::size(batch),
            Self::Records(records) => records.size(),
            Self::Item { size, .. } => *size,
        }
    }

    pub fn to_batch(&self) -> Result<RecordBatch> {
        match self {
            Self::Batch(batch) => Ok(batch.clone()),
            Self::Records(records) => records.to_batch(),
            Self::Item { .. } => {
                Err(Error::new("an item can only go to the next stage of its step"))
            }
        }
    }

    /// Its values, if they are `T`s.
    pub fn records<T: Record>(&self) -> Option<&[T]> {
        let Self::Records(records) = self else { return None };
        (&**records as &dyn Any).downcast_ref::<Records<T>>().map(|it| it.values.as_slice())
    }

    /// Row `i` goes to part `part_of[i]`. Some parts may be empty.
    pub fn split(self, part_of: &[u32], parts: usize) -> Result<Vec<Self>> {
        if let Self::Records(records) = self {
            return Ok(records.split(part_of, parts));
        }
        let batch = self.to_batch()?;
        let part = |rows: Vec<u32>| batch::take(&batch, &UInt32Array::from(rows)).map(Self::Batch);
        deal(0.., part_of, parts).into_iter().map(part).collect()
    }
}
