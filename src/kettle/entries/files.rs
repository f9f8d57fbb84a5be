//! Entries that work on files and folders.

use serde_json::{Value as Json, json};

use super::values::ordered;
use super::{EntryType, Natives};
use crate::error::{Error, Result};
use crate::kettle::xml::{Xml, verbatim};

const STOPS: &str = "It stops at the first error, where Kettle goes on and fails at the end.";
const ANY_ERROR: &str = "A success condition other than that there is no error is refused.";
const RENAMES: &str = "A unique name has `_yyyyMMdd_HHmmssSSS` before its extension.";
const MAKES_FOLDER: &str = "The folder to move files to afterwards is always made.";
const DELETES: &str = "An empty path is an error, and so is a variable that leaves a whole part of one empty. Links to folders are not followed.";
/// What a folder's files are chosen by if there is no wildcard.
const ALL: &str = "(?s).*";

pub const TYPES: &[EntryType] = &[
    entry_type!(["FILE_EXISTS"], file_exists),
    entry_type!(["FILES_EXIST"], files_exist).harmless("filename"),
    entry_type!(["FOLDER_IS_EMPTY"], folder_is_empty),
    entry_type!(["EVAL_FILES_METRICS"], metrics)
        .harmless("comparevalue minvalue maxvalue")
        .notes(&["A path that does not exist has no files, and is no error."]),
    entry_type!(["FILE_COMPARE"], compare),
    entry_type!(["WAIT_FOR_FILE"], wait),
    entry_type!(["ADD_RESULT_FILENAMES"], add_to_result).notes(&[STOPS]),
    entry_type!(["CREATE_FOLDER"], create_folder),
    entry_type!(["CREATE_FILE"], create_file),
    entry_type!(["WRITE_TO_FILE"], write).notes(&["The encoding is UTF-8 unless one is named."]),
    entry_type!(["DELETE_FILE"], delete_file)
        .keeps_variables()
        .notes(&[DELETES, "A folder is an error, even if it is empty."]),
    entry_type!(["DELETE_FILES"], delete_files).keeps_variables().notes(&[DELETES, STOPS]),
    entry_type!(["DELETE_FOLDERS"], delete_folders)
        .keeps_variables()
        .harmless("limit_folders")
        .notes(&[DELETES, ANY_ERROR]),
    entry_type!(["COPY_FILES"], copy)
        .harmless("source_configuration_name destination_configuration_name")
        .notes(&[STOPS]),
    entry_type!(["MOVE_FILES"], move_files)
        .harmless(
            "nr_errors_less_than destinationFolder ifmovedfileexists moved_date_time_format \
             create_move_to_folder add_moved_date add_moved_time SpecifyMoveFormat \
             AddMovedDateBeforeExtension",
        )
        .lacks(&[("simulate", "a simulation")])
        .notes(&[
            ANY_ERROR,
            RENAMES,
            "Moving a file to a third folder if its name is taken is refused.",
            "Sub-folders get no date in their names.",
        ]),
    entry_type!(["ZIP_FILE"], zip).harmless("createMoveToDirectory").notes(&[
        "A source that does not exist is an error.",
        "Rows that name the same archive are packed into it together.",
        "Appending replaces a member of the same name.",
        RENAMES,
        MAKES_FOLDER,
    ]),
    entry_type!(["UNZIP"], unzip)
        .harmless("nr_limit create_move_to_directory ifzipfileexists")
        .notes(&[
            "Overwriting that depends on sizes is refused.",
            "A member that would lie outside the folder is an error.",
"An archive can unpack to 1 GiB or 200 times its size, and hold 100,000 files. The variables `SAMOVAR_UNZIP_MAX_SIZE` and `SAMOVAR_UNZIP_MAX_FILES` change that.",
            ANY_ERROR,
            RENAMES,
            MAKES_FOLDER,
        ]),
];

