//! Where the bytes of a file go, and how it is made to appear. Methods block, unless they say
//! otherwise.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, Seek, Write};
use std::path::PathBuf;

use super::Compression;
use super::staged::{Mark, Tidying, Unsynced, scratch_file, sync_folder};
use crate::error::{Error, Result};

/// A folder, a bucket or a stream.
pub(super) trait Place: Send {
    /// An empty file that is to appear as `part`, or else at the path itself. `staged` is a hidden
    /// name for it until then.
    fn create(&mut self, staged: String, part: Option<String>) -> io::Result<Box<dyn Outlet>>;

    /// Like [`create`](Self::create), for bytes that are only [read again](Outlet::reread).
    fn create_scratch(&mut self, _: String, _: Option<String>) -> io::Result<Box<dyn Outlet>> {
        let file = scratch_file()?;
        Ok(Box::new(Unstaged { to: Box::new(file.try_clone()?), length: 0, scratch: Some(file) }))
    }

    /// Checks a saved file, and changes nothing. One that `is_closed` may have appeared already.
    fn resume(&self, _: Mark, _is_closed: bool, _: &mut Tidying) -> Result<Box<dyn Outlet>> {
        Err(Error::new("it was a file at the checkpoint"))
    }

    /// Whether its open files hold so much memory that one should be closed. It does not block.
    fn is_full(&self) -> bool {
        false
    }

    /// The staged files whose names are picked.
    fn staged(&self, _is_picked: &dyn Fn(&str) -> bool) -> io::Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }
}

/// One file of a [`Place`]. Dropping it takes it back, unless a checkpoint may need it.
pub(super) trait Outlet: Send {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()>;

    /// It does not block.
    fn length(&self) -> u64;

    /// Says that the first `length` of its plain bytes are to be left out if it is added to a file
    /// that has some.
    fn set_header(&mut self, _length: usize, _: Option<Compression>) {}

    /// Gives back its file descriptor until the next write.
    fn release(&mut self) {}

    /// Whether it could be saved as it is. It does not block.
    fn is_settled(&self) -> bool {
        true
    }

    fn settle(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Follows the last write.
    fn close(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// From now on the file outlives a failure. It does not block.
    fn save(&mut self, _: &mut Unsynced) -> Option<Mark> {
        None
    }

    /// Makes it appear, and adds the folders that this changes. With `is_durable`, a power cut
    /// cannot undo it once those are synced.
    fn publish(&mut self, _is_durable: bool, _: &mut BTreeSet<PathBuf>) -> Result<()> {
        Ok(())
    }

    /// Makes it appear though no checkpoint has it as complete.
    fn publish_early(&mut self) -> Result<()> {
        self.publish(false, &mut BTreeSet::new())
    }

    /// What was written, from its start.
    fn reread(&mut self) -> io::Result<File> {
        Err(ErrorKind::Unsupported.into())
    }

    /// Says that no checkpoint needs it any more.
    fn forget(&mut self) {}
}

/// A complete file that waits for its commit.
pub(crate) struct Closed {
    pub(super) file: Box<dyn Outlet>,
    /// What it was converted from. Until the commit, a run may resume from that.
    pub(super) scratch: Option<Box<dyn Outlet>>,
}

impl Closed {
    /// Makes it appear now. What a checkpoint needs of it stays until it is
    /// [forgotten](Self::forget).
    pub fn publish_early(&mut self) -> Result<()> {
        self.file.publish_early()
    }

    pub fn forget(mut self) {
        self.file.forget();
        self.scratch.iter_mut().for_each(|it| it.forget());
    }

    /// Makes files appear. With `is_durable`, a power cut cannot undo that.
    pub fn publish(files: Vec<Self>, is_durable: bool) -> Result<()> {
        let mut folders = BTreeSet::new();
        for Self { mut file, scratch } in files {
            file.publish(is_durable, &mut folders)?;
            scratch.into_iter().for_each(|mut it| it.forget());
        }
        folders.iter().filter(|_| is_durable).try_for_each(|folder| {
            sync_folder(folder).map_err(|why| Error::io("write", folder.display(), why))
        })
    }
}

/// Standard output, a pipe or a device. It has one file.
pub(super) struct Stream(pub Option<Box<dyn Write + Send>>);

impl Place for Stream {
    fn create(&mut self, _: String, _: Option<String>) -> io::Result<Box<dyn Outlet>> {
        let to = self.0.take().ok_or(ErrorKind::BrokenPipe)?;
        Ok(Box::new(Unstaged { to, length: 0, scratch: None }))
    }
}

/// A stream, or a file without a name.
struct Unstaged {
    to: Box<dyn Write + Send>,
    length: u64,
    scratch: Option<File>,
}

impl Outlet for Unstaged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.length += bytes.len() as u64;
        self.to.write_all(bytes).and_then(|()| self.to.flush())
    }

    fn length(&self) -> u64 {
        self.length
    }

    fn reread(&mut self) -> io::Result<File> {
        let mut file = self.scratch.take().ok_or(ErrorKind::Unsupported)?;
        file.rewind().map(|()| file)
    }
}
