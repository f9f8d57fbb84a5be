//! Several files as one stream of chunks.
//!
//! Only one file is open at a time. One that has grown is opened again at its [`Position`], just
//! as it is after a restore.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::chunks::{CHUNK_SIZE, Pool};
use super::following::{Presence, Sighting};
use super::position::Position;
use super::source::Source;
use super::stamp::Stamp;
use crate::error::{Error, Result};
use crate::row::Value;

/// How much is read in one go. Waking a thread for each chunk would take a tenth of a run.
const READ_SIZE: usize = 7 * CHUNK_SIZE / 2;

/// A type of file that holds a series of records. Each copy of a step has a clone of it, made after
/// the sample was read.
pub(crate) trait Format: Clone + Send + Sync + 'static {
    type Chunk: Records;
    type Reader: Reader<Chunk = Self::Chunk>;

    /// Opens a file, to be read from a position that its reader gave, or from the start. Blocks.
    fn open(&mut self, source: &Source, from: Position, visit: &Visit) -> Result<Self::Reader>;

    /// Places at which a file can be divided into about so many parts, if it can. Blocks.
    fn cuts(&mut self, _: &Source, _parts: u64) -> Result<Vec<Position>> {
        Ok(Vec::new())
    }
}

/// The serial part of reading one file, which should do as little as it can.
pub(crate) trait Reader: Send + 'static {
    type Chunk;

    /// `None` if there are no more whole records. Blocks.
    fn next(&mut self) -> Result<Option<Self::Chunk>>;

    /// Where the last chunk ends.
    fn position(&self) -> Position;

    /// Whether it has seen part of a record that is still being written.
    fn has_rest(&self) -> bool {
        false
    }
}

/// Whole records of one file, which any core can parse.
pub(crate) trait Records: Send + 'static {
    /// About how many bytes they take, or will take as rows.
    fn size(&self) -> usize;
}

/// Makes rows of chunks. Each core has its own.
pub(crate) trait Parser<Chunk>: Send + 'static {
    /// The good rows, with the needed columns. `lines`, if given, gets the line of each. Each of
    /// the other rows is given to `reject`, as the text of every column.
    fn parse(
        &mut self,
        chunk: &mut Chunk,
        lines: Option<&mut Vec<i64>>,
        reject: &mut Reject,
    ) -> Result<RecordBatch>;

    /// Whether [`parse`](Self::parse) has left records of the chunk for another batch.
    fn has_more(&self, _: &Chunk) -> bool {
        false
    }
}

pub(crate) type Reject<'a> = dyn FnMut(Vec<Value<'static>>, Error) -> Result<()> + 'a;

/// Why a file is being opened.
#[derive(Clone, Default)]
pub(crate) struct Visit {
    /// Whether the file may grow.
    pub follows: bool,
    /// Whether to tell the user of what is passed over. It holds for one visit to each file.
    pub reports: bool,
    /// Whether its positions go into checkpoints.
    pub is_saved: bool,
    /// One of the format's [cuts](Format::cuts), at which to stop.
    pub until: Option<Position>,
    pub(super) pool: Arc<Pool>,
}

/// Progress in one file.
pub(crate) struct Piece<F: Format> {
    pub name: Arc<str>,
    /// How many files were added before it.
    pub index: usize,
    /// With `None`, the file has no more whole records.
    pub chunk: Option<F::Chunk>,
    /// Where the chunk ends.
    pub position: Position,
}

pub(crate) struct Files<F: Format> {
    pub format: F,
    pub(super) visit: Visit,
    entries: Vec<Entry>,
    /// The entry that is open, or is to be opened next.
    current: usize,
    open: Option<F::Reader>,
}

struct Entry {
    source: Source,
    position: Position,
    until: Option<Position>,
    /// How the file looked when it was last opened.
    stamp: Option<Stamp>,
    /// For a file that is followed: what the last look showed, and its identity.
    sighted: Option<(Presence, u64)>,
}

impl<F: Format> Files<F> {
    pub fn new(format: F, follows: bool) -> Self {
        let visit = Visit { follows, reports: true, ..Visit::default() };
        Self { format, visit, entries: Vec::new(), current: 0, open: None }
    }

    /// Says whether its positions go into checkpoints.
    pub fn set_saved(&mut self, is_saved: bool) {
        self.visit.is_saved = is_saved;
    }

