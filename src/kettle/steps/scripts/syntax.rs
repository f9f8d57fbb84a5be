//! Parses formulas and Java expressions, which differ in little but their operators and strings.

use crate::error::{Error, Result};
use crate::kettle::xml::unsupported;
use crate::row::format::quoted;

/// Trees are walked by recursion.
const DEEPEST: usize = 128;
const LONGEST: usize = 1 << 16;
/// Some functions name an argument twice, which doubles the SQL at each nesting.
const LONGEST_SQL: usize = 1 << 20;

/// Each before those that it starts with.
const SYMBOLS: &str = ">>> << >> <= >= <> == != && || + - * / % ^ & | ! ~ < > = ? : . , ; ( ) [ ]";
const CASTS: &str = "int long short double float boolean char String Object Long Integer Double";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Language {
    OpenFormula,
    Excel,
    Java,
}

pub(super) enum Node {
    /// As it is written.
    Number(String),
    Text(String),
    Character(char),
    Name(String),
    /// A name in square brackets.
    Field(String),
    /// An argument that is left out.
    Nothing,
    Unary(&'static str, Box<Node>),
    Binary(&'static str, Box<[Node; 2]>),
    /// `a ? b : c`
    Choice(Box<[Node; 3]>),
    Call(Option<Box<Node>>, String, Vec<Node>),
    Member(Box<Node>, String),
    New(String, Vec<Node>),
    Cast(String, Box<Node>),
}

impl Language {
    /// How tightly an operator binds.
    fn rank(self, operator: &str) -> Option<usize> {
        let levels: &[&str] = match self {
            Self::Java => {
                &["||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >> >>>", "+ -", "* / %"]
            }
            _ => &["= <> < <= > >=", "&", "+ -", "* /", "^"],
        };
        levels.iter().position(|level| level.split(' ').any(|it| it == operator))
    }
}

pub(super) fn parse(text: &str, language: Language) -> Result<Node> {
    if text.len() > LONGEST {
        return Err(Error::invalid("an expression can have at most 65,536 bytes"));
    }
    let mut parser = Parser { rest: text, language, depth: 0 };
    parser.takes("=");
    let (node, _) = parser.expression()?;
    parser.skip_blanks();
    if parser.rest.is_empty() { Ok(node) } else { Err(parser.expected("an operator")) }
}

/// Replaces `{0}` and so on in a template.
pub(super) fn fill(template: &str, arguments: &[impl AsRef<str>]) -> String {
    let mut pieces = template.split('{');
    let mut sql = pieces.next().unwrap_or_default().to_owned();
    for (number, rest) in pieces.filter_map(|it| it.split_once('}')) {
        let argument = number.parse().ok().and_then(|it: usize| arguments.get(it));
        sql.extend([argument.map_or("null", AsRef::as_ref), rest]);
    }
    sql
}

pub(super) fn bounded(sql: String) -> Result<String> {
    let error = Error::invalid("the expression is too large").help("compute its parts as fields");
    if sql.len() > LONGEST_SQL { Err(error) } else { Ok(sql) }
}

/// The rows of a table of functions: a name, its parameters, a type and a template.
pub(super) fn rows(table: &str) -> impl Iterator<Item = (&str, Vec<&str>, &str, &str)> {
    table.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let (name, rest) = line.split_once('(')?;
        let (parameters, rest) = rest.split_once(')')?;
        let (result, template) = rest.trim().split_once(' ')?;
        Some((
            name,
            parameters.split(", ").filter(|it| !it.is_empty()).collect(),
            result,
            template.trim(),
        ))
    })
}

struct Parser<'a> {
    rest: &'a str,
    language: Language,
    depth: usize,
}

/// With its height.
type Parsed<T = Node> = Result<(T, usize)>;

fn above(node: Node, height: usize) -> Parsed {
    if height < DEEPEST { Ok((node, height + 1)) } else { Err(too_deep()) }
}

fn too_deep() -> Error {
    Error::invalid(format!("an expression can nest at most {DEEPEST} deep"))
}

