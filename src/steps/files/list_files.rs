use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::facts::{Content, FileFact};
use super::listing::{Given, ListStage, Names, Search};
use super::text_encoding;
use crate::error::{Error, Result};
use crate::formats::{ListKind, Listing};
use crate::row::types;
use crate::step::{Binder, Bound, Ports, Reads, StepConfig};

/// Gives a row for each file in a folder on this machine, in the order of their paths.
///
/// A path that names a file gives that file. A reader with `path_field` can then read them.
///
/// ```
/// use samovar::steps::{FileFact, ListFiles};
///
/// let logs = ListFiles::new("logs").include(r".*\.log").recursive().field("file", FileFact::Path);
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct ListFiles {
    /// A folder or a file. It is never a pattern.
    path: Option<String>,
    /// A regular expression, in Java's syntax, that a whole name must match, such as `.*\.csv`.
    include: Option<String>,
    /// One that it must not match.
    exclude: Option<String>,
    /// Whether to look into subfolders, at any depth.
    recursive: bool,
    /// `files`, `folders` or `all`. By default, files.
    kind: ListKind,
    /// Whether to list names that start with a dot.
    hidden: bool,
    /// Whether only `include` or `exclude` makes the path a folder to look into. Without them, a
    /// folder then stands for itself.
    itself: bool,
    /// What to do where nothing is found: `skip`, `fail`, or `keep`, which gives a row of nulls. By
    /// default an empty folder is skipped, and a path that does not exist fails.
    if_none: Option<IfNone>,
    /// The fields to give, each with what it tells, as in `{ file: path, bytes: size }`. By default
    /// `path`, `name`, `folder`, `type`, `size` and `modified`. The others are `extension`,
    /// `hidden`, `readable`, `writable` and `children`, and of the content `bytes`, `text`, `lines` and
    /// `unterminated`.
    fields: IndexMap<String, FileFact>,
    /// That of `text`, such as `windows-1252`. By default UTF-8, or what a byte-order mark says.
    encoding: Option<String>,
    /// What `lines` counts. By default, `"\n"`.
    line_end: Option<String>,
    /// Makes the step take rows, and list the path in this field of each. The row's fields come
    /// first in its output.
    path_field: Option<String>,
    /// A field that takes the place of `include`.
    include_field: Option<String>,
    /// A field that takes the place of `exclude`.
    exclude_field: Option<String>,
    /// Leaves the files out of the `input` counter, for where a later step counts their rows.
    uncounted: bool,
}

/// What [`ListFiles`] does where it finds nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum IfNone {
    /// Gives no row.
    Skip,
    /// Sends the row to `errors`, or else fails the run.
    Fail,
    /// Gives one row, in which its own fields are null.
    Keep,
}

