//! One call of a function: what is known of its arguments before any row moves, and the ways to
//! say what it does with the rows.

use std::fmt;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewBuilder, BooleanBuilder, Float64Builder, Int64Builder, NullArray,
    StringViewBuilder, TimestampMicrosecondBuilder,
};
use arrow::datatypes::FieldRef;
use chrono::NaiveDateTime;
use datafusion_expr::ColumnarValue;

use super::Function;
use super::arguments::{Argument, Constant};
use crate::error::{Error, Result};
use crate::row::{Type, Value, convert};

pub(super) struct Call {
    pub(super) function: &'static Function,
    pub(super) arguments: Vec<Given>,
}

pub(super) struct Given {
    pub field: FieldRef,
    pub kind: Type,
    /// One row.
    pub constant: Option<ArrayRef>,
}

/// The type of a call's result, and the code that computes it.
pub(super) struct Kernel {
    pub(super) kind: Type,
    pub(super) run: Box<Run>,
}

type Run = dyn Fn(&Columns) -> Result<ArrayRef> + Send + Sync;

/// The arguments of a call for one batch.
pub(super) struct Columns<'a> {
    pub(super) function: &'static Function,
    pub(super) values: &'a [ColumnarValue],
    pub rows: usize,
}

impl Function {
    fn position(&self, parameter: &str) -> usize {
        let position = self.parameters.iter().position(|it| *it == parameter);
        position.expect("a function asks only for its own parameters")
    }
}

