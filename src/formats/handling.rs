//! Making, copying, moving and deleting whole files on this machine. Everything here blocks.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use chrono::{Local, NaiveDateTime};
use schemars::JsonSchema;
use serde::Deserialize;

use super::resolved;
use super::target::STAGED;
use crate::error::{Error, Result};
use crate::row::format::Cells;
use crate::row::{Mask, Type};

/// What happens if there is a file where one is to be put.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum IfExists {
    /// That is an error.
    #[default]
    Fail,
    /// It stays, and nothing is done.
    Skip,
    /// It is replaced.
    Overwrite,
    /// It stays, and the new file has the time in its name.
    Rename,
    /// It is added to. Only for writing a text or an archive.
    Append,
    /// It stays, and the other file is deleted. Only for moving.
    Discard,
}

impl IfExists {
    /// Refuses `append` and `discard`, unless it is the one that is `allowed`.
    pub(crate) fn check(self, allowed: Option<Self>) -> Result<()> {
        let name = match self {
            _ if allowed == Some(self) => return Ok(()),
            Self::Append => "append",
            Self::Discard => "discard",
            _ => return Ok(()),
        };
        Err(Error::invalid(format!("`if_exists` cannot be `{name}` here")).about("if_exists"))
    }

    /// Where a file that is meant for `path` goes, if anywhere.
    pub(crate) fn place(self, path: &Path) -> Result<Option<PathBuf>> {
        let is_taken = |path: &Path| path.symlink_metadata().is_ok();
        match self {
            _ if path.is_dir() => Err(Error::new(format!("{} is a folder", path.display()))),
            _ if !is_taken(path) => Ok(Some(path.into())),
            Self::Fail => Err(Error::new(format!("{} already exists", path.display()))),
            Self::Skip | Self::Discard => Ok(None),
            Self::Overwrite | Self::Append => Ok(Some(path.into())),
            Self::Rename => {
                let mut free = path.to_owned();
                while is_taken(&free) {
                    free = stamped(path, &stamp("_yyyyMMdd_HHmmssSSS", now())?);
                }
                Ok(Some(free))
            }
        }
    }
}

/// The time on this machine's clock.
pub(crate) fn now() -> NaiveDateTime {
    Local::now().naive_local()
}

/// `time` as a mask spells it. An empty mask gives nothing.
pub(crate) fn stamp(mask: &str, time: NaiveDateTime) -> Result<String> {
    let mut text = Vec::new();
    if !mask.is_empty()
        && let Some(mask) = Mask::new(mask).compile(Type::Timestamp)?
    {
        mask.write(&Cells::Timestamp(&[time.and_utc().timestamp_micros()]), 0, &mut text);
    }
    Ok(String::from_utf8_lossy(&text).into_owned())
}

/// With `stamp` before the extension.
pub(crate) fn stamped(path: &Path, stamp: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(stamp);
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}

pub(crate) fn failure<E: Into<io::Error>>(action: &str, path: &Path) -> impl Fn(E) -> Error {
    move |why| Error::io(action, path.display(), why.into())
}

pub(crate) fn missing(path: &Path) -> Error {
    Error::new(format!("{} does not exist", path.display()))
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes a folder and those above it, unless it `must_exist`.
pub(crate) fn provide_folder(path: &Path, must_exist: bool) -> Result<()> {
    match must_exist && !path.exists() {
        true => Err(missing(path).prefixed("a folder is needed")),
        false => fs::create_dir_all(path).map_err(failure("create", path)),
    }
}

/// The file appears when it is complete, with the permissions of any that it replaces. A link at
/// `path` is replaced, not followed.
pub(crate) fn write_whole(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let failed = failure::<io::Error>("write", path);
    let create = |path: &Path| File::options().write(true).create_new(true).open(path);
    let old = path.symlink_metadata().ok().filter(|it| !it.is_symlink());
    if old.as_ref().is_some_and(|it| !it.is_file()) {
        return Err(Error::new(format!("{} is not a plain file", path.display())));
    }
    let draft = tempfile::Builder::new().prefix(STAGED).make_in(folder_of(path), create);
    let mut draft = draft.map_err(&failed)?;
    if let Some(old) = old {
        draft.as_file().set_permissions(old.permissions()).map_err(&failed)?;
    }
    write(draft.as_file_mut())?;
    draft.as_file().sync_all().map_err(&failed)?;
    draft.persist(path).map(drop).map_err(|it| failed(it.error))
}

/// Deletes a file, or a link itself.
pub(crate) fn delete(path: &Path) -> Result<()> {
    fs::remove_file(path).map_err(failure("delete", path))
}

/// Copies or moves files.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub moves: bool,
    pub if_exists: IfExists,
}

impl Transfer {
    pub fn check(self) -> Result<()> {
        self.if_exists.check(self.moves.then_some(IfExists::Discard))
    }

    /// Returns where the file has gone, if anywhere. The folder of `to` exists.
    pub fn apply(self, from: &Path, to: &Path) -> Result<Option<PathBuf>> {
        let Some(place) = self.if_exists.place(to)? else {
            if self.if_exists == IfExists::Discard && !is_same(from, to)? {
                delete(from)?;
            }
            return Ok(None);
        };
        if is_same(from, &place)? {
            return Ok(Some(place));
        }
        match self.moves.then(|| fs::rename(from, &place)) {
            None => self.copy(from, &place)?,
            Some(Err(why)) if why.kind() == ErrorKind::CrossesDevices => {
                self.copy(from, &place)?;
                delete(from)?;
            }
            Some(moved) => moved.map_err(failure("move", from))?,
        }
        Ok(Some(place))
    }

    fn copy(self, from: &Path, to: &Path) -> Result<()> {
        let mut source = File::open(from).map_err(failure("read", from))?;
        let mut copy = |file: &mut File| -> io::Result<()> {
            let metadata = source.metadata()?;
            file.set_permissions(metadata.permissions())?;
            io::copy(&mut source, file)?;
            if self.moves { file.set_modified(metadata.modified()?) } else { Ok(()) }
        };
        write_whole(to, |file| copy(file).map_err(failure("copy", from)))
    }
}

fn is_same(a: &Path, b: &Path) -> Result<bool> {
    let real = |path: &Path| resolved(path).map_err(failure("read", path));
    Ok(real(a)? == real(b)?)
}
