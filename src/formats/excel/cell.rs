//! One cell, whatever type of workbook it came from.

use std::fmt::{self, Write};
use std::ops::Range;

use calamine::{DataRef, ExcelDateTime, ExcelDateTimeType};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

use crate::row::{Type, format};

pub(super) const MILLIS_PER_DAY: i64 = 86_400_000;
/// The serial number of 1970-01-01 in the usual date system.
pub(super) const SERIAL_OF_1970: i64 = 25_569;
/// The serial number of 1900-03-01. Before it, Excel counts a leap day that never was.
pub(super) const FIRST_TRUE_SERIAL: i64 = 61;
/// From here on, a float has gaps between whole numbers.
const LEAST_INEXACT: f64 = (1_u64 << 53) as f64;

/// A cell that is not empty. Texts are ranges of a string that many cells share.
#[derive(Clone)]
pub(super) enum Cell {
    /// Text, which may spell a value of any type.
    Text(Range<usize>),
    /// With whether its workbook counts days from 1904.
    Number(f64, bool),
    /// A whole number that its format pads with zeros, as it is shown.
    Padded(Range<usize>),
    Boolean(bool),
    Timestamp(NaiveDateTime),
    /// Such as `#N/A`.
    Error(Range<usize>),
    /// A formula without a stored value.
    Uncomputed,
}

impl Cell {
    /// `None` if the cell is empty.
    pub fn new(data: &DataRef, is_1904: bool, texts: &mut String) -> Option<Self> {
        let mut text = |text: &str| {
            texts.push_str(text);
            (!text.is_empty()).then(|| Self::Text(texts.len() - text.len()..texts.len()))
        };
        Some(match data {
            DataRef::Empty => return None,
            DataRef::SharedString(it) => text(it)?,
            DataRef::String(it) => text(it)?,
            DataRef::Int(it) => Self::Number(*it as f64, is_1904),
            DataRef::Float(it) => Self::Number(*it, is_1904),
            DataRef::Bool(it) => Self::Boolean(*it),
            DataRef::DateTime(it) => Self::of_serial(it, is_1904, texts),
            DataRef::DateTimeIso(it) => match iso_timestamp(it) {
                Some(timestamp) => Self::Timestamp(timestamp),
                None => text(it)?,
            },
            DataRef::DurationIso(it) => match iso_duration(it) {
                Some(millis) => Self::Text(append(Duration(millis), texts)),
                None => text(it)?,
            },
            DataRef::Error(it) => Self::Error(append(it, texts)),
        })
    }

    /// Like [`new`](Self::new), but a time of day or a duration is a time from the end of 1899.
    pub fn stored(data: &DataRef, is_1904: bool, texts: &mut String) -> Option<Self> {
        let millis = match data {
            DataRef::DateTime(it) if it.is_duration() || (0.0..1.0).contains(&it.as_f64()) => {
                Some((it.as_f64() * MILLIS_PER_DAY as f64).round() as i64)
            }
            DataRef::DurationIso(it) => iso_duration(it),
            _ => None,
        };
        let since_1970 =
            millis.and_then(|it| it.checked_sub((SERIAL_OF_1970 - 1) * MILLIS_PER_DAY));
        match since_1970.and_then(DateTime::from_timestamp_millis) {
            Some(time) => Some(Self::Timestamp(time.naive_utc())),
            None => Self::new(data, is_1904, texts),
        }
    }

    /// Pads a whole number to at least `digits`, as a format such as `00000` does.
    pub fn padded(self, digits: usize, texts: &mut String) -> Self {
        match self {
            Self::Number(number, _) if digits > 1 && number >= 0.0 && is_whole(number) => {
                Self::Padded(append(format_args!("{:0digits$}", number as u64), texts))
            }
            other => other,
        }
    }

    /// The date for a number that has lost its date format. Other than five digits are more likely
    /// a year or a code such as 20260131.
    pub fn as_date(&self) -> Option<Self> {
        let Self::Number(serial @ 10_000.0..100_000.0, is_1904) = *self else { return None };
        let serial = ExcelDateTime::new(serial, ExcelDateTimeType::DateTime, is_1904);
        Some(Self::of_serial(&serial, is_1904, &mut String::new()))
    }

