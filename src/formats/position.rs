//! How far a file has been read, and whether it is still the same file.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use encoding_rs::Encoding;
use flate2::CrcReader;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::Source;
use super::chunks::CHUNK_SIZE;
use super::stamp::Stamp;
use crate::error::{Error, Result};

/// How many bytes each hash covers. Checkpoints depend on it.
const HASHED: usize = 1024;
const FINGERPRINTED: u64 = 4096;

/// A place between two records. It is stored in checkpoints.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position {
    /// In the text as UTF-8, without a byte-order mark; or in records.
    offset: u64,
    /// How many lines come before it.
    lines: u64,
    /// The hash of the first bytes.
    head: u64,
    /// The hash of the bytes before `offset`.
    tail: u64,
    /// In a run with checkpoints, the CRC-32 of all those bytes; or, in records, of a local file.
    #[serde(default)]
    sum: Option<u32>,
    /// How the file looked when it was opened. If it no longer does, the hashes of its ends are not
    /// enough to show that it is the same.
    #[serde(default)]
    pub(super) stamp: Option<Stamp>,
    /// Whether the file was seen to end here.
    pub is_end: bool,
}

/// What it takes to make the [`Position`] after the text so far.
#[derive(Default)]
pub(super) struct Trail {
    offset: u64,
    lines: u64,
    head: Vec<u8>,
    tail: Vec<u8>,
    sum: Option<u32>,
}

impl Trail {
    /// At the start of a text. Only a position that is to be saved is worth a sum of all of it.
    pub fn new(is_saved: bool) -> Self {
        Self { sum: is_saved.then_some(0), ..Self::default() }
    }

    pub fn pass(&mut self, text: &[u8], lines: u64) {
        if let Some(sum) = &mut self.sum {
            let mut hasher = crc32fast::Hasher::new_with_initial(*sum);
            hasher.update(text);
            *sum = hasher.finalize();
        }
        self.offset += text.len() as u64;
        self.lines += lines;
        self.head.extend(&text[..text.len().min(HASHED - self.head.len())]);
        self.tail.extend(&text[text.len().saturating_sub(HASHED)..]);
        self.tail.drain(..self.tail.len().saturating_sub(HASHED));
    }

    /// The number of the line that comes next.
    pub fn line(&self) -> u64 {
        self.lines + 1
    }

    pub fn position(&self) -> Position {
        let [head, tail] = [&self.head, &self.tail].map(|bytes| XxHash3_64::oneshot(bytes));
        let Self { offset, lines, sum, .. } = *self;
        Position { offset, lines, head, tail, sum, stamp: None, is_end: false }
    }
}

impl Position {
    /// For a file that is not cut by lines: the place after some `records` of the file that has
    /// this [`fingerprint`](Self::fingerprint).
    pub fn counted(records: u64, fingerprint: u64) -> Self {
        Self { offset: records, lines: records, head: fingerprint, ..Self::default() }
    }

    /// Checks that a [counted](Self::counted) position is in this file, and gives it what a later
    /// check needs. Blocks.
    pub fn confirmed(self, source: &Source, fingerprint: u64, is_saved: bool) -> Result<Self> {
        let stamps = self.stamp.zip(source.stamp()?);
        // In a bucket or an archive, the stamp stands for the content.
        let sum = match self.sum {
            Some(sum) if stamps.is_some_and(|(old, new)| old == new) => Some(sum),
            _ if is_saved && source.is_local() => Some(sum_of(source, source.stored(0)?)?),
            _ => None,
        };
        let is_same = match self.sum.zip(sum) {
            Some((old, new)) => old == new,
            None => stamps.is_none_or(|(old, new)| old == new || old.identity != new.identity),
        };
        match self.is_start() || self.head == fingerprint && is_same {
            true => Ok(Self { sum, ..Self::counted(self.offset, fingerprint) }),
            false => Err(self.mismatch(source, "has been changed or replaced")),
        }
    }

