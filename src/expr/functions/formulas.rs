//! What the formulas of spreadsheets need.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, Scalar};
use arrow::compute::kernels::{nullif::nullif, zip::zip};
use arrow::datatypes::{DataType, Float64Type};
use chrono::{NaiveDate, NaiveTime, Timelike};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::arguments::Argument;
use super::{Boolean, Call, Function, Integer, Kernel, Number, Text};
use crate::error::{Error, Result};
use crate::formats::Charset;
use crate::row::convert::cast;

const TEXT: Text = Text("text");
const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'*');

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("round_significant", &["value", "digits"], |call| {
        let digits = call.constant(Integer("digits"))?.clamp(1, 17) as usize;
        let exact = 10f64.powi(digits as i32);
        call.map_with(Number("value"), move |value, scratch| {
            let is_short = value.fract() == 0.0 && value.abs() < exact;
            // Adding zero makes -0 equal to it.
            Ok(Some(if is_short { value + 0.0 } else { significant(value, digits, scratch) }))
        })
    }),
    Function::new("kettle_check", &["value", "rule", "error"], check),
    Function::new("kettle_number", &["text", "dates"], |call| {
        let reads_dates = call.constant(Boolean("dates"))?;
        call.map(TEXT, move |text| {
            let days = || days(text.trim()).filter(|_| reads_dates);
            Ok(Some(number(text.trim()).or_else(days).unwrap_or(f64::NAN)))
        })
    }),
    Function::new("kettle_number_text", &["value"], |call| {
        call.write_with(Number("value"), |value, out: &mut String, scratch| {
            _ = match significant(value, 15, scratch) + 0.0 {
                it if it.abs() >= 1e20 => write!(out, "{}", format!("{it:E}").replace('E', "E+")),
                it if it.abs() < 1e-19 && it != 0.0 => write!(out, "{it:E}"),
                it => write!(out, "{it}"),
            };
            Ok(true)
        })
    }),
    Function::new("kettle_proper", &["text"], |call| {
        call.write(TEXT, |text, out: &mut String| {
            let mut is_in_word = false;
            for character in text.chars() {
                match std::mem::replace(&mut is_in_word, character.is_alphabetic()) {
                    true => out.extend(character.to_lowercase()),
                    false => out.extend(character.to_uppercase()),
                }
            }
            Ok(true)
        })
    }),
    Function::new("kettle_substitute", &["text", "old", "new", "which"], |call| {
        let arguments = (TEXT, Text("old"), Text("new"), Integer("which"));
        call.write(arguments, |(text, old, new, which), out: &mut String| {
            let mut copied = 0;
            for ((at, _), number) in text.match_indices(old).zip(1..) {
                if !old.is_empty() && (which == 0 || which == number) {
                    out.extend([&text[copied..at], new]);
                    copied = at + old.len();
                }
            }
            out.push_str(&text[copied..]);
            Ok(true)
        })
    }),
    Function::new("kettle_url_encode", &["text", "encoding"], |call| {
        let charset = Charset::new(call.option(Text("encoding"))?, Some(false))?;
        call.write_with(TEXT, move |text, out: &mut String, bytes: &mut Vec<u8>| {
            text.as_bytes().clone_into(bytes);
            charset.encode_text(bytes)?;
            out.extend(percent_encode(bytes, IN_URL));
            Ok(true)
        })
    }),
];

fn significant(value: f64, digits: usize, scratch: &mut String) -> f64 {
    scratch.clear();
    _ = write!(scratch, "{value:.0$e}", digits - 1);
    scratch.parse().unwrap_or(value)
}

/// A number that breaks the rule fails with `error`. Without one it is null, and with an empty one 1.
fn check(call: &Call) -> Result<Kernel> {
    Number("value").check(call)?;
    let (holds, problem): (fn(f64) -> bool, _) = match call.constant(Text("rule"))? {
        "finite" => (f64::is_finite, "a value is not a number"),
        "nonzero" => (|it| it != 0.0, "a divisor is zero"),
        "positive" => (|it| it > 0.0, "a value is not found, or is not above zero"),
        "natural" => (|it| it >= 0.0, "a value is out of range"),
        other => {
            return Err(Error::unknown(
                "rule",
                other,
                ["finite", "natural", "nonzero", "positive"],
            ));
        }
    };
    let error = call.option(Text("error"))?.map(str::to_owned);
    call.columns(call.kind("value"), move |columns| {
        let values = columns.get("value")?;
        let floats = cast(&values, &DataType::Float64)?;
        let broken =
            BooleanArray::from_unary(floats.as_primitive::<Float64Type>(), |it| !holds(it));
        match error.as_deref() {
            _ if broken.true_count() == 0 => Ok(values),
            None => Ok(nullif(&values, &broken)?),
            Some("") => {
                let one: ArrayRef = Arc::new(Int64Array::from(vec![1]));
                Ok(zip(&broken, &Scalar::new(cast(&one, values.data_type())?), &values)?)
            }
            Some(error) => Err(Error::new(format!("the formula gives {error}: {problem}"))),
        }
    })
}

/// Such as `12`, `$1,234.50` or `5%`.
fn number(text: &str) -> Option<f64> {
    let parsed = text.parse().ok().or_else(|| {
        let (text, divisor) = text.strip_suffix('%').map_or((text, 1.0), |it| (it, 100.0));
        let mut groups = text.split('.').next()?.split(',').skip(1);
        let plain = text.replacen('$', "", 1).replace(',', "");
        Some(plain.parse::<f64>().ok().filter(|_| groups.all(|it| it.len() == 3))? / divisor)
    });
    parsed.filter(|it: &f64| it.is_finite())
}

/// A date, a time or both, as a spreadsheet's count of days.
fn days(text: &str) -> Option<f64> {
    let layouts = ["%m/%d/%y", "%m/%d/%Y", "%Y-%m-%d", "%Y/%m/%d", "%d-%b-%Y", "%B %d, %Y"];
    let read = |layout| {
        let (date, rest) = NaiveDate::parse_and_remainder(text, layout).ok()?;
        let time = if rest.is_empty() { 0.0 } else { time(rest.strip_prefix([' ', 'T'])?)? };
        Some(f64::from(date.to_epoch_days() + 25_569) + time)
    };
    layouts.into_iter().find_map(read).or_else(|| time(text))
}

fn time(text: &str) -> Option<f64> {
    let layouts = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
    let time = layouts.into_iter().find_map(|it| NaiveTime::parse_from_str(text, it).ok())?;
    Some(
        (f64::from(time.num_seconds_from_midnight()) + f64::from(time.nanosecond()) / 1e9)
            / 86_400.0,
    )
}
