//! An integer, a number or a decimal to text.

use super::digits::{self, Digits};
use super::{INFINITY, Layout, NumberMask};
use crate::row::decimals::{self, FLOAT_POWERS};
use crate::row::{Rounding, format};

/// The most decimals of the quick way. A mask with more still takes it for a value with fewer.
const QUICK_DECIMALS: usize = 6;

impl NumberMask {
    /// Writes `units`, of which the last `scale` digits come after the point.
    #[inline(always)]
    pub fn write_units(&self, units: i128, scale: u8, to: &mut Vec<u8>) {
        let Layout { most_fraction, exponent, .. } = self.layout;
        let (scale, least) = (i32::from(scale) - self.shift, self.least_fraction(scale.into()));
        let (size, scale) = match units.unsigned_abs() {
            size if size >> 63 == 0 && scale <= most_fraction.min(QUICK_DECIMALS) as i32 => {
                (size, scale)
            }
            size => decimals::trimmed(size, scale),
        };
        self.with_affixes(units < 0, to, |to| match (i64::try_from(size), scale) {
            (Ok(units), 0..=18) if scale as usize <= most_fraction && exponent.is_none() => {
                self.quickly(units as u64, scale as usize, least, to);
            }
            _ => {
                let digits = Digits::of_units(size, scale);
                self.digits(self.rounded(digits, None, units < 0), least, to);
            }
        });
    }

    /// `decimals` are the fewest to write if there is no pattern.
    #[inline(always)]
    pub fn write_number(&self, value: f64, decimals: usize, to: &mut Vec<u8>) {
        if value.is_nan() {
            return to.extend_from_slice(self.locale.not_a_number.as_bytes());
        }
        let Layout { most_fraction, exponent, .. } = self.layout;
        let size = value.abs() * FLOAT_POWERS[self.shift as usize];
        let (scale, least) = (most_fraction.min(QUICK_DECIMALS), self.least_fraction(decimals));
        let is_whole = |units: &u64| {
            scale == most_fraction && self.rounding == Rounding::HalfEven
                || *units as i64 as f64 / FLOAT_POWERS[scale] == size
        };
        let units = digits::rounded_units(size, scale).filter(is_whole);
        self.with_affixes(value.is_sign_negative(), to, |to| match units {
            Some(units) if exponent.is_none() => self.quickly(units, scale, least, to),
            _ if size.is_infinite() => to.extend_from_slice(INFINITY.as_bytes()),
            _ => self.digits(
                self.rounded(Digits::of_float(size), Some(size), value < 0.0),
                least,
                to,
            ),
        });
    }

    #[inline(always)]
    fn least_fraction(&self, without_pattern: usize) -> usize {
        if self.has_pattern { self.layout.least_fraction } else { without_pattern }
    }

    #[inline(always)]
    fn with_affixes(&self, is_negative: bool, to: &mut Vec<u8>, digits: impl FnOnce(&mut Vec<u8>)) {
        let [prefix, suffix] = if is_negative { &self.negative } else { &self.positive };
        prefix.write(to);
        digits(to);
        suffix.write(to);
    }

    /// For a value that needs no rounding and fits a word.
    #[inline(always)]
    fn quickly(&self, mut units: u64, mut scale: usize, least: usize, to: &mut Vec<u8>) {
        while scale > least && units.is_multiple_of(10) {
            (units, scale) = (units / 10, scale - 1);
        }
        let Layout { least_whole, groups, always_has_point, .. } = self.layout;
        if least_whole == 1 && groups.is_none() && !always_has_point && scale >= least {
            let power = FLOAT_POWERS[scale] as u64;
            format::integer((units / power) as i64, to);
            if scale > 0 {
                self.decimal.write(to);
                format::padded((units % power) as i64, scale, to);
            }
            return;
        }
        let mut text = [b'0'; 20];
        let mut start = text.len();
        while units > 0 {
            start -= 2;
            text[start..][..2].copy_from_slice(&format::two_digits((units % 100) as u32));
            units /= 100;
        }
        start += usize::from(text.get(start) == Some(&b'0'));
        let point = text.len() - scale;
        let whole = point.saturating_sub(start).max(least_whole);
        let digit = |place: i32| text.get((point as i32 + place) as usize).copied().unwrap_or(b'0');
        self.lay_out(whole, scale.max(least), digit, to);
    }

    #[inline(never)]
    fn rounded(&self, digits: Digits, float: Option<f64>, is_negative: bool) -> Digits {
        let Layout { most_whole, most_fraction, exponent, .. } = self.layout;
        let whole = if exponent.is_some() { most_whole as i32 } else { digits.point };
        digits.round(whole + most_fraction as i32, float, self.rounding, is_negative)
    }

    #[inline(never)]
    fn digits(&self, digits: Digits, least: usize, to: &mut Vec<u8>) {
        if let Some(width) = self.layout.exponent {
            return self.scientific(digits, width, to);
        }
        let whole = (digits.point.max(0) as usize).max(self.layout.least_whole);
        let fraction = ((digits.len as i32 - digits.point).max(0) as usize).max(least);
        self.lay_out(whole, fraction, |place| digits.at(digits.point + place), to);
    }

    fn scientific(&self, digits: Digits, width: usize, to: &mut Vec<u8>) {
        let Layout { least_whole, most_whole, least_fraction, .. } = self.layout;
        // `##0.0E0` asks for an exponent that is a multiple of three.
        let is_stepped = most_whole > least_whole.max(1);
        let whole = match digits.len {
            0 if is_stepped => 1,
            _ if is_stepped => (digits.point - 1).rem_euclid(most_whole as i32) as usize + 1,
            _ => least_whole,
        };
        let fraction = digits.len.max(least_whole + least_fraction).saturating_sub(whole);
        self.lay_out(whole, fraction, |place| digits.at(whole as i32 + place), to);
        to.extend_from_slice(self.locale.exponent.as_bytes());
        let exponent = if digits.len == 0 { 0 } else { digits.point - whole as i32 };
        if exponent < 0 {
            self.minus.write(to);
        }
        format::padded(exponent.abs().into(), width, to);
    }

    /// Writes so many digits before and after the point. Place 0 is the first one after it.
    #[inline(always)]
    fn lay_out(&self, whole: usize, fraction: usize, digit: impl Fn(i32) -> u8, to: &mut Vec<u8>) {
        let mut left = whole.max((fraction == 0).into()) as i32;
        let groups = self.layout.groups.filter(|_| self.layout.exponent.is_none());
        if let Some([size, _]) = groups.filter(|it| whole > it[0]) {
            let mut len = (left - 1) % size as i32 + 1;
            while left > len {
                to.extend((-left..len - left).map(&digit));
                self.grouping.write(to);
                (left, len) = (left - len, size as i32);
            }
        }
        to.extend((-left..0).map(&digit));
        if fraction > 0 || self.layout.always_has_point {
            self.decimal.write(to);
            to.extend((0..fraction as i32).map(digit));
        }
    }
}
