//! What a column can hold. A value that the database would round or cut is refused here.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema};
use bytes::Bytes;

use super::lenient::convert_leniently;
use crate::error::{Error, Result};
use crate::row::convert::{convert, misfit};
use crate::row::format::{self, Cells};
use crate::row::{Type, Value, batch};

/// A column of a table or of a query.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Column {
    pub name: String,
    /// `None` if it takes values of any type.
    pub kind: Option<Type>,
    pub limit: Limit,
    /// Whether it is MySQL's `AUTO_INCREMENT`.
    pub is_automatic: bool,
    /// Whether it takes the nearest value that it can hold, and an empty string for null.
    pub(super) is_lenient: bool,
    /// The driver's own number for its type.
    pub(super) native: u32,
}

/// How a column differs from a field of its type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Limit {
    None,
    /// An integer of this many bits.
    Bits(u32),
    /// A 32-bit number.
    Single,
    /// A timestamp, or the text of a time, with this many decimals.
    Fraction(u32),
    Characters(usize),
    /// Like `Characters`, but spaces at the end mean nothing.
    Padded(usize),
    /// A decimal of more than 38 digits, with this many after the point.
    Wide(Option<u32>),
    /// A whole decimal that ends with this many zeros.
    Round(u32),
    /// SQLite stores what looks like a number as one, of 15 digits unless it is whole.
    Numeric,
    /// A decimal that is stored as its text.
    Spelled,
    /// SQLite would store NaN as null.
    NoNan,
}

/// Rows that fit the columns that they are for.
#[derive(Clone)]
pub(crate) struct Fitted {
    pub rows: RecordBatch,
    /// The same, in the driver's own form.
    pub(super) encoded: Option<Bytes>,
}

impl From<RecordBatch> for Fitted {
    fn from(rows: RecordBatch) -> Self {
        Self { rows, encoded: None }
    }
}

impl Column {
    pub(super) fn new(name: &str, kind: Type, limit: Limit) -> Self {
        let (is_automatic, is_lenient) = (false, false);
        Self { name: name.to_owned(), kind: Some(kind), limit, is_automatic, is_lenient, native: 0 }
    }

    pub fn lenient(self, is_lenient: bool) -> Self {
        Self { is_lenient, ..self }
    }

    /// One that takes every value as it is.
    pub fn any(name: &str) -> Self {
        Self { kind: None, ..Self::new(name, Type::Null, Limit::None) }
    }

    /// The same for a value that is only looked for. One that is too long is simply not found.
    pub fn without_length(self) -> Self {
        match self.limit {
            Limit::Characters(_) | Limit::Padded(_) | Limit::Fraction(_) => {
                Self { limit: Limit::None, ..self }
            }
            _ => self,
        }
    }

    /// A decimal column. Without a size, or with a larger one than a field has, it is read as the
    /// nearest that there is.
    pub(super) fn decimal(name: &str, size: Option<(u32, i32)>) -> Self {
        let (precision, scale, limit) = match size {
            Some((_, scale @ ..0)) => (38, 0, Limit::Round(scale.unsigned_abs())),
            Some((precision @ 1..=38, scale)) if scale.unsigned_abs() <= precision => {
                (precision, scale, Limit::None)
            }
            Some((_, scale)) => (38, scale.min(18), Limit::Wide(Some(scale.unsigned_abs()))),
            None => (38, 10, Limit::Wide(None)),
        };
        Self::new(name, Type::Decimal { precision: precision as u8, scale: scale as u8 }, limit)
    }

    /// Whether whatever fits the other fits this one, and is sent in the same way.
    pub(super) fn takes_all_of(&self, other: &Self) -> bool {
        let other = other.clone().lenient(self.is_lenient);
        *self == other
            || matches!(other.limit, Limit::Characters(_)) && *self == other.without_length()
    }

