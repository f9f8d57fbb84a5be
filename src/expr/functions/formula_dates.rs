//! The calendar as spreadsheets have it.

use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};

use super::dates::{add_months, valid};
use super::{Function, Integer, Text, Timestamp};
use crate::error::{Error, Result};

const TIME: Timestamp = Timestamp("time");
const COUNT: Integer = Integer("count");

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("add_working_days", &["time", "count"], |call| {
        call.map((TIME, COUNT), |(time, count)| valid(add_working_days(time, count)))
    }),
    Function::new("kettle_date", &["year", "month", "day"], |call| {
        call.map((Integer("year"), Integer("month"), Integer("day")), |(year, month, day)| {
            let start = i32::try_from(year).ok().and_then(|it| NaiveDate::from_yo_opt(it, 1));
            let month =
                start.and_then(|it| add_months(it.and_time(NaiveTime::MIN), month.checked_sub(1)?));
            valid(month.and_then(|it| add_days(it, day.checked_sub(1)?)))
        })
    }),
    Function::new("kettle_excel_date", &["time"], |call| {
        call.map(TIME, |time| match (time.year(), time.ordinal()) {
            // A spreadsheet's day 0 is the last of 1899.
            (1900.., _) | (1899, 365) => Ok(Some(time)),
            _ => Err(Error::new(format!(
                "{time} is before 1899-12-31, where the dates of formulas start"
            ))),
        })
    }),
    Function::new("kettle_weekday", &["time", "numbering"], |call| {
        call.map((TIME, Integer("numbering")), |(time, numbering)| {
            let day = i64::from(time.weekday().num_days_from_monday());
            Ok(Some(match numbering {
                1 => (day + 1) % 7 + 1,
                2 => day + 1,
                3 => day,
                11..=17 => (day + 18 - numbering) % 7 + 1,
                _ => return Err(Error::new(format!("{numbering} is no numbering of weekdays"))),
            }))
        })
    }),
    Function::new("kettle_date_difference", &["start", "end", "unit"], |call| {
        call.map((Timestamp("start"), Timestamp("end"), Text("unit")), |(start, end, unit)| {
            let sign = if end < start { -1 } else { 1 };
            Ok(Some(sign * difference(start.min(end).date(), start.max(end).date(), unit)?))
        })
    }),
];

fn add_days(time: NaiveDateTime, count: i64) -> Option<NaiveDateTime> {
    time.checked_add_signed(TimeDelta::try_days(count)?)
}

fn is_working_day(day: &impl Datelike) -> bool {
    day.weekday().num_days_from_monday() < 5
}

fn add_working_days(time: NaiveDateTime, count: i64) -> Option<NaiveDateTime> {
    // The last week is walked, so that it ends on a working day.
    let weeks = (count - count.signum()) / 5;
    let (mut time, mut left) = (add_days(time, weeks.checked_mul(7)?)?, count - weeks * 5);
    while left != 0 {
        time = add_days(time, count.signum())?;
        left -= i64::from(is_working_day(&time)) * count.signum();
    }
    Some(time)
}

/// In the units of `DATEDIF`, or in days of a year of 360, the American or the European way.
fn difference(start: NaiveDate, end: NaiveDate, unit: &str) -> Result<i64> {
    let days = (end - start).num_days();
    let (first, last) = (i64::from(start.day()), i64::from(end.day()));
    let length = |date: NaiveDate| i64::from(date.num_days_in_month());
    let apart = i64::from(end.year() - start.year()) * 12 + i64::from(end.month())
        - i64::from(start.month());
    let months = apart - i64::from(first.min(length(end)) > last);
    let units = ["d", "m", "y", "md", "yd", "ym", "360", "360e"];
    Ok(match units.into_iter().find(|it| it.eq_ignore_ascii_case(unit)).unwrap_or_default() {
        "d" => days,
        "m" => months,
        "y" => months / 12,
        "ym" => months % 12,
        "md" => (last - first).rem_euclid(length(end)),
        "yd" => {
            let year = if start.leap_year() { 366 } else { 365 };
            (i64::from(end.ordinal()) - i64::from(start.ordinal())).rem_euclid(year)
        }
        "360e" => apart * 30 + last.min(30) - first.min(30),
        "360" => {
            let first = if first == length(start) { 30 } else { first };
            apart * 30 + if first == 30 { last.min(30) } else { last } - first
        }
        _ => return Err(Error::unknown("unit", unit, units)),
    })
}
