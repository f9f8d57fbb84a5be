//! A mask made ready for one type.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType,
};

use super::Mask;
use super::date::DateMask;
use super::locale::{Locale, strip_name};
use super::number::NumberMask;
use super::pattern::mistake;
use crate::error::{Error, Result};
use crate::row::Type;
use crate::row::format::{self, Cells};
use crate::row::parse::{self, MICROS_PER_DAY, Spelling, Text, Texts};

/// Reads and writes the values of one type by a [`Mask`].
pub(crate) struct CompiledMask {
    pub mask: Mask,
    kind: Type,
    form: Form,
    /// Whether it reads [bare](Spelling::Bare) texts as no mask does, and has met no other.
    is_bare: AtomicBool,
}

#[expect(clippy::large_enum_variant, reason = "there is one for a column, behind an `Arc`")]
enum Form {
    Date(DateMask),
    Number(NumberMask),
    /// The words for true and false.
    Boolean([String; 2]),
}

impl CompiledMask {
    pub(super) fn new(mask: &Mask, kind: Type) -> Result<Self> {
        let applies: &[&str] = match kind {
            Type::Date | Type::Timestamp => {
                &["format", "locale", "lenient", "tolerant", "or_iso", "zone"]
            }
            Type::Integer | Type::Number | Type::Decimal { .. } => &[
                "format", "locale", "lenient", "tolerant", "decimal", "grouping", "currency",
                "rounding",
            ],
            Type::Boolean => &["format"],
            Type::String | Type::Binary | Type::Null => &[],
        };
        if let Some((name, _)) = mask.options().find(|(name, _)| !applies.contains(name)) {
            let message = format!("`{name}` does not apply to {}", kind.with_article());
            return Err(Error::invalid(message).about(name));
        }
        let locale = || Locale::named(mask.locale.as_deref().unwrap_or("en"));
        let form = match kind {
            Type::Date | Type::Timestamp => Form::Date(DateMask::new(mask, locale()?)?),
            Type::Boolean => Form::Boolean(words(mask.format.as_deref().unwrap_or("true/false"))?),
            _ => Form::Number(NumberMask::new(mask, locale()?)?),
        };
        let is_bare = match (&form, kind, mask.format.as_deref()) {
            (Form::Number(mask), Type::Integer | Type::Number, _) => mask.reads_bare(),
            (_, Type::Date, Some("yyyy-MM-dd")) => true,
            (_, Type::Timestamp, Some("yyyy-MM-dd HH:mm:ss")) => mask.zone.is_none(),
            _ => false,
        };
        Ok(Self { mask: mask.clone(), kind, form, is_bare: is_bare.into() })
    }