/// The options of all `parts`, without those that are off.
fn joined<const N: usize>(parts: [&Json; N]) -> Json {
    let options = parts.into_iter().filter_map(Json::as_object).flatten();
    let is_on = |it: &Json| !it.is_null() && *it != json!(false) && *it != json!("");
    let options = options.filter(|(_, it)| is_on(it));
    Json::Object(options.map(|(name, it)| (name.clone(), it.clone())).collect())
}

/// Adds an entry for each of `choices`, with the `common` options.
fn add_each(natives: &mut Natives, kind: &'static str, choices: &[Json], common: &Json) {
    choices.iter().for_each(|choice| natives.add(kind, joined([choice, common])));
}

fn add(natives: &mut Natives, kind: &'static str, options: Json) {
    natives.add(kind, joined([&options]));
}

/// The lines of the entry's table. The editor leaves blank ones.
fn lines<'a>(xml: Xml<'a>, path: &str) -> Vec<Xml<'a>> {
    xml.ignore("wildcard filemask exclude_filemask include_subfolders destination_filefolder");
    Vec::from_iter(xml.all("fields/field").into_iter().filter(|it| it.given(path).is_some()))
}

/// What `choose` makes of each line, unless the result rows take their place.
fn choices(xml: Xml, path: &str, rows: Json, choose: impl Fn(Xml) -> Json) -> Vec<Json> {
    let lines = lines(xml, path);
    if xml.flag("arg_from_previous") { vec![rows] } else { lines.into_iter().map(choose).collect() }
}

fn refuse_tolerance(xml: Xml) {
    xml.choice("success_condition", &[("success_if_no_errors", ())]);
}

/// The mask for the time in a file's name.
fn stamp(xml: Xml) -> String {
    let part = |path, mask| if xml.flag(path) { mask } else { "" };
    let usual = [part("adddate|add_date", "_yyyyMMdd"), part("addtime|add_time", "_HHmmssSSS")];
    let is_own = xml.flag("SpecifyFormat");
    xml.given("date_time_format").filter(|_| is_own).map_or(usual.concat(), verbatim)
}

/// An entry without its path fails when it is reached, and does not keep the job from starting.
fn needed(xml: Xml, path: &str) -> String {
    if xml.given(path).is_none() {
        xml.report(path, Error::not_known_yet(format!("<{path}> is empty")));
    }
    xml.path(path)
}

fn file_exists(natives: &mut Natives, xml: Xml) -> Result<()> {
    add(natives, "test_files", json!({ "path": needed(xml, "filename") }));
    Ok(())
}

fn files_exist(natives: &mut Natives, xml: Xml) -> Result<()> {
    for line in lines(xml, "name") {
        let options = json!({
            "path": line.path("name"),
            "pattern": line.template("filemask"),
            "exclude": line.template("exclude_filemask"),
            "recursive": line.flag("include_subfolders"),
        });
        add(natives, "test_files", options);
    }
    Ok(())
}

fn folder_is_empty(natives: &mut Natives, xml: Xml) -> Result<()> {
    xml.ignore("wildcard");
    let options = json!({
        "path": needed(xml, "foldername"),
        "pattern": xml.flag("specify_wildcard").then(|| xml.template("wildcard")),
        "recursive": xml.flag("include_subfolders"),
        "test": "files = 0",
        "required": true,
    });
    add(natives, "test_files", options);
    Ok(())
}

