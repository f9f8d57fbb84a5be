//! Values to text. Whatever is written here without a mask, `parse` reads back as the same value.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{
    Array, AsArray, BinaryViewArray, BooleanArray, ByteView, MAX_INLINE_VIEW_LEN, StringViewArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    Date32Type, Decimal128Type, Field, Float64Type, Int64Type, TimestampMicrosecondType,
};
use chrono::{Datelike, NaiveDate};

use super::mask::CompiledMask;
use super::parse::MICROS_PER_DAY;
use super::{Mask, Type, types};
use crate::error::Result;

/// A column whose type has been looked at once, ready to be written cell by cell.
pub(crate) struct Column<'a> {
    pub cells: Cells<'a>,
    nulls: Option<&'a NullBuffer>,
    /// From the field's metadata.
    mask: Option<Arc<CompiledMask>>,
}

pub(crate) enum Cells<'a> {
    String(&'a StringViewArray),
    Integer(&'a [i64]),
    Number { values: &'a [f64], decimals: usize },
    Decimal { values: &'a [i128], scale: u8 },
    Boolean(&'a BooleanArray),
    Date(&'a [i32]),
    Timestamp(&'a [i64]),
    Binary(&'a BinaryViewArray),
    Null,
}

impl<'a> Column<'a> {
    pub fn new(field: &Field, array: &'a dyn Array) -> Result<Self> {
        let kind = Type::of(array.data_type())?;
        let cells = match kind {
            Type::String => Cells::String(array.as_string_view()),
            Type::Integer => Cells::Integer(array.as_primitive::<Int64Type>().values()),
            Type::Number => Cells::Number {
                values: array.as_primitive::<Float64Type>().values(),
                decimals: types::decimals(field),
            },
            Type::Decimal { scale, .. } => {
                Cells::Decimal { values: array.as_primitive::<Decimal128Type>().values(), scale }
            }
            Type::Boolean => Cells::Boolean(array.as_boolean()),
            Type::Date => Cells::Date(array.as_primitive::<Date32Type>().values()),
            Type::Timestamp => {
                Cells::Timestamp(array.as_primitive::<TimestampMicrosecondType>().values())
            }
            Type::Binary => Cells::Binary(array.as_binary_view()),
            Type::Null => Cells::Null,
        };
        Ok(Self { cells, nulls: array.nulls(), mask: Mask::of(field).compile(kind)? })
    }

    /// Whether [`write`](Self::write) may give any character, as it does for a string.
    #[inline(always)]
    pub fn is_masked(&self) -> bool {
        self.mask.is_some()
    }

    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.map_or(matches!(self.cells, Cells::Null), |nulls| nulls.is_null(row))
    }

    /// Pulls long strings into the cache. After a look-up or a sort they lie far apart, and this
    /// way the processor waits for many at once.
    pub fn warm(&self) {
        if let Cells::String(strings) = self.cells
            && !strings.data_buffers().is_empty()
        {
            let long = strings
                .views()
                .iter()
                .map(|view| ByteView::from(*view))
                .filter(|it| it.length > MAX_INLINE_VIEW_LEN);
            let touch = |view: ByteView| {
                let buffer = strings.data_buffers().get(view.buffer_index as usize)?;
                // A writer reads 32 bytes at once, which may reach into the next cache line.
                let bytes = buffer.get(view.offset as usize..)?.first_chunk::<32>()?;
                Some(bytes[0] | bytes[31])
            };
            std::hint::black_box(long.filter_map(touch).fold(0, |all, byte| all | byte));
        }
    }

    /// Appends a cell that is not null.
    #[inline(always)]
    pub fn write(&self, row: usize, to: &mut Vec<u8>) {
        if let Some(mask) = &self.mask {
            return mask.write(&self.cells, row, to);
        }
        match self.cells {
            Cells::String(strings) => to.extend_from_slice(strings.value(row).as_bytes()),
            Cells::Integer(values) => integer(values[row], to),
            Cells::Number { values, decimals } => number(values[row], decimals, to),
            Cells::Decimal { values, scale } => decimal(values[row], scale, to),
            Cells::Boolean(values) => boolean(values.value(row), to),
            Cells::Date(values) => date(values[row], to),
            Cells::Timestamp(values) => timestamp(values[row], b' ', to),
            Cells::Binary(values) => binary(values.value(row), to),
            Cells::Null => {}
        }
    }
}

/// Appends the first `len` of some bytes. Copying a fixed number needs no call to `memcpy`.
#[inline(always)]
pub(crate) fn append_first<const N: usize>(bytes: &[u8; N], len: usize, to: &mut Vec<u8>) {
    let end = to.len() + len;
    to.extend_from_slice(bytes);
    to.truncate(end);
}

#[inline(always)]
pub(crate) fn integer(value: i64, to: &mut Vec<u8>) {
    const EIGHT: u64 = 100_000_000;
    const ZEROS: u64 = 0x3030_3030_3030_3030;
    let leading = |value, to: &mut Vec<u8>| {
        let digits = eight_digits(value);
        let zeros = (digits | 1 << 56).trailing_zeros() as usize / 8;
        append_first(&((digits | ZEROS) >> (8 * zeros)).to_le_bytes(), 8 - zeros, to);
    };
    match value as u64 {
        value @ ..EIGHT => leading(value, to),
        value if value < EIGHT * EIGHT => {
            leading(value / EIGHT, to);
            to.extend_from_slice(&(eight_digits(value % EIGHT) | ZEROS).to_le_bytes());
        }
        _ => to.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
    }
}

/// A digit in each byte, the first in the lowest.
#[inline(always)]
fn eight_digits(value: u64) -> u64 {
    // Each step splits every group of digits in two, all in one word.
    let quads = (value / 10_000) | ((value % 10_000) << 32);
    let high = ((quads * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let pairs = high | ((quads - high * 100) << 16);
    let high = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    high | ((pairs - high * 10) << 8)
}

/// Zeros up to `width`, and a value that is not negative.
pub(super) fn padded(value: i64, width: usize, to: &mut Vec<u8>) {
    let len = value.checked_ilog10().unwrap_or(0) as usize + 1;
    (len..width).for_each(|_| to.push(b'0'));
    integer(value, to);
}

/// The shortest text that reads back as `value`, padded with zeros to `decimals`.
#[inline(always)]
pub(crate) fn number(value: f64, decimals: usize, to: &mut Vec<u8>) {
    // Most numbers are amounts of money. Up to 15 digits that read back are the shortest.
    let cents = (value * 100.0 + 0.5) as i64;
    if !(1..10_i64.pow(15)).contains(&cents) || cents as f64 / 100.0 != value || decimals > 2 {
        return any_number(value, decimals, to);
    }
    integer(cents / 100, to);
    let [tenths, hundredths] = two_digits((cents % 100) as u32);
    let needed = usize::from(cents % 100 != 0) + usize::from(hundredths != b'0');
    let shown = needed.max(decimals);
    append_first(&[b'.', tenths, hundredths, 0], shown + usize::from(shown > 0), to);
}

fn any_number(value: f64, decimals: usize, to: &mut Vec<u8>) {
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format(value).as_bytes();
    match decimals {
        0 => to.extend_from_slice(text.strip_suffix(b".0").unwrap_or(text)),
        1 => to.extend_from_slice(text),
        _ => {
            to.extend_from_slice(text);
            let last = text.iter().rev().position(|byte| !byte.is_ascii_digit());
            if let Some(has) = last.filter(|has| text[text.len() - 1 - has] == b'.') {
                to.resize(to.len() + decimals.saturating_sub(has), b'0');
            }
        }
    }
}

pub(crate) fn decimal(value: i128, scale: u8, to: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value.unsigned_abs()).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale.into()));
    if value < 0 {
        to.push(b'-');
    }
    to.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        to.push(b'.');
        to.resize(to.len() + usize::from(scale) - fraction.len(), b'0');
        to.extend_from_slice(fraction);
    }
}

pub(crate) fn boolean(value: bool, to: &mut Vec<u8>) {
    to.extend_from_slice(if value { b"true" } else { b"false" });
}

#[inline(always)]
pub(super) fn two_digits(value: u32) -> [u8; 2] {
    [b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]
}

#[inline(always)]
pub(crate) fn date(days: i32, to: &mut Vec<u8>) {
    match NaiveDate::from_epoch_days(days) {
        Some(date) if (0..=9999).contains(&date.year()) => {
            let year = date.year() as u32;
            let ([y1, y2], [y3, y4]) = (two_digits(year / 100), two_digits(year % 100));
            let ([m1, m2], [d1, d2]) = (two_digits(date.month()), two_digits(date.day()));
            to.extend_from_slice(&[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2]);
        }
        // Only a user's own step can make such a date.
        Some(date) => drop(write!(to, "{date}")),
        None => drop(write!(to, "1970-01-01{days:+}d")),
    }
}

/// The date, `separator`, the time, and milliseconds or microseconds if there are any.
#[inline(always)]
pub(crate) fn timestamp(micros: i64, separator: u8, to: &mut Vec<u8>) {
    date(micros.div_euclid(MICROS_PER_DAY) as i32, to);
    let of_day = micros.rem_euclid(MICROS_PER_DAY) as u64;
    let (seconds, fraction) = ((of_day / 1_000_000) as u32, (of_day % 1_000_000) as u32);
    let ([h1, h2], [m1, m2]) = (two_digits(seconds / 3600), two_digits(seconds / 60 % 60));
    let [s1, s2] = two_digits(seconds % 60);
    to.extend_from_slice(&[separator, h1, h2, b':', m1, m2, b':', s1, s2]);
    if fraction > 0 {
        let digits = [fraction / 10_000, fraction / 100 % 100, fraction % 100].map(two_digits);
        to.push(b'.');
        to.extend_from_slice(&digits.as_flattened()[..if fraction % 1000 == 0 { 3 } else { 6 }]);
    }
}

pub(crate) fn binary(bytes: &[u8], to: &mut Vec<u8>) {
    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    to.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
}

/// A user's text, quoted, escaped and cut short so that it is safe in a message.
pub(crate) fn quoted(text: &str) -> String {
    const LONGEST: usize = 80;
    match text.char_indices().nth(LONGEST) {
        Some((cut, _)) => format!("{:?}…", &text[..cut]),
        None => format!("{text:?}"),
    }
}
