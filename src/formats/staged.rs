//! A file that is written under a hidden name, and appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::error::{Error, Result};

/// How many of its last bytes a file is known by. Stored marks depend on it.
const TAIL: usize = 1024;

/// How far a file had been written at a checkpoint.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Mark {
    /// The hidden name.
    pub staged: String,
    /// For a part, its path within the folder.
    pub part: Option<String>,
    pub length: u64,
    tail_hash: u64,
}

/// Dropping it removes the file, unless a checkpoint may need it. Its methods block.
pub(crate) struct StagedFile {
    path: PathBuf,
    target: PathBuf,
    pub(super) mark: Mark,
    handle: Option<File>,
    tail: Vec<u8>,
    /// Its length at the last snapshot, if it has been in one.
    saved_length: Option<u64>,
    is_published: bool,
}

impl StagedFile {
    /// Makes the empty file `staged` in `folder`.
    pub(super) fn create(
        folder: &Path,
        staged: String,
        part: Option<String>,
        target: PathBuf,
    ) -> io::Result<Self> {
        let path = folder.join(&staged);
        let handle = Some(File::options().append(true).create_new(true).open(&path)?);
        let mark = Mark { staged, part, length: 0, tail_hash: XxHash3_64::oneshot(&[]) };
        let tail = Vec::new();
        Ok(Self { path, target, mark, handle, tail, saved_length: None, is_published: false })
    }

    /// Checks the file, and leaves it to `tidying` to cut it back to its mark. One that `is_closed`
    /// may be at its `target` already.
    pub(super) fn resume(
        folder: &Path,
        mark: Mark,
        target: PathBuf,
        is_closed: bool,
        tidying: &mut Tidying,
    ) -> Result<Self> {
        let path = folder.join(&mark.staged);
        let is_at_target = || -> io::Result<bool> {
            let mut file = File::open(&target)?;
            Ok(file.metadata()?.len() == mark.length && mark.read_tail(&mut file).is_ok())
        };
        let check = |mut file: File| {
            if file.metadata()?.len() > mark.length {
                tidying.cuts.push((path.clone(), mark.length));
            }
            mark.read_tail(&mut file)
        };
        let tail = match File::options().read(true).write(true).open(&path).and_then(check) {
            Ok(tail) => Ok(Some(tail)),
            Err(why) if why.kind() != io::ErrorKind::NotFound => Err(why),
            Err(_) if is_closed && is_at_target().unwrap_or(false) => Ok(None),
            Err(_) => Err(io::Error::other("it is missing")),
        };
        let tail = tail.map_err(|why| {
            let name = format!("{}, which holds the rows of {}", path.display(), target.display());
            Error::io("resume", name, why)
                .help("put the file back as it was, or start over with `--fresh`")
        })?;
        let (is_published, saved_length) = (tail.is_none(), Some(mark.length));
        let tail = tail.unwrap_or_default();
        Ok(Self { path, target, mark, handle: None, tail, saved_length, is_published })
    }

    pub(super) fn handle(&mut self) -> io::Result<&mut File> {
        let handle = match self.handle.take() {
            Some(handle) => handle,
            None => File::options().append(true).open(&self.path)?,
        };
        Ok(self.handle.insert(handle))
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.handle()?.write_all(bytes)?;
        self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
        self.mark.length += bytes.len() as u64;
        self.mark.tail_hash = XxHash3_64::oneshot(&self.tail);
        Ok(())
    }

    /// Gives the file descriptor back until the next write.
    pub(super) fn release(&mut self) {
        self.handle = None;
    }

    /// Frees all that only writing needs.
    pub(super) fn closed(mut self) -> Self {
        (self.handle, self.tail) = (None, Vec::new());
        self
    }

    /// Its mark, for a checkpoint. From now on the file outlives a failure. It does not block.
    pub(super) fn save(&mut self, unsynced: &mut Unsynced) -> Mark {
        let before = self.saved_length.replace(self.mark.length);
        if before != self.saved_length {
            unsynced.files.push(self.path.clone());
        }
        if before.is_none() {
            unsynced.folder = self.path.parent().map(Path::to_owned);
        }
        self.mark.clone()
    }

