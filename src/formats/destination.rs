//! Where a step writes: a stream, or staged files that are closed when they are large or old
//! enough. A single file is the case in which there is one, and only the end closes it.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::STANDARD_STREAM;
use super::staged::{Mark, StagedFile, Tidying, Unsynced, make_folder};
use crate::error::{Error, Result};

/// With more open parts than this, each has a file descriptor only while it is written to.
const MOST_HANDLES: usize = 32;

/// What a step is to write to.
#[derive(Clone)]
pub(crate) struct Target {
    pub path: String,
    pub layout: Layout,
    /// With checkpoints, what tells this step's staged files from all others.
    pub owner: Option<u64>,
}

#[derive(Clone)]
pub(crate) enum Layout {
    /// Standard output, a pipe or a device, from which nothing can be taken back.
    Stream,
    File,
    /// A folder of files, each of which starts with `header`.
    Parts {
        size: u64,
        age: Duration,
        extension: &'static str,
        header: Vec<u8>,
    },
}

/// Formatted rows.
pub(crate) struct Text {
    /// Empty, or the folder of their part, such as `country=FR/`.
    pub folder: String,
    pub bytes: Vec<u8>,
}

/// What one copy of a step stores in a checkpoint.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedFiles {
    open: Vec<SavedOpen>,
    /// Complete, and perhaps renamed since.
    closed: Vec<Mark>,
}

#[derive(Serialize, Deserialize)]
struct SavedOpen {
    file: Mark,
    age_millis: u64,
}

/// An opened [`Target`]. Its methods block, unless they say otherwise.
pub(crate) struct Destination {
    target: Target,
    stream: Option<Box<dyn Write + Send>>,
    /// The absolute path of the file, or of the folder of parts.
    path: PathBuf,
    /// Where the staged files are.
    folder: PathBuf,
    /// Tells the files of this copy, in this start of the run, from all others.
    token: String,
    files_made: u64,
    /// By [`Text::folder`].
    open: BTreeMap<String, Open>,
    closed: Vec<StagedFile>,
    /// Whether the single file will replace another.
    replaces: bool,
}

struct Open {
    file: StagedFile,
    since: Instant,
    /// Its age at `since`.
    earlier: Duration,
}

impl Layout {
    /// That of a path without parts.
    pub fn of(path: &str) -> Self {
        // What the shell has opened may be a file, but is not ours to replace.
        let is_inherited = ["/dev/stdout", "/dev/stderr", "/dev/fd"]
            .iter()
            .any(|it| Path::new(path).starts_with(it));
        let is_stream = path == STANDARD_STREAM
            || fs::metadata(path).is_ok_and(|it| is_inherited || !it.is_file() && !it.is_dir());
        if is_stream { Self::Stream } else { Self::File }
    }

    fn is_due(&self, open: &Open, now: Instant) -> bool {
        matches!(self, Self::Parts { size, age, .. }
            if open.file.mark.length >= *size || open.age(now) >= *age)
    }
}

impl Open {
    fn age(&self, now: Instant) -> Duration {
        self.earlier + now.saturating_duration_since(self.since)
    }
}

impl Destination {
    /// Goes on from `saved`, which is empty in a fresh run. Also returns the files that were closed
    /// in it. Only they may be renamed before the next checkpoint. `tidying` must be applied before
    /// anything is written, saved or renamed.
    pub fn open(
        target: Target,
        saved: Vec<SavedFiles>,
        tidying: &mut Tidying,
        now: Instant,
    ) -> Result<(Self, Vec<StagedFile>)> {
        let millis = chrono::Utc::now().timestamp_millis();
        let random = RandomState::new().hash_one(std::process::id()) >> 16;
        let mut destination = Self {
            target,
            stream: None,
            path: PathBuf::new(),
            folder: PathBuf::new(),
            token: format!("{millis:012x}{random:012x}"),
            files_made: 0,
            open: BTreeMap::new(),
            closed: Vec::new(),
            replaces: false,
        };
        destination.reach(saved.is_empty(), now).map_err(|why| destination.failure(why))?;
        let mut closed = Vec::new();
        for saved in saved {
            for mark in saved.closed {
                let target = destination.final_path(mark.part.as_deref());
                let file = StagedFile::resume(&destination.folder, mark, target, true, tidying)?;
                closed.push(file.closed());
            }
            destination.reopen(saved.open, tidying, now)?;
        }
        Ok((destination, closed))
    }

