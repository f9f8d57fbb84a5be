//! The functions of the `neighbours` step.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, AsArray, Float64Array, Int64Array, PrimitiveArray,
    RecordBatch, UInt32Array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat, take};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, FieldRef, Float64Type, Int64Type, Schema,
};

use crate::error::{Error, Result};
use crate::row::{Type, batch, convert};
use crate::step::{Binder, Expr};

const FARTHEST: usize = 100_000;

const FUNCTIONS: [(&str, Function); 8] = [
    ("lag", Function::Lag),
    ("lead", Function::Lead),
    ("last_known", Function::LastKnown),
    ("row_number", Function::RowNumber),
    ("group_number", Function::GroupNumber),
    ("running_sum", Function::RunningSum),
    ("running_count", Function::RunningCount),
    ("moving_avg", Function::MovingAverage),
];

#[derive(Clone, Copy, PartialEq)]
enum Function {
    Lag,
    Lead,
    LastKnown,
    RowNumber,
    GroupNumber,
    RunningSum,
    RunningCount,
    MovingAverage,
}

#[derive(Clone)]
pub(super) struct Call {
    pub field: FieldRef,
    /// One column of the field's type: what later rows need of the rows so far.
    pub memory: RecordBatch,
    function: Function,
    argument: Expr,
    distance: usize,
}

impl Call {
    /// Reads a text such as `lag(amount, 2)`, for the field `name`.
    pub fn bind(name: &str, text: &str, binder: &mut Binder) -> Result<Self> {
        let mistake = |why: &str| Error::invalid(format!("`{text}` {why}")).about(text);
        let call = text.trim().strip_suffix(')').and_then(|it| it.split_once('('));
        let (word, inner) = call.ok_or_else(|| mistake("is not a call such as `lag(amount)`"))?;
        let word = word.trim().to_lowercase();
        let unknown = || Error::unknown("function", &word, FUNCTIONS.iter().map(|it| it.0));
        let function = FUNCTIONS.iter().find(|it| it.0 == word).ok_or_else(unknown)?.1;

        let (mut inner, mut distance) = (inner.trim(), 1);
        if matches!(function, Function::Lag | Function::Lead | Function::MovingAverage)
            && let Some((first, last)) = inner.rsplit_once(',')
            && let Ok(number) = binder.expand(last)?.trim().parse()
        {
            (inner, distance) = (first, number);
        }
        if !(usize::from(function == Function::MovingAverage)..=FARTHEST).contains(&distance) {
            return Err(mistake("must reach from 1 to 100,000 rows"));
        }
        let argument = binder.expression(&match function {
            Function::RowNumber | Function::GroupNumber if inner.is_empty() => "1".into(),
            Function::RowNumber | Function::GroupNumber => return Err(mistake("takes no value")),
            Function::RunningCount => {
                format!("case when ({inner}) is null then 0 else 1 end").into()
            }
            _ => inner.into(),
        })?;
        let field = match (function, Type::of(argument.field(name).data_type())?) {
            (Function::RunningSum | Function::MovingAverage, kind)
                if !kind.is_numeric() && kind != Type::Null =>
            {
                return Err(mistake(&format!("needs a number, not {}", kind.with_article())));
            }
            (Function::MovingAverage, _) => Type::Number.field(name),
            (Function::RunningSum, Type::Decimal { scale, .. }) => {
                Type::Decimal { precision: 38, scale }.field(name)
            }
            _ => argument.field(name),
        };
        let memory = Schema::new([Type::of(field.data_type())?.field("value")]);
        Ok(Self {
            memory: RecordBatch::new_empty(memory.into()),
            field,
            function,
            argument,
            distance,
        })
    }

    pub fn rows_ahead(&self) -> usize {
        if self.function == Function::Lead { self.distance } else { 0 }
    }

    /// In the field's type.
    pub fn argument(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        let values = self.argument.evaluate(rows);
        let values = values.and_then(|values| convert::cast(&values, self.field.data_type()));
        values.map_err(|error| error.in_field(self.field.name()))
    }

    /// The results for the first `count` rows, of which there is at least one. `starts` tells which
    /// rows start a group.
    pub fn advance(
        &mut self,
        values: &ArrayRef,
        starts: &BooleanBuffer,
        count: usize,
    ) -> Result<ArrayRef> {
        if self.function == Function::Lead {
            return self.lead(values, starts, count);
        }
        let (values, starts) = (values.slice(0, count), &starts.slice(0, count));
        let (results, memory) = match self.function {
            Function::Lag => self.lag(&values, starts)?,
            Function::MovingAverage => self.moving_average(&values, starts),
            _ => {
                let results = self.running(&values, starts)?;
                (Arc::clone(&results), results.slice(count - 1, 1))
            }
        };
        self.memory = batch::compact(&RecordBatch::try_new(self.memory.schema(), vec![memory])?)?;
        Ok(results)
    }

