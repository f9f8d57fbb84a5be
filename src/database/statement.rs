//! SQL whose values are all bound.

use arrow::array::RecordBatch;

use super::Dialect;
use super::dialect::Syntax;
use super::tokens::{Token, is_in_name, next_token};
use crate::error::{Error, Result};
use crate::row::{Value, parse};

/// SQL with a placeholder for each of its parameters.
#[derive(Clone, Default)]
pub(crate) struct Statement {
    pub text: String,
    pub parameters: Vec<Parameter>,
    /// Whether it is a plain `SELECT` whose rows may come in any order, so that a driver can make
    /// one query of several runs of it.
    pub may_be_united: bool,
    /// Whether a value that does not fit, on its way in or out, becomes the nearest that does.
    pub is_lenient: bool,
}

#[derive(Clone)]
pub(crate) enum Parameter {
    /// A position in the row that the statement runs for.
    Field(usize),
    Value(Value<'static>),
}

type Expand<'a> = &'a dyn Fn(&str) -> Result<String>;

impl From<String> for Statement {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl Statement {
    /// Adds a parameter, and returns its placeholder. They must go into the text in this order.
    pub fn bind(&mut self, dialect: &Dialect, parameter: Parameter) -> String {
        self.parameters.push(parameter);
        match dialect.syntax {
            Syntax::Postgres => format!("${}", self.parameters.len()),
            _ => "?".to_owned(),
        }
    }

    /// Our own SQL, with a value for each `?`.
    pub fn with_values(
        sql: &str,
        dialect: &Dialect,
        values: impl IntoIterator<Item = Value<'static>>,
    ) -> Result<Self> {
        let Self { text, .. } = Self::parse(sql, dialect, Some(&mut 0), None)?;
        Ok(Self { parameters: values.into_iter().map(Parameter::Value).collect(), ..text.into() })
    }

    /// The value of each parameter for one row.
    pub(super) fn values<'a>(
        &'a self,
        rows: &'a RecordBatch,
        row: usize,
    ) -> impl ExactSizeIterator<Item = Value<'a>> + Send {
        self.parameters.iter().map(move |parameter| match parameter {
            Parameter::Field(position) => Value::at(rows.column(*position), row),
            Parameter::Value(value) => value.clone(),
        })
    }

    /// Fails if the database has found placeholders of its own.
    pub(super) fn expect_parameters(&self, found: usize) -> Result<()> {
        if found == self.parameters.len() {
            return Ok(());
        }
        Err(Error::invalid("the SQL has a placeholder without a value")
            .help("write `?` for each field under `parameters`, and `${name}` for a variable"))
    }

