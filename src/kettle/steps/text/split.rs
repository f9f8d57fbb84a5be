//! Steps that split a text into fields or rows.

use serde_json::json;

use super::{call, string_field};
use crate::error::{Error, Result};
use crate::kettle::field::{Field, Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const FIELD_SPLITTER: StepType = step_type!(["FieldSplitter"], field_splitter).notes(&[
    "A part whose enclosure is never closed runs to the end of the text, where Kettle drops it.",
]);

pub const SPLIT_FIELD_TO_ROWS: StepType =
    step_type!(["SplitFieldToRows3", "SplitFieldToRows"], split_field_to_rows);

async fn field_splitter(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (field, parts) = (string_field(step, xml.text("splitfield"))?, xml.all("fields/field"));
    let Some(first) = parts.first() else {
        return Err(Error::invalid("the step lists no fields to split the text into"));
    };
    let has_ids = first.given("id").is_some();
    let text = |path| Value::template(&xml.template(path)).sql;
    let (delimiter, mut options) = (text("delimiter"), Vec::new());
    for (name, path) in [("enclosure", "enclosure"), ("escape", "escape_string")] {
        options.extend(xml.given(path).map(|_| format!("{name} => {}", text(path))));
    }
    let unwraps = xml.switch("SPLIT_FIELDS_REMOVE_ENCLOSURE").unwrap_or(false);
    options.extend(unwraps.then(|| "unwrap => true".to_owned()));
    let mut added = Vec::new();
    for (number, part) in (1..).zip(parts) {
        let which = match (has_ids, part.text("id"), part.flag("idrem")) {
            (true, id, true) => format!("after => {}", Value::text(id).sql),
            (true, id, false) => format!("starting => {}", Value::text(id).sql),
            (false, ..) => format!("{number}"),
        };
        let arguments = [&field.sql, &delimiter, &which].into_iter().chain(&options);
        let text = call("kettle_split", &Vec::from_iter(arguments.map(String::as_str)));
        let (kind, format) = (Kind::read(part, "type").or(Kind::String), Format::read(part));
        let value = text.parse_field(kind, &format, part.text("nullif"), part.text("ifnull"))?;
        added.push((part.text("name"), value));
    }

    let keeps_field = xml.flag("keep_split_field");
    let mut fields =
        Vec::from_iter(step.fields().list.iter().map(|it| (it.clone(), it.name.clone())));
    // A check that does not know the fields does not find it, though a part may take its name.
    let (place, mut new) = (step.fields().position(&field.name), Vec::new());
    for (name, value) in added {
        let takes_name =
            !keeps_field && step.fields().position(name) == step.fields().position(&field.name);
        let part = step.append(name, value).await?;
        let name = if takes_name { name.to_owned() } else { part.name.clone() };
        new.push((part, name));
    }
    if let Some(at) = place.filter(|_| !keeps_field) {
        fields.splice(at..=at, new);
        step.select(fields).await?;
    }
    Ok(())
}

async fn split_field_to_rows(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let field = string_field(step, &xml.value("splitfield"))?;
    let (numbers, restarts) = (xml.flag("rownum"), xml.flag("resetrownumber"));
    let (part, number) = (xml.text("newfield"), xml.value("rownum_field"));
    if part.is_empty() || numbers && number.is_empty() {
        return Err(Error::invalid("a new field has no name"));
    }
    let (part, number) = (step.fields().free_name(part), step.fields().free_name(&number));
    let options = json!({
        "field": field.name,
        "by": xml.template("delimiter"),
        "regex": xml.flag("delimiter_is_regex").then_some(true),
        "into": part,
        "position": (numbers && restarts).then_some(&number),
    });
    step.add("split_rows", options).await?;
    step.set(&part, call("coalesce", &[&Value::identifier(&part), "''"])).await?;
    if numbers && !restarts {
        step.add("sequence", json!({ "field": number })).await?;
    }
    step.describe(numbers.then(|| Field::new(number, Value::count(""))));
    Ok(())
}
