//! The decimal digits of a value, and their rounding.

use std::cmp::Ordering;

use crate::row::Rounding;
use crate::row::decimals::FLOAT_POWERS;

/// A magnitude: `0.` and the digits, times ten to the power of `point`. Zero has no digits, and no
/// other value has a zero at either end.
pub(super) struct Digits {
    digits: [u8; 40],
    pub len: usize,
    pub point: i32,
}

impl Digits {
    /// The digits of `units`, of which the last `scale` come after the point.
    pub fn of_units(units: u128, scale: i32) -> Self {
        let mut digits = Self::of_text(itoa::Buffer::new().format(units));
        digits.point -= if digits.len > 0 { scale } else { 0 };
        digits
    }

    /// The shortest digits that read back as `value`.
    pub fn of_float(value: f64) -> Self {
        Self::of_text(zmij::Buffer::new().format(value))
    }

    /// Keeps the first 40 digits of a text like `12.5e-3`.
    fn of_text(text: &str) -> Self {
        let (text, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let whole = text.find('.').unwrap_or(text.len());
        let all = || text.bytes().filter(u8::is_ascii_digit);
        let zeros = all().take_while(|digit| *digit == b'0').count();
        let mut digits = [b'0'; 40];
        let len = digits.iter_mut().zip(all().skip(zeros)).map(|(to, digit)| *to = digit).count();
        let point = whole as i32 - zeros as i32 + exponent.parse().unwrap_or(0);
        Self { digits, len, point }.cut(len)
    }

    /// The digit at a place, counted from the first. Beyond either end are zeros.
    pub fn at(&self, place: i32) -> u8 {
        self.digits[..self.len].get(place as usize).copied().unwrap_or(b'0')
    }

    /// Rounds to `keep` digits. What looks like a tie in the shortest digits of a `float` is
    /// settled by its exact value.
    pub fn round(
        mut self,
        keep: i32,
        float: Option<f64>,
        rounding: Rounding,
        is_negative: bool,
    ) -> Self {
        let kept = keep.max(0) as usize;
        let Some(dropped @ [_, ..]) = self.digits[..self.len].get(kept..) else { return self };
        let to_half = match keep {
            ..0 => Ordering::Less,
            _ => dropped.cmp(b"5").then_with(|| float.map_or(Ordering::Equal, |it| self.error(it))),
        };
        if !rounding.goes_up(is_negative, !self.at(keep - 1).is_multiple_of(2), to_half) {
            return self.cut(kept);
        }
        self.point -= keep.min(0);
        match self.digits[..kept].iter().rposition(|digit| *digit != b'9') {
            Some(last) => (self.digits[last], self.len) = (self.digits[last] + 1, last + 1),
            None => (self.digits[0], self.len, self.point) = (b'1', 1, self.point + 1),
        }
        self
    }

    /// How the exact value of `float` compares with these digits.
    #[cold]
    fn error(&self, float: f64) -> Ordering {
        // No float has more digits than this, and they start at the same place as ours.
        let text = format!("{float:.767e}");
        let exact = text.bytes().take_while(|it| *it != b'e').filter(u8::is_ascii_digit);
        exact.cmp((0..768).map(|place| self.at(place)))
    }

    fn cut(self, len: usize) -> Self {
        match self.digits[..len].iter().rposition(|digit| *digit != b'0') {
            Some(last) => Self { len: last + 1, ..self },
            None => Self { len: 0, point: 0, ..self },
        }
    }
}

/// `value` in units of its last decimal, with a tie rounded to the even digit, if that has at most 15
/// digits.
#[inline(always)]
pub(super) fn rounded_units(value: f64, decimals: usize) -> Option<u64> {
    let power = *FLOAT_POWERS.get(decimals)?;
    let scaled = Some(value * power).filter(|it| *it < 1e14)?;
    let below = scaled as i64;
    let rest = scaled - below as f64;
    let mut goes_up = rest > 0.5;
    if rest == 0.5 {
        // The product may have been rounded to this tie; `mul_add` gives what it lost.
        let lost = value.mul_add(power, -scaled);
        goes_up = lost > 0.0 || lost == 0.0 && below % 2 == 1;
    }
    Some(below as u64 + u64::from(goes_up))
}