impl ListFiles {
    /// Lists a folder, or describes a file.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: Some(path.into()), ..Self::default() }
    }

    /// Lists the path that a field of its input names.
    pub fn from_field(name: impl Into<String>) -> Self {
        Self { path_field: Some(name.into()), ..Self::default() }
    }

    /// Gives only the names that match a regular expression.
    pub fn include(self, pattern: impl Into<String>) -> Self {
        Self { include: Some(pattern.into()), ..self }
    }

    /// Leaves out the names that match a regular expression.
    pub fn exclude(self, pattern: impl Into<String>) -> Self {
        Self { exclude: Some(pattern.into()), ..self }
    }

    /// Takes the pattern for [`include`](Self::include) from a field.
    pub fn include_field(self, name: impl Into<String>) -> Self {
        Self { include_field: Some(name.into()), ..self }
    }

    /// Takes the pattern for [`exclude`](Self::exclude) from a field.
    pub fn exclude_field(self, name: impl Into<String>) -> Self {
        Self { exclude_field: Some(name.into()), ..self }
    }

    /// Looks into subfolders.
    pub fn recursive(self) -> Self {
        Self { recursive: true, ..self }
    }

    /// Says whether to give files, folders or both.
    pub fn kind(self, kind: ListKind) -> Self {
        Self { kind, ..self }
    }

    /// Also lists names that start with a dot.
    pub fn hidden(self) -> Self {
        Self { hidden: true, ..self }
    }

    /// Has a folder without patterns stand for itself.
    pub fn itself(self) -> Self {
        Self { itself: true, ..self }
    }

    /// Says what to do where nothing is found.
    pub fn if_none(self, choice: IfNone) -> Self {
        Self { if_none: Some(choice), ..self }
    }

    /// Adds a field, in place of those that it gives by default.
    pub fn field(mut self, name: impl Into<String>, fact: FileFact) -> Self {
        self.fields.insert(name.into(), fact);
        self
    }

    /// Sets the encoding of [`FileFact::Text`].
    pub fn encoding(self, name: impl Into<String>) -> Self {
        Self { encoding: Some(name.into()), ..self }
    }

    /// Sets what [`FileFact::Lines`] counts.
    pub fn line_end(self, text: impl Into<String>) -> Self {
        Self { line_end: Some(text.into()), ..self }
    }

    fn facts(&self) -> Vec<(&str, FileFact)> {
        use FileFact::{Folder, Modified, Name, Path, Size, Type};
        if !self.fields.is_empty() {
            return self.fields.iter().map(|(name, fact)| (name.as_str(), *fact)).collect();
        }
        let names = ["path", "name", "folder", "type", "size", "modified"];
        names.into_iter().zip([Path, Name, Folder, Type, Size, Modified]).collect()
    }
}

/// What the option `name`, or else the one with `_field` after it, gives.
fn given(
    binder: &mut Binder,
    name: &str,
    text: &Option<String>,
    field: &Option<String>,
) -> Result<Given> {
    match (text, field) {
        (Some(_), Some(_)) => {
            Err(Error::invalid(format!("give `{name}` or `{name}_field`, not both")).about(name))
        }
        (None, Some(field)) => binder.field(field).map(Given::Field),
        (text, None) => binder.expand(text.as_deref().unwrap_or_default()).map(Given::Text),
    }
}

#[async_trait]
impl StepConfig for ListFiles {
    fn ports(&self) -> Ports {
        let fields = [&self.path_field, &self.include_field, &self.exclude_field];
        if fields.iter().any(|it| it.is_some()) { Ports::default() } else { Ports::source() }
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        if self.path.is_none() && self.path_field.is_none() {
            return Err(Error::invalid("`path` is missing"));
        }
        let line_end = binder.expand_some(self.line_end.as_deref())?;
        let content = Content {
            encoding: text_encoding(binder, &self.encoding)?,
            line_end: line_end.filter(|it| !it.is_empty()).unwrap_or("\n".into()),
        };
        let mut facts = self.facts();
        facts.retain(|(name, _)| binder.is_needed(name));
        let (input, passed) = (binder.input(), binder.needed());
        let fields = passed.iter().map(|position| Arc::clone(&input.fields()[*position]));
        let own = facts.iter().map(|(name, fact)| fact.kind().field(*name));
        let own = types::schema_of(own)?;
        let schema = types::schema_of(fields.chain(own.fields().iter().cloned()))?;
        let search = Arc::new(Search {
            path: given(binder, "path", &self.path, &self.path_field)?,
            include: Names::new(given(binder, "include", &self.include, &self.include_field)?)?,
            exclude: Names::new(given(binder, "exclude", &self.exclude, &self.exclude_field)?)?,
            listing: Listing {
                kind: self.kind,
                is_recursive: self.recursive,
                has_hidden: self.hidden,
            },
            is_itself: self.itself,
            is_counted: !self.uncounted,
            if_none: self.if_none,
            facts: facts.into_iter().map(|(_, fact)| fact).collect(),
            own,
            content,
            passed,
        });
        let is_source = !self.ports().has_main_input;
        let bound = Bound::new(schema).reads(Reads::NamedAndPassesTheRest).resumable();
        let bound = bound.stage(move || ListStage::new(&search, is_source));
        Ok(if is_source { bound.single("they would list the same files") } else { bound })
    }
}
