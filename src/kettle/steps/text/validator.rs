//! Kettle's validations as the rules of a `validate` step.

use serde_json::{Value as Json, json};

use super::as_field;
use crate::error::Result;
use crate::kettle::assembly::Stream;
use crate::kettle::field::{Field, Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::{Comparison, Value};
use crate::kettle::xml::{Xml, verbatim};

pub const VALIDATOR: StepType = step_type!(["Validator"], validator)
    .side_inputs()
    .harmless("validation_name suppress_error_log")
    .notes(&[
        "An error without a description of its own is described in other words than Kettle's.",
    ]);

async fn validator(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let validations = xml.all("validator_field");
    let mut tables: Vec<(&str, Stream)> = Vec::new();
    for validation in validations.iter().filter(|it| it.flag("is_sourcing_values")) {
        let name = validation.text("sourcing_step");
        if !tables.iter().any(|(taken, _)| *taken == name) {
            tables.push((name, step.take_input(name).await?));
        }
    }
    step.merge_inputs().await?;

    let (mut rules, hides_values) = (Vec::new(), xml.flag("suppress_log_failed_data"));
    for validation in validations {
        let field = step.field(validation.text("name"))?;
        let (source, key) = (validation.text("sourcing_step"), validation.text("sourcing_field"));
        let table =
            tables.iter().find(|it| it.0 == source && validation.flag("is_sourcing_values"));
        let is_listed = match table {
            Some((_, table)) => Some(look_up(step, &field, table, key).await?),
            None => None,
        };
        let given = |path| validation.given(path).map(|text| validation.template_of(text));
        let hidden = hides_values.then(|| verbatim(&format!("`{}` is not valid", field.name)));
        let (code, message) = (given("error_code"), given("error_description").or(hidden));
        for (number, check) in checks(validation, &field, is_listed)? {
            let code = code.clone().unwrap_or(format!("KVD{number:03}"));
            let mut rule = json!({ "check": check, "field": field.name, "code": code });
            if let Some(message) = &message {
                rule["message"] = Json::from(&**message);
            }
            rules.push(rule);
        }
    }

    let report = match (xml.flag("validate_all"), xml.flag("concat_errors")) {
        (true, true) => "all",
        (true, false) => "each",
        (false, _) => "first",
    };
    let separator = Some(verbatim(xml.text("concat_separator"))).filter(|_| report == "all");
    if rules.is_empty() {
        return Ok(());
    }
    step.add("validate", json!({ "rules": rules, "report": report, "separator": separator })).await
}

/// The condition that `field` is null or is among the values of the table's field `key`.
async fn look_up(
    step: &mut Lowering<'_>,
    field: &Field,
    table: &Stream,
    key: &str,
) -> Result<String> {
    let rows = step.stream().await?;
    step.switch_to(table.clone()).await?;
    let [value, allowed] = field.comparable(&step.field(key)?.value)?;
    let allowed = as_field(step, allowed).await?.name;
    let table = step.stream().await?;
    step.switch_to(rows).await?;
    let value = as_field(step, value).await?;
    let found = format!("{} found", step.temporary_name());
    let options = json!({ "table": table.port(), "keys": { &value.name: allowed }, "fields": { allowed: found } });
    step.add("lookup", options).await?;
    Ok(format!("{} is null or {} is not null", value.sql, Value::identifier(&found)))
}

/// Each with the number of its error code, in Kettle's order. Most are null for a null, which passes.
fn checks(xml: Xml, field: &Field, is_listed: Option<String>) -> Result<Vec<(u8, String)>> {
    let (value, kind) = (field.nulled(), Kind::read(xml, "data_type"));
    let text = value.to(Kind::String)?.sql;
    let format = Format::read(xml);
    let constant =
        |text: &str| Value::constant(&xml.substitute(text), kind.or(field.kind), &format);
    let length = |path| xml.number::<i64>(path).filter(|it| *it >= 0);
    let limit = |path, how| -> Result<_> {
        let Some(limit) = xml.given(path).map(constant).transpose()? else { return Ok(None) };
        let test = format!("{} or {}", value.is_null(), value.compare(how, &limit, false)?);
        Ok((!limit.is_always_null()).then_some(test))
    };
    let test = |path, function: &str| {
        let argument = Value::text(&xml.value(path));
        (!argument.may_be_empty).then(|| format!("{function}({text}, {})", argument.sql))
    };

    let allowed = xml.all("allowed_value/value").into_iter().filter_map(|it| it.given(""));
    let allowed =
        allowed.filter(|_| is_listed.is_none()).map(|it| value.comparable(&constant(it)?));
    let allowed = allowed.collect::<Result<Vec<_>>>()?;
    let is_allowed = allowed.first().map(|[value, _]| {
        let list = Vec::from_iter(allowed.iter().map(|[_, it]| &*it.sql));
        format!("{} in ({})", value.sql, list.join(", "))
    });
    let has_other_type = kind != Kind::None && kind != field.kind.or(kind);
    let needs_digits = xml.flag("only_numeric_allowed") && !field.kind.is_numeric();

    let checks = [
        (1, (!xml.flag("null_allowed")).then(|| format!("{} is not null", value.sql))),
        (15, xml.flag("only_null_allowed").then(|| format!("{} is null", value.sql))),
        (
            4,
            (xml.flag("data_type_verified") && has_other_type)
                .then(|| format!("'{:?}' = '{kind:?}'", field.kind)),
        ),
        (3, length("min_length").map(|least| format!("length({text}) >= {least}"))),
        (2, length("max_length").map(|most| format!("length({text}) <= {most}"))),
        (5, limit("min_value", Comparison::GreaterOrEqual)?),
        (6, limit("max_value", Comparison::LessOrEqual)?),
        (7, is_listed.or(is_allowed)),
        (8, needs_digits.then(|| format!(r"java_matches({text}, '\d*')"))),
        (9, test("start_string", "starts_with")),
        (10, test("end_string", "ends_with")),
        (11, test("start_string_not_allowed", "not starts_with")),
        (12, test("end_string_not_allowed", "not ends_with")),
        (13, test("regular_expression", "java_matches")),
        (14, test("regular_expression_not_allowed", "not java_matches")),
    ];
    Ok(checks.into_iter().filter_map(|(number, check)| Some((number, check?))).collect())
}
