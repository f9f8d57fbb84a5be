//! A SQL expression with Kettle's type, and Kettle's rules for nulls and conversion.

use datafusion_sql::sqlparser::keywords::ALL_KEYWORDS;

use super::field::{Format, Kind};
use super::xml::{unsupported, verbatim};
use crate::error::Result;
use crate::row::Type;

#[derive(Clone, Debug)]
pub(super) struct Value {
    /// It needs no parentheses as an operand.
    pub sql: String,
    pub kind: Kind,
    pub format: Format,
    /// Whether it can be an empty string, which Kettle mostly takes for null.
    pub may_be_empty: bool,
    pub held_as: Type,
}

impl Value {
    /// `sql` must give the type that [holds](Kind::native) `kind`; any decimal does for a BigNumber.
    pub fn new(sql: impl Into<String>, kind: Kind) -> Self {
        let (format, may_be_empty) = (Format::default(), kind == Kind::String);
        Self { sql: sql.into(), kind, format, may_be_empty, held_as: kind.native() }
    }

    pub fn null(kind: Kind) -> Self {
        let sql = match kind.native() {
            Type::Null => "null".to_owned(),
            native => cast("null", native),
        };
        Self { may_be_empty: false, ..Self::new(sql, kind) }
    }

    /// Exactly this string.
    pub fn text(text: &str) -> Self {
        Self { may_be_empty: text.is_empty(), ..Self::template(&verbatim(text)) }
    }

    /// The string that a [template](super::xml::Xml::template) gives.
    pub fn template(template: &str) -> Self {
        Self::new(format!("'{}'", template.replace('\'', "''")), Kind::String)
    }

    /// A constant that a file gives as text. An empty one is null.
    pub fn constant(text: &str, kind: Kind, format: &Format) -> Result<Self> {
        match text {
            "" => Ok(Self::null(kind).with_format(format)),
            _ => Self::text(text).parse(kind, format),
        }
    }

    /// A field's name in SQL.
    pub fn identifier(name: &str) -> String {
        let is_word = name.starts_with(|it: char| it.is_ascii_lowercase())
            && name.chars().all(|it| matches!(it, 'a'..='z' | '0'..='9' | '_'));
        match is_word && ALL_KEYWORDS.binary_search(&&*name.to_uppercase()).is_err() {
            true => name.to_owned(),
            false => format!("\"{}\"", name.replace('"', "\"\"")),
        }
    }

    pub fn with_format(self, format: &Format) -> Self {
        Self { format: format.clone(), ..self }
    }

    /// The same with null for an empty string: what Kettle compares, groups and stores.
    pub fn nulled(&self) -> Self {
        match self.may_be_empty {
            true => Self {
                sql: format!("nullif({}, '')", self.sql),
                may_be_empty: false,
                ..self.clone()
            },
            false => self.clone(),
        }
    }

    /// The condition that Kettle takes it for null.
    pub fn is_null(&self) -> String {
        format!("({} is null)", self.nulled().sql)
    }

    /// Converts it as Kettle does: by its own format, whichever side is the text.
    pub fn to(&self, kind: Kind) -> Result<Self> {
        let Self { sql, format, .. } = self;
        let mask = |default: &str| Self::text(format.mask.as_deref().unwrap_or(default)).sql;
        let sql = match (self.kind, kind) {
            (from, to) if from == to || to == Kind::None => return Ok(self.clone()),
            (Kind::None, _) => Self::null(kind).sql,
            (Kind::String, Kind::Date | Kind::Timestamp) => {
                format!(
                    "parse_timestamp({}, {})",
                    self.nulled().sql,
                    mask("yyyy/MM/dd HH:mm:ss.SSS")
                )
            }
            (Kind::String, Kind::Boolean) => {
                format!("(upper({}) in ('Y', 'YES', 'TRUE', '1'))", self.nulled().sql)
            }
            (Kind::Date | Kind::Timestamp, Kind::String) => {
                format!("format_timestamp({sql}, {})", mask("yyyy/MM/dd HH:mm:ss.SSS"))
            }
            (Kind::Integer, Kind::String) => format!("format_number({sql}, {})", mask("0")),
            (Kind::Number | Kind::BigNumber, Kind::String) => {
                format!("format_number({sql}, {})", mask("0.0#########"))
            }
            (Kind::Boolean, Kind::String) => {
                format!("case {sql} when true then 'Y' when false then 'N' end")
            }
            (Kind::Number, Kind::Integer) => cast(&format!("floor({sql} + 0.5)"), Type::Integer),
            (Kind::Binary, _) | (_, Kind::Binary) => return Err(unsupported("converting bytes")),
            _ => cast(&self.nulled().sql, kind.native()),
        };
        Ok(Self { may_be_empty: false, ..Self::new(sql, kind) }.with_format(format))
    }

    /// Converts it by `format` in place of its own, as a reader does with the text of a field.
    pub fn parse(&self, kind: Kind, format: &Format) -> Result<Self> {
        Ok(self.clone().with_format(format).to(kind)?.with_format(format))
    }
}

pub(super) fn cast(sql: &str, to: Type) -> String {
    match to {
        Type::Number => format!("cast({sql} as double)"),
        Type::Binary => format!("cast({sql} as bytea)"),
        other => format!("cast({sql} as {other})"),
    }
}
