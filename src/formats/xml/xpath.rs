//! The syntax of XPath 1.0, or of the part that a walk over a file can follow. What is not supported
//! is refused by name.

use std::cmp::Ordering;

use super::full::{self, AXES, Axis, Operation};
use crate::error::{Error, Result};

/// How many brackets may be inside each other.
const DEEPEST: usize = 32;
/// Each makes the expression deeper.
const MOST_OPERATORS: usize = 100;

#[derive(Clone, Copy, Default)]
pub(super) struct Syntax<'a> {
    /// Whether what is in `full` is taken.
    pub is_full: bool,
    /// Whether a name without a prefix passes over the elements that have one.
    pub has_exact_names: bool,
    pub variables: &'a [&'a str],
}

#[derive(Clone)]
pub(super) enum Expr {
    Path(Path),
    Text(String),
    Number(f64),
    /// True if the two are in this order; with `false`, if they are not.
    Compare(Box<[Expr; 2]>, Ordering, bool),
    Call(Function, Vec<Expr>),
}

#[derive(Clone, Default)]
pub(super) struct Path {
    pub is_absolute: bool,
    pub steps: Vec<Step>,
}

#[derive(Clone)]
pub(super) struct Step {
    /// Whether it follows `//`.
    pub is_deep: bool,
    pub test: Test,
    pub predicates: Vec<Expr>,
}

/// A name is `*`, `prefix:*`, `prefix:name`, `name`, or `:name` for one that must have no prefix.
#[derive(Clone, PartialEq)]
pub(super) enum Test {
    Itself,
    Parent,
    Element(String),
    Attribute(String),
    Text,
    /// With `Itself`, any node.
    Along(Axis, Box<Test>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Function {
    And,
    Or,
    Not,
    Position,
    Last,
    Contains,
    StartsWith,
    /// With one argument, which is a path.
    Of(Reading),
    /// Some nodes, and a path from those whose first step has the conditions on them.
    Then,
    Full(Operation),
}

/// What is taken from the nodes that a path finds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    /// The text of the only one.
    Only,
    /// The text of the first.
    String,
    NormalizeSpace,
    Name,
    LocalName,
    Count,
}

const FUNCTIONS: [(&str, Function, usize); 10] = [
    ("not", Function::Not, 1),
    ("position", Function::Position, 0),
    ("last", Function::Last, 0),
    ("contains", Function::Contains, 2),
    ("starts-with", Function::StartsWith, 2),
    ("string", Function::Of(Reading::String), 1),
    ("normalize-space", Function::Of(Reading::NormalizeSpace), 1),
    ("name", Function::Of(Reading::Name), 1),
    ("local-name", Function::Of(Reading::LocalName), 1),
    ("count", Function::Of(Reading::Count), 1),
];

const COMPARISONS: [(&str, Ordering, bool); 6] = [
    ("=", Ordering::Equal, true),
    ("!=", Ordering::Equal, false),
    ("<=", Ordering::Greater, false),
    (">=", Ordering::Less, false),
    ("<", Ordering::Less, true),
    (">", Ordering::Greater, true),
];

/// From those that bind least.
const OPERATORS: [&[&str]; 3] = [&["+", "-"], &["*", "div", "mod"], &["|"]];

pub(super) fn parse(xpath: &str, syntax: Syntax) -> Result<Expr> {
    let mut parser = Parser { rest: xpath, depth: 0, operators: 0, syntax };
    parser.enclosed("")
}

pub(super) fn about(xpath: &str, error: Error) -> Error {
    error.prefixed(format_args!("in the XPath `{xpath}`")).about(xpath)
}

pub(super) fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::invalid(format!("{what} is not supported"))
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
    operators: usize,
    syntax: Syntax<'a>,
}

impl<'a> Parser<'a> {
    /// An expression, and then `closing` or else the end.
    fn enclosed(&mut self, closing: &str) -> Result<Expr> {
        let expr = self.expr()?;
        let is_closed = self.eat(closing) && (!closing.is_empty() || self.rest.is_empty());
        if is_closed { Ok(expr) } else { Err(self.unexpected()) }
    }

