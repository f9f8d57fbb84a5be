//! Kettle's comparison, in which null equals null and comes before every value.

use super::Value;
use crate::error::Result;
use crate::kettle::field::Kind;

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
        use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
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
        let (sign, with_null) = match how {
            Equal => ("=", format!("{a_null} and {b_null}")),
            NotEqual => ("<>", format!("{a_null} <> {b_null}")),
            Less => ("<", format!("not {b_null}")),
            LessOrEqual => ("<=", a_null),
            Greater => (">", format!("not {a_null}")),
            GreaterOrEqual => (">=", b_null),
        };
        let is_order = !matches!(how, Equal | NotEqual);
        // Java's order differs from that of the bytes only where both sides are past U+DFFF.
        let is_low = || b.as_text().is_some_and(|it| it.chars().all(|it| it < '\u{e000}'));
        let is_javas = a.kind == Kind::String && (ignores_case || is_order && !is_low());
        // Beside a constant, an empty string does just what null would.
        let left = if b.is_constant() && self.kind == a.kind { &self.sql } else { &a.sql };
        let test = match (is_javas, ignores_case) {
            (true, true) => format!("java_compare({left}, {}, true) {sign} 0", b.sql),
            (true, false) => format!("java_compare({left}, {}) {sign} 0", b.sql),
            (false, _) => format!("{left} {sign} {}", b.sql),
        };
        Ok(match how {
            Equal | Greater | GreaterOrEqual if b.is_constant() => format!("(({test}) is true)"),
            _ if b.is_constant() => format!("(({test}) is not false)"),
            Equal if !is_javas => format!("({} is not distinct from {})", a.sql, b.sql),
            NotEqual if !is_javas => format!("({} is distinct from {})", a.sql, b.sql),
            _ => format!("coalesce({test}, {with_null})"),
        })
    }
}
