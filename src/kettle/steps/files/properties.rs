//! Java's properties, and INI files.

use indexmap::IndexMap;
use serde_json::json;

use super::columns::{Column, encoding, fill_down};
use super::naming::OutputFiles;
use super::row_paths::expanded;
use super::selection::{self, InputFiles};
use crate::error::Result;
use crate::kettle::field::Kind;
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, verbatim};
use crate::steps::FileFact;

pub const PROPERTY_INPUT: StepType =
    step_type!(["PropertyInput"], property_input).runs_without_input().notes(&[
        "Keys come in the order of the file. A section that is missing gives no rows.",
        "A value in an INI file cannot name another.",
        "After `convert`, only parameters and `Internal` variables are replaced in values.",
    ]);

pub const PROPERTY_OUTPUT: StepType = step_type!(["PropertyOutput"], property_output).notes(&[
    "Keys are written in the order of the rows, and no date is written above them.",
    "Appending leaves the old lines as they are; a key's last line counts.",
]);

async fn property_input(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let is_ini = xml.choice("file_type", &[("property", false), ("ini", true)]);
    let (is_named, field) = (xml.flag("filefield"), xml.text("filename_Field"));
    let (is_by_file, is_numbered) = (xml.flag("resetrownumber"), xml.flag("rownum"));
    let facts = if is_by_file && is_numbered { &[FileFact::Path][..] } else { &[] };
    let files = InputFiles {
        field: is_named.then_some(field),
        passes_fields: true,
        facts,
        ..InputFiles::default()
    };
    step.errors = None;
    let (files, mut columns) = (files.choose(step, xml).await?, Column::all(xml)?);
    // Java reads properties as Latin-1, whatever the step says.
    let charset = encoding(xml).filter(|_| is_ini).or((!is_ini).then(|| "iso-8859-1".into()));
    let prefix = format!("{} ", step.temporary_name());
    let options = json!({ "ini": is_ini.then_some(true), "prefix": prefix, "encoding": charset });
    files.read(step, "read_properties", options).await?;
    let [key, mut value, section] = ["key", "value", "section"].map(|name| Value {
        may_be_empty: name == "key",
        ..Value::new(Value::identifier(&format!("{prefix}{name}")), Kind::String)
    });
    if xml.given("section").is_some() && is_ini {
        let wanted = Value::template(&xml.template("section"));
        step.add("filter", json!(format!("{0} = '' or {0} = {1}", wanted.sql, section.sql)))
            .await?;
    }
    selection::limit(step, xml).await?;
    if xml.flag("resolvevaluevariable") {
        value = expanded(step, xml, &value, true)?;
    }
    Column::name_apart(&mut columns, step);
    for column in &columns {
        let is_key =
            column.xml.is_some_and(|it| it.choice("column", &[("key", true), ("value", false)]));
        step.set(&column.name, column.value_of(if is_key { &key } else { &value })?).await?;
    }
    fill_down(step, &columns).await?;
    files.add_path(step, xml, 500).await?;
    let (number_name, section_name) = (xml.value("rownum_field"), xml.value("ini_section_field"));
    if is_numbered && !number_name.is_empty() {
        let number = files.add_row_number(step, &number_name, is_by_file).await?;
        // Kettle counts from 0 where it starts again in each file.
        if is_by_file {
            step.set(&number.name, Value { sql: format!("({} - 1)", number.sql), ..number.value })
                .await?;
        }
    }
    if xml.flag("ini_section") && !section_name.is_empty() {
        step.append(&section_name, section.sized(500)).await?;
    }
    files.add_details(step, xml, Kind::Integer).await
}

async fn property_output(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut files = OutputFiles::read(step, xml);
    files.if_empty = "nothing";
    let mut columns = IndexMap::new();
    for (name, is_key) in [("key", true), ("value", false)] {
        let text = step.field(xml.text(&format!("{name}field")))?.to(Kind::String)?;
        let sql = format!("java_property({}, {is_key})", text.sql);
        columns.insert(name.to_owned(), step.temporary(Value::new(sql, Kind::String)).await?.name);
    }
    let mut keys = vec![columns["key"].clone()];
    if let Some(field) = files.field {
        // The field has the whole name.
        (files.time, files.copy, files.extension) = Default::default();
        keys.push(step.field(field)?.name);
    }
    step.add("unique", json!({ "keys": keys })).await?;
    let comment = xml.value("comment");
    let line = |(at, line): (usize, &str)| {
        let mark = if at > 0 && line.starts_with(['#', '!']) { "" } else { "#" };
        format!("{mark}{line}\n")
    };
    let header = verbatim(&String::from_iter(comment.lines().enumerate().map(line)));
    let options =
        json!({ "separator": "=", "header": header, "encoding": "iso-8859-1", "lossy": true });
    files.write(step, "write_text", options, columns).await
}
