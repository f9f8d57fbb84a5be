//! Dates and timestamps, as ISO 8601 has them.

use chrono::NaiveDate;

use super::Spelling;
use super::numbers::{decimal, leading_digits};

pub(crate) const MICROS_PER_DAY: i64 = 86_400_000_000;

#[inline(always)]
fn two_digits(high: u8, low: u8) -> Option<u32> {
    let (high, low) = (high.wrapping_sub(b'0'), low.wrapping_sub(b'0'));
    ((high < 10) & (low < 10)).then(|| u32::from(high) * 10 + u32::from(low))
}

/// Days since 1970.
#[inline(always)]
pub(crate) fn date(bytes: &[u8], spelling: Spelling) -> Option<i32> {
    match bytes.try_into() {
        Ok(day) => days(day),
        Err(_) if spelling != Spelling::Lenient => None,
        Err(_) => {
            let micros = timestamp(bytes, spelling)?;
            (micros % MICROS_PER_DAY == 0).then_some((micros / MICROS_PER_DAY) as i32)
        }
    }
}

#[inline(always)]
fn days(bytes: &[u8; 10]) -> Option<i32> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = bytes else { return None };
    let year = two_digits(y1, y2)? * 100 + two_digits(y3, y4)?;
    let (month, day) = (two_digits(m1, m2)?, two_digits(d1, d2)?);
    // chrono is asked only about the last days of a month; its call is most of a date's cost.
    let is_plain = (month.wrapping_sub(1) < 12) & (day.wrapping_sub(1) < 28);
    if year == 0 || !is_plain && NaiveDate::from_ymd_opt(year as i32, month, day).is_none() {
        return None;
    }
    // In a year that starts in March, the leap day comes last and the months follow a pattern.
    let (year, month) = (year - u32::from(month < 3), (month + 9) % 12);
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day;
    Some(days as i32 - 719_469)
}

/// Microseconds since 1970. A time with an offset is moved to UTC.
#[inline(always)]
pub(crate) fn timestamp(bytes: &[u8], spelling: Spelling) -> Option<i64> {
    let (day, rest) = bytes.split_first_chunk()?;
    let midnight = i64::from(days(day)?) * MICROS_PER_DAY;
    let (hour, minute, second, rest) = match *rest {
        _ if spelling == Spelling::Bare && !matches!(rest, [b' ', _, _, _, _, _, b':', _, _]) => {
            return None;
        }
        [] => return Some(midnight),
        [b' ' | b'T', h1, h2, b':', m1, m2, b':', s1, s2, ref rest @ ..] => {
            (two_digits(h1, h2)?, two_digits(m1, m2)?, two_digits(s1, s2)?, rest)
        }
        [b' ' | b'T', h1, h2, b':', m1, m2, ref rest @ ..] if !rest.starts_with(b".") => {
            (two_digits(h1, h2)?, two_digits(m1, m2)?, 0, rest)
        }
        _ => return None,
    };
    if (hour > 23) | (minute > 59) | (second > 59) {
        return None;
    }
    let micros = midnight + i64::from(hour * 3600 + minute * 60 + second) * 1_000_000;
    if rest.is_empty() { Some(micros) } else { Some(micros + fraction_and_offset(rest, spelling)?) }
}

fn fraction_and_offset(rest: &[u8], spelling: Spelling) -> Option<i64> {
    let fraction_len = rest.strip_prefix(b".").map_or(0, |digits| 1 + leading_digits(digits));
    let (fraction, offset) = rest.split_at(fraction_len);
    let fraction = if fraction.is_empty() { 0 } else { decimal(fraction, 6, 6)? as i64 };
    let (sign, hours, minutes) = match *offset {
        [] => return Some(fraction),
        _ if spelling != Spelling::Lenient => return None,
        [b'Z'] => return Some(fraction),
        [sign @ (b'+' | b'-'), h1, h2] => (sign, two_digits(h1, h2)?, 0),
        [sign @ (b'+' | b'-'), h1, h2, b':', m1, m2] | [sign @ (b'+' | b'-'), h1, h2, m1, m2] => {
            (sign, two_digits(h1, h2)?, two_digits(m1, m2)?)
        }
        _ => return None,
    };
    let ahead =
        i64::from(hours * 60 + minutes) * if sign == b'+' { 60_000_000 } else { -60_000_000 };
    (hours < 24 && minutes < 60).then_some(fraction - ahead)
}