fn metrics(natives: &mut Natives, xml: Xml) -> Result<()> {
    let scales = [("bytes", 0), ("kbytes", 10), ("mbytes", 20), ("gbytes", 30)];
    let unit = 1u64 << xml.choice("scale", &scales);
    let measure = match xml.choice("evaluation_type", &[("size", true), ("count", false)]) {
        true if unit == 1 => "size".to_owned(),
        true => format!("cast(size as double) / {unit}"),
        false => "files".to_owned(),
    };
    let test = ordered(xml, &measure, &|it| format!("cast({it} as double)"));
    let lines = lines(xml, "source_filefolder");
    xml.ignore("result_filenames_wildcard result_field_file result_field_wildcard");
    xml.ignore("result_field_includesubfolders");
    let sources = [("files", 'l'), ("filenamesresult", 'f'), ("previousresult", 'r')];
    let choice = match xml.choice("source_files", &sources) {
        'f' => json!({ "for_files": true, "pattern": xml.template("result_filenames_wildcard") }),
        'r' => json!({ "for_rows": joined([&json!({
            "path": xml.value("result_field_file"),
            "pattern": xml.value("result_field_wildcard"),
            "recursive": xml.value("result_field_includesubfolders"),
        })]) }),
        _ => {
            let mut all = lines.iter().map(|line| {
                joined([&json!({
                    "path": line.path("source_filefolder"),
                    "pattern": line.template("wildcard"),
                    "recursive": line.flag("include_subfolders"),
                })])
            });
            let Some(first) = all.next() else {
                natives.add("condition", json!(false));
                return Ok(());
            };
            joined([&first, &json!({ "also": Vec::from_iter(all) })])
        }
    };
    natives.add("test_files", joined([&choice, &json!({ "test": test })]));
    Ok(())
}

fn compare(natives: &mut Natives, xml: Xml) -> Result<()> {
    let options = json!({
        "path": needed(xml, "filename1"),
        "with": needed(xml, "filename2"),
        "result": xml.flag("add_filename_result"),
    });
    add(natives, "compare_files", options);
    Ok(())
}

fn wait(natives: &mut Natives, xml: Xml) -> Result<()> {
    let seconds = |path, default| match xml.template(path).trim() {
        text if text.contains("${") || text.parse::<u64>().is_ok_and(|it| it > 0) => {
            format!("{text}s")
        }
        _ => String::from(default),
    };
    let options = json!({
        "path": needed(xml, "filename"),
        "every": seconds("check_cycle_time", "60s"),
        "at_most": seconds("maximum_timeout", ""),
        "optional": xml.flag("success_on_timeout"),
        "settle": xml.flag("file_size_check"),
        "result": xml.flag("add_filename_result"),
    });
    add(natives, "wait_for_file", options);
    Ok(())
}

fn add_to_result(natives: &mut Natives, xml: Xml) -> Result<()> {
    if xml.flag("delete_all_before") {
        natives.add("add_files", json!({ "replace": true }));
    }
    let rows = json!({ "for_rows": { "path": 1, "pattern": 2 } });
    let choose = |it: Xml| json!({ "path": it.path("name"), "pattern": it.template("filemask") });
    let common = json!({ "recursive": xml.flag("include_subfolders") });
    add_each(natives, "add_files", &choices(xml, "name", rows, choose), &common);
    Ok(())
}

fn create_folder(natives: &mut Natives, xml: Xml) -> Result<()> {
    let path = needed(xml, "foldername");
    if xml.flag("fail_of_folder_exists") {
        add(natives, "test_files", json!({ "path": path, "not": true }));
    }
    add(natives, "create_folder", json!({ "path": path }));
    Ok(())
}

fn create_file(natives: &mut Natives, xml: Xml) -> Result<()> {
    let (path, adds) = (needed(xml, "filename"), xml.flag("add_filename_result"));
    if xml.flag("fail_if_file_exists") {
        add(natives, "test_files", json!({ "path": path, "not": true }));
    }
    add(natives, "write_file", json!({ "path": path, "if_exists": "skip", "result": adds }));
    Ok(())
}

fn write(natives: &mut Natives, xml: Xml) -> Result<()> {
    let options = json!({
        "path": needed(xml, "filename"),
        "text": xml.template("content"),
        "encoding": xml.template("encoding"),
        "if_exists": if xml.flag("appendFile") { "append" } else { "overwrite" },
        "needs_folder": !xml.flag("createParentFolder"),
    });
    add(natives, "write_file", options);
    Ok(())
}

