//! What the conversions of transformations and of jobs share: comments, passwords and children.

use std::path::Path;

use indexmap::IndexSet;
use serde_json::{Value as Json, json};

use super::Project;
use super::lowering::environment_name;
use super::scope::{Scope, Values};
use super::xml::{unset_variable, verbatim};
use crate::definition::read_text;
use crate::error::{Error, Result};
use crate::step::expand;
use crate::text::secrets::{is_secret, without_passwords};

/// What the comment on a parameter starts with if its value has been written into the YAML.
const FIXED: &str = "The parameter ";

/// The comments that go above a file's YAML.
pub(super) struct Draft<'a> {
    scope: &'a Scope,
    notes: IndexSet<String>,
    /// The variables that stand for passwords, such as `env.NAME`, with their values.
    secrets: Values,
}

/// Whether a variable's value must not be written down. One that only names another is no secret.
pub(super) fn holds_secret(name: &str, value: &str) -> bool {
    let is_name = value.starts_with("${") && value.find('}') == Some(value.len() - 1);
    let is_hidden =
        is_secret(name) || value.starts_with("Encrypted ") || without_passwords(value) != value;
    is_hidden && !is_name && !value.is_empty()
}

impl<'a> Draft<'a> {
    /// `secrets` are those that its steps or entries use.
    pub fn new(scope: &'a Scope, secrets: Values) -> Self {
        Self { scope, notes: IndexSet::from([heading(&scope.document.path)]), secrets }
    }

    pub fn note(&mut self, note: String) {
        self.notes.insert(note);
    }

    /// Says that a parameter has no effect any more, or not everywhere.
    pub fn note_fixed(&mut self, parameter: &str) {
        self.note(format!("{FIXED}{parameter:?} is fixed at the value that it had."));
    }

    /// What is written for the value of a variable that [holds a secret](holds_secret).
    pub fn secret(&mut self, name: &str, value: &str) -> Json {
        let name = environment_name(name, value, &self.secrets);
        self.secrets.insert(name.clone(), value.to_owned());
        json!(format!("${{{name}}}"))
    }

    /// What is written for the value of any variable.
    pub fn value(&mut self, name: &str, value: &str) -> Json {
        if holds_secret(name, value) { self.secret(name, value) } else { json!(verbatim(value)) }
    }

    /// `list` is the key of the steps or the entries in `root`.
    pub fn finish(mut self, mut root: Json, list: &str) -> Result<String> {
        let items = root[list].as_array_mut().into_iter().flatten();
        for file in items.filter_map(|item| item.pointer_mut("/run/file")) {
            if let Some(converted) = file.as_str().and_then(|it| self.converted(it)) {
                *file = converted.into();
            }
        }
        if let Json::Object(root) = &mut root {
            root.retain(|_, value| *value != json!({}));
        }
        let secrets = self.secrets.keys().filter_map(|name| name.strip_prefix("env."));
        let secrets = secrets.map(|it| format!("Set the environment variable {it} to a password."));
        let notes = self.notes.iter().cloned().chain(secrets).map(|it| format!("# {it}\n"));
        Ok(String::from_iter(notes) + &serde_saphyr::to_string(&root).map_err(Error::caused_by)?)
    }

    /// The template for a child's YAML, if a conversion has left that beside it and it can take
    /// the child's place.
    fn converted(&mut self, template: &str) -> Option<String> {
        let name = Path::new(template).file_name()?.to_str()?;
        if name.contains("${") || !Project::reads(Path::new(name)) {
            return None;
        }
        let yaml = self.yaml_beside(template).unwrap_or_default();
        let mut notes = yaml.lines().map_while(|line| line.strip_prefix("# "));
        let why = match notes.next() {
            first if first != Some(&*heading(Path::new(name))) => {
                "no conversion of it lies beside it"
            }
            _ if notes.any(|it| it.starts_with(FIXED)) => "its conversion has a fixed parameter",
            _ => return Some(format!("{}.yaml", template.rsplit_once('.')?.0)),
        };
        self.note(format!("The child {name:?} is run as it is, since {why}."));
        None
    }

    fn yaml_beside(&self, template: &str) -> Result<String> {
        let Scope { project, document, .. } = self.scope;
        let value = |name: &str| {
            let value = self.scope.get(name).ok_or_else(|| unset_variable(name))?;
            Ok(self.scope.substitute(value)?.text)
        };
        let path = project.local_path(&expand(template, &value)?)?;
        read_text(&document.folder().join(path).with_extension("yaml"))
    }
}

/// The first comment of the YAML for this file.
fn heading(file: &Path) -> String {
    format!("Converted from {:?}.", file.file_name().unwrap_or_default())
}
