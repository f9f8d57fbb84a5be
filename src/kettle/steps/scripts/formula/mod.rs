//! Compiles the formulas of Kettle, which are OpenFormula's, and of Hop, which are Excel's.
//!
//! In the SQL, null stands for a blank or for `#N/A`, and any other error fails the row. Inside
//! `ISERROR` and its like, the same formula is compiled again so that errors give a value.

mod functions;
mod terms;
mod text;

use std::collections::HashMap;

use self::terms::{Nulls, Term};
use super::syntax::{Node, bounded};
use crate::error::{Error, Result};
use crate::kettle::field::{Fields, Kind};
use crate::kettle::value::{Value, scale};
use crate::kettle::xml::unsupported;

#[derive(Clone, Copy)]
pub(super) struct Formula<'a> {
    fields: &'a Fields,
    aliases: &'a HashMap<&'a str, String>,
    is_excel: bool,
    /// What a field's null is.
    nulls: Nulls,
    errors: Errors,
    is_in_iserr: bool,
}

/// What an error other than `#N/A` does.
#[derive(Clone, Copy, PartialEq)]
enum Errors {
    Fail,
    GiveNull,
    /// So that only `#N/A` is null.
    GiveOne,
}

impl<'a> Formula<'a> {
    pub fn new(
        fields: &'a Fields,
        aliases: &'a HashMap<&'a str, String>,
        is_excel: bool,
        has_no_blanks: bool,
    ) -> Self {
        let nulls = if has_no_blanks { Nulls::Missing } else { Nulls::Blank };
        Self { fields, aliases, is_excel, nulls, errors: Errors::Fail, is_in_iserr: false }
    }

    /// The value for a field of a type. Each branch of an `IF` is converted by itself.
    pub fn result(self, node: &Node, kind: Kind) -> Result<Value> {
        if let Some([condition, yes, no]) = branches(node).filter(|_| kind != Kind::None) {
            let [yes, no] = [self.result(yes, kind)?.sql, self.result(no, kind)?.sql];
            let sql = choice(&self.logical(self.term(condition)?).sql, &yes, &no);
            return Ok(Value::new(bounded(sql)?, kind));
        }
        let term = self.term(node)?;
        let is_exact = !self.is_excel && !term.is_field;
        let term = match (term.kind, kind) {
            (from, Kind::Date | Kind::Timestamp) if from.is_numeric() => self.date(term),
            (Kind::Date, to) if self.is_excel && to.is_numeric() => self.number(term),
            (Kind::Number, Kind::Integer) | (Kind::Integer | Kind::Number, Kind::String)
                if is_exact =>
            {
                term.to(Kind::BigNumber)
            }
            (from, Kind::String) if self.is_excel && from.is_numeric() => self.text(term),
            _ => term,
        };
        term.value().to(kind)
    }

    fn term(self, node: &Node) -> Result<Term> {
        let term = match node {
            Node::Number(text) => self.literal(text)?,
            Node::Text(text) => Term::new(Value::text(text).sql, Kind::String),
            Node::Nothing => Term { nulls: Nulls::Blank, ..Term::new("null", Kind::None) },
            Node::Field(name) => self.field(name)?,
            Node::Name(name) if ["true", "false"].contains(&&*name.to_lowercase()) => {
                Term::new(name.to_lowercase(), Kind::Boolean)
            }
            Node::Name(name) => {
                let error = Error::invalid(format!("`{name}` is neither a function nor a value"));
                return Err(error.help(format!("write a field as [{name}]")));
            }
            Node::Unary("+", operand) => self.term(operand)?,
            Node::Unary("-", operand) => {
                let operand = self.number(self.term(operand)?);
                operand.map(operand.kind, |it| format!("(-{it})"))
            }
            Node::Binary(operator, sides) => {
                self.binary(operator, self.term(&sides[0])?, self.term(&sides[1])?)
            }
            Node::Call(_, name, arguments) => self.call(&name.to_uppercase(), arguments)?,
            _ => return Err(unsupported("Java's operators in a formula")),
        };
        Ok(Term { sql: bounded(term.sql)?, ..term })
    }

    fn literal(self, text: &str) -> Result<Term> {
        if let Ok(whole) = text.parse::<i64>() {
            return Ok(Term::new(whole.to_string(), Kind::Integer));
        }
        let number = text.parse::<f64>().ok().filter(|it| it.is_finite());
        let number = number.ok_or_else(|| Error::invalid(format!("`{text}` is not a number")))?;
        let term = Term::new(format!("{number:?}"), Kind::Number);
        Ok(if self.is_excel { term } else { term.to(Kind::BigNumber) })
    }

    fn field(self, name: &str) -> Result<Term> {
        let field = self.fields.get(self.aliases.get(name).map_or(name, String::as_str))?;
        let term = Term { nulls: self.nulls, ..Term::new(&field.sql, field.kind) };
        let term = match field.kind {
            Kind::Date | Kind::Timestamp if self.is_excel => {
                term.map(Kind::Date, |it| format!("kettle_excel_date({it})"))
            }
            Kind::Timestamp => Term { kind: Kind::Date, ..term },
            Kind::BigNumber => {
                term.map(Kind::BigNumber, |it| match field.held_as == Kind::BigNumber.native() {
                    true => it.to_owned(),
                    false => format!("to_decimal({it}, {})", scale(Kind::BigNumber.native())),
                })
            }
            _ => term,
        };
        Ok(Term { is_field: true, ..term })
    }