    /// Adds a file, to be read from `position` on.
    pub fn add(&mut self, source: Source, position: Position) {
        self.add_up_to(source, position, None);
    }

    pub fn add_up_to(&mut self, source: Source, position: Position, until: Option<Position>) {
        self.entries.push(Entry { source, position, until, stamp: None, sighted: None });
    }

    /// Says what has become of the file that was added after `index` others. None may be open.
    pub fn relocate(&mut self, index: usize, sighting: &Sighting) {
        let entry = &mut self.entries[index];
        if *entry.source.name != sighting.path {
            entry.source = Source::file(&sighting.path);
        }
        entry.stamp.take_if(|stamp| stamp.identity != sighting.identity);
        entry.sighted = Some((sighting.presence, sighting.identity));
    }

    pub fn has_more(&self) -> bool {
        self.current < self.entries.len()
    }

    /// Whether the next read may wait for a server.
    pub fn is_remote(&self) -> bool {
        self.entries.get(self.current).is_some_and(|entry| entry.source.is_remote())
    }

    /// Forgets the files, all of which have been read.
    pub fn clear(&mut self) {
        self.entries.clear();
        self.current = 0;
    }

    /// Starts another pass over the files, for what has been added to them.
    pub fn look_again(&mut self) {
        self.current = 0;
    }

    /// A few chunks' worth of pieces, or one of a pipe. An error comes last. Blocks.
    pub fn next_few(&mut self, is_regular: bool) -> Vec<Result<Piece<F>>> {
        let (mut pieces, mut size) = (Vec::new(), 0);
        while let Some(piece) = self.next().transpose() {
            size += match &piece {
                Ok(piece) if is_regular => piece.chunk.as_ref().map_or(0, Records::size).max(4096),
                _ => READ_SIZE,
            };
            pieces.push(piece);
            if size >= READ_SIZE {
                break;
            }
        }
        pieces
    }

    /// `None` at the end of the last file. Blocks.
    pub fn next(&mut self) -> Result<Option<Piece<F>>> {
        let mut reader = loop {
            if let Some(reader) = self.open.take() {
                break reader;
            }
            let Some(entry) = self.entries.get_mut(self.current) else { return Ok(None) };
            if self.visit.follows {
                entry.source.check_followable()?;
            }
            // Only the first visit compares stamps, or a growing file would be summed at each.
            let mut from = entry.position;
            from.stamp.take_if(|_| entry.stamp.is_some());
            if entry.may_have_more()? {
                let reports = self.visit.reports && entry.position.is_start();
                let visit = Visit { reports, until: entry.until, ..self.visit.clone() };
                let opened = self.format.open(&entry.source, from, &visit);
                if !entry.has_moved()? {
                    break opened?;
                }
                entry.stamp = None;
            }
            self.current += 1;
        };
        let (chunk, index) = (reader.next()?, self.current);
        let entry = &mut self.entries[index];
        if chunk.is_some() {
            entry.position = reader.position();
            self.open = Some(reader);
        } else {
            entry.position.is_end = !reader.has_rest();
            self.current += 1;
        }
        entry.position.stamp = entry.stamp;
        let name = Arc::clone(&entry.source.name);
        Ok(Some(Piece { name, index, chunk, position: entry.position }))
    }
}

impl Entry {
    /// A file that has been read to its end may be removed. Blocks.
    fn may_have_more(&mut self) -> Result<bool> {
        let stamp = match self.sighted {
            None => self.source.stamp()?,
            Some((Presence::Gone | Presence::Displaced, _)) => None,
            Some((Presence::There, identity)) => match self.source.stamp()? {
                Some(stamp) if stamp.identity == identity => Some(stamp),
                // The next look will show where it is.
                _ => return Ok(false),
            },
        };
        match stamp {
            None if self.position.is_end => Ok(false),
            None if self.position.is_start() && self.sighted.is_none() => Ok(true),
            None => Err(self.position.mismatch(&self.source, "has gone")),
            Some(stamp) => Ok(self.stamp.replace(stamp) != Some(stamp)),
        }
    }

    /// Whether a file that is followed has left its path since the last look. Blocks.
    fn has_moved(&self) -> Result<bool> {
        self.sighted.map_or(Ok(false), |(_, identity)| Ok(!self.source.has_identity(identity)?))
    }
}
