//! A file that is written under a hidden name, and appears whole or not at all.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::Compression;
use super::outlet::{Outlet, Place};
use super::s3::SavedUpload;
use super::stamp::Stamp;
use crate::error::{Error, Result};
use crate::sync::discard;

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
    /// For a file in a bucket.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upload: Option<SavedUpload>,
}

/// The folder in which one step's files are staged.
pub(super) struct Folder {
    /// The absolute path of the single file, or of the folder of parts.
    path: PathBuf,
    folder: PathBuf,
    /// Those of the file that the single file will replace.
    permissions: Option<Permissions>,
    appends: bool,
}

struct StagedFile {
    path: PathBuf,
    target: PathBuf,
    mark: Mark,
    handle: Option<File>,
    tail: Vec<u8>,
    /// Its length at the last snapshot, if it has been in one.
    saved_length: Option<u64>,
    replaces: bool,
    /// Whether it is to be added to the end of its target.
    appends: bool,
    /// The plain length of its header, and how it is compressed.
    header: Option<(u64, Option<Compression>)>,
    is_published: bool,
}

impl Folder {
    pub fn of_file(path: &Path, is_durable: bool, appends: bool) -> io::Result<Self> {
        // This refuses a folder or a read-only file.
        let old = path.exists().then(|| File::options().append(true).open(path)?.metadata());
        let permissions = old.transpose()?.map(|it| it.permissions());
        // Through a symbolic link, the file is replaced and the link stays.
        let path = resolved(path)?;
        let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?.to_owned();
        make_folder(&folder, is_durable)?;
        Ok(Self { path, folder, permissions, appends })
    }

    pub fn of_parts(path: &Path, is_durable: bool) -> io::Result<Self> {
        let path = resolved(path)?;
        make_folder(&path, is_durable)?;
        Ok(Self { folder: path.clone(), path, permissions: None, appends: false })
    }

    fn file(&self, mark: Mark) -> StagedFile {
        StagedFile {
            path: self.folder.join(&mark.staged),
            target: mark.part.as_ref().map_or_else(|| self.path.clone(), |it| self.path.join(it)),
            mark,
            handle: None,
            tail: Vec::new(),
            saved_length: None,
            replaces: self.permissions.is_some() && !self.appends,
            appends: self.appends,
            header: None,
            is_published: false,
        }
    }
}

impl Place for Folder {
    fn create(&mut self, staged: String, part: Option<String>) -> io::Result<Box<dyn Outlet>> {
        let handle = File::options().append(true).create_new(true).open(self.folder.join(&staged));
        let handle = handle.map_err(|why| unmade(&self.folder, why))?;
        let mut file = self.file(Mark::new(staged, part));
        let handle = file.handle.insert(handle);
        self.permissions.clone().map_or(Ok(()), |it| handle.set_permissions(it))?;
        Ok(Box::new(file))
    }

    /// A checkpoint can hold on to it.
    fn create_scratch(
        &mut self,
        staged: String,
        part: Option<String>,
    ) -> io::Result<Box<dyn Outlet>> {
        self.create(staged, part)
    }

    /// Leaves it to `tidying` to cut the file back to its mark.
    fn resume(
        &self,
        mark: Mark,
        is_closed: bool,
        tidying: &mut Tidying,
    ) -> Result<Box<dyn Outlet>> {
        let mut file = self.file(mark);
        file.saved_length = Some(file.mark.length);
        let StagedFile { path, target, mark, .. } = &file;
        let is_at_target = || -> io::Result<bool> {
            let mut file = File::open(target)?;
            Ok(file.metadata()?.len() == mark.length && mark.read_tail(&mut file).is_ok())
        };
        let check = |mut file: File| {
            if file.metadata()?.len() > mark.length {
                tidying.cuts.push((path.clone(), mark.length));
            }
            mark.read_tail(&mut file)
        };
        let tail = match File::options().read(true).write(true).open(path).and_then(check) {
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
        (file.is_published, file.tail) = (tail.is_none(), tail.unwrap_or_default());
        Ok(Box::new(file))
    }

    fn staged(&self, is_picked: &dyn Fn(&str) -> bool) -> io::Result<Vec<PathBuf>> {
        let mut picked = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            if entry.file_name().to_str().is_some_and(is_picked) {
                picked.push(entry.path());
            }
        }
        Ok(picked)
    }
}

