//! Functions that read and write text by a mask, such as `parse_date(day, 'dd/MM/yyyy')`.

use super::numbers::decimal_type;
use super::{Boolean, Call, Function, Kernel, Text};
use crate::error::Result;
use crate::row::convert::Conversion;
use crate::row::{Mask, Type, types};

const TIME: &[&str] = &["value", "format", "locale", "zone", "lenient", "tolerant", "or_iso"];
const NUMBER: &[&str] = DECIMAL.split_at(DECIMAL.len() - 1).0;
const DECIMAL: &[&str] = &[
    "value", "format", "locale", "decimal", "grouping", "currency", "rounding", "lenient",
    "tolerant", "scale",
];

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("format_date", TIME, |call| convert(call, Type::String)),
    Function::new("format_timestamp", TIME, |call| convert(call, Type::String)),
    Function::new("format_number", NUMBER, |call| convert(call, Type::String)),
    Function::new("parse_date", TIME, |call| convert(call, Type::Date)),
    Function::new("parse_timestamp", TIME, |call| convert(call, Type::Timestamp)),
    Function::new("parse_integer", NUMBER, |call| convert(call, Type::Integer)),
    Function::new("parse_number", NUMBER, |call| convert(call, Type::Number)),
    Function::new("parse_decimal", DECIMAL, |call| convert(call, decimal_type(call)?)),
    Function::new("try_parse_date", TIME, |call| convert(call, Type::Date)),
    Function::new("try_parse_timestamp", TIME, |call| convert(call, Type::Timestamp)),
    Function::new("try_parse_integer", NUMBER, |call| convert(call, Type::Integer)),
    Function::new("try_parse_number", NUMBER, |call| convert(call, Type::Number)),
    Function::new("try_parse_decimal", DECIMAL, |call| convert(call, decimal_type(call)?)),
];

fn convert(call: &Call, to: Type) -> Result<Kernel> {
    let mask = mask(call)?;
    let Some(value) = call.given("value").filter(|_| !mask.is_empty()) else {
        return Err(call.mistake("takes a value and a format").help(call.function.usage()));
    };
    let is_for_times = call.function.parameters == TIME;
    let (fits, wanted) = match value.kind {
        Type::Null => (true, ""),
        Type::Integer if is_for_times && to != Type::String => (true, ""),
        from if to != Type::String => (from == Type::String, "a string"),
        from if is_for_times => {
            (matches!(from, Type::Date | Type::Timestamp), "a date or a timestamp")
        }
        from => (from.is_numeric(), "a number"),
    };
    if !fits {
        let error = call.mistake(format_args!("takes {wanted}, not {}", value.kind.with_article()));
        return Err(match types::doubt(&value.field) {
            Some(doubt) => error.help(doubt),
            None if to == Type::String => error,
            None => {
                error.help("a reader's `fields` can declare it as a string, or give the format")
            }
        });
    }
    let conversion = Conversion::new(&value.field, &to.with_mask(mask))?;
    let or_null = call.name().starts_with("try_");
    call.columns(to, move |columns| match or_null {
        true => conversion.apply(&columns.get("value")?, &mut Vec::new()),
        false => conversion.apply_to_all(&columns.get("value")?),
    })
}

fn mask(call: &Call) -> Result<Mask> {
    let mut mask = Mask::default();
    for &name in call.function.parameters {
        let given = match name {
            "value" | "scale" => None,
            _ if Mask::FLAGS.contains(&name) => {
                call.option(Boolean(name))?.filter(|it| *it).map(|_| "true")
            }
            _ => call.option(Text(name))?,
        };
        if let Some(text) = given {
            mask.set(name, text.to_owned());
        }
    }
    Ok(mask)
}
