//! Writes the native steps of a file as YAML.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Map, Value as Json, json};

use super::assembly::{Assembly, Part};
use super::draft::{Draft, holds_secret};
use super::origin::File;
use super::scope::{Scope, Values};
use crate::definition::Transformation;
use crate::error::{Error, Result};
use crate::step::Purpose;

/// The value of a variable that only a run will be given. It does for a name, a path and a number.
const STAND_IN: &str = "48271";

/// `declared` has the values of parameters and variables.
pub(crate) async fn to_yaml(file: &File, declared: &Transformation) -> Result<String> {
    let scope = file.scope(&declared.parameters)?;
    let mut assembly = lowered(&scope, declared, Purpose::OfflineCheck).await?;
    let mut awaited = BTreeSet::new();
    if let Some(found) = without_values(&scope, declared, assembly.lacking.clone()).await {
        (assembly, awaited) = found;
    }
    // Data and servers are asked only if the file does not say what its fields are.
    if !assembly.unchecked.is_empty() {
        assembly = lowered(&scope, declared, Purpose::Check).await?;
    }
    if let Some(step) = assembly.unchecked.first() {
        let unknown = Error::invalid("the step's fields are not known").in_step(step);
        return Error::all(assembly.needs).and(Err(unknown));
    }

    let mut secrets = assembly.passed.clone();
    secrets.retain(|name, _| name.starts_with("env."));
    let (mut draft, mut params, mut vars) = (Draft::new(&scope, secrets), Map::new(), Map::new());
    let has_children = assembly.parts.iter().any(|part| part.kind == "run");
    for name in file.document.parameters().into_keys() {
        let is_used = has_children || assembly.passed.contains_key(&name);
        let default = match assembly.kept.get(&name).filter(|_| !assembly.fixed.contains(&name)) {
            Some(_) if awaited.contains(&name) => Json::Null,
            Some(value) if !is_used && holds_secret(&name, value) => json!(""),
            Some(value) => draft.value(&name, value),
            None => {
                draft.note_fixed(&name);
                continue;
            }
        };
        params.insert(name, default);
    }
    let is_variable = |name: &str| !name.starts_with("env.") && !params.contains_key(name);
    for (name, value) in assembly.passed.iter().filter(|(name, _)| is_variable(name)) {
        if awaited.contains(name) {
            draft.note(format!("The variable {name:?} must come from a job, or from --var."));
        } else {
            vars.insert(name.clone(), draft.value(name, value));
        }
    }

    let above = std::iter::once(None).chain(assembly.parts.iter().map(Some));
    let steps: Vec<Json> = assembly.parts.iter().zip(above).map(step).collect();
    let mut root =
        json!({ "name": declared.name(), "params": params, "vars": vars, "steps": steps });
    if !assembly.transformation.result_files.is_empty() {
        root["result_files"] = json!(assembly.transformation.result_files);
    }
    if !assembly.log_tables.is_null() {
        root["log_tables"] = assembly.log_tables.clone();
    }
    draft.finish(root, "steps")
}

/// Lowers a file that lacks some variables, as the child of a job often does, and names them all.
/// `None` if it lacks none, or if its steps depend on what they are. It stays offline, since a
/// stand-in names no real file or server.
async fn without_values(
    scope: &Scope,
    declared: &Transformation,
    mut lacking: BTreeSet<String>,
) -> Option<(Assembly, BTreeSet<String>)> {
    let mut awaited = BTreeSet::new();
    while !lacking.is_subset(&awaited) {
        awaited.append(&mut lacking);
        let scope = scope.with(awaited.iter().map(|name| (name.clone(), STAND_IN.to_owned())));
        let assembly = lowered(&scope, declared, Purpose::OfflineCheck).await.ok()?;
        if assembly.unchecked.is_empty() {
            let is_fixed = awaited.iter().any(|name| assembly.fixed.contains(name))
                || assembly.parts.iter().any(|it| it.options.to_string().contains(STAND_IN));
            return (!is_fixed).then_some((assembly, awaited));
        }
        lacking = assembly.lacking;
    }
    None
}

async fn lowered(scope: &Scope, declared: &Transformation, purpose: Purpose) -> Result<Assembly> {
    let mut assembly = Assembly::new(declared, scope, purpose);
    // The others have no meaning in a YAML file, or one that changes from step to step.
    let can_stay = |(name, value): &(&String, &String)| {
        !name.starts_with("Internal.") && scope.substitute(value).is_ok_and(|it| it.text == **value)
    };
    let kept = scope.variables.iter().filter(can_stay);
    assembly.kept = Arc::new(Values::from_iter(kept.map(|(name, it)| (name.clone(), it.clone()))));
    assembly.lower(scope, None).await?;
    Error::all(assembly.problems.drain(..)).map(|()| assembly)
}

fn step((part, above): (&Part, Option<&Part>)) -> Json {
    let mut step = json!({ "name": part.name });
    match &part.from[..] {
        [] => {}
        [only]
            if above.is_some_and(|it| it.name == *only)
                && !part.options.to_string().contains(only) => {}
        [only] => step["from"] = json!(only),
        several => step["from"] = json!(several),
    }
    step[part.kind] = part.options.clone();
    if part.distributes {
        step["distribute"] = true.into();
    }
    if let Some(errors) = &part.errors {
        step["errors"] = errors.clone();
    }
    step
}