    /// The type in which a field's values are sent to it.
    pub fn carrier(&self, from: Type) -> Type {
        match (self.limit, from) {
            (Limit::Wide(_), Type::Integer | Type::Decimal { .. }) => from,
            (Limit::Wide(_) | Limit::Spelled, _) => Type::String,
            // Except in PostgreSQL, a boolean column is one of small numbers.
            (_, Type::Integer)
                if self.is_lenient && self.native == 0 && self.kind == Some(Type::Boolean) =>
            {
                from
            }
            (_, Type::Null) => self.kind.unwrap_or(Type::String),
            _ => self.kind.unwrap_or(from),
        }
    }

    /// Adds each row that does not fit to `misfits`.
    fn fit(
        &self,
        field: &Field,
        values: &ArrayRef,
        misfits: &mut Vec<(usize, Error)>,
    ) -> Result<ArrayRef> {
        let from = Type::of(values.data_type())?;
        let to = self.kind.filter(|_| self.limit == Limit::Spelled).unwrap_or(self.carrier(from));
        let mut failures = Vec::new();
        let mut fitted = match (from, self.limit) {
            _ if !self.is_lenient => convert(field, values, to, &mut failures)?,
            (Type::Boolean, Limit::Characters(..5) | Limit::Padded(..5)) => {
                let digits = convert(field, values, Type::Integer, &mut failures)?;
                convert(&Type::Integer.field(""), &digits, to, &mut failures)?
            }
            _ => convert_leniently(field, values, to, &mut failures)?,
        };
        let plain = to.field("");
        if !self.is_lenient
            && to == Type::Number
            && matches!(from, Type::Integer | Type::Decimal { .. })
        {
            let back = convert(&plain, &fitted, from, &mut Vec::new())?;
            failures.extend(
                (0..values.len()).filter(|it| Value::at(&back, *it) != Value::at(values, *it)),
            );
        }
        let shown = |row| Value::at(values, row);
        misfits.extend(failures.into_iter().map(|it| (it, misfit(&shown(it).to_string(), to))));
        if self.limit == Limit::Spelled {
            fitted = convert(&plain, &fitted, Type::String, &mut Vec::new())?;
        } else if self.limit != Limit::None
            && (!self.is_lenient || matches!(self.limit, Limit::Bits(_)))
        {
            let cells = format::Column::new(&plain, &fitted)?;
            for row in (0..fitted.len()).filter(|it| !cells.is_null(*it)) {
                if !self.limit.admits(&cells.cells, row) {
                    let message = format!("{} does not fit {}", shown(row).quoted(), self.limit);
                    misfits.push((row, Error::new(message).with_code("conversion")));
                }
            }
        }
        Ok(fitted)
    }
}

impl Limit {
    #[inline]
    fn admits(self, cells: &Cells, row: usize) -> bool {
        let is_within = |text: &str, most| text.len() <= most || text.chars().count() <= most;
        match (self, cells) {
            (Self::Bits(bits), Cells::Integer(values)) => {
                matches!(values[row] >> (bits - 1), -1 | 0)
            }
            (Self::Single, Cells::Number { values, .. }) => {
                values[row].is_nan() || widened(values[row] as f32) == values[row]
            }
            (Self::NoNan | Self::Numeric, Cells::Number { values, .. }) => !values[row].is_nan(),
            (Self::Fraction(digits), Cells::Timestamp(values)) => {
                values[row] % 10_i64.pow(6 - digits.min(6)) == 0
            }
            (Self::Fraction(digits), Cells::String(texts)) => {
                let fraction = texts.value(row).split_once('.').map_or("", |it| it.1).bytes();
                fraction.take_while(u8::is_ascii_digit).skip(digits as usize).all(|it| it == b'0')
            }
            (Self::Round(zeros), Cells::Decimal { values, .. }) => {
                values[row] % 10_i128.pow(zeros.min(38)) == 0
            }
            (Self::Characters(most), Cells::String(texts)) => is_within(texts.value(row), most),
            (Self::Padded(most), Cells::String(texts)) => {
                is_within(texts.value(row).trim_end_matches(' '), most)
            }
            (Self::Wide(Some(most)), Cells::Decimal { values, scale }) => {
                values[row] % 10_i128.pow(u32::from(*scale).saturating_sub(most)) == 0
            }
            (Self::Wide(Some(most)), Cells::String(texts)) => {
                decimals(texts.value(row)) <= i64::from(most)
            }
            (Self::Numeric, Cells::Decimal { values, scale }) => {
                as_number(values[row], *scale).is_some()
            }
            (Self::Numeric, Cells::String(texts)) => {
                let text = texts.value(row);
                let is_number = text.trim().parse::<f64>().is_ok()
                    && text.bytes().any(|byte| byte.is_ascii_digit());
                !is_number || text.parse::<i64>().is_ok_and(|it| it.to_string() == text)
            }
            _ => true,
        }
    }
}

