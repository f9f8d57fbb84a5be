//! The values in a formula, and how each type is taken for another.

use super::{Errors, Formula};
use crate::kettle::field::Kind;
use crate::kettle::steps::scripts::java::{DATE_TEXT, DECIMAL_TEXT};
use crate::kettle::steps::scripts::syntax::fill;
use crate::kettle::value::{Value, cast, scale};

/// The number of 1 January 1970, in days.
const EPOCH: u32 = 25_569;
const DAY: u32 = 86_400_000;

#[derive(Clone)]
pub(super) struct Term {
    pub sql: String,
    /// Never a Timestamp.
    pub kind: Kind,
    pub nulls: Nulls,
    /// Some functions treat a field otherwise than a value that is written or computed.
    pub is_field: bool,
}

/// What a null stands for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Nulls {
    None,
    Blank,
    /// `#N/A`, which spreads.
    Missing,
}

impl Term {
    pub fn new(sql: impl Into<String>, kind: Kind) -> Self {
        Self { sql: sql.into(), kind, nulls: Nulls::None, is_field: false }
    }

    pub fn value(&self) -> Value {
        Value::new(&self.sql, self.kind)
    }

    pub fn map(&self, kind: Kind, sql: impl FnOnce(&str) -> String) -> Self {
        Self { nulls: self.nulls, ..Self::new(sql(&self.sql), kind) }
    }

    pub fn with(&self, other: &Self, kind: Kind, sql: impl FnOnce(&str, &str) -> String) -> Self {
        Self { nulls: self.nulls.max(other.nulls), ..Self::new(sql(&self.sql, &other.sql), kind) }
    }

    /// From one type of number to another, or from no type. An Integer is cut toward zero.
    pub fn to(&self, kind: Kind) -> Self {
        self.map(kind, |it| match (self.kind, kind) {
            (from, to) if from == to => it.to_owned(),
            (Kind::None, _) => Value::null(kind).sql,
            (_, Kind::BigNumber) => format!("to_decimal({it}, {})", scale(kind.native())),
            (Kind::Number | Kind::BigNumber, Kind::Integer) => {
                cast(&format!("round_by({it}, 0, 'down')"), kind.native())
            }
            _ => cast(it, kind.native()),
        })
    }

    pub fn without_blanks(self) -> Self {
        Self { nulls: if self.nulls == Nulls::None { Nulls::None } else { Nulls::Missing }, ..self }
    }

    /// With `value` for a blank.
    pub fn or(self, value: &str) -> Self {
        match self.nulls {
            Nulls::Blank => Self::new(format!("coalesce({}, {value})", self.sql), self.kind),
            _ => self,
        }
    }
}

