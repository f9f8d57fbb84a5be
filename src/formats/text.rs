//! Reads the formats whose files are cut into chunks of text.

use std::sync::Arc;

use encoding_rs::Encoding;

use super::chunks::{Chunk, Chunker, FileChunk, Framing};
use super::position::Position;
use super::split::even_cuts;
use super::{Format, Reader, Sieve, Source, Visit};
use crate::error::{Error, Result};

/// A [`Format`] that can resume at an offset, and follow a file as it grows.
pub(crate) trait TextFormat: Clone + Send + Sync + 'static {
    /// What is known of a file once its start has been read.
    type File: Send + Sync + 'static;

    fn encoding(&self) -> Option<&'static Encoding> {
        None
    }

    fn sieve(&self) -> Option<Arc<Sieve>> {
        None
    }

    /// Reads the start of a file, up to its first records; `None` if it is empty. Blocks.
    fn start(&mut self, chunker: &mut Chunker) -> Result<Option<(Self::File, Chunk)>>;

    fn framing(file: &Self::File) -> impl Framing;

    /// Takes off a chunk what ends a file that does not grow, and is none of its records. Returns
    /// whether a later chunk may have that. Blocks.
    fn cut_footer(&self, _: &mut FileChunk<Self::File>, _: &Source) -> Result<bool> {
        Ok(false)
    }
}

pub(crate) struct TextReader<F: TextFormat> {
    chunker: Chunker,
    /// `None` if the file has no start yet.
    file: Option<Arc<F::File>>,
    /// What was read with the start.
    first: Option<Chunk>,
    /// What it takes to find a footer, while one may come.
    footer: Option<(F, Source)>,
}

impl<F: TextFormat> Format for F {
    type Chunk = FileChunk<F::File>;
    type Reader = TextReader<F>;

    fn open(&mut self, source: &Source, from: Position, visit: &Visit) -> Result<Self::Reader> {
        let source = &mut source.clone();
        source.sieve = self.sieve();
        let start = Chunker::open(source, self.encoding(), visit)?;
        let reader = TextReader::new(self, start, source, from, visit)?;
        let footer = (!visit.follows).then(|| (self.clone(), source.clone()));
        Ok(TextReader { footer, ..reader })
    }

    /// Only a pass from the start shows which line ends are inside quotes, and the lines' numbers.
    fn cuts(&mut self, source: &Source, parts: u64) -> Result<Vec<Position>> {
        if self.sieve().is_some() || !source.can_seek_in_text(self.encoding())? {
            return Ok(Vec::new());
        }
        let mut reader = self.open(source, Position::default(), &Visit::default())?;
        let next = || Some(reader.next().transpose()?.map(|_| reader.position()));
        even_cuts(std::iter::from_fn(next), source.size()?, parts)
    }
}

impl<F: TextFormat> TextReader<F> {
    /// `start` is at the start of `source`. Blocks.
    pub(super) fn new(
        format: &mut F,
        mut start: Chunker,
        source: &Source,
        from: Position,
        visit: &Visit,
    ) -> Result<Self> {
        let encoding = format.encoding();
        if visit.follows && source.is_transcoded(encoding)? {
            let what = format!("{} is not UTF-8, so it cannot be followed", source.name);
            return Err(Error::new(what).help("remove `follow`, or have the file written as UTF-8"));
        }
        let chunker = |(text, trail)| Chunker::new(text, trail, &source.name, visit);
        let rest = (!from.is_start()).then(|| from.reopen(source, encoding)).transpose()?;
        let (file, first) = format.start(&mut start)?.unzip();
        let file = file.map(Arc::new);
        Ok(match rest {
            None => TextReader { chunker: start, file, first, footer: None },
            Some(rest) => TextReader { chunker: chunker(rest), file, first: None, footer: None },
        })
    }
}

impl<F: TextFormat> Reader for TextReader<F> {
    type Chunk = FileChunk<F::File>;

    fn next(&mut self) -> Result<Option<Self::Chunk>> {
        let Some(file) = &self.file else { return Ok(None) };
        let chunk = match self.first.take() {
            None => self.chunker.next(F::framing(file))?,
            first => first,
        };
        let Some(chunk) = chunk else { return Ok(None) };
        let mut chunk = FileChunk { chunk, file: Arc::clone(file) };
        if let Some((format, source)) = &self.footer
            && !format.cut_footer(&mut chunk, source)?
        {
            self.footer = None;
        }
        Ok(Some(chunk))
    }

    fn position(&self) -> Position {
        self.chunker.position()
    }

    fn has_rest(&self) -> bool {
        self.chunker.has_rest()
    }
}