fn delete_file(natives: &mut Natives, xml: Xml) -> Result<()> {
    let path = needed(xml, "filename");
    if xml.flag("fail_if_file_not_exists") {
        add(natives, "test_files", json!({ "path": path }));
    }
    add(natives, "delete_files", json!({ "path": path }));
    Ok(())
}

fn delete_files(natives: &mut Natives, xml: Xml) -> Result<()> {
    let rows = json!({ "for_rows": { "path": 1, "pattern": 2 }, "pattern": ALL });
    let choose = |it: Xml| {
        let pattern = it.given("filemask").map_or(ALL.into(), |mask| it.template_of(mask));
        json!({ "path": it.path("name"), "pattern": pattern })
    };
    let common = json!({ "recursive": xml.flag("include_subfolders") });
    add_each(natives, "delete_files", &choices(xml, "name", rows, choose), &common);
    Ok(())
}

fn delete_folders(natives: &mut Natives, xml: Xml) -> Result<()> {
    refuse_tolerance(xml);
    let rows = json!({ "for_rows": { "path": 1 } });
    let choices = choices(xml, "name", rows, |it| json!({ "path": it.path("name") }));
    add_each(natives, "delete_files", &choices, &json!({ "folder": true }));
    Ok(())
}

/// What copying and moving have in common.
fn transfer(natives: &mut Natives, xml: Xml, own: &Json) {
    // Some versions put the line's number before a path, as in `EMPTY_DEST_URL-0-`.
    let path = |line: Xml, tag: &str, mark: &str| {
        let text = line.text(tag);
        let marked = text.strip_prefix(mark).and_then(|it| it.split_once('-'));
        line.path_of(marked.map_or(text, |(_, path)| path))
    };
    let rows = json!({ "for_rows": { "path": 1, "to": 2, "pattern": 3 } });
    let mut choices = choices(xml, "source_filefolder", rows, |line| {
        json!({
            "path": path(line, "source_filefolder", "EMPTY_SOURCE_URL-"),
            "pattern": line.template("wildcard"),
            "to": path(line, "destination_filefolder", "EMPTY_DEST_URL-"),
        })
    });
    choices.retain(|it| it["path"] != "" && it["to"] != "");
    let is_recursive = xml.flag("include_subfolders");
    let common = json!({
        "recursive": is_recursive,
        "folders": xml.flag("copy_empty_folders|move_empty_folders") && is_recursive,
        "to_file": xml.flag("destination_is_a_file"),
        "needs_folder": !xml.flag("create_destination_folder"),
        "result": xml.flag("add_result_filesname"),
    });
    add_each(natives, "copy_files", &choices, &joined([own, &common]));
}

fn copy(natives: &mut Natives, xml: Xml) -> Result<()> {
    let own = json!({
        "remove": xml.flag("remove_source_files"),
        "if_exists": if xml.flag("overwrite_files") { "overwrite" } else { "skip" },
    });
    transfer(natives, xml, &own);
    Ok(())
}

fn move_files(natives: &mut Natives, xml: Xml) -> Result<()> {
    refuse_tolerance(xml);
    let rules = [
        ("do_nothing", "skip"),
        ("overwrite_file", "overwrite"),
        ("unique_name", "rename"),
        ("delete_file", "discard"),
        ("fail", "fail"),
    ];
    let stamp = stamp(xml);
    let own = json!({
        "remove": true,
        "remove_folders": xml.flag("move_empty_folders") && xml.flag("include_subfolders"),
        "if_exists": xml.choice("iffileexists", &rules),
        "flatten": xml.flag("DoNotKeepFolderStructure"),
        "stamp_last": !xml.flag("AddDateBeforeExtension") && !stamp.is_empty(),
        "stamp": stamp,
    });
    transfer(natives, xml, &own);
    Ok(())
}

