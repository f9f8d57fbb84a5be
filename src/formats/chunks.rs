//! Cuts a stream of text into chunks of whole records.

use std::io::{ErrorKind, Read};
use std::sync::{Arc, Mutex, Weak};

use encoding_rs::Encoding;

use super::position::{Position, Trail};
use super::{Records, Source, Visit, lines};
use crate::error::{Error, Location, Result};
use crate::sync::Lock;

/// A chunk, its separators and its columns fit a core's own cache.
pub(super) const CHUNK_SIZE: usize = 256 << 10;
/// A small file does not pay for a large buffer.
const FIRST_SIZE: usize = 16 << 10;
/// Spare bytes after the text, so that its last values can be loaded a vector at a time too.
pub(super) const PADDING: usize = 64;
pub(crate) const LONGEST_RECORD: usize = 64 << 20;
/// Old programs put it at the end of a file.
pub(super) const CTRL_Z: u8 = 0x1a;

/// Buffers to use again. A new one would have to be zeroed and paged in.
pub(super) type Pool = Mutex<Vec<Vec<u8>>>;

/// Finds where the records of one chunk end.
pub(crate) trait Framing {
    /// What to tell the user of a record that does not end.
    const ADVICE: &str;
    /// Whether a `\r` without a `\n` ends a line. If not, each line must be a record.
    const HAS_LONE_RETURNS: bool = true;

    /// The length of the whole records in `text`, and their lines. Each call is given the text of
    /// the call before, and more.
    fn whole_records(&mut self, text: &[u8]) -> Option<(usize, u64)>;

    /// Like [`whole_records`](Self::whole_records), when there is no room for more text and the
    /// first record has still not ended. With `None`, that is too long.
    fn cut_short(&mut self, _text: &[u8]) -> Option<(usize, u64)> {
        None
    }
}

/// Whole records, the last of which has its line end.
pub(crate) struct Chunk {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    name: Arc<str>,
    /// The line of the file that it starts on.
    pub line: u64,
    /// How many lines it has.
    pub lines: u64,
    pool: Weak<Pool>,
}

impl Chunk {
    /// For records that are of no file. Their lines are numbered from zero.
    #[cfg(feature = "kafka")]
    pub(super) fn of(mut buffer: Vec<u8>, lines: u64) -> Self {
        let end = buffer.len();
        buffer.resize(end + PADDING, 0);
        Self { buffer, start: 0, end, name: "".into(), line: 0, lines, pool: Weak::new() }
    }

