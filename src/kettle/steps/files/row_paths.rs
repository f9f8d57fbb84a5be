//! Paths that rows hold, with which SQL does what is done at once with those in a file.

use indexmap::IndexMap;
use serde_json::json;

use crate::error::Result;
use crate::kettle::field::Kind;
use crate::kettle::lowering::Lowering;
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, verbatim};

/// The path on this machine that a field names, as `Project::local_path` gives it for a text.
pub fn local_path(xml: Xml, field: &Value) -> Result<Value> {
    let mut sql = format!("replace(trim({}), '\\', '/')", field.to(Kind::String)?.sql);
    let mut replace = |pattern: &str, by: &str| {
        let [pattern, by] = [pattern, by].map(|it| Value::text(it).sql);
        sql = format!("regexp_replace({sql}, {pattern}, {by})");
    };
    replace("^file:/*", "/");
    for (from, to) in &xml.scope().project.paths {
        let from = regex::escape(from.replace('\\', "/").trim_end_matches('/'));
        let to = to.trim_end_matches('/').replace('$', "$$");
        replace(&format!("(?i)^/?{}(/|$)", from.trim_start_matches('/')), &format!("{to}\\1"));
    }
    Ok(Value::new(sql, Kind::String))
}

/// `zip:file:///a.zip!b.txt` as the readers take it: `file:///a.zip/b.txt`.
pub fn through_archive(path: &Value) -> Result<Value> {
    let sql = path.to(Kind::String)?.sql;
    Ok(Value::new(
        format!(r"regexp_replace({sql}, '^zip:(.*?\.(?i:zip))!/?', '\1/')"),
        Kind::String,
    ))
}

/// The input field `name`. It is null in a step that no hop feeds, which has no rows.
pub fn input(step: &Lowering, name: &str) -> Result<Value> {
    Ok(if step.has_input { step.field(name)?.value } else { Value::null(Kind::String) })
}

/// A field's text with the variables in it replaced.
///
/// A conversion must not hold them all, since any may be a password. It has the parameters and the
/// internal ones if the text `is_meant` to name variables, and otherwise none.
pub fn expanded(step: &mut Lowering, xml: Xml, field: &Value, is_meant: bool) -> Result<Value> {
    let (text, scope) = (field.to(Kind::String)?, xml.scope());
    let parameters = scope.document.parameters();
    let is_open = |name: &&String| name.starts_with("Internal.") || parameters.contains_key(*name);
    let named = |name: &String| format!("${{{name}}}");
    let variables = if step.is_for_run() {
        let values = scope
            .variables
            .keys()
            .filter_map(|it| Some((it, scope.substitute(&named(it)).ok()?.text)));
        step.secret("variables", &json!(IndexMap::<_, _>::from_iter(values)).to_string())
    } else if is_meant {
        let values =
            scope.variables.keys().filter(is_open).map(|it| (it, xml.substitute(&named(it))));
        verbatim(&json!(IndexMap::<_, _>::from_iter(values)).to_string())
    } else {
        return Ok(text);
    };
    Ok(Value::new(
        format!("kettle_expand({}, {})", text.sql, Value::template(&variables).sql),
        Kind::String,
    ))
}