    /// A file or stream that is no part of a run, for [`Self::commit`].
    #[cfg(feature = "cli")]
    pub fn create(path: &str) -> Result<Self> {
        let target = Target { path: path.to_owned(), layout: Layout::of(path), owner: None };
        Ok(Self::open(target, Vec::new(), &mut Tidying::default(), Instant::now())?.0)
    }

    /// Writes the whole content and makes it appear.
    #[cfg(feature = "cli")]
    pub fn commit(mut self, bytes: Vec<u8>) -> Result<()> {
        self.write(&Text { folder: String::new(), bytes }, Instant::now())?;
        self.finish()?;
        StagedFile::publish(self.closed, false)
    }

    /// What two steps must not both write; `None` for a device that takes any number of writers.
    pub fn identity(path: &str) -> Option<PathBuf> {
        let is_device = path != STANDARD_STREAM && fs::metadata(path).is_ok_and(|it| !it.is_file());
        resolved(Path::new(path)).ok().filter(|_| !is_device)
    }

    /// Finds what earlier starts of this step staged and no copy has `saved`. No other copy may
    /// be writing yet.
    pub fn find_leftovers(&self, saved: &[SavedFiles], tidying: &mut Tidying) -> Result<()> {
        if self.target.owner.is_none() || self.stream.is_some() {
            return Ok(());
        }
        let marks = saved.iter().flat_map(|it| it.open.iter().map(|it| &it.file).chain(&it.closed));
        let marks = marks.chain(self.open.values().map(|open| &open.file.mark));
        let wanted: HashSet<&str> = marks.map(|mark| mark.staged.as_str()).collect();
        let prefix = self.prefix();
        let is_leftover = |name: &str| name.starts_with(&prefix) && !wanted.contains(name);
        for entry in fs::read_dir(&self.folder).map_err(|why| self.failure(why))? {
            let entry = entry.map_err(|why| self.failure(why))?;
            if entry.file_name().to_str().is_some_and(is_leftover) {
                tidying.leftovers.push(entry.path());
            }
        }
        Ok(())
    }

    pub fn write(&mut self, text: &Text, now: Instant) -> Result<()> {
        let written = match &mut self.stream {
            Some(stream) => stream.write_all(&text.bytes).and_then(|()| stream.flush()),
            None => self.append(text, now),
        };
        written.map_err(|why| self.failure(why))
    }

    /// Closes every file. One that will replace another is synced, so that a power cut cannot
    /// leave neither.
    pub fn finish(&mut self) -> Result<()> {
        for Open { mut file, .. } in std::mem::take(&mut self.open).into_values() {
            if self.replaces {
                file.handle().and_then(|it| it.sync_data()).map_err(|why| self.failure(why))?;
            }
            self.closed.push(file.closed());
        }
        Ok(())
    }

    /// The files that are complete, and the parts that have grown old. It does not block.
    pub fn take_closed(&mut self, now: Instant) -> Vec<StagedFile> {
        let old = self.open.extract_if(.., |_, open| self.target.layout.is_due(open, now));
        self.closed.drain(..).chain(old.map(|(_, open)| open.file.closed())).collect()
    }