impl Call {
    pub fn name(&self) -> &'static str {
        self.function.name
    }

    pub fn given(&self, parameter: &str) -> Option<&Given> {
        self.arguments.get(self.function.position(parameter))
    }

    /// An argument's type, which is `Null` if it is left out.
    pub fn kind(&self, parameter: &str) -> Type {
        self.given(parameter).map_or(Type::Null, |it| it.kind)
    }

    /// An argument that must be the same for all rows, and may be null or left out.
    pub fn option<A: Constant>(&self, argument: A) -> Result<Option<A::Cell<'_>>> {
        argument.check_if_given(self)?;
        match self.given(argument.name()) {
            Some(Given { constant: Some(value), .. }) => Ok(A::of(Value::at(value, 0))),
            None | Some(Given { kind: Type::Null, .. }) => Ok(None),
            Some(_) => Err(self
                .mistake(format_args!("takes a constant for `{}`", argument.name()))
                .help("write text in single quotes, a parameter too: '${name}'")),
        }
    }

    /// An argument that must be the same for all rows, and not null.
    pub fn constant<A: Constant>(&self, argument: A) -> Result<A::Cell<'_>> {
        let name = argument.name();
        self.option(argument)?.ok_or_else(|| self.missing(name))
    }

    /// An error that starts with the function's name.
    pub fn mistake(&self, rest: impl fmt::Display) -> Error {
        Error::new(format!("`{}` {rest}", self.name()))
    }

    pub fn wrong_type(&self, parameter: &str, wanted: &str) -> Error {
        let found = self.kind(parameter).with_article();
        self.mistake(format_args!("takes {wanted} for `{parameter}`, not {found}"))
    }

    pub fn require(&self, parameter: &str) -> Result<()> {
        self.given(parameter).map(drop).ok_or_else(|| self.missing(parameter))
    }

    fn missing(&self, parameter: &str) -> Error {
        self.mistake(format_args!("needs `{parameter}`")).help(self.function.usage())
    }

    /// Computes an `i64`, an `f64`, a `bool` or a `NaiveDateTime` for each row. `None` is null.
    pub fn map<A: Argument, R: Output>(
        &self,
        arguments: A,
        each: impl Fn(A::Cell<'_>) -> Result<Option<R>> + Send + Sync + 'static,
    ) -> Result<Kernel> {
        self.map_with(arguments, move |cells, _: &mut ()| each(cells))
    }

    /// The same with something to reuse from row to row, such as a buffer.
    pub fn map_with<A: Argument, R: Output, S: Default>(
        &self,
        arguments: A,
        each: impl Fn(A::Cell<'_>, &mut S) -> Result<Option<R>> + Send + Sync + 'static,
    ) -> Result<Kernel> {
        arguments.check(self)?;
        self.columns(R::KIND, move |columns| {
            let (column, mut scratch) = (arguments.column(columns)?, S::default());
            R::collect(columns.rows, |row| match A::cell(&column, row) {
                Some(cells) => each(cells, &mut scratch),
                None => Ok(None),
            })
        })
    }

    /// Writes each row's result into an empty `String` or `Vec<u8>`. `false` is null.
    pub fn write<A: Argument, B: Buffer>(
        &self,
        arguments: A,
        each: impl Fn(A::Cell<'_>, &mut B) -> Result<bool> + Send + Sync + 'static,
    ) -> Result<Kernel> {
        self.write_with(arguments, move |cells, out, _: &mut ()| each(cells, out))
    }

    /// The same with something to reuse from row to row.
    pub fn write_with<A: Argument, B: Buffer, S: Default>(
        &self,
        arguments: A,
        each: impl Fn(A::Cell<'_>, &mut B, &mut S) -> Result<bool> + Send + Sync + 'static,
    ) -> Result<Kernel> {
        arguments.check(self)?;
        self.columns(B::KIND, move |columns| {
            let (column, mut scratch) = (arguments.column(columns)?, S::default());
            B::collect(columns.rows, |row, out| match A::cell(&column, row) {
                Some(cells) => each(cells, out, &mut scratch),
                None => Ok(false),
            })
        })
    }

    /// Computes a whole column of type `kind`.
    pub fn columns(
        &self,
        kind: Type,
        run: impl Fn(&Columns) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Kernel> {
        Ok(Kernel { kind, run: Box::new(run) })
    }
}

impl Columns<'_> {
    /// An argument, with a value for each row.
    pub fn get(&self, parameter: &str) -> Result<ArrayRef> {
        self.at(self.function.position(parameter), self.rows)
    }

    /// An argument, with one value for all rows if it is a constant.
    pub fn compact(&self, parameter: &str) -> Result<ArrayRef> {
        self.at(self.function.position(parameter), 1)
    }

    fn at(&self, position: usize, repeats: usize) -> Result<ArrayRef> {
        match self.values.get(position) {
            Some(value) => convert::normalize(value.to_array(repeats)?),
            None => Ok(Arc::new(NullArray::new(repeats))),
        }
    }
}

/// What [`Call::map`] can give.
pub(super) trait Output: Sized {
    const KIND: Type;

    fn collect(rows: usize, each: impl FnMut(usize) -> Result<Option<Self>>) -> Result<ArrayRef>;
}

macro_rules! output {
    ($cell:ty, $kind:ident, $builder:ty, $held:expr) => {
        impl Output for $cell {
            const KIND: Type = Type::$kind;

            fn collect(
                rows: usize,
                mut each: impl FnMut(usize) -> Result<Option<Self>>,
            ) -> Result<ArrayRef> {
                let mut column = <$builder>::with_capacity(rows);
                for row in 0..rows {
                    column.append_option(each(row)?.map($held));
                }
                Ok(Arc::new(column.finish()))
            }
        }
    };
}

output!(i64, Integer, Int64Builder, std::convert::identity);
output!(f64, Number, Float64Builder, std::convert::identity);
output!(bool, Boolean, BooleanBuilder, std::convert::identity);
output!(NaiveDateTime, Timestamp, TimestampMicrosecondBuilder, |it| it
    .and_utc()
    .timestamp_micros());

/// What [`Call::write`] can write to.
pub(super) trait Buffer {
    const KIND: Type;

    fn collect(rows: usize, each: impl FnMut(usize, &mut Self) -> Result<bool>)
    -> Result<ArrayRef>;
}

macro_rules! buffer {
    ($buffer:ty, $kind:ident, $builder:ty) => {
        impl Buffer for $buffer {
            const KIND: Type = Type::$kind;

            fn collect(
                rows: usize,
                mut each: impl FnMut(usize, &mut Self) -> Result<bool>,
            ) -> Result<ArrayRef> {
                let (mut column, mut cell) = (<$builder>::with_capacity(rows), Self::new());
                for row in 0..rows {
                    cell.clear();
                    match each(row, &mut cell)? {
                        true => column.try_append_value(&cell)?,
                        false => column.append_null(),
                    }
                }
                Ok(Arc::new(column.finish()))
            }
        }
    };
}

buffer!(String, String, StringViewBuilder);
buffer!(Vec<u8>, Binary, BinaryViewBuilder);
