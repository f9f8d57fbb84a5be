//! The pages of one column in one row group. The reader fetches them just ahead of the decoders,
//! which then need not wait for the file, and lets go of them behind.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;

use bytes::{Buf, Bytes};
use parquet::basic::CompressionCodec;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use super::thrift::PageHeader;
use crate::error::{Error, Result};
use crate::formats::Ranges;
use crate::sync::Lock;

pub(super) const MOST_PAGE_SIZE: u64 = 1 << 30;
/// A page may claim this size even if the footer gives less for its whole column.
const HARMLESS_SIZE: u64 = 16 << 20;

pub(super) struct Pages {
    /// Where they are in the file.
    pub range: Range<u64>,
    cutter: Mutex<Cutter>,
    /// Each with its header, and its offset in the file.
    ready: Mutex<VecDeque<(u64, Bytes)>>,
}

struct Cutter {
    file: Ranges,
    /// The part of the column that is not yet cut into pages.
    rest: Range<u64>,
    /// The start of the rest.
    held: Bytes,
    /// How much is fetched at a time.
    window: u64,
    /// That of the whole column, by the footer.
    uncompressed_size: u64,
    /// How many times its size a page can inflate to.
    most_inflation: u64,
    /// How many values the pages so far hold.
    values: u64,
}

impl Pages {
    /// `held` is as much of the `range` as has been fetched already.
    pub fn new(
        file: &Ranges,
        range: Range<u64>,
        held: Bytes,
        window: u64,
        column: &ColumnChunkMetaData,
    ) -> Self {
        use CompressionCodec::{LZ4, LZ4_RAW, SNAPPY, ZSTD};
        let (file, rest) = (file.clone(), range.clone());
        let uncompressed_size = column.uncompressed_size() as u64;
        // For these the crate sets aside what a page claims.
        let most_inflation = match column.compression_codec() {
            SNAPPY => 22,
            LZ4 | LZ4_RAW => 256,
            ZSTD => 1 << 16,
            _ => u64::MAX,
        };
        let cutter =
            Cutter { file, rest, held, window, uncompressed_size, most_inflation, values: 0 };
        Self { range, cutter: cutter.into(), ready: Mutex::default() }
    }

    /// Fetches the pages that hold the first `values` values. Blocks.
    pub fn load(&self, values: u64) -> Result<()> {
        let mut cutter = self.cutter.locked();
        while cutter.values < values {
            let page = cutter.cut()?;
            self.ready.locked().push_back(page);
        }
        Ok(())
    }

    /// The rest of the page that has this offset. Blocks, unless that page has been fetched.
    fn page_from(&self, offset: u64) -> Result<Bytes> {
        loop {
            let mut ready = self.ready.locked();
            while ready.pop_front_if(|(start, page)| *start + page.len() as u64 <= offset).is_some()
            {
            }
            if let Some((start, page)) = ready.front() {
                return Ok(page.slice(offset.saturating_sub(*start) as usize..));
            }
            drop(ready);
            let mut cutter = self.cutter.locked();
            if cutter.rest.start <= offset {
                let page = cutter.cut()?;
                self.ready.locked().push_back(page);
            }
        }
    }
}

impl Cutter {
    fn cut(&mut self) -> Result<(u64, Bytes)> {
        let (start, left) = (self.rest.start, self.rest.end - self.rest.start);
        let header = loop {
            let held = self.held.len() as u64;
            match PageHeader::read(&self.held) {
                Some(header) => break header,
                None if held < left.min(HARMLESS_SIZE) => self.hold(held * 2 + 1)?,
                None => return Err(Error::new(format!("there is no page at byte {start}"))),
            }
        };
        let (len, most) = (header.len + header.size, self.uncompressed_size.max(HARMLESS_SIZE));
        if len > left
            || header.uncompressed_size > most
            || header.uncompressed_size > header.size.saturating_mul(self.most_inflation)
            || header.entries > header.uncompressed_size
        {
            return Err(Error::new(format!("the page at byte {start} has impossible sizes")));
        }
        if header.size.max(header.uncompressed_size) > MOST_PAGE_SIZE {
            return Err(Error::new(format!("the page at byte {start} is larger than 1 GiB"))
                .help("have the file written with smaller pages"));
        }
        self.hold(len)?;
        let content = &self.held[header.len as usize..len as usize];
        if header.checksum != 0 && header.checksum != crc32fast::hash(content) {
            return Err(Error::new(format!("the page at byte {start} fails its checksum"))
                .help("the file is damaged; get another copy of it"));
        }
        self.rest.start += len;
        self.values += header.values;
        Ok((start, self.held.split_to(len as usize)))
    }

    fn hold(&mut self, len: u64) -> Result<()> {
        if (self.held.len() as u64) < len {
            let Range { start, end } = self.rest;
            self.held = self.file.read(start..end.min(start + len.max(self.window)))?;
        }
        Ok(())
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.range.end
    }
}

impl ChunkReader for Pages {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(self.page_from(start).map_err(|why| ParquetError::External(why.into()))?.reader())
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes, ParquetError> {
        if len == 0 {
            return Ok(Bytes::new());
        }
        self.get_read(start)?.into_inner().get_bytes(0, len)
    }
}
