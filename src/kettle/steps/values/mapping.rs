//! Steps that look a value up in a list which the file gives.

use indexmap::IndexMap;

use crate::error::{Error, Result};
use crate::kettle::field::{Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const VALUE_MAPPER: StepType = step_type!(["ValueMapper"], value_mapper).notes(&[
    "It takes up to 4,000 values.",
    "In Hop's files, a field that is mapped in place takes the target type.",
]);

pub const NUMBER_RANGE: StepType = step_type!(["NumberRange"], number_range);

async fn value_mapper(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let field = step.field(xml.text("field_to_use"))?;
    let (new_name, default) = (xml.given("target_field"), xml.text("non_match_default"));
    let keeps_others = new_name.is_none() && default.is_empty();
    let keeps_others = xml.flag_or("keep_original_value_on_non_match", keeps_others);
    // Kettle compares texts, and keeps a field's type. Hop compares in that type, and changes it.
    let (key, kind) = match (xml.is_hop(), Kind::read(xml, "target_type").or(Kind::String)) {
        (true, kind) => (field.value.clone(), kind),
        (false, kind) => {
            (field.to_plain_text()?, if new_name.is_some() { kind } else { field.kind.or(kind) })
        }
    };
    let plain = Format::default();
    let target = |text: &str| match text {
        _ if text.is_empty() || !xml.is_hop() => Value::constant(text, kind, &plain),
        _ => Value::template(&xml.template_of(text)).to(kind),
    };
    let (mut cases, mut of_null, mut longest) = (IndexMap::new(), None, default.chars().count());
    for entry in xml.all("fields/field") {
        let (text, is_null) = (entry.text("target_value"), "empty_string_equals_null");
        longest = longest.max(text.chars().count());
        let value = match !entry.flag_or(is_null, true) && text.is_empty() && kind == Kind::String {
            true => Value::text(""),
            false => target(text)?,
        };
        match entry.given("source_value") {
            Some(source) => _ = cases.insert(Value::constant(source, key.kind, &plain)?.sql, value),
            None if of_null.replace(value).is_some() => {
                return Err(entry.located("", Error::invalid("only one source value may be empty")));
            }
            None => {}
        }
    }
    let (rest, null) = match keeps_others {
        true => (field.to(kind)?, of_null),
        false if default.is_empty() => (Value::null(kind), of_null),
        false => (target(default)?, of_null.or(Some(Value::null(kind)))),
    };
    let mut values = cases.values().chain([&rest]).chain(&null);
    let may_be_empty = values.any(|it| it.may_be_empty && !it.is_constant());
    let whens = cases.iter().map(|(source, it)| format!("when {source} then {} ", it.sql));
    let mut sql = match cases.is_empty() {
        true => rest.sql.clone(),
        false => format!("case {} {}else {} end", key.sql, String::from_iter(whens), rest.sql),
    };
    if let Some(null) = &null {
        let key = if xml.is_hop() { key } else { key.nulled() };
        sql = format!("case when {} is null then {} else {sql} end", key.sql, null.sql);
    }
    let length = u32::try_from(longest).ok().filter(|it| *it > 0 && kind == Kind::String);
    let format = match new_name.is_none() && kind == field.kind {
        true => field.format.clone(),
        false => Format { length, ..plain },
    };
    let value = Value { may_be_empty, format, ..Value::new(sql, kind) };
    match new_name {
        Some(name) => step.append(name, value).await.map(drop),
        None => step.set(&field.name, value).await.map(drop),
    }
}

async fn number_range(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let field = step.field(xml.text("inputField"))?;
    step.error_values.push(("codes", Value::text("NumberRange001")));
    let mut number = field.to(Kind::Number)?;
    if field.kind == Kind::String {
        number = step.temporary(number).await?.value;
    }
    let mut rules = Vec::new();
    for rule in xml.all("rules/rule") {
        let lower = rule.number("lower_bound").unwrap_or(f64::MIN);
        let upper = rule.number("upper_bound").unwrap_or(f64::MAX);
        rules.extend(rule.given("value").map(|text| (lower, upper, text)));
    }
    let bound = |it: f64| Value::of(&it.into(), Kind::Number).sql;
    let whens = rules.iter().map(|&(lower, upper, text)| {
        let (sql, text) = (&number.sql, Value::text(text).sql);
        format!("when {sql} >= {} and {sql} < {} then {text}", bound(lower), bound(upper))
    });
    let whens = Vec::from_iter(whens);
    let fallback =
        Value::constant(xml.text("fallBackValue"), Kind::String, &Format::default())?.sql;
    rules.sort_by(|a, b| a.0.total_cmp(&b.0));
    let sql = match rules.windows(2).any(|pair| pair[1].0 < pair[0].1) {
        _ if rules.is_empty() => fallback,
        false => format!("case {} else {fallback} end", whens.join(" ")),
        // A number gets the values of all the ranges that it is in.
        true => {
            let all = format!("concat_ws(',', case {} end)", whens.join(" end, case "));
            format!("coalesce(nullif({all}, ''), {fallback})")
        }
    };
    let format = Format { length: Some(255), ..Format::default() };
    let value = Value { may_be_empty: false, format, ..Value::new(sql, Kind::String) };
    step.append(xml.text("outputField"), value).await.map(drop)
}
