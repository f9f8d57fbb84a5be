//! Which files an entry works on.

use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::formats::handling::missing;
use crate::formats::{self, Listed, Listing};
use crate::job::{Context, FileKind};
use crate::row::types;
use crate::step::{Launch, expand};
use crate::text::Pattern;

options! {
    /// The fields of the result rows that hold an entry's options, each by its name or by its
    /// position from 1. Where a pattern is null, the entry's own holds.
    ///
    /// ```
    /// use samovar::job::entries::{CopyFiles, RowFields};
    ///
    /// let deliver = CopyFiles::default().for_rows(RowFields::new("report").to("folder"));
    /// ```
    RowFields {
        /// The field for `pattern`.
        pattern: String,
        /// The field for `exclude`.
        exclude: String,
        /// The field for `recursive`.
        recursive: String,
        /// The field for `to`.
        to: String,
    }
}

/// The options that choose files, as they are written.
#[derive(Clone, Copy)]
pub(super) struct Choice<'a> {
    pub path: &'a str,
    pub pattern: &'a str,
    pub exclude: &'a str,
    pub is_whole_path: bool,
    pub is_recursive: bool,
    pub rows: Option<&'a RowFields>,
    pub takes_files: bool,
    /// Where they go, for an entry that puts them somewhere.
    pub to: Option<&'a str>,
    /// Whether the files will be gone from where they are. Then no link to a folder is followed.
    pub deletes: bool,
}

/// One file or folder, and what to take from it.
#[derive(Clone, Default)]
pub(super) struct Pick {
    pub path: PathBuf,
    pub to: PathBuf,
    pattern: String,
    exclude: String,
    is_whole_path: bool,
    is_recursive: bool,
    deletes: bool,
}

/// A pair of patterns, each of which may be empty.
pub(super) struct Filter([Option<Pattern>; 2]);

/// What work on a blocking thread has of its entry.
pub(super) struct Progress {
    cancel: CancellationToken,
    /// For the result.
    pub files: Vec<PathBuf>,
}

impl RowFields {
    pub(super) fn has_pattern(&self) -> bool {
        !self.pattern.is_empty() || !self.exclude.is_empty()
    }
}

impl Choice<'_> {
    pub fn check(self, context: &Context) -> Result<()> {
        let has_path = !self.path.is_empty();
        if [has_path, self.rows.is_some(), self.takes_files].iter().filter(|it| **it).count() != 1 {
            return Err(Error::invalid("it needs one of `path`, `for_rows` and `for_files`"));
        }
        self.common(context)?.filter().map(drop)
    }

    pub async fn picks(self, context: &Context) -> Result<Vec<Pick>> {
        self.check(context)?;
        let common = self.common(context)?;
        if let Some(fields) = self.rows {
            let rows = context.results.rows.texts().await?;
            let picks = rows.iter().map(|row| common.of_row(row, fields, context));
            return picks.filter_map(Result::transpose).collect();
        }
        if !self.takes_files {
            return Ok(vec![common]);
        }
        let (filter, mut picks) = (common.filter()?, Vec::new());
        for file in context.results.files.list() {
            if common.passes(&filter, &file.path)? {
                picks.push(Pick { path: file.path, ..common.clone() });
            }
        }
        Ok(picks)
    }

    /// All that no row and no file of the result says.
    fn common(self, context: &Context) -> Result<Pick> {
        let local = |text: Option<&str>| text.map(|it| local_path(it, context)).transpose();
        let to = self.to.filter(|_| self.rows.is_none_or(|it| it.to.is_empty()));
        if to == Some("") {
            return Err(Error::invalid("it needs `to`"));
        }
        Ok(Pick {
            path: local(Some(self.path).filter(|it| !it.is_empty()))?.unwrap_or_default(),
            to: local(to)?.unwrap_or_default(),
            pattern: context.expand(self.pattern)?,
            exclude: context.expand(self.exclude)?,
            is_whole_path: self.is_whole_path,
            is_recursive: self.is_recursive,
            deletes: self.deletes,
        })
    }
}

impl Pick {
    pub fn has_pattern(&self) -> bool {
        !self.pattern.is_empty() || !self.exclude.is_empty()
    }

    /// What its path names, which must exist.
    pub fn root(&self) -> Result<Listed> {
        Listed::at(&self.path)?.ok_or_else(|| missing(&self.path))
    }

    /// The file that is its [root](Self::root), or those that it picks in that folder.
    pub fn files(&self) -> Result<Vec<Listed>> {
        let root = self.root()?;
        if !root.metadata.is_dir() {
            return Ok(vec![root]);
        }
        let (filter, mut files) = (self.filter()?, Vec::new());
        for file in self.list(formats::ListKind::Files)? {
            if file.metadata.is_file() && self.passes(&filter, &file.path)? {
                files.push(file);
            }
        }
        Ok(files)
    }

