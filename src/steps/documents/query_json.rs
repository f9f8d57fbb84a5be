use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{check_raw, stage, string_fields};
use crate::error::{Result, every};
use crate::formats::json::{JsonQuery, Search};
use crate::step::{Binder, Bound, StepConfig};
use crate::steps::files::text_encoding;

/// Searches a whole JSON document with several paths, and lays their matches side by side as rows.
///
/// The first row has each path's first match, and so on; a path without a match gives nulls. A
/// document gives one row at least. The input row goes to `errors`, or else fails the run, if its
/// document is not valid or too large for the memory limit, or if two paths that match do so a
/// different number of times.
///
/// ```
/// use samovar::steps::QueryJson;
///
/// let books = QueryJson::new("body").path("title", "$..title").path("price", "$..price");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct QueryJson {
    /// The field that has the text.
    field: Option<String>,
    /// In place of `field`, one that has the path of a file. For a folder, use `list_files` first.
    path_field: Option<String>,
    /// The string fields to add, each with a JSONPath.
    paths: IndexMap<String, String>,
    /// Those of `paths` that give JSON, so that a string keeps its quotes.
    raw: Vec<String>,
    /// Whether an object that lacks a path's last name counts as a match, which is null.
    missing_as_null: bool,
    /// Whether each path must find a value that is not null.
    required: bool,
    /// Leaves out those of a document's several rows that have only nulls.
    skip_null_rows: bool,
    /// Whether an empty file gives no row, and an empty text nulls even with `required`.
    allow_empty: bool,
    /// Writes values as Java's libraries do: `1.50` as `1.5`, and in nested JSON `/` as `\/`.
    java_style: bool,
    /// That of the files, such as `windows-1252`. By default UTF-8, or what a byte-order mark says.
    encoding: Option<String>,
}

impl QueryJson {
    /// Searches the text in a field.
    pub fn new(field: impl Into<String>) -> Self {
        Self { field: Some(field.into()), ..Self::default() }
    }

    /// Searches the files that a field names.
    pub fn of_files(path_field: impl Into<String>) -> Self {
        Self { path_field: Some(path_field.into()), ..Self::default() }
    }

    /// Adds a field with the matches of a path.
    pub fn path(mut self, name: impl Into<String>, path: impl Into<String>) -> Self {
        self.paths.insert(name.into(), path.into());
        self
    }

    /// Has the field `name` give JSON, so that a string keeps its quotes.
    pub fn raw(mut self, name: impl Into<String>) -> Self {
        self.raw.push(name.into());
        self
    }

    /// Counts an object that lacks a path's last name as a match, which is null.
    pub fn missing_as_null(self) -> Self {
        Self { missing_as_null: true, ..self }
    }

    /// Rejects a document in which a path finds no value.
    pub fn required(self) -> Self {
        Self { required: true, ..self }
    }

    /// Leaves out those of a document's several rows that have only nulls.
    pub fn skip_null_rows(self) -> Self {
        Self { skip_null_rows: true, ..self }
    }

    /// Passes over empty files, and takes empty texts.
    pub fn allow_empty(self) -> Self {
        Self { allow_empty: true, ..self }
    }

    /// Writes numbers and nested values as Java's libraries do.
    pub fn java_style(self) -> Self {
        Self { java_style: true, ..self }
    }

    /// Sets the encoding of the files.
    pub fn encoding(self, name: impl Into<String>) -> Self {
        Self { encoding: Some(name.into()), ..self }
    }
}

#[async_trait]
impl StepConfig for QueryJson {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        check_raw(&self.raw, &self.paths)?;
        let paths = binder.expand_each(&self.paths)?;
        let search = |(name, path): (_, &String)| Search::new(path, self.raw.contains(name));
        let query = JsonQuery {
            searches: every(paths.iter().map(search))?,
            encoding: text_encoding(binder, &self.encoding)?,
            missing_as_null: self.missing_as_null,
            required: self.required,
            skip_null_rows: self.skip_null_rows,
            allow_empty: self.allow_empty,
            java_style: self.java_style,
        };
        let origin = [self.field.as_deref(), self.path_field.as_deref()];
        stage::bind(binder, origin, string_fields(&paths), query)
    }
}
