//! Arithmetic with dates.

use std::sync::Arc;

use arrow::array::{AsArray, TimestampMicrosecondBuilder};
use arrow::datatypes::TimestampMicrosecondType;
use chrono::{Datelike, Months, NaiveDateTime, TimeDelta};

use super::arguments::Argument;
use super::{Call, Function, Integer, Kernel, Nullable, Text, Timestamp};
use crate::error::{Error, Result};
use crate::row::convert::{self, Conversion};
use crate::row::{Mask, Type};

/// Each with its length in seconds, or else in months.
const UNITS: [(&str, i64, i64); 7] = [
    ("second", 1, 0),
    ("minute", 60, 0),
    ("hour", 3600, 0),
    ("day", 86_400, 0),
    ("week", 7 * 86_400, 0),
    ("month", 0, 1),
    ("year", 0, 12),
];

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("add_time", &["time", "count", "unit"], |call| {
        let unit = call.constant(Text("unit"))?;
        let found = UNITS.into_iter().find(|it| it.0 == unit);
        let (_, seconds, months) =
            found.ok_or_else(|| Error::unknown("unit", unit, UNITS.map(|it| it.0)))?;
        call.map((Timestamp("time"), Integer("count")), move |(time, count)| {
            valid(match months {
                0 => add_seconds(time, count.saturating_mul(seconds)),
                _ => add_months(time, count.saturating_mul(months)),
            })
        })
    }),
    Function::new("kettle_working_days", &["from", "to"], |call| {
        call.map((Timestamp("from"), Timestamp("to")), |(from, to)| {
            let (first, days) = (from.min(to), (to - from).num_days().abs() + 1);
            let start = i64::from(first.weekday().num_days_from_monday());
            let since_monday = |days: i64| days / 7 * 5 + (days % 7).min(5);
            let count = since_monday(start + days) - since_monday(start);
            Ok(Some(if from > to { -count } else { count }))
        })
    }),
    Function::new("kettle_add_time", &["time", "text", "format"], add_text),
];

/// A result for a time, which is `None` if it has overflowed.
pub(super) fn valid(time: Option<NaiveDateTime>) -> Result<Option<NaiveDateTime>> {
    let time = time.filter(|it| (1..=9999).contains(&it.year()));
    time.map(Some).ok_or_else(|| Error::new("the date is outside the years 1 to 9999"))
}

fn add_seconds(time: NaiveDateTime, seconds: i64) -> Option<NaiveDateTime> {
    time.checked_add_signed(TimeDelta::try_seconds(seconds)?)
}

pub(super) fn add_months(time: NaiveDateTime, count: i64) -> Option<NaiveDateTime> {
    let months = Months::new(count.unsigned_abs().try_into().ok()?);
    if count < 0 { time.checked_sub_months(months) } else { time.checked_add_months(months) }
}

/// Adds a time of day that is given as text. The format may differ from row to row.
fn add_text(call: &Call) -> Result<Kernel> {
    (Timestamp("time"), Text("text"), Nullable(Text("format"))).check(call)?;
    call.columns(Type::Timestamp, |columns| {
        let (times, formats) =
            (Timestamp("time").column(columns)?, Text("format").column(columns)?);
        let format = |row| Text::cell(&formats, row).filter(|it| !it.is_empty());
        let texts = convert::cast(&columns.get("text")?, &Type::String.data_type())?;
        let mut sums = TimestampMicrosecondBuilder::with_capacity(columns.rows);
        let mut start = 0;
        while start < columns.rows {
            let len = (start..columns.rows).take_while(|it| format(*it) == format(start)).count();
            let mask = Mask::new(format(start).unwrap_or("HH:mm:ss")).tolerant();
            let conversion =
                Conversion::new(&Type::String.field(""), &Type::Timestamp.with_mask(mask))?;
            let added = conversion.apply_to_all(&texts.slice(start, len))?;
            for (row, added) in (start..).zip(added.as_primitive::<TimestampMicrosecondType>()) {
                let time = Timestamp::cell(&times, row).map(|it| it.and_utc().timestamp_micros());
                sums.append_option(time.map(|it| it + added.unwrap_or(0)));
            }
            start += len;
        }
        Ok(Arc::new(sums.finish()))
    })
}
