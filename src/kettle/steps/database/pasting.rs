//! ExecSQL's `?`s, for which Kettle pastes a row's values into the SQL. Here no value becomes SQL.

use serde_json::{Value as Json, json};

use super::calling::are_plain;
use crate::database::{Token, tokens};
use crate::error::{Error, Result};
use crate::kettle::connections::{Connection, System};
use crate::kettle::field::Kind;
use crate::kettle::lowering::Lowering;
use crate::kettle::native::flag;
use crate::kettle::value::Value;

/// A script in two forms, as far as it has been read.
#[derive(Default)]
struct Pasting {
    /// With a placeholder for each of the `parameters`.
    bound: String,
    parameters: Vec<Value>,
    /// Whether a value stands where no placeholder can.
    is_unbindable: bool,
    /// Expressions for the parts of its text, in which each value is escaped or checked.
    parts: Vec<String>,
    /// What follows those as it is.
    plain: String,
}

/// The options of `execute_sql` for a script, which is a template. `quotes` is Kettle's option to
/// put strings in quotes.
pub async fn pasted(
    step: &mut Lowering<'_>,
    connection: &Connection,
    script: &str,
    arguments: &[Value],
    quotes: bool,
    is_single: bool,
) -> Result<Json> {
    let (mut pasting, mut arguments) = (Pasting::default(), arguments.iter());
    let is_mysql = connection.system == System::MySql;
    for (token, at) in tokens(script, connection.syntax()) {
        let (before, text, after) = (&script[..at.start], &script[at.clone()], &script[at.end..]);
        let count = text.matches('?').count();
        let values = Vec::from_iter(arguments.by_ref().take(count));
        match token {
            Token::Blank if count > 0 => pasting.copy(" "),
            _ if count == 0 => pasting.copy(text),
            _ if values.len() < count => {
                return Err(Error::invalid("the SQL has more `?` than the step has arguments"));
            }
            Token::Question => {
                let is_free = !before.ends_with(joins) && !after.starts_with(joins);
                pasting.bare(values[0], quotes, is_free, is_mysql)?;
            }
            Token::Text => {
                let last = before.trim_end().rsplit(|it| !joins(it)).next().unwrap_or_default();
                let is_typed =
                    ["date", "interval", "time", "timestamp"].contains(&&*last.to_lowercase());
                let has_backslashes = is_mysql || before.ends_with(['e', 'E']);
                pasting.is_unbindable |= is_typed || before.ends_with(joins) || text.contains('\\');
                pasting.quoted(text, &values, has_backslashes)?;
            }
            _ => {
                pasting.is_unbindable = true;
                pasting.fill(text, &values, &word)?;
            }
        }
    }
    let statements = Vec::from_iter(
        connection.statements(&pasting.bound, is_single).into_iter().map(str::to_owned),
    );
    if pasting.is_unbindable || !are_plain(&statements) {
        pasting.end_plain();
        let sql = Value::new(format!("({})", pasting.parts.join(" || ")), Kind::String);
        return Ok(
            json!({ "sql_field": step.temporary(sql).await?.name, "whole": flag(is_single) }),
        );
    }
    let mut names = Vec::new();
    for value in pasting.parameters {
        names.push(step.temporary(value).await?.name);
    }
    // An empty string that is pasted stays one.
    Ok(json!({ "sql": statements, "splice": true, "parameters": names, "lenient": null }))
}

impl Pasting {
    fn copy(&mut self, text: &str) {
        self.bound += text;
        self.plain += text;
    }

    fn end_plain(&mut self) {
        self.parts.push(Value::template(&std::mem::take(&mut self.plain)).sql);
    }

    fn bind(&mut self, value: Value) {
        self.bound.push('?');
        self.parameters.push(value);
    }

    /// Adds a text to the parts, with what `safe` makes of each value's text for a `?`.
    fn fill(&mut self, text: &str, values: &[&Value], safe: &dyn Fn(&str) -> String) -> Result<()> {
        for (at, piece) in text.split('?').enumerate() {
            self.plain += piece;
            if let Some(value) = values.get(at) {
                self.end_plain();
                self.parts.push(safe(&text_of(value)?));
            }
        }
        Ok(())
    }

    fn bare(
        &mut self,
        value: &Value,
        quotes: bool,
        is_free: bool,
        has_backslashes: bool,
    ) -> Result<()> {
        if quotes && value.kind == Kind::String {
            self.is_unbindable |= !is_free;
            return self.quoted("'?'", &[value], has_backslashes);
        }
        self.is_unbindable |= !is_free || !value.kind.is_numeric();
        self.bind(value.clone());
        self.fill("?", &[value], &word)
    }

    fn quoted(&mut self, literal: &str, values: &[&Value], has_backslashes: bool) -> Result<()> {
        let inside = literal[1..].strip_suffix('\'').unwrap_or(&literal[1..]).replace("''", "'");
        let mut parts = Vec::new();
        for (at, piece) in inside.split('?').enumerate() {
            parts.extend((!piece.is_empty()).then(|| Value::template(piece).sql));
            parts.extend(values.get(at).map(|it| text_of(it)).transpose()?);
        }
        self.bind(Value::new(format!("({})", parts.join(" || ")), Kind::String));
        self.fill(literal, values, &|text| match has_backslashes {
            true => format!(r"replace(replace({text}, '\', '\\'), '''', '''''')"),
            false => format!("replace({text}, '''', '''''')"),
        })
    }
}

/// Whether a character and a value beside it would be one word.
fn joins(char: char) -> bool {
    char.is_alphanumeric() || "_.?}$".contains(char)
}

fn text_of(value: &Value) -> Result<String> {
    Ok(format!("coalesce({}, '')", value.to(Kind::String)?.sql))
}

fn word(text: &str) -> String {
    format!("kettle_sql_names({text})")
}
