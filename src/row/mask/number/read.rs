//! Text to an integer, a number or a decimal.

use super::{INFINITY, NumberMask, Symbol};
use crate::row::decimals::{self, FLOAT_POWERS};
use crate::row::parse::{self, Spelling, Text};

/// A value as it was found: its digits times ten to the power of `exponent`.
struct Found<'a> {
    is_negative: bool,
    /// The digits, with the symbols between them.
    text: &'a [u8],
    /// The digits as a number, if there are at most 18.
    units: Option<u64>,
    exponent: i32,
}

impl NumberMask {
    /// Whether it reads a text like `-12.5` as the plain parsers do.
    pub fn reads_bare(&self) -> bool {
        let affixes = self.positive.iter().chain(&self.negative).map(|it| &*it.written);
        affixes.eq(["", "", "-", ""])
            && self.decimal.written == "."
            && self.grouping.written != "."
            && self.shift == 0
    }

    #[inline(always)]
    pub fn read_integer(&self, text: Text) -> Option<i64> {
        let found = self.find(text.bytes())?;
        match found.units {
            Some(units) if found.exponent == 0 => Some(found.signed(units as i64)),
            _ => found.scaled(0, self.is_loose)?.try_into().ok(),
        }
    }

    #[inline(always)]
    pub fn read_decimal(&self, text: Text, precision: u8, scale: u8) -> Option<i128> {
        let units = self.find(text.bytes())?.scaled(scale, false)?;
        (units.abs() < decimals::power(precision.into())?).then_some(units)
    }

    #[inline(always)]
    pub fn read_number(&self, text: Text) -> Option<f64> {
        let Some(found) = self.find(text.bytes()) else { return self.not_finite(text.bytes()) };
        // If both are exact as floats, their quotient is correctly rounded.
        match (found.units, FLOAT_POWERS.get(-found.exponent as usize)) {
            (Some(units @ ..0x20_0000_0000_0000), Some(power)) => {
                Some(found.signed(units as i64 as f64 / power))
            }
            _ => parse::number(Text::new(&found.plain(found.exponent)), Spelling::Lenient),
        }
    }

    pub fn decimals(&self, text: &[u8]) -> Option<usize> {
        Some((-self.find(text)?.exponent).clamp(0, 40) as usize)
    }

    #[cold]
    fn not_finite(&self, text: &[u8]) -> Option<f64> {
        let is_infinity = |[prefix, suffix]: &[Symbol; 2]| {
            let rest = prefix.strip(text).and_then(|it| it.strip_prefix(INFINITY.as_bytes()));
            rest.is_some_and(|rest| self.ends_with(suffix, rest))
        };
        let after_nan = text.strip_prefix(self.locale.not_a_number.as_bytes());
        match () {
            () if after_nan.is_some_and(|rest| rest.is_empty() || self.is_lenient) => {
                Some(f64::NAN)
            }
            () if is_infinity(&self.positive) => Some(f64::INFINITY),
            () => is_infinity(&self.negative).then_some(f64::NEG_INFINITY),
        }
    }

