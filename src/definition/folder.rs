//! Finding the files in a folder.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// In order, and without those that are hidden. Blocks.
pub(crate) fn files_under(folder: &Path) -> impl Iterator<Item = Result<PathBuf>> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|it| it.depth() == 0 || !is_hidden(it.file_name()));
    let paths = entries.map(|entry| entry.map(|it| it.into_path()).map_err(Error::caused_by));
    paths.filter(|path| !path.as_ref().is_ok_and(|it| !it.is_file()))
}

pub(crate) fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// Whether the name is that of a file for `samovar test`.
pub(crate) fn holds_tests(path: &Path) -> bool {
    [".test.yaml", ".test.yml"].iter().any(|ending| path.to_string_lossy().ends_with(ending))
}
