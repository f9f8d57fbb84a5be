//! Writes the native entries of a job as YAML. Its children stay the files that they are.

use std::collections::BTreeSet;

use serde_json::{Map, Value as Json, json};

use super::entry::{Source, declare};
use super::{ENTRIES, Placed};
use crate::definition::Parameters;
use crate::error::{Error, Result};
use crate::job::Declaration;
use crate::kettle::entries::{EntryType, JOB_LOG_TABLE, Natives};
use crate::kettle::origin::File;
use crate::kettle::scope::{Scope, Values, declared_parameters};
use crate::kettle::xml::{unset_variable, unsupported, verbatim};

/// What the entries so far have made of variables.
#[derive(Default)]
struct Uses {
    secrets: Values,
    kept: BTreeSet<String>,
    fixed: BTreeSet<String>,
}

impl File {
    /// `given` has the values of parameters and variables.
    pub(crate) fn job_to_yaml(&self, given: &Parameters) -> Result<String> {
        let scope =
            Scope::root(&self.project, &self.document, &given.given_vars, &given.given_params)?;
        let (placed, elements) = (self.entries()?, self.document.root.all(ENTRIES));
        let (mut uses, mut entries, mut problems) = (Uses::default(), Vec::new(), self.refusals());
        for (at, Placed { position, declaration }) in placed.iter().enumerate() {
            let source = Source {
                element: elements[*position],
                scope: &scope,
                secrets: Some(uses.secrets.clone()),
            };
            let below = placed.get(at + 1).map(|it| &it.declaration.name);
            match source
                .kind()
                .and_then(|kind| uses.lower(&source, kind))
                .and_then(|it| loadable(it, &source))
            {
                Ok(natives) if natives.len() > 1 && declaration.is_for_each_row => {
                    problems
                        .push(declaration.blame(unsupported("converting this entry for each row")));
                }
                Ok(natives) => entries.extend(written(declaration, natives, below)),
                Err(error) => problems.push(declaration.blame(error)),
            }
        }
        Error::all(problems)?;
        let mut log_tables = json!({});
        if let Some(element) = self.job_log_table() {
            let source = Source { element, scope: &scope, secrets: Some(uses.secrets.clone()) };
            log_tables = uses.lower(&source, &JOB_LOG_TABLE)?.list.pop().unwrap_or_default().1;
        }

        let name = self.document.path.file_name().unwrap_or_default();
        let mut notes = format!("# Converted from {name:?}.\n");
        for name in uses.fixed.iter().filter(|name| !name.starts_with("Internal.")) {
            notes += &format!("# In places, {name:?} is fixed at the value that it had.\n");
        }
        for name in uses.secrets.keys().filter_map(|name| name.strip_prefix("env.")) {
            notes += &format!("# Set the environment variable {name} to a password.\n");
        }
        let declared = declared_parameters(&self.document);
        // Its children may use what says which job it is, and what it was given.
        let owner = if self.document.is_hop() { "Internal.Workflow." } else { "Internal.Job." };
        let is_wanted = |name: &String| {
            uses.kept.contains(name)
                || given.given_vars.contains_key(name)
                || name.starts_with(owner)
        };
        let (mut params, mut vars) = (Map::new(), Map::new());
        for (name, value) in &*scope.variables {
            let is_secret = uses.secrets.values().any(|secret| secret == value)
                || value.starts_with("Encrypted ");
            match declared.contains_key(name) {
                true => {
                    _ = params.insert(name.clone(), (!is_secret).then(|| verbatim(value)).into())
                }
                false if is_wanted(name) && !is_secret => {
                    _ = vars.insert(name.clone(), verbatim(value).into())
                }
                false => {}
            }
        }
        let mut root = json!({
            "name": self.document.name(),
            "lenient_variables": true,
            "params": params,
            "vars": vars,
        "log_tables": log_tables,
            "entries": entries,
        });
        root.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| *value != json!({})));
        Ok(notes + &serde_saphyr::to_string(&root).map_err(Error::caused_by)?)
    }
}

impl Uses {
    fn lower(&mut self, source: &Source, kind: &EntryType) -> Result<Natives> {
        let (mut natives, notes) = source.lower_keeping_variables(kind);
        let unset = notes.unset.into_iter().map(|(name, place)| unset_variable(&name).at(place));
        Error::all(notes.problems)?;
        Error::all(unset)?;

        self.secrets = natives.secrets.take().unwrap_or_default();
        self.kept.extend(notes.passed.into_keys());
        self.fixed.extend(notes.fixed);
        Ok(natives)
    }
}

/// At least one, and each as YAML will take it.
fn loadable(mut natives: Natives, source: &Source) -> Result<Vec<(&'static str, Json)>> {
    if natives.list.is_empty() {
        natives.add("condition", true.into());
    }
    declare(&natives, source).map(|_| natives.list)
}

/// The first has the entry's name, and the last its hops for success.
fn written(entry: &Declaration, natives: Vec<(&str, Json)>, below: Option<&String>) -> Vec<Json> {
    let names = |names: &[String]| if let [only] = names { json!(only) } else { json!(names) };
    let (on_success, count) = (entry.on_success.as_deref().unwrap_or_default(), natives.len());
    let part = |((kind, options), number): ((&str, Json), usize)| {
        let name =
            if number == 1 { entry.name.clone() } else { format!("{} #{number}", entry.name) };
        let mut part = json!({ "name": name, kind: options });
        let is_always = number == count && !on_success.is_empty() && on_success == entry.on_failure;
        let is_implied = number < count || kind == "abort" || on_success.iter().eq(below);
        let options = [
            ("for_each_row", entry.is_for_each_row.then_some(json!(true))),
            ("keep_errors", entry.keeps_errors.then_some(json!(true))),
            ("join", (entry.is_join && number == 1).then_some(json!(true))),
            ("timeout", entry.timeout.as_ref().map(|it| it.text().into())),
            ("parallel", entry.is_parallel.then_some(json!(true))),
            ("always", is_always.then(|| names(on_success))),
            ("on_success", (!is_always && !is_implied).then(|| names(on_success))),
            (
                "on_failure",
                (!is_always && !entry.on_failure.is_empty()).then(|| names(&entry.on_failure)),
            ),
        ];
        options
            .into_iter()
            .filter_map(|(key, it)| Some((key, it?)))
            .for_each(|(key, it)| part[key] = it);
        part
    };
    natives.into_iter().zip(1..).map(part).collect()
}