    /// All of this kind in its folder, whatever the patterns say.
    pub fn list(&self, kind: formats::ListKind) -> Result<Vec<Listed>> {
        let listing = Listing { kind, is_recursive: self.is_recursive, has_hidden: true };
        listing.walk(&self.path, !self.deletes, |_| Ok(true))
    }

    fn filter(&self) -> Result<Filter> {
        Filter::new(&self.pattern, &self.exclude)
    }

    fn passes(&self, filter: &Filter, path: &Path) -> Result<bool> {
        let name = path.file_name().filter(|_| !self.is_whole_path);
        filter.passes(&name.unwrap_or(path.as_os_str()).to_string_lossy())
    }

    /// A row without a path names nothing, which is an error if files are to be deleted.
    fn of_row(
        &self,
        row: &[Option<String>],
        fields: &RowFields,
        context: &Context,
    ) -> Result<Option<Self>> {
        let is_kettles = context.execution.job.is_lenient;
        let text = |field: &str| -> Result<Option<String>> {
            let position = match (field.parse::<usize>(), context.results.rows.schema()) {
                (Ok(number @ 1..), _) => number - 1,
                (_, Some(schema)) if !field.is_empty() => types::position(&schema, field)?,
                _ => return Ok(None),
            };
            let text = row.get(position).cloned().flatten().filter(|it| !it.trim().is_empty());
            // Kettle replaces variables in these values. The environment stays out of their reach.
            let variable = |name: &str| {
                let unset = || Error::new(format!("the variable `{name}` has no value"));
                context.variable(name).ok_or_else(unset)
            };
            text.map(|it| if is_kettles { expand(&it, &variable) } else { Ok(it) }).transpose()
        };
        let path = |field: &str| -> Result<PathBuf> {
            match text(field)?.filter(|it| !it.trim().is_empty()) {
                None => Err(Error::new(format!("a result row has no path in the field {field}"))),
                Some(it) if is_kettles => context.execution.library.local_path(&it),
                Some(it) => Ok(it.into()),
            }
        };
        if !self.deletes && text(&fields.path)?.is_none() {
            return Ok(None);
        }
        let is_yes = |it: String| ["y", "true"].contains(&&*it.to_lowercase());
        Ok(Some(Self {
            path: path(&fields.path)?,
            to: if fields.to.is_empty() { self.to.clone() } else { path(&fields.to)? },
            pattern: text(&fields.pattern)?.unwrap_or_else(|| self.pattern.clone()),
            exclude: text(&fields.exclude)?.unwrap_or_else(|| self.exclude.clone()),
            is_recursive: text(&fields.recursive)?.map_or(self.is_recursive, is_yes),
            ..*self
        }))
    }
}

impl Filter {
    pub fn new(pattern: &str, exclude: &str) -> Result<Self> {
        let compiled = |it: &str| (!it.is_empty()).then(|| Pattern::whole(it)).transpose();
        Ok(Self([compiled(pattern)?, compiled(exclude)?]))
    }

    pub fn passes(&self, name: &str) -> Result<bool> {
        let matches = |at: usize| self.0[at].as_ref().map(|it| it.is_match(name)).transpose();
        Ok(matches(0)? != Some(false) && matches(1)? != Some(true))
    }
}

impl Progress {
    /// Fails if the entry has been cancelled.
    pub fn go_on(&self) -> Result<()> {
        if self.cancel.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }
}

/// Like [`Context::path`], but refuses a URL, which would be taken for a folder's name.
pub(super) fn local_path(text: &str, context: &Context) -> Result<PathBuf> {
    let path = context.path(text)?;
    match path.to_string_lossy().split_once("://") {
        Some((scheme, _)) if !scheme.contains('/') => {
            Err(Error::invalid(format!("this entry does not support `{scheme}://` paths")))
        }
        _ => Ok(path.clone()),
    }
}

/// Does `work` on a blocking thread. If it `adds`, the files that it notes go into the result, even
/// if it then fails.
pub(super) async fn perform<T: Send + 'static>(
    context: &mut Context,
    adds: bool,
    work: impl FnOnce(&mut Progress) -> Result<T> + Send + 'static,
) -> Result<T> {
    let mut progress = Progress { cancel: context.cancellation_token(), files: Vec::new() };
    let (outcome, files) =
        context.spawn_blocking(move || Ok((work(&mut progress), progress.files))).await?;
    if adds {
        files.iter().for_each(|file| context.add_file(file, FileKind::General));
    }
    outcome
}
