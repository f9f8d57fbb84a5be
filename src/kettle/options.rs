//! The options of a transformation as a whole.

use serde_json::{Map, Value as Json, json};

use super::assembly::Assembly;
use super::connections::Connection;
use super::xml::Xml;
use crate::error::Error;

/// Each kind of log table, by Kettle's tag and by the native option.
const LOG_TABLES: [(&str, &str); 5] = [
    ("trans-log-table", "runs"),
    ("step-log-table", "steps"),
    ("perf-log-table", "performance"),
    ("channel-log-table", "channels"),
    ("metrics-log-table", "metrics"),
];

/// Those that are not read here only tune Kettle's own engine.
pub(super) fn read(assembly: &mut Assembly, xml: Xml, is_mapping: bool) {
    if xml.is_set("info/maxdate/table") {
        xml.refuse("info/maxdate/table", "a maximum date from a table");
    }
    if xml.is_set("info/dependencies") {
        xml.refuse("info/dependencies", "a dependency on a table");
    }
    assembly.may_make_tables |= xml
        .all("step")
        .iter()
        .any(|it| it.text("type").eq_ignore_ascii_case("ExecSQL") && !it.flag("execute_each_row"));
    let tables = LOG_TABLES.iter().flat_map(|(tag, option)| {
        xml.all(&format!("info/log/{tag}")).into_iter().map(move |table| (table, *option))
    });
    // Before version 4 there was one table, with fixed columns.
    let tables = tables.chain(xml.all("info/log").into_iter().map(|it| (it, "runs")));
    let tables = Vec::from_iter(
        tables.filter(|(it, _)| it.given("connection").and(it.given("table")).is_some()),
    );
    let Some(&(first, _)) = tables.first() else { return };
    if is_mapping {
        return first.refuse("table", "a log table of a mapping");
    }
    if let Some((other, _)) =
        tables.iter().find(|it| it.0.value("connection") != first.value("connection"))
    {
        other.refuse("connection", "having log tables on several connections");
    }
    let connection = Connection::read(first, "connection");
    let mut options = json!({ "url": connection.template(|name, it| assembly.secret(name, it)), "lenient": true });
    for (table, option) in tables {
        options[option] = log_table(table, &connection);
        if option == "runs" {
            options["lines"] = counted_steps(table);
        }
    }
    if xml.flag("info/capture_step_performance") {
        let millis = xml.number_or("info/step_performance_capturing_delay", 1000_u32);
        options["snapshot_millis"] = millis.into();
    }
    match serde_json::from_value(options.clone()) {
        Ok(tables) => assembly.transformation.log_tables = Some(tables),
        Err(why) => first.report("table", Error::invalid(why)),
    }
    assembly.log_tables = options;
}

pub(super) fn log_table(xml: Xml, connection: &Connection) -> Json {
    let mut options =
        json!({ "table": connection.table(xml, &xml.template("schema"), &xml.template("table")) });
    if xml.has("field") {
        let enabled = xml.all("field").into_iter().filter(|it| it.flag("enabled"));
        options["columns"] =
            enabled.map(|it| (it.text("id").to_lowercase(), it.value("name|id"))).collect();
    }
    if let Some(days) = xml.number::<f64>("timeout_days").filter(|it| *it > 0.0) {
        options["keep_days"] = days.into();
    }
    options
}

/// For each counter of a run's row, the step that it counts for.
fn counted_steps(xml: Xml) -> Json {
    let old = [
        ("read", "read"),
        ("write", "written"),
        ("update", "updated"),
        ("input", "input"),
        ("output", "output"),
        ("rejected", "rejected"),
    ];
    let old = old.map(|(tag, counter)| (format!("lines_{counter}"), xml.text(tag)));
    let new =
        xml.all("field").into_iter().map(|it| (it.text("id").to_lowercase(), it.text("subject")));
    let counted = new.chain(old).filter(|(id, step)| id.starts_with("lines_") && !step.is_empty());
    Map::from_iter(counted.map(|(id, step)| (id, step.into()))).into()
}
