//! Rows from JSON.

use indexmap::IndexMap;
use serde_json::json;

use super::reading::{self, Origin};
use crate::error::Result;
use crate::kettle::field::{Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::native::merged;
use crate::kettle::steps::StepType;
use crate::kettle::steps::files::columns::{Column, fill_down};
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const JSON_INPUT: StepType = step_type!(["JsonInput"], json_input)
    .runs_without_input()
    .harmless("accept_filenames accept_step_name passing_through_fields accept_field add_to_result_filenames")
    .notes(&[
        "The JSON must be valid: single quotes, keys without quotes and text after the document are errors.",
        "A path cannot end in a function, such as `length()`, or have a script, such as `[(@.length-1)]`.",
        "A URL must be one of HTTP or HTTPS. A file is held in memory, and may have 1 GiB.",
        "Hop's types JSON and UUID are strings.",
    ]);

async fn json_input(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (is_in_field, source) = (xml.flag("IsInFields"), xml.text("valueField"));
    // Hop puts the fields of its input before those of the files.
    let passes = xml.is_hop() && step.has_input && !is_in_field;
    let input = if passes { Some(step.stream().await?) } else { None };
    let origin = Origin::read(step, xml, "valueField").await?;
    if let Some(input) = input {
        let files = step.stream().await?;
        step.switch_to(input).await?;
        step.add("join", json!({ "table": files.port(), "type": "cross" })).await?;
    }
    let columns = reading::columns(step, xml)?;
    let listed = xml.all("fields/field");
    let mut paths = IndexMap::new();
    paths.extend(
        columns.iter().zip(&listed).map(|(it, xml)| (it.name.clone(), xml.template("path"))),
    );
    // A number of JSON's is not read by the field's mask, so those must be told from strings.
    let raw = |column: &Column| {
        let Format { mask, decimal, grouping, .. } = &column.format;
        let is_masked = mask.is_some() || decimal.is_some() || grouping.is_some();
        (is_masked && matches!(column.kind, Kind::Number | Kind::BigNumber))
            .then(|| format!("{} {}", step.temporary_name(), column.name))
    };
    let raw = Vec::from_iter(columns.iter().map(raw));
    for (field, name) in listed.iter().zip(&raw) {
        paths.extend(name.clone().map(|name| (name, field.template("path"))));
    }
    let has_null_rows = xml.switch("JSON_INPUT_INCLUDE_NULLS").unwrap_or(xml.is_hop());
    let options = json!({
        "paths": paths,
        "raw": Vec::from_iter(raw.iter().flatten()),
        "missing_as_null": xml.flag_or("defaultPathLeafToNull", true).then_some(true),
        "required": (!xml.flag("ignoreMissingPath")).then_some(true),
        "skip_null_rows": (!has_null_rows).then_some(true),
        "allow_empty": xml.flag("IsIgnoreEmptyFile").then_some(true),
        "java_style": true,
    });
    step.add("query_json", merged(origin.option.clone(), options)).await?;
    for (column, raw) in columns.iter().zip(raw) {
        let Column { kind, format, .. } = column;
        let mut value = reading::text(column).parse_field(*kind, format, "", "")?;
        if let Some(raw) = raw.as_deref().map(Value::identifier) {
            let symbols = Format { mask: None, decimal: None, grouping: None, ..format.clone() };
            let plain = reading::text(column).parse(*kind, &symbols)?.sql;
            value.sql =
                format!("case when starts_with({raw}, '\"') then {} else {plain} end", value.sql);
        }
        step.set(&column.name, value).await?;
    }
    fill_down(step, &columns).await?;
    if xml.flag("removeSourceField") && is_in_field && step.has_input {
        // A column may now have the name that the source had.
        let (source, mut fields) = (step.field(source)?.name, Vec::new());
        for field in step.fields().list.iter().filter(|it| it.name != source) {
            let column = columns.iter().find(|it| it.name == field.name).and_then(|it| it.xml);
            fields.push((field.clone(), column.map_or(field.name.clone(), |it| it.value("name"))));
        }
        step.select(fields).await?;
    }
    origin.finish(step, xml).await
}
