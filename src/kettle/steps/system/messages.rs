//! Steps that log rows, or fail over them.

use serde_json::json;

use crate::error::Result;
use crate::kettle::field::Kind;
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const ABORT: StepType = step_type!(["Abort"], abort).notes(&[
    "Stopping without an error ends the sources; the rows that they have read go through, and are committed.",
]);

pub const WRITE_TO_LOG: StepType = step_type!(["WriteToLog"], write_to_log)
    .notes(&["Rows have no rules between them. They are logged at the level `info`, or `debug` for Detailed and beyond."]);

async fn abort(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let options = [("ABORT_WITH_ERROR", true), ("ABORT|SAFE_STOP", false)];
    let fails = xml.choice("abort_option", &options) & xml.flag_or("abort_with_error", true);
    let after = xml.number::<i64>("row_threshold").filter(|rows| *rows > 0);
    let message = xml.given("message").map(|text| xml.template_of(text));
    if xml.flag("always_log_rows") && after.is_some() {
        step.add("log", json!({ "rows": after })).await?;
    }
    step.add(
        "abort",
        json!({ "message": message, "after": after, "succeed": (!fails).then_some(true) }),
    )
    .await
}

async fn write_to_log(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let fields = xml.all("fields/field").into_iter().map(|it| step.field(it.text("name")));
    let mut fields = fields.collect::<Result<Vec<_>>>()?;
    if fields.is_empty() {
        fields.clone_from(&step.fields().list);
    }
    let has_names = xml.flag("displayHeader");
    let limit = xml.number_or("limitRowsNumber", 5u64);
    let message = xml.given("logmessage").map(|text| xml.template_of(text.trim()));
    // A line for each, as in Kettle, since the scripts of jobs search the log for them.
    let mut lines = Vec::from_iter(message.map(|it| Value::template(&it).sql));
    for field in &fields {
        let name = if has_names {
            format!("{} || ", Value::text(&format!("{} = ", field.name)).sql)
        } else {
            String::new()
        };
        lines.push(format!("{name}coalesce({}, 'null')", field.to(Kind::String)?.sql));
    }
    let level = xml.text("loglevel").to_lowercase();
    let level = level.trim_start_matches("log_level_");
    let is_debug = ["detailed", "debug", "rowlevel"].contains(&level);
    let options = json!({
        "text": (!lines.is_empty()).then(|| format!("concat_ws(chr(10), {})", lines.join(", "))),
        "rows": xml.flag("limitRows").then_some(limit),
        "debug": is_debug.then_some(true),
    });
    if level == "nothing" { Ok(()) } else { step.add("log", options).await }
}
