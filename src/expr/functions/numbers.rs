//! Rounding by a chosen rule, and decimal arithmetic with a chosen scale.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::Decimal128Array;
use arrow::datatypes::{Decimal128Type, DecimalType, i256};

use super::arguments::Argument;
use super::{Any, Call, Function, Integer, Kernel, Nullable, Number, Text};
use crate::error::{Error, Result};
use crate::row::{Rounding, Type, Value, decimals};
use crate::text::java;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("round_by", &["value", "digits", "rounding"], round_by),
    Function::new("to_decimal", &["value", "scale"], |call| {
        check_numeric(call, &["value"])?;
        decimals(call, decimal_type(call)?, Any("value"), |value, _| Exact::of(&value))
    }),
    Function::new("decimal_multiply", &["a", "b", "scale"], |call| {
        arithmetic(call, |a, b, _| {
            Ok(Exact { units: a.units.wrapping_mul(b.units), scale: a.scale + b.scale })
        })
    }),
    Function::new("decimal_divide", &["a", "b", "scale"], |call| {
        arithmetic(call, |a, b, scale| {
            if b.units == i256::ZERO {
                return Err(Error::new("a decimal cannot be divided by zero"));
            }
            let shift = (scale + b.scale).max(a.scale);
            let (a, b) = (a.at(shift)?, b.at(shift - scale)?);
            Ok(Exact { units: quotient(a, b, Rounding::HalfEven), scale })
        })
    }),
    Function::new("java_round", &["value"], |call| {
        call.map(Number("value"), |value| {
            let below = value.floor();
            let rounded = if value - below >= 0.5 { below + 1.0 } else { below };
            match (i64::MIN as f64..=i64::MAX as f64).contains(&rounded) {
                true => Ok(Some(rounded as i64)),
                false => Err(Error::new(format!("{value:e} does not fit an integer"))),
            }
        })
    }),
    Function::new("java_double_text", &["value"], |call| {
        call.write(Number("value"), |value, out: &mut String| {
            java::double(value, out);
            Ok(true)
        })
    }),
];

/// The widest decimal with the call's `scale`.
pub(super) fn decimal_type(call: &Call) -> Result<Type> {
    match call.option(Integer("scale"))?.unwrap_or(10) {
        scale @ 0..=38 => Ok(Type::Decimal { precision: 38, scale: scale as u8 }),
        _ => Err(call.mistake("takes a `scale` of 0 to 38")),
    }
}

fn check_numeric(call: &Call, parameters: &[&str]) -> Result<()> {
    let fits = |kind: Type| kind.is_numeric() || kind == Type::Null;
    let wrong = parameters.iter().find(|it| !fits(call.kind(it)));
    wrong.map_or(Ok(()), |it| Err(call.wrong_type(it, "a number")))
}

fn round_by(call: &Call) -> Result<Kernel> {
    check_numeric(call, &["value"])?;
    // A constant is checked now, and not parsed again.
    let fixed = call.option(Text("rounding")).ok().flatten().map(str::parse).transpose()?;
    call.require("rounding")?;
    let round = move |value: &Value, digits: i64, rounding: Option<&str>| {
        let rounding = fixed.map_or_else(|| rounding.unwrap_or_default().parse(), Ok)?;
        Ok::<_, Error>(Exact::of(value)?.rounded(digits.clamp(-400, 400) as i32, rounding))
    };
    let to_number = move |value: Value, digits, rounding: Option<&str>| match value {
        Value::Number(value) if !value.is_finite() => Ok(Some(value)),
        _ => Ok(Some(round(&value, digits, rounding)?.nearest_float())),
    };
    let arguments = (Any("value"), Integer("digits"), Nullable(Text("rounding")));
    match call.kind("value") {
        Type::Integer => call.map(arguments, move |(value, digits, rounding)| {
            let units = round(&value, digits, rounding)?.at(0)?.to_i128();
            let integer = units.and_then(|it| i64::try_from(it).ok());
            integer.map(Some).ok_or_else(|| Error::new("the result overflows an integer"))
        }),
        Type::Decimal { scale, .. } => {
            let kind = Type::Decimal { precision: 38, scale };
            decimals(call, kind, arguments, move |(value, digits, by), _| round(&value, digits, by))
        }
        Type::Number
            if let (Ok(Some(digits)), Some(fixed)) = (call.option(Integer("digits")), fixed) =>
        {
            let power = u32::try_from(digits).ok().and_then(|it| 10_u32.checked_pow(it));
            call.map(Number("value"), move |value| {
                match power.and_then(|it| quickly(value, it.into(), fixed)) {
                    Some(rounded) => Ok(Some(rounded)),
                    None => to_number(Value::Number(value), digits, None),
                }
            })
        }
        _ => call.map(arguments, move |(value, digits, by)| to_number(value, digits, by)),
    }
}

/// Rounds in floats, where their error cannot change the result.
#[inline(always)]
fn quickly(value: f64, power: f64, rounding: Rounding) -> Option<f64> {
    let size = value.abs() * power;
    let whole = size as i32 as f64;
    let rest = size - whole;
    let goes_up = |to_half| rounding.goes_up(value < 0.0, false, to_half);
    let (below_half, above_half) = (goes_up(Ordering::Less), goes_up(Ordering::Greater));
    let to_edge = if below_half == above_half { rest.min(1.0 - rest) } else { (rest - 0.5).abs() };
    let is_clear = size < 1e9 && to_edge > 1e-6;
    let goes_up = if rest < 0.5 { below_half } else { above_half };
    // Adding zero makes a negative zero positive.
    is_clear.then(|| ((whole + f64::from(u8::from(goes_up))) / power).copysign(value) + 0.0)
}

