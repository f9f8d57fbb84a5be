//! Steps that search with Java's regular expressions.

use serde_json::json;

use super::{as_field, call, string_field};
use crate::error::{Error, Result};
use crate::kettle::field::{Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, verbatim};
use crate::text::Pattern;

pub const REPLACE_STRING: StepType = step_type!(["ReplaceString"], replace_string);

pub const REGEX_EVAL: StepType = step_type!(["RegexEval"], regex_eval)
    .lacks(&[("canoneq", "canonical equivalence")])
    .notes(&["A pattern with more or fewer groups than fields is refused before any row moves."]);

async fn replace_string(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    for rule in xml.all("fields/field") {
        let field = string_field(step, rule.text("in_stream_name"))?;
        let replaced = replaced(step, rule, &field.sql)?;
        match &*rule.value("out_stream_name") {
            "" => step.set(&field.name, replaced.with_format(&field.format)).await?,
            name => step.append(name, replaced).await?,
        };
    }
    Ok(())
}

fn replaced(step: &Lowering, rule: Xml, text: &str) -> Result<Value> {
    let (is_regex, is_word) = (rule.flag("use_regex"), rule.flag("whole_word"));
    let (has_case, is_unicode) = (rule.flag("case_sensitive"), rule.flag("is_unicode"));
    let literal = (!is_regex).then(|| rule.value("replace_string"));
    let search = literal.as_ref().map(|it| verbatim(&Pattern::quote(it)));
    let search = search.unwrap_or_else(|| rule.template("replace_string"));
    let flags = match (has_case, is_unicode) {
        (true, false) => "",
        (true, true) => "(?U)",
        (false, false) => "(?i)",
        (false, true) => "(?iU)",
    };
    let boundary = if is_word { r"\b" } else { "" };
    let pattern = Value::template(&format!("{flags}{boundary}{search}{boundary}")).sql;

    let constant = Value::template(&rule.template("replace_by_string"));
    let (by, may_be_null) =
        match (rule.flag("set_empty_string"), rule.given("replace_field_by_string")) {
            (true, _) => (Value::text(""), false),
            (false, None) => (constant, false),
            (false, Some(name)) => (step.field(name)?.to(Kind::String)?, true),
        };
    let is_plain = by.as_text().is_some_and(|it| !it.contains(['$', '\\']));
    let is_exact = |it: &String| !it.is_empty() && (has_case || !it.contains(char::is_alphabetic));
    if let Some(literal) = literal.filter(|it| is_plain && !is_word && is_exact(it)) {
        return Ok(call("replace", &[text, &Value::text(&literal).sql, &by.sql]));
    }
    // In Hop a backslash stands for itself.
    let by =
        if rule.is_hop() && !is_plain { call("replace", &[&by.sql, r"'\'", r"'\\'"]) } else { by };
    let all = call("java_replace_all", &[text, &pattern, &by.sql]);
    if !may_be_null {
        return Ok(all);
    }
    let (by, all) = (by.sql, all.sql);
    let sql = format!(
        "case when {by} is not null then {all} when not java_matches({text}, {pattern}) then {text} end"
    );
    Ok(Value::new(sql, Kind::String))
}

async fn regex_eval(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let flags = [
        ("caseinsensitive", "(?i)"),
        ("comment", "(?x)"),
        ("dotall", "(?s)"),
        ("multiline", "(?m)"),
        ("unicode", "(?u)"),
        ("unix", "(?d)"),
    ];
    let mut pattern = String::from_iter(flags.iter().filter(|it| xml.flag(it.0)).map(|it| it.1));
    pattern +=
        &if xml.flag("usevar") { xml.template("script") } else { verbatim(xml.text("script")) };
    let (result, replaces) = (xml.value("resultfieldname"), xml.flag("replacefields"));
    let text = step.field(xml.text("matcher"))?.to(Kind::String)?.nulled();

    step.error_values =
        vec![("fields", Value::null(Kind::String)), ("codes", Value::text("REGEX001"))];
    let mut values = Vec::new();
    let matched = if xml.flag("allowcapturegroups") {
        let (field, groups) = (as_field(step, text).await?, xml.all("fields/field"));
        let matched = step.temporary_name();
        let names = Vec::from_iter((1..=groups.len()).map(|number| format!("{matched}.{number}")));
        let options = json!({
            "field": field.name, "pattern": pattern, "whole": true, "into": names, "matched": matched,
        });
        step.add("extract", options).await?;
        let matched = step.field(&matched)?.value.sql;
        for (group, name) in groups.into_iter().zip(&names) {
            let value = captured(step, group, name, &matched, replaces)?;
            values.push((group.text("name"), value));
        }
        matched
    } else if result.is_empty() {
        return Err(xml.located("resultfieldname", Error::invalid("the result field has no name")));
    } else {
        xml.ignore(
            "name type format group decimal currency length precision nullif ifnull trimtype",
        );
        format!("java_matches({}, {})", text.sql, Value::template(&pattern).sql)
    };
    let matched = Value::new(format!("({matched} is true)"), Kind::Boolean);
    for (name, value) in [(&*result, matched)].into_iter().chain(values) {
        match name {
            "" => continue,
            _ if replaces => step.set(name, value).await?,
            _ => step.append(name, value).await?,
        };
    }
    Ok(())
}

/// The field for a group, whose text is in the field `name`. Where it has none, a field that it
/// replaces keeps its value.
fn captured(
    step: &Lowering,
    group: Xml,
    name: &str,
    matched: &str,
    replaces: bool,
) -> Result<Value> {
    let (kind, format) = (Kind::read(group, "type").or(Kind::String), Format::read(group));
    let (null_if, if_null) = (group.text("nullif"), group.text("ifnull"));
    let old = step.field(group.text("name")).ok().filter(|_| replaces);
    let old = old.map(|it| it.value.with_format(&format)).unwrap_or(Value::null(Kind::None));
    let mut text = step.field(name)?.value;
    if !old.is_always_null() {
        text = call("coalesce", &[&text.sql, &old.to(Kind::String)?.sql]);
    }
    let mut value = text.parse_field(kind, &format, null_if, if_null)?;
    // Kettle passes over a row that has no text.
    if !if_null.is_empty() {
        let old = old.to(kind)?.sql;
        value.sql = format!("case when {matched} is null then {old} else {} end", value.sql);
    }
    Ok(value)
}
