//! Conversion between Kettle's types.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, StringViewArray};

use super::masks::to_arguments;
use super::{Rules, Value, cast, is_true};
use crate::error::{Error, Result};
use crate::kettle::field::{Format, Kind, Trim};
use crate::row::convert::Conversion;
use crate::row::{self, Type};

impl Value {
    /// A constant that a file gives as text. An empty one is null.
    ///
    /// One that does not fit is reported when its step is bound or, in a `case`, when a row gets
    /// there.
    pub fn constant(text: &str, kind: Kind, format: &Format) -> Result<Self> {
        match text {
            "" => Ok(Self::null(kind).with_format(format)),
            _ => Self::text(text).parse(kind, format),
        }
    }

    /// Converts it as Kettle does: by its own format, whichever side is the text.
    pub fn to(&self, kind: Kind) -> Result<Self> {
        use Kind::{BigNumber, Binary, Boolean, Date, Integer, Number, String, Timestamp};
        let Self { sql, format, .. } = self;
        let encoding = || match &format.encoding {
            Some(name) => format!(", {}", Self::text(name).sql),
            None => "".to_owned(),
        };
        let unit = |is_nanos| if is_nanos { "nanos" } else { "millis" };
        let sql = match (self.kind, kind) {
            (from, to) if from == to || to == Kind::None => return Ok(self.clone()),
            _ if self.kind == Kind::None || self.is_always_null() => Self::null(kind).sql,
            (String, Binary) => format!("encode_text({sql}{})", encoding()),
            (String, _) => return Ok(self.read(kind)),
            (Binary, String) => format!("nullif(decode_text({sql}{}), '')", encoding()),
            (Boolean, String) => {
                let [yes, no] = format.words();
                format!("case {sql} when true then '{yes}' when false then '{no}' end")
            }
            (from, String) if let Some(mask) = format.writing(from) => {
                let name = if from.is_numeric() { "number" } else { "timestamp" };
                format!("format_{name}({sql}, {})", to_arguments(&mask))
            }
            (Date | Timestamp, Date | Timestamp) => sql.clone(),
            (from @ (Date | Timestamp), Integer) => {
                let is_nanos = from == Timestamp && Rules::current().writes_nanos;
                format!("to_unix_{}({sql})", unit(is_nanos))
            }
            (Date | Timestamp | Boolean, Number | BigNumber) => self.to(Integer)?.to(kind)?.sql,
            (Integer | Number | BigNumber, Date | Timestamp) => {
                let is_nanos = kind == Timestamp && !Rules::current().reads_millis;
                format!("from_unix_{}({})", unit(is_nanos), self.whole())
            }
            (Number, Boolean) => format!("(abs({sql}) >= 1 and not isnan({sql}))"),
            (Integer | BigNumber, Boolean) => format!("({sql} <> 0)"),
            (Number, Integer) => format!("java_round({sql})"),
            (BigNumber, Integer) => self.whole(),
            (Number, BigNumber) => format!("to_decimal({sql}, {})", scale(kind.native())),
            (Integer, Number) if self.is_constant() && sql.len() < 16 => {
                return Self::constant(sql.trim_matches(['(', ')']), kind, &Format::default())
                    .map(|it| it.with_format(format));
            }
            (Boolean, Integer) | (Integer | BigNumber, Number) | (Integer, BigNumber) => {
                cast(sql, kind.native())
            }
            (from, to) => {
                let error = format!("{sql} is of type {from:?}, which cannot become {to:?}");
                return Err(Error::invalid(error));
            }
        };
        Ok(Self { may_be_empty: false, ..Self::new(sql, kind) }.with_format(format))
    }

    /// Converts it by `format` in place of its own, as a reader does with the text of a field.
    pub fn parse(&self, kind: Kind, format: &Format) -> Result<Self> {
        let value = self.clone().with_format(format);
        match (self.kind, kind) {
            (Kind::String, Kind::String) => Ok(value.trimmed(format.trim)),
            _ => value.to(kind),
        }
    }

    /// Like [`parse`](Self::parse), with the rules of Kettle's text readers: blank text and
    /// `null_if` stand for null, or else for `if_null`. Either may be empty.
    pub fn parse_field(
        &self,
        kind: Kind,
        format: &Format,
        null_if: &str,
        if_null: &str,
    ) -> Result<Self> {
        let text = self.to(Kind::String)?;
        let is_plain = null_if.is_empty() && if_null.is_empty();
        if is_plain && format.reading(kind).is_some() {
            return text.parse(kind, format);
        }
        let options = [("null_if", null_if), ("if_null", if_null), ("trim", format.trim.side())];
        let options = options.iter().filter(|(_, text)| !text.is_empty());
        let options = options.map(|(name, text)| format!(", {name} => {}", Self::text(text).sql));
        let sql = format!("kettle_field({}{})", text.sql, String::from_iter(options));
        let untrimmed = Format { trim: Trim::None, ..format.clone() };
        Ok(Self::new(sql, Kind::String).parse(kind, &untrimmed)?.with_format(format))
    }

