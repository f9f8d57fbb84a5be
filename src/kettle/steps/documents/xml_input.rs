//! Rows from XML.

use indexmap::IndexMap;
use serde_json::json;

use super::reading::{self, Origin};
use crate::error::Result;
use crate::formats::xml::Selection;
use crate::kettle::field::{Field, Format, Kind, Trim};
use crate::kettle::lowering::Lowering;
use crate::kettle::native::merged;
use crate::kettle::steps::StepType;
use crate::kettle::steps::files::columns::{Column, encoding, fill_down};
use crate::kettle::steps::files::row_paths::local_path;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const GET_XML_DATA: StepType = step_type!(["getXMLData"], get_xml_data)
    .runs_without_input()
    .harmless("namespaceaware ignorecomments")
    .lacks(&[("validating", "validating against a DTD or a schema")])
    .notes(&[
        "A name in a path matches elements that are written so, whatever their default namespace.",
        "No DTD is loaded, so a document that uses an entity of its own is an error.",
        "Paths cannot select comments or processing instructions, and `text()` passes over indentation.",
        "A rejected row has null in those of the step's fields that are not strings.",
        "A single node is given as the document has it, with the namespaces that it uses.",
        "A file is held whole, within the memory limit, and may have 1 GiB. With a prune path it is streamed, if `read_xml` can follow its paths and there is no error hop.",
    ]);

pub const XML_INPUT_STREAM: StepType =
    step_type!(["XMLInputStream"], xml_input_stream).runs_without_input().notes(&[
        "A text is one event, even if it has references or CDATA in it.",
        "The line and the column are those where an event starts.",
        "The limit counts the rows of all documents together.",
    ]);

async fn get_xml_data(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    step.rejects_whole_rows = true;
    let origin = Origin::read(step, xml, "XmlField").await?;
    let columns = reading::columns(step, xml)?;
    let (has_tokens, mut paths, mut raw) = (xml.flag("usetoken"), IndexMap::new(), Vec::new());
    for (column, field) in columns.iter().zip(xml.all("fields/field")) {
        let path = xpath(field);
        paths.insert(
            column.name.clone(),
            if has_tokens { with_variables(&path, &columns) } else { path },
        );
        let is_node = field.choice("result_type", &[("valueof", false), ("singlenode", true)]);
        raw.extend(is_node.then_some(&column.name));
    }
    let mut records = xml.template("loopxpath");
    if !xml.value("loopxpath").starts_with(['/', '(']) {
        records.insert(0, '/');
    }
    // Kettle takes UTF-8 only where the document does not say otherwise.
    let options = json!({ "records": records, "encoding": encoding(xml) });
    let allows_empty = xml.flag("IsIgnoreEmptyFile");
    let is_pruned = !xml.value("prunePath").trim().is_empty() && !xml.flag("IsInFields");
    let firsts =
        IndexMap::from_iter(paths.iter().map(|(name, it)| (name.clone(), format!("string({it})"))));
    match &origin.files {
        Some(files)
            if is_pruned
                && raw.is_empty()
                && !step.has_error_hop()
                && Selection::new(&records, &firsts, true).is_ok() =>
        {
            let fields = IndexMap::<_, _>::from_iter(firsts.keys().map(|name| (name, "string")));
            let own = json!({ "paths": firsts, "fields": fields, "exact_names": true });
            files.read(step, "read_xml", merged(options, own)).await?;
        }
        _ => {
            let own =
                json!({ "paths": paths, "raw": raw, "allow_empty": allows_empty.then_some(true) });
            step.add("query_xml", merged(merged(origin.option.clone(), options), own)).await?;
        }
    }
    for column in &columns {
        let mut text = reading::text(column).trimmed(column.format.trim);
        if column.kind == Kind::String {
            text.sql = format!("coalesce({}, '')", text.sql);
        }
        let format = Format { trim: Trim::None, ..column.format.clone() };
        step.set(&column.name, text.parse(column.kind, &format)?).await?;
    }
    fill_down(step, &columns).await?;
    origin.finish(step, xml).await
}

/// The `@` of an attribute may be left out.
fn xpath(field: Xml) -> String {
    let mut path = field.template("xpath");
    // Hop knows only the word that its editor writes.
    let kinds = [("node", false), ("attribut", !field.is_hop()), ("attribute", true)];
    let last = path.rfind('/').map_or(0, |at| at + 1);
    if field.choice("element_type", &kinds) && !path[last..].starts_with('@') {
        path.insert(last, '@');
    }
    path
}

