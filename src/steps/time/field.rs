//! The field that holds a row's event time, and what becomes of rows that are late.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Date32Array, Int64Array, NullArray, RecordBatch,
    TimestampMicrosecondArray, UInt32Array,
};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{Date32Type, Field, FieldRef, Int64Type, Schema, TimestampMicrosecondType};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::row::parse::MICROS_PER_DAY;
use crate::row::{Row, Time, Type, Value, types};
use crate::step::{Binder, Output};

/// The metadata key of a field that holds event time. Its value is the microseconds in one unit.
const MARK: &str = "samovar.event_time";

/// The years 1 to 9999.
const MICROS: RangeInclusive<i64> = -719_162 * MICROS_PER_DAY..=2_932_897 * MICROS_PER_DAY - 1;

/// What an integer that holds a time counts, from 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum TimeUnit {
    /// Seconds.
    #[serde(rename = "s")]
    Seconds,
    /// Milliseconds.
    #[serde(rename = "ms")]
    Milliseconds,
    /// Microseconds.
    #[serde(rename = "us")]
    Microseconds,
}

impl TimeUnit {
    fn micros(self) -> i64 {
        match self {
            Self::Seconds => 1_000_000,
            Self::Milliseconds => 1000,
            Self::Microseconds => 1,
        }
    }
}

/// An input field that holds event time.
#[derive(Clone)]
pub(in crate::steps) struct TimeField {
    pub position: usize,
    pub field: FieldRef,
    /// The microseconds in one of its units.
    pub unit: i64,
    kind: Type,
}

/// The event times of a batch in microseconds, all in the years 1 to 9999.
pub(super) type Times = ScalarBuffer<i64>;

impl TimeField {
    /// The field `name` of an input port, or else the one that an earlier step has marked.
    pub fn bind(
        binder: &mut Binder,
        port: usize,
        name: Option<&str>,
        unit: Option<TimeUnit>,
    ) -> Result<Self> {
        let name = name.map_or_else(|| marked_name(binder, port), |name| Ok(name.to_owned()))?;
        binder.field_on(port, &name)?;
        Self::of(&binder.inputs()[port], &name, unit)
    }

    /// The field `name` of some rows.
    pub fn of(schema: &Schema, name: &str, unit: Option<TimeUnit>) -> Result<Self> {
        let position = types::position(schema, name)?;
        let field = Arc::clone(&schema.fields()[position]);
        let kind = Type::of(field.data_type())?;
        let refuse = |why: &str, advice: &str| {
            let message = format!("`{name}` is {}, {why}", kind.with_article());
            Err(Error::invalid(message).about(name).help(advice))
        };
        let unit = match (kind, unit.map(TimeUnit::micros), mark(&field)) {
            (Type::Integer, Some(said), Some(marked)) if said != marked => {
                return refuse("to which an earlier step gave another unit", "leave out `unit`");
            }
            (Type::Integer | Type::Null, Some(unit), _)
            | (Type::Integer | Type::Null, _, Some(unit)) => unit,
            (Type::Integer, ..) => {
                return refuse("and what it counts is not known", "add `unit: s`, `ms` or `us`");
            }
            (Type::Timestamp | Type::Date, Some(_), _) => {
                return refuse("and only an integer has a `unit`", "leave out `unit`");
            }
            (Type::Timestamp | Type::Null, ..) => 1,
            (Type::Date, ..) => MICROS_PER_DAY,
            _ => {
                return refuse("not a time", "convert it to a timestamp, a date or an integer");
            }
        };
        Ok(Self { position, field, unit, kind })
    }

    /// A field like this one, which later steps take as their event time.
    pub fn marked(&self, name: &str) -> FieldRef {
        let mut metadata = self.field.metadata().clone();
        metadata.insert(MARK.to_owned(), self.unit.to_string());
        Arc::new(Field::clone(&self.field).with_name(name).with_metadata(metadata))
    }

    /// The rows that have a time, and their times. The others are rejected.
    pub fn read(&self, rows: RecordBatch, output: &mut Output) -> Result<(RecordBatch, Times)> {
        output.isolate(rows, |rows| self.times(rows))
    }

    /// Fails if any row's time is null or out of range.
    pub fn times(&self, rows: &RecordBatch) -> Result<Times> {
        self.range(rows)?;
        let values = self.values(rows.column(self.position));
        Ok(match self.unit {
            1 => values,
            unit => values.iter().map(|value| value * unit).collect(),
        })
    }

