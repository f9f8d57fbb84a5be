//! The messages of an Arrow file or stream.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{Fields, Schema};
use arrow::ipc::{self, convert, reader};
use bytes::Bytes;

use super::batch::{self, Dictionaries, MOST_SIZE, RecordBatch};
use super::{CONTINUATION, MAGIC};
use crate::error::{Error, Result};
use crate::formats::columnar::group::{self, Group, Table};
use crate::formats::{Position, Ranges, Seekable, Source};

const MOST_METADATA: u64 = 256 << 20;
/// A column keeps alive the others that it was read with.
const MOST_JOINED: u64 = 256 << 10;

pub(crate) struct ArrowFile {
    input: Input,
    /// Where the messages that a footer lists start, dictionaries first.
    listed: Option<VecDeque<u64>>,

    schema: Schema,
    dictionaries: Arc<Dictionaries>,
    selected: Vec<usize>,
    fingerprint: u64,
}

enum Input {
    /// With the offset of what comes next.
    File(Ranges, u64),
    Pipe(BufReader<Box<dyn Read + Send>>),
}

impl Table for ArrowFile {
    const FORMAT: &'static str = "Arrow";

    fn open(source: &Source, _: bool) -> Result<Self> {
        let (mut input, fingerprint) = if source.is_pipe() {
            (Input::Pipe(BufReader::new(source.bytes()?)), 0)
        } else {
            let file = source.ranges()?;
            let fingerprint = Position::fingerprint(&mut Seekable::new(file.clone()))?;
            (Input::File(file, 0), fingerprint)
        };
        let foreign = || Error::new("it does not start like an Arrow file or stream");
        let (schema, listed) = match input.word()? {
            CONTINUATION => {
                let metadata = input.metadata(CONTINUATION)?.ok_or_else(foreign)?;
                let message = ipc::root_as_message(&metadata).map_err(corrupt)?;
                (schema(message.header_as_schema())?, None)
            }
            start if MAGIC.starts_with(&start) => {
                // Only the footer is sure to have the schema, and dictionaries may come last.
                let file = match input {
                    Input::File(file, _) => file,
                    Input::Pipe(rest) => Ranges::spool(&mut start.chain(rest))?,
                };
                let (schema, listed) = read_footer(&file)?;
                input = Input::File(file, 0);
                (schema, Some(listed))
            }
            _ => return Err(foreign()),
        };
        let (dictionaries, selected) = Default::default();
        Ok(Self { input, listed, schema, dictionaries, selected, fingerprint })
    }

