//! Writes the native entries of a job as YAML.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value as Json, json};

use super::entry::{Source, declare};
use super::{ENTRIES, Placed};
use crate::definition::Parameters;
use crate::error::{Error, Result};
use crate::job::Declaration;
use crate::kettle::draft::Draft;
use crate::kettle::entries::{EntryType, JOB_LOG_TABLE, Natives};
use crate::kettle::origin::File;
use crate::kettle::scope::{Scope, Values};
use crate::kettle::xml::{unset_variable, unsupported};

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
        let scope = self.scope(given)?;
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

        let (mut draft, declared) =
            (Draft::new(&scope, uses.secrets.clone()), self.document.parameters());
        for name in uses.fixed.iter().filter(|name| !name.starts_with("Internal.")) {
            match declared.contains_key(name) {
                true => draft.note_fixed(name),
                false => {
                    draft.note(format!("In places, {name:?} is fixed at the value that it had."))
                }
            }
        }
        // Its children may use what says which job it is, and what it was given.
        let owner = if self.document.is_hop() { "Internal.Workflow." } else { "Internal.Job." };
        let is_wanted = |name: &String| {
            uses.kept.contains(name)
                || given.given_vars.contains_key(name)
                || name.starts_with(owner)
        };
        let (mut params, mut vars) = (Map::new(), Map::new());
        for (name, value) in &*scope.variables {
            let (to, value) = match declared.contains_key(name) {
                true => (&mut params, with_own_folder(value, owner, &scope)),
                false if is_wanted(name) => (&mut vars, value.clone()),
                false => continue,
            };
            let written = match uses.is_password(name, &value) {
                true => draft.secret(name, &value),
                false => draft.value(name, &value),
            };
            to.insert(name.clone(), written);
        }
        entries.iter_mut().for_each(|entry| hide_secrets(entry, &mut draft));
        let root = json!({
            "name": self.document.name(),
            "lenient_variables": true,
            "params": params,
            "vars": vars,
        "log_tables": log_tables,
            "entries": entries,
        });
        draft.finish(root, "entries")
    }
}

impl Uses {
    /// Whether an entry has taken the variable for a password, whatever it is called.
    fn is_password(&self, name: &str, value: &str) -> bool {
        let is_it =
            |it: &String| it == value || percent_decode_str(it).decode_utf8_lossy() == value;
        self.fixed.contains(name) && !value.is_empty() && self.secrets.values().any(is_it)
    }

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

/// Of the values that an entry sets or gives to a child, replaces those that are written out.
fn hide_secrets(entry: &mut Json, draft: &mut Draft) {
    for place in ["/variables/set", "/run/vars", "/run/params"] {
        let values = entry.pointer_mut(place).and_then(Json::as_object_mut);
        for (name, value) in values.into_iter().flatten() {
            if let Some(text) = value.as_str().filter(|it| !it.contains("${")) {
                *value = draft.value(name, text);
            }
        }
    }
}

/// A child in YAML takes the job's values as they are, so it could not find the job's folder in one.
fn with_own_folder(value: &str, owner: &str, scope: &Scope) -> String {
    let folder = scope.document.folder().to_string_lossy();
    ["Directory", "Folder"].iter().fold(value.to_owned(), |value, word| {
        value.replace(&format!("${{{owner}Filename.{word}}}"), &folder)
    })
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
