//! Reads documents that hold their records inside them, as JSON and XML do.
//!
//! A [`Walk`] finds the records, in order, and any core then makes rows of them with an
//! [`Extract`]. What a walk knows is not saved: to resume, it goes over the file's start again.

use std::ops::Range;

use arrow::array::RecordBatch;
use encoding_rs::Encoding;

use super::chunks::{Chunk, Chunker, Lines};
use super::{Parser, Position, Reader, Records, Reject, Source, lines};
use crate::error::{Error, Result};
use crate::row::format::quoted;
use crate::row::{Value, batch};

/// How many different keys, or attributes and elements, a sample may have.
pub(super) const MOST_NAMES: usize = 4096;

/// An error, and its offset in the text.
pub(crate) struct Flaw(pub usize, pub Error);

impl Flaw {
    /// For a key, an attribute or an element that the sample did not have.
    pub(super) fn stranger(offset: usize, what: &str, name: &str) -> Self {
        let shown = quoted(name);
        let error = Error::new(format!(
            "the {what} {shown} is not in the first records, so it is not a field"
        ));
        let advice = "declare it under `fields`, or `select` the fields to keep";
        Self(offset, error.in_field(name).with_code("layout").help(advice))
    }

    pub(super) fn not_utf8(offset: usize) -> Self {
        let error = Error::new("the text is not UTF-8").with_code("encoding");
        Self(offset, error.help("set `encoding`, such as `windows-1252` or `utf-16le`"))
    }
}

/// Where a record is in the text, and what the walk has noted of it.
pub(crate) type Span<Note> = (Range<usize>, Note);

/// Finds the records of one document.
pub(crate) trait Walk: Sized + Send + 'static {
    type Note: Send + 'static;

    /// What to tell the user of a record that does not end.
    const ADVICE: &str;

    /// Goes as far as it can. Each call is given the text that has not been taken, and more.
    fn walk(&mut self, text: &[u8], is_all: bool) -> Result<(), Flaw>;

    /// The length of the text that it is done with, and the records in that.
    fn take(&mut self) -> (usize, Vec<Span<Self::Note>>);

    /// The records of a whole document.
    fn all(mut self, text: &[u8]) -> Result<Vec<Span<Self::Note>>, Flaw> {
        self.walk(text, true).map(|()| self.take().1)
    }
}

/// Makes rows of records.
pub(crate) trait Extract: Send + 'static {
    type Note;

    /// Takes a batch's worth of the first records, and one at least if there is one.
    fn extract(&mut self, text: &[u8], records: &[Span<Self::Note>]) -> Result<Extracted>;
}

pub(crate) struct Extracted {
    /// How many records were taken.
    pub taken: usize,
    /// Some may be `bad`.
    pub rows: RecordBatch,
    /// The offset of each row.
    pub starts: Vec<usize>,
    pub bad: Vec<Bad>,
}

/// A record to reject.
pub(crate) struct Bad {
    /// Its row, if it has one.
    pub row: Option<usize>,
    /// The text of each column, and then the whole record.
    pub texts: Vec<Value<'static>>,
    /// One at least.
    pub flaws: Vec<Flaw>,
}

impl Extracted {
    /// Does what is left of [`Parser::parse`].
    pub(super) fn deliver(
        self,
        chunk: &Chunk,
        numbers: Option<&mut Vec<i64>>,
        reject: &mut Reject,
    ) -> Result<RecordBatch> {
        let (bad_rows, mut lines) =
            (Vec::from_iter(self.bad.iter().filter_map(|bad| bad.row)), Lines::of(chunk));
        if let Some(numbers) = numbers {
            let good = (0..self.starts.len()).filter(|row| bad_rows.binary_search(row).is_err());
            numbers.extend(good.map(|row| lines.line(self.starts[row]) as i64));
        }
        for Bad { texts, flaws, .. } in self.bad {
            let errors = flaws.into_iter().map(|Flaw(at, error)| error.at(lines.locate(at)));
            Error::all(errors).or_else(|error| reject(texts, error))?;
        }
        if bad_rows.is_empty() { Ok(self.rows) } else { batch::without(&self.rows, bad_rows) }
    }
}

/// Some text of a file, and the records in it.
pub(crate) struct Found<Note> {
    pub(super) chunk: Chunk,
    records: Vec<Span<Note>>,
    /// How many have been made rows of.
    taken: usize,
}

impl<Note> Found<Note> {
    pub(super) fn records(&self) -> &[Span<Note>] {
        &self.records[self.taken..]
    }
}

impl<Note: Send + 'static> Records for Found<Note> {
    fn size(&self) -> usize {
        self.chunk.text().len()
    }
}

impl<E: Extract> Parser<Found<E::Note>> for E {
    fn parse(
        &mut self,
        found: &mut Found<E::Note>,
        lines: Option<&mut Vec<i64>>,
        reject: &mut Reject,
    ) -> Result<RecordBatch> {
        let extracted = self.extract(found.chunk.text(), found.records())?;
        found.taken += extracted.taken;
        extracted.deliver(&found.chunk, lines, reject)
    }

    fn has_more(&self, found: &Found<E::Note>) -> bool {
        !found.records().is_empty()
    }
}

pub(crate) struct WalkReader<W> {
    chunker: Chunker,
    /// `None` at the end.
    walker: Option<W>,
    /// The end of what has been given out, in this run or an earlier one.
    given: u64,
}

impl<W: Walk> WalkReader<W> {
    /// `chunker` is at the start of `source`. Blocks.
    pub(super) fn new(
        chunker: Chunker,
        walker: W,
        source: &Source,
        encoding: Option<&'static Encoding>,
        from: Position,
    ) -> Result<Self> {
        let is_done = !from.is_start() && !from.has_more(source, encoding)? && from.is_end;
        let walker = (!is_done).then_some(walker);
        Ok(Self { chunker, walker, given: from.offset() })
    }
}

impl<W: Walk> Reader for WalkReader<W> {
    type Chunk = Found<W::Note>;

    fn next(&mut self) -> Result<Option<Self::Chunk>> {
        while let Some(walker) = &mut self.walker {
            let (text, is_all) = self.chunker.rest();
            // A `\r` at the cut is most likely half of a line end, whose `\n` counts.
            let lines = |len| lines::count(text[..len].strip_suffix(b"\r").unwrap_or(&text[..len]));
            if let Err(Flaw(at, error)) = walker.walk(text, is_all) {
                let line = lines(at);
                return Err(error.at(self.chunker.place(line)));
            }
            let ((len, mut records), start) = (walker.take(), self.chunker.position().offset());
            records.retain(|(span, _)| start + span.start as u64 >= self.given);
            let (lines, end) = (lines(len), start + len as u64);
            if is_all {
                self.walker = None;
            }
            // The last chunk may be empty. Its position spares a resumed run the whole file.
            if !records.is_empty() || is_all && end > self.given {
                let chunk = self.chunker.cut(len, lines);
                self.given = end;
                return Ok(Some(Found { chunk, records, taken: 0 }));
            }
            if len > 0 {
                self.chunker.skip(len, lines);
            }
            if !is_all {
                self.chunker.read_more(W::ADVICE)?;
            }
        }
        Ok(None)
    }

    fn position(&self) -> Position {
        self.chunker.position()
    }
}
