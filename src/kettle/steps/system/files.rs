//! Steps that change the files that their rows name.

use serde_json::json;

use crate::error::Result;
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::steps::files::row_paths::{input, local_path};
use crate::kettle::xml::Xml;

pub const PROCESS_FILES: StepType = step_type!(["ProcessFiles"], process_files).notes(&[
    "A simulation passes its rows on, and looks at no file.",
    "A file that is moved is added to the result, as one that is copied is.",
]);

async fn process_files(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let actions = [("copy", "copy"), ("move", "move"), ("delete", "delete")];
    let action = xml.choice("operation_type", &actions);
    let (source, target) = (xml.text("sourcefilenamefield"), xml.text("targetfilenamefield"));
    let if_exists = if xml.flag("overwritetargetfile") { "overwrite" } else { "skip" };
    let (needs_folder, adds) = (!xml.flag("createparentfolder"), xml.flag("addresultfilenames"));
    if xml.flag("simulate") {
        return Ok(());
    }
    let from = local_path(xml, &input(step, source)?)?;
    let from = step.temporary(from).await?.name;
    if action == "delete" {
        return step.add("process_files", json!({ "action": action, "field": from })).await;
    }
    let to = local_path(xml, &input(step, target)?)?;
    let to = step.temporary(to).await?.name;
    let options = json!({
        "action": action,
        "field": from,
        "to": to,
        "if_exists": if_exists,
        "needs_folder": needs_folder.then_some(true),
    });
    step.add("process_files", options).await?;
    if adds { step.add("put_files", json!({ "field": to })).await } else { Ok(()) }
}
