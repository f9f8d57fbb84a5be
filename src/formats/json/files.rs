//! Tells JSON lines from other JSON, and cuts either into chunks.

use std::sync::Arc;

use encoding_rs::Encoding;
use fearless_simd::{Level, dispatch};

use super::path::Path;
use super::skip::{Skipped, Skipper};
use super::walk::Walker;
use crate::error::Result;
use crate::formats::chunks::{self, Chunker, Framing};
use crate::formats::text::TextReader;
use crate::formats::walked::{Found, WalkReader};
use crate::formats::{self, FileChunk, Format, Position, Records, Source, TextFormat, Visit};

/// A file whose first object is longer than this is not taken for lines.
const LONGEST_FIRST_LINE: usize = 1 << 20;

#[derive(Clone)]
pub(crate) struct Json {
    pub records: Option<Arc<Path>>,
    pub encoding: Option<&'static Encoding>,
}

/// Lines can be followed, and a broken one cannot take the next with it.
pub(crate) enum Reader {
    Lines(TextReader<JsonLines>),
    Documents(WalkReader<Walker>),
}

pub(crate) enum Chunk {
    Lines(FileChunk<()>),
    Found(Found<()>),
}

impl Format for Json {
    type Chunk = Chunk;
    type Reader = Reader;

    fn open(&mut self, source: &Source, from: Position, visit: &Visit) -> Result<Reader> {
        let mut chunker = Chunker::open(source, self.encoding, visit)?;
        let is_clear = |text: &[u8]| text.len() >= LONGEST_FIRST_LINE || is_lines(text).is_some();
        let is_lines = self.records.is_none()
            && chunker.peek(is_clear)?.is_none_or(|text| {
                is_lines(text).unwrap_or(text.len() < LONGEST_FIRST_LINE || visit.follows)
            });
        if is_lines {
            let mut format = JsonLines(self.encoding);
            return TextReader::new(&mut format, chunker, source, from, visit).map(Reader::Lines);
        } else if visit.follows {
            return Err(chunker
                .failure("the file is not JSON lines, so it cannot be followed")
                .help("remove `follow`, or have one object written on each line"));
        }
        let records = self.records.clone().map_or_else(|| Path::new("$").map(Arc::new), Ok)?;
        let walker = Walker::new(&records);
        WalkReader::new(chunker, walker, source, self.encoding, from).map(Reader::Documents)
    }

    fn cuts(&mut self, source: &Source, parts: u64) -> Result<Vec<Position>> {
        match self.open(source, Position::default(), &Visit::default())? {
            Reader::Lines(_) => JsonLines(self.encoding).cuts(source, parts),
            Reader::Documents(_) => Ok(Vec::new()),
        }
    }
}

/// Whether the first object has a line to itself, whole or cut off; `None` if it is too early to say.
fn is_lines(text: &[u8]) -> Option<bool> {
    let text = text[..text.len().min(LONGEST_FIRST_LINE)].trim_ascii_start();
    if *text.first()? != b'{' {
        return Some(text[0] != b'[');
    }
    let (line, rest) = text.split_at(memchr::memchr(b'\n', text).unwrap_or(text.len()));
    match dispatch!(Level::new(), simd => Skipper::default().skip(simd, line)) {
        Some(Skipped::Whole(len)) => match line[len..].trim_ascii_start() {
            [] => (!rest.is_empty()).then_some(true),
            [next, ..] => Some(!matches!(next, b'{' | b'[' | b',')),
        },
        Some(Skipped::OpenQuote(_)) => Some(true),
        None if memchr::memchr(b'\r', line.trim_ascii_end()).is_some() => Some(false),
        None => {
            let second = rest.iter().find(|byte| !matches!(byte, b'\n' | b'\r'))?;
            Some(*second == b'{' && !line.trim_ascii_end().ends_with(b"["))
        }
    }
}

impl formats::Reader for Reader {
    type Chunk = Chunk;

    fn next(&mut self) -> Result<Option<Chunk>> {
        Ok(match self {
            Self::Lines(reader) => reader.next()?.map(Chunk::Lines),
            Self::Documents(reader) => reader.next()?.map(Chunk::Found),
        })
    }

    fn position(&self) -> Position {
        match self {
            Self::Lines(reader) => reader.position(),
            Self::Documents(reader) => reader.position(),
        }
    }

    fn has_rest(&self) -> bool {
        matches!(self, Self::Lines(reader) if reader.has_rest())
    }
}

impl Chunk {
    pub(super) fn text(&self) -> &chunks::Chunk {
        match self {
            Self::Lines(lines) => &lines.chunk,
            Self::Found(found) => &found.chunk,
        }
    }
}

impl Records for Chunk {
    fn size(&self) -> usize {
        self.text().text().len()
    }
}

#[derive(Clone)]
pub(crate) struct JsonLines(Option<&'static Encoding>);

impl TextFormat for JsonLines {
    type File = ();

    fn encoding(&self) -> Option<&'static Encoding> {
        self.0
    }

    fn start(&mut self, chunker: &mut Chunker) -> Result<Option<((), chunks::Chunk)>> {
        Ok(chunker.next(LineEnds::default())?.map(|chunk| ((), chunk)))
    }

    fn framing(_: &()) -> impl Framing {
        LineEnds::default()
    }
}

/// A line end is never part of a JSON value.
#[derive(Default)]
struct LineEnds {
    searched: usize,
}

impl Framing for LineEnds {
    const ADVICE: &str = "JSON lines have one object a line";
    const HAS_LONE_RETURNS: bool = false;

    fn whole_records(&mut self, text: &[u8]) -> Option<(usize, u64)> {
        let start = std::mem::replace(&mut self.searched, text.len());
        let end = start + memchr::memrchr(b'\n', &text[start..])? + 1;
        Some((end, memchr::memchr_iter(b'\n', &text[start..end]).count() as u64))
    }
}
