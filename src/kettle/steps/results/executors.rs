//! Steps that run a transformation or a job for each group of rows.

use std::path::Path;

use serde_json::{Map, Value as Json, json};

use super::{files, rows};
use crate::error::Result;
use crate::kettle::assembly::Stream;
use crate::kettle::children::Child;
use crate::kettle::field::{Field, Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;
use crate::step::{Call, Purpose};

const HARMLESS: &str = "run_configuration";
const NOTES: &[&str] = &[
    "The result rows have the fields that the step lists, and no others.",
    "A child that cannot be loaded, or has a mistake, fails the run. Any other failure is logged.",
    "Counters are as for a job entry. Deleted lines and retrieved files are 0.",
];

pub const TRANS_EXECUTOR: StepType =
    step_type!(["TransExecutor", "PipelineExecutor"], |step, xml| executor(step, xml, false))
        .harmless(HARMLESS)
        .notes(NOTES);

pub const JOB_EXECUTOR: StepType =
    step_type!(["JobExecutor", "WorkflowExecutor"], |step, xml| executor(step, xml, true))
        .harmless(HARMLESS)
        .notes(NOTES);

/// The tag of each field of the execution results, with our measure or else SQL, and its length.
const MEASURES: [(&str, Result<&str, &str>, Option<u32>); 14] = [
    ("time", Ok("milliseconds"), Some(15)),
    ("result", Ok("succeeded"), None),
    ("errors", Ok("errors"), Some(9)),
    ("lines_read", Ok("read"), Some(9)),
    ("lines_written", Ok("written"), Some(9)),
    ("lines_input", Ok("input"), Some(9)),
    ("lines_output", Ok("output"), Some(9)),
    ("lines_rejected", Ok("rejected"), Some(9)),
    ("lines_updated", Ok("updated"), Some(9)),
    ("lines_deleted", Err("0"), Some(9)),
    ("files_retrieved", Err("0"), Some(9)),
    ("exit_status", Ok("exit_status"), Some(3)),
    ("log_text", Ok("log"), None),
    ("log_channelid", Err("uuid()"), Some(50)),
];

async fn executor(step: &mut Lowering<'_>, xml: Xml<'_>, is_job: bool) -> Result<()> {
    let mut options = rows::handover(step)?;
    target(step, xml, is_job, &mut options).await?;
    grouping(step, xml, is_job, &mut options)?;
    let inherits = xml.flag_or("parameters/inherit_all_vars|inherit_all_vars", xml.is_hop());
    options["vars"] = variables(step, xml, is_job, inherits)?.into();
    options["inherit"] = (!inherits || is_job && xml.is_hop()).then_some("nothing").into();
    options["from_last_row"] = (!is_job).then_some(true).into();
    options["tolerate_failures"] = true.into();
    options["timeout"] = milliseconds(xml, "wait_timeout").into();

    let listed = rows::listed(xml, "result_rows_field");
    options["fields"] = rows::types(&listed);
    let named = MEASURES
        .iter()
        .filter_map(|it| Some((xml.given(&format!("execution_{}_field", it.0))?, it)));
    let (named, prefix) = (Vec::from_iter(named), step.temporary_name());
    let (outcomes, file_name) =
        (xml.given("execution_result_target_step"), xml.given("result_files_file_name_field"));
    let measures = named.iter().filter(|_| outcomes.is_some());
    options["outcomes"] =
        measures.filter_map(|(_, it)| Some((format!("{prefix} {}", it.0), it.1.ok()?))).collect();
    let input = step.fields().list.clone();
    step.add("run", options).await?;
    let [outcome_port, row_port, file_port] = ["outcomes", "rows", "files"].map(|it| step.port(it));

    if let Some(target) = xml.given("executors_output_step") {
        step.send(target).await?;
    }
    if let Some(target) = outcomes {
        step.switch_to(outcome_port).await?;
        let passed = input.into_iter().filter(|_| is_job && xml.is_hop());
        let mut fields = Vec::from_iter(passed.map(|field| (field.clone(), field.name)));
        for (name, (tag, source, length)) in named {
            let field = match source {
                Ok(_) => step.field(&format!("{prefix} {tag}"))?,
                Err("0") => step.temporary(Value::new("0", Kind::Integer)).await?,
                Err(sql) => step.temporary(Value::new(*sql, Kind::String)).await?,
            };
            let format =
                Format { length: *length, precision: length.map(|_| 0), ..Format::default() };
            fields.push((
                Field { value: field.value.with_format(&format), ..field },
                name.to_owned(),
            ));
        }
        step.select(fields).await?;
        step.send(target).await?;
    }
    if let Some(target) = xml.given("result_rows_target_step") {
        step.switch_to(row_port).await?;
        step.describe(listed);
        step.send(target).await?;
    }
    if let Some(target) = xml.given("result_files_target_step") {
        step.switch_to(file_port).await?;
        let path = step.set("path", files::uri()).await?;
        step.select(vec![(path, file_name.unwrap_or("filename").to_owned())]).await?;
        step.send(target).await?;
    }
    step.switch_to(Stream::default()).await
}

async fn target(
    step: &mut Lowering<'_>,
    xml: Xml<'_>,
    is_job: bool,
    options: &mut Json,
) -> Result<()> {
    let field = xml.text("filenameField");
    if xml.flag("filenameInField") {
        xml.ignore("filename");
        (options["file_field"], options["expand_file"]) =
            (step.field(field)?.name.into(), true.into());
        return Ok(());
    }
    let extension = if is_job { "kjb" } else { "ktr" };
    options["file"] = Child::template(xml, extension).into();
    // A check may not come to bind the step.
    if !step.is_for_run()
        && let Ok(path) = Child::read(xml, extension).find(xml.scope())
    {
        follow(step, xml, &path).await;
    }
    Ok(())
}

async fn follow(step: &Lowering<'_>, xml: Xml<'_>, path: &Path) {
    let transformation = &step.assembly.transformation;
    let link = transformation.link();
    let call = Call::new(&link.frame, &transformation.settings.store(), Purpose::OfflineCheck);
    if let Err(error) = link.launcher().check(&link.frame.beside(path), call).await
        && !step.is_for_conversion()
    {
        xml.report("filename", error.in_child(path));
    }
}

fn milliseconds(xml: Xml, path: &str) -> Option<String> {
    xml.number::<i64>(path).filter(|it| *it > 0).map(|it| format!("{it}ms"))
}

/// The first of a size, a field and a time counts.
fn grouping(step: &Lowering, xml: Xml, is_job: bool, options: &mut Json) -> Result<()> {
    let size = xml.count::<i64>("group_size").filter(|size| *size >= 0);
    match (size, xml.value("group_field"), milliseconds(xml, "group_time")) {
        (Some(size), ..) => options["rows"] = size.into(),
        (_, field, _) if !field.is_empty() => options["by"] = json!([step.field(&field)?.name]),
        (.., Some(time)) => options["every"] = time.into(),
        _ => options["rows"] = u8::from(is_job && xml.is_hop()).into(),
    }
    Ok(())
}

fn variables(step: &Lowering, xml: Xml, is_job: bool, inherits: bool) -> Result<Map<String, Json>> {
    let mut variables = Map::new();
    for it in xml.all("parameters/variablemapping|parameters/variable_mapping") {
        let (field, input) = (it.value("field"), it.text("input"));
        let Some(name) = it.given("variable") else { continue };
        let written = || Value::template(&it.template_of(input)).sql;
        let is_inherited = !is_job && inherits && xml.scope().get(name).is_some();
        let sql = match (field.trim(), input.trim()) {
            ("", "") if is_inherited => {
                Value::template(&it.template_of(&format!("${{{name}}}"))).sql
            }
            ("", _) => written(),
            (field, input) => {
                let text = step.field(field)?.to(Kind::String)?.sql;
                match is_job || input.is_empty() {
                    true => text,
                    false => {
                        format!("(case when trim({text}) <> '' then {text} else {} end)", written())
                    }
                }
            }
        };
        variables.insert(name.to_owned(), sql.into());
    }
    Ok(variables)
}