impl Outlet for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.handle()?.write_all(bytes)?;
        self.mark.pass(bytes, &mut self.tail);
        Ok(())
    }

    fn length(&self) -> u64 {
        self.mark.length
    }

    fn set_header(&mut self, length: usize, compression: Option<Compression>) {
        self.header = Some((length as u64, compression));
    }

    fn release(&mut self) {
        self.handle = None;
    }

    /// A file that will replace another is synced, so that a power cut cannot leave neither.
    fn close(&mut self) -> io::Result<()> {
        // At the commit, other files would have appeared by the time that this was found.
        fs::metadata(&self.path).map_err(|why| unopened(&self.path, why))?;
        if self.replaces {
            self.handle()?.sync_data()?;
        }
        (self.handle, self.tail) = (None, Vec::new());
        Ok(())
    }

    fn save(&mut self, unsynced: &mut Unsynced) -> Option<Mark> {
        let before = self.saved_length.replace(self.mark.length);
        if before != self.saved_length {
            unsynced.files.push(self.path.clone());
        }
        if before.is_none() {
            unsynced.folder = self.path.parent().map(Path::to_owned);
        }
        Some(self.mark.clone())
    }

    fn publish(&mut self, is_durable: bool, folders: &mut BTreeSet<PathBuf>) -> Result<()> {
        let action = if self.mark.part.is_some() { "write" } else { "replace" };
        folders.extend([&self.path, &self.target].map(|it| it.with_file_name("")));
        self.rename(is_durable).map_err(|why| Error::io(action, self.target.display(), why))
    }

    /// A run may yet resume from a file that a checkpoint has, so a copy of that appears.
    fn publish_early(&mut self) -> Result<()> {
        let published = match self.saved_length {
            Some(_) if !self.is_published => self.publish_copy(),
            _ => self.rename(false),
        };
        published.map_err(|why| Error::io("write", self.target.display(), why))
    }

    fn reread(&mut self) -> io::Result<File> {
        self.release();
        File::open(&self.path).map_err(|why| unopened(&self.path, why))
    }

    fn forget(&mut self) {
        self.saved_length = None;
    }
}

impl StagedFile {
    fn handle(&mut self) -> io::Result<&mut File> {
        let handle = match self.handle.take() {
            Some(handle) => handle,
            None => reopen(&self.path)?,
        };
        Ok(self.handle.insert(handle))
    }

    fn rename(&mut self, is_durable: bool) -> io::Result<()> {
        if self.is_published {
            return Ok(());
        }
        if self.appends {
            return self.add_to_target();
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

    fn publish_copy(&self) -> io::Result<()> {
        let copy = self.path.with_extension("copy");
        let published = fs::copy(&self.path, &copy)
            .and_then(|_| reopen(&copy)?.sync_data())
            .and_then(|()| fs::rename(&copy, &self.target));
        published.inspect_err(|_| _ = fs::remove_file(&copy))?;
        sync_folder(&self.target.with_file_name(""))
    }

    /// The lock keeps the rows of several writers apart, and lets a failed write be taken back.
    fn add_to_target(&self) -> io::Result<()> {
        let mut target = File::options().append(true).create(true).open(&self.target)?;
        target.lock()?;
        let length = target.metadata()?.len();
        let mut staged = File::open(&self.path)?;
        // Another writer may have come first since this one found the file empty.
        let copied = match self.header.filter(|_| length > 0) {
            Some((header, None)) => {
                staged.seek(SeekFrom::Start(header))?;
                let line_end = match last_line_end(&self.target)? {
                    Some(_) => None,
                    None => last_line_end(&self.path)?,
                };
                io::copy(&mut line_end.unwrap_or_default().chain(staged), &mut target)
            }
            Some((header @ 1.., Some(compression))) => {
                io::copy(&mut compression.without_start(staged, header)?, &mut target)
            }
            _ => io::copy(&mut staged, &mut target),
        };
        copied.map(drop).inspect_err(|_| _ = target.set_len(length))
    }
}

/// What ends the last line of a file, whether or not it is UTF-16.
fn last_line_end(path: &Path) -> io::Result<Option<&'static [u8]>> {
    const ENDS: [&[u8]; 6] = [b"\r\0\n\0", b"\0\r\0\n", b"\n\0", b"\0\n", b"\r\n", b"\n"];
    let (mut file, mut last) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(4)))?;
    file.read_to_end(&mut last)?;
    Ok(ENDS.into_iter().find(|end| last.ends_with(end)))
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        self.release();
        if !self.is_published && self.saved_length.is_none() {
            // Its name goes now, and its space when it is closed.
            let open = File::open(&self.path);
            _ = fs::remove_file(&self.path);
            discard(open, self.mark.length as usize);
        }
    }
}

