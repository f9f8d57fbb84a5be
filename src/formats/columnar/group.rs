//! What a columnar format gives its reader, and what the formats share to give it.
//!
//! A group of rows can be of any size, and a column can only be decoded from its start. So a group
//! is cut into chunks of rows that share its decoders, and the cores divide the columns between
//! them.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use bytes::Bytes;

use crate::error::{Error, Result};
use crate::formats::{Ranges, Source};
use crate::sync::Lock;

/// A chunk's rows should leave their lane in one go.
const CHUNK_BYTES: u64 = 2 << 20;
/// Each column costs a chunk something, so one of wide rows may be this large for 1,024 of them.
const WIDE_CHUNK_BYTES: u64 = 16 << 20;

/// An open file. Its methods block.
pub(crate) trait Table: Sized + Send + 'static {
    /// What messages call the format.
    const FORMAT: &'static str;

    fn open(source: &Source, wants_extremes: bool) -> Result<Self>;

    fn fields(&self) -> &Fields;

    /// What tells this file from another.
    fn fingerprint(&self) -> u64;

    /// The rows of each group, if that is known without reading them.
    fn group_sizes(&self) -> Vec<u64> {
        Vec::new()
    }

    /// For each group, a value that is not above and one that is not below those of a column.
    fn extremes(&self, _column: usize) -> Option<[ArrayRef; 2]> {
        None
    }

    /// Says which columns to read, in ascending order.
    fn select(&mut self, columns: Vec<usize>) -> Result<()>;

    /// The next group that has more than `skip` rows. Those before it are taken off `skip`.
    fn next_group(&mut self, skip: &mut usize) -> Result<Option<Group>>;
}

/// A row group, or a record batch.
pub(crate) struct Group {
    pub rows: usize,
    /// How many rows each chunk has, but for the last.
    pub chunk_rows: usize,
    pub row_size: usize,
    pub decoder: Arc<dyn Decoder>,
}

/// The selected columns of a group. Each method is called once for each chunk.
pub(crate) trait Decoder: Send + Sync {
    /// Reads what it takes to decode a chunk. Chunks come in order. Blocks.
    fn load(&self, _rows: Range<usize>) -> Result<()> {
        Ok(())
    }

    fn decode(&self, rows: Range<usize>) -> Result<Vec<ArrayRef>>;
}

impl Group {
    /// `decoder` is given the rows of a chunk. `bytes` is the size of the columns, uncompressed.
    pub(super) fn new<D: Decoder + 'static>(
        rows: usize,
        columns: usize,
        bytes: u64,
        decoder: impl FnOnce(usize) -> Result<D>,
    ) -> Result<Self> {
        let row_size = (bytes / rows as u64).clamp(8 * columns as u64 + 1, 1 << 30);
        let least = (WIDE_CHUNK_BYTES / row_size).clamp(1, 1024);
        let chunk_rows = 1 << (CHUNK_BYTES / row_size).clamp(least, 1 << 15).ilog2();
        let (chunk_rows, row_size) = (rows.min(chunk_rows), row_size as usize);
        Ok(Self { rows, chunk_rows, row_size, decoder: Arc::new(decoder(chunk_rows)?) })
    }
}

/// What `work` gives for each item. It leaves those that another core is at work on until last.
pub(super) fn share<T, R>(
    items: &[Mutex<T>],
    work: impl Fn(&mut T) -> Result<R>,
) -> Result<Vec<R>> {
    let free = Vec::from_iter(items.iter().map(|item| Some(work(&mut *item.try_lock().ok()?))));
    let results = free.into_iter().zip(items);
    results.map(|(done, item)| done.unwrap_or_else(|| work(&mut item.locked()))).collect()
}

/// The bytes of each range. Neighbours are read at once, up to `most` bytes, since a request to an
/// object store is slow. Blocks.
pub(super) fn fetch(file: &Ranges, mut ranges: &[Range<u64>], most: u64) -> Result<Vec<Bytes>> {
    const PADDING: u64 = 256;
    let mut fetched = Vec::with_capacity(ranges.len());
    while let Some(Range { start, .. }) = ranges.first() {
        let neighbours = ranges.array_windows().take_while(|[before, next]| {
            (before.end..before.end + PADDING).contains(&next.start) && next.end - start <= most
        });
        let (joined, rest) = ranges.split_at(neighbours.count() + 1);
        let bytes = file.read(*start..joined[joined.len() - 1].end)?;
        let part =
            |it: &Range<u64>| bytes.slice((it.start - start) as usize..(it.end - start) as usize);
        fetched.extend(joined.iter().map(part));
        ranges = rest;
    }
    Ok(fetched)
}

/// The bytes that an offset and a length in a file refer to.
pub(super) fn span(offset: i64, len: i64) -> Result<Range<u64>> {
    match offset.checked_add(len) {
        Some(end) if offset >= 0 && len >= 0 && end < 1 << 62 => Ok(offset as u64..end as u64),
        _ => Err(Error::new(format!("it refers to {len} bytes at byte {offset}"))),
    }
}