    /// Only the least and the greatest of the [`times`](Self::times).
    pub fn range(&self, rows: &RecordBatch) -> Result<(i64, i64)> {
        let column = rows.column(self.position);
        if column.logical_null_count() > 0 {
            return Err(self.rejection("the event time is null".into(), "filter such rows out"));
        }
        let (least, greatest) = extremes(&self.values(column));
        let range = (least.saturating_mul(self.unit), greatest.saturating_mul(self.unit));
        if range.0 < *MICROS.start() || range.1 > *MICROS.end() {
            let value = Value::at(column, 0).quoted();
            let why = format!("the event time {value} is not in the years 1 to 9999");
            return Err(self.rejection(why, "check the `unit`, or filter such rows out"));
        }
        Ok(range)
    }

    /// A column of this field's type. Each time must be a whole number of its units.
    pub fn column(&self, micros: impl ExactSizeIterator<Item = i64>) -> ArrayRef {
        let values = micros.map(|micros| micros / self.unit);
        match self.kind {
            Type::Integer => Arc::new(Int64Array::from_iter_values(values)),
            Type::Timestamp => Arc::new(TimestampMicrosecondArray::from_iter_values(values)),
            Type::Date => Arc::new(Date32Array::from_iter_values(values.map(|it| it as i32))),
            _ => Arc::new(NullArray::new(values.len())),
        }
    }

    /// Like [`column`](Self::column), for `rows` times that are all the same.
    pub fn repeated(&self, micros: i64, rows: usize) -> Result<ArrayRef> {
        let first = UInt32Array::from_value(0, rows);
        Ok(arrow::compute::take(&self.column([micros].into_iter()), &first, None)?)
    }

    fn values(&self, column: &ArrayRef) -> ScalarBuffer<i64> {
        match self.kind {
            Type::Integer => column.as_primitive::<Int64Type>().values().clone(),
            Type::Timestamp => column.as_primitive::<TimestampMicrosecondType>().values().clone(),
            Type::Date => column
                .as_primitive::<Date32Type>()
                .values()
                .iter()
                .map(|it| i64::from(*it))
                .collect(),
            _ => Vec::new().into(),
        }
    }

    fn rejection(&self, why: String, advice: &str) -> Error {
        Error::new(why).in_field(self.field.name()).with_code("event_time").help(advice)
    }
}

/// The least and the greatest.
#[inline]
pub(super) fn extremes(values: &[i64]) -> (i64, i64) {
    values.iter().fold((i64::MAX, i64::MIN), |(least, most), it| (least.min(*it), most.max(*it)))
}

fn mark(field: &Field) -> Option<i64> {
    field.metadata().get(MARK)?.parse().ok()
}

/// The same field, no longer taken as event time.
pub(super) fn unmarked(field: &Field) -> FieldRef {
    let mut metadata = field.metadata().clone();
    metadata.remove(MARK);
    Arc::new(field.clone().with_metadata(metadata))
}

fn marked_name(binder: &Binder, port: usize) -> Result<String> {
    let fields = binder.inputs().get(port).into_iter().flat_map(|schema| schema.fields());
    match fields.filter(|field| mark(field).is_some()).collect::<Vec<_>>()[..] {
        [only] => Ok(only.name().clone()),
        [] => Err(Error::invalid("it is not known which field holds the event time")
            .help("put a `watermark` step before this one, or name the field under `time`")),
        [a, b, ..] => {
            Err(Error::invalid(format!("both `{}` and `{}` hold event time", a.name(), b.name()))
                .help("name one under `time`"))
        }
    }
}

/// An output port for rows that came too late. The step must declare it in its `Ports`, and say
/// that it [diverts](crate::step::Bound::diverts) its input there.
#[derive(Clone)]
pub(super) struct LatePort {
    port: usize,
    /// As other steps name it.
    name: Arc<str>,
}

impl LatePort {
    /// The usual name.
    pub const NAME: &str = "late";

    pub fn new(binder: &Binder, port: usize, name: &str) -> Self {
        Self { port, name: format!("{}.{name}", binder.name).into() }
    }

    /// Fails if there are rows and no step reads them.
    pub fn put(&self, rows: RecordBatch, watermark: Time, output: &mut Output) -> Result<()> {
        match Row::all(&rows).next() {
            None => Ok(()),
            Some(_) if output.is_read(self.port) => output.put_batch_on(self.port, rows.clone()),
            Some(row) => Err(Error::new(format!(
                "the row ({row}) is late: the watermark is already at {watermark}"
            ))
            .help(format!("raise the watermark's `delay`, or have a step read `{}`", self.name))),
        }
    }
}