    /// Renames files into place. With `is_durable`, a power cut cannot undo that.
    pub fn publish(files: Vec<Self>, is_durable: bool) -> Result<()> {
        let mut folders = std::collections::BTreeSet::new();
        for mut file in files {
            let action = if file.mark.part.is_some() { "write" } else { "replace" };
            file.rename(is_durable).map_err(|why| Error::io(action, file.target.display(), why))?;
            folders.extend([&file.path, &file.target].map(|it| it.with_file_name("")));
        }
        folders.iter().filter(|_| is_durable).try_for_each(|folder| {
            sync_folder(folder).map_err(|why| Error::io("write", folder.display(), why))
        })
    }

    fn rename(&mut self, is_durable: bool) -> io::Result<()> {
        if self.is_published {
            return Ok(());
        }
        if self.mark.part.is_some() {
            make_folder(&self.target.with_file_name(""), is_durable)?;
            if self.target.try_exists()? {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
        }
        fs::rename(&self.path, &self.target)?;
        self.is_published = true;
        Ok(())
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        self.release();
        if !self.is_published && self.saved_length.is_none() {
            _ = fs::remove_file(&self.path);
        }
    }
}

impl Mark {
    /// The bytes before the mark, if they are those that were written.
    fn read_tail(&self, file: &mut File) -> io::Result<Vec<u8>> {
        let (has, had) = (file.metadata()?.len(), self.length);
        if has < had {
            let why = format!("it is shorter than at the checkpoint: {has} bytes, not {had}");
            return Err(io::Error::other(why));
        }
        let mut tail = vec![0; had.min(TAIL as u64) as usize];
        file.seek(SeekFrom::Start(had - tail.len() as u64))?;
        file.read_exact(&mut tail)?;
        if XxHash3_64::oneshot(&tail) != self.tail_hash {
            return Err(io::Error::other("it has changed since the checkpoint"));
        }
        Ok(tail)
    }
}

/// What earlier starts wrote and this one does not want. Other checkpoints may need it, so it stays
/// until no step can refuse the run any more.
#[derive(Default)]
pub(crate) struct Tidying {
    /// Files, and the lengths to cut them to.
    cuts: Vec<(PathBuf, u64)>,
    pub(super) leftovers: Vec<PathBuf>,
}

impl Tidying {
    pub fn is_empty(&self) -> bool {
        self.cuts.is_empty() && self.leftovers.is_empty()
    }

    /// Blocks.
    pub fn apply(self) -> Result<()> {
        for (path, length) in &self.cuts {
            let cut = |file: File| file.set_len(*length).and_then(|()| file.sync_data());
            let done = File::options().write(true).open(path).and_then(cut);
            done.map_err(|why| Error::io("write", path.display(), why))?;
        }
        self.leftovers.iter().try_for_each(|path| {
            fs::remove_file(path).map_err(|why| Error::io("remove", path.display(), why))
        })
    }
}

/// What must reach the disk before a checkpoint counts.
#[derive(Default)]
pub(crate) struct Unsynced {
    files: Vec<PathBuf>,
    /// The folder, if it has new files.
    folder: Option<PathBuf>,
}

impl Unsynced {
    pub fn sync(self) -> Result<()> {
        for path in &self.files {
            let synced = File::options().append(true).open(path).and_then(|it| it.sync_data());
            synced.map_err(|why| Error::io("write", path.display(), why))?;
        }
        self.folder.map_or(Ok(()), |folder| {
            sync_folder(&folder).map_err(|why| Error::io("write", folder.display(), why))
        })
    }
}

/// Makes a folder and those above it. With `is_durable`, a power cut cannot undo that.
pub(super) fn make_folder(folder: &Path, is_durable: bool) -> io::Result<()> {
    let missing = folder.ancestors().take_while(|it| is_durable && !it.exists()).count();
    fs::create_dir_all(folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    // Windows cannot open a folder as a file.
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}