    /// The state of the open files and of those `closed`. It does not block.
    pub fn save<'a>(
        &mut self,
        closed: impl Iterator<Item = &'a mut StagedFile>,
        now: Instant,
    ) -> (SavedFiles, Unsynced) {
        let mut unsynced = Unsynced::default();
        let closed = closed.map(|file| file.save(&mut unsynced)).collect();
        let open = self.open.values_mut().map(|open| SavedOpen {
            file: open.file.save(&mut unsynced),
            age_millis: open.age(now).as_millis() as u64,
        });
        (SavedFiles { open: open.collect(), closed }, unsynced)
    }

    /// Does now what would otherwise fail only at the first row, or at the end.
    fn reach(&mut self, is_fresh: bool, now: Instant) -> io::Result<()> {
        let path = Path::new(&self.target.path);
        let append = || File::options().append(true).open(path);
        let mut old = None;
        match self.target.layout {
            Layout::Stream if self.target.path == STANDARD_STREAM => {
                self.stream = Some(Box::new(io::stdout()));
            }
            Layout::Stream => self.stream = Some(Box::new(append()?)),
            Layout::File => {
                // This refuses a folder or a read-only file.
                old = path.exists().then(|| append()?.metadata()).transpose()?;
                // Through a symbolic link, the file is replaced and the link stays.
                self.path = resolved(path)?;
                self.folder = self.path.parent().ok_or(io::ErrorKind::IsADirectory)?.to_owned();
            }
            Layout::Parts { .. } => {
                self.path = resolved(path)?;
                self.folder = self.path.clone();
            }
        }
        if self.stream.is_none() {
            make_folder(&self.folder, self.target.owner.is_some())?;
        }
        self.replaces = old.is_some();
        if is_fresh && matches!(self.target.layout, Layout::File) {
            let mut open = self.begin("", now)?;
            if let Some(old) = old {
                open.file.handle()?.set_permissions(old.permissions())?;
            }
            self.open.insert(String::new(), open);
        }
        Ok(())
    }

    fn reopen(&mut self, saved: Vec<SavedOpen>, tidying: &mut Tidying, now: Instant) -> Result<()> {
        for SavedOpen { file: mark, age_millis } in saved {
            let part = mark.part.as_deref().unwrap_or_default();
            let folder = part[..part.rfind('/').map_or(0, |slash| slash + 1)].to_owned();
            let target = self.final_path(mark.part.as_deref());
            let file = StagedFile::resume(&self.folder, mark, target, false, tidying)?;
            let open = Open { file, since: now, earlier: Duration::from_millis(age_millis) };
            // A copy that takes over from several can be dealt two parts for one folder.
            self.closed.extend(self.open.insert(folder, open).map(|other| other.file.closed()));
        }
        Ok(())
    }

    fn append(&mut self, text: &Text, now: Instant) -> io::Result<()> {
        let (folder, mut open) = match self.open.remove_entry(&text.folder) {
            Some((folder, open)) if !self.target.layout.is_due(&open, now) => (folder, open),
            None if matches!(self.target.layout, Layout::File) => {
                return Err(io::Error::other(
                    "it was complete at the checkpoint, but more rows came",
                ));
            }
            due => {
                self.closed.extend(due.map(|(_, open)| open.file.closed()));
                (text.folder.clone(), self.begin(&text.folder, now)?)
            }
        };
        open.file.write(&text.bytes)?;
        if self.open.len() >= MOST_HANDLES {
            open.file.release();
        }
        self.open.insert(folder, open);
        Ok(())
    }

    fn begin(&mut self, folder: &str, now: Instant) -> io::Result<Open> {
        self.files_made += 1;
        let name = format!("{}-{:06}", self.token, self.files_made);
        let (part, header) = match &self.target.layout {
            Layout::Parts { extension, header, .. } => {
                (Some(format!("{folder}part-{name}.{extension}")), header.as_slice())
            }
            _ => (None, [].as_slice()),
        };
        let (staged, target) =
            (format!("{}{name}.tmp", self.prefix()), self.final_path(part.as_deref()));
        let mut file = StagedFile::create(&self.folder, staged, part, target)?;
        file.write(header)?;
        Ok(Open { file, since: now, earlier: Duration::ZERO })
    }

    /// What the names of this step's staged files start with.
    fn prefix(&self) -> String {
        self.target.owner.map_or(".samovar-".into(), |owner| format!(".samovar-{owner:016x}-"))
    }

    fn final_path(&self, part: Option<&str>) -> PathBuf {
        part.map_or_else(|| self.path.clone(), |part| self.path.join(part))
    }

    fn failure(&self, why: io::Error) -> Error {
        let path = self.target.path.as_str();
        Error::io("write", if path == STANDARD_STREAM { "standard output" } else { path }, why)
    }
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
