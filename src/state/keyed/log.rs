//! The keys as a checkpoint holds them: blocks of `hash`, `key` and `entry`, in which a later row
//! replaces an earlier one of its key, and a null entry removes it.

use std::sync::Arc;

use arrow::array::{
    ArrayBuilder, ArrayRef, AsArray, LargeBinaryBuilder, RecordBatch, UInt64Builder,
};
use arrow::datatypes::UInt64Type;

use super::hash_encoded;
use crate::error::{Error, Result};
use crate::row::batch;
use crate::state::{Block, Store};

pub(super) struct Log {
    blocks: Vec<Block>,
    rows: usize,
    bytes: usize,
    /// What `bytes` was when it last had each key once.
    compact_bytes: Option<usize>,
    hashes: UInt64Builder,
    keys: LargeBinaryBuilder,
    entries: LargeBinaryBuilder,
    store: Store,
}

impl Log {
    pub fn new(store: &Store) -> Self {
        Self {
            blocks: Vec::new(),
            rows: 0,
            bytes: 0,
            compact_bytes: None,
            hashes: UInt64Builder::new(),
            keys: LargeBinaryBuilder::new(),
            entries: LargeBinaryBuilder::new(),
            store: store.clone(),
        }
    }

    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// Whether it is time to start again from the `live` keys. Its rows do not tell it all: a few
    /// large entries may be logged again and again, and a trickle makes many small blocks.
    pub fn is_wasteful(&self, live: usize) -> bool {
        self.rows > 2 * live
            || self.compact_bytes.is_some_and(|it| self.bytes > 4 * it + batch::MOST_BYTES)
            || self.blocks.len() > 256 + self.bytes / (8 << 10)
    }

    /// Blocks.
    pub fn push(&mut self, key: &[u8], entry: Option<&[u8]>) -> Result<()> {
        self.hashes.append_value(hash_encoded(key));
        self.keys.append_value(key);
        self.entries.append_option(entry);
        let size = self.keys.values_slice().len() + self.entries.values_slice().len();
        if size + 24 * self.hashes.len() >= self.store.budget.working_size().min(batch::MOST_BYTES)
        {
            self.cut()?;
        }
        Ok(())
    }

    /// Ends a series of pushes. Blocks.
    pub fn flush(&mut self) -> Result<()> {
        self.cut()?;
        self.compact_bytes.get_or_insert(self.bytes);
        Ok(())
    }

    fn cut(&mut self) -> Result<()> {
        if self.hashes.is_empty() {
            return Ok(());
        }
        let rows = RecordBatch::try_from_iter_with_nullable([
            ("hash", Arc::new(self.hashes.finish()) as ArrayRef, false),
            ("key", Arc::new(self.keys.finish()), false),
            ("entry", Arc::new(self.entries.finish()), true),
        ])?;
        let block = self.store.keep_blocking(&rows)?;
        self.rows += rows.num_rows();
        self.bytes += block.size();
        self.blocks.push(block);
        Ok(())
    }
}

/// A key's hash, the key, and its entry unless that was removed.
type Change<'a> = (u64, &'a [u8], Option<&'a [u8]>);

pub(super) fn read(rows: &RecordBatch) -> Result<impl Iterator<Item = Change<'_>>> {
    let bytes = |name| rows.column_by_name(name)?.as_binary_opt::<i64>();
    let hashes = rows.column_by_name("hash").and_then(|it| it.as_primitive_opt::<UInt64Type>());
    let (Some(hashes), Some(keys), Some(entries)) = (hashes, bytes("key"), bytes("entry")) else {
        return Err(Error::new("its saved rows are not keyed state"));
    };
    Ok(entries.iter().enumerate().map(|(row, entry)| (hashes.value(row), keys.value(row), entry)))
}