    /// A string without Java's white space at one end or both.
    pub fn trimmed(&self, trim: Trim) -> Self {
        let sql = match trim {
            Trim::None => return self.clone(),
            Trim::Both => format!("kettle_trim({})", self.sql),
            _ => format!("kettle_trim({}, '{}')", self.sql, trim.side()),
        };
        Self::new(sql, Kind::String).with_format(&self.format)
    }

    /// The text that Kettle searches and matches: numbers are written as Java writes them, whatever
    /// their masks.
    pub fn to_plain_text(&self) -> Result<Self> {
        let sql = match self.kind {
            Kind::Integer => cast(&self.sql, Type::String),
            Kind::Number => format!("java_double_text({})", self.sql),
            _ => return self.to(Kind::String),
        };
        Ok(Self { may_be_empty: false, ..Self::new(sql, Kind::String) })
    }

    /// A number as an integer, cut toward zero.
    fn whole(&self) -> String {
        match self.kind {
            Kind::Number => format!("java_round(trunc({}))", self.sql),
            Kind::BigNumber => cast(&format!("round_by({}, 0, 'down')", self.sql), Type::Integer),
            _ => self.sql.clone(),
        }
    }

    /// A string as a number, a time or a Boolean.
    fn read(&self, kind: Kind) -> Self {
        let (format, held_as) = (&self.format, self.format.holder(kind));
        if let Some(constant) = self.folded(kind) {
            return constant.with_format(format);
        }
        let sql = match format.reading(kind) {
            Some(mask) => {
                let (name, rest) = match held_as {
                    Type::Decimal { scale, .. } => {
                        ("decimal".into(), format!(", scale => {scale}"))
                    }
                    other => (other.to_string(), String::new()),
                };
                format!("parse_{name}({}, {}{rest})", self.sql, to_arguments(&mask))
            }
            None => {
                let text = self.trimmed(format.trim).nulled().sql;
                format!("(upper({text}) in ('Y', 'YES', 'TRUE', '1'))")
            }
        };
        Self { held_as, ..Self::new(sql, kind) }.with_format(format)
    }

    /// What [`read`](Self::read) gives, if this is a constant that fits.
    fn folded(&self, kind: Kind) -> Option<Self> {
        let texts = StringViewArray::from(vec![self.as_text()?]);
        Some(Self::of(&row::Value::at(&self.format.read_all(kind, &texts)?.1, 0), kind))
    }

    /// A constant. `kind` must be the one that the type of `value` holds.
    pub fn of(value: &row::Value, kind: Kind) -> Self {
        let (text, mut held_as) = (value.to_string(), kind.native());
        let sql = match *value {
            row::Value::Null => return Self::null(kind),
            row::Value::String(ref text) => return Self::text(text),
            row::Value::Number(it) if !it.is_finite() => cast(&format!("'{text}'"), held_as),
            row::Value::Integer(_) | row::Value::Number(_) if text.starts_with('-') => {
                format!("({text})")
            }
            row::Value::Decimal { scale, .. } => {
                held_as = Type::Decimal { precision: 38, scale };
                let short = text.trim_end_matches('0').trim_end_matches('.');
                cast(&format!("'{}'", if scale > 0 { short } else { &text }), held_as)
            }
            row::Value::Date(_) | row::Value::Timestamp(_) => format!("timestamp '{text}'"),
            row::Value::Binary(_) => format!("decode('{text}', 'hex')"),
            _ => text.clone(),
        };
        Self { held_as, ..Self::new(sql, kind) }
    }
}

impl Format {
    /// Converts constants now, if that can be done and all of them fit. BigNumbers take the scale
    /// that they need.
    pub fn read_all(&self, kind: Kind, texts: &StringViewArray) -> Option<(Type, ArrayRef)> {
        if kind == Kind::Boolean && self.trim == Trim::None {
            let values = texts.iter().map(|text| text.filter(|it| !it.is_empty()).map(is_true));
            return Some((Type::Boolean, Arc::new(BooleanArray::from_iter(values))));
        }
        let (mask, texts): (_, ArrayRef) = (self.reading(kind)?, Arc::new(texts.clone()));
        let convert = |to: Type| {
            let conversion = Conversion::new(&Type::String.field(""), &to.with_mask(mask.clone()));
            Some((to, conversion.ok()?.apply_to_all(&texts).ok()?))
        };
        let mut scales = (0..=38).filter(|_| kind == Kind::BigNumber);
        convert(self.holder(kind))
            .or_else(|| scales.find_map(|scale| convert(Type::Decimal { precision: 38, scale })))
    }
}

pub(in crate::kettle) fn scale(decimal: Type) -> u8 {
    if let Type::Decimal { scale, .. } = decimal { scale } else { 0 }
}
