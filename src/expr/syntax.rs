//! From text to a syntax tree.

use std::borrow::Cow;
use std::fmt;
use std::ops::ControlFlow;

use bigdecimal::BigDecimal;
use datafusion_sql::sqlparser::ast::{self, BinaryOperator, Visit, Visitor, visit_expressions_mut};
use datafusion_sql::sqlparser::dialect::GenericDialect;
use datafusion_sql::sqlparser::keywords::Keyword;
use datafusion_sql::sqlparser::parser::{Parser, ParserError};
use datafusion_sql::sqlparser::tokenizer::{Token, Tokenizer};

use super::catalog::Catalog;
use crate::error::{Error, Result};
use crate::row::format::quoted;

/// Expressions are evaluated by recursion, so their depth is limited.
const DEEPEST: usize = 200;
/// Refuses a chain far past [`DEEPEST`] before it is built. Lists of values do not count.
const MOST_WORDS: usize = 10_000;
/// More stack than the parser or the planner takes for one level, also in a debug build.
const LEVEL_STACK: usize = 128 << 10;

/// The text of a SQL expression, such as `quantity * unit_price`.
///
/// A `${name}` in it is a value, never a piece of the expression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sql(String);

/// An expression whose variables have become numbered placeholders.
pub(super) struct Syntax {
    pub tree: ast::Expr,
    /// The values of `$1`, `$2` and so on.
    pub values: Vec<Placed>,
}

/// What a placeholder stands for.
pub(super) enum Placed {
    Variable(String),
    /// A literal that has more digits than a float keeps: the nearest float, and those digits.
    Number(f64, String),
}

impl Sql {
    /// `expand` replaces each `${name}` in a text.
    pub(super) fn parse(&self, expand: &dyn Fn(&str) -> Result<String>) -> Result<Syntax> {
        let tokens =
            Tokenizer::new(&GenericDialect, &self.0).tokenize().map_err(|e| self.bad(e))?;
        let words = tokens.iter().filter(|token| !is_data(token)).count();
        if words > MOST_WORDS || nests_cases_too_deep(&tokens) {
            return Err(too_deep());
        }
        let mut values = Vec::new();
        let tokens = bind_variables(tokens, expand, &mut values)?;
        Ok(Syntax { tree: self.with_stack(|| self.tree(tokens))?, values })
    }

    /// Does work that recurses over it, on a stack of its own if the thread's might not do.
    pub(super) fn with_stack<T>(&self, work: impl FnOnce() -> T) -> T {
        // Each level has a character that is no part of a word.
        let levels = self.0.split(|it: char| !it.is_alphanumeric()).take(DEEPEST).count();
        stacker::maybe_grow(levels * LEVEL_STACK, (levels + 1) * 2 * LEVEL_STACK, work)
    }

    fn tree(&self, tokens: Vec<Token>) -> Result<ast::Expr> {
        let mut parser =
            Parser::new(&GenericDialect).with_recursion_limit(DEEPEST).with_tokens(tokens);
        let mut tree = parser.parse_expr().map_err(|error| match error {
            ParserError::RecursionLimitExceeded => too_deep(),
            ParserError::ParserError(why) | ParserError::TokenizerError(why) => self.bad(why),
        })?;
        if let extra @ (Token::Word(_) | Token::Comma) = parser.peek_token().token {
            return Err(self.bad(format_args!("`{extra}` was not expected")).help(
                "text goes in single quotes, and a field name with spaces in double quotes",
            ));
        }
        parser.expect_token(&Token::EOF).map_err(|_| self.bad("something is left over"))?;
        if let ControlFlow::Break(error) = tree.visit(&mut Inspector::default()) {
            return Err(error);
        }
        _ = visit_expressions_mut(&mut tree, |node| {
            if let ast::Expr::BinaryOp { op: op @ BinaryOperator::Custom(_), .. } = node {
                *op = BinaryOperator::StringConcat;
            }
            ControlFlow::<()>::Continue(())
        });
        Ok(tree)
    }

    /// Whether a `FILTER` that is written after it holds for all of it.
    pub(crate) fn takes_filter(&self) -> Result<bool> {
        self.parse(&unexpanded)?;
        let filtered = Self(format!("{self} filter (where true)")).parse(&unexpanded);
        Ok(matches!(filtered.map(|it| it.tree), Ok(ast::Expr::Function(it)) if it.filter.is_some()))
    }

    fn bad(&self, why: impl fmt::Display) -> Error {
        Error::invalid(format!("{} is not a SQL expression: {why}", quoted(&self.0)))
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn unexpanded(text: &str) -> Result<String> {
    Ok(text.to_owned())
}

fn is_data(token: &Token) -> bool {
    matches!(
        token,
        Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_)
    )
}

/// The parser takes a `CASE` that is too deep for a name, and then blames the word after it.
fn nests_cases_too_deep(tokens: &[Token]) -> bool {
    let mut depth = 0usize;
    tokens.iter().any(|token| {
        match token {
            Token::Word(word) if word.keyword == Keyword::CASE => depth += 1,
            Token::Word(word) if word.keyword == Keyword::END => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth >= DEEPEST
    })
}

fn too_deep() -> Error {
    Error::invalid(format!("the expression is nested more than {DEEPEST} deep, or is too long"))
        .help("compute its parts as fields of their own, or use IN for a list of values")
}

fn not_a_value(placeholder: &str) -> Error {
    Error::invalid(format!("`{placeholder}` is not a value")).help("write a parameter as ${name}")
}

/// DataFusion would make such a literal unsigned, or round it to a float.
fn too_large(number: &str) -> Option<Error> {
    if number.contains(['.', 'e', 'E']) && number.parse().is_ok_and(f64::is_infinite) {
        return Some(Error::invalid(format!("{number} is too large for a number")));
    }
    let is_whole = number.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'_'));
    (is_whole && number.replace('_', "").parse::<i64>().is_err()).then(|| {
        Error::invalid(format!("{number} does not fit an integer, which has 64 bits"))
            .help(format!("write {number}.0 for a number, or cast('{number}' as decimal(38, 0))"))
    })
}