    fn lead(&self, values: &ArrayRef, starts: &BooleanBuffer, count: usize) -> Result<ArrayRef> {
        let (mut ends, mut end) = (starts.set_indices(), 0);
        let positions = (0..count).map(|row| {
            while end <= row {
                end = ends.next().unwrap_or(starts.len());
            }
            (row + self.distance < end).then_some((row + self.distance) as u32)
        });
        Ok(take(values, &UInt32Array::from_iter(positions), None)?)
    }

    fn lag(&self, values: &ArrayRef, starts: &BooleanBuffer) -> Result<(ArrayRef, ArrayRef)> {
        let all = concat(&[self.memory.column(0), values])?;
        let mut start = 0;
        let positions = starts.iter().zip(self.memory.num_rows()..).map(|(is_start, row)| {
            start = if is_start { row } else { start };
            (row >= start + self.distance).then(|| (row - self.distance) as u32)
        });
        let results = take(&all, &UInt32Array::from_iter(positions), None)?;
        let kept = self.distance.min(all.len() - start);
        Ok((results, all.slice(all.len() - kept, kept)))
    }

    fn moving_average(&self, values: &ArrayRef, starts: &BooleanBuffer) -> (ArrayRef, ArrayRef) {
        let mut known = self.memory.column(0).as_primitive::<Float64Type>().values().to_vec();
        let rows = values.as_primitive::<Float64Type>().iter().zip(starts);
        let results = Float64Array::from_iter(rows.map(|(value, is_start)| {
            if is_start {
                known.clear();
            }
            known.extend(value);
            // Subtracting from a running sum would let rounding errors and infinities stay for ever.
            let window = &known[known.len().checked_sub(self.distance)?..];
            Some(window.iter().sum::<f64>() / self.distance as f64)
        }));
        let memory = known.split_off(known.len().saturating_sub(self.distance));
        (Arc::new(results), Arc::new(Float64Array::from(memory)))
    }

    /// For the functions that remember only their last result.
    fn running(&self, values: &ArrayRef, starts: &BooleanBuffer) -> Result<ArrayRef> {
        let last = self.memory.column(0);
        Ok(match (self.function, values.data_type()) {
            (_, DataType::Null) => Arc::clone(values),
            (Function::LastKnown, _) => {
                let mut known = (!last.is_empty()).then_some(0);
                let positions = starts.iter().enumerate().map(|(row, is_start)| {
                    let own = values.is_valid(row).then_some((last.len() + row) as u32);
                    known = own.or(known.filter(|_| !is_start));
                    known
                });
                take(&concat(&[last, values])?, &UInt32Array::from_iter(positions), None)?
            }
            (Function::GroupNumber, _) => {
                let steps = Int64Array::from_iter_values(starts.iter().map(i64::from));
                Arc::new(sums::<Int64Type>(last, &steps, &BooleanBuffer::new_unset(steps.len()))?)
            }
            (_, DataType::Int64) => Arc::new(sums::<Int64Type>(last, values, starts)?),
            (_, DataType::Float64) => Arc::new(sums::<Float64Type>(last, values, starts)?),
            (_, kind) => {
                let sums = sums::<Decimal128Type>(last, values, starts)?;
                sums.validate_decimal_precision(38).map_err(|_| overflow())?;
                Arc::new(sums.with_data_type(kind.clone()))
            }
        })
    }
}

fn sums<T: ArrowPrimitiveType>(
    last: &dyn Array,
    values: &dyn Array,
    starts: &BooleanBuffer,
) -> Result<PrimitiveArray<T>> {
    let mut sum = last.as_primitive::<T>().iter().next().flatten();
    let sums = values.as_primitive::<T>().iter().zip(starts).map(|(value, is_start)| {
        sum = match (sum.filter(|_| !is_start), value) {
            (Some(sum), Some(value)) => Some(sum.add_checked(value).map_err(|_| overflow())?),
            (sum, value) => sum.or(value),
        };
        Ok(sum)
    });
    sums.collect()
}

fn overflow() -> Error {
    Error::new("the running sum overflows").help("cast the values to double inside the sum")
}
