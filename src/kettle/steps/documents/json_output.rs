//! Rows to JSON.

use indexmap::IndexMap;
use serde_json::json;

use super::xml_output::{concat, literal};
use crate::error::Result;
use crate::kettle::field::{Field, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::steps::files::naming::OutputFiles;
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, verbatim};
use crate::steps::Compression;
use crate::text::java;

pub const JSON_OUTPUT: StepType = step_type!(["JsonOutput"], json_output)
    .harmless("createParentFolder")
    .lacks(&[("fileAsCommand", "writing to a command")])
    .notes(&[
        "What Kettle would send to a servlet goes to standard output.",
        "A BigNumber is written without zeros at its end.",
    ]);

async fn json_output(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let operations =
        [("outputvalue", (true, false)), ("writetofile", (false, true)), ("both", (true, true))];
    let (has_field, has_file) = xml.choice("operation_type", &operations);
    let rows = xml.value("nrRowsInBloc").parse::<i64>().ok();
    let (mut files, name) = (files(step, xml, rows), xml.value("outputValue"));
    let rows = rows.unwrap_or(0).max(0);
    let mut options = json!({ "encoding": xml.given("encoding").map(|it| xml.template_of(it)) });
    let (start, end) = (format!("{{{}[", key(&xml.value("jsonBloc"))), "]}");
    let (input, objects) = (step.fields().list.clone(), objects(step, xml)?);
    options["line_end"] = "".into();
    if !has_field && !files.appends {
        let columns = [("json".to_owned(), step.temporary(objects).await?.name)].into();
        (options["header"], options["end"]) = (verbatim(&start).into(), end.into());
        options["between"] = ",".into();
        // A file without rows cannot be left blank.
        files.if_empty = if files.if_empty == "blank" { "header" } else { files.if_empty };
        return files.write(step, "write_text", options, columns).await;
    }
    let passed = if has_field { None } else { Some(step.stream().await?) };
    let objects = if rows == 1 { objects } else { blocks(step, input, objects, rows).await? };
    let value = concat([literal(&start), objects.sql, literal(end)]);
    let field =
        if has_field { step.append(&name, value).await? } else { step.temporary(value).await? };
    if has_file {
        files.rows = files.rows.min(1);
        files.write(step, "write_text", options, [("json".to_owned(), field.name)].into()).await?;
    }
    match passed {
        Some(passed) => step.switch_to(passed).await,
        None => Ok(()),
    }
}

/// Hop has other tags than Kettle, and than its own other steps.
fn files<'a>(step: &Lowering, xml: Xml<'a>, rows: Option<i64>) -> OutputFiles<'a> {
    let mut files = OutputFiles::read(step, xml);
    let either = |flag, text: &str| if xml.flag(flag) { text.to_owned() } else { String::new() };
    let standard = either("dateInFilename", "_yyyyMMdd") + &either("timeInFilename", "_HHmmss");
    let own = xml.given("dateTimeFormat").filter(|_| xml.flag("specifyingFormat"));
    xml.ignore("specifyingFormat");
    files.time += own.unwrap_or(&standard);
    files.copy += &either("stepNrInFilename", &format!("_{}", step.whole.copy));
    files.copy += &either("partNrInFilename", "_null");
    files.copy += if rows.is_none() { "_0" } else { "" };
    files.rows = rows.unwrap_or(0).max(0) as u64;
    files.name = xml.text("fileName|file/name");
    files.extension = xml.value("extension|file/extention|file/extension");
    files.appends |= xml.flag("fileAppended");
    files.compression = xml.choice("fileCompression", &[("None", None::<Compression>)]);
    let is_late = xml.flag("doNotOpenNewFileInit|file/DoNotOpenNewFileInit");
    files.if_empty = if is_late { "nothing" } else { "blank" };
    if xml.flag("file/servlet_output") {
        files.use_standard_output();
    }
    files
}

/// The object of a row or, in Kettle's old manner, one for each of its fields.
fn objects(step: &Lowering, xml: Xml) -> Result<Value> {
    let mut members = Vec::new();
    for field in xml.all("fields/field") {
        let (name, mut value) = (field.value("element"), step.field(field.text("name"))?.value);
        if !value.kind.is_numeric() && value.kind != Kind::Boolean {
            value = value.to(Kind::String)?;
        }
        members.push((if name.is_empty() { "null".into() } else { name }, value));
    }
    let is_old = xml.flag("compatibility_mode");
    if !is_old {
        members = in_hash_order(members.into_iter().collect());
    }
    let mut parts = vec![literal("{")];
    for (position, (name, value)) in members.into_iter().enumerate() {
        let before = [["", ","], ["", "},{"]][usize::from(is_old)][position.min(1)];
        parts.extend([
            literal(&format!("{before}{}", key(&name))),
            format!("java_json({})", value.sql),
        ]);
    }
    Ok(concat(parts.into_iter().chain([literal("}")])))
}

fn key(name: &str) -> String {
    let mut text = String::new();
    java::json_string(name, &mut text);
    text + ":"
}

/// The order in which Java's `HashMap` gives its keys.
fn in_hash_order(members: IndexMap<String, Value>) -> Vec<(String, Value)> {
    let buckets = (members.len() * 4).div_ceil(3).next_power_of_two().max(16);
    let mut members = Vec::from_iter(members);
    members.sort_by_key(|(name, _)| {
        let hash = name
            .encode_utf16()
            .fold(0_u32, |it, unit| it.wrapping_mul(31).wrapping_add(unit.into()));
        (hash ^ (hash >> 16)) as usize % buckets
    });
    members
}

/// Leaves a row for each block, and gives its objects. Only a full block has the fields of its last
/// row. With 0 `rows`, all make one block.
async fn blocks(
    step: &mut Lowering<'_>,
    input: Vec<Field>,
    objects: Value,
    rows: i64,
) -> Result<Value> {
    let [list, count] = ["objects", "count"].map(|it| format!("{} {it}", step.temporary_name()));
    let (mut keys, mut aggregates) = (Vec::new(), IndexMap::new());
    if rows > 0 {
        let number = step.temporary_name();
        step.add("sequence", json!({ "field": number, "start": 0 })).await?;
        let block = format!("{} / {rows}", Value::identifier(&number));
        keys.push(step.temporary(Value::new(block, Kind::Integer)).await?.name);
        aggregates.extend(input.iter().map(|it| (&it.name, format!("last_value({})", it.sql))));
        aggregates.insert(&count, "count(*)".into());
    }
    aggregates.insert(&list, format!("string_agg({}, ',')", objects.sql));
    let options = json!({ "keys": keys, "aggregates": aggregates, "consecutive": true, "row_if_empty": false });
    step.add("group_by", options).await?;
    for Field { name, mut value } in input {
        value.sql = match rows {
            0 => Value::null(value.kind).sql,
            _ => format!("case when {} = {rows} then {} end", Value::identifier(&count), value.sql),
        };
        step.set(&name, value).await?;
    }
    Ok(Value::new(Value::identifier(&list), Kind::String))
}