    pub fn text(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// The text and some spare bytes.
    pub fn padded(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// The place of the line that has `lines` of the chunk's before it.
    pub fn place(&self, lines: u64) -> Location {
        Location { file: Arc::clone(&self.name), line: self.line + lines, column: None }
    }

    /// Drops the first `len` bytes, which are `lines` whole lines.
    pub fn skip(&mut self, len: usize, lines: u64) {
        self.start += len;
        self.line += lines;
        self.lines -= lines;
    }

    /// Keeps the first `len` bytes, which are `lines` whole lines.
    pub fn truncate(&mut self, len: usize, lines: u64) {
        (self.end, self.lines) = (self.start + len, lines);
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

/// Whole records of one file, and what the file's start says of them.
pub(crate) struct FileChunk<File> {
    pub(super) chunk: Chunk,
    pub(super) file: Arc<File>,
}

impl<File: Send + Sync + 'static> Records for FileChunk<File> {
    fn size(&self) -> usize {
        self.chunk.text().len()
    }
}

/// Turns offsets in a chunk into lines, in one pass if they are asked for in order.
pub(super) struct Lines<'a> {
    chunk: &'a Chunk,
    offset: usize,
    line: u64,
}

impl<'a> Lines<'a> {
    pub fn new<File>(chunk: &'a FileChunk<File>) -> Self {
        Self::of(&chunk.chunk)
    }

    pub fn of(chunk: &'a Chunk) -> Self {
        Self { chunk, offset: 0, line: chunk.line }
    }

    pub fn line(&mut self, offset: usize) -> u64 {
        let between = &self.chunk.text()[self.offset.min(offset)..self.offset.max(offset)];
        let lines = lines::count(between);
        self.line = if offset < self.offset { self.line - lines } else { self.line + lines };
        self.offset = offset;
        self.line
    }

    pub fn locate(&mut self, offset: usize) -> Location {
        Location { file: Arc::clone(&self.chunk.name), line: self.line(offset), column: None }
    }
}

/// Its methods block.
pub(crate) struct Chunker {
    source: Box<dyn Read + Send>,
    pub(super) name: Arc<str>,

    pool: Arc<Pool>,
    buffer: Vec<u8>,
    filled: usize,
    /// What came before `buffer`.
    trail: Trail,
    /// Whether more may be written, so that a last record without its line end is not whole.
    may_grow: bool,
    is_at_end: bool,
    /// The offset at which another reader takes over.
    until: Option<u64>,
}

impl Chunker {
    pub(super) fn new(
        source: Box<dyn Read + Send>,
        trail: Trail,
        name: &Arc<str>,
        visit: &Visit,
    ) -> Self {
        let (name, pool) = (Arc::clone(name), Arc::clone(&visit.pool));
        let may_grow = visit.follows;
        let buffer = pool.locked().pop().unwrap_or_else(|| vec![0; FIRST_SIZE + PADDING]);
        let until = visit.until.map(|it| it.offset());
        Self { source, name, pool, buffer, filled: 0, trail, may_grow, is_at_end: false, until }
    }

    /// At the start of a file.
    pub(super) fn open(
        source: &Source,
        encoding: Option<&'static Encoding>,
        visit: &Visit,
    ) -> Result<Self> {
        Ok(Self::new(source.open(encoding)?, Trail::new(visit.is_saved), &source.name, visit))
    }

    /// The text that it has read and that is in no chunk, and whether that is all.
    pub(super) fn rest(&self) -> (&[u8], bool) {
        (&self.buffer[..self.filled], self.is_at_end)
    }

    /// The start of the text, once `is_enough` holds for it or it has ended; `None` if there is
    /// not enough yet of a text that may grow.
    pub(super) fn peek(&mut self, is_enough: impl Fn(&[u8]) -> bool) -> Result<Option<&[u8]>> {
        while !is_enough(&self.buffer[..self.filled]) {
            match (self.is_at_end, self.may_grow) {
                (false, _) => self.read_more(lines::ADVICE)?,
                (true, true) => return Ok(None),
                (true, false) => break,
            }
        }
        Ok(Some(&self.buffer[..self.filled]))
    }

    /// Drops the first `len` bytes of what [`Self::peek`] gave, which are `lines` whole lines.
    pub(super) fn skip(&mut self, len: usize, lines: u64) {
        self.trail.pass(&self.buffer[..len], lines);
        self.buffer.copy_within(len..self.filled, 0);
        self.filled -= len;
    }

    /// From a pipe, a chunk is whatever whole records have come.
    pub(super) fn next<F: Framing>(&mut self, mut framing: F) -> Result<Option<Chunk>> {
        loop {
            let left = self.until.map(|until| until.saturating_sub(self.position().offset()));
            if let Some(left) = left.filter(|left| *left <= self.filled as u64) {
                (self.filled, self.is_at_end) = (left as usize, true);
            }
            let (text, is_full) = (&self.buffer[..self.filled], self.filled >= LONGEST_RECORD);
            let whole = framing.whole_records(text);
            if let Some((len, lines)) =
                whole.or_else(|| is_full.then(|| framing.cut_short(text))?)
            {
                return Ok(Some(self.cut(len, lines)));
            }
            if !self.is_at_end {
                self.read_more(F::ADVICE)?;
            } else if self.filled == 0 || self.may_grow {
                return Ok(None);
            } else {
                return Ok(Some(self.cut_last::<F>()));
            }
        }
    }

    /// All that is left, as if it had ended with a line end.
    fn cut_last<F: Framing>(&mut self) -> Chunk {
        let text = &self.buffer[..self.filled];
        let text = text.strip_suffix(&[CTRL_Z]).unwrap_or(text);
        let (len, is_open) = (text.len(), !matches!(text, [] | [.., b'\n']));
        let lines = match F::HAS_LONE_RETURNS {
            true => lines::count(text) + u64::from(is_open && !text.ends_with(b"\r")),
            false => u64::from(is_open),
        };
        let mut last = self.cut(self.filled, lines);
        // The line end is added after the cut, since it is no part of the file.
        last.buffer.insert(len, b'\n');
        last.end = len + usize::from(is_open);
        last
    }

    /// The number of the line that comes next.
    pub(super) fn line(&self) -> u64 {
        self.trail.line()
    }

    /// The end of the last chunk.
    pub(super) fn position(&self) -> Position {
        self.trail.position()
    }

    /// Whether it has read text that is in no chunk.
    pub(super) fn has_rest(&self) -> bool {
        self.filled > 0
    }

    pub(super) fn failure(&self, what: &str) -> Error {
        Error::new(what).at(self.place(0))
    }

    /// The line that is `lines` after the last chunk's end.
    pub(super) fn place(&self, lines: u64) -> Location {
        Location { file: Arc::clone(&self.name), line: self.trail.line() + lines, column: None }
    }

    pub(super) fn cut(&mut self, end: usize, lines: u64) -> Chunk {
        let (records, rest) = self.buffer[..self.filled].split_at(end);
        let size = if self.filled + PADDING == self.buffer.len() { CHUNK_SIZE } else { FIRST_SIZE };
        let mut next = self.pool.locked().pop().unwrap_or_else(|| vec![0; size + PADDING]);
        next.resize(next.len().max(rest.len() + PADDING), 0);
        next[..rest.len()].copy_from_slice(rest);
        self.filled = rest.len();
        let (name, pool) = (Arc::clone(&self.name), Arc::downgrade(&self.pool));
        let line = self.trail.line();
        self.trail.pass(records, lines);
        let buffer = std::mem::replace(&mut self.buffer, next);
        Chunk { buffer, start: 0, end, name, line, lines, pool }
    }

    pub(super) fn read_more(&mut self, advice: &str) -> Result<()> {
        if self.filled >= LONGEST_RECORD {
            return Err(self.failure("the record is longer than 64 MiB").help(advice));
        }
        if self.filled + PADDING == self.buffer.len() {
            self.buffer.resize((self.filled * 2).min(LONGEST_RECORD) + PADDING, 0);
        }
        let end = self.buffer.len() - PADDING;
        match self.source.read(&mut self.buffer[self.filled..end]) {
            Ok(0) => self.is_at_end = true,
            Ok(count) => self.filled += count,
            Err(why) if why.kind() == ErrorKind::Interrupted => {}
            Err(why) => return Err(Error::io("read", &self.name, why)),
        }
        Ok(())
    }
}