impl<'a> Parser<'a> {
    fn expression(&mut self) -> Parsed {
        let (condition, a) = self.operation(0)?;
        if self.language != Language::Java || !self.takes("?") {
            return Ok((condition, a));
        }
        let (yes, b) = self.nested(Self::expression)?;
        self.expect(":")?;
        let (no, c) = self.nested(Self::expression)?;
        above(Node::Choice(Box::new([condition, yes, no])), a.max(b).max(c))
    }

    /// Takes the operators that bind at least as tightly as `least`.
    fn operation(&mut self, least: usize) -> Parsed {
        let (mut left, mut height) = self.nested(Self::unary)?;
        while let Some(operator) = self.symbol()
            && let Some(rank) = self.language.rank(operator).filter(|rank| *rank >= least)
        {
            self.takes(operator);
            let (right, other) = self.operation(rank + 1)?;
            (left, height) =
                above(Node::Binary(operator, Box::new([left, right])), height.max(other))?;
        }
        Ok((left, height))
    }

    fn unary(&mut self) -> Parsed {
        if let Some(operator @ ("+" | "-" | "!" | "~")) = self.symbol() {
            self.takes(operator);
            // To POI, `-2^2` is negative.
            let power = self.language.rank("^").filter(|_| self.language == Language::Excel);
            let (operand, height) = self.operation(power.unwrap_or(usize::MAX))?;
            return above(Node::Unary(operator, Box::new(operand)), height);
        }
        if let Some(name) = self.cast() {
            let (operand, height) = self.nested(Self::unary)?;
            return above(Node::Cast(name.to_owned(), Box::new(operand)), height);
        }
        let (mut node, mut height) = self.primary()?;
        loop {
            let (outer, inner) = match (self.language, self.symbol()) {
                (Language::Java, Some(".")) => {
                    self.takes(".");
                    let name = self.word().ok_or_else(|| self.expected("a name"))?.to_owned();
                    match self.takes("(").then(|| self.arguments()).transpose()? {
                        Some((list, inner)) => {
                            (Node::Call(Some(Box::new(node)), name, list), inner)
                        }
                        None => (Node::Member(Box::new(node), name), 0),
                    }
                }
                (Language::Java, Some("[")) => {
                    self.takes("[");
                    let (index, inner) = self.expression()?;
                    self.expect("]")?;
                    (Node::Call(Some(Box::new(node)), "[]".into(), vec![index]), inner)
                }
                (Language::Excel | Language::OpenFormula, Some("%")) => {
                    self.takes("%");
                    (Node::Binary("/", Box::new([node, Node::Number("100".into())])), 0)
                }
                _ => return Ok((node, height)),
            };
            (node, height) = above(outer, height.max(inner))?;
        }
    }

    fn primary(&mut self) -> Parsed {
        let is_java = self.language == Language::Java;
        if self.takes("(") {
            let inner = self.expression()?;
            return self.expect(")").map(|()| inner);
        }
        let node = match self.rest.chars().next() {
            Some('"') => Node::Text(self.string('"')?),
            Some('\'') if is_java => Node::Character(
                self.string('\'')?.parse().map_err(|_| self.expected("one character"))?,
            ),
            Some('[') if !is_java => {
                let (name, rest) =
                    self.rest[1..].split_once(']').ok_or_else(|| self.expected("`]`"))?;
                self.rest = rest;
                let unquoted = name.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
                Node::Field(unquoted.unwrap_or(name).to_owned())
            }
            Some('{') => return Err(unsupported("an array in an expression")),
            Some('0'..='9' | '.') => Node::Number(self.number().to_owned()),
            _ => return self.named(),
        };
        Ok((node, 1))
    }

    fn named(&mut self) -> Parsed {
        let mut name = self.word().ok_or_else(|| self.expected("a value"))?.to_owned();
        let is_new = self.language == Language::Java && name == "new";
        if is_new {
            name.clear();
            while let Some(part) = self.word() {
                name.extend([part, if self.takes(".") { "." } else { "" }]);
            }
        }
        match self.takes("(").then(|| self.arguments()).transpose()? {
            Some((arguments, height)) if is_new => above(Node::New(name, arguments), height),
            Some((arguments, height)) => above(Node::Call(None, name, arguments), height),
            None if is_new => Err(unsupported("an array in an expression")),
            None => Ok((Node::Name(name), 1)),
        }
    }

