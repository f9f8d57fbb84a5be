//! A file that appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::STANDARD_STREAM;
use crate::error::{Error, Result};

/// Where a step writes. Dropping it before [`Self::commit`] leaves the path as it was. Its methods
/// block.
pub(crate) struct Destination {
    name: String,
    sink: Sink,
}

enum Sink {
    /// A hidden file beside `path`.
    Staged { file: NamedTempFile, path: PathBuf, replaces: bool },
    /// Standard output, a pipe or a device, from which nothing can be taken back.
    Direct(Box<dyn Write + Send>),
}

impl Destination {
    pub fn create(path: &str) -> Result<Self> {
        if path == STANDARD_STREAM {
            return Ok(Self {
                name: "standard output".into(),
                sink: Sink::Direct(Box::new(io::stdout())),
            });
        }
        let sink = Sink::create(Path::new(path)).map_err(|why| Error::io("write", path, why))?;
        Ok(Self { name: path.to_owned(), sink })
    }

    /// What two steps must not both write; `None` for a device that takes any number of writers.
    pub fn identity(path: &str) -> Option<PathBuf> {
        let is_device = path != STANDARD_STREAM && fs::metadata(path).is_ok_and(|it| !it.is_file());
        fs::canonicalize(path).or_else(|_| std::path::absolute(path)).ok().filter(|_| !is_device)
    }

    /// Whether a write always comes back soon, which that to a pipe may not.
    pub fn is_regular(&self) -> bool {
        matches!(self.sink, Sink::Staged { .. })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = match &mut self.sink {
            Sink::Staged { file, .. } => file.as_file_mut().write_all(bytes),
            Sink::Direct(stream) => stream.write_all(bytes).and_then(|()| stream.flush()),
        };
        written.map_err(|why| Error::io("write", &self.name, why))
    }

    /// Does all that could fail, short of the rename. A file that will replace another is synced,
    /// so that a power cut cannot leave neither.
    pub fn prepare(&mut self) -> Result<()> {
        match &self.sink {
            Sink::Staged { file, replaces: true, .. } => {
                file.as_file().sync_data().map_err(|why| Error::io("write", &self.name, why))
            }
            _ => Ok(()),
        }
    }

    pub fn commit(self) -> Result<()> {
        if let Sink::Staged { file, path, .. } = self.sink {
            file.persist(path).map_err(|why| Error::io("replace", &self.name, why.error))?;
        }
        Ok(())
    }
}

impl Sink {
    fn create(path: &Path) -> io::Result<Self> {
        let old = fs::metadata(path).ok();
        if old.is_some() {
            // This refuses a folder or a read-only file, which a rename would not do until the end.
            let file = File::options().append(true).open(path)?;
            // What the shell has opened may be a file, but is not ours to replace.
            let is_inherited =
                ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|it| path.starts_with(it));
            if is_inherited || !file.metadata()?.is_file() {
                return Ok(Self::Direct(Box::new(file)));
            }
        }
        // Through a symbolic link, the file is replaced and the link stays.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        fs::create_dir_all(folder)?;
        let open = |path: &Path| File::options().write(true).create_new(true).open(path);
        let file =
            tempfile::Builder::new().prefix(".samovar-").suffix(".tmp").make_in(folder, open)?;
        if let Some(old) = &old {
            file.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self::Staged { file, path, replaces: old.is_some() })
    }
}
