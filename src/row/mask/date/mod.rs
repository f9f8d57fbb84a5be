//! Date patterns, with the letters of Java's `SimpleDateFormat`.

mod calendar;
mod fixed;
mod read;
mod write;

use chrono::{Datelike, Months, NaiveDateTime, Utc};

use super::Mask;
use super::locale::{Locale, Names, Weeks};
use super::pattern::{characters, mistake};
use super::zone::Zone;
use crate::error::{Error, Result};
use calendar::Unit;
use fixed::Fixed;

pub(super) struct DateMask {
    /// None at all stand for the plain form, as it is without a mask.
    pieces: Vec<Piece>,
    fixed: Option<Fixed>,
    zone: Zone,
    weeks: Weeks,
    is_lenient: bool,
    /// Whether widths, and what follows the value, do not matter.
    is_loose: bool,
    or_iso: bool,
    /// A year of two digits lies in the hundred years from this time.
    century: NaiveDateTime,
}

enum Piece {
    Text(String),
    /// `zero_as` is what a clock shows in place of hour 0.
    Number {
        unit: Unit,
        width: usize,
        zero_as: Option<i64>,
    },
    /// The digits after the point of the seconds.
    Fraction {
        width: usize,
    },
    /// A count of milliseconds, which is what `S` is to Java whatever its width.
    Millis {
        width: usize,
    },
    /// `first` is the value that has the first name.
    Name {
        unit: Unit,
        names: &'static Names,
        style: usize,
        first: i64,
    },
    ZoneName {
        is_long: bool,
    },
    Offset,
    IsoOffset {
        width: usize,
    },
}

impl DateMask {
    pub fn new(mask: &Mask, locale: &'static Locale) -> Result<Self> {
        let pieces = match &mask.format {
            Some(pattern) => pieces(pattern, locale, mask.is_loose() && !mask.or_iso)?,
            None if mask.zone.is_some() => Vec::new(),
            None => {
                return Err(Error::invalid("the mask of a date or a timestamp needs a `format`")
                    .help("add one such as `format: dd/MM/yyyy`"));
            }
        };
        Ok(Self {
            fixed: Fixed::of(&pieces).filter(|_| !pieces.is_empty()),
            pieces,
            zone: mask.zone.as_deref().map_or(Ok(Zone::UTC), Zone::named)?,
            weeks: locale.weeks,
            is_lenient: mask.lenient,
            is_loose: mask.is_loose(),
            or_iso: mask.or_iso,
            century: Utc::now().naive_utc() - Months::new(80 * 12),
        })
    }

    /// Points out a letter that is often taken for another.
    pub fn likely_slip(&self) -> Option<&'static str> {
        let has = |wanted| self.pieces.iter().any(|piece| piece.unit() == Some(wanted));
        if has(Unit::Minute) && !has(Unit::Month) && !has(Unit::Hour) && !has(Unit::HourOfHalf) {
            Some("`mm` is the minute; the month is `MM`")
        } else if has(Unit::WeekYear) && !has(Unit::WeekOfYear) {
            Some("`YYYY` is the year that a week is counted in; the year is `yyyy`")
        } else if has(Unit::DayOfYear) && has(Unit::Month) {
            Some("`DD` is the day of the year; the day of the month is `dd`")
        } else if has(Unit::HourOfHalf) && !has(Unit::Half) {
            Some("`hh` is the hour from 1 to 12; the hour from 0 to 23 is `HH`")
        } else {
            None
        }
    }

    fn full_year(&self, last_digits: i64) -> i64 {
        let first = i64::from(self.century.year());
        first + (last_digits - first).rem_euclid(100)
    }
}

fn pieces(pattern: &str, locale: &'static Locale, counts_millis: bool) -> Result<Vec<Piece>> {
    let characters = characters(pattern)?;
    let is_letter = |(it, is_quoted): (char, bool)| it.is_ascii_alphabetic() && !is_quoted;
    let runs = || characters.chunk_by(|a, b| a == b || !is_letter(*a) && !is_letter(*b));
    let fields = runs().filter(|run| is_letter(run[0])).count();
    if fields == 0 {
        return Err(mistake(pattern, "no letter stands for a part of a date")
            .help("write it like dd/MM/yyyy HH:mm:ss"));
    }
    let piece = |run: &[(char, bool)]| {
        if !is_letter(run[0]) {
            return Ok(Piece::Text(run.iter().map(|it| it.0).collect()));
        }
        let (letter, width) = (run[0].0, run.len());
        let number = |unit| Piece::Number { unit, width, zero_as: None };
        let name = |unit, names, style, first| Piece::Name { unit, names, style, first };
        let is_long = width >= 4;
        Ok(match letter {
            'G' => name(Unit::Era, &locale.eras, 0, 0),
            'y' => number(Unit::Year),
            'Y' => number(Unit::WeekYear),
            'M' | 'L' if width < 3 => number(Unit::Month),
            'M' if fields > 1 => name(Unit::Month, &locale.months, is_long.into(), 1),
            'M' | 'L' => name(Unit::Month, &locale.months, 2 + usize::from(is_long), 1),
            'w' => number(Unit::WeekOfYear),
            'W' => number(Unit::WeekOfMonth),
            'D' => number(Unit::DayOfYear),
            'd' => number(Unit::Day),
            'F' => number(Unit::WeekdayInMonth),
            'E' => name(Unit::Weekday, &locale.weekdays, is_long.into(), 1),
            'u' => number(Unit::Weekday),
            'a' => name(Unit::Half, &locale.halves, 0, 0),
            'H' => number(Unit::Hour),
            'k' => Piece::Number { unit: Unit::Hour, width, zero_as: Some(24) },
            'K' => number(Unit::HourOfHalf),
            'h' => Piece::Number { unit: Unit::HourOfHalf, width, zero_as: Some(12) },
            'm' => number(Unit::Minute),
            's' => number(Unit::Second),
            'S' if counts_millis => Piece::Millis { width },
            'S' => Piece::Fraction { width },
            'z' => Piece::ZoneName { is_long },
            'Z' => Piece::Offset,
            'X' if is_long => return Err(mistake(pattern, "an offset is `X`, `XX` or `XXX`")),
            'X' => Piece::IsoOffset { width },
            _ => {
                return Err(mistake(pattern, format_args!("`{letter}` is no part of a date"))
                    .help("put plain text in single quotes, as in yyyy-MM-dd'T'HH:mm"));
            }
        })
    };
    runs().map(piece).collect()
}

impl Piece {
    fn unit(&self) -> Option<Unit> {
        match *self {
            Self::Number { unit, .. } | Self::Name { unit, .. } => Some(unit),
            _ => None,
        }
    }

    fn is_digits(&self) -> bool {
        matches!(self, Self::Number { .. } | Self::Fraction { .. } | Self::Millis { .. })
    }
}
