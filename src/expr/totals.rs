//! The commonest aggregates over a whole column at once, for when all rows are in one group.

use std::cmp::Ordering;
use std::ops::Add;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, Decimal128Array, Int64Array, PrimitiveArray,
    StringViewArray,
};
use arrow::compute::{max, min, sum};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimeUnit,
    TimestampMicrosecondType,
};

use super::aggregate::WIDE_INTEGER;

/// The state of the aggregate `name` after `values`, as one row; `None` if it has no such shortcut.
pub(super) fn state(name: &str, values: &ArrayRef) -> Option<ArrayRef> {
    Some(match (name, values.data_type()) {
        ("count", _) => {
            Arc::new(Int64Array::from(vec![(values.len() - values.logical_null_count()) as i64]))
        }

        ("sum", DataType::Float64) => reduced::<Float64Type>(values, sum_in_order),
        ("sum", DataType::Int64) => {
            let total = sum_in_order::<Int64Type, i128>(values.as_primitive());
            Arc::new(Decimal128Array::from(vec![total]).with_data_type(WIDE_INTEGER))
        }
        ("sum", DataType::Decimal128(..)) => reduced::<Decimal128Type>(values, sum),
        ("min", _) => extreme(values, Ordering::Less)?,
        ("max", _) => extreme(values, Ordering::Greater)?,
        _ => return None,
    })
}

/// As a group's values are added. Arrow's sum would round floats in another way.
fn sum_in_order<T: ArrowPrimitiveType, S: From<T::Native> + Add<Output = S>>(
    values: &PrimitiveArray<T>,
) -> Option<S> {
    match values.nulls() {
        Some(nulls) => nulls.valid_indices().map(|row| values.value(row).into()).reduce(S::add),
        None => values.values().iter().copied().map(S::from).reduce(S::add),
    }
}

/// Floats have none, since Arrow orders NaN in another way than the accumulators.
fn extreme(values: &ArrayRef, side: Ordering) -> Option<ArrayRef> {
    fn of<T: ArrowPrimitiveType>(values: &ArrayRef, side: Ordering) -> ArrayRef {
        reduced::<T>(values, if side.is_lt() { min } else { max })
    }
    Some(match values.data_type() {
        DataType::Int64 => of::<Int64Type>(values, side),
        DataType::Decimal128(..) => of::<Decimal128Type>(values, side),
        DataType::Date32 => of::<Date32Type>(values, side),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            of::<TimestampMicrosecondType>(values, side)
        }
        DataType::Utf8View => {
            let strings = values.as_string_view();
            let row = match strings.nulls() {
                Some(nulls) => extreme_row(strings, nulls.valid_indices(), side),
                None => extreme_row(strings, 0..strings.len(), side),
            };
            values.slice(row?, 1)
        }
        _ => return None,
    })
}

fn reduced<T: ArrowPrimitiveType>(
    values: &ArrayRef,
    reduce: impl Fn(&PrimitiveArray<T>) -> Option<T::Native>,
) -> ArrayRef {
    let one = PrimitiveArray::<T>::from_iter([reduce(values.as_primitive())]);
    Arc::new(one.with_data_type(values.data_type().clone()))
}

/// Most strings lose by the first four bytes, which their views hold.
fn extreme_row(
    strings: &StringViewArray,
    mut rows: impl Iterator<Item = usize>,
    side: Ordering,
) -> Option<usize> {
    let (views, flip) = (&strings.views()[..], if side.is_lt() { u32::MAX } else { 0 });
    let rank = |view: u128| ((view >> 32) as u32).swap_bytes() ^ flip;
    let mut best = rows.next()?;
    let mut best_view = views[best];
    for row in rows {
        let view = views[row];

        // One test, which rarely holds, in place of two that hold at random.
        let contends =
            std::hint::select_unpredictable(view == best_view, 0, u64::from(rank(view)) + 1);
        if contends > rank(best_view).into() && strings.value(row).cmp(strings.value(best)) == side
        {
            (best, best_view) = (row, view);
        }
    }
    Some(best)
}
