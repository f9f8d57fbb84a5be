//! The files and folders in a folder on this machine. Everything here blocks.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use walkdir::WalkDir;

use super::target::STAGED;
use crate::error::{Error, Result};

/// What a listing gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ListKind {
    /// Whatever is not a folder.
    #[default]
    Files,
    /// Folders.
    Folders,
    /// Both.
    All,
}

/// How to look into a folder. Symbolic links are followed, and broken ones passed over.
#[derive(Clone, Copy, Default)]
pub(crate) struct Listing {
    pub kind: ListKind,
    pub is_recursive: bool,
    /// Whether names that start with a dot count. What a writer has yet to commit never does.
    pub has_hidden: bool,
}

/// A file or a folder that exists.
pub(crate) struct Listed {
    /// Absolute, without `.` and `..`.
    pub path: PathBuf,
    pub metadata: Metadata,
}

impl Listed {
    /// `None` if there is nothing at `path`.
    pub fn at(path: &Path) -> Result<Option<Self>> {
        let found = absolute(path).and_then(|path| Ok(Self { metadata: path.metadata()?, path }));
        match found {
            Err(why) if is_missing(&why) => Ok(None),
            found => found.map(Some).map_err(|why| Error::io("read", path.display(), why)),
        }
    }
}

impl Listing {
    /// What `folder` holds and `picks` by its name, in the order of the paths as text. All folders
    /// are looked into, whether they are picked or not.
    pub fn of(self, folder: &Path, picks: impl Fn(&str) -> Result<bool>) -> Result<Vec<Listed>> {
        self.walk(folder, true, picks)
    }

    /// Like [`of`](Self::of). Unless it `follows` links, one in `folder` counts as a file.
    pub fn walk(
        self,
        folder: &Path,
        follows: bool,
        picks: impl Fn(&str) -> Result<bool>,
    ) -> Result<Vec<Listed>> {
        let failure = |why| Error::io("read", folder.display(), why);
        let walk =
            WalkDir::new(absolute(folder).map_err(failure)?).min_depth(1).follow_links(follows);
        let walk = if self.is_recursive { walk } else { walk.max_depth(1) };
        let hidden = if self.has_hidden { STAGED } else { "." };
        let is_shown =
            |it: &walkdir::DirEntry| !it.file_name().to_string_lossy().starts_with(hidden);
        let mut found = Vec::new();
        for entry in walk.into_iter().filter_entry(is_shown) {
            let entry = match entry {
                Ok(entry) => entry,
                // A link that leads back up, or to nothing.
                Err(why) if why.io_error().is_none_or(is_missing) => continue,
                Err(why) => return Err(failure(why.into())),
            };
            let is_wanted = match self.kind {
                ListKind::All => true,
                kind => entry.file_type().is_dir() == (kind == ListKind::Folders),
            };
            if is_wanted && picks(&entry.file_name().to_string_lossy())? {
                found.extend(Listed::at(entry.path())?);
            }
        }
        found.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        Ok(found)
    }
}

fn is_missing(why: &io::Error) -> bool {
    matches!(why.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// By its spelling alone, so that links keep their names.
fn absolute(path: &Path) -> io::Result<PathBuf> {
    let mut absolute = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        match component {
            Component::ParentDir => _ = absolute.pop(),
            other => absolute.push(other),
        }
    }
    Ok(absolute)
}
