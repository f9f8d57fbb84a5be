//! Text to values. Every reader and every conversion goes through here, so they agree.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryViewArray, BooleanArray, NullArray, PrimitiveArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType,
};
use chrono::NaiveDate;
use fearless_simd::{Level, dispatch};

use super::Type;

pub(crate) const MICROS_PER_DAY: i64 = 86_400_000_000;
const POWERS_OF_TEN: [f64; 8] = [1.0, 10.0, 100.0, 1e3, 1e4, 1e5, 1e6, 1e7];
const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

/// Which spellings of a value are accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spelling {
    /// Only those that lose nothing, for a type that was inferred: `007` is not an integer.
    Exact,
    /// Of those, the ones with no exponent, and only times like `2026-01-31 23:59:59`. The
    /// plainest masks read these alike.
    Bare,
    /// Any that leave no doubt, for a type that the user asked for.
    Lenient,
}

/// The first `len` bytes of `rest`. Being allowed to look past the end of a value lets the parsers
/// load eight bytes at once.
#[derive(Clone, Copy)]
pub(crate) struct Text<'a> {
    pub rest: &'a [u8],
    pub len: usize,
}

impl<'a> Text<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, len: bytes.len() }
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.rest[..self.len]
    }

    #[inline(always)]
    fn skip(self, count: usize) -> Self {
        Self { rest: &self.rest[count..], len: self.len - count }
    }

    #[inline(always)]
    fn word(self) -> Option<u64> {
        self.rest.first_chunk().map(|bytes| u64::from_le_bytes(*bytes))
    }
}

/// Parses `len` plain texts as any type but string. Empty text is null. So is text that does not fit,
/// whose position is added to `failures`.
pub(crate) fn column<'a>(
    kind: Type,
    spelling: Spelling,
    len: usize,
    text: impl Fn(usize) -> Text<'a>,
    failures: &mut Vec<usize>,
) -> ArrayRef {
    let texts = Texts { len, text, failures };
    match kind {
        Type::Integer => texts.primitive::<Int64Type>(
            kind,
            #[inline(always)]
            move |text| integer(text, spelling),
        ),
        Type::Number => texts.primitive::<Float64Type>(
            kind,
            #[inline(always)]
            move |text| number(text, spelling),
        ),
        Type::Decimal { precision, scale } => texts.primitive::<Decimal128Type>(kind, |text| {
            short_decimal(text, precision, scale)
                .or_else(|| decimal(text.bytes(), precision, scale))
        }),
        Type::Date => texts.primitive::<Date32Type>(
            kind,
            #[inline(always)]
            move |text| date(text.bytes(), spelling),
        ),
        Type::Timestamp => texts.primitive::<TimestampMicrosecondType>(
            kind,
            #[inline(always)]
            move |text| timestamp(text.bytes(), spelling),
        ),
        Type::Boolean => {
            let (values, nulls) = texts.parse(|text| boolean(text.bytes(), spelling));
            Arc::new(BooleanArray::new(values.into(), nulls))
        }
        Type::Binary => {
            let (values, _) = texts.parse(|text| hexadecimal(text.bytes()).map(Some));
            Arc::new(BinaryViewArray::from_iter(values))
        }
        Type::Null | Type::String => {
            texts.parse(|_| None::<()>);
            Arc::new(NullArray::new(len))
        }
    }
}

/// [`column`] for texts that lie end to end in `bytes`. Being not generic, it is compiled once.
pub(super) fn respelled_column(
    kind: Type,
    spelling: Spelling,
    bytes: &[u8],
    starts: &[usize],
    failures: &mut Vec<usize>,
) -> ArrayRef {
    let text =
        |row: usize| Text { rest: &bytes[starts[row]..], len: starts[row + 1] - starts[row] };
    column(kind, spelling, starts.len() - 1, text, failures)
}

pub(super) struct Texts<'a, F> {
    pub len: usize,
    pub text: F,
    pub failures: &'a mut Vec<usize>,
}

