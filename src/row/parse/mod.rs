//! Text to values. Every reader and every conversion goes through here, so they agree.

mod numbers;
mod times;

use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryViewArray, BooleanArray, NullArray, PrimitiveArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType,
};
use fearless_simd::{Level, dispatch};

pub(crate) use numbers::{decimal, integer, number};
pub(super) use numbers::{decimals, split_digits};
pub(crate) use times::{MICROS_PER_DAY, date, timestamp};

use self::numbers::short_decimal;
use super::Type;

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
        let mut had_nulls = false;
        for (start, slots) in (0..).step_by(64).zip(values.chunks_mut(64)) {
            // Nulls tend to lie at random, where a branch on each row would often be mispredicted.
            let mut left = match had_nulls {
                true => (0..slots.len())
                    .fold(0, |all, at| all | u64::from(text(start + at).len > 0) << at),
                false => u64::MAX >> (64 - slots.len()),
            };
            let mut word = left;
            while left != 0 {
                let at = left.trailing_zeros() as usize;
                left &= left - 1;
                let text = text(start + at);
                match text.len {
                    0 => word ^= 1 << at,
                    _ if let Some(value) = parse(text) => slots[at] = value,
                    _ => {
                        note_failure(start + at, failures);
                        word ^= 1 << at;
                    }
                }
            }
            valid.words[start / 64] = word.to_le();
            had_nulls = word != u64::MAX;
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

pub(crate) fn hexadecimal(bytes: &[u8]) -> Option<Vec<u8>> {
    let (pairs, []) = bytes.as_chunks::<2>() else { return None };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    pairs.iter().map(|&[high, low]| Some((digit(high)? * 16 + digit(low)?) as u8)).collect()
}
