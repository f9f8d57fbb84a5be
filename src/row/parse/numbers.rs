//! Integers, numbers and decimals.

use super::{Spelling, Text};
use crate::row::decimals::FLOAT_POWERS;

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

/// The value of the first `len` (1 to 8) bytes of `word`, if they are all digits.
#[inline(always)]
fn eight_digits(word: u64, len: usize) -> Option<u64> {
    let digits = (word ^ (EACH_BYTE * 0x30)) << (64 - 8 * len);
    if (digits | digits.wrapping_add(EACH_BYTE * 0x76)) & (EACH_BYTE * 0x80) != 0 {
        return None;
    }
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let quads = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some(quads.wrapping_mul(10_000 << 32 | 1) >> 32)
}

#[inline(always)]
pub(crate) fn integer(text: Text, spelling: Spelling) -> Option<i64> {
    short_integer(text).or_else(|| any_integer(text.bytes(), spelling))
}

/// Up to sixteen digits, with no sign or leading zero.
#[inline(always)]
fn short_integer(text: Text) -> Option<i64> {
    let word = text.word()?;
    let value = match text.len {
        _ if (word as u8 == b'0') & (text.len > 1) => return None,
        1..=8 => eight_digits(word, text.len)?,
        9..=16 => {
            let low = eight_digits(text.skip(text.len - 8).word()?, 8)?;
            eight_digits(word, text.len - 8)? * 100_000_000 + low
        }
        _ => return None,
    };
    Some(value as i64)
}

#[inline(never)]
fn any_integer(bytes: &[u8], spelling: Spelling) -> Option<i64> {
    match (spelling, bytes) {
        (Spelling::Lenient, _) => decimal(bytes, 19, 0)?.try_into().ok(),
        (_, [b'+', ..] | [b'0', _, ..] | [b'-', b'0', ..]) => None,
        _ => str::from_utf8(bytes).ok()?.parse().ok(),
    }
}

#[inline(always)]
pub(crate) fn number(text: Text, spelling: Spelling) -> Option<f64> {
    short_number(text).or_else(|| any_number(text.bytes(), spelling))
}

/// Both the digits and the power of ten are exact as floats, so their quotient is correctly rounded.
#[inline(always)]
fn short_number(text: Text) -> Option<f64> {
    let (digits, decimals) = short_digits(text)?;
    Some(digits as i64 as f64 / FLOAT_POWERS[decimals])
}

#[inline(always)]
pub(super) fn short_decimal(text: Text, precision: u8, scale: u8) -> Option<i128> {
    let (digits, decimals) = short_digits(text)?;
    let zeros = u32::from(scale).checked_sub(decimals as u32)?;
    let value = digits.checked_mul(10u64.checked_pow(zeros)?)?;
    (value.checked_ilog10() < Some(precision.into())).then_some(value.into())
}

/// Up to eight bytes of digits and a point, as the digits and how many of them follow the point.
#[inline(always)]
fn short_digits(text: Text) -> Option<(u64, usize)> {
    let word = text.word().filter(|_| (1..=8).contains(&text.len))?;
    let zero_at_points = word ^ (EACH_BYTE * u64::from(b'.'));
    let points = zero_at_points.wrapping_sub(EACH_BYTE) & !zero_at_points & (EACH_BYTE * 0x80);
    let point = (points.trailing_zeros() as usize / 8).min(text.len);
    if (point == 0) | (point + 1 == text.len) | ((word as u8 == b'0') & (point > 1)) {
        return None;
    }
    if point == text.len {
        return Some((eight_digits(word, text.len)?, 0));
    }
    let before = (1 << (8 * point)) - 1;
    let digits = eight_digits((word & before) | ((word >> 8) & !before), text.len - 1)?;
    Some((digits, text.len - 1 - point))
}

#[inline(never)]
fn any_number(bytes: &[u8], spelling: Spelling) -> Option<f64> {
    let value: f64 = str::from_utf8(bytes).ok()?.parse().ok()?;
    let Some(parts) = Parts::of(bytes) else {
        // Only `NaN` and `inf` parse without having parts.
        return (spelling == Spelling::Lenient).then_some(value);
    };
    let underflows = value == 0.0 && parts.significant().next().is_some();
    let fits = match spelling {
        Spelling::Exact => parts.is_plain() && parts.is_held_by(value),
        Spelling::Bare => parts.is_plain() && parts.exponent.is_none(),
        Spelling::Lenient => true,
    };
    (fits && value.is_finite() && !underflows).then_some(value)
}