    /// What follows an opening parenthesis.
    fn arguments(&mut self) -> Parsed<Vec<Node>> {
        let separator = if self.language == Language::OpenFormula { ";" } else { "," };
        let (mut arguments, mut height) = (Vec::new(), 0);
        while !self.takes(")") {
            if !arguments.is_empty() && !self.takes(separator) {
                return Err(self.expected(&format!("`{separator}` or `)`")));
            }
            let (argument, own) = match self.symbol() {
                Some(")" | "," | ";") if self.language != Language::Java => (Node::Nothing, 0),
                _ => self.expression()?,
            };
            arguments.push(argument);
            height = height.max(own);
        }
        Ok((arguments, height))
    }

    /// Takes the `(int)` of a cast.
    fn cast(&mut self) -> Option<&'a str> {
        let inner = self.rest.strip_prefix('(').filter(|_| self.language == Language::Java)?;
        let inner = inner.trim_start();
        let name = CASTS.split(' ').find(|it| inner.starts_with(it))?;
        self.rest = inner[name.len()..].trim_start().strip_prefix(')')?;
        Some(name)
    }

    fn string(&mut self, quote: char) -> Result<String> {
        let (mut text, mut rest) = (String::new(), self.rest[1..].chars());
        let is_java = self.language == Language::Java;
        loop {
            let character = match rest.next().ok_or_else(|| self.expected("a closed string"))? {
                '\\' if is_java => {
                    escaped(&mut rest).ok_or_else(|| self.expected("a valid escape"))?
                }
                it if it != quote => it,
                _ if !is_java && rest.as_str().starts_with(quote) => rest.next().unwrap_or(quote),
                _ => break,
            };
            text.push(character);
        }
        self.rest = rest.as_str();
        Ok(text)
    }

    fn number(&mut self) -> &'a str {
        let (is_hex, mut last) = (self.rest.starts_with("0x"), ' ');
        self.take_while(|it| {
            let is_sign = matches!((std::mem::replace(&mut last, it), it), ('e' | 'E', '+' | '-'));
            it.is_ascii_alphanumeric() || matches!(it, '.' | '_') || is_sign && !is_hex
        })
    }

    fn word(&mut self) -> Option<&'a str> {
        self.skip_blanks();
        let has_dots = self.language == Language::Excel;
        let word = self.take_while(|it| {
            it.is_alphanumeric() || matches!(it, '_' | '$') || has_dots && it == '.'
        });
        Some(word).filter(|it| !it.is_empty())
    }

    fn take_while(&mut self, mut fits: impl FnMut(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.find(|it| !fits(it)).unwrap_or(self.rest.len()));
        taken
    }

    /// The operator or punctuation that comes next.
    fn symbol(&mut self) -> Option<&'static str> {
        self.skip_blanks();
        SYMBOLS.split(' ').find(|it| self.rest.starts_with(it))
    }

    fn takes(&mut self, symbol: &str) -> bool {
        let is_next = self.symbol() == Some(symbol);
        self.rest = &self.rest[if is_next { symbol.len() } else { 0 }..];
        is_next
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.takes(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_start();
        while let Some((_, end)) = [("//", "\n"), ("/*", "*/")]
            .into_iter()
            .find(|(start, _)| self.language == Language::Java && self.rest.starts_with(start))
        {
            self.rest = self.rest[2..].split_once(end).map_or("", |(_, rest)| rest.trim_start());
        }
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Parsed) -> Parsed {
        self.depth += 1;
        let parsed = if self.depth > DEEPEST { Err(too_deep()) } else { parse(self) };
        self.depth -= 1;
        parsed
    }

    fn expected(&self, what: &str) -> Error {
        let found = if self.rest.is_empty() { "the end".into() } else { quoted(self.rest) };
        Error::invalid(format!("expected {what} in the expression, but found {found}"))
    }
}

/// What follows a backslash in Java.
fn escaped(rest: &mut std::str::Chars) -> Option<char> {
    match rest.next()? {
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        'b' => Some('\u{8}'),
        'f' => Some('\u{c}'),
        'u' => char::from_u32(u32::from_str_radix(&String::from_iter(rest.take(4)), 16).ok()?),
        it @ ('\\' | '"' | '\'') => Some(it),
        _ => None,
    }
}