    fn fields(&self) -> &Fields {
        self.schema.fields()
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn select(&mut self, columns: Vec<usize>) -> Result<()> {
        self.selected = columns;
        Ok(())
    }

    fn next_group(&mut self, skip: &mut usize) -> Result<Option<Group>> {
        while let Some(metadata) = self.next_metadata()? {
            let message = ipc::root_as_message(&metadata).map_err(corrupt)?;
            let body_len = group::span(0, message.bodyLength())?.end;
            if let Some(dictionary) = message.header_as_dictionary_batch() {
                let body = self.input.take(body_len)?;
                let described =
                    dictionary.data().ok_or_else(|| corrupt("a dictionary is empty"))?;
                let buffers = Vec::from_iter(described.buffers().into_iter().flatten().copied());
                batch::check_size(batch::unpacked_size(&described, &buffers, &body))?;
                let (known, version) = (Arc::make_mut(&mut self.dictionaries), message.version());
                reader::read_dictionary(&body.into(), dictionary, &self.schema, known, &version)?;
                continue;
            }
            let described = message.header_as_record_batch();
            let described = described.ok_or_else(|| corrupt("a message holds no rows"))?;
            let rows = batch::rows(&described)?;
            if rows <= *skip {
                *skip -= rows;
                self.input.parts(body_len, &[])?;
                continue;
            }
            let columns = batch::columns(&message, &described, self.fields(), &self.selected)?;
            let ranges = Vec::from_iter(columns.iter().map(|column| column.range.clone()));
            let bodies = self.input.parts(body_len, &ranges)?;
            return RecordBatch::group(&described, columns, bodies, &self.dictionaries).map(Some);
        }
        Ok(None)
    }
}

impl ArrowFile {
    /// That of the next message, after which the input is at its body.
    fn next_metadata(&mut self) -> Result<Option<Bytes>> {
        let has_ended = match (&mut self.input, &mut self.listed) {
            (Input::File(_, at), Some(listed)) => listed.pop_front().map(|it| *at = it).is_none(),
            (stream, _) => stream.has_ended()?,
        };
        if has_ended {
            return Ok(None);
        }
        let start = self.input.word()?;
        let metadata = self.input.metadata(start)?;
        if metadata.is_none() && !self.input.has_ended()? {
            return Err(Error::new("there is more after the end of its stream"));
        }
        Ok(metadata)
    }
}

/// The schema, and where the messages start.
fn read_footer(file: &Ranges) -> Result<(Schema, VecDeque<u64>)> {
    let end = file.len().saturating_sub(10);
    let tail = file.read(end..file.len())?;
    let Some(len) = tail.strip_suffix(MAGIC).and_then(|len| len.first_chunk()) else {
        return Err(Error::new("it does not end with `ARROW1`")
            .help("it is cut short, or still being written"));
    };
    let len = u64::from(u32::from_le_bytes(*len));
    if len > end.min(MOST_METADATA) {
        return Err(corrupt(format!("its footer has {len} bytes")));
    }
    let bytes = file.read(end - len..end)?;
    let footer = ipc::root_as_footer(&bytes).map_err(corrupt)?;
    let batches = footer.recordBatches().ok_or_else(|| corrupt("its footer lists no rows"))?;
    let blocks = footer.dictionaries().into_iter().flatten().chain(batches);
    let offsets = blocks.map(|block| Ok(group::span(block.offset(), 0)?.start));
    Ok((schema(footer.schema())?, offsets.collect::<Result<_>>()?))
}

fn schema(described: Option<ipc::Schema>) -> Result<Schema> {
    let described = described.ok_or_else(|| corrupt("it has no schema"))?;
    if !described.endianness().equals_to_target_endianness() {
        return Err(Error::new("its bytes are in another order than this machine's"));
    }
    Ok(convert::try_fb_to_schema(described)?)
}

pub(super) fn corrupt(how: impl ToString) -> Error {
    let how = how.to_string();
    Error::new(format!("it is corrupt: {}", how.lines().next().unwrap_or_default()))
}

impl Input {
    fn has_ended(&mut self) -> Result<bool> {
        Ok(match self {
            Self::File(file, at) => *at == file.len(),
            Self::Pipe(pipe) => pipe.fill_buf()?.is_empty(),
        })
    }

    /// That of a message whose first word has been read; `None` for the end of the stream.
    fn metadata(&mut self, start: [u8; 4]) -> Result<Option<Bytes>> {
        let len = if start == CONTINUATION { self.word()? } else { start };
        match u32::from_le_bytes(len).into() {
            0 => Ok(None),
            len @ ..=MOST_METADATA => self.take(len).map(Some),
            len => Err(corrupt(format!("a message starts with {len} bytes of metadata"))),
        }
    }

    fn word(&mut self) -> Result<[u8; 4]> {
        self.take(4).map(|bytes| std::array::from_fn(|at| bytes[at]))
    }

    fn take(&mut self, len: u64) -> Result<Bytes> {
        batch::check_size(len)?;
        let cut_short = || Error::new("it is cut short");
        match self {
            Self::File(file, at) if *at + len > file.len() => Err(cut_short()),
            Self::File(file, at) => {
                *at += len;
                Ok(file.read(*at - len..*at)?)
            }
            Self::Pipe(pipe) => {
                // The length is only a claim until the bytes have come.
                let mut bytes = Vec::with_capacity(len.min(MOST_SIZE / 64) as usize);
                let is_whole = pipe.take(len).read_to_end(&mut bytes)? as u64 == len;
                is_whole.then(|| bytes.into()).ok_or_else(cut_short)
            }
        }
    }

    /// Some parts of the next `len` bytes, all of which are passed over.
    fn parts(&mut self, len: u64, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.iter().any(|range| range.end > len) {
            return Err(corrupt("a column lies outside its batch"));
        }
        match self {
            Self::File(file, at) if *at + len <= file.len() => {
                let sizes = ranges.iter().map(|range| range.end - range.start);
                batch::check_size(sizes.fold(0, u64::saturating_add))?;
                let ranges = Vec::from_iter(ranges.iter().map(|it| *at + it.start..*at + it.end));
                *at += len;
                group::fetch(file, &ranges, MOST_JOINED)
            }
            _ => {
                let body = self.take(len)?;
                Ok(ranges.iter().map(|it| body.slice(it.start as usize..it.end as usize)).collect())
            }
        }
    }
}