    /// Reads what a user wrote. With `expand`, a `${name}` becomes a bound value, and so does a
    /// quoted text that has one. With `fields`, each `?` stands for the next field, and `??` for a
    /// question mark.
    pub fn parse(
        sql: &str,
        dialect: &Dialect,
        mut fields: Option<&mut usize>,
        expand: Option<Expand>,
    ) -> Result<Self> {
        let (mut statement, mut rest) = (Self::default(), sql);
        // Where the text ends without its last comments and semicolons.
        let mut end = 0;
        while !rest.is_empty() {
            let (token, len) = next_token(rest, &statement.text, dialect.syntax);
            let mut text = &rest[..len];
            rest = &rest[len..];
            let parameter = match (token, &mut fields) {
                (Token::Variable, _)
                    if let Some(expand) = expand
                        && !statement.text.ends_with(is_in_name) =>
                {
                    Some(Parameter::Value(typed(expand(text)?)))
                }
                (Token::Text, _)
                    if let Some(expand) = expand
                        && text.contains("${")
                        && !statement.text.ends_with(is_in_name) =>
                {
                    Some(Parameter::Value(expand(&unquoted(text, dialect.syntax)?)?.into()))
                }
                (Token::Variable | Token::Text | Token::Opaque, _)
                    if expand.is_some() && has_variable(text, token) =>
                {
                    return Err(Error::invalid(
                        "in SQL a `${name}` is a value, and cannot be here",
                    )
                    .about(text)
                    .help("write it by itself, or in plain single quotes"));
                }
                (Token::Question, Some(_)) if rest.starts_with('?') => {
                    (text, rest) = ("?", &rest[1..]);
                    None
                }
                (Token::Question, Some(next)) => {
                    **next += 1;
                    Some(Parameter::Field(**next - 1))
                }
                _ => None,
            };
            let mut placeholder = parameter.map(|it| statement.bind(dialect, it));
            // Nothing else would tell the server the type of a value that is only tested for null.
            if let Some(it) = &mut placeholder
                && dialect.syntax == Syntax::Postgres
                && rest.trim_start().get(..3).is_some_and(|it| it.eq_ignore_ascii_case("is "))
                && rest.trim_start()[3..].trim_start().starts_with(['n', 'N'])
                && is_whole_operand(&statement.text)
            {
                *it += "::text";
            }
            statement.text += placeholder.as_deref().unwrap_or(text);
            match token {
                Token::Blank if end == 0 => statement.text.clear(),
                Token::Blank => {}
                _ => end = statement.text.len(),
            }
        }
        statement.text.truncate(end);
        if end == 0 { Err(Error::invalid("the SQL is empty")) } else { Ok(statement) }
    }

    /// Its first word, in lower case.
    pub fn verb(&self) -> String {
        self.first_word().to_lowercase()
    }

    fn first_word(&self) -> &str {
        self.text.split(|it| !is_in_name(it)).next().unwrap_or_default()
    }

    /// Whether it only reads or changes rows, so that it can be prepared and rolled back.
    pub fn is_plain(&self) -> bool {
        ["delete", "insert", "merge", "replace", "select", "update", "with"]
            .contains(&&*self.verb())
    }

    /// Fails unless it can run in a transaction.
    pub fn check(&self) -> Result<()> {
        const TRANSACTION: [&str; 8] =
            ["abort", "begin", "commit", "end", "release", "rollback", "savepoint", "start"];
        let first = self.first_word();
        if TRANSACTION.contains(&&*self.verb()) {
            return Err(Error::invalid(format!("`{first}` would break the run's transaction"))
                .help("leave it out: the run commits when it has succeeded"));
        }
        Ok(())
    }
}

/// Whether no operator comes before what follows this text.
fn is_whole_operand(before: &str) -> bool {
    before.trim_end().ends_with(|it| is_in_name(it) || "(,".contains(it))
}

fn has_variable(text: &str, token: Token) -> bool {
    // The `$` of an opening dollar quote starts no variable.
    let inside = match text.strip_prefix('$').filter(|_| token == Token::Opaque) {
        Some(rest) => rest.split_once('$').map_or("", |it| it.1),
        None => text,
    };
    inside.contains("${")
}

fn unquoted(literal: &str, syntax: Syntax) -> Result<String> {
    let Some(inside) = literal[1..].strip_suffix('\'') else {
        return Err(Error::invalid("a quote in the SQL is not closed"));
    };
    if syntax == Syntax::MySql && inside.contains('\\') {
        return Err(Error::invalid("a text with `${name}` in it cannot have a backslash")
            .help("join the parts with concat()"));
    }
    Ok(inside.replace("''", "'"))
}

/// Outside quotes a value is a number if it is written as one, as it would be in SQL.
fn typed(text: String) -> Value<'static> {
    let scale = text.split_once('.').map_or(0, |it| it.1.len()).min(38) as u8;
    let number = match parse::decimal(text.as_bytes(), 38, scale) {
        Some(units) if scale == 0 => i64::try_from(units).ok().map(Value::Integer),
        units => units.map(|units| Value::Decimal { units, scale }),
    };
    number.filter(|it| it.to_string() == text).unwrap_or_else(|| text.into())
}