/// What packing and unpacking have in common. `after` is the tag for what becomes of the sources.
fn archive_options(xml: Xml, after: &str) -> Json {
    xml.ignore("movetodirectory zipfilename sourcedirectory targetdirectory");
    xml.ignore("wildcard wildcardexclude wildcardSource");
    let after = xml.number_or(after, 0);
    json!({
        "remove": after == 1,
        "move_to": (after == 2).then(|| needed(xml, "movetodirectory")),
        "result": xml.flag("addfiletoresult"),
    })
}

fn zip(natives: &mut Natives, xml: Xml) -> Result<()> {
    let (common, stamp) = (archive_options(xml, "afterzip"), stamp(xml));
    let is_recursive = xml.flag("include_subfolders");
    xml.ignore("stored_source_path_depth");
    let (source, choice) = if xml.flag("isfromprevious") {
        // The editor stores its example after the number.
        let depth = xml.value("stored_source_path_depth");
        let depth = depth.split(':').next().and_then(|it| it.trim().parse::<usize>().ok());
        let fields = json!({ "path": 1, "pattern": 2, "exclude": 3, "to": 4 });
        (Json::Null, json!({ "for_rows": fields, "depth": depth }))
    } else {
        let source = json!({ "path": needed(xml, "sourcedirectory") });
        let any = json!({ "recursive": is_recursive, "test": "files > 0", "required": true });
        natives.add("test_files", joined([&source, &any]));
        let choice = json!({
            "pattern": xml.template("wildcard"),
            "exclude": xml.template("wildcardexclude"),
            "to": needed(xml, "zipfilename"),
            "stamp": stamp,
        });
        (source, choice)
    };
    let rules =
        [("-1", "overwrite"), ("0", "rename"), ("1", "append"), ("2", "skip"), ("3", "fail")];
    let levels = [("1|-1", None), ("0", Some(0)), ("2", Some(9)), ("3", Some(1))];
    let own = json!({
        "recursive": is_recursive,
        "whole_path": is_recursive,
        "if_exists": xml.choice("ifzipfileexists", &rules),
        "level": xml.choice("compressionrate", &levels),
    });
    // Kettle makes the archive's folder whatever this says.
    xml.ignore("createparentfolder");
    natives.add("zip", joined([&source, &choice, &own, &common]));
    Ok(())
}

fn unzip(natives: &mut Natives, xml: Xml) -> Result<()> {
    refuse_tolerance(xml);
    let common = archive_options(xml, "afterunzip");
    let choice = match xml.flag("isfromprevious") {
        true => json!({ "for_rows": { "path": 1, "pattern": 2 } }),
        false => {
            json!({ "path": needed(xml, "zipfilename"), "pattern": xml.template("wildcardSource") })
        }
    };
    let rules = [
        ("SKIP|0", "skip"),
        ("OVERWRITE|1", "overwrite"),
        ("UNIQ|2", "rename"),
        ("FAIL|3", "fail"),
    ];
    let limit = |name| xml.scope().get(name).map(|_| xml.template_of(&format!("${{{name}}}")));
    let own = json!({
        "whole_path": true,
        "to": needed(xml, "targetdirectory"),
        "max_size": limit("SAMOVAR_UNZIP_MAX_SIZE"),
        "max_files": limit("SAMOVAR_UNZIP_MAX_FILES"),
        "own_folder": xml.flag("rootzip"),
        "members": xml.template("wildcard"),
        "exclude_members": xml.template("wildcardexclude"),
        "if_exists": xml.choice("iffileexists", &rules),
        "needs_folder": !xml.flag("createfolder"),
        "stamp": stamp(xml),
        "stamp_own_time": xml.flag("addOriginalTimestamp"),
        "keep_times": xml.flag("setOriginalModificationDate"),
    });
    natives.add("unzip", joined([&choice, &own, &common]));
    Ok(())
}