/// A token such as `@_id-` stands for the value of an earlier field.
fn with_variables(path: &str, columns: &[Column]) -> String {
    let mut parts = path.split("@_");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |path, part| {
        let Some((name, rest)) = part.split_once('-') else { return format!("{path}@_{part}") };
        match columns.iter().find(|it| it.name.eq_ignore_ascii_case(name)) {
            Some(column) => format!("{path}${} {rest}", column.name),
            None => format!("{path}{name}{rest}"),
        }
    })
}

/// For each of its fields but the file's name: what its two tags have in common, what it says of an
/// event, and its length.
const EVENT_FIELDS: [(&str, &str, u32); 12] = [
    ("RowNumber", "number", 10),
    ("DataTypeNumeric", "code", 10),
    ("DataTypeDescription", "type", 25),
    ("XmlLocationLine", "line", 10),
    ("XmlLocationColumn", "column", 10),
    ("XmlElementID", "id", 10),
    ("XmlParentElementID", "parent_id", 10),
    ("XmlElementLevel", "level", 10),
    ("XmlPath", "path", 1024),
    ("XmlParentPath", "parent_path", 1024),
    ("XmlDataName", "name", 0),
    ("XmlDataValue", "value", 0),
];

async fn xml_input_stream(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (source, name) = (xml.text("sourceFieldName"), xml.text("filename"));
    let is_in_field =
        step.has_input && (step.fields().is_open || step.field(&xml.substitute(name)).is_ok());
    let (origin, file) = if xml.flag("sourceFromInput") {
        (json!({ "field": step.field(source)?.name }), Value::null(Kind::String))
    } else if is_in_field {
        let field = step.field(&xml.substitute(name))?;
        let path = step.temporary(local_path(xml, &field)?).await?;
        (json!({ "path_field": path.name }), field.to(Kind::String)?)
    } else {
        step.switch_to(Default::default()).await?;
        step.one_row().await?;
        let path = step.temporary(Value::template(&xml.path_of(name))).await?;
        (json!({ "path_field": path.name }), path.value)
    };
    if xml.flag("addResultFile")
        && let Some(field) = origin.get("path_field")
    {
        step.add("put_files", json!({ "field": field })).await?;
    }
    let file_field = xml.value("filenameField");
    if xml.flag("includeFilenameField") {
        step.append(&file_field, file.sized(256)).await?;
    }
    let (mut parts, mut lengths) = (IndexMap::new(), Vec::new());
    let usual = xml.number("defaultStringLen").unwrap_or(1024);
    for (tag, part, length) in EVENT_FIELDS {
        let name = step.fields().free_name(&xml.value(&format!("{tag}Field")));
        if xml.flag(&format!("include{tag}Field")) {
            lengths.push((name.clone(), if length == 0 { usual } else { length }));
            parts.insert(name, part);
        }
    }
    let [skipped, most] = ["nrRowsToSkip", "rowLimit"].map(|it| xml.count::<u64>(it).unwrap_or(0));
    let [number, kind] = ["number", "type"].map(|it| format!("{} {it}", step.temporary_name()));
    let has_values = parts.values().any(|part| *part == "value");
    parts.extend((skipped > 0).then(|| (number.clone(), "number")));
    parts.extend((!has_values).then(|| (kind.clone(), "type")));
    let options = json!({
        "parts": parts,
        "namespaces": xml.flag("enableNamespaces").then_some(true),
        "trim": xml.flag("enableTrim").then_some(true),
        "encoding": encoding(xml),
    });
    step.add("xml_events", merged(origin, options)).await?;
    for (name, length) in lengths {
        let value = step.field(&name)?.value.sized(length);
        step.describe([Field::new(name, value)]);
    }
    if !has_values {
        step.add("filter", json!(format!("{} <> 'CHARACTERS'", Value::identifier(&kind)))).await?;
    }
    if most > 0 {
        step.add("limit", json!({ "rows": most })).await?;
    }
    if skipped > 0 {
        step.add("filter", json!(format!("{} > {skipped}", Value::identifier(&number)))).await?;
    }
    Ok(())
}