    /// What [`parse`](Self::parse) would give, if the plain parsers can say. They are much quicker.
    #[inline(always)]
    pub fn parse_bare<'a>(&self, len: usize, text: impl Fn(usize) -> Text<'a>) -> Option<ArrayRef> {
        let mut others = Vec::new();
        let array = self
            .is_bare
            .load(Relaxed)
            .then(|| parse::column(self.kind, Spelling::Bare, len, text, &mut others))?;
        if !others.is_empty() {
            self.is_bare.store(false, Relaxed);
        }
        others.is_empty().then_some(array)
    }

    /// Parses `len` texts. Empty text is null. So is text that does not fit, whose position is
    /// added to `failures`. There may be spaces around a value.
    pub fn parse<'a>(
        &self,
        len: usize,
        text: &dyn Fn(usize) -> Text<'a>,
        failures: &mut Vec<usize>,
    ) -> ArrayRef {
        let mut failed = Vec::new();
        let (kind, texts) = (self.kind, Texts { len, text, failures: &mut failed });
        let array = match (&self.form, kind) {
            (Form::Date(mask), Type::Date) => {
                texts.primitive::<Date32Type>(kind, or_trimmed(|text| mask.read_date(text)))
            }
            (Form::Date(mask), _) => texts.primitive::<TimestampMicrosecondType>(
                kind,
                or_trimmed(|text| mask.read_timestamp(text)),
            ),
            (Form::Number(mask), Type::Integer) => {
                texts.primitive::<Int64Type>(kind, or_trimmed(|text| mask.read_integer(text)))
            }
            (Form::Number(mask), Type::Decimal { precision, scale }) => texts
                .primitive::<Decimal128Type>(
                    kind,
                    or_trimmed(|text| mask.read_decimal(text, precision, scale)),
                ),
            (Form::Number(mask), _) => {
                texts.primitive::<Float64Type>(kind, or_trimmed(|text| mask.read_number(text)))
            }
            (Form::Boolean(words), _) => {
                let (values, nulls) = texts.parse(|text| {
                    let text = str::from_utf8(text.bytes().trim_ascii()).ok()?;
                    Some(words.iter().position(|word| strip_name(text, word) == Some(""))? == 0)
                });
                Arc::new(BooleanArray::new(values.into(), nulls))
            }
        };
        failures
            .extend(failed.into_iter().filter(|row| !text(*row).bytes().trim_ascii().is_empty()));
        array
    }

    /// Whether it also reads the plain spelling of a value that has a type of its own: it does for
    /// a JSON number that stands for a date, as 20260131 may.
    pub fn reads_typed(&self, text: Text) -> bool {
        !self.kind.is_numeric() && parse::integer(text, Spelling::Lenient).is_some()
    }

    /// What is left of it for other such values: a timestamp in a spreadsheet still has no zone.
    pub fn for_typed(&self) -> Option<Arc<Self>> {
        let zone = self.mask.zone.clone().filter(|_| self.kind == Type::Timestamp);
        Mask { zone, ..Mask::default() }.compile(self.kind).ok()?
    }

    /// How many decimals the plain spelling of a number would have.
    pub fn decimals(&self, text: &[u8]) -> Option<usize> {
        let Form::Number(mask) = &self.form else { return None };
        mask.decimals(text.trim_ascii())
    }

    /// Appends a cell that is not null, from a column of the mask's type.
    #[inline(never)]
    pub fn write(&self, cells: &Cells, row: usize, to: &mut Vec<u8>) {
        match (&self.form, cells) {
            (Form::Date(mask), Cells::Date(values)) => mask.write_date(values[row], to),
            (Form::Date(mask), Cells::Timestamp(values)) => mask.write_timestamp(values[row], to),
            (Form::Number(mask), Cells::Integer(values)) => {
                mask.write_units(values[row].into(), 0, to);
            }
            (Form::Number(mask), Cells::Decimal { values, scale }) => {
                mask.write_units(values[row], *scale, to);
            }
            (Form::Number(mask), Cells::Number { values, decimals }) => {
                mask.write_number(values[row], *decimals, to);
            }
            (Form::Boolean(words), Cells::Boolean(values)) => {
                to.extend_from_slice(words[usize::from(!values.value(row))].as_bytes());
            }
            _ => debug_assert!(false, "a mask is compiled for the type of its column"),
        }
    }

    /// The error for a text that does not fit.
    pub fn misfit(&self, text: &str) -> Error {
        let (shown, kind) = (format::quoted(text), self.kind.with_article());
        let error = Error::new(format!("{shown} is not {kind} with {}", self.mask));
        error.with_code("conversion").help(self.advice(text))
    }

    fn advice(&self, text: &str) -> String {
        let text = Text::new(text.trim_ascii().as_bytes());
        let advice = match &self.form {
            Form::Boolean([yes, no]) => return format!("it must be `{yes}` or `{no}`"),
            Form::Date(mask) if let Some(slip) = mask.likely_slip() => slip,
            Form::Date(mask) if self.kind == Type::Date && mask.read_timestamp(text).is_some() => {
                "it has a time of day, so declare it as a timestamp"
            }
            Form::Date(mask) if mask.is_skipped(text) => {
                "the zone's clocks skip that time when they are put forward"
            }
            Form::Number(mask) if self.kind != Type::Number && mask.read_number(text).is_some() => {
                "nothing is rounded or cut unasked: use a wider type"
            }
            _ => return format!("a value that fits is {}", format::quoted(&self.example())),
        };
        advice.to_owned()
    }

    fn example(&self) -> String {
        const DAY: i32 = 20_484;
        let mut text = Vec::new();
        match (&self.form, self.kind) {
            (Form::Date(mask), Type::Date) => mask.write_date(DAY, &mut text),
            (Form::Date(mask), _) => {
                mask.write_timestamp(i64::from(DAY) * MICROS_PER_DAY + 49_530_000_000, &mut text);
            }
            (Form::Number(mask), Type::Integer) => mask.write_units(1_234, 0, &mut text),
            (Form::Number(mask), _) => mask.write_units(12_345, 1, &mut text),
            (Form::Boolean(_), _) => {}
        }
        String::from_utf8_lossy(&text).into_owned()
    }
}

/// A text is first read as it is, since a pattern may itself start or end with a space.
fn or_trimmed<T>(read: impl Fn(Text) -> Option<T>) -> impl Fn(Text) -> Option<T> {
    #[cold]
    fn again<T>(text: Text, read: &dyn Fn(Text) -> Option<T>) -> Option<T> {
        read(Text::new(text.bytes().trim_ascii()))
    }
    move |text| read(text).or_else(|| again(text, &read))
}

fn words(pattern: &str) -> Result<[String; 2]> {
    match Vec::from_iter(pattern.split('/').map(str::trim))[..] {
        [yes, no] if !yes.is_empty() && !no.is_empty() && strip_name(yes, no) != Some("") => {
            Ok([yes.to_owned(), no.to_owned()])
        }
        _ => Err(mistake(pattern, "a boolean needs two different words")
            .help("give the word for true and then the one for false, as in Y/N")),
    }
}
