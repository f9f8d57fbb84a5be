//! JSONPath as the Java library Jayway spells it.

use std::cmp::Ordering;

use regex::Regex;
use serde_json::Value;

use crate::error::{Error, Result};

/// How many brackets may be inside each other.
const DEEPEST: usize = 32;

pub(super) struct Step {
    /// Whether it follows `..`.
    pub is_deep: bool,
    pub choice: Choice,
}

pub(super) enum Choice {
    Names(Vec<String>),
    Indexes(Vec<i64>),
    Slice(Option<i64>, Option<i64>),
    Every,
    Filter(Condition),
}

pub(super) enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
    Exists(Operand),
    Matches(Operand, Regex),
    Holds(Operand, Relation, Operand),
}

pub(super) enum Operand {
    Literal(Value),
    Path { is_absolute: bool, steps: Vec<Step>, is_length: bool },
}

#[derive(Clone, Copy)]
pub(super) enum Relation {
    /// True if the two are in this order; with `false`, if they are not.
    Order(Ordering, bool),
    In(bool),
    AnyOf(bool),
    SubsetOf,
    Contains,
    Size,
    Empty,
}

const RELATIONS: [(&str, Relation); 14] = [
    ("==", Relation::Order(Ordering::Equal, true)),
    ("!=", Relation::Order(Ordering::Equal, false)),
    ("<=", Relation::Order(Ordering::Greater, false)),
    (">=", Relation::Order(Ordering::Less, false)),
    ("<", Relation::Order(Ordering::Less, true)),
    (">", Relation::Order(Ordering::Greater, true)),
    ("in", Relation::In(true)),
    ("nin", Relation::In(false)),
    ("anyof", Relation::AnyOf(true)),
    ("noneof", Relation::AnyOf(false)),
    ("subsetof", Relation::SubsetOf),
    ("contains", Relation::Contains),
    ("size", Relation::Size),
    ("empty", Relation::Empty),
];

/// The `$.` at its start may be left out.
pub(super) fn parse(path: &str) -> Result<Vec<Step>> {
    let rest = path.trim().strip_prefix(['$', '@']);
    let whole = rest.map_or_else(|| format!(".{}", path.trim()), str::to_owned);
    let mut parser = Parser { rest: &whole, depth: 0 };
    let steps = match parser.steps() {
        Ok(_) if !parser.rest.is_empty() => Err(parser.unexpected()),
        steps => steps,
    };
    steps.map_err(|it| it.prefixed(format_args!("in the JSONPath `{path}`")).about(path))
}

struct Parser<'a> {
    rest: &'a str,
    /// 0 outside filters.
    depth: usize,
}

