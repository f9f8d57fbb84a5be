//! Several files as one stream of chunks.
//!
//! Only one file is open at a time. One that has grown is opened again at its [`Position`], just
//! as it is after a restore.

use std::sync::Arc;

use encoding_rs::Encoding;

use super::chunks::{CHUNK_SIZE, Chunk, Chunker, FileChunk, Framing, Pool};
use super::position::{Position, Trail};
use super::source::{Source, Stamp};
use crate::error::{Error, Result};

/// A type of text file that holds a series of records.
pub(crate) trait Format: Clone + Send + Sync + 'static {
    /// What is known of a file once its start has been read.
    type File: Send + Sync;

    fn encoding(&self) -> Option<&'static Encoding> {
        None
    }

    /// Reads the start of a file, up to its first records; `None` if it is empty. Blocks.
    fn start(&mut self, chunker: &mut Chunker) -> Result<Option<(Self::File, Chunk)>>;

    fn framing(file: &Self::File) -> impl Framing;
}

/// Progress in one file.
pub(crate) struct Piece<F: Format> {
    pub name: Arc<str>,
    /// With `None`, the file has no more whole records.
    pub chunk: Option<FileChunk<F::File>>,
    /// Where the chunk ends.
    pub position: Position,
}

pub(crate) struct Files<F: Format> {
    pub format: F,
    /// Whether the files may grow.
    follows: bool,
    entries: Vec<Entry>,
    /// The entry that is open, or is to be opened next.
    current: usize,
    open: Option<(Chunker, Arc<F::File>)>,
    pool: Arc<Pool>,
}

struct Entry {
    source: Source,
    position: Position,
    /// How the file looked when it was last opened.
    stamp: Option<Stamp>,
}

impl<F: Format> Files<F> {
    pub fn new(format: F, follows: bool) -> Self {
        Self { format, follows, entries: Vec::new(), current: 0, open: None, pool: Arc::default() }
    }

    /// Adds a file, to be read from `position` on.
    pub fn add(&mut self, source: Source, position: Position) {
        self.entries.push(Entry { source, position, stamp: None });
    }

    pub fn has_more(&self) -> bool {
        self.current < self.entries.len()
    }

    /// Starts another pass over the files, for what has been added to them.
    pub fn look_again(&mut self) {
        self.current = 0;
    }

    /// About a chunk's worth of pieces, or one of a pipe. An error comes last. Blocks.
    pub fn next_few(&mut self, is_regular: bool) -> Vec<Result<Piece<F>>> {
        let (mut pieces, mut size) = (Vec::new(), 0);
        while let Some(piece) = self.next().transpose() {
            size += match &piece {
                Ok(piece) if is_regular => {
                    piece.chunk.as_ref().map_or(0, FileChunk::size).max(4096)
                }
                _ => CHUNK_SIZE,
            };
            pieces.push(piece);
            if size >= CHUNK_SIZE / 2 {
                break;
            }
        }
        pieces
    }

    /// `None` at the end of the last file. Blocks.
    pub fn next(&mut self) -> Result<Option<Piece<F>>> {
        let (chunker, chunk) = loop {
            if let Some((mut chunker, file)) = self.open.take() {
                let chunk = chunker.next(F::framing(&file))?;
                break (chunker, chunk.map(|chunk| FileChunk { chunk, file }));
            }
            let Some(entry) = self.entries.get_mut(self.current) else { return Ok(None) };
            if entry.may_have_more()? {
                break self.start()?;
            }
            self.current += 1;
        };
        let entry = &mut self.entries[self.current];
        if let Some(chunk) = &chunk {
            entry.position = chunker.position();
            self.open = Some((chunker, Arc::clone(&chunk.file)));
        } else {
            entry.position.is_end = !chunker.has_rest();
            self.current += 1;
        }
        Ok(Some(Piece { name: Arc::clone(&entry.source.name), chunk, position: entry.position }))
    }

    /// Opens the current file, and reads the first chunk after its position.
    fn start(&mut self) -> Result<(Chunker, Option<FileChunk<F::File>>)> {
        let Entry { source, position, .. } = &self.entries[self.current];
        let encoding = self.format.encoding();
        let chunker =
            |(text, trail)| Chunker::new(text, trail, &source.name, &self.pool, self.follows);
        if self.follows && source.is_transcoded(encoding)? {
            return Err(Error::new(format!(
                "{} is not UTF-8, so it cannot be followed",
                source.name
            ))
            .help("remove `follow`, or have the file written as UTF-8"));
        }
        let rest = (!position.is_start()).then(|| position.reopen(source, encoding)).transpose()?;
        let mut start = chunker((source.open(encoding)?, Trail::default()));
        let Some((file, first)) = self.format.start(&mut start)? else { return Ok((start, None)) };
        let (chunker, chunk) = match rest.map(chunker) {
            None => (start, Some(first)),
            Some(mut rest) => {
                let chunk = rest.next(F::framing(&file))?;
                (rest, chunk)
            }
        };
        Ok((chunker, chunk.map(|chunk| FileChunk { chunk, file: Arc::new(file) })))
    }
}

impl Entry {
    /// A file that has been read to its end may be removed. Blocks.
    fn may_have_more(&mut self) -> Result<bool> {
        match self.source.stamp()? {
            None if self.position.is_end => Ok(false),
            None if self.position.is_start() => Ok(true),
            None => Err(self.position.mismatch(&self.source, "has gone")),
            Some(stamp) => Ok(self.stamp.replace(stamp) != Some(stamp)),
        }
    }
}
