//! What the steps that make rows of whole documents ask of a format.

use std::borrow::Cow;
use std::io::Read;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::walked::Flaw;
use super::{Source, lines};
use crate::error::{Error, Location, Result};
use crate::row::BatchBuilder;
use crate::row::Value;
use crate::state::{Budget, Reservation};

/// The longest document that is held in memory.
const LONGEST_DOCUMENT: usize = 1 << 30;
/// A file is read in portions of this size. A shorter document is not counted in the budget.
const PORTION: usize = 64 << 10;
const BATCH_ROWS: usize = 8192;

/// Makes rows of a document.
pub(crate) trait Query: Send + Sync + 'static {
    /// Blocks.
    fn run(&self, document: Document, rows: &mut Answers) -> Result<()>;
}

#[derive(Clone, Copy)]
pub(crate) enum Document<'a> {
    Text(&'a [u8]),
    File(&'a Source),
}

impl<'a> Document<'a> {
    /// All its text, with the share of the budget that it and its tree take. `open` gives the text
    /// of a file, and `tree_size` tells what a part of that adds to the tree.
    pub(super) fn read(
        self,
        budget: &Arc<Budget>,
        open: impl FnOnce(&Source) -> Result<Box<dyn Read + Send>>,
        tree_size: fn(&[u8]) -> usize,
    ) -> Result<(Cow<'a, [u8]>, Option<Reservation>)> {
        const ADVICE: &str = "read it a record at a time, with `read_json` or `read_xml`";
        let too_large = |name: &str| {
            let limit = bytesize::ByteSize(budget.limit as u64);
            Error::new(format!("{name} is too large to search within the memory limit of {limit}"))
                .help(format!("raise `--memory-limit`, or {ADVICE}"))
        };
        let source = match self {
            Self::Text(text) if text.len() < PORTION => return Ok((text.into(), None)),
            Self::Text(text) => {
                let mut memory = budget.table();
                let fits = memory.claim(tree_size(text));
                return fits
                    .then(|| (text.into(), Some(memory)))
                    .ok_or_else(|| too_large("the text"));
            }
            Self::File(source) => source,
        };
        let (mut file, mut memory) = (open(source)?, budget.table());
        let (mut text, mut size) = (Vec::new(), 0);
        loop {
            let start = text.len();
            let read = (&mut file).take(PORTION as u64).read_to_end(&mut text);
            let len = read.map_err(|why| Error::io("read", &source.name, why))?;
            size += len + tree_size(&text[start..]);
            if text.len() > LONGEST_DOCUMENT {
                return Err(
                    Error::new(format!("{} is larger than 1 GiB", source.name)).help(ADVICE)
                );
            } else if text.len() >= PORTION && !memory.claim(size) {
                return Err(too_large(&source.name));
            } else if len < PORTION {
                return Ok((text.into(), Some(memory)));
            }
        }
    }

    /// Says where in `text` a mistake is.
    pub(super) fn blame(self, text: &[u8], Flaw(offset, error): Flaw) -> Error {
        self.in_line(lines::count(&text[..offset.min(text.len())]) + 1, error)
    }

    pub(super) fn in_line(self, line: u64, error: Error) -> Error {
        match self {
            Self::File(it) => error.at(Location { file: Arc::clone(&it.name), line, column: None }),
            Self::Text(_) if line == 1 => error,
            Self::Text(_) => error.prefixed(format_args!("in line {line} of the text")),
        }
    }
}

/// Gathers the rows of some documents into batches.
pub(crate) struct Answers<'a> {
    /// For each column of the query, its place among those that are needed.
    places: &'a [Option<usize>],
    schema: &'a SchemaRef,
    builder: BatchBuilder,
    /// For a document that is held whole.
    pub(super) budget: &'a Arc<Budget>,
    /// The number of the document that is being read, and that of each row so far.
    pub document: u32,
    documents: Vec<u32>,
    send: &'a dyn Fn(RecordBatch, Vec<u32>) -> Result<()>,
}

impl<'a> Answers<'a> {
    pub fn new(
        places: &'a [Option<usize>],
        schema: &'a SchemaRef,
        budget: &'a Arc<Budget>,
        send: &'a dyn Fn(RecordBatch, Vec<u32>) -> Result<()>,
    ) -> Result<Self> {
        let builder = BatchBuilder::new(Arc::clone(schema), 0)?;
        Ok(Self { places, schema, builder, budget, document: 0, documents: Vec::new(), send })
    }

    pub(super) fn is_needed(&self, column: usize) -> bool {
        self.places[column].is_some()
    }

    /// Sets a column of the next row, once at most. The others are null.
    pub(super) fn set<'v>(&mut self, column: usize, value: impl Into<Value<'v>>) -> Result<()> {
        self.places[column].map_or(Ok(()), |place| self.builder.push(place, &value.into()))
    }

    pub(super) fn end_row(&mut self) -> Result<()> {
        self.builder.end_row();
        self.documents.push(self.document);
        if self.builder.is_full(BATCH_ROWS) { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        let next = BatchBuilder::new(Arc::clone(self.schema), self.documents.len())?;
        let rows = std::mem::replace(&mut self.builder, next).finish()?;
        (self.send)(rows, std::mem::take(&mut self.documents))
    }
}
