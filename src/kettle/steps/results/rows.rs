//! Result rows, which keep their formats on the way.

use serde_json::{Map, Value as Json, json};

use crate::error::{Error, Result};
use crate::kettle::field::{Field, Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;
use crate::steps::NOTE;

pub const ROWS_TO_RESULT: StepType = step_type!(["RowsToResult"], rows_to_result)
    .notes(&["If several steps copy rows to one result, their fields are matched by name."]);

pub const ROWS_FROM_RESULT: StepType =
    step_type!(["RowsFromResult", "RecordsFromStream"], rows_from_result)
        .runs_without_input()
        .notes(&["A conversion goes by the fields that the step lists, which have no masks."]);

async fn rows_to_result(step: &mut Lowering<'_>, _: Xml<'_>) -> Result<()> {
    step.add("put_rows", handover(step)?).await
}

/// The `texts` and `notes` with which the current stream leaves for another transformation or a job.
pub(super) fn handover(step: &Lowering) -> Result<Json> {
    let (mut texts, mut notes) = (Map::new(), Map::new());
    let as_json = |format: &Format| serde_json::to_value(format).map_err(Error::caused_by);
    let default = as_json(&Format::default())?;
    for field in &step.fields().list {
        if !is_written_plainly(field) {
            texts.insert(field.name.clone(), field.to(Kind::String)?.sql.into());
        }
        let (mut format, mut note) = (as_json(&field.format)?, Map::new());
        format.as_object_mut().into_iter().for_each(|it| it.retain(|key, it| *it != default[key]));
        note.extend((format != json!({})).then(|| ("format".into(), format.to_string().into())));
        note.extend((field.kind == Kind::Timestamp).then(|| ("type".into(), "Timestamp".into())));
        notes.extend((!note.is_empty()).then(|| (field.name.clone(), note.into())));
    }
    Ok(json!({ "texts": texts, "notes": notes }))
}

/// Whether Kettle's text is the native one. Planning each text slows a child that is run for each row.
fn is_written_plainly(field: &Field) -> bool {
    let digits = ["0", "#", "#;-#", "####0;-####0"];
    match field.kind {
        Kind::Integer => {
            field.format.pattern(Kind::Integer).is_some_and(|it| digits.contains(&&*it))
        }
        other => matches!(other, Kind::None | Kind::String | Kind::Binary),
    }
}

/// The fields that a step lists at `path`.
pub(super) fn listed(xml: Xml, path: &str) -> Vec<Field> {
    let field = |it: Xml| {
        let value = Value::new("", Kind::read(it, "type").or(Kind::String));
        let format = Format { pads_numbers: false, ..Format::read(it) };
        Some(Field::new(it.given("name")?, value.with_format(&format)))
    };
    xml.all(path).into_iter().filter_map(field).collect()
}

pub(super) fn types(fields: &[Field]) -> Json {
    fields.iter().map(|field| (field.name.clone(), field.held_as.to_string())).collect()
}

async fn rows_from_result(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (listed, given) = (listed(xml, "fields/field"), step.assembly.transformation.link());
    let given = given.given.rows.schema();
    if step.is_for_run() && listed.is_empty() && given.is_none() {
        return step.switch_to(Default::default()).await;
    }
    // Kettle itself goes by the rows, so the list is often out of date, and a check does without it.
    let is_listed = step.is_for_run() || step.is_for_conversion();
    step.add("get_rows", json!({ "fields": is_listed.then(|| types(&listed)) })).await?;
    let Some(schema) = given else {
        if is_listed {
            step.describe(listed);
        }
        return Ok(());
    };
    for native in schema.fields() {
        let note = |key| native.metadata().get(&format!("{NOTE}{key}"));
        if let Ok(mut field) = step.field(native.name()) {
            field.value.format =
                note("format").and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
            field.value.kind = note("type").map_or(field.kind, |_| Kind::Timestamp);
            step.describe([field]);
        }
    }
    Ok(())
}
