//! The first chunks of the input, from which its columns are inferred.

use arrow::datatypes::FieldRef;

use super::{FileChunk, Files, Format, Piece, Position, Source};
use crate::error::{Error, Location, Result};
use crate::row::infer::Inference;
use crate::row::{Type, format, types};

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
    pub follows: bool,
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
        sources.iter().for_each(|source| files.add(source.clone(), Position::default()));
        let mut sample =
            Self { files, pieces: Vec::new(), failure: None, is_regular, follows, size: 0 };
        sample.read_up_to(1);
        sample.failure.take().map_or(Ok(sample), Err)
    }

    /// Reads as much as types are inferred from.
    pub fn fill(&mut self) {
        self.read_up_to(SAMPLE_SIZE);
    }

    pub(super) fn chunks(&self) -> impl Iterator<Item = &FileChunk<F::File>> {
        self.pieces.iter().filter_map(|piece| piece.chunk.as_ref())
    }

    /// Whether no other records will be read.
    pub(super) fn is_all(&self) -> bool {
        !self.follows && (self.failure.is_some() || !self.files.has_more())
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

/// What a sample says of one column.
#[derive(Clone, Default)]
pub(super) struct Evidence {
    pub inference: Inference,
    /// The value that made the column a string, and its place.
    doubt: Option<String>,
}

impl Evidence {
    /// Whether the column is a string, whatever else comes. `text` is the value seen last.
    pub fn is_string(&mut self, text: &[u8], place: impl FnOnce() -> Location) -> bool {
        let is_string = self.inference.kind() == Type::String;
        if is_string && self.doubt.is_none() {
            let text = format::quoted(&String::from_utf8_lossy(text));
            self.doubt = Some(format!("{} has {text}", place()));
        }
        is_string
    }

    /// `is_all` says whether the sample is the whole input.
    pub fn field(self, name: &str, declared: Option<Type>, is_all: bool) -> FieldRef {
        let string = |doubt| types::with_doubt(&Type::String.field(name), doubt);
        match (declared, self.inference.kind(), self.doubt) {
            (Some(kind), ..) => self.inference.field(name, kind),
            (None, Type::Null, _) if !is_all => string("it is empty in the first rows".into()),
            (None, Type::String, Some(doubt)) => string(doubt),
            (None, kind, _) => self.inference.field(name, kind),
        }
    }
}
