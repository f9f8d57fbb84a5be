//! A step's input as [`Record`]s.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::Int64Type;
use serde::de::value::{self, I64Deserializer};
use tokio::time::Instant;

use crate::error::{Error, Result};
use crate::row::serde::{self as row_serde, Layout};
use crate::row::{Row, Type, types};
use crate::step::{Binder, Bound, Input, Output, Reads, Record, Snapshot};

/// Where the input has the fields of a record type.
#[derive(Clone)]
pub(super) struct Fields {
    /// `None` if the record is the input's only field.
    named: Option<Arc<[(String, usize)]>>,
    /// Whether it is the only field, and asks for an integer.
    is_integer: bool,
}

impl Fields {
    pub fn bind<T: Record>(binder: &mut Binder) -> Self {
        let (layout, input) = (Layout::of::<T>(), binder.input());
        if !layout.is_struct && input.fields().len() == 1 {
            binder.note_uses(0, [0]);
            let is_integer = layout.asked.iter().all(|it| it.kind == Some(Type::Integer));
            return Self { named: None, is_integer };
        }
        // A field that is missing may have a default, which only serde knows.
        let names = if layout.is_struct { &layout.schema } else { &input }.fields().iter();
        let named = names.map(|field| field.name().as_str()).filter_map(|own| {
            let aliases = layout.aliases.iter().filter(|it| it.1 == own).map(|it| it.0);
            let position = [own].into_iter().chain(aliases).find_map(|it| binder.field(it).ok());
            Some((own.to_owned(), position?))
        });
        Self { named: Some(named.collect()), is_integer: false }
    }

    /// A step that reads `T`s and puts out records of this `layout`.
    pub fn bound<T: Record>(layout: &Layout) -> Bound {
        Bound::new(Arc::clone(&layout.schema)).reads(Reads::Named).takes::<T>()
    }

    pub fn read<T: Record>(&self, row: Row) -> Result<T> {
        row_serde::read(row, self.named.as_deref())
    }

    /// The records of a batch as plain integers, if that is what they all are.
    fn integers(&self, rows: &RecordBatch) -> Option<ScalarBuffer<i64>> {
        let column = rows.columns().first().filter(|it| self.is_integer && it.null_count() == 0)?;
        Some(column.as_primitive_opt::<Int64Type>()?.values().clone())
    }
}

/// Gives a step its records one by one, whether they came as they are or as a batch.
pub(super) struct Records<T> {
    fields: Fields,
    values: std::vec::IntoIter<T>,
    /// A batch, and how much of it has been read.
    rows: Option<(RecordBatch, usize)>,
    /// The same rows, if they can be read without a look at their type.
    integers: Option<ScalarBuffer<i64>>,
}

/// The row that a record was read from, if it was.
#[derive(Clone)]
pub(super) struct Origin(Option<(RecordBatch, usize)>);

impl Origin {
    /// A step whose errors are read always gets batches, so then there is a row to send.
    pub fn reject(&self, error: Error, output: &mut Output) -> Result<()> {
        match &self.0 {
            Some((batch, index)) => output.put_error(Row { batch, index: *index }, error),
            None => Err(error),
        }
    }
}

impl<T: Record> Records<T> {
    pub fn new(fields: &Fields) -> Self {
        Self { fields: fields.clone(), values: Vec::new().into_iter(), rows: None, integers: None }
    }

    /// The next record. Rows that cannot be read as one go to the error hop.
    #[inline]
    pub fn next(&mut self, input: &mut Input, output: &mut Output) -> Result<Option<T>> {
        match self.values.next().or_else(|| self.next_integer()) {
            Some(value) => Ok(Some(value)),
            None => self.next_from_input(input, output),
        }
    }

    #[inline]
    fn next_integer(&mut self) -> Option<T> {
        let (integers, (_, next)) = (self.integers.as_ref()?, self.rows.as_mut()?);
        let read = T::deserialize(I64Deserializer::<value::Error>::new(*integers.get(*next)?));
        match read {
            Ok(_) => *next += 1,
            // The general way reads more types, and words the error.
            Err(_) => self.integers = None,
        }
        read.ok()
    }

    fn next_from_input(&mut self, input: &mut Input, output: &mut Output) -> Result<Option<T>> {
        loop {
            match &mut self.rows {
                Some((batch, next)) if *next < batch.num_rows() => {
                    let row = Row { batch, index: *next };
                    *next += 1;
                    match self.fields.read(row) {
                        Ok(value) => return Ok(Some(value)),
                        Err(error) => reject_unreadable(row, error, output)?,
                    }
                }
                _ => {
                    self.rows = input.get_batch().map(|batch| (batch, 0));
                    self.integers = self.rows.as_ref().and_then(|it| self.fields.integers(&it.0));
                    if self.rows.is_none() {
                        self.values = input.get_records().unwrap_or_default().into_iter();
                        return Ok(self.values.next());
                    }
                }
            }
        }
    }

    /// Whether it has given out all that it has taken from the input.
    pub fn is_empty(&self) -> bool {
        self.values.len() == 0
            && self.rows.as_ref().is_none_or(|(batch, next)| *next == batch.num_rows())
    }

    /// Saves what it has taken from the input and not given out.
    pub fn snapshot(&self, to: &mut Snapshot) -> Result<()> {
        match &self.rows {
            Some((batch, next)) => to.put_unread(0, batch.slice(*next, batch.num_rows() - next)),
            None => to.put_unread(0, row_serde::write(self.values.as_slice(), &Layout::of::<T>())?),
        }
        Ok(())
    }

    /// Where the last record came from.
    pub fn origin(&self) -> Origin {
        Origin(self.rows.as_ref().map(|(batch, next)| (batch.clone(), next - 1)))
    }
}

/// A field that the input lacks is a mistake in the transformation, not in one row.
pub(super) fn reject_unreadable(row: Row, error: Error, output: &mut Output) -> Result<()> {
    match error.missing_field().map(|name| types::position(row.batch.schema_ref(), name)) {
        Some(Err(missing)) => Err(missing),
        _ => output.put_error(row, error),
    }
}

/// How many records a turn takes on. A user's closure may take any time, and the task should still
/// get to yield about once a time slice.
pub(super) struct Pace {
    count: usize,
}

impl Pace {
    pub fn new() -> Self {
        Self { count: 16 }
    }

    /// Calls `turn` with a number of records, at most `most`, and adjusts the next by its time.
    pub fn run<R>(&mut self, most: usize, turn: impl FnOnce(usize) -> R) -> R {
        let (start, count) = (Instant::now(), self.count.min(most));
        let result = turn(count);
        self.count = match start.elapsed() {
            took if took < Duration::from_micros(250) => count.saturating_mul(4),
            took if took > Duration::from_millis(2) => count.div_ceil(4),
            _ => count,
        };
        result
    }
}