impl Mark {
    pub fn new(staged: String, part: Option<String>) -> Self {
        Self { staged, part, length: 0, tail_hash: XxHash3_64::oneshot(&[]), upload: None }
    }

    /// Moves it past `bytes`. `tail` is kept as the last bytes of the file.
    fn pass(&mut self, bytes: &[u8], tail: &mut Vec<u8>) {
        tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL)..]);
        tail.drain(..tail.len().saturating_sub(TAIL));
        self.length += bytes.len() as u64;
        self.tail_hash = XxHash3_64::oneshot(tail);
    }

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

/// A file without a name in the system's temporary folder.
pub(super) fn scratch_file() -> io::Result<File> {
    tempfile::tempfile().map_err(|why| unmade(&std::env::temp_dir(), why))
}

/// Names the folder if that is at fault, since the user has named only the output.
fn unmade(folder: &Path, why: io::Error) -> io::Error {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied, ReadOnlyFilesystem};
    match why.kind() {
        kind @ (NotADirectory | NotFound | PermissionDenied | ReadOnlyFilesystem) => {
            io::Error::new(kind, format!("cannot make a file in {}: {why}", folder.display()))
        }
        _ => why,
    }
}

fn reopen(staged: &Path) -> io::Result<File> {
    File::options().append(true).open(staged).map_err(|why| unopened(staged, why))
}

fn unopened(staged: &Path, why: io::Error) -> io::Error {
    match why.kind() {
        kind @ io::ErrorKind::NotFound => {
            io::Error::new(kind, format!("{}, which held its rows, is gone", staged.display()))
        }
        _ => why,
    }
}

/// Makes a folder and those above it. With `is_durable`, a power cut cannot undo that.
fn make_folder(folder: &Path, is_durable: bool) -> io::Result<()> {
    let missing = folder.ancestors().take_while(|it| is_durable && !it.exists()).count();
    fs::create_dir_all(folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

pub(super) fn sync_folder(folder: &Path) -> io::Result<()> {
    // Windows cannot open a folder as a file.
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// An absolute path that is the same before and after its last components are made.
pub(crate) fn resolved(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let known = path.ancestors().find_map(|above| {
        let mut known = fs::canonicalize(above).ok()?;
        known.extend(path.strip_prefix(above).ok()?);
        Some(known)
    });
    Ok(known.unwrap_or(path))
}

/// Whether letter case makes no difference at an absolute path. It writes nothing, and so asks for
/// the nearest folder above in another spelling.
pub(super) fn ignores_case(path: &Path) -> bool {
    let identity = |path: &Path| Some(Stamp::of_file(&path.metadata().ok()?).identity);
    let answer = path.ancestors().skip(1).find_map(|folder| {
        let name = folder.file_name()?.to_str()?;
        let spellings = [name.to_ascii_uppercase(), name.to_ascii_lowercase()];
        let other = folder.with_file_name(spellings.into_iter().find(|it| it != name)?);
        Some(Some(identity(folder)?) == identity(&other))
    });
    answer.unwrap_or(false)
}