    fn of_serial(serial: &ExcelDateTime, is_1904: bool, texts: &mut String) -> Self {
        let millis = (serial.as_f64() * MILLIS_PER_DAY as f64).round() as i64;
        if serial.is_duration() || (0..MILLIS_PER_DAY).contains(&millis) {
            return Self::Text(append(Duration(millis), texts));
        }
        let serial_of_1970 = match millis.div_euclid(MILLIS_PER_DAY) {
            // Excel shows no date for a negative number, but LibreOffice counts back.
            ..2_957_004 if is_1904 => Some(SERIAL_OF_1970 - 1462),
            _ if is_1904 => None,
            1..60 => Some(SERIAL_OF_1970 - 1),
            -693_593..0 | FIRST_TRUE_SERIAL..2_958_466 => Some(SERIAL_OF_1970),
            _ => None,
        };
        let since_1970 = serial_of_1970.and_then(|it| millis.checked_sub(it * MILLIS_PER_DAY));
        match since_1970.and_then(DateTime::from_timestamp_millis) {
            Some(time) => Self::Timestamp(time.naive_utc()),
            None => Self::Error(append(format_args!("the date number {}", serial.as_f64()), texts)),
        }
    }

    /// Appends its plain spelling, from which a value of type `wanted` is to be made.
    pub fn write(&self, wanted: Type, texts: &str, to: &mut Vec<u8>) {
        match *self {
            Self::Text(ref it) | Self::Padded(ref it) | Self::Error(ref it) => {
                to.extend_from_slice(&texts.as_bytes()[it.clone()]);
            }
            Self::Number(it, _) if is_whole(it) => format::integer(it as i64, to),
            Self::Number(it, _) if wanted == Type::Number || it.abs() >= LEAST_INEXACT => {
                format::number(it, 0, to);
            }
            // A spreadsheet shows 15 digits, so that 0.1 + 0.2 is 0.3.
            Self::Number(it, _) => {
                format::number(format!("{it:.14e}").parse().unwrap_or(it), 0, to)
            }
            Self::Boolean(it) => format::boolean(it, to),
            Self::Timestamp(it) if wanted != Type::Timestamp && it.time() == NaiveTime::MIN => {
                format::date(it.date().to_epoch_days(), to);
            }
            Self::Timestamp(it) => format::timestamp(it.and_utc().timestamp_micros(), b' ', to),
            Self::Uncomputed => {}
        }
    }

    /// Its plain spelling.
    pub fn text(&self, texts: &str) -> String {
        let mut text = Vec::new();
        self.write(Type::String, texts, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    }
}

fn is_whole(number: f64) -> bool {
    number.abs() < LEAST_INEXACT && number as i64 as f64 == number
}

fn append(text: impl fmt::Display, texts: &mut String) -> Range<usize> {
    let start = texts.len();
    // Writing to a string cannot fail.
    _ = write!(texts, "{text}");
    start..texts.len()
}

fn iso_timestamp(text: &str) -> Option<NaiveDateTime> {
    let text = text.trim_end_matches('Z');
    let time = text.parse().or_else(|_| text.parse::<NaiveDate>().map(NaiveDateTime::from)).ok()?;
    let millis = (time.and_utc().timestamp_micros() + 500).div_euclid(1000);
    Some(DateTime::from_timestamp_millis(millis)?.naive_utc())
}

/// The milliseconds in a text such as `PT36H30M00S`.
fn iso_duration(text: &str) -> Option<i64> {
    let (sign, text) = text.strip_prefix('-').map_or((1.0, text), |rest| (-1.0, rest));
    let (mut rest, mut seconds) = (text.strip_prefix('P')?, 0.0);
    for (unit, size) in [('D', 86_400.0), ('T', 0.0), ('H', 3600.0), ('M', 60.0), ('S', 1.0)] {
        let Some((count, after)) = rest.split_once(unit) else { continue };
        seconds += if count.is_empty() { 0.0 } else { count.parse::<f64>().ok()? * size };
        rest = after;
    }
    rest.is_empty().then(|| (sign * seconds * 1000.0).round() as i64)
}

/// Milliseconds, shown as `36:30:00`.
struct Duration(i64);

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        let (seconds, millis) = (self.0.unsigned_abs() / 1000, self.0.unsigned_abs() % 1000);
        write!(f, "{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
        if millis == 0 { Ok(()) } else { write!(f, ".{millis:03}") }
    }
}