    fn expr(&mut self) -> Result<Expr> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(unsupported(format!("nesting more than {DEEPEST} brackets")));
        }
        let all = |it: &mut Self| it.joined("and", Function::And, Self::comparison);
        let expr = self.joined("or", Function::Or, all);
        self.depth -= 1;
        expr
    }

    fn joined(
        &mut self,
        word: &str,
        function: Function,
        part: impl Fn(&mut Self) -> Result<Expr>,
    ) -> Result<Expr> {
        let mut parts = vec![part(self)?];
        while self.word() == word && self.eat(word) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Expr::Call(function, parts) })
    }

    fn comparison(&mut self) -> Result<Expr> {
        let left = self.operation(0)?;
        Ok(match COMPARISONS.into_iter().find(|(sign, ..)| self.eat(sign)) {
            Some((_, order, holds)) => {
                Expr::Compare(Box::new([left, self.operation(0)?]), order, holds)
            }
            None => left,
        })
    }

    /// Operands with the [`OPERATORS`] from `level` on between them.
    fn operation(&mut self, level: usize) -> Result<Expr> {
        let Some(signs) = OPERATORS.get(level).filter(|_| self.syntax.is_full) else {
            return self.operand();
        };
        let is_negated = level == 0 && self.word().starts_with('-');
        let mut left = if is_negated { Expr::Number(0.0) } else { self.operation(level + 1)? };
        while let Some(sign) = signs.iter().find(|sign| self.eat(sign)) {
            self.operators += 1;
            if self.operators > MOST_OPERATORS {
                return Err(unsupported(format!("using more than {MOST_OPERATORS} operators")));
            }
            let operation = match sign.as_bytes()[0] {
                b'|' => Operation::Union,
                sign => Operation::Arithmetic(sign),
            };
            left = Expr::Call(Function::Full(operation), vec![left, self.operation(level + 1)?]);
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expr> {
        let word = self.word();
        let is_test =
            word == "text" || self.syntax.is_full && (word == "node" || word.contains("::"));
        if let Some(quote) = ["'", "\""].into_iter().find(|quote| self.eat(quote)) {
            let unclosed = || Error::invalid("a quote is opened and never closed");
            let (text, rest) = self.rest.split_once(quote).ok_or_else(unclosed)?;
            self.rest = rest;
            Ok(Expr::Text(text.to_owned()))
        } else if self.eat("(") {
            let inner = self.enclosed(")")?;
            if self.rest.trim_start().starts_with(['[', '/']) {
                if self.syntax.is_full {
                    let first = self.step(false, Test::Itself)?;
                    let rest =
                        if self.rest.starts_with('/') { self.path()? } else { Path::default() };
                    let path =
                        Path { is_absolute: false, steps: [vec![first], rest.steps].concat() };
                    return Ok(Expr::Call(Function::Then, vec![inner, Expr::Path(path)]));
                }
                return Err(unsupported("a step or a condition after `(…)`")
                    .help("for the first match of a path, write `string(path)`"));
            }
            Ok(inner)
        } else if let Some(number) = super::evaluate::number(word) {
            self.eat(word);
            Ok(Expr::Number(number))
        } else if self.syntax.is_full && self.eat("$") {
            let (name, known) = (self.word(), self.syntax.variables);
            let unknown = || Error::unknown("earlier path", name, known.iter().copied());
            let position = known.iter().position(|it| *it == name).ok_or_else(unknown)?;
            self.eat(name);
            Ok(Expr::Call(Function::Full(Operation::Variable(position)), Vec::new()))
        } else if !is_test && self.rest[word.len()..].trim_start().starts_with('(') {
            self.call(word)
        } else {
            self.path().map(Expr::Path)
        }
    }

    fn call(&mut self, name: &str) -> Result<Expr> {
        let other = full::FUNCTIONS.into_iter().find(|it| it.0 == name && self.syntax.is_full);
        if let Some((_, operation, least, most)) = other {
            let arguments = self.arguments(name)?;
            if !(least..=most).contains(&arguments.len()) {
                return Err(Error::invalid(format!("`{name}` has too few or too many arguments")));
            }
            return Ok(Expr::Call(Function::Full(operation), arguments));
        }
        let Some((_, function, count)) = FUNCTIONS.into_iter().find(|it| it.0 == name) else {
            let names = FUNCTIONS.map(|it| it.0).join("`, `");
            return Err(unsupported(format!("`{name}()`")).help(format!("choose from `{names}`")));
        };
        let mut arguments = self.arguments(name)?;
        match (function, &arguments[..]) {
            (Function::Of(reading), []) if reading != Reading::Count => {
                arguments.push(Expr::Path(Path::default()));
            }
            (Function::Of(_), [Expr::Path(_)]) => {}
            (Function::Of(_), [_]) if self.syntax.is_full => {}
            (Function::Of(_), _) => return Err(Error::invalid(format!("`{name}` takes one path"))),
            _ if arguments.len() == count => {}
            _ => {
                let arguments = ["no argument", "one argument", "two arguments"][count];
                return Err(Error::invalid(format!("`{name}` takes {arguments}")));
            }
        }
        Ok(Expr::Call(function, arguments))
    }

    fn arguments(&mut self, name: &str) -> Result<Vec<Expr>> {
        let _ = self.eat(name) && self.eat("(");
        let mut arguments = Vec::new();
        while !self.eat(")") {
            if !arguments.is_empty() && !self.eat(",") {
                return Err(self.unexpected());
            }
            arguments.push(self.expr()?);
        }
        Ok(arguments)
    }

    fn path(&mut self) -> Result<Path> {
        let mut path = Path { is_absolute: self.rest.starts_with('/'), steps: Vec::new() };
        if self.syntax.is_full && self.rest.trim_end() == "/" && self.eat("/") {
            return Ok(path);
        }
        loop {
            let is_deep = self.eat("//");
            if !is_deep && !self.eat("/") && !path.steps.is_empty() {
                // `.` changes nothing, and paths are easier to judge without it.
                path.steps.retain(|it| it.test != Test::Itself || !it.predicates.is_empty());
                return Ok(path);
            }
            let test = self.test()?;
            if is_deep && matches!(test, Test::Itself | Test::Parent) {
                return Err(unsupported("`.` or `..` after `//`"));
            }
            path.steps.push(self.step(is_deep, test)?);
        }
    }

    fn step(&mut self, is_deep: bool, test: Test) -> Result<Step> {
        let mut predicates = Vec::new();
        while self.eat("[") {
            predicates.push(self.enclosed("]")?);
        }
        Ok(Step { is_deep, test, predicates })
    }

    fn test(&mut self) -> Result<Test> {
        if self.eat("..") {
            return Ok(Test::Parent);
        } else if self.eat(".") {
            return Ok(Test::Itself);
        }
        if self.syntax.is_full {
            let axis = AXES.into_iter().find(|(name, _)| self.eat(name)).map(|(_, axis)| axis);
            if self.eat("node()") || self.eat("child::node()") {
                return Ok(Test::Along(axis.unwrap_or(Axis::Child), Test::Itself.into()));
            } else if let Some(axis) = axis {
                return Ok(Test::Along(axis, self.name_test()?.into()));
            }
        }
        self.name_test()
    }

    fn name_test(&mut self) -> Result<Test> {
        let is_attribute = !self.eat("child::") && (self.eat("@") || self.eat("attribute::"));
        let word = self.word();
        if let Some((axis, _)) = word.split_once("::") {
            return Err(unsupported(format!("the axis `{axis}::`")).help("use `/`, `//` or `..`"));
        }
        let local = word.split_once(':').map_or(word, |(_, local)| local);
        if local != "*" && !super::write::is_name(local) {
            return Err(self.unexpected());
        }
        self.eat(word);
        match self.eat("(") {
            true if word == "text" && !is_attribute && self.eat(")") => Ok(Test::Text),
            true => Err(unsupported(format!("`{word}()` as a step"))),
            false if is_attribute => Ok(Test::Attribute(word.to_owned())),
            false if self.syntax.has_exact_names && word == local && word != "*" => {
                Ok(Test::Element(format!(":{word}")))
            }
            false => Ok(Test::Element(word.to_owned())),
        }
    }

    /// The name or number that comes next, which is not taken.
    fn word(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        let is_inside = |it: char| super::write::is_name_char(it) || it == ':';
        let word = self.rest.split(|it| !is_inside(it)).next().unwrap_or_default();
        let has_star =
            (word.is_empty() || word.ends_with(':')) && self.rest[word.len()..].starts_with('*');
        &self.rest[..word.len() + usize::from(has_star)]
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn unexpected(&mut self) -> Error {
        let word = self.word();
        match self.rest.chars().next() {
            None => Error::invalid("it ends too early"),
            Some('|') => unsupported("the union `|`"),
            Some('$') => unsupported("a variable").help("write a parameter as `${name}`"),
            Some(sign @ ('+' | '-' | '*')) => unsupported(format!("arithmetic (`{sign}`)")),
            _ if matches!(word, "div" | "mod") => unsupported(format!("arithmetic (`{word}`)")),
            _ => Error::invalid(format!("`{}` is not expected", self.rest)),
        }
    }
}
