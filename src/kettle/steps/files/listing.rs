//! The steps that give a row for each file or folder.

use indexmap::IndexMap;
use serde_json::json;

use super::columns::{Column, encoding};
use super::places::{self, Place};
use super::row_paths::{expanded, input, local_path};
use super::selection::{self, Chosen, Detail, InputFiles};
use crate::error::Result;
use crate::kettle::field::{Field, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::native::merged;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, verbatim};
use crate::steps::FileFact::{
    self, Bytes, Children, Extension, Folder, Hidden, Lines, Modified, Name, Path, Readable, Size,
    Text, Type, Unterminated, Writable,
};

const IN_UTC: &str = "Times are in UTC. Only files on this machine can be listed.";

pub const GET_FILE_NAMES: StepType =
    step_type!(["GetFileNames"], get_file_names).runs_without_input().notes(&[IN_UTC]);

pub const GET_SUB_FOLDERS: StepType =
    step_type!(["GetSubFolders"], get_sub_folders).runs_without_input().notes(&[IN_UTC]);

pub const FILE_EXISTS: StepType = step_type!(["FileExists"], file_exists);

pub const LOAD_FILE_INPUT: StepType = step_type!(["LoadFileInput"], load_file_input)
    .runs_without_input()
    .harmless("sizeFieldName type_filter")
    .notes(&["A file can have 512 MiB at most."]);

pub const GET_FILES_ROWS_COUNT: StepType =
    step_type!(["GetFilesRowsCount"], get_files_rows_count).runs_without_input();

async fn get_file_names(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let facts = [Name, Folder, Type, Hidden, Readable, Writable, Modified, Size, Extension];
    let files = Chosen::of(step, facts.into());
    let kinds = [("only_files", "files"), ("all_files", "all"), ("only_folders", "folders")];
    let options =
        merged(files.fields(), json!({ "kind": xml.choice("filter/filterfiletype", &kinds) }));
    let may_lack = xml.flag("doNotFailIfNoFile");
    let needs_one = xml.flag("raiseAnExceptionIfNoFile") && !may_lack;
    let [path, include, exclude] =
        ["filename_Field", "wildcard_Field", "exclude_wildcard_Field"].map(|it| xml.given(it));
    let (mut places, is_recursive) = (Place::all(xml), xml.flag("dynamic_include_subfolders"));
    if xml.flag("filefield") {
        let mut own = json!({ "recursive": is_recursive, "if_none": if needs_one { "fail" } else { "skip" } });
        for (option, name) in [
            ("path_field", path.or(Some(""))),
            ("include_field", include),
            ("exclude_field", exclude),
        ] {
            let Some(name) = name else { continue };
            let mut text = expanded(step, xml, &input(step, name)?, false)?;
            if option == "path_field" {
                text = local_path(xml, &text)?;
            }
            own[option] = step.temporary(text).await?.name.into();
        }
        step.add("list_files", merged(merged(own, places::listing(xml)), options)).await?;
    } else {
        // Where there is no file at all, Hop asks only whether to raise an error.
        let is_alone = places.len() == 1;
        for place in &mut places {
            let counts = !is_alone || !may_lack && !xml.is_hop();
            place.is_required = place.is_required && counts || needs_one && is_alone;
        }
        places::list(step, xml, &places, &options, files.name_of(Path)).await?;
    }
    step.errors = None;
    limit(step, xml, !xml.is_hop()).await?;
    files.add_to_result(step, xml).await?;
    let texts = [("filename", Path), ("short_filename", Name), ("path", Folder), ("type", Type)];
    for (name, fact) in texts {
        step.append(name, files.value(Detail::Fact(fact)).sized(500)).await?;
    }
    step.append("exists", Value::new("true", Kind::Boolean)).await?;
    let rest = [("size", Detail::Fact(Size)), ("extension", Detail::Fact(Extension))];
    describe(step, xml, &files, &rest, &[]).await
}

async fn get_sub_folders(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let files =
        Chosen::of(step, vec![Name, Folder, Hidden, Readable, Writable, Modified, Children]);
    let own = json!({ "kind": "folders", "recursive": true, "include": ".*", "itself": true, "hidden": true });
    let (options, places) = (merged(files.fields(), own), Place::all(xml));
    let field = xml.value("foldername_field");
    if xml.flag("foldername_dynamic") {
        let path = expanded(step, xml, &input(step, &field)?, false)?;
        let path = step.temporary(local_path(xml, &path)?).await?;
        step.add(
            "list_files",
            merged(options, json!({ "path_field": path.name, "if_none": "skip" })),
        )
        .await?;
    } else {
        places::list(step, xml, &places, &options, files.name_of(Path)).await?;
    }
    limit(step, xml, true).await?;
    for (name, fact) in [("folderName", Path), ("short_folderName", Name), ("path", Folder)] {
        step.append(name, files.value(Detail::Fact(fact)).sized(500)).await?;
    }
    let children = Some(xml.value("children_field")).filter(|it| !it.is_empty());
    let children = children.unwrap_or("childrens".into());
    describe(step, xml, &files, &[], &[(&children, Detail::Fact(Children))]).await
}

/// Adds the fields that the two listings end with. Their own go `between` those, and `last`.
async fn describe(
    step: &mut Lowering<'_>,
    xml: Xml<'_>,
    files: &Chosen,
    between: &[(&str, Detail)],
    last: &[(&str, Detail)],
) -> Result<()> {
    let facts = [
        ("ishidden", Hidden),
        ("isreadable", Readable),
        ("iswriteable", Writable),
        ("lastmodifiedtime", Modified),
    ];
    let facts = facts.map(|(name, fact)| (name, Detail::Fact(fact)));
    for (name, detail) in
        [&facts, between, &[("uri", Detail::Uri), ("rooturi", Detail::RootUri)], last].concat()
    {
        step.append(name, files.value(detail)).await?;
    }
    let name = xml.value("rownum_field");
    if xml.flag("rownum") && !name.is_empty() {
        files.add_row_number(step, &name, false).await?;
    }
    Ok(())
}