/// Completes "it does not fit…".
impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Bits(bits) => write!(f, "a column of {bits}-bit integers"),
            Self::Single => f.write_str("a column of 32-bit numbers without being rounded"),
            Self::Fraction(digits) => {
                write!(f, "a column that keeps {digits} decimals of a second")
            }
            Self::Characters(most) | Self::Padded(most) => {
                write!(f, "a column of {most} characters")
            }
            Self::Wide(Some(scale)) => write!(f, "a column that keeps {scale} decimals"),
            Self::Round(zeros) => write!(f, "a column that rounds away the last {zeros} digits"),
            Self::Numeric => f.write_str("a column in which SQLite would make it another number"),
            _ => f.write_str("the column"),
        }
    }
}

/// How many decimals the text of a number needs.
fn decimals(text: &str) -> i64 {
    let (digits, exponent) = text.trim().split_once(['e', 'E']).unwrap_or((text.trim(), "0"));
    let fraction = digits.split_once('.').map_or("", |it| it.1).trim_end_matches('0');
    fraction.len() as i64 - i64::from(exponent.parse::<i32>().unwrap_or(0))
}

/// The number that a 32-bit one is written as: 0.1, and not 0.10000000149011612.
pub(super) fn widened(single: f32) -> f64 {
    zmij::Buffer::new().format(single).parse().unwrap_or(single.into())
}

/// A decimal as an integer, or as a number that gives the same digits back.
pub(super) fn as_number(mut units: i128, mut scale: u8) -> Option<Value<'static>> {
    const DIGITS: u128 = 10_u128.pow(15);
    while units.unsigned_abs() >= DIGITS && scale > 0 && units % 10 == 0 {
        (units, scale) = (units / 10, scale - 1);
    }
    match scale {
        0 => i64::try_from(units).ok().map(Value::Integer),
        _ if units.unsigned_abs() >= DIGITS => None,
        // Both are exact, so their quotient is correctly rounded.
        1..=22 => Some(Value::Number(units as f64 / 10_i128.pow(scale.into()) as f64)),
        _ => format!("{units}e-{scale}").parse().ok().map(Value::Number),
    }
}

/// The fields at `positions`, each as its column takes it, and what is wrong with each row that
/// does not fit. Those rows are still there.
pub(crate) fn fit(
    rows: &RecordBatch,
    positions: &[usize],
    columns: &[Column],
) -> Result<(RecordBatch, BTreeMap<usize, Error>)> {
    let (mut arrays, mut fields) = (Vec::new(), Vec::new());
    let mut problems = BTreeMap::<usize, Error>::new();
    for (&position, column) in positions.iter().zip(columns) {
        let (field, mut misfits) = (rows.schema_ref().field(position), Vec::new());
        let array = column.fit(field, rows.column(position), &mut misfits)?;
        for (row, error) in misfits {
            let error = error.in_field(field.name());
            let all = problems.remove(&row).map_or(error.clone(), |first| first.and([error]));
            problems.insert(row, all);
        }
        fields.push(Type::of(array.data_type())?.field(&column.name));
        arrays.push(array);
    }
    Ok((batch::new(Arc::new(Schema::new(fields)), arrays, rows.num_rows())?, problems))
}
