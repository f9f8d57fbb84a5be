//! The fields of the Gregorian calendar: from a moment to each of them, and back.

use chrono::{Datelike, NaiveDate};

use crate::row::mask::locale::Weeks;
use crate::row::parse::MICROS_PER_DAY;

const MICROS_PER_HOUR: i64 = 3_600_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    /// 1 for AD.
    Era,
    Year,
    /// The year that the week is counted in.
    WeekYear,
    Month,
    WeekOfYear,
    WeekOfMonth,
    DayOfYear,
    Day,
    /// 2 for the second Tuesday.
    WeekdayInMonth,
    /// Monday is 1.
    Weekday,
    /// 1 for the afternoon.
    Half,
    Hour,
    HourOfHalf,
    Minute,
    Second,
    Micro,
}

use Unit::*;

const UNITS: [Unit; 16] = [
    Era,
    Year,
    WeekYear,
    Month,
    WeekOfYear,
    WeekOfMonth,
    DayOfYear,
    Day,
    WeekdayInMonth,
    Weekday,
    Half,
    Hour,
    HourOfHalf,
    Minute,
    Second,
    Micro,
];

/// A time as a clock shows it.
pub(super) struct Moment {
    date: NaiveDate,
    /// Since 1970, as all days here.
    day: i64,
    of_day: i64,
}

impl Moment {
    #[inline(always)]
    pub fn new(micros: i64) -> Option<Self> {
        let day = micros.div_euclid(MICROS_PER_DAY);
        let date = NaiveDate::from_epoch_days(day as i32)?;
        Some(Self { date, day, of_day: micros.rem_euclid(MICROS_PER_DAY) })
    }

    #[inline(always)]
    pub fn get(&self, unit: Unit, weeks: Weeks) -> i64 {
        let Self { date, day, of_day } = *self;
        match unit {
            Era => (date.year() > 0).into(),
            Year => date.year().into(),
            WeekYear => self.week(weeks).0,
            Month => date.month().into(),
            WeekOfYear => self.week(weeks).1,
            WeekOfMonth => (day - weeks.first(day - i64::from(date.day0()))).div_euclid(7) + 1,
            DayOfYear => date.ordinal().into(),
            Day => date.day().into(),
            WeekdayInMonth => i64::from(date.day0()) / 7 + 1,
            Weekday => weekday(day),
            Half => of_day / (12 * MICROS_PER_HOUR),
            Hour => of_day / MICROS_PER_HOUR,
            HourOfHalf => of_day / MICROS_PER_HOUR % 12,
            Minute => of_day / 60_000_000 % 60,
            Second => of_day / 1_000_000 % 60,
            Micro => of_day % 1_000_000,
        }
    }

    /// The year that its week is counted in, and that week's number.
    fn week(&self, weeks: Weeks) -> (i64, i64) {
        let year = i64::from(self.date.year());
        let counted_in = |year| {
            let first = weeks.first(month_start(year, 1)?);
            (first <= self.day).then_some((year, (self.day - first) / 7 + 1))
        };
        (year - 1..=year + 1).rev().find_map(counted_in).unwrap_or((year, 1))
    }
}

impl Weeks {
    /// The day that week 1 starts on, in the year or month that starts on `start`.
    fn first(self, start: i64) -> i64 {
        let before = (weekday(start) - self.first_day).rem_euclid(7);
        start - before + if 7 - before < self.least_days { 7 } else { 0 }
    }
}

fn weekday(day: i64) -> i64 {
    (day + 3).rem_euclid(7) + 1
}

/// Month 13 is January of the next year.
fn month_start(year: i64, month: i64) -> Option<i64> {
    let year = i32::try_from(year + (month - 1).div_euclid(12)).ok()?;
    let date = NaiveDate::from_ymd_opt(year, (month - 1).rem_euclid(12) as u32 + 1, 1)?;
    Some(date.to_epoch_days().into())
}

/// The fields that a text gave, each of at most nine digits.
#[derive(Default)]
pub(super) struct Given([Option<i64>; UNITS.len()]);

impl Given {
    pub fn get(&self, unit: Unit) -> Option<i64> {
        self.0[unit as usize]
    }

    /// Returns what the field held before.
    pub fn set(&mut self, unit: Unit, value: i64) -> Option<i64> {
        self.0[unit as usize].replace(value)
    }

    /// The time in microseconds. A field that is too large carries over, and one that is missing is
    /// that of 1970-01-01 00:00.
    pub fn resolve(&self, weeks: Weeks, is_lenient: bool) -> Option<i64> {
        let or_zero = |unit| self.get(unit).unwrap_or(0);
        let hour = self.get(Hour).unwrap_or(or_zero(Half) * 12 + or_zero(HourOfHalf));
        let seconds = (hour * 60 + or_zero(Minute)) * 60 + or_zero(Second);
        let midnight = self.day(weeks, is_lenient)?.checked_mul(MICROS_PER_DAY)?;
        midnight.checked_add(seconds * 1_000_000 + or_zero(Micro))
    }

    fn day(&self, weeks: Weeks, is_lenient: bool) -> Option<i64> {
        let year = self.get(Year).or(self.get(WeekYear)).unwrap_or(1970);
        let year = if self.get(Era) == Some(0) { 1 - year } else { year };
        let month = month_start(year, self.get(Month).unwrap_or(1))?;
        let wanted = self.get(Weekday).unwrap_or(weeks.first_day);
        let in_week = |start: i64, week: i64| {
            Some(weeks.first(start) + (week - 1) * 7 + (wanted - weeks.first_day).rem_euclid(7))
        };
        let week_year = self.get(WeekYear);
        // Given only a week's year, Java passes over the month and the day.
        let goes_by_week = week_year.is_some() && self.get(Year).is_none() && is_lenient;
        if let Some(day) = self.get(Day).filter(|_| !goes_by_week) {
            Some(month + day - 1)
        } else if let Some(day) = self.get(DayOfYear).filter(|_| !goes_by_week) {
            Some(month_start(year, 1)? + day - 1)
        } else if self.get(WeekOfYear).is_some()
            || goes_by_week
            || week_year.is_some() && self.get(Month).is_none()
        {
            in_week(month_start(week_year.unwrap_or(year), 1)?, self.get(WeekOfYear).unwrap_or(1))
        } else if let Some(week) = self.get(WeekOfMonth) {
            in_week(month, week)
        } else if self.get(WeekdayInMonth).or(self.get(Weekday)).is_some() {
            let weeks_on = self.get(WeekdayInMonth).unwrap_or(1) - 1;
            Some(month + (wanted - weekday(month)).rem_euclid(7) + weeks_on * 7)
        } else {
            Some(month)
        }
    }

    /// Whether every field is that of `micros`, as the day of 31 February is not.
    pub fn agree_with(&self, micros: i64, weeks: Weeks) -> bool {
        Moment::new(micros).is_some_and(|moment| {
            UNITS.iter().all(|unit| self.get(*unit).is_none_or(|it| it == moment.get(*unit, weeks)))
        })
    }
}
