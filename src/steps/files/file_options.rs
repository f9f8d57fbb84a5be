//! The `file` option of the steps that write files.

use std::sync::Arc;

use arrow::array::TimestampMicrosecondArray;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result, every};
use crate::formats::{IfEmpty, Manner};
use crate::row::format::Column;
use crate::row::{Mask, Type, types};
use crate::step::{Binder, FileKind, ResultFile, Setting};
use crate::sync::Lock;

/// How a step names its files, what it puts in them, and when they appear.
///
/// ```
/// use samovar::steps::{FileOptions, WriteCsv};
///
/// let numbered = FileOptions::new().suffix("_{yyyyMMdd}_{#1}.csv").rows(100_000);
/// let orders = WriteCsv::new("orders").file(numbered);
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct FileOptions {
    /// Whether a file appears when the step ends, so that later steps can use it, rather than when
    /// the whole run has succeeded.
    early: bool,
    /// Whether rows are added to the end of a file that exists. Only an empty one gets a header.
    append: bool,
    /// What to write if no row comes: the `header`, a `blank` file without it, or `nothing`.
    if_empty: IfEmpty,
    /// Text to add to each path. A date mask in braces stands for the start of the run in UTC,
    /// `{#001}` for the number of the file, counted from that, and `{{` for a brace.
    suffix: Option<String>,
    /// Starts a new file after this many rows. `suffix` must then number them.
    rows: Option<Setting<u64>>,
    /// A field that has each row's path. `path` is then not used.
    path_field: Option<String>,
    /// The columns to write, each with its field, as in `{ Total: sum }`. By default, every field.
    /// All are passed on.
    columns: IndexMap<String, String>,
    /// The extension of the file inside a zip archive. By default, that of the format.
    zipped_extension: Option<String>,
    /// Whether each file is added to the results of the job.
    result: bool,
}

/// How rows are divided between files that they name, or that are numbered.
#[derive(Clone)]
pub(super) enum Division {
    /// The field's position, and what follows its value.
    Field(usize, String),
    /// The rows in a file, and the paths.
    Rows(u64, Numbered),
}

/// A text that may have a number in it.
#[derive(Clone, Default)]
pub(super) struct Numbered {
    before: String,
    /// The first number, its least number of digits, and what follows.
    number: Option<(u64, usize, String)>,
}

impl Numbered {
    /// The text that has `earlier` before it.
    pub fn text(&self, earlier: u64) -> String {
        let Some((first, width, after)) = &self.number else { return self.before.clone() };
        format!("{}{:0width$}{after}", self.before, first + earlier)
    }

    fn push(&mut self, text: &str) {
        *self.number.as_mut().map_or(&mut self.before, |(_, _, after)| after) += text;
    }
}

impl FileOptions {
    /// One file, which replaces any other when the run has succeeded.
    pub fn new() -> Self {
        Self::default()
    }

    /// Has files appear when the step ends.
    pub fn early(self) -> Self {
        Self { early: true, ..self }
    }

    /// Adds rows to the end of a file that exists.
    pub fn append(self) -> Self {
        Self { append: true, ..self }
    }

    /// Says what to write if no row comes.
    pub fn if_empty(self, if_empty: IfEmpty) -> Self {
        Self { if_empty, ..self }
    }

    /// Adds text to each path, with `{a date mask}` and `{#1}` replaced.
    pub fn suffix(self, suffix: impl Into<String>) -> Self {
        Self { suffix: Some(suffix.into()), ..self }
    }

    /// Starts a new file after this many rows.
    pub fn rows(self, rows: u64) -> Self {
        Self { rows: Some(rows.into()), ..self }
    }

    /// Takes each row's path from a field.
    pub fn path_field(self, name: impl Into<String>) -> Self {
        Self { path_field: Some(name.into()), ..self }
    }

    /// Adds a column to write, in place of every field.
    pub fn column(mut self, name: impl Into<String>, field: impl Into<String>) -> Self {
        self.columns.insert(name.into(), field.into());
        self
    }

    /// Sets the extension of the file inside a zip archive.
    pub fn zipped_extension(self, extension: impl Into<String>) -> Self {
        Self { zipped_extension: Some(extension.into()), ..self }
    }

    /// Adds each file to the [results](crate::job::Results) of the job.
    pub fn result(self) -> Self {
        Self { result: true, ..self }
    }

