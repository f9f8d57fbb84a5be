//! Result files.

use serde_json::json;

use crate::error::Result;
use crate::kettle::field::Kind;
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::steps::files::row_paths::local_path;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const FILES_TO_RESULT: StepType = step_type!(["FilesToResult"], files_to_result);

pub const FILES_FROM_RESULT: StepType = step_type!(["FilesFromResult"], files_from_result)
    .runs_without_input()
    .notes(&["`parentorigin` and `comment` are null."]);

/// Kettle's code for each kind of file, ours, and Kettle's description.
const KINDS: [(&str, &str, &str); 5] = [
    ("GENERAL", "general", "General"),
    ("LOG", "log", "Log"),
    ("ERRORLINE", "error_line", "Error line"),
    ("ERROR", "error", "Error"),
    ("WARNING", "warning", "Warning"),
];

async fn files_to_result(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let kind = xml.choice("file_type", &KINDS.map(|(code, kind, _)| (code, kind)));
    let field = step.field(xml.text("filename_field"))?;
    let path = step.temporary(local_path(xml, &field)?).await?;
    step.add("put_files", json!({ "field": path.name, "kind": kind })).await
}

/// The `path` of a native step's file, as Kettle writes it.
pub(super) fn uri() -> Value {
    Value::new(
        "(case when starts_with(path, '/') then 'file://' || path else path end)",
        Kind::String,
    )
}

async fn files_from_result(step: &mut Lowering<'_>, _: Xml<'_>) -> Result<()> {
    step.add("get_files", json!({})).await?;
    let kinds =
        String::from_iter(KINDS.map(|(_, kind, text)| format!(" when '{kind}' then '{text}'")));
    step.set("type", Value::new(format!("(case kind{kinds} end)"), Kind::String)).await?;
    step.set("path", uri()).await?;
    step.set("parentorigin", Value::null(Kind::String)).await?;
    step.set("comment", Value::null(Kind::String)).await?;
    let ours = ["type", "name", "path", "parentorigin", "origin", "comment", "added_at"];
    let theirs = ["type", "filename", "path", "parentorigin", "origin", "comment", "timestamp"];
    let fields =
        ours.into_iter().zip(theirs).map(|(ours, theirs)| Ok((step.field(ours)?, theirs.into())));
    step.select(fields.collect::<Result<_>>()?).await
}