impl Parser<'_> {
    fn steps(&mut self) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        while self.rest.starts_with(['.', '[']) && self.rest != "." && !self.is_at_length() {
            let is_deep = self.eat("..");
            self.eat(".");
            let choice = match self.eat("[") {
                true => self.bracketed().and_then(|it| self.expect("]").map(|()| it))?,
                false => self.dotted()?,
            };
            steps.push(Step { is_deep, choice });
        }
        self.eat(if self.rest == "." { "." } else { "" });
        Ok(steps)
    }

    fn is_at_length(&self) -> bool {
        self.depth > 0 && [".length()", ".size()"].iter().any(|it| self.rest.starts_with(it))
    }

    fn dotted(&mut self) -> Result<Choice> {
        let ends = if self.depth == 0 { ".[(" } else { ".[() =!<>&|" };
        let name = self.rest.split(|it| ends.contains(it)).next().unwrap_or_default();
        self.rest = &self.rest[name.len()..];
        match name {
            "" => Err(self.unexpected()),
            _ if self.rest.starts_with('(') => {
                Err(Error::invalid(format!("the function `{name}()` is not supported")))
            }
            "*" => Ok(Choice::Every),
            _ => Ok(Choice::Names(vec![name.to_owned()])),
        }
    }

    fn bracketed(&mut self) -> Result<Choice> {
        if self.eat("*") {
            return Ok(Choice::Every);
        } else if self.eat("?") {
            return self.condition().map(Choice::Filter);
        } else if self.rest.starts_with(['\'', '"']) {
            return self.list(",", Self::quoted).map(Choice::Names);
        }
        let inner = self.rest.split(']').next().unwrap_or_default();
        let index = |text: &str| text.trim().parse().map_err(|_| self.unexpected());
        let bound = |text: &str| (!text.trim().is_empty()).then(|| index(text)).transpose();
        let choice = match inner.split_once(':') {
            Some((from, to)) => Choice::Slice(bound(from)?, bound(to)?),
            None => Choice::Indexes(inner.split(',').map(index).collect::<Result<_>>()?),
        };
        self.rest = &self.rest[inner.len()..];
        Ok(choice)
    }

    fn condition(&mut self) -> Result<Condition> {
        self.nested(|it| {
            let all = |it: &mut Self| it.list("&&", Self::test).map(Condition::All);
            it.list("||", all).map(Condition::Any)
        })
    }

    fn test(&mut self) -> Result<Condition> {
        if self.eat("!") {
            return Ok(Condition::Not(self.nested(Self::test)?.into()));
        } else if self.eat("(") {
            return self.condition().and_then(|it| self.expect(")").map(|()| it));
        }
        let left = self.operand()?;
        if self.eat("=~") {
            return Ok(Condition::Matches(left, self.pattern()?));
        }
        Ok(match RELATIONS.into_iter().find(|(sign, _)| self.eat(sign)) {
            Some((_, relation)) => Condition::Holds(left, relation, self.operand()?),
            None => Condition::Exists(left),
        })
    }

    fn operand(&mut self) -> Result<Operand> {
        let is_absolute = self.eat("$");
        if !is_absolute && !self.eat("@") {
            return self.literal().map(Operand::Literal);
        }
        let steps = self.steps()?;
        let is_length = self.eat(".length()") || self.eat(".size()");
        Ok(Operand::Path { is_absolute, steps, is_length })
    }

    fn literal(&mut self) -> Result<Value> {
        if self.eat("[") {
            let items = self.nested(|it| it.list(",", Self::literal))?;
            return self.expect("]").map(|()| items.into());
        } else if self.rest.starts_with(['\'', '"']) {
            return self.quoted().map(Value::from);
        }
        let word = self.rest.split(|it| " ,)]&|=!<>".contains(it)).next().unwrap_or_default();
        let value = serde_json::from_str(word).map_err(|_| self.unexpected())?;
        self.eat(word);
        Ok(value)
    }

    /// Such as `/a.*/i`. It must match a whole text.
    fn pattern(&mut self) -> Result<Regex> {
        self.expect("/")?;
        let pattern = self.until('/', true)?;
        let flags = self.rest.split(|it| !"imsx".contains(it)).next().unwrap_or_default();
        self.eat(flags);
        Regex::new(&format!(r"\A(?{flags}:{pattern})\z")).map_err(Error::invalid)
    }

    fn quoted(&mut self) -> Result<String> {
        let quote = if self.eat("'") { '\'' } else { self.expect("\"").map(|()| '"')? };
        self.until(quote, false)
    }

    /// Takes the text up to an `end` that has no backslash before it.
    fn until(&mut self, end: char, keeps_escapes: bool) -> Result<String> {
        let (mut characters, mut text) = (self.rest.chars(), String::new());
        while let Some(character) = characters.next() {
            if character == end {
                self.rest = characters.as_str();
                return Ok(text);
            }
            text.extend((character != '\\' || keeps_escapes).then_some(character));
            text.extend(characters.by_ref().take(usize::from(character == '\\')));
        }
        Err(Error::invalid(format!("a `{end}` is opened and never closed")))
    }

    fn list<T>(&mut self, sign: &str, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(sign) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(Error::invalid(format!("it nests more than {DEEPEST} brackets")));
        }
        inner(self).inspect(|_| self.depth -= 1)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> Error {
        match self.rest {
            "" => Error::invalid("it ends too early"),
            rest => Error::invalid(format!("`{rest}` is not expected")),
        }
    }
}