    /// The place after some `records` of the file of a [confirmed](Self::confirmed) position.
    pub fn at(self, records: u64) -> Self {
        Self { offset: records, lines: records, ..self }
    }

    /// A hash of a file's length and both its ends, where formats keep their indexes. It leaves the
    /// file at its start. Blocks.
    pub fn fingerprint(file: &mut (impl Read + Seek)) -> io::Result<u64> {
        let len = file.seek(SeekFrom::End(0))?;
        let mut bytes = len.to_le_bytes().to_vec();
        for start in [len.saturating_sub(FINGERPRINTED), 0] {
            file.seek(SeekFrom::Start(start))?;
            file.take(FINGERPRINTED).read_to_end(&mut bytes)?;
        }
        file.rewind()?;
        Ok(XxHash3_64::oneshot(&bytes))
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    pub fn is_start(&self) -> bool {
        self.offset == 0
    }

    /// The text from here on, if what comes before it is what was read. Blocks.
    pub(super) fn reopen(
        &self,
        source: &Source,
        encoding: Option<&'static Encoding>,
    ) -> Result<(Box<dyn Read + Send>, Trail)> {
        let (mut rest, trail) = self.check(source, encoding)?;
        if !matches!(trail.tail[..], [.., b'\n' | b'\r']) && !take(source, &mut rest, 1)?.is_empty()
        {
            return Err(self.mismatch(source, "has had its last line extended"));
        }
        Ok((rest, trail))
    }

    /// Whether text follows, if what comes before it is what was read. Blocks.
    pub(super) fn has_more(
        &self,
        source: &Source,
        encoding: Option<&'static Encoding>,
    ) -> Result<bool> {
        Ok(!take(source, &mut self.check(source, encoding)?.0, 1)?.is_empty())
    }

    fn check(
        &self,
        source: &Source,
        encoding: Option<&'static Encoding>,
    ) -> Result<(Box<dyn Read + Send>, Trail)> {
        let len = self.offset.min(HASHED as u64);
        let head = take(source, &mut source.open(encoding)?, len)?;
        let mut rest = source.open_at(self.offset - len, encoding)?;
        let tail = take(source, &mut rest, len)?;
        let trail = Trail { offset: self.offset, lines: self.lines, head, tail, sum: self.sum };
        let how = if (trail.tail.len() as u64) < len {
            "has become shorter"
        } else if trail.position() != (Self { stamp: None, is_end: false, ..*self })
            || self.is_edited(source, encoding)?
        {
            "has been changed or replaced"
        } else {
            return Ok((rest, trail));
        };
        Err(self.mismatch(source, how))
    }

    /// Reads all that comes before it again, unless the file looks as it did.
    fn is_edited(&self, source: &Source, encoding: Option<&'static Encoding>) -> Result<bool> {
        let Some((sum, stamp)) = self.sum.zip(self.stamp) else { return Ok(false) };
        if source.stamp()? == Some(stamp) {
            return Ok(false);
        }
        Ok(sum_of(source, source.open(encoding)?.take(self.offset))? != sum)
    }

    /// The error for a file that no longer has this position.
    pub(super) fn mismatch(&self, source: &Source, how: &str) -> Error {
        Error::new(format!("{} {how} since it was read up to line {}", source.name, self.lines))
            .help("put the file back as it was, or start over (with checkpoints, `--fresh`)")
    }
}

fn sum_of(source: &Source, bytes: impl Read) -> Result<u32> {
    let mut bytes = CrcReader::new(BufReader::with_capacity(CHUNK_SIZE, bytes));
    io::copy(&mut bytes, &mut io::sink()).map_err(|why| Error::io("read", &source.name, why))?;
    Ok(bytes.crc().sum())
}

fn take(source: &Source, text: &mut dyn Read, len: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(len as usize);
    let taken = text.take(len).read_to_end(&mut bytes);
    taken.map(|_| bytes).map_err(|why| Error::io("read", &source.name, why))
}
