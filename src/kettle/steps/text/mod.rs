//! Steps that cut, join, match and check text.

mod checksum;
mod concat;
mod fuzzy_match;
mod operations;
mod patterns;
mod split;
mod validator;

use super::StepType;
use crate::error::{Error, Result};
use crate::kettle::field::{Field, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::value::{Value, cast};
use crate::kettle::xml::Xml;
use crate::row::Type;

pub(super) const TYPES: &[StepType] = &[
    patterns::REPLACE_STRING,
    patterns::REGEX_EVAL,
    operations::STRING_OPERATIONS,
    operations::STRING_CUT,
    concat::CONCAT_FIELDS,
    split::FIELD_SPLITTER,
    split::SPLIT_FIELD_TO_ROWS,
    checksum::CHECKSUM,
    validator::VALIDATOR,
    fuzzy_match::FUZZY_MATCH,
];

/// The field `name`, which Kettle takes only if it is a String.
fn string_field(step: &Lowering, name: &str) -> Result<Field> {
    let field = step.field(name)?;
    match field.kind {
        Kind::String | Kind::None => Ok(field),
        other => Err(Error::invalid(format!("`{name}` is of type {other:?}, not String"))
            .about(name)
            .help("change its type in a Select values step first")),
    }
}

/// A string from a call of `function`.
fn call(function: &str, arguments: &[&str]) -> Value {
    Value::new(format!("{function}({})", arguments.join(", ")), Kind::String)
}

/// `value` as a field, for a native option: itself if it is one, or else a temporary one.
async fn as_field(step: &mut Lowering<'_>, value: Value) -> Result<Field> {
    match step.fields().list.iter().find(|field| field.sql == value.sql) {
        Some(field) => Ok(field.clone()),
        None => step.temporary(value).await,
    }
}

/// The fields that `<fields>` lists, each with its element, or else all of them.
fn listed_or_all<'a>(step: &Lowering, xml: Xml<'a>) -> Result<Vec<(Field, Option<Xml<'a>>)>> {
    match xml.all("fields/field") {
        listed if listed.is_empty() => {
            Ok(step.fields().list.iter().map(|field| (field.clone(), None)).collect())
        }
        listed => listed.iter().map(|it| Ok((step.field(it.text("name"))?, Some(*it)))).collect(),
    }
}

/// What Java's `toString` gives, whatever the value's mask.
pub(super) fn java_text(value: &Value) -> Result<Value> {
    let plain = cast(&value.sql, Type::String);
    Ok(match value.kind {
        Kind::Boolean => Value::new(plain, Kind::String),
        Kind::BigNumber => call("java_replace_first", &[&plain, r"'\.0*$|(\.\d*?)0+$'", "'$1'"]),
        Kind::Timestamp => call("java_replace_first", &[&plain, "'^[^.]*$'", "'$0.0'"]),
        Kind::Date => call("format_timestamp", &[&value.sql, "'EEE MMM dd HH:mm:ss ''UTC'' yyyy'"]),
        _ => value.to_plain_text()?,
    })
}