    #[inline(always)]
    fn find<'a>(&self, text: &'a [u8]) -> Option<Found<'a>> {
        match self.between(text, false) {
            Some(found) if !self.is_lenient => Some(found),
            positive => self.negative_or(positive, text),
        }
    }

    #[inline(never)]
    fn negative_or<'a>(&self, positive: Option<Found<'a>>, text: &'a [u8]) -> Option<Found<'a>> {
        // Where the end of the text is not looked at, both may fit: the longer affixes win.
        let lengths = |affixes: &[Symbol; 2]| affixes.each_ref().map(|it| it.written.len());
        match positive {
            Some(_) if lengths(&self.positive) >= lengths(&self.negative) => positive,
            _ => self.between(text, true).or(positive).or_else(|| {
                self.between(text.strip_prefix(b"+").filter(|_| !self.has_pattern)?, false)
            }),
        }
    }

    /// Reads the affixes of one sign, and the digits between them.
    #[inline(always)]
    fn between<'a>(&self, text: &'a [u8], is_negative: bool) -> Option<Found<'a>> {
        let [prefix, suffix] = if is_negative { &self.negative } else { &self.positive };
        let text = prefix.strip(text)?;
        let mut units = 0;
        let (mut whole, mut rest) = take_digits(text, &mut units);
        if let Some(groups) = self.groups {
            let mut last = None;
            while let Some(group @ [b'0'..=b'9', ..]) = self.grouping.strip(rest) {
                // Groups of other sizes suggest that the symbol is meant as the decimal one.
                let fits = match last {
                    Some(len) => len == groups[0] || len == groups[1],
                    None => {
                        (1..=groups[0].max(groups[1])).contains(&whole)
                            && (text[0] != b'0' || self.layout.least_whole > groups[0])
                    }
                };
                (fits || self.is_loose).then_some(())?;
                let len;
                (len, rest) = take_digits(group, &mut units);
                (whole, last) = (whole + len, Some(len));
            }
            (last.is_none_or(|len| len == groups[0]) || self.is_loose).then_some(())?;
        }
        let (fraction, rest) =
            self.decimal.strip(rest).map_or((0, rest), |it| take_digits(it, &mut units));
        let digits = &text[..text.len() - rest.len()];
        let (exponent, rest) =
            if rest.is_empty() { (0, rest) } else { self.exponent(rest).unwrap_or((0, rest)) };
        (whole + fraction > 0 && self.ends_with(suffix, rest)).then_some(Found {
            is_negative,
            text: digits,
            units: (whole + fraction <= 18).then_some(units),
            exponent: exponent - i32::from(i16::try_from(fraction).ok()?) - self.shift,
        })
    }

    #[inline(always)]
    fn ends_with(&self, suffix: &Symbol, rest: &[u8]) -> bool {
        suffix.strip(rest).is_some_and(|rest| rest.is_empty() || self.is_lenient)
    }

    fn exponent<'a>(&self, text: &'a [u8]) -> Option<(i32, &'a [u8])> {
        let unless_lenient = |text: &'a [u8], signs: &[u8]| match text {
            [first, rest @ ..] if signs.contains(first) && !self.is_lenient => Some(rest),
            _ => None,
        };
        let own = text.strip_prefix(self.locale.exponent.as_bytes());
        let text = own.or_else(|| unless_lenient(text, b"Ee"))?;
        let (sign, text) = match self.minus.strip(text) {
            Some(rest) => (-1, rest),
            None => (1, unless_lenient(text, b"+").unwrap_or(text)),
        };
        let mut value = 0;
        let (len, rest) = take_digits(text, &mut value);
        // Nothing holds a larger power, so it need only stay too large.
        let value = if len > 18 { 100_000 } else { value.min(100_000) as i32 };
        (len > 0).then_some((sign * value, rest))
    }
}

/// Appends the leading digits to `units`, and returns their count and the rest.
#[inline(always)]
fn take_digits<'a>(text: &'a [u8], units: &mut u64) -> (usize, &'a [u8]) {
    let mut rest = text;
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        *units = units.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        rest = after;
    }
    (text.len() - rest.len(), rest)
}

impl Found<'_> {
    #[inline(always)]
    fn signed<T: std::ops::Neg<Output = T>>(&self, value: T) -> T {
        if self.is_negative { -value } else { value }
    }

    /// The value in units of its last decimal, if no digit is lost or `may_cut`.
    #[inline(always)]
    fn scaled(&self, scale: u8, may_cut: bool) -> Option<i128> {
        match (self.units, self.exponent + i32::from(scale)) {
            (Some(units), power @ 0..=20) => {
                Some(self.signed(i128::from(units) * decimals::power(power)?))
            }
            (Some(units), power @ -18..0) if units % 10_u64.pow(power.unsigned_abs()) == 0 => {
                Some(self.signed(i128::from(units / 10_u64.pow(power.unsigned_abs()))))
            }
            (_, power) if may_cut && power < 0 => {
                let mut plain = self.plain(0);
                let kept = plain.len().saturating_sub("e0".len() + power.unsigned_abs() as usize);
                plain.truncate(kept.max("+0".len()));
                parse::decimal(&plain, 38, 0)
            }
            (_, power) => parse::decimal(&self.plain(power), 38, 0),
        }
    }

    /// The sign, a zero, the digits and `exponent`, as the plain parsers read them.
    #[cold]
    fn plain(&self, exponent: i32) -> Vec<u8> {
        let mut plain = vec![if self.is_negative { b'-' } else { b'+' }, b'0'];
        plain.extend(self.text.iter().filter(|byte| byte.is_ascii_digit()));
        plain.push(b'e');
        plain.extend(itoa::Buffer::new().format(exponent).bytes());
        plain
    }
}
