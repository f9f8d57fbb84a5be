//! Numbers with a decimal comma or with thousands separators.

use std::net::Ipv4Addr;

use super::Mark;
use crate::row::parse::split_digits;

const MINUS: &[u8] = "\u{2212}".as_bytes();
/// What may separate thousands, besides the point and the comma.
const SPACERS: [&str; 6] = [" ", "\u{a0}", "\u{202f}", "\u{2009}", "'", "\u{2019}"];

/// Digits and separators that are a number with at least one decimal mark.
pub(super) struct Written<'a> {
    is_negative: bool,
    /// Up to the exponent.
    digits: &'a [u8],
    exponent: &'a [u8],
    pub fits_point: bool,
    pub fits_comma: bool,
}

impl<'a> Written<'a> {
    pub fn of(text: &'a [u8]) -> Option<Self> {
        let unsigned = text.strip_prefix(b"-").or_else(|| text.strip_prefix(MINUS));
        let rest = unsigned.unwrap_or(text);
        let end = rest.iter().position(|byte| matches!(byte, b'e' | b'E'));
        let (digits, exponent) = rest.split_at(end.unwrap_or(rest.len()));
        let [fits_point, fits_comma] = [(b'.', b','), (b',', b'.')].map(|it| fits(digits, it));
        let is_negative = unsigned.is_some();
        (fits_point || fits_comma).then_some(Self {
            is_negative,
            digits,
            exponent,
            fits_point,
            fits_comma,
        })
    }

    /// Whether its value depends on the decimal mark, as that of `1,234` does.
    pub fn is_ambiguous(&self) -> bool {
        self.fits_point && self.fits_comma && (self.has(b'.') || self.has(b','))
    }

    pub fn has(&self, byte: u8) -> bool {
        self.digits.contains(&byte)
    }

    /// Whether it is grouped as telephone, account and network numbers are.
    pub fn may_be_code(&self) -> bool {
        let is_whole = self.fits_comma && !self.has(b',') && !self.is_negative;
        let is_address =
            || str::from_utf8(self.digits).is_ok_and(|it| it.parse::<Ipv4Addr>().is_ok());
        let has_full_groups = self.digits.len() > 7 && b" .".contains(&self.digits[3]);
        is_whole && (has_full_groups || self.digits.len() > 12 && is_address())
    }

    /// The byte before its decimals, if it can be read in a column with `mark`.
    fn decimal(&self, mark: Mark) -> Option<u8> {
        match mark {
            Mark::Unknown if self.is_ambiguous() && self.has(b',') => None,
            Mark::Unknown | Mark::Point => self.fits_point.then_some(b'.'),
            Mark::Comma => self.fits_comma.then_some(b','),
            Mark::Mixed if self.is_ambiguous() => None,
            Mark::Mixed => Some(if self.fits_point { b'.' } else { b',' }),
        }
    }

    /// Appends the plain spelling, if it can be read in a column with `mark`.
    pub fn respell(&self, mark: Mark, to: &mut Vec<u8>) -> bool {
        let Some(decimal) = self.decimal(mark) else { return false };
        to.extend(self.is_negative.then_some(b'-'));
        for &byte in self.digits {
            if byte.is_ascii_digit() {
                to.push(byte);
            } else if byte == decimal {
                to.push(b'.');
            }
        }
        to.extend_from_slice(self.exponent);
        true
    }

    /// Why it cannot be read in a column with `mark`, and what to do.
    pub fn doubt(&self, mark: Mark) -> Option<(String, &'static str)> {
        const ADVICE: &str = "set `decimal` to the mark that comes before decimals, \".\" or \
                              \",\"; or declare the field as a string";
        let reading = |mark| {
            let mut plain = Vec::new();
            self.respell(mark, &mut plain);
            String::from_utf8_lossy(&plain).into_owned()
        };
        let what = match self.decimal(mark) {
            Some(_) => return None,
            None if self.is_ambiguous() => {
                format!("could be {} or {}", reading(Mark::Point), reading(Mark::Comma))
            }
            None if self.fits_comma => "is a number only with a decimal comma".into(),
            None => "is a number only with a decimal point".into(),
        };
        Some((what, ADVICE))
    }
}

/// Whether it is a number if `decimal` comes before decimals and `group` may part thousands.
fn fits(text: &[u8], (decimal, group): (u8, u8)) -> bool {
    let (first, mut rest) = split_digits(text);
    let spacer = || SPACERS.iter().map(|it| it.as_bytes()).find(|it| rest.starts_with(it));
    let separator = match rest.first() {
        None => None,
        Some(byte) if *byte == decimal => None,
        Some(byte) if *byte == group => Some(&rest[..1]),
        Some(_) => spacer(),
    };
    if let Some(separator) = separator {
        let mut last = None;
        while let Some((digits, after)) = rest.strip_prefix(separator).map(split_digits) {
            // In India, all groups but the last have two digits.
            if last.is_some_and(|len| len != 3 && (len != 2 || separator != b",")) {
                return false;
            }
            (last, rest) = (Some(digits.len()), after);
        }
        if last != Some(3) || first.len() > 3 || first.starts_with(b"0") {
            return false;
        }
    }
    let is_digits = |text: &[u8]| !text.is_empty() && text.iter().all(u8::is_ascii_digit);
    !first.is_empty() && (rest.is_empty() || rest.strip_prefix(&[decimal]).is_some_and(is_digits))
}
