//! From text to a syntax tree.

use std::borrow::Cow;
use std::fmt;
use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::{self, Visit, Visitor};
use datafusion_sql::sqlparser::dialect::GenericDialect;
use datafusion_sql::sqlparser::parser::{Parser, ParserError};
use datafusion_sql::sqlparser::tokenizer::{Token, Tokenizer};

use super::catalog::Catalog;
use crate::error::{Error, Result};
use crate::row::format::quoted;

/// Expressions are evaluated by recursion, so their depth is limited.
const DEEPEST: usize = 200;
/// Refuses a chain far past [`DEEPEST`] before it is built. Lists of values do not count.
const MOST_WORDS: usize = 10_000;

/// The text of a SQL expression, such as `quantity * unit_price`.
///
/// A `${name}` in it is a value, never a piece of the expression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sql(String);

/// An expression whose variables have become numbered placeholders.
pub(super) struct Syntax {
    pub tree: ast::Expr,
    /// The values of `$1`, `$2` and so on.
    pub values: Vec<String>,
}

impl Sql {
    /// `expand` replaces each `${name}` in a text.
    pub(super) fn parse(&self, expand: &dyn Fn(&str) -> Result<String>) -> Result<Syntax> {
        let tokens =
            Tokenizer::new(&GenericDialect, &self.0).tokenize().map_err(|e| self.bad(e))?;
        if tokens.iter().filter(|token| !is_data(token)).count() > MOST_WORDS {
            return Err(too_deep());
        }
        let mut values = Vec::new();
        let tokens = bind_variables(tokens, expand, &mut values)?;
        let mut parser =
            Parser::new(&GenericDialect).with_recursion_limit(DEEPEST).with_tokens(tokens);
        let tree = parser.parse_expr().map_err(|error| match error {
            ParserError::RecursionLimitExceeded => too_deep(),
            ParserError::ParserError(why) | ParserError::TokenizerError(why) => self.bad(why),
        })?;
        if let extra @ (Token::Word(_) | Token::Comma) = parser.peek_token().token {
            return Err(self.bad(format_args!("`{extra}` was not expected")).help(
                "text goes in single quotes, and a field name with spaces in double quotes",
            ));
        }
        parser.expect_token(&Token::EOF).map_err(|_| self.bad("something is left over"))?;
        match tree.visit(&mut Inspector::default()) {
            ControlFlow::Break(error) => Err(error),
            ControlFlow::Continue(()) => Ok(Syntax { tree, values }),
        }
    }

    fn bad(&self, why: impl fmt::Display) -> Error {
        Error::invalid(format!("{} is not a SQL expression: {why}", quoted(&self.0)))
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn is_data(token: &Token) -> bool {
    matches!(
        token,
        Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_)
    )
}

fn too_deep() -> Error {
    Error::invalid(format!("the expression is nested more than {DEEPEST} deep, or is too long"))
        .help("compute its parts as fields of their own, or use IN for a list of values")
}

/// DataFusion would make such a literal unsigned, or round it to a float.
fn too_large(number: &str) -> Option<Error> {
    let is_whole = number.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'_'));
    (is_whole && number.replace('_', "").parse::<i64>().is_err()).then(|| {
        Error::invalid(format!("{number} does not fit an integer, which has 64 bits"))
            .help(format!("write {number}.0 for a number, or cast('{number}' as decimal(38, 0))"))
    })
}

/// Works on tokens, so that no value can change the shape of the expression.
fn bind_variables(
    tokens: Vec<Token>,
    expand: &dyn Fn(&str) -> Result<String>,
    values: &mut Vec<String>,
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
                values.push(expand(&reference)?);
                Token::Placeholder(format!("${}", values.len()))
            }
            Token::Placeholder(other) => {
                return Err(Error::invalid(format!("`{other}` is not a value"))
                    .help("write a parameter as ${name}"));
            }
            other => other,
        });
    }
    Ok(bound)
}

/// Finds what is wrong with a tree whatever the fields are.
#[derive(Default)]
struct Inspector {
    depth: usize,
    /// Whether the node before was a minus sign, which is part of a number that follows.
    is_negated: bool,
}

impl Visitor for Inspector {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<Error> {
        self.depth += 1;
        let is_minus = matches!(expr, ast::Expr::UnaryOp { op: ast::UnaryOperator::Minus, .. });
        let sign = if std::mem::replace(&mut self.is_negated, is_minus) { "-" } else { "" };
        let problem = match expr {
            _ if self.depth > DEEPEST => Some(too_deep()),
            ast::Expr::Value(literal) if let ast::Value::Number(digits, _) = &literal.value => {
                too_large(&format!("{sign}{digits}"))
            }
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
            ast::Expr::Function(call) if call.over.is_some() => {
                Some(Error::invalid("window functions (OVER) are not supported"))
            }
            ast::Expr::Function(call) => Catalog::get().check(&call.name.to_string()).err(),
            _ => None,
        };
        problem.map_or(ControlFlow::Continue(()), ControlFlow::Break)
    }

    fn post_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<Error> {
        self.depth -= 1;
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
        sql.parse(&|text| Ok(text.to_owned())).map_err(serde::de::Error::custom)?;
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
