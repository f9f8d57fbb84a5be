//! Steps that log rows, or fail over them.

use serde_json::json;

use crate::error::Result;
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::xml::Xml;

pub const ABORT: StepType = step_type!(["Abort"], abort).notes(&[
    "Stopping without an error ends the sources; the rows that they have read go through, and are committed.",
]);

pub const WRITE_TO_LOG: StepType = step_type!(["WriteToLog"], write_to_log)
    .harmless("displayHeader")
    .notes(&["A row is one line, at the level `info`, or `debug` for Detailed and beyond."]);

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
    let fields =
        xml.all("fields/field").into_iter().map(|it| Ok(step.field(it.text("name"))?.name));
    let fields = fields.collect::<Result<Vec<_>>>()?;
    let limit = xml.number_or("limitRowsNumber", 5u64);
    let message = xml.given("logmessage").map(|text| xml.template_of(text.trim()));
    let level = xml.text("loglevel").to_lowercase();
    let level = level.trim_start_matches("log_level_");
    let is_debug = ["detailed", "debug", "rowlevel"].contains(&level);
    let options = json!({
        "message": message,
        "fields": fields,
        "rows": xml.flag("limitRows").then_some(limit),
        "debug": is_debug.then_some(true),
    });
    if level == "nothing" { Ok(()) } else { step.add("log", options).await }
}
