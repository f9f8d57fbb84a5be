//! The variables of one transformation or job, and Kettle's ways to use them.

use std::path::PathBuf;
use std::sync::Arc;

use super::Project;
use super::document::Document;
use super::surroundings::{VERSION, surrounding};

use crate::error::{Error, Result};
pub(super) use crate::step::Values;

/// Values can name each other, so a short text could otherwise fill the memory.
const LONGEST_TEXT: usize = 16 << 20;
const MOST_EXPANSIONS: usize = 100_000;
const DEEPEST: usize = 50;

#[derive(Clone)]
pub(super) struct Scope {
    pub project: Arc<Project>,
    pub document: Arc<Document>,
    /// A value may name other variables.
    pub variables: Arc<Values>,
    /// The files that led here, outermost first.
    pub callers: Vec<PathBuf>,
}

/// A text whose variables have been replaced.
#[derive(Default)]
pub(super) struct Substituted {
    pub text: String,
    pub used: Vec<String>,
    /// These stay as they were written.
    pub unset: Vec<String>,
}

impl Scope {
    /// For a file that the user has named.
    pub fn root(
        project: &Arc<Project>,
        document: &Arc<Document>,
        variables: &Values,
        parameters: &Values,
    ) -> Result<Self> {
        // A child is handed what surrounds it.
        let mut inherited = match variables.contains_key(VERSION) {
            true => Values::new(),
            false => surrounding(project, document, variables)?,
        };
        inherited.extend(variables.clone());
        let (project, document) = (Arc::clone(project), Arc::clone(document));
        let scope = Self { project, document, variables: Arc::default(), callers: Vec::new() };
        let declared = scope.document.parameters();
        let unknown = parameters.keys().filter(|name| !declared.contains_key(*name));
        Error::all(unknown.map(|name| {
            Error::unknown("parameter", name, declared.keys().map(String::as_str))
                .or_help("the file does not declare it; give it as a variable")
        }))?;
        Ok(scope.entered(inherited, parameters))
    }

    /// For a file that this one runs, which starts with the variables `inherited`.
    pub fn child(&self, document: Arc<Document>, inherited: Values, parameters: &Values) -> Self {
        let mut callers = self.callers.clone();
        callers.push(self.document.path.clone());
        Self { document, callers, ..self.clone() }.entered(inherited, parameters)
    }

    fn entered(self, mut variables: Values, given: &Values) -> Self {
        variables.extend(internal(&self.document));
        for (name, default) in self.document.parameters() {
            let given = given.get(&name).filter(|value| !value.is_empty());
            // In Kettle a default hides a variable of the same name, and in Hop only an empty one does.
            let shows = self.document.is_hop() && !default.is_empty();
            let inherited = variables.get(&name).filter(|it| shows && !it.is_empty());
            let value = given.or(inherited).cloned().unwrap_or(default);
            variables.insert(name, value);
        }
        Self { variables: Arc::new(variables), ..self }
    }

    pub fn with(&self, more: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut scope = self.clone();
        Arc::make_mut(&mut scope.variables).extend(more);
        scope
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// Replaces each `${name}`, `%%name%%` and `$[hex]`.
    pub fn substitute(&self, text: &str) -> Result<Substituted> {
        self.substitute_but(text, &|_| None)
    }

    /// Where `kept` gives a text for a name, that stands in place of its value.
    pub fn substitute_but(
        &self,
        text: &str,
        kept: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Substituted> {
        let mut result = Substituted::default();
        self.append(text, kept, 0, &mut result)?;
        Ok(result)
    }

    fn append(
        &self,
        mut rest: &str,
        kept: &dyn Fn(&str) -> Option<String>,
        depth: usize,
        to: &mut Substituted,
    ) -> Result<()> {
        // A mark that is never closed is not searched for again.
        let mut marks = vec![("${", "}"), ("%%", "%%"), ("$[", "]")];
        while let Some(at) = rest.find(['$', '%']) {
            to.text += &rest[..at];
            rest = &rest[at..];
            let mark = marks.iter().copied().find(|(open, _)| rest.starts_with(open));
            let Some((inner, after)) = mark.and_then(|(_, close)| rest[2..].split_once(close))
            else {
                marks.retain(|other| Some(*other) != mark);
                to.text += &rest[..1];
                rest = &rest[1..];
                continue;
            };
            match self.get(inner) {
                _ if rest.starts_with("$[")
                    && let Some(text) = from_hex(inner) =>
                {
                    to.text += &text
                }
                Some(value) if !rest.starts_with("$[") => {
                    if depth == DEEPEST
                        || to.used.len() > MOST_EXPANSIONS
                        || to.text.len() > LONGEST_TEXT
                    {
                        let error =
                            format!("the variable `{inner}` names itself, or grows too long");
                        return Err(Error::invalid(error));
                    }
                    match kept(inner) {
                        Some(text) => to.text += &text,
                        None => {
                            to.used.push(inner.to_owned());
                            self.append(value, kept, depth + 1, to)?;
                        }
                    }
                }
                _ => {
                    // Between two `%%` of a LIKE pattern there may be anything.
                    let is_name =
                        inner.chars().all(|it| it.is_alphanumeric() || "_.-".contains(it));
                    if rest.starts_with("${") || rest.starts_with("%%") && is_name {
                        to.unset.extend((!inner.is_empty()).then(|| inner.to_owned()));
                    }
                    to.text += &rest[..2];
                    rest = &rest[2..];
                    continue;
                }
            }
            rest = after;
        }
        to.text += rest;
        Ok(())
    }
}

/// The characters that `0D,0A` stands for.
fn from_hex(list: &str) -> Option<String> {
    list.split(',').map(|it| u8::from_str_radix(it, 16).ok().map(char::from)).collect()
}

/// The variable that holds one of the arguments that follow `pan`'s flags, counted from 1.
pub(crate) fn argument(number: usize) -> String {
    format!("Internal.Argument.{number}")
}

/// The variables that say which file this is, under the names of both dialects.
fn internal(document: &Document) -> Values {
    let folder = format!("file://{}", document.folder().display());
    let file = document.path.file_name().unwrap_or_default().to_string_lossy();
    let (name, directory) = (document.name(), document.root.text("info/directory|directory"));
    let owners =
        if document.is_job() { ["Job", "Workflow"] } else { ["Transformation", "Pipeline"] };
    let mut values = Values::new();
    for owner in owners {
        for (what, value) in [
            ("Filename.Directory", &*folder),
            ("Filename.Folder", &folder),
            ("Filename.Name", &file),
            ("Name", &name),
            ("Repository.Directory", directory),
        ] {
            values.insert(format!("Internal.{owner}.{what}"), value.to_owned());
        }
    }
    for word in ["Directory", "Folder"] {
        values.insert(format!("Internal.Entry.Current.{word}"), folder.clone());
    }
    values
}