    fn binary(self, operator: &str, a: Term, b: Term) -> Term {
        // Kettle's operators, but for this one, take a blank for `#N/A`.
        let [a, b] = [a, b].map(|it| match self.is_excel || operator == "<>" {
            true => it,
            false => it.without_blanks(),
        });
        match operator {
            "&" => self.text(a).with(&self.text(b), Kind::String, |a, b| format!("({a} || {b})")),
            "+" | "-" | "*" | "/" => self.arithmetic(operator, self.number(a), self.number(b)),
            "^" => {
                let (a, b) = (self.float(a), self.float(b));
                self.finite(a.with(&b, Kind::Number, |a, b| format!("power({a}, {b})")))
            }
            _ if self.is_excel => self.compare_as_excel(operator, a, b),
            _ => self.compare(operator, a, b),
        }
    }

    /// Of two numbers.
    fn arithmetic(self, operator: &str, a: Term, b: Term) -> Term {
        let is_whole = [a.kind, b.kind] == [Kind::Integer; 2]
            && (matches!(operator, "+" | "-" | "%") || operator == "*" && !self.is_excel);
        let kind = if is_whole { Kind::Integer } else { self.fractions() };
        let b =
            if matches!(operator, "/" | "%") { self.checked(b, "nonzero", "#DIV/0!") } else { b };
        let scale = scale(kind.native());
        a.to(kind).with(&b.to(kind), kind, |a, b| match (kind, operator) {
            (Kind::BigNumber, "*") => format!("decimal_multiply({a}, {b}, {scale})"),
            (Kind::BigNumber, "/") => format!("decimal_divide({a}, {b}, {scale})"),
            _ => format!("({a} {operator} {b})"),
        })
    }

    /// Numbers come before texts, and those before logical values. Letter case does not matter.
    fn compare_as_excel(self, operator: &str, a: Term, b: Term) -> Term {
        let rank = |it: &Term| match it.kind {
            Kind::String => 1,
            Kind::Boolean => 2,
            _ => 0,
        };
        let test = |a: &str, b: &str| format!("({a} {operator} {b})");
        let like = |model: &Term, it: Term| match model.kind {
            Kind::String => self.text(it).map(Kind::String, |it| format!("lower({it})")),
            Kind::Boolean => self.logical(it),
            _ => match self.number(it) {
                it if it.kind == Kind::Integer => it,
                it => it
                    .to(Kind::Number)
                    .map(Kind::Number, |it| format!("round_significant({it}, 15)")),
            },
        };
        if rank(&a) == rank(&b) {
            return like(&a, a.clone()).with(&like(&a, b), Kind::Boolean, test);
        }
        // A blank is of the other side's type.
        let blank = || Term { nulls: Nulls::Blank, ..Term::new("null", Kind::None) };
        let is_blank = |it: &Term| match it.nulls {
            Nulls::Blank => format!("{} is null", it.sql),
            _ => "false".into(),
        };
        let first = test(&like(&b, blank()).sql, &like(&b, b.clone()).sql);
        let second = test(&like(&a, a.clone()).sql, &like(&a, blank()).sql);
        let ranks = test(&rank(&a).to_string(), &rank(&b).to_string());
        let sql = format!(
            "case when {} then {first} when {} then {second} when {} is not null and {} is not null then {ranks} end",
            is_blank(&a),
            is_blank(&b),
            a.sql,
            b.sql
        );
        let is_missing = a.nulls.max(b.nulls) == Nulls::Missing;
        Term {
            nulls: if is_missing { Nulls::Missing } else { Nulls::None },
            ..Term::new(sql, Kind::Boolean)
        }
    }

    /// As numbers if one side is a number and the other can be one, and otherwise as texts.
    fn compare(self, operator: &str, a: Term, b: Term) -> Term {
        let test = |a: &Term, b: &Term| match operator {
            "<>" if a.nulls.max(b.nulls) == Nulls::Blank => {
                Term::new(format!("({} is distinct from {})", a.sql, b.sql), Kind::Boolean)
            }
            _ => a.with(b, Kind::Boolean, |a, b| format!("({a} {operator} {b})")),
        };
        let is_number = |it: &Term| it.kind.is_numeric() || it.kind == Kind::Date;
        let as_texts = || match (a.kind, b.kind) {
            (Kind::Boolean, _) | (_, Kind::Boolean) => {
                test(&self.logical(a.clone()), &self.logical(b.clone()))
            }
            _ => test(&self.text(a.clone()), &self.text(b.clone())),
        };
        if a.kind == b.kind && a.kind != Kind::String {
            return test(&a, &b);
        }
        if !is_number(&a) && !is_number(&b) {
            return as_texts();
        }
        let lenient = Self { errors: Errors::GiveNull, ..self };
        let [x, y] = [&a, &b]
            .map(|it| Term { nulls: it.nulls, ..lenient.number(it.clone()).to(Kind::BigNumber) });
        if a.kind != Kind::String && b.kind != Kind::String {
            return test(&x, &y);
        }
        let texts = as_texts();
        texts.map(Kind::Boolean, |texts| {
            format!("coalesce({} {operator} {}, {texts})", x.sql, y.sql)
        })
    }
}

fn branches(node: &Node) -> Option<&[Node; 3]> {
    match node {
        Node::Call(_, name, all) if name.eq_ignore_ascii_case("if") => all[..].try_into().ok(),
        _ => None,
    }
}

/// Null if the condition is.
fn choice(condition: &str, yes: &str, no: &str) -> String {
    format!("case {condition} when true then {yes} when false then {no} end")
}