impl Formula<'_> {
    /// The type of numbers that need not be whole. Kettle's are exact.
    pub(super) fn fractions(self) -> Kind {
        if self.is_excel { Kind::Number } else { Kind::BigNumber }
    }

    /// A number that gives an error unless it follows a rule of `kettle_check`.
    pub(super) fn checked(self, term: Term, rule: &str, error: &str) -> Term {
        if term.sql.parse::<u64>().is_ok_and(|it| it > 0) {
            return term;
        }
        let (outcome, nulls) = match self.errors {
            Errors::Fail => (format!(", '{error}'"), term.nulls),
            Errors::GiveNull => (String::new(), Nulls::Missing),
            Errors::GiveOne => (", ''".into(), term.nulls),
        };
        Term { nulls, ..term.map(term.kind, |it| format!("kettle_check({it}, '{rule}'{outcome})")) }
    }

    pub(super) fn finite(self, term: Term) -> Term {
        self.checked(term, "finite", "#NUM!")
    }

    pub(super) fn number(self, term: Term) -> Term {
        self.number_with_dates(term, !self.is_excel)
    }

    /// `reads_dates` says whether a text may be a date or a time.
    pub(super) fn number_with_dates(self, term: Term, reads_dates: bool) -> Term {
        let number = match term.kind {
            Kind::Integer | Kind::Number | Kind::BigNumber => term,
            Kind::Boolean | Kind::None => term.to(Kind::Integer),
            Kind::Date | Kind::Timestamp => {
                let millis = term.map(Kind::Integer, |it| format!("to_unix_millis({it})"));
                let constant = |it: u32| Term::new(it.to_string(), Kind::Integer);
                self.arithmetic("+", self.arithmetic("/", millis, constant(DAY)), constant(EPOCH))
            }
            Kind::String | Kind::Binary => {
                let text = if self.is_excel { term.or("'0'") } else { term };
                let read =
                    text.map(Kind::Number, |it| format!("kettle_number({it}, {reads_dates})"));
                self.checked(read, "finite", "#VALUE!")
            }
        };
        if self.is_excel { number.or("0") } else { number.without_blanks() }
    }

    pub(super) fn float(self, term: Term) -> Term {
        self.number(term).to(Kind::Number)
    }

    pub(super) fn date(self, term: Term) -> Term {
        if term.kind == Kind::Date {
            let zero = "timestamp '1899-12-31 00:00:00'";
            return if self.is_excel { term.or(zero) } else { term.without_blanks() };
        }
        let days = self.number_with_dates(term, true).to(Kind::Number);
        days.map(Kind::Date, |it| format!("from_unix_millis(java_round(({it} - {EPOCH}) * {DAY}))"))
    }

    pub(super) fn text(self, term: Term) -> Term {
        let template = match term.kind {
            Kind::String => "{0}",
            Kind::None | Kind::Integer => "cast({0} as string)",
            Kind::Boolean if term.is_field && !self.is_excel => "cast({0} as string)",
            Kind::Boolean => "upper(cast({0} as string))",
            Kind::Binary => "decode_text({0})",
            Kind::Date | Kind::Timestamp if self.is_excel => {
                let number = self.number(term.clone().without_blanks());
                return self.text(Term { nulls: term.nulls, ..number });
            }
            Kind::Date | Kind::Timestamp => DATE_TEXT,
            Kind::Number if term.is_field && !self.is_excel => "java_double_text({0})",
            Kind::Number => "kettle_number_text({0})",
            Kind::BigNumber => DECIMAL_TEXT,
        };
        term.map(Kind::String, |it| fill(template, &[it])).or("''")
    }

    pub(super) fn logical(self, term: Term) -> Term {
        let logical = match term.kind {
            Kind::Boolean => term,
            Kind::None => term.to(Kind::Boolean),
            // To Kettle, a field is true only if its text is.
            _ if term.is_field && !self.is_excel => {
                self.text(term).map(Kind::Boolean, |it| format!("(lower({it}) = 'true')"))
            }
            Kind::String => {
                let place = term
                    .or("'false'")
                    .map(Kind::Integer, |it| format!("find_in_set(lower({it}), 'true,false')"));
                self.checked(place, "positive", "#VALUE!")
                    .map(Kind::Boolean, |it| format!("({it} = 1)"))
            }
            _ => self.number(term).map(Kind::Boolean, |it| format!("({it} <> 0)")),
        };
        logical.or("false")
    }

    /// The same values with one type, and their blanks, for the branches of a choice.
    pub(super) fn unified(self, terms: Vec<Term>) -> (Vec<String>, Term) {
        // An empty text beside other types is meant as no value.
        let is_empty = |it: &Term| it.kind == Kind::None || it.sql == "''";
        let kinds = Vec::from_iter(terms.iter().filter(|it| !is_empty(it)).map(|it| it.kind));
        let kind = match kinds.first() {
            Some(first) if kinds.iter().all(|it| it == first) => *first,
            Some(_) if kinds.iter().all(|it| it.is_numeric() || *it == Kind::Date) => {
                self.fractions()
            }
            _ => Kind::String,
        };
        let convert = |term: Term| match kind {
            _ if term.kind == kind => term,
            _ if is_empty(&term) => Term {
                nulls: term.nulls.max(Nulls::Blank),
                ..Term::new(Value::null(kind).sql, kind)
            },
            Kind::String => Term { nulls: term.nulls, ..self.text(term.without_blanks()) },
            _ => Term { nulls: term.nulls, ..self.number(term.without_blanks()).to(kind) },
        };
        let terms = Vec::from_iter(terms.into_iter().map(convert));
        let nulls = terms.iter().map(|it| it.nulls).max().unwrap_or(Nulls::None);
        (terms.into_iter().map(|it| it.sql).collect(), Term { nulls, ..Term::new("", kind) })
    }
}
