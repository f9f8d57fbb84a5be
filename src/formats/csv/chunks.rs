//! Cuts a stream of text into chunks of whole records.

use std::io::{ErrorKind, Read};
use std::sync::{Arc, Mutex, Weak};

use super::Dialect;
use super::scan::{BLOCK, Masks, Scanner};
use crate::error::{Error, Location, Result};
use crate::sync::Lock;

/// A chunk, its separators and its columns fit a core's own cache.
const CHUNK_SIZE: usize = 256 << 10;
/// A small file does not pay for a large buffer.
const FIRST_SIZE: usize = 16 << 10;
/// Spare bytes after the text, so that its last values can be loaded a word at a time too.
const PADDING: usize = 16;
const LONGEST_RECORD: usize = 64 << 20;

/// Buffers to use again. A new one would have to be zeroed and paged in.
pub(super) type Pool = Mutex<Vec<Vec<u8>>>;

/// Whole records, the last of which has its line end.
pub(super) struct Chunk {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// The line of the file that it starts on.
    pub line: u64,
    pool: Weak<Pool>,
}

impl Chunk {
    pub fn text(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// The text and some spare bytes.
    pub fn padded(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// Drops the first `len` bytes, which are `lines` whole lines.
    pub fn skip(&mut self, len: usize, lines: u64) {
        self.start += len;
        self.line += lines;
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if let Some(pool) =
            self.pool.upgrade().filter(|_| self.buffer.len() == CHUNK_SIZE + PADDING)
        {
            pool.locked().push(std::mem::take(&mut self.buffer));
        }
    }
}

/// Its methods block.
pub(super) struct Chunker {
    source: Box<dyn Read + Send>,
    name: Arc<str>,
    pool: Arc<Pool>,
    buffer: Vec<u8>,
    filled: usize,
    /// The line that `buffer` starts on.
    line: u64,
    is_at_end: bool,
}

/// How far a scan of the buffer has come.
#[derive(Clone, Copy)]
struct Progress {
    scanner: Scanner,
    scanned: usize,
    lines: u64,
    /// The offset after the last whole record; 0 if there is none.
    cut: usize,
}

impl Chunker {
    pub fn new(source: Box<dyn Read + Send>, name: &Arc<str>, pool: &Arc<Pool>) -> Self {
        let (name, pool) = (Arc::clone(name), Arc::clone(pool));
        let buffer = pool.locked().pop().unwrap_or_else(|| vec![0; FIRST_SIZE + PADDING]);
        Self { source, name, pool, buffer, filled: 0, line: 1, is_at_end: false }
    }

    /// The start of the text, once `is_enough` holds for it or it has ended.
    pub fn peek(&mut self, is_enough: impl Fn(&[u8]) -> bool) -> Result<&[u8]> {
        while !self.is_at_end && !is_enough(&self.buffer[..self.filled]) {
            self.read_more()?;
        }
        Ok(&self.buffer[..self.filled])
    }

    /// Drops the first `len` bytes of what [`Self::peek`] gave, which are `lines` whole lines.
    pub fn skip(&mut self, len: usize, lines: u64) {
        self.buffer.copy_within(len..self.filled, 0);
        self.filled -= len;
        self.line += lines;
    }

    /// From a pipe, a chunk is whatever whole records have come.
    pub fn next(&mut self, dialect: Dialect) -> Result<Option<Chunk>> {
        let mut whole_blocks =
            Progress { scanner: Scanner::new(dialect), scanned: 0, lines: 0, cut: 0 };
        loop {
            let (blocks, tail) =
                self.buffer[whole_blocks.scanned..self.filled].as_chunks::<BLOCK>();
            for block in blocks {
                let masks = whole_blocks.scanner.block(block);
                whole_blocks.note(&masks);
            }
            let mut all = whole_blocks;
            let masks = all.scanner.tail(tail);
            all.note(&masks);
            match self.is_at_end {
                _ if all.cut > 0 => return Ok(Some(self.cut(all, dialect))),
                false => self.read_more()?,
                true if self.filled == 0 => return Ok(None),
                true if all.scanner.is_inside_quotes() => {
                    return Err(self.failure("a quote is opened and never closed"));
                }
                true => {
                    self.make_room()?;
                    self.buffer[self.filled] = dialect.line_end;
                    self.filled += 1;
                }
            }
        }
    }

    fn cut(&mut self, progress: Progress, dialect: Dialect) -> Chunk {
        let rest = &self.buffer[progress.cut..self.filled];
        let size = if self.filled + PADDING == self.buffer.len() { CHUNK_SIZE } else { FIRST_SIZE };
        let mut next = self.pool.locked().pop().unwrap_or_else(|| vec![0; size + PADDING]);
        next.resize(next.len().max(rest.len() + PADDING), 0);
        next[..rest.len()].copy_from_slice(rest);
        self.filled = rest.len();
        let line = self.line;
        self.line += progress.lines - memchr::memchr_iter(dialect.line_end, rest).count() as u64;
        let buffer = std::mem::replace(&mut self.buffer, next);
        Chunk { buffer, start: 0, end: progress.cut, line, pool: Arc::downgrade(&self.pool) }
    }

    fn make_room(&mut self) -> Result<()> {
        if self.filled >= LONGEST_RECORD {
            return Err(self.failure("the record is longer than 64 MiB"));
        }
        if self.filled + PADDING == self.buffer.len() {
            self.buffer.resize(self.filled * 2 + PADDING, 0);
        }
        Ok(())
    }

    fn read_more(&mut self) -> Result<()> {
        self.make_room()?;
        let end = self.buffer.len() - PADDING;
        match self.source.read(&mut self.buffer[self.filled..end]) {
            Ok(0) => self.is_at_end = true,
            Ok(count) => self.filled += count,
            Err(why) if why.kind() == ErrorKind::Interrupted => {}
            Err(why) => return Err(Error::io("read", &self.name, why)),
        }
        Ok(())
    }

    fn failure(&self, what: &str) -> Error {
        Error::new(what)
            .at(Location { file: Arc::clone(&self.name), line: self.line, column: None })
            .help("look for a lone quote in this record; inside a quoted value, a quote is written twice")
    }
}

impl Progress {
    #[inline(always)]
    fn note(&mut self, masks: &Masks) {
        let end = self.scanned + BLOCK - masks.record_ends.leading_zeros() as usize;
        self.cut = if masks.record_ends == 0 { self.cut } else { end };
        self.lines += u64::from(masks.line_ends.count_ones());
        self.scanned += BLOCK;
    }
}