/// The float for a literal with a point, if that is not the same number.
fn rounded(number: &str) -> Option<f64> {
    let float = number.parse().ok().filter(|it: &f64| it.is_finite())?;
    let exact = |text: &str| text.parse::<BigDecimal>().ok();
    let is_long = number.len() > 16 && number.contains('.') && !number.contains(['e', 'E']);
    (is_long && exact(number) != exact(&float.to_string())).then_some(float)
}

/// Works on tokens, so that no value can change the shape of the expression.
fn bind_variables(
    tokens: Vec<Token>,
    expand: &dyn Fn(&str) -> Result<String>,
    values: &mut Vec<Placed>,
) -> Result<Vec<Token>> {
    let mut bound = Vec::with_capacity(tokens.len());
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        bound.push(match token {
            Token::SingleQuotedString(text) => Token::SingleQuotedString(expand(&text)?),
            Token::Placeholder(start) if start == "$" && tokens.peek() == Some(&Token::LBrace) => {
                let mut reference = start;
                for part in tokens.by_ref() {
                    reference += &part.to_string();
                    if part == Token::RBrace {
                        break;
                    }
                }
                values.push(Placed::Variable(expand(&reference)?));
                Token::Placeholder(format!("${}", values.len()))
            }
            Token::Number(digits, _) if let Some(float) = rounded(&digits) => {
                values.push(Placed::Number(float, digits));
                Token::Placeholder(format!("${}", values.len()))
            }
            // The parser binds its own `||` as tightly as `*`. An operator that it does not know
            // comes between arithmetic and comparisons, where PostgreSQL has this one.
            Token::StringConcat => Token::CustomBinaryOperator("||".into()),
            Token::Placeholder(other) => return Err(not_a_value(&other)),
            other => other,
        });
    }
    Ok(bound)
}

fn check_call(call: &ast::Function) -> Result<()> {
    if call.over.is_some() {
        return Err(Error::invalid("window functions (OVER) are not supported"));
    }
    let (catalog, name) = (Catalog::get(), call.name.to_string());
    catalog.check(&name)?;
    // DataFusion would ignore it.
    if call.filter.is_some() && !catalog.is_aggregate(&name) {
        return Err(Error::invalid(format!("`{name}` is no aggregate, so it takes no FILTER"))
            .help(
                "put the FILTER right after the aggregate: `round(sum(x) filter (where …), 2)`",
            ));
    }
    Ok(())
}

/// Finds what is wrong with a tree whatever the fields are.
#[derive(Default)]
struct Inspector {
    depth: usize,
    /// Whether the node before was a minus sign, which is part of a number that follows.
    is_negated: bool,
}

/// Brackets leave nothing to evaluate, and the parser has limited them.
fn level(expr: &ast::Expr) -> usize {
    usize::from(!matches!(expr, ast::Expr::Nested(_)))
}

impl Visitor for Inspector {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<Error> {
        self.depth += level(expr);
        let is_minus = matches!(expr, ast::Expr::UnaryOp { op: ast::UnaryOperator::Minus, .. });
        let sign = if std::mem::replace(&mut self.is_negated, is_minus) { "-" } else { "" };
        let problem = match expr {
            _ if self.depth > DEEPEST => Some(too_deep()),
            ast::Expr::Value(literal) => match &literal.value {
                ast::Value::Number(digits, _) => too_large(&format!("{sign}{digits}")),
                // Unlike `?` and `$1`, `:name` becomes a placeholder only in the parser.
                ast::Value::Placeholder(name) if !name.starts_with('$') => Some(not_a_value(name)),
                _ => None,
            },
            ast::Expr::BinaryOp { op: BinaryOperator::BitwiseXor, .. } => Some(
                Error::invalid("`^` is not supported, since databases differ on what it means")
                    .help("write `power(x, y)` for a power, and `x xor y` for an exclusive or"),
            ),
            ast::Expr::Array(_) => Some(
                Error::invalid("lists are not supported")
                    .help("to test for one of several values, write `x in (1, 2)`"),
            ),
            ast::Expr::CompoundFieldAccess { access_chain, .. }
                if access_chain.iter().any(|it| matches!(it, ast::AccessExpr::Subscript(_))) =>
            {
                let advice = "for a part of a text, use substr() or split_part()";
                Some(Error::invalid("subscripts are not supported").help(advice))
            }
            ast::Expr::Function(call) => check_call(call).err(),
            _ => None,
        };
        problem.map_or(ControlFlow::Continue(()), ControlFlow::Break)
    }

    fn post_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<Error> {
        self.depth -= level(expr);
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, _: &ast::Query) -> ControlFlow<Error> {
        let error = Error::invalid("subqueries are not supported");
        ControlFlow::Break(error.help("use a `lookup` or `join` step"))
    }
}

impl<T: Into<String>> From<T> for Sql {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Sql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Checks the syntax at once, so that a mistake shows even where the fields are unknown.
impl<'de> serde::Deserialize<'de> for Sql {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let sql = Self(String::deserialize(deserializer)?);
        sql.parse(&unexpanded).map_err(serde::de::Error::custom)?;
        Ok(sql)
    }
}

impl schemars::JsonSchema for Sql {
    fn schema_name() -> Cow<'static, str> {
        "expression".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "title": "expression", "type": ["string", "number", "boolean"] })
    }
}
