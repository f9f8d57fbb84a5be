//! Entries that set or test values.

use serde_json::{Value as Json, json};

use super::{EntryType, Natives};
use crate::error::Result;
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, verbatim};

pub const TYPES: &[EntryType] = &[
    entry_type!(["SET_VARIABLES"], set_variables).keeps_variables().notes(&[
        "A variable for the Java machine is set in all jobs up to the root.",
        "One for a parent job is set even if there is none.",
    ]),
    entry_type!(["SIMPLE_EVAL"], simple_eval),
entry_type!(["EVAL"], eval).notes(&["A script can read `previous_result` but not change it, and has no `nr`. Other limits are those of the JavaScript step."]),
];

/// The native reach for one of the scopes of a job entry.
fn reach(xml: Xml, path: &str) -> &'static str {
    let scopes = [
        ("JVM|ROOT_JOB|ROOT_WORKFLOW", "root"),
        ("CURRENT_JOB|CURRENT_WORKFLOW", "job"),
        ("PARENT_JOB|PARENT_WORKFLOW", "parent"),
    ];
    xml.choice(path, &scopes)
}

fn set_variables(natives: &mut Natives, xml: Xml) -> Result<()> {
    let (replaces, file_reach) = (xml.flag("replacevars"), reach(xml, "file_variable_type"));
    if let Some(file) = xml.given("filename") {
        let file = xml.path_of(file);
        natives.add(
            "variables",
            json!({ "file": file, "expand_file": replaces, "reach": file_reach }),
        );
    }
    let text = |text| if replaces { xml.template_of(text) } else { verbatim(text) };
    let mut groups: Vec<Json> = Vec::new();
    for field in xml.all("fields/field") {
        let (name, value) = (text(field.text("variable_name")), text(field.text("variable_value")));
        let reach = reach(field, "variable_type");
        match groups.last_mut().filter(|it| it["reach"] == reach && it["set"].get(&name).is_none())
        {
            _ if name.is_empty() => {}
            Some(group) => group["set"][name] = value.into(),
            None => groups.push(json!({ "set": { name: value }, "reach": reach })),
        }
    }
    groups.into_iter().for_each(|group| natives.add("variables", group));
    Ok(())
}

fn eval(natives: &mut Natives, xml: Xml) -> Result<()> {
    natives.add("script", json!({ "code": xml.text("script") }));
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Field,
    Variable,
    Files,
    Log,
}

fn simple_eval(natives: &mut Natives, xml: Xml) -> Result<()> {
    xml.ignore("fieldname variablename fieldtype mask comparevalue minvalue maxvalue");
    xml.ignore("successcondition successnumbercondition successbooleancondition");
    let subjects = [
        ("field", Subject::Field),
        ("variable", Subject::Variable),
        ("resultfiles", Subject::Files),
        ("logtext", Subject::Log),
    ];
    let (subject, asks_if_set) =
        (xml.choice("valuetype", &subjects), xml.flag("successwhenvarset"));
    let value = match subject {
        Subject::Field => Value::template(&format!("${{row.{}}}", xml.value("fieldname"))).sql,
        Subject::Files => "cast(files as string)".to_owned(),
        Subject::Log => "log".to_owned(),
        Subject::Variable => {
            let name = xml.text("variablename");
            let is_marked = ["${", "%%", "$["].iter().any(|mark| name.contains(mark));
            let reference = if is_marked { name.to_owned() } else { format!("${{{name}}}") };
            let value = literal(xml, &reference);
            if asks_if_set {
                // One that is not set stays as it is written.
                natives
                    .add("condition", json!(format!("{value} <> {}", Value::text(&reference).sql)));
                return Ok(());
            }
            value
        }
    };
    let kinds = [("string", 's'), ("number", 'n'), ("datetime", 'd'), ("boolean", 'b')];
    let test = match (subject, xml.choice("fieldtype", &kinds)) {
        (Subject::Files, _) | (_, 'n') => {
            ordered(xml, &value, &|it| format!("cast(trim({it}) as double)"))
        }
        (Subject::Log, _) | (_, 's') => textual(xml, &value),
        (_, 'd') => {
            let mask = literal(xml, xml.given("mask").unwrap_or("M/d/yy h:mm a"));
            ordered(xml, &value, &|it| format!("parse_timestamp({it}, {mask}, tolerant => true)"))
        }
        _ => {
            let is = xml.choice("successbooleancondition", &[("true", "in"), ("false", "not in")]);
            format!("upper(nullif({value}, '')) {is} ('Y', 'YES', 'TRUE', '1')")
        }
    };
    natives.add("condition", json!(test));
    Ok(())
}

fn literal(xml: Xml, text: &str) -> String {
    Value::template(&xml.template_of(text)).sql
}

/// The items of the value to compare with, each made into SQL by `convert`.
fn list(xml: Xml, convert: &dyn Fn(&str) -> String) -> String {
    let text = xml.value("comparevalue");
    let items =
        text.trim_end_matches(',').split(',').map(|it| convert(&Value::text(it.trim()).sql));
    format!("({})", Vec::from_iter(items).join(", "))
}

fn textual(xml: Xml, value: &str) -> String {
    let conditions = [
        ("equal", ("", "=")),
        ("different", ("", "<>")),
        ("contains", ("", "contains")),
        ("notcontains", ("not ", "contains")),
        ("startswith", ("", "starts_with")),
        ("notstatwith|notstartwith", ("not ", "starts_with")),
        ("endswith", ("", "ends_with")),
        ("notendwith", ("not ", "ends_with")),
        ("regexp", ("", "java_matches")),
        ("inlist", ("", "in")),
        ("notinlist", ("not ", "in")),
    ];
    let other = || literal(xml, xml.text("comparevalue"));
    match xml.choice("successcondition", &conditions) {
        (not, "in") => format!("{value} {not}in {}", list(xml, &str::to_owned)),
        (_, operator @ ("=" | "<>")) => format!("{value} {operator} {}", other()),
        (not, function) => format!("{not}{function}({value}, {})", other()),
    }
}

pub(super) fn ordered(xml: Xml, value: &str, convert: &dyn Fn(&str) -> String) -> String {
    let conditions = [
        ("equal", "="),
        ("different", "<>"),
        ("smaller", "<"),
        ("smallequal", "<="),
        ("greater", ">"),
        ("greaterequal", ">="),
        ("between", "between"),
        ("inlist", "in"),
        ("notinlist", "not in"),
    ];
    let other = |path| convert(&literal(xml, xml.text(path)));
    let operator = xml.choice("successnumbercondition", &conditions);
    let right = match operator {
        "between" => format!("{} and {}", other("minvalue"), other("maxvalue")),
        "in" | "not in" => list(xml, convert),
        _ => other("comparevalue"),
    };
    format!("{} {operator} {right}", convert(value))
}
