//! How a function asks for its arguments: `Text("name")` is the parameter `name` as a `&str`.
//!
//! A tuple asks for several. A row in which any is null gives null, unless that one is
//! [`Nullable`].

use std::borrow::Cow;

use arrow::array::{
    Array, ArrayRef, BinaryViewArray, BooleanArray, Float64Array, Int64Array, StringViewArray,
    TimestampMicrosecondArray,
};
use arrow::temporal_conversions::timestamp_us_to_datetime;
use chrono::NaiveDateTime;

use super::call::{Call, Columns};
use crate::error::Result;
use crate::row::{Type, Value, convert};

pub(super) trait Argument: Send + Sync + 'static {
    type Column;
    type Cell<'a>;

    /// Fails if the call gives it a value of another type, or none.
    fn check(&self, call: &Call) -> Result<()>;

    /// The same, but it may be left out.
    fn check_if_given(&self, call: &Call) -> Result<()> {
        self.check(call)
    }

    fn column(&self, columns: &Columns) -> Result<Self::Column>;

    fn cell(column: &Self::Column, row: usize) -> Option<Self::Cell<'_>>;
}

/// An argument that can be asked for as a constant.
pub(super) trait Constant: Argument {
    fn name(&self) -> &'static str;

    fn of(value: Value<'_>) -> Option<Self::Cell<'_>>;
}

/// A column, or a constant as a column of one row.
pub(super) struct Cells<A> {
    array: A,
    /// All ones, or zero for a constant.
    row_mask: usize,
}

impl<A: Array> Cells<A> {
    fn new(array: A) -> Self {
        Self { row_mask: if array.len() == 1 { 0 } else { usize::MAX }, array }
    }
}

macro_rules! argument {
    ($(#[$doc:meta])* $name:ident, $cell:ty, $wanted:literal, $held_as:ident $(| $fits:pat_param)*,
     $array:ty, $read:expr,
     $($value:pat => $constant:expr),+) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub(super) struct $name(pub &'static str);

        impl Argument for $name {
            type Column = Cells<$array>;
            type Cell<'a> = $cell;

            fn check(&self, call: &Call) -> Result<()> {
                call.require(self.0)?;
                self.check_if_given(call)
            }

            fn check_if_given(&self, call: &Call) -> Result<()> {
                match call.kind(self.0) {
                    Type::Null | Type::$held_as $(| $fits)* => Ok(()),
                    _ => Err(call.wrong_type(self.0, $wanted)),
                }
            }

            fn column(&self, columns: &Columns) -> Result<Self::Column> {
                let array = convert::cast(&columns.compact(self.0)?, &Type::$held_as.data_type())?;
                Ok(Cells::new(<$array>::from(array.to_data())))
            }

            #[inline]
            fn cell(column: &Self::Column, row: usize) -> Option<Self::Cell<'_>> {
                let row = row & column.row_mask;
                column.array.is_valid(row).then(|| column.array.value(row)).and_then($read)
            }
        }

        impl Constant for $name {
            fn name(&self) -> &'static str {
                self.0
            }

            fn of(value: Value<'_>) -> Option<Self::Cell<'_>> {
                match value {
                    $($value => Some($constant),)+
                    _ => None,
                }
            }
        }
    };
}

argument!(Text, &'a str, "a string", String, StringViewArray, Some,
    Value::String(Cow::Borrowed(it)) => it);
argument!(Bytes, &'a [u8], "binary", Binary | Type::String, BinaryViewArray, Some,
    Value::Binary(Cow::Borrowed(it)) => it, Value::String(Cow::Borrowed(it)) => it.as_bytes());
argument!(Integer, i64, "an integer", Integer, Int64Array, Some, Value::Integer(it) => it);
argument!(Boolean, bool, "a boolean", Boolean, BooleanArray, Some, Value::Boolean(it) => it);
argument!(Number, f64, "a number", Number | Type::Integer | Type::Decimal { .. }, Float64Array,
    Some, Value::Number(it) => it, Value::Integer(it) => it as f64);
argument!(Timestamp, NaiveDateTime, "a date or a timestamp", Timestamp | Type::Date,
    TimestampMicrosecondArray, timestamp_us_to_datetime, Value::Timestamp(it) => it);

/// A value of any type. [`Call::kind`] says which.
#[derive(Clone, Copy)]
pub(super) struct Any(pub &'static str);

impl Argument for Any {
    type Column = Cells<ArrayRef>;
    type Cell<'a> = Value<'a>;

    fn check(&self, call: &Call) -> Result<()> {
        call.require(self.0)
    }

    fn check_if_given(&self, _: &Call) -> Result<()> {
        Ok(())
    }

    fn column(&self, columns: &Columns) -> Result<Self::Column> {
        columns.compact(self.0).map(Cells::new)
    }

    fn cell(column: &Self::Column, row: usize) -> Option<Value<'_>> {
        Some(Value::at(&column.array, row & column.row_mask)).filter(|it| *it != Value::Null)
    }
}

/// An argument as an `Option`: it may be null, or left out.
#[derive(Clone, Copy)]
pub(super) struct Nullable<A>(pub A);

impl<A: Argument> Argument for Nullable<A> {
    type Column = A::Column;
    type Cell<'a> = Option<A::Cell<'a>>;

    fn check(&self, call: &Call) -> Result<()> {
        self.0.check_if_given(call)
    }

    fn column(&self, columns: &Columns) -> Result<Self::Column> {
        self.0.column(columns)
    }

    #[inline]
    fn cell(column: &Self::Column, row: usize) -> Option<Self::Cell<'_>> {
        Some(A::cell(column, row))
    }
}

macro_rules! tuple {
    ($($part:ident $index:tt),+) => {
        impl<$($part: Argument),+> Argument for ($($part,)+) {
            type Column = ($($part::Column,)+);
            type Cell<'a> = ($($part::Cell<'a>,)+);

            fn check(&self, call: &Call) -> Result<()> {
                $(self.$index.check(call)?;)+
                Ok(())
            }

            fn column(&self, columns: &Columns) -> Result<Self::Column> {
                Ok(($(self.$index.column(columns)?,)+))
            }

            #[inline]
            fn cell(column: &Self::Column, row: usize) -> Option<Self::Cell<'_>> {
                Some(($($part::cell(&column.$index, row)?,)+))
            }
        }
    };
}

tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);

/// For a function that reads nothing from the rows.
impl Argument for () {
    type Column = ();
    type Cell<'a> = ();

    fn check(&self, _: &Call) -> Result<()> {
        Ok(())
    }

    fn column(&self, _: &Columns) -> Result<()> {
        Ok(())
    }

    fn cell((): &(), _: usize) -> Option<()> {
        Some(())
    }
}