    pub(super) fn names_files(&self) -> bool {
        self.suffix.is_some() || self.rows.is_some() || self.path_field.is_some()
    }

    /// The positions of the fields to write, unless that is all of them.
    pub(super) fn positions(&self, binder: &mut Binder) -> Result<Option<Vec<usize>>> {
        let positions = every(self.columns.values().map(|name| binder.field(name)))?;
        Ok(Some(positions).filter(|it| !it.is_empty()))
    }

    /// What the format's own options are bound to, if the columns are not the step's input.
    pub(super) fn narrowed(&self, binder: &mut Binder) -> Result<Option<Binder>> {
        let Some(positions) = self.positions(binder)? else { return Ok(None) };
        let input = binder.input();
        let columns = positions.iter().zip(self.columns.keys());
        let schema =
            types::schema_of(columns.map(|(at, it)| types::renamed(input.field(*at), it)))?;
        Ok(Some(Binder::new(&binder.surroundings, &binder.name, vec![schema])))
    }

    pub(super) fn manner(&self, binder: &Binder) -> Result<Manner> {
        let link = binder.link();
        let origin = binder.part_of.as_ref().map_or(&binder.name, |(name, _)| name).to_string();
        let is_wanted = self.result && link.frame.caller.is_some();
        let note = move |path: &str| {
            link.made.locked().files.add(ResultFile::new(path, FileKind::General, &origin));
        };
        Ok(Manner {
            on_complete: is_wanted.then(|| Arc::new(note) as _),
            is_early: self.early,
            appends: self.append,
            if_empty: if self.path_field.is_some() { IfEmpty::Nothing } else { self.if_empty },
            zipped_extension: binder.expand_some(self.zipped_extension.as_deref())?,
        })
    }

    /// The path of the first file, or one like those that a field names.
    pub(super) fn divide(
        &self,
        binder: &mut Binder,
        path: &str,
    ) -> Result<(String, Option<Division>)> {
        let mut text = self.numbered_suffix(binder)?;
        let rows = self.rows.as_ref().map(|rows| binder.setting(rows)).transpose()?;
        let refuse = |what: &str| Err(Error::invalid(what).about("rows"));
        match (&self.path_field, rows.filter(|rows| *rows > 0)) {
            (Some(_), Some(_)) => refuse("give `rows` or `path_field`, not both"),
            (None, Some(_)) if text.number.is_none() => {
                refuse("`rows` needs a `suffix` with `{#1}`")
            }
            (Some(field), None) => {
                let suffix = text.text(0);
                Ok((format!("file{suffix}"), Some(Division::Field(binder.field(field)?, suffix))))
            }
            (None, rows) => {
                text.before.insert_str(0, &binder.expand(path)?);
                Ok((text.text(0), rows.map(|rows| Division::Rows(rows, text))))
            }
        }
    }

    /// With the time in it.
    fn numbered_suffix(&self, binder: &Binder) -> Result<Numbered> {
        let suffix = binder.expand(self.suffix.as_deref().unwrap_or_default())?;
        let (mut text, mut rest) = (Numbered::default(), suffix.as_str());
        let mistake = |what| Error::invalid(what).about("suffix");
        while let Some((before, after)) = rest.split_once('{') {
            text.push(before);
            let inner;
            (inner, rest) = match after.strip_prefix('{') {
                Some(after) => ("{", after),
                None => after.split_once('}').ok_or_else(|| mistake("`{` has no closing `}`"))?,
            };
            match inner.strip_prefix('#').map(|digits| (digits.parse::<u32>(), digits.len())) {
                Some((Ok(first), width)) if text.number.is_none() => {
                    text.number = Some((first.into(), width, String::new()));
                }
                Some(_) => return Err(mistake("a suffix can have one number, such as `{#001}`")),
                None if inner == "{" => text.push(inner),
                None => text.push(&start_of_run(binder, inner)?),
            }
        }
        text.push(rest);
        Ok(text)
    }
}

fn start_of_run(binder: &Binder, mask: &str) -> Result<String> {
    let time = TimestampMicrosecondArray::from(vec![binder.surroundings.now.timestamp_micros()]);
    let (field, mut text) = (Mask::new(mask).put_on(&Type::Timestamp.field("")), Vec::new());
    Column::new(&field, &time).map_err(|it| it.about("suffix"))?.write(0, &mut text);
    Ok(String::from_utf8_lossy(&text).into_owned())
}
