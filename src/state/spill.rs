//! Batches on disk.
//!
//! Spill files have no name, so the system removes them however the process ends.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;

use crate::error::{Error, Result};
use crate::sync::Lock;

/// A file's space comes back only when all of it has been dropped, so files are kept this small.
const FILE_SIZE: u64 = 512 << 20;

/// A run's spill files. Its methods block.
pub(super) struct Spill {
    pub folder: PathBuf,
    /// The file being filled, and its length.
    open: Mutex<(Weak<Mutex<File>>, u64)>,
}

/// One batch in a spill file.
pub(super) struct Extent {
    file: Arc<Mutex<File>>,
    offset: u64,
    len: usize,
}

impl Spill {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, open: Mutex::default() }
    }

    pub fn write(&self, batch: &RecordBatch) -> Result<Extent> {
        let mut bytes = Vec::with_capacity(crate::row::batch::size(batch) + 1024);
        encode(batch, &mut bytes)?;
        self.append(&bytes).map_err(|error| {
            Error::io("spill rows to", self.folder.display(), error).help(
                "free some space there, name another `spill_folder`, or raise the memory limit",
            )
        })
    }

    fn append(&self, bytes: &[u8]) -> io::Result<Extent> {
        let mut open = self.open.locked();
        let (file, offset) = match open.0.upgrade() {
            Some(file) if open.1 < FILE_SIZE => (file, open.1),
            _ => (Arc::new(Mutex::new(tempfile::tempfile_in(&self.folder)?)), 0),
        };
        *open = (Arc::downgrade(&file), offset + bytes.len() as u64);
        drop(open);
        let extent = Extent { file, offset, len: bytes.len() };
        extent.seek(|file| file.write_all(bytes))?;
        Ok(extent)
    }
}

impl Extent {
    /// Blocks.
    pub fn read(&self) -> Result<RecordBatch> {
        let mut bytes = Vec::with_capacity(self.len);
        self.copy(&mut bytes)?;
        decode(bytes.into())
    }

    /// Appends its bytes. Blocks.
    pub fn copy(&self, to: &mut Vec<u8>) -> Result<()> {
        let read = self.seek(|file| file.take(self.len as u64).read_to_end(to));
        read.map(drop).map_err(|error| Error::io("read", "spilled rows", error))
    }

    fn seek<T>(&self, then: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
        let mut file = self.file.locked();
        file.seek(SeekFrom::Start(self.offset))?;
        then(&mut file)
    }
}

/// Appends an Arrow IPC stream of one batch.
pub(super) fn encode(batch: &RecordBatch, to: &mut Vec<u8>) -> Result<()> {
    let mut writer = StreamWriter::try_new(to, batch.schema_ref())?;
    writer.write(batch)?;
    Ok(writer.finish()?)
}

pub(super) fn decode(mut bytes: Buffer) -> Result<RecordBatch> {
    StreamDecoder::new().decode(&mut bytes)?.ok_or_else(|| Error::new("stored rows are cut short"))
}
