//! Kettle's comparison, in which null equals null and comes before every value.

use super::Value;
use crate::error::Result;
use crate::kettle::field::Kind;
use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};

#[derive(Clone, Copy, PartialEq)]
pub(in crate::kettle) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Value {
    /// Both as Kettle compares them: `other` takes this one's type, except that an Integer beside a
    /// Number becomes a Number. Neither is an empty string.
    pub fn comparable(&self, other: &Self) -> Result<[Self; 2]> {
        let kind = match (self.kind, other.kind) {
            (Kind::Integer, Kind::Number) => Kind::Number,
            (own, others) => own.or(others),
        };
        Ok([self.to(kind)?.nulled(), other.to(kind)?.nulled()])
    }

    /// A condition that is never null.
    pub fn compare(&self, how: Comparison, other: &Self, ignores_case: bool) -> Result<String> {
        let [a, b] = self.comparable(other)?;
        let (a_null, b_null) = (a.is_null(), b.is_null());
        if b.is_always_null() {
            return Ok(match how {
                Equal | LessOrEqual => a_null,
                NotEqual | Greater => format!("({} is not null)", a.sql),
                Less => "false".into(),
                GreaterOrEqual => "true".into(),
            });
        }
        // Beside a constant, an empty string does just what null would.
        let left = if b.is_constant() && self.kind == a.kind { self } else { &a };
        let test = left.compare_known(how, &b, ignores_case);
        let is_plain = a.kind != Kind::String || !ignores_case;
        Ok(match how {
            Equal | Greater | GreaterOrEqual if b.is_constant() => format!("(({test}) is true)"),
            _ if b.is_constant() => format!("(({test}) is not false)"),
            Equal if is_plain => format!("({} is not distinct from {})", a.sql, b.sql),
            NotEqual if is_plain => format!("({} is distinct from {})", a.sql, b.sql),
            Equal => format!("coalesce({test}, {a_null} and {b_null})"),
            NotEqual => format!("coalesce({test}, {a_null} <> {b_null})"),
            Less => format!("coalesce({test}, not {b_null})"),
            LessOrEqual => format!("coalesce({test}, {a_null})"),
            Greater => format!("coalesce({test}, not {a_null})"),
            GreaterOrEqual => format!("coalesce({test}, {b_null})"),
        })
    }

    /// For two that are [comparable](Self::comparable). It is null if either is, and needs
    /// parentheses as an operand.
    pub fn compare_known(&self, how: Comparison, other: &Self, ignores_case: bool) -> String {
        let sign = match how {
            Equal => "=",
            NotEqual => "<>",
            Less => "<",
            LessOrEqual => "<=",
            Greater => ">",
            GreaterOrEqual => ">=",
        };
        // Java's order differs from that of the bytes only where both sides are past U+DFFF.
        let is_low = || other.as_text().is_some_and(|it| it.chars().all(|it| it < '\u{e000}'));
        let (a, b) = (&self.sql, &other.sql);
        match self.kind {
            Kind::String if ignores_case => format!("java_compare({a}, {b}, true) {sign} 0"),
            Kind::String if !matches!(how, Equal | NotEqual) && !is_low() => {
                format!("java_compare({a}, {b}) {sign} 0")
            }
            _ => format!("{a} {sign} {b}"),
        }
    }
}
