//! Records with one on each line, which is what the parser reads.

use super::scan;
use crate::formats::chunks::Chunk;
use crate::formats::walked::Span;

/// Records are copied until they take this much.
const MOST_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
pub(super) struct Lined<'a> {
    /// The lines, each with its line end, and some spare bytes.
    pub padded: &'a [u8],
    pub len: usize,
    pub lines: usize,
    /// Where each line starts, and the record that it is a copy of. Empty if it is no copy.
    starts: &'a [usize],
    records: &'a [Span<()>],
}

/// Holds copies of records.
#[derive(Default)]
pub(super) struct Copies {
    text: Vec<u8>,
    starts: Vec<usize>,
}

impl Copies {
    /// The first of the records, and no more than `most`.
    pub fn of<'a>(&'a mut self, text: &[u8], records: &'a [Span<()>], most: usize) -> Lined<'a> {
        self.text.clear();
        self.starts.clear();
        for (span, ()) in records.iter().take(most) {
            self.starts.push(self.text.len());
            scan::push_line(&text[span.clone()], &mut self.text);
            if self.text.len() >= MOST_BYTES {
                break;
            }
        }
        let len = self.text.len();
        scan::pad(&mut self.text);
        Lined { padded: &self.text, len, lines: self.starts.len(), starts: &self.starts, records }
    }
}

impl<'a> Lined<'a> {
    pub fn of(chunk: &'a Chunk) -> Self {
        let (padded, len, lines) = (chunk.padded(), chunk.text().len(), chunk.lines as usize);
        Self { padded, len, lines, starts: &[], records: &[] }
    }

    pub fn text(&self) -> &'a [u8] {
        &self.padded[..self.len]
    }

    /// Where the text that was copied has the byte at `offset`.
    pub fn origin(&self, offset: usize) -> usize {
        match self.starts.partition_point(|start| *start <= offset).checked_sub(1) {
            Some(line) => self.records[line].0.start + offset - self.starts[line],
            None => offset,
        }
    }

    /// [`Self::origin`] for the starts of some lines, in order.
    pub fn origins(&self, starts: &[u32]) -> Vec<usize> {
        match starts.len() == self.starts.len() {
            true => self.records[..starts.len()].iter().map(|(span, ())| span.start).collect(),
            false => starts.iter().map(|start| self.origin(*start as usize)).collect(),
        }
    }
}
