//! Entries that run a transformation or a job.

use serde_json::{Map, Value as Json, json};

use super::{EntryType, Natives, flow};
use crate::error::Result;
use crate::kettle::children::Child;
use crate::kettle::scope::argument;
use crate::kettle::xml::Xml;

/// As many as Kettle's steps can read.
const ARGUMENTS: usize = 10;

const HARMLESS: &str = "run_configuration follow_abort_remote logging_remote_work pass_export \
    expand_remote_job force_separate_logging create_parent_folder";
const LACKS: &[(&str, &str)] =
    &[("cluster", "running on a cluster"), ("slave_server_name", "running on a slave server")];
const HERE: &str = "The child runs in this process, whatever its run configuration says.";
const LOG: &str = "A log file has the child's messages, counters and errors.";

pub const TYPES: &[EntryType] = &[
    entry_type!(["TRANS", "PIPELINE"], transformation).harmless(HARMLESS).lacks(LACKS).notes(&[
        HERE,
        LOG,
        "A counter for which the log settings choose no step is the greatest of any step, as in Hop.",
        "A transformation that copies no rows to the result leaves none, as in Kettle 9.",
    ]),
    entry_type!(["JOB", "WORKFLOW"], job).harmless(HARMLESS).lacks(LACKS).notes(&[
        HERE,
        LOG,
        "The run for one row does not see the variables that the run for the last one set in itself.",
    ]),
];

fn transformation(natives: &mut Natives, xml: Xml) -> Result<()> {
    let mut options = common(xml, "ktr");
    for (name, mut value) in parameters(xml) {
        if value == "" && xml.scope().get(&name).is_some() {
            value = xml.template_of(&format!("${{{name}}}")).into();
        }
        options["vars"][name] = value;
    }
    // It only repeats what is done with the parameters in any case.
    xml.ignore("params_from_previous");
    if xml.flag("suppress_result_data") {
        xml.refuse("suppress_result_data", "suppressing result data");
    }
    options["inherit"] = (!passes_all(xml)).then_some("nothing").into();
    options["clear_rows"] =
        (xml.flag("clear_rows") && !xml.flag("exec_per_row")).then_some(true).into();
    options["clear_files"] = xml.flag("clear_files").then_some(true).into();
    natives.add("run", options);
    Ok(())
}

fn job(natives: &mut Natives, xml: Xml) -> Result<()> {
    let mut options = common(xml, "kjb");
    let (params, copies) = (parameters(xml), xml.flag("params_from_previous"));
    options["lenient_params"] = (!params.is_empty()).then_some(true).into();
    options["params"] = params.into();
    options["inherit"] = if passes_all(xml) || copies { "params" } else { "nothing" }.into();
    natives.add("run", options);
    Ok(())
}

fn passes_all(xml: Xml) -> bool {
    xml.flag_or("parameters/pass_all_parameters", true)
}

fn common(xml: Xml, extension: &str) -> Json {
    let mut options = json!({ "file": Child::template(xml, extension), "log": log_file(xml) });
    // Kettle waits for a child in the same process in any case.
    if !xml.flag_or("wait_until_finished", true) && xml.is_hop() {
        xml.refuse("wait_until_finished", "going on without waiting");
    }
    let given = (0..).map(|number| format!("argument{number}")).take_while(|tag| xml.has(tag));
    let given = Vec::from_iter(given.map(|tag| xml.template(&tag)));
    if xml.flag("arg_from_previous") {
        if xml.flag("exec_per_row") {
            options["vars_from_row"] = (1..=ARGUMENTS).map(argument).collect();
        }
    } else if !given.is_empty() {
        let values = given.into_iter().chain(std::iter::repeat(String::new()));
        options["vars"] = (1..=ARGUMENTS).map(argument).zip(values).collect();
    }
    options
}

/// One that comes from a field is empty unless the entry runs for each row.
fn parameters(xml: Xml) -> Map<String, Json> {
    let parameter = |it: Xml| {
        let value = match (it.text("stream_name").trim(), it.text("value")) {
            ("", text) => it.template_of(text),
            (field, _) if xml.flag("exec_per_row") => format!("${{row.{field}}}"),
            _ => String::new(),
        };
        Some((it.given("name")?.to_owned(), value.into()))
    };
    xml.all("parameters/parameter").into_iter().filter_map(parameter).collect()
}

pub(super) fn log_file(xml: Xml) -> Option<Json> {
    let (date, time) = (xml.flag("add_date"), xml.flag("add_time"));
    let (append, extension) = (xml.flag("set_append_logfile"), xml.given("logext"));
    let (path, level) = (xml.text("logfile"), flow::level(xml, "loglevel").unwrap_or("error"));
    if !xml.flag("set_logfile") {
        return None;
    }
    let extension = extension.map(|it| format!(".{}", xml.template_of(it).replace('%', "%%")));
    let parts = [date.then_some("_%m%d%Y"), time.then_some("_%H%M%S"), extension.as_deref()];
    let suffix = String::from_iter(parts.into_iter().flatten());
    Some(json!({ "path": xml.path_of(path), "suffix": suffix, "append": append, "level": level }))
}