impl<'a, F: Fn(usize) -> Text<'a>> Texts<'_, F> {
    pub fn primitive<T: ArrowPrimitiveType>(
        self,
        kind: Type,
        parse: impl Fn(Text) -> Option<T::Native>,
    ) -> ArrayRef {
        let (values, nulls) = self.parse(parse);
        Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(kind.data_type()))
    }

    #[inline(never)]
    pub fn parse<T: Clone + Default>(
        self,
        parse: impl Fn(Text) -> Option<T>,
    ) -> (Vec<T>, Option<NullBuffer>) {
        let mut valid = Validity::new(self.len);
        let mut values = vec![T::default(); self.len];
        dispatch!(Level::new(), _ => self.fill(parse, &mut values, &mut valid));
        (values, valid.finish())
    }

    #[inline(always)]
    fn fill<T>(self, parse: impl Fn(Text) -> Option<T>, values: &mut [T], valid: &mut Validity) {
        let Self { text, failures, .. } = self;
        for (row, slot) in values.iter_mut().enumerate() {
            let text = text(row);
            let value = match text.len {
                0 => None,
                _ if let Some(value) = parse(text) => Some(value),
                _ => {
                    note_failure(row, failures);
                    None
                }
            };
            match value {
                Some(value) => *slot = value,
                None => valid.set_null(row),
            }
        }
    }
}

#[cold]
#[inline(never)]
fn note_failure(row: usize, failures: &mut Vec<usize>) {
    failures.push(row);
}

/// A null mask that costs nothing for the rows that have a value.
pub(crate) struct Validity {
    words: Vec<u64>,
    len: usize,
}

impl Validity {
    pub fn new(len: usize) -> Self {
        Self { words: vec![u64::MAX; len.div_ceil(64)], len }
    }

    #[inline(always)]
    pub fn set_null(&mut self, row: usize) {
        self.words[row / 64] &= (!(1u64 << (row % 64))).to_le();
    }

    pub fn finish(self) -> Option<NullBuffer> {
        let nulls = NullBuffer::new(BooleanBuffer::new(self.words.into(), 0, self.len));
        (nulls.null_count() > 0).then_some(nulls)
    }
}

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
    Some(digits as i64 as f64 / POWERS_OF_TEN[decimals])
}

#[inline(always)]
fn short_decimal(text: Text, precision: u8, scale: u8) -> Option<i128> {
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
pub(super) fn decimals(bytes: &[u8]) -> usize {
    let Some(Parts { fraction, exponent, .. }) = Parts::of(bytes) else { return 0 };
    let exponent = exponent.and_then(|it| str::from_utf8(it).ok()?.parse().ok());
    // A tiny number is written with an exponent again.
    fraction.map_or(0, <[u8]>::len).saturating_sub(exponent.unwrap_or(0))
}

/// The digits that a text starts with, and the rest.
pub(super) fn split_digits(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(leading_digits(bytes))
}

fn leading_digits(bytes: &[u8]) -> usize {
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

/// Words for false and for true, in turn.
pub(super) const TRUTHS: [&str; 22] = [
    "false",
    "true",
    "no",
    "yes",
    "n",
    "y",
    "f",
    "t",
    "falsch",
    "wahr",
    "faux",
    "vrai",
    "falso",
    "verdadero",
    "falso",
    "vero",
    "onwaar",
    "waar",
    "nein",
    "ja",
    "non",
    "oui",
];

/// The position of a word in [`TRUTHS`].
pub(super) fn truth(bytes: &[u8]) -> Option<usize> {
    TRUTHS.iter().position(|word| bytes.eq_ignore_ascii_case(word.as_bytes()))
}

pub(crate) fn boolean(bytes: &[u8], spelling: Spelling) -> Option<bool> {
    match bytes {
        b"true" => Some(true),
        b"false" => Some(false),
        [digit @ (b'0' | b'1')] => (spelling == Spelling::Lenient).then_some(*digit == b'1'),
        _ => truth(bytes).map(|word| word % 2 == 1),
    }
}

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

pub(crate) fn hexadecimal(bytes: &[u8]) -> Option<Vec<u8>> {
    let (pairs, []) = bytes.as_chunks::<2>() else { return None };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    pairs.iter().map(|&[high, low]| Some((digit(high)? * 16 + digit(low)?) as u8)).collect()
}
