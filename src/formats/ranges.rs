//! Reading a file out of order.

use std::fs::File;
use std::io::{self, BufRead, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use crate::sync::Lock;

/// What [`Ranges`] reads from.
pub(super) trait ReadRange: Send + Sync {
    /// The range lies in the file, and is not empty. Blocks.
    fn read_range(&self, range: Range<u64>) -> io::Result<Bytes>;

    /// How much is worth reading at once.
    fn block_size(&self) -> u64;
}

/// One version of a file, of which any thread that may block can read any part. Clones share it.
#[derive(Clone)]
pub(crate) struct Ranges {
    file: Arc<dyn ReadRange>,
    len: u64,
}

impl Ranges {
    pub(super) fn new(file: impl ReadRange + 'static, len: u64) -> Self {
        Self { file: Arc::new(file), len }
    }

    pub(super) fn of_file(file: File) -> io::Result<Self> {
        let len = file.metadata()?.len();
        Ok(Self::new(Mutex::new(file), len))
    }

    #[cfg(feature = "excel")]
    pub(super) fn of_bytes(bytes: Bytes) -> Self {
        let len = bytes.len() as u64;
        Self::new(bytes, len)
    }

    /// Copies `bytes` to a file that has no name, and so vanishes however the process ends.
    pub(super) fn spool(bytes: &mut dyn Read) -> io::Result<Self> {
        let mut file = io::BufWriter::with_capacity(256 << 10, super::staged::scratch_file()?);
        io::copy(bytes, &mut file)?;
        Self::of_file(file.into_inner()?)
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// A range that is not all in the file is an error, before any memory is taken for it.
    pub fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.start > range.end || range.end > self.len {
            let why = format!("it has {} bytes, and refers to bytes {range:?}", self.len);
            return Err(io::Error::new(ErrorKind::UnexpectedEof, why));
        }
        if range.is_empty() { Ok(Bytes::new()) } else { self.file.read_range(range) }
    }
}

impl ReadRange for Mutex<File> {
    fn read_range(&self, range: Range<u64>) -> io::Result<Bytes> {
        let len = range.end - range.start;
        let (mut file, mut bytes) = (self.locked(), Vec::with_capacity(len as usize));
        file.seek(SeekFrom::Start(range.start))?;
        if ((&*file).take(len).read_to_end(&mut bytes)? as u64) < len {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "it has become shorter"));
        }
        Ok(bytes.into())
    }

    fn block_size(&self) -> u64 {
        64 << 10
    }
}

impl ReadRange for Bytes {
    fn read_range(&self, range: Range<u64>) -> io::Result<Bytes> {
        Ok(self.slice(range.start as usize..range.end as usize))
    }

    fn block_size(&self) -> u64 {
        self.len() as u64
    }
}

/// A buffered reader of [`Ranges`]. A clone has a position of its own.
#[derive(Clone)]
pub(crate) struct Seekable {
    ranges: Ranges,
    position: u64,
    /// The block read last, and where it starts.
    block: (u64, Bytes),
}

impl Seekable {
    pub fn new(ranges: Ranges) -> Self {
        Self { ranges, position: 0, block: (0, Bytes::new()) }
    }
}

impl BufRead for Seekable {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position >= self.ranges.len {
            return Ok(&[]);
        }
        let size = self.ranges.file.block_size();
        let start = self.position - self.position % size;
        if self.block.0 != start || self.block.1.is_empty() {
            self.block = (start, self.ranges.read(start..self.ranges.len.min(start + size))?);
        }
        Ok(&self.block.1[(self.position - start) as usize..])
    }

    fn consume(&mut self, count: usize) {
        self.position += count as u64;
    }
}

impl Read for Seekable {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(to)?;
        self.consume(count);
        Ok(count)
    }
}

impl Seek for Seekable {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(by) => self.ranges.len.checked_add_signed(by),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
        };
        self.position = position.ok_or(ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
