//! The functions of formulas. Those that are one piece of SQL are in `functions.txt`.

use super::terms::{Nulls, Term};
use super::{Errors, Formula, choice};
use crate::error::Result;
use crate::kettle::field::Kind;
use crate::kettle::steps::scripts::syntax::{Node, bounded, fill, rows};
use crate::kettle::xml::unsupported;

const TABLE: &str = include_str!("functions.txt");

impl Formula<'_> {
    /// `name` is in capitals.
    pub(super) fn call(self, name: &str, nodes: &[Node]) -> Result<Term> {
        let with = |errors, node| Self { errors, ..self }.term(node);
        match (name, nodes) {
            ("ISERROR", [node]) => return Ok(is_missing(&with(Errors::GiveNull, node)?)),
            ("ISNA", [node]) => {
                return Ok(is_missing(&self.strictly(with(Errors::GiveOne, node)?)));
            }
            // It compiles its argument twice, so it must not nest.
            ("ISERR", [node]) if !self.is_in_iserr => {
                let with = |errors, node| Self { errors, is_in_iserr: true, ..self }.term(node);
                let [any, own] = [with(Errors::GiveNull, node)?, with(Errors::GiveOne, node)?];
                let sql = |any: &str, own: &str| format!("({any} and not {own})");
                return Ok(is_missing(&any).with(&is_missing(&own), Kind::Boolean, sql));
            }
            ("IFERROR", [node, other]) => {
                return Ok(self.unless_missing(with(Errors::GiveNull, node)?, self.term(other)?));
            }
            ("ISNUMBER" | "ISTEXT" | "ISNONTEXT" | "ISLOGICAL" | "ISBLANK", [node]) => {
                return Ok(is_of_type(name, &with(Errors::GiveNull, node)?));
            }
            _ => {}
        }
        let terms = nodes.iter().map(|node| self.term(node)).collect::<Result<Vec<_>>>()?;
        let no = Term::new("false", Kind::Boolean);
        Ok(match (name, &terms[..]) {
            ("NA", []) => Term { nulls: Nulls::Missing, ..Term::new("null", Kind::None) },
            ("NULL", []) => self.term(&Node::Nothing)?,
            ("IF", [condition, yes, rest @ ..]) if rest.len() < 2 => {
                self.choose(condition, yes.clone(), rest.first().cloned().unwrap_or(no))
            }
            ("IFS", [_, _, ..]) if terms.len() % 2 == 0 => {
                self.first_true(terms.chunks(2).map(|it| [it[0].clone(), it[1].clone()]), None)?
            }
            ("SWITCH", [value, cases @ ..]) if cases.len() > 1 => {
                let (pairs, default) = cases.as_chunks::<2>();
                let case = |[key, result]: &[Term; 2]| {
                    [self.binary("=", value.clone(), key.clone()), result.clone()]
                };
                self.first_true(pairs.iter().map(case), default.first().cloned())?
            }
            ("IFNA", [value, other]) => {
                self.unless_missing(self.strictly(value.clone()), other.clone())
            }
            ("CHOOSE", [place, options @ ..]) if !options.is_empty() => {
                self.choose_at(place, options)
            }
            ("AND" | "OR" | "XOR", [_, ..]) => self.connect(name, terms),
            ("IN", [value, options @ ..]) if !options.is_empty() => {
                let equal = |it: &Term| self.binary("=", value.clone(), it.clone());
                self.connect("OR", options.iter().map(equal).collect())
            }
            ("N", [term]) if term.kind == Kind::String => Term::new("0", Kind::Integer),
            ("N", [term]) => self.number(term.clone()),
            ("T", [term]) if term.kind == Kind::String => self.text(term.clone()),
            ("T", [_]) => Term::new("''", Kind::String),
            ("MOD", [a, b]) => {
                let (a, b) = (self.number(a.clone()), self.number(b.clone()));
                let shifted = self.arithmetic("+", self.arithmetic("%", a, b.clone()), b.clone());
                self.arithmetic("%", shifted, b)
            }
            ("CONCAT" | "CONCATENATE", [_, ..]) => {
                joined(terms.into_iter().map(|it| self.text(it)).collect(), " || ", Kind::String)
            }
            (
                "SUM" | "SUMA" | "SUMSQ" | "PRODUCT" | "AVERAGE" | "AVERAGEA" | "MIN" | "MINA"
                | "MAX" | "MAXA" | "COUNT" | "COUNTA" | "COUNTBLANK",
                [_, ..],
            ) => self.aggregate(name, terms)?,
            ("TEXT" | "FIXED" | "DOLLAR" | "PARSEDATE" | "TEXTJOIN", [_, ..]) => {
                self.masked(name, &terms)?
            }
            _ => self.listed(name, terms)?,
        })
    }

    fn listed(self, name: &str, terms: Vec<Term>) -> Result<Term> {
        let is_it = |other: &str| {
            other == name || !self.is_excel && other.strip_prefix("kettle:") == Some(name)
        };
        let fits = |parameters: &[&str]| {
            parameters.get(terms.len()..).is_some_and(|rest| rest.iter().all(|it| it.contains('=')))
        };
        let Some((_, parameters, result, template)) =
            rows(TABLE).find(|it| is_it(it.0) && fits(&it.1))
        else {
            return Err(match rows(TABLE).any(|it| is_it(it.0)) {
                true => unsupported(format_args!(
                    "`{name}` with {} arguments in a formula",
                    terms.len()
                )),
                false => unsupported(format_args!("the function `{name}` in a formula")),
            });
        };
        let mut terms = terms.into_iter();
        let arguments = Vec::from_iter(parameters.iter().map(|parameter| {
            let (kind, default) = parameter.split_once('=').unwrap_or((parameter, ""));
            terms.next().map_or(Term::new(default, Kind::None), |term| self.argument(kind, term))
        }));
        let kind = match result {
            "boolean" => Kind::Boolean,
            "text" => Kind::String,
            "date" => Kind::Date,
            "integer" | "place" => Kind::Integer,
            "same" => arguments[0].kind,
            _ => Kind::Number,
        };
        let sql = fill(template, &Vec::from_iter(arguments.iter().map(|it| &it.sql)));
        let term = Term { nulls: most_nulls(&arguments), ..Term::new(sql, kind) };
        Ok(match result {
            "finite" => self.finite(term),
            "place" => self.checked(term, "positive", "#VALUE!"),
            _ => term,
        })
    }

    fn argument(self, parameter: &str, term: Term) -> Term {
        let whole = |term| self.number(term).to(Kind::Integer);
        match parameter {
            "text" => self.text(term),
            "boolean" => self.logical(term),
            "date" => self.date(term),
            "exact" => self.number(term),
            "moment" => self.number_with_dates(term, true),
            "float" => self.float(term),
            "integer" => whole(term),
            "count" => self.checked(whole(term), "natural", "#VALUE!"),
            "place" => self.checked(whole(term), "positive", "#VALUE!"),
            "nonzero" => self.checked(self.float(term), "nonzero", "#DIV/0!"),
            rule => self.checked(self.float(term), rule, "#NUM!"),
        }
    }

    /// To Kettle, a blank is `#N/A` too.
    fn strictly(self, term: Term) -> Term {
        if self.is_excel { term } else { term.without_blanks() }
    }

    fn choose(self, condition: &Term, yes: Term, no: Term) -> Term {
        let (condition, (sql, result)) =
            (self.logical(condition.clone()), self.unified(vec![yes, no]));
        result.with(&condition, result.kind, |_, it| choice(it, &sql[0], &sql[1]))
    }

    fn first_true(
        self,
        cases: impl DoubleEndedIterator<Item = [Term; 2]>,
        default: Option<Term>,
    ) -> Result<Term> {
        cases.rev().try_fold(
            default.map_or_else(|| self.call("NA", &[]), Ok)?,
            |rest, [condition, value]| {
                let term = self.choose(&condition, value, rest);
                Ok(Term { sql: bounded(term.sql)?, ..term })
            },
        )
    }

    fn choose_at(self, place: &Term, options: &[Term]) -> Term {
        let (sql, result) = self.unified(options.to_vec());
        let place = self.argument("place", place.clone());
        let from_end = place.map(Kind::Integer, |it| format!("({} - {it})", options.len()));
        let cases = sql.iter().rev().enumerate().map(|(at, it)| format!(" when {at} then {it}"));
        result.with(&self.checked(from_end, "natural", "#VALUE!"), result.kind, |_, it| {
            format!("case {it}{} end", String::from_iter(cases))
        })
    }

    fn unless_missing(self, value: Term, other: Term) -> Term {
        if value.nulls != Nulls::Missing {
            return value;
        }
        let (sql, result) = self.unified(vec![Term { nulls: Nulls::None, ..value }, other]);
        Term { sql: format!("coalesce({}, {})", sql[0], sql[1]), ..result }
    }

    fn connect(self, name: &str, terms: Vec<Term>) -> Term {
        let neutral = if name == "AND" { "true" } else { "false" };
        // Excel passes over fields that are blank or text. Kettle stops once it knows the answer.
        let terms = Vec::from_iter(terms.into_iter().map(|term| match term.kind {
            Kind::String if self.is_excel && term.is_field => Term::new(neutral, Kind::Boolean),
            _ if self.is_excel => {
                Term { nulls: term.nulls, ..self.logical(term.without_blanks()) }.or(neutral)
            }
            _ => self.logical(term),
        }));
        if self.is_excel || name == "XOR" {
            let count = terms.len();
            let sum =
                joined(terms.iter().map(|it| it.to(Kind::Integer)).collect(), " + ", Kind::Integer);
            return sum.map(Kind::Boolean, |it| match name {
                "AND" => format!("({it} = {count})"),
                "OR" => format!("({it} > 0)"),
                _ => format!("({it} % 2 = 1)"),
            });
        }
        let then = |rest: Term, first: Term| {
            first.with(&rest, Kind::Boolean, |first, rest| match name {
                "AND" => choice(first, rest, "false"),
                _ => choice(first, "true", rest),
            })
        };
        terms.into_iter().rev().reduce(then).unwrap_or(Term::new(neutral, Kind::Boolean))
    }

    /// Blanks are passed over, and in Excel so are fields that are not numbers.
    fn aggregate(self, name: &str, mut terms: Vec<Term>) -> Result<Term> {
        let is_number = |it: &Term| !matches!(it.kind, Kind::String | Kind::Boolean);
        let takes_all = name.ends_with('A') || name == "COUNTBLANK";
        terms.retain(|it| {
            is_number(it) || takes_all || !(name == "COUNT" || self.is_excel && it.is_field)
        });
        let zero = Term::new("0", Kind::Integer);
        if terms.is_empty() {
            return Ok(zero);
        }
        let test = if name == "COUNTBLANK" { "is null" } else { "is not null" };
        let counts = terms
            .iter()
            .map(|it| Term::new(format!("cast({} {test} as bigint)", it.sql), Kind::Integer));
        let count = joined(counts.collect(), " + ", Kind::Integer);
        if name.starts_with("COUNT") {
            return Ok(count);
        }
        let numbers = terms.into_iter().map(|it| {
            let (nulls, number) = (it.nulls, self.number(it.without_blanks()));
            Term { nulls: if nulls == Nulls::Blank { nulls } else { number.nulls }, ..number }
        });
        let numbers = Vec::from_iter(numbers);
        let is_whole = numbers.iter().all(|it| it.kind == Kind::Integer) && name != "SUMSQ";
        let kind = if is_whole { Kind::Integer } else { self.fractions() };
        let numbers = Vec::from_iter(numbers.iter().map(|it| it.to(kind)));
        let sum = |terms: Vec<Term>| {
            joined(terms.into_iter().map(|it| it.or("0")).collect(), " + ", kind)
        };
        Ok(match name.trim_end_matches('A') {
            "SUM" => sum(numbers),
            "AVERAGE" => self.arithmetic("/", sum(numbers), count),
            "SUMSQ" => {
                sum(numbers.into_iter().map(|it| self.arithmetic("*", it.clone(), it)).collect())
            }
            "PRODUCT" => {
                let factors = numbers.into_iter().map(|it| it.or("1"));
                factors.reduce(|a, b| self.arithmetic("*", a, b)).unwrap_or(zero)
            }
            extreme => {
                let function = if extreme == "MIN" { "least" } else { "greatest" };
                let missing = numbers.iter().filter(|it| it.nulls == Nulls::Missing);
                let known =
                    String::from_iter(missing.map(|it| format!(" and {} is not null", it.sql)));
                let all = joined(numbers, ", ", kind);
                let sql =
                    format!("case when true{known} then coalesce({function}{}, 0) end", all.sql);
                Term {
                    nulls: if known.is_empty() { Nulls::None } else { Nulls::Missing },
                    ..Term::new(sql, kind)
                }
            }
        })
    }
}

