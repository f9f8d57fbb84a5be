use serde_json::json;

use crate::error::Result;
use crate::kettle::field::{Field, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const EXEC_PROCESS: StepType = step_type!(["ExecProcess"], exec_process)
    .notes(&["A program that cannot be started is an error, where Kettle gives the status 1."]);

async fn exec_process(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let text = |name: &str| Ok(step.field(name)?.to(Kind::String)?.sql);
    let has_arguments = xml.flag("argumentsInFields");
    let arguments =
        xml.all("argumentFields/argumentField").into_iter().map(|it| it.text("argumentFieldName"));
    let arguments = Vec::from_iter(arguments).into_iter().filter(|_| has_arguments).map(text);
    let (output, errors, status) =
        ["output", "errors", "status"].map(|it| format!("{} {it}", step.temporary_name())).into();
    let options = json!({
        "program": text(xml.text("processfield"))?,
        "args": arguments.collect::<Result<Vec<_>>>()?,
        "split": !has_arguments,
        "output_field": output,
        "error_field": errors,
        "status_field": status,
        "tolerate_failures": !xml.flag("failwhennotsuccess"),
    });
    step.add("execute", options).await?;

    let delimiter = Value::text(xml.text("outputlinedelimiter")).sql;
    let joined = |name| {
        let sql = format!("replace({}, chr(10), {delimiter})", Value::identifier(name));
        Value::new(sql, Kind::String).sized(100)
    };
    let status = Field::new(status, Value::count("")).value;
    for (path, value) in [
        ("resultfieldname", joined(&output)),
        ("errorfieldname", joined(&errors)),
        ("exitvaluefieldname", status),
    ] {
        if let Some(name) = xml.given(path) {
            step.append(&xml.substitute(name), value).await?;
        }
    }
    Ok(())
}
