//! Writes the native steps of a file as YAML.

use std::sync::Arc;

use serde_json::{Map, Value as Json, json};

use super::assembly::{Assembly, Part};
use super::lowering::environment_name;
use super::origin::File;
use super::scope::{Scope, Values, declared_parameters};
use super::xml::verbatim;
use crate::definition::Transformation;
use crate::error::{Error, Result};
use crate::step::Purpose;
use crate::text::secrets::is_secret;

/// `declared` has the values of parameters and variables.
pub(crate) async fn to_yaml(file: &File, declared: &Transformation) -> Result<String> {
    let scope = file.scope(declared)?;
    // Data and servers are asked only if the file does not say what its fields are.
    let mut assembly = lowered(&scope, declared, Purpose::OfflineCheck).await?;
    if !assembly.unchecked.is_empty() {
        assembly = lowered(&scope, declared, Purpose::Check).await?;
    }
    if let Some(step) = assembly.unchecked.first() {
        let unknown = Error::invalid("the step's fields are not known").in_step(step);
        return Error::all(assembly.needs).and(Err(unknown));
    }

    let parameters = declared_parameters(&file.document);
    let mut notes =
        format!("# Converted from {:?}.\n", file.document.path.file_name().unwrap_or_default());
    let (mut params, mut vars) = (Map::new(), Map::new());
    let has_children = assembly.parts.iter().any(|part| part.kind == "run");
    let shown =
        |name: &str, value: &str, notes: &mut String| match is_secret(name) && !value.is_empty() {
            true if has_children || assembly.passed.contains_key(name) => {
                let name = environment_name(name, value, &assembly.passed);
                *notes += &secret_note(&name);
                json!(format!("${{{name}}}"))
            }
            true => json!(""),
            false => json!(verbatim(value)),
        };
    for name in parameters.keys() {
        match assembly.kept.get(name).filter(|_| !assembly.fixed.contains(name)) {
            Some(value) => _ = params.insert(name.clone(), shown(name, value, &mut notes)),
            None => {
                notes += &format!("# The parameter {name:?} is fixed at the value that it had.\n")
            }
        }
    }
    for (name, value) in &assembly.passed {
        if name.starts_with("env.") {
            notes += &secret_note(name);
        } else if !params.contains_key(name) {
            vars.insert(name.clone(), shown(name, value, &mut notes));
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
    root.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| *value != json!({})));
    Ok(notes + &serde_saphyr::to_string(&root).map_err(Error::caused_by)?)
}

/// `name` is like `env.NAME`.
fn secret_note(name: &str) -> String {
    format!("# Set the environment variable {} to a password.\n", name.trim_start_matches("env."))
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