fn most_nulls(terms: &[Term]) -> Nulls {
    terms.iter().map(|it| it.nulls).max().unwrap_or(Nulls::None)
}

pub(super) fn joined(terms: Vec<Term>, between: &str, kind: Kind) -> Term {
    let sql = Vec::from_iter(terms.iter().map(|it| &*it.sql)).join(between);
    Term { nulls: most_nulls(&terms), ..Term::new(format!("({sql})"), kind) }
}

fn is_missing(term: &Term) -> Term {
    match term.nulls {
        Nulls::Missing => Term::new(format!("({} is null)", term.sql), Kind::Boolean),
        _ => Term::new("false", Kind::Boolean),
    }
}

fn is_of_type(function: &str, term: &Term) -> Term {
    let (fits, test) = match function {
        "ISBLANK" => (term.nulls == Nulls::Blank, "is null"),
        "ISNUMBER" => (term.kind.is_numeric() || term.kind == Kind::Date, "is not null"),
        "ISLOGICAL" => (term.kind == Kind::Boolean, "is not null"),
        _ => (term.kind == Kind::String, "is not null"),
    };
    let sql = if fits { format!("({} {test})", term.sql) } else { "false".into() };
    Term::new(if function == "ISNONTEXT" { format!("(not {sql})") } else { sql }, Kind::Boolean)
}
