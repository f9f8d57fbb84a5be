//! A SQL expression with Kettle's type, and Kettle's rules for nulls and conversion.

mod compare;
mod convert;
mod masks;
mod rules;

use datafusion_sql::sqlparser::keywords::ALL_KEYWORDS;

use super::field::{Format, Kind};
use super::xml::verbatim;
use crate::row::Type;
pub(super) use compare::Comparison;
pub(super) use convert::scale;
pub(super) use rules::Rules;

#[derive(Clone, Debug)]
pub(super) struct Value {
    /// It needs no parentheses as an operand.
    pub sql: String,
    pub kind: Kind,
    pub format: Format,
    /// Whether it can be an empty string, which Kettle mostly takes for null.
    pub may_be_empty: bool,
    pub held_as: Type,
    /// The step that made the field; `None` until that step has ended.
    pub origin: Option<std::sync::Arc<str>>,
}

impl Value {
    /// `sql` must give the type that [holds](Kind::native) `kind`; any decimal does for a BigNumber.
    pub fn new(sql: impl Into<String>, kind: Kind) -> Self {
        let (format, may_be_empty) = (Format::default(), kind == Kind::String);
        Self { sql: sql.into(), kind, format, may_be_empty, held_as: kind.native(), origin: None }
    }

    pub fn null(kind: Kind) -> Self {
        let sql = match kind.native() {
            Type::Null => "null".to_owned(),
            native => cast("null", native),
        };
        Self { may_be_empty: false, ..Self::new(sql, kind) }
    }

    /// An integer of the length that Kettle gives to counts and line numbers.
    pub fn count(sql: impl Into<String>) -> Self {
        Self::new(sql, Kind::Integer).sized(10)
    }

    /// Exactly this string.
    pub fn text(text: &str) -> Self {
        Self { may_be_empty: text.is_empty(), ..Self::template(&verbatim(text)) }
    }

    /// The string that a [template](super::xml::Xml::template) gives.
    pub fn template(template: &str) -> Self {
        Self::new(format!("'{}'", template.replace('\'', "''")), Kind::String)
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

    /// The same with a length, in place of its format.
    pub fn sized(self, length: u32) -> Self {
        let precision = (self.kind == Kind::Integer).then_some(0);
        self.with_format(&Format { length: Some(length), precision, ..Format::default() })
    }

    /// The same with null for an empty string: what Kettle compares, groups and stores.
    pub fn nulled(&self) -> Self {
        match self.may_be_empty {
            true if self.sql == "''" => Self::null(self.kind).with_format(&self.format),
            true if !self.is_constant() => Self {
                sql: format!("nullif({}, '')", self.sql),
                may_be_empty: false,
                ..self.clone()
            },
            _ => self.clone(),
        }
    }

    /// The condition that Kettle takes it for null.
    pub fn is_null(&self) -> String {
        format!("({} is null)", self.nulled().sql)
    }

    /// Whether it is written out, and is neither null nor an empty string.
    pub fn is_constant(&self) -> bool {
        let sql = &*self.sql;
        let is_quoted = |rest: &str| !rest.trim_matches('\'').contains('\'');
        let is_number = |text: &str| {
            text.starts_with(|it: char| it.is_ascii_digit()) && text.parse::<f64>().is_ok()
        };
        match self.kind {
            Kind::String => self.as_text().is_some_and(|it| !it.is_empty()),
            Kind::BigNumber => {
                let inner = sql.strip_prefix("cast('").and_then(|it| it.split_once("' as "));
                inner.is_some_and(|(digits, rest)| {
                    is_number(digits.trim_start_matches('-'))
                        && rest == format!("{})", self.held_as)
                })
            }
            Kind::Boolean => matches!(sql, "true" | "false"),
            Kind::Date | Kind::Timestamp => sql.strip_prefix("timestamp ").is_some_and(is_quoted),
            _ => {
                is_number(sql.strip_prefix("(-").and_then(|it| it.strip_suffix(')')).unwrap_or(sql))
            }
        }
    }

    pub fn is_always_null(&self) -> bool {
        self.sql == Self::null(self.kind).sql
    }

    /// The string that it is, if that is written out and has no variable.
    pub fn as_text(&self) -> Option<String> {
        let inner = self.sql.strip_prefix('\'')?.strip_suffix('\'')?;
        let is_plain = !inner.replace("''", "").contains('\'') && !inner.contains("${");
        is_plain.then(|| inner.replace("''", "'"))
    }
}

/// Whether Kettle reads a text as true.
pub(super) fn is_true(text: &str) -> bool {
    ["Y", "YES", "TRUE", "1"].iter().any(|it| it.eq_ignore_ascii_case(text))
}

pub(super) fn cast(sql: &str, to: Type) -> String {
    match to {
        Type::Number => format!("cast({sql} as double)"),
        Type::Binary => format!("cast({sql} as bytea)"),
        other => format!("cast({sql} as {other})"),
    }
}