/// A number as it was spelled.
struct Parts<'a> {
    sign: Option<u8>,
    whole: &'a [u8],
    fraction: Option<&'a [u8]>,
    exponent: Option<&'a [u8]>,
}

impl<'a> Parts<'a> {
    fn of(bytes: &'a [u8]) -> Option<Self> {
        let sign = bytes.first().copied().filter(|byte| matches!(byte, b'+' | b'-'));
        let (whole, rest) = split_digits(&bytes[usize::from(sign.is_some())..]);
        let (fraction, rest) = match rest.strip_prefix(b".").map(split_digits) {
            Some((fraction, rest)) => (Some(fraction), rest),
            None => (None, rest),
        };
        let exponent = match rest {
            [] => None,
            [b'e' | b'E', exponent @ ..] => Some(exponent),
            _ => return None,
        };
        let parts = Self { sign, whole, fraction, exponent };
        parts.digits().next().map(|_| parts)
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = u8> + use<'a> {
        self.whole.iter().chain(self.fraction.unwrap_or_default()).copied()
    }

    /// The digits without leading and trailing zeros.
    fn significant(&self) -> impl Iterator<Item = u8> + use<'a> {
        let zeros = self.digits().rev().take_while(|digit| *digit == b'0').count();
        let len = self.whole.len() + self.fraction.map_or(0, <[u8]>::len);
        self.digits().take(len - zeros).skip_while(|digit| *digit == b'0')
    }

    /// Whether it reads as a quantity. `+49`, `007`, `1.` and `12E3` are more often codes.
    fn is_plain(&self) -> bool {
        let bare_exponent = self.exponent.is_some_and(|exponent| leading_digits(exponent) > 0);
        self.sign != Some(b'+')
            && !matches!(self.whole, [] | [b'0', _, ..])
            && self.whole.len() <= 17
            && self.fraction.map_or(!bare_exponent, |fraction| !fraction.is_empty())
    }

    /// Whether `value` keeps every digit.
    fn is_held_by(&self, value: f64) -> bool {
        let same = |printed: &str| {
            Parts::of(printed.as_bytes()).is_some_and(|it| it.significant().eq(self.significant()))
        };
        match self.significant().count() {
            0..=15 => true,
            count @ 16..=17 => {
                same(zmij::Buffer::new().format(value)) || same(&format!("{value:.*e}", count - 1))
            }
            _ => false,
        }
    }
}

/// How many decimals a number shows: `12.50` and `1.250e1` have two.
pub(in crate::row) fn decimals(bytes: &[u8]) -> usize {
    let Some(Parts { fraction, exponent, .. }) = Parts::of(bytes) else { return 0 };
    let exponent = exponent.and_then(|it| str::from_utf8(it).ok()?.parse().ok());
    // A tiny number is written with an exponent again.
    fraction.map_or(0, <[u8]>::len).saturating_sub(exponent.unwrap_or(0))
}

/// The digits that a text starts with, and the rest.
pub(in crate::row) fn split_digits(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(leading_digits(bytes))
}

#[inline]
pub(super) fn leading_digits(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// The value in units of its last decimal. Nothing is rounded: `1.239` does not fit scale 2.
pub(crate) fn decimal(bytes: &[u8], precision: u8, scale: u8) -> Option<i128> {
    let parts = Parts::of(bytes)?;
    let exponent: i16 = match parts.exponent {
        Some(exponent) => str::from_utf8(exponent).ok()?.parse().ok()?,
        None => 0,
    };
    let mut wanted = parts.whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let mut value = 0i128;
    for digit in parts.digits() {
        if wanted > 0 {
            value = value.checked_mul(10)?.checked_add(i128::from(digit - b'0'))?;
            wanted -= 1;
        } else if digit != b'0' {
            return None;
        }
    }
    if value != 0 && wanted > 0 {
        value = value.checked_mul(10i128.checked_pow(wanted as u32)?)?;
    }
    let fits = value < 10i128.checked_pow(precision.into())?;
    fits.then_some(if parts.sign == Some(b'-') { -value } else { value })
}