fn arithmetic(call: &Call, apply: fn(Exact, Exact, i32) -> Result<Exact>) -> Result<Kernel> {
    check_numeric(call, &["a", "b"])?;
    decimals(call, decimal_type(call)?, (Any("a"), Any("b")), move |(a, b), scale| {
        apply(Exact::of(&a)?, Exact::of(&b)?, scale)
    })
}

/// Rounds what `each` gives to the scale of `kind`, which it is told.
fn decimals<A: Argument>(
    call: &Call,
    kind: Type,
    arguments: A,
    each: impl Fn(A::Cell<'_>, i32) -> Result<Exact> + Send + Sync + 'static,
) -> Result<Kernel> {
    arguments.check(call)?;
    let scale = if let Type::Decimal { scale, .. } = kind { scale.into() } else { 0 };
    call.columns(kind, move |columns| {
        let column = arguments.column(columns)?;
        let units = |cells| {
            let units = each(cells, scale)?.rounded(scale, Rounding::HalfEven).at(scale)?.to_i128();
            let fits = |it: &i128| Decimal128Type::is_valid_decimal_precision(*it, 38);
            units.filter(fits).ok_or_else(|| Error::new(format!("the result overflows a {kind}")))
        };
        let values = (0..columns.rows).map(|row| A::cell(&column, row).map(units).transpose());
        Ok(Arc::new(values.collect::<Result<Decimal128Array>>()?.with_data_type(kind.data_type())))
    })
}

/// `units` divided by ten to the power of `scale`.
#[derive(Clone, Copy)]
struct Exact {
    units: i256,
    scale: i32,
}

impl Exact {
    /// A float counts as the shortest digits that stand for it, so 1.005 is a tie.
    fn of(value: &Value) -> Result<Self> {
        let (units, scale) = match *value {
            Value::Integer(value) => (value.into(), 0),
            Value::Decimal { units, scale } => (units, scale.into()),
            // Up to 15 digits that read back are the shortest.
            Value::Number(value)
                if let units = (value * 1e6 + 0.5_f64.copysign(value)) as i64
                    && value.abs() < 1e9
                    && units as f64 / 1e6 == value =>
            {
                (units.into(), 6)
            }
            Value::Number(value) if value.is_finite() => {
                let mut buffer = zmij::Buffer::new();
                let text = buffer.format(value);
                let (text, exponent) = text.split_once('e').unwrap_or((text, "0"));
                let digits = text.bytes().filter(u8::is_ascii_digit);
                let units = digits.fold(0, |units, digit| units * 10 + i128::from(digit - b'0'));
                let decimals = text.split_once('.').map_or(0, |it| it.1.len()) as i32;
                (if value < 0.0 { -units } else { units }, decimals - exponent.parse().unwrap_or(0))
            }
            _ => return Err(Error::new(format!("a decimal cannot hold {value}"))),
        };
        Ok(Self { units: i256::from_i128(units), scale })
    }

    fn rounded(self, scale: i32, rounding: Rounding) -> Self {
        if scale >= self.scale {
            return self;
        }
        let step = power(self.scale - scale).unwrap_or(i256::MAX);
        Self { units: quotient(self.units, step, rounding), scale }
    }

    /// The units at a scale that is no smaller than its own.
    fn at(self, scale: i32) -> Result<i256> {
        if scale == self.scale {
            return Ok(self.units);
        }
        if let (Some(units), 0..=19) = (short(self.units), scale - self.scale)
            && let Some(power) = decimals::power(scale - self.scale)
        {
            return Ok(i256::from_i128(i128::from(units) * power));
        }
        let units = power(scale - self.scale).and_then(|it| it.checked_mul(self.units));
        let zero = (self.units == i256::ZERO).then_some(self.units);
        units.or(zero).ok_or_else(|| Error::new("the result has more than 38 digits"))
    }

    fn nearest_float(self) -> f64 {
        let quick = self.units.to_i128().and_then(|it| decimals::nearest_float(it, self.scale));
        quick.unwrap_or_else(|| {
            format!("{}e{}", self.units, -self.scale).parse().unwrap_or(f64::NAN)
        })
    }
}

fn short(units: i256) -> Option<i64> {
    units.to_i128()?.try_into().ok()
}

fn power(exponent: i32) -> Option<i256> {
    let small = decimals::power(exponent).map(i256::from_i128);
    small.or_else(|| i256::from_i128(10).checked_pow(exponent as u32))
}

fn quotient(a: i256, b: i256, rounding: Rounding) -> i256 {
    let is_negative = a.is_negative() != b.is_negative();
    let (a, b) = (a.wrapping_abs(), b.wrapping_abs());
    let whole = match (a.to_i128(), b.to_i128()) {
        (Some(a), Some(b)) => i256::from_i128(a / b),
        _ => a.wrapping_div(b),
    };
    let rest = a.wrapping_sub(whole.wrapping_mul(b));
    let is_odd = whole.as_i128() & 1 == 1;
    let goes_up =
        rest != i256::ZERO && rounding.goes_up(is_negative, is_odd, rest.cmp(&(b - rest)));
    let size = if goes_up { whole + i256::ONE } else { whole };
    if is_negative { -size } else { size }
}
