//! How Kettle compares fields, in terms of native keys.

use crate::error::Result;
use crate::kettle::field::{Field, Format, Kind, Sorting};
use crate::kettle::lowering::Lowering;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

/// The texts at `path`, but for empty ones.
pub fn listed<'a>(xml: Xml<'a>, path: &str) -> Vec<&'a str> {
    xml.all(path).into_iter().filter_map(|it| it.given("")).collect()
}

pub fn names(fields: &[Field]) -> Vec<String> {
    fields.iter().map(|field| field.name.clone()).collect()
}

pub fn with_sorting(value: &Value, sorting: Sorting) -> Value {
    value.clone().with_format(&Format { sorting, ..value.format.clone() })
}

/// The same for a value that the rows are not sorted by.
pub fn unranked(value: &Value) -> Value {
    with_sorting(value, Sorting { rank: None, ..value.format.sorting })
}

/// Changes how later steps compare a field.
pub fn mark(step: &mut Lowering, field: &Field, sorting: Sorting) {
    step.describe([Field::new(&field.name, with_sorting(field, sorting))]);
}

/// What is equal and in order where Kettle takes `value` to be.
pub fn comparable(value: &Value) -> Value {
    let (value, sorting) = (value.nulled(), value.format.sorting);
    let sql = match sorting.collator {
        _ if value.kind != Kind::String => return value,
        Some(strength) => format!("java_collation_key({}, {strength})", value.sql),
        None if sorting.ignores_case => format!("lower({})", value.sql),
        None => return value,
    };
    Value { sql, ..value }
}

/// The field that holds `value`, a form of `field`: that itself, or a temporary one.
pub async fn held(step: &mut Lowering<'_>, field: &Field, value: Value) -> Result<Field> {
    match value.sql == field.nulled().sql {
        true => step.key(&field.name).await,
        false => step.temporary(value).await,
    }
}

/// The fields that a native step compares in place of these.
pub async fn compared(step: &mut Lowering<'_>, names: &[impl AsRef<str>]) -> Result<Vec<Field>> {
    let mut keys = Vec::<Field>::new();
    for name in names {
        let field = step.field(name.as_ref())?;
        let key = held(step, &field, comparable(&field)).await?;
        if keys.iter().all(|it| it.name != key.name) {
            keys.push(key);
        }
    }
    Ok(keys)
}

/// The keys of a native `sort`. To Kettle, null is the least value.
pub fn order(keys: &[Field]) -> Vec<String> {
    let key = |it: &Field| match it.format.sorting.is_descending {
        true => format!("{} desc nulls last", it.name),
        false => format!("{} asc nulls first", it.name),
    };
    keys.iter().map(key).collect()
}

/// Converts a key as lookups do, which write numbers without their masks.
pub fn plainly(value: &Value, kind: Kind) -> Result<Value> {
    if kind == Kind::String { value.to_plain_text() } else { value.to(kind) }
}
