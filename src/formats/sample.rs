//! The first chunks of the input, from which its columns are inferred.

use super::{Files, Format, Piece, Position, Records, Source};
use crate::error::{Error, Result};

/// Types are inferred from this much of the input…
const SAMPLE_SIZE: usize = 1 << 20;
/// …or from this many chunks, since each small file takes a buffer of its own.
const SAMPLE_CHUNKS: usize = 1000;

/// Its methods block.
pub(crate) struct Sample<F: Format> {
    /// The rest of the input.
    pub files: Files<F>,
    pub pieces: Vec<Piece<F>>,
    /// It belongs to the run, after the rows before it.
    pub failure: Option<Error>,
    /// Whether no source is a pipe.
    pub is_regular: bool,
    /// Whether the run may read records that could not be sampled now.
    pub is_open_ended: bool,
    size: usize,
}

impl<F: Format> Sample<F> {
    /// Reads the first chunk, if there is one.
    pub fn new(sources: &[Source], format: F, follows: bool) -> Result<Self> {
        let pipe = sources.iter().find(|source| source.is_pipe());
        let is_regular = pipe.is_none();
        if let Some(pipe) = pipe.filter(|_| follows) {
            return Err(Error::invalid(format!(
                "{} is not a file, so it cannot be followed",
                pipe.name
            ))
            .about("follow")
            .help("remove `follow`: a pipe is read until it is closed"));
        }
        let mut files = Files::new(format, follows);
        // The run reads a file again, but goes on from the sample of a pipe.
        files.visit.reports = !is_regular;
        sources.iter().for_each(|source| files.add(source.clone(), Position::default()));
        let (pieces, is_open_ended) = (Vec::new(), follows);
        let mut sample = Self { files, pieces, failure: None, is_regular, is_open_ended, size: 0 };
        sample.read_up_to(1);
        sample.failure.take().map_or(Ok(sample), Err)
    }

    /// Reads as much as types are inferred from.
    pub fn fill(&mut self) {
        self.read_up_to(SAMPLE_SIZE);
    }

    pub fn chunks(&self) -> impl Iterator<Item = &F::Chunk> {
        self.pieces.iter().filter_map(|piece| piece.chunk.as_ref())
    }

    /// Whether no other records will be read.
    pub fn is_all(&self) -> bool {
        !self.is_open_ended && (self.failure.is_some() || !self.files.has_more())
    }

    fn read_up_to(&mut self, size: usize) {
        while self.size < size && self.failure.is_none() {
            match self.files.next() {
                Ok(Some(piece)) => {
                    let least = SAMPLE_SIZE / SAMPLE_CHUNKS;
                    self.size += piece.chunk.as_ref().map_or(0, |it| it.size().max(least));
                    self.pieces.push(piece);
                }
                Ok(None) => break,
                Err(error) => self.failure = Some(error),
            }
        }
    }
}