/// Some of these steps stop one row before their limit.
async fn limit(step: &mut Lowering<'_>, xml: Xml<'_>, is_short: bool) -> Result<()> {
    match xml.number_or("limit", 0_i64) {
        rows @ 1.. => {
            step.add("limit", json!({ "rows": (rows - i64::from(is_short)).max(1) })).await
        }
        _ => Ok(()),
    }
}

async fn file_exists(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let path =
        step.temporary(local_path(xml, &step.field(xml.text("filenamefield"))?.value)?).await?;
    let files = Chosen::of(step, vec![Type]);
    let own = json!({ "path_field": path.name, "itself": true, "if_none": "keep" });
    step.add("list_files", merged(own, files.fields())).await?;
    let kind = files.value(Detail::Fact(Type));
    let exists = Value::new(format!("({} is not null)", kind.sql), Kind::Boolean);
    step.append(&xml.value("resultfieldname"), exists).await?;
    let name = xml.value("filetypefieldname");
    if xml.flag("includefiletype") && !name.is_empty() {
        step.append(&name, kind.clone()).await?;
    }
    if xml.flag("addresultfilenames") {
        let file = format!("case when {} = 'file' then {} end", kind.sql, path.sql);
        let file = step.temporary(Value::new(file, Kind::String)).await?;
        step.errors = None;
        step.add("put_files", json!({ "field": file.name })).await?;
    }
    Ok(())
}

async fn load_file_input(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let columns = Column::all(xml)?;
    let fact = |column: &Column| {
        let is_size = column
            .xml
            .is_some_and(|it| it.choice("element_type", &[("content", false), ("size", true)]));
        if is_size {
            Size
        } else if column.kind == Kind::Binary {
            Bytes
        } else {
            Text
        }
    };
    let facts = Vec::from_iter(columns.iter().map(fact).chain([Size]));
    let (is_named, field) = (xml.flag("IsInFields"), xml.text("DynamicFilenameField"));
    let files = InputFiles {
        field: is_named.then_some(field),
        passes_fields: true,
        ignores_missing: xml.flag("IsIgnoreMissingPath") && is_named,
        facts: &facts,
        listing: Some(json!({ "encoding": encoding(xml) })),
        ..InputFiles::default()
    };
    step.errors = None;
    let files = files.choose(step, xml).await?;
    if xml.flag("IsIgnoreEmptyFile") {
        step.add("filter", json!(format!("{} > 0", files.value(Detail::Fact(Size)).sql))).await?;
    }
    selection::limit(step, xml).await?;
    for (column, fact) in columns.iter().zip(facts.iter().copied()) {
        let read = Value { may_be_empty: fact == Text, ..files.value(Detail::Fact(fact)) };
        let value = match (fact, column.kind.or(read.kind)) {
            (Size, Kind::String) => read.to_plain_text()?.with_format(&column.format),
            (_, kind) => read.parse(kind, &column.format)?,
        };
        step.append(&xml.substitute(&column.name), value).await?;
    }
    files.add_path(step, xml, 250).await?;
    let name = xml.value("rownum_field");
    if xml.flag("rownum") {
        files.add_row_number(step, &name, false).await?;
    }
    files.add_details(step, xml, Kind::Integer).await
}

async fn get_files_rows_count(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let own = String::from_iter(xml.value("row_separator").chars().take(1));
    // Old versions had two of the names the wrong way round.
    let ends = [
        ("LINEFEED|CR", "\n"),
        ("CARRIAGERETURN|LF", "\r"),
        ("CRLF", "\r\n"),
        ("TAB", "\t"),
        ("CUSTOM", &own),
    ];
    let line_end = verbatim(xml.choice("rowseparator_format", &ends));
    let (is_named, field) = (xml.flag("filefield"), xml.text("filename_Field"));
    let facts: &[FileFact] = if xml.flag("smartCount") { &[Lines, Unterminated] } else { &[Lines] };
    let files = InputFiles {
        field: is_named.then_some(field),
        passes_fields: true,
        needs_one: true,
        ignores_missing: false,
        facts,
        listing: Some(json!({ "line_end": line_end })),
    };
    step.errors = None;
    let files = files.choose(step, xml).await?;

    let counts = facts
        .iter()
        .map(|it| format!("coalesce(cast({} as integer), 0)", files.value(Detail::Fact(*it)).sql));
    let lines = format!("({})", Vec::from_iter(counts).join(" + "));
    let (rows_name, files_name) =
        (xml.value("rows_count_fieldname"), xml.value("files_count_fieldname"));
    let files_name = xml.flag("files_count").then_some(files_name);

    if is_named {
        step.append(&rows_name, Value::count(lines)).await?;
        return match files_name {
            Some(name) => files.add_row_number(step, &name, false).await.map(drop),
            None => Ok(()),
        };
    }
    let mut totals = IndexMap::from([(rows_name, format!("sum({lines})"))]);
    totals.extend(files_name.map(|name| (name, "count(*)".to_owned())));
    step.add("group_by", json!({ "aggregates": totals })).await?;
    step.describe(totals.into_keys().map(|name| Field::new(name, Value::count(""))));
    Ok(())
}
