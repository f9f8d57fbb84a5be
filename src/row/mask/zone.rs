//! Time zones, and how a text spells one. Offsets are in seconds ahead of UTC.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Offset, TimeZone};
use chrono_tz::{OffsetName, TZ_VARIANTS, Tz, TzOffset};

use super::locale::strip_name;
use crate::error::{Error, Result};

/// The last year that chrono-tz has summer time for.
const LAST_YEAR: i32 = 2099;

/// The names that a text may use whatever its mask's zone is, with their offsets in hours.
const NAMES: [(&str, &str, i64); 27] = [
    ("UTC", "Coordinated Universal Time", 0),
    ("GMT", "Greenwich Mean Time", 0),
    ("BST", "British Summer Time", 1),
    ("WET", "Western European Standard Time", 0),
    ("WEST", "Western European Summer Time", 1),
    ("CET", "Central European Standard Time", 1),
    ("CEST", "Central European Summer Time", 2),
    ("EET", "Eastern European Standard Time", 2),
    ("EEST", "Eastern European Summer Time", 3),
    ("MSK", "Moscow Standard Time", 3),
    ("JST", "Japan Standard Time", 9),
    ("KST", "Korean Standard Time", 9),
    ("AEST", "Australian Eastern Standard Time", 10),
    ("AEDT", "Australian Eastern Daylight Time", 11),
    ("NZST", "New Zealand Standard Time", 12),
    ("NZDT", "New Zealand Daylight Time", 13),
    ("HST", "Hawaii-Aleutian Standard Time", -10),
    ("AKST", "Alaska Standard Time", -9),
    ("AKDT", "Alaska Daylight Time", -8),
    ("PST", "Pacific Standard Time", -8),
    ("PDT", "Pacific Daylight Time", -7),
    ("MST", "Mountain Standard Time", -7),
    ("MDT", "Mountain Daylight Time", -6),
    ("CST", "Central Standard Time", -6),
    ("CDT", "Central Daylight Time", -5),
    ("EST", "Eastern Standard Time", -5),
    ("EDT", "Eastern Daylight Time", -4),
];

#[derive(Clone, Copy)]
pub(super) enum Zone {
    Fixed(i64),
    Region(Tz),
}

/// What a text says of its own zone.
#[derive(Clone, Copy)]
pub(super) enum Stated<'a> {
    Offset(i64),
    Abbreviation(&'a str),
}

/// A zone at one moment.
pub(super) struct Shift {
    pub offset: i64,
    region: Option<TzOffset>,
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    pub fn named(name: &str) -> Result<Self> {
        if let Some((Stated::Offset(offset), "")) = Stated::strip(name) {
            return Ok(Self::Fixed(offset));
        }
        name.parse().map(Self::Region).map_err(|_| {
            Error::unknown("time zone", name, TZ_VARIANTS.iter().map(|zone| zone.name()))
                .or_help("write it like Europe/Berlin, UTC or +02:00")
        })
    }

    /// The zone at a moment in UTC.
    #[inline(always)]
    pub fn at(self, micros: i64) -> Shift {
        match self {
            Self::Fixed(offset) => Shift { offset, region: None },
            Self::Region(zone) => Shift::of(zone.offset_from_utc_datetime(&with_rules(micros))),
        }
    }

    /// The offset when the zone's clocks show `local`: the later one if they show it twice. If they
    /// skip it there is none, or with `is_lenient` the one before the jump.
    #[inline(always)]
    pub fn offset_of(self, local: i64, is_lenient: bool) -> Option<i64> {
        match self {
            Self::Fixed(offset) => Some(offset),
            Self::Region(zone) => {
                match zone.offset_from_local_datetime(&with_rules(local)).latest() {
                    Some(found) => Some(Shift::of(found).offset),
                    None => is_lenient.then(|| self.at(local - 86_400_000_000).offset),
                }
            }
        }
    }

    /// The offset that a text states. This zone's own abbreviations come first, since several
    /// zones have a `CST`.
    pub fn stated_offset(self, stated: Stated, local: i64) -> Option<i64> {
        let name = match stated {
            Stated::Offset(offset) => return Some(offset),
            Stated::Abbreviation(name) => name,
        };
        let half_years = [0, -1, 1].map(|count| local + count * 182 * 86_400_000_000);
        let mut own = half_years.into_iter().map(|micros| self.at(micros));
        let own = own.find(|it| it.abbreviation().is_some_and(|it| it.eq_ignore_ascii_case(name)));
        let known = || NAMES.iter().find(|it| it.0.eq_ignore_ascii_case(name));
        own.map(|it| it.offset).or_else(|| Some(known()?.2 * 3600))
    }
}

