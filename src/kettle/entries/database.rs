//! Entries that use a database.

use serde_json::{Value as Json, json};

use super::{EntryType, Natives};
use crate::error::Result;
use crate::kettle::connections::Connection;
use crate::kettle::options;
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, verbatim};

const ROWS: &str = "A row's values that become parameters are written as in a CSV file, not by Kettle's default masks.";

pub const TYPES: &[EntryType] = &[
    entry_type!(["SQL"], sql),
    entry_type!(["TABLE_EXISTS"], table_exists),
    entry_type!(["CHECK_DB_CONNECTIONS"], check_connections)
        .notes(&["It stops at the first connection that fails, and closes each before it waits."]),
    entry_type!(["TRUNCATE_TABLES"], truncate).notes(&["It stops at the first table that fails."]),
    entry_type!(["EVAL_TABLE_CONTENT"], evaluate_content).notes(&[ROWS]),
    entry_type!(["WAIT_FOR_SQL"], wait_for_sql)
        .notes(&[ROWS, "A query that fails ends the waiting."]),
];

/// It is read like an entry, and gives the options of `log_tables`.
pub const JOB_LOG_TABLE: EntryType =
    entry_type!([], job_log_table).harmless("size_limit_lines interval field");

fn job_log_table(natives: &mut Natives, xml: Xml) -> Result<()> {
    let (connection, url) = connection(natives, xml, "connection");
    let mut runs = options::log_table(xml, &connection);
    if !xml.has("field") {
        xml.refuse("", "a log table without fields");
    }
    for (own, native) in [("id_job", "id_batch"), ("jobname", "transname")] {
        if let Some(column) = runs["columns"].as_object_mut().and_then(|it| it.remove(own)) {
            runs["columns"][native] = column;
        }
    }
    natives.add("log_tables", json!({ "url": url, "runs": runs, "lenient": true }));
    Ok(())
}

/// The connection that is named at `path`, and its URL.
fn connection(natives: &mut Natives, xml: Xml, path: &str) -> (Connection, String) {
    let connection = Connection::read(xml, path);
    let url = connection.template(|name, password| natives.secret(name, password));
    (connection, url)
}

fn table(connection: &Connection, xml: Xml, path: &str) -> String {
    connection.table(xml, &xml.template("schemaname"), &xml.template(path))
}

fn sql(natives: &mut Natives, xml: Xml) -> Result<()> {
    // Kettle writes `T` here, and Hop `Y`.
    let is_on = |path| xml.flag(path) || xml.text(path).eq_ignore_ascii_case("T");
    let (has_variables, is_whole) = (is_on("useVariableSubstitution"), is_on("sendOneStatement"));
    let (text, file, encoding) =
        (xml.text("sql"), xml.text("sqlfilename"), xml.given("sqlfilename_encoding"));
    let (connection, url) = connection(natives, xml, "connection");
    let options = match is_on("sqlfromfile") {
        false => {
            json!({ "url": url, "sql": connection.script(xml, text, has_variables, is_whole), "splice": true })
        }
        true => json!({
            "url": url,
            "file": xml.path_of(file),
            "encoding": encoding.map(|it| xml.template_of(it)),
            "whole": is_whole.then_some(true),
            "literal": (!has_variables).then_some(true),
            "splice": true,
        }),
    };
    natives.add("sql", options);
    Ok(())
}

fn table_exists(natives: &mut Natives, xml: Xml) -> Result<()> {
    let (connection, url) = connection(natives, xml, "connection");
    let table = table(&connection, xml, "tablename");
    natives.add("table_exists", json!({ "url": url, "table": table, "lenient": true }));
    Ok(())
}

fn check_connections(natives: &mut Natives, xml: Xml) -> Result<()> {
    for it in xml.all("connections/connection") {
        let (_, url) = connection(natives, it, "name");
        natives.add("sql", json!({ "url": url }));
        // Kettle takes milliseconds for seconds too.
        let milli = if xml.is_hop() { "ms" } else { "s" };
        let unit = it.choice(
            "waittime",
            &[("millisecond", milli), ("second", "s"), ("minute", "m"), ("hour", "h")],
        );
        if it.is_set("waitfor") {
            natives.add("wait", json!(format!("{}{unit}", it.template("waitfor").trim())));
        }
    }
    Ok(())
}

fn truncate(natives: &mut Natives, xml: Xml) -> Result<()> {
    let ((connection, url), from_rows) =
        (connection(natives, xml, "connection"), xml.flag("arg_from_previous"));
    xml.ignore("name schemaname");
    let fields =
        xml.all("fields/field").into_iter().filter(|it| !from_rows && it.given("name").is_some());
    let tables = Vec::from_iter(fields.map(|it| table(&connection, it, "name")));
    natives.add("truncate", json!({ "url": url, "tables": tables, "from_rows": from_rows.then_some(true), "lenient": true }));
    Ok(())
}

/// `limit` is the tag of the number that the count is compared with.
fn query(natives: &mut Natives, xml: Xml, limit: &str) -> Json {
    let (connection, url) = connection(natives, xml, "connection");
    let conditions = [
        ("rows_count_equal", "="),
        ("rows_count_different", "<>"),
        ("rows_count_smaller", "<"),
        ("rows_count_smaller_equal", "<="),
        ("rows_count_greater", ">"),
        ("rows_count_greater_equal", ">="),
    ];
    let limit = match xml.template(limit) {
        limit if limit.trim().parse::<i64>().is_ok() => limit,
        other => format!("coalesce(try_cast({} as bigint), 0)", Value::template(&other).sql),
    };
    let test = format!("read {} {limit}", xml.choice("success_condition", &conditions));
    let mut options = json!({ "url": url, "test": test, "lenient": true });
    let rows = match (xml.flag("clear_result_rows"), xml.flag("add_rows_result")) {
        (true, true) => "replace",
        (false, true) => "append",
        (true, false) => "clear",
        (false, false) => "keep",
    };
    xml.ignore("schemaname tablename");
    let (sql, has_variables) = (xml.text("custom_sql"), xml.flag("is_usevars"));
    if xml.flag("is_custom_sql") {
        options["sql"] = if has_variables { xml.template_of(sql) } else { verbatim(sql) }.into();
        (options["rows"], options["splice"]) = (rows.into(), true.into());
    } else {
        options["table"] = table(&connection, xml, "tablename").into();
    }
    options
}

fn evaluate_content(natives: &mut Natives, xml: Xml) -> Result<()> {
    let options = query(natives, xml, "limit");
    natives.add("query", options);
    Ok(())
}

fn wait_for_sql(natives: &mut Natives, xml: Xml) -> Result<()> {
    let mut options = query(natives, xml, "rows_count_value");
    let seconds = |path| xml.is_set(path).then(|| format!("{}s", xml.template(path).trim()));
    options["poll_every"] = seconds("check_cycle_time").as_deref().unwrap_or("60s").into();
    options["poll_for"] = seconds("maximum_timeout").into();
    options["succeed_anyway"] = xml.flag("success_on_timeout").then_some(true).into();
    natives.add("query", options);
    Ok(())
}