/// A time past the last rules is looked up in an earlier year that has the same weekdays.
fn with_rules(micros: i64) -> NaiveDateTime {
    let time = DateTime::from_timestamp_micros(micros).unwrap_or_default().naive_utc();
    if time.year() <= LAST_YEAR {
        return time;
    }
    let shape = |year| NaiveDate::from_ymd_opt(year, 1, 1).map(|it| (it.weekday(), it.leap_year()));
    let twin = (LAST_YEAR - 28..=LAST_YEAR).find(|year| shape(*year) == shape(time.year()));
    twin.and_then(|year| time.with_year(year)).unwrap_or(time)
}

impl<'a> Stated<'a> {
    /// Reads `Z`, `+02:00`, `GMT+2`, `CET` or `Central European Standard Time`.
    pub fn strip(text: &'a str) -> Option<(Self, &'a str)> {
        if let Some(rest) = strip_name(text, "GMT").or_else(|| strip_name(text, "UTC")) {
            let (offset, rest) = strip_offset(rest, 1).unwrap_or((0, rest));
            return Some((Self::Offset(offset), rest));
        }
        let long = || NAMES.iter().find_map(|it| Some((it.2 * 3600, strip_name(text, it.1)?)));
        if let Some((offset, rest)) = strip_offset(text, 2).or_else(long) {
            return Some((Self::Offset(offset), rest));
        }
        match text.split_at(text.bytes().take_while(u8::is_ascii_alphabetic).count()) {
            ("", _) => None,
            ("Z", rest) => Some((Self::Offset(0), rest)),
            (name, rest) => Some((Self::Abbreviation(name), rest)),
        }
    }

    /// Reads `Z`, `+02`, `+0200` or `+02:00`.
    pub fn strip_iso(text: &'a str) -> Option<(Self, &'a str)> {
        let utc = || Some((0, text.strip_prefix('Z')?));
        strip_offset(text, 2).or_else(utc).map(|(offset, rest)| (Self::Offset(offset), rest))
    }
}

fn strip_offset(text: &str, least_digits: usize) -> Option<(i64, &str)> {
    fn number(text: &str, least_digits: usize) -> Option<(i64, &str)> {
        let len = text.bytes().take(2).take_while(u8::is_ascii_digit).count();
        Some((text[..len].parse().ok().filter(|_| len >= least_digits)?, &text[len..]))
    }
    let (hours, rest) = number(text.strip_prefix(['+', '-'])?, least_digits)?;
    let (minutes, rest) = number(rest.strip_prefix(':').unwrap_or(rest), 2).unwrap_or((0, rest));
    let sign = if text.starts_with('-') { -60 } else { 60 };
    (hours < 24 && minutes < 60).then_some((sign * (hours * 60 + minutes), rest))
}

impl Shift {
    fn of(region: TzOffset) -> Self {
        Self { offset: region.fix().local_minus_utc().into(), region: Some(region) }
    }

    fn abbreviation(&self) -> Option<&str> {
        match &self.region {
            Some(region) => region.abbreviation(),
            None => (self.offset == 0).then_some("UTC"),
        }
    }

    /// Writes `CET` or its long form, or `GMT+01:00` for a zone without such a name.
    pub fn write_name(&self, is_long: bool, to: &mut Vec<u8>) {
        let long = |short| NAMES.iter().find(|it| it.0 == short && it.2 * 3600 == self.offset);
        let name =
            self.abbreviation().and_then(|it| if is_long { Some(long(it)?.1) } else { Some(it) });
        to.extend_from_slice(name.unwrap_or("GMT").as_bytes());
        if name.is_none() {
            self.write_offset(3, to);
        }
    }

    /// Writes `+01`, `+0100` or `+01:00`, for a `width` of 1, 2 or 3.
    pub fn write_offset(&self, width: usize, to: &mut Vec<u8>) {
        let (sign, minutes) = (if self.offset < 0 { b'-' } else { b'+' }, self.offset.abs() / 60);
        let [h1, h2, m1, m2] = [minutes / 600, minutes / 60 % 10, minutes % 60 / 10, minutes % 10]
            .map(|digit| b'0' + digit as u8);
        match width {
            1 => to.extend([sign, h1, h2]),
            2 => to.extend([sign, h1, h2, m1, m2]),
            _ => to.extend([sign, h1, h2, b':', m1, m2]),
        }
    }
}
