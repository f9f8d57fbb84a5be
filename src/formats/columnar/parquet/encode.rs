//! A column of a row group as pages.
//!
//! The parquet crate's writer makes a level and an index for each value, and compares each string
//! twice for the statistics. With flat columns of few types none of that is needed: Arrow's bitmap
//! of nulls is the levels, and a dictionary gives the statistics.

use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute;
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType,
};
use foldhash::fast::RandomState;
use hashbrown::HashMap;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use serde_bytes::ByteBuf;

use super::plain::{Number, Plain, View, natives};
use super::write::{ColumnChunk, MOST_SMALL_DIGITS, ParquetCompression};
use crate::error::Result;
use crate::row::Type;
use crate::row::format::append_first;

/// A dictionary is given up if it reaches this many values with hardly a repeat.
const TRIAL: usize = 1024;
const LEAST_REPEATS: usize = 16;

pub(super) struct ColumnWriter<'a> {
    compressor: Compressor,
    to: TrackedWrite<&'a mut Vec<u8>>,
    /// The page in hand, not yet compressed.
    page: Vec<u8>,
    chunk: ColumnChunk,
}

enum Compressor {
    None,
    /// With space that is used again, since new space would have to be zeroed.
    Snappy(Box<snap::raw::Encoder>, Vec<u8>),
    Zstd(zstd::bulk::Compressor<'static>),
    Gzip,
}

/// The rows of one page.
struct Cells {
    len: usize,
    nulls: Option<NullBuffer>,
    /// Those that are not null.
    values: ArrayRef,
}

impl<'a> ColumnWriter<'a> {
    pub fn new(compression: ParquetCompression, to: &'a mut Vec<u8>) -> Result<Self> {
        let compressor = match compression {
            ParquetCompression::None => Compressor::None,
            ParquetCompression::Snappy => {
                Compressor::Snappy(Box::new(snap::raw::Encoder::new()), Vec::new())
            }
            ParquetCompression::Zstd => Compressor::Zstd(zstd::bulk::Compressor::new(3)?),
            ParquetCompression::Gzip => Compressor::Gzip,
        };
        let (to, chunk) = (TrackedWrite::new(to), ColumnChunk::default());
        Ok(Self { compressor, to, page: Vec::new(), chunk })
    }

    /// Appends a column, with a page for each array.
    pub fn write<'b>(
        &mut self,
        kind: Type,
        arrays: impl Iterator<Item = &'b ArrayRef>,
    ) -> Result<ColumnChunk> {
        let pages = &arrays.map(Cells::new).collect::<Result<Vec<_>>>()?[..];
        self.chunk.nulls = pages.iter().map(|it| (it.len - it.values.len()) as u64).sum();
        match kind {
            Type::String => self.values(pages, |it| View::all(it.as_string_view())),
            Type::Binary => self.values(pages, |it| View::all(it.as_binary_view())),
            Type::Integer => self.values(pages, natives::<Int64Type>),
            Type::Number => self.values(pages, |it| natives::<Float64Type>(it).map(Number::new)),
            Type::Decimal { precision: ..=MOST_SMALL_DIGITS, .. } => {
                self.values(pages, |it| natives::<Decimal128Type>(it).map(|value| value as i64))
            }
            Type::Decimal { .. } => self.values(pages, natives::<Decimal128Type>),
            Type::Date => self.values(pages, natives::<Date32Type>),
            Type::Timestamp => self.values(pages, natives::<TimestampMicrosecondType>),
            Type::Boolean => self.booleans(pages),
            Type::Null => self.values(pages, |_| std::iter::empty::<i32>()),
        }?;
        self.to.flush()?;
        Ok(std::mem::take(&mut self.chunk))
    }

    fn values<'p, V: Plain, I: ExactSizeIterator<Item = V> + Clone>(
        &mut self,
        pages: &'p [Cells],
        values: impl Fn(&'p ArrayRef) -> I,
    ) -> Result<()> {
        let all = pages.iter().map(|cells| values(&cells.values));
        let mut extremes = None;
        if let Some((entries, indices)) = dictionary(all.clone()) {
            widen(&mut extremes, entries.iter().copied());
            V::put_all(entries.iter().copied(), &mut self.page);
            let (num_values, encoding) = (entries.len() as u32, Encoding::PLAIN);
            self.put(|buf| Page::DictionaryPage { buf, num_values, encoding, is_sorted: false })?;
            self.chunk.dictionary_size = self.chunk.size;
            let mut indices = &indices[..];
            for cells in pages {
                let (ours, rest) = indices.split_at(cells.values.len());
                self.data(cells, Encoding::RLE_DICTIONARY, |to| pack(ours, entries.len(), to))?;
                indices = rest;
            }
        } else {
            for (cells, values) in pages.iter().zip(all) {
                widen(&mut extremes, values.clone());
                self.data(cells, Encoding::PLAIN, |to| V::put_all(values, to))?;
            }
        }
        self.chunk.bounds = extremes.and_then(V::bounds).map(|it| it.map(ByteBuf::from));
        Ok(())
    }

    fn booleans(&mut self, pages: &[Cells]) -> Result<()> {
        let (mut count, mut trues) = (0, 0);
        for cells in pages {
            let values = cells.values.as_boolean().values();
            (count, trues) = (count + values.len(), trues + values.count_set_bits());
            self.data(cells, Encoding::PLAIN, |to| put_bits(values, to))?;
        }
        let bounds = [trues == count, trues > 0].map(|it| ByteBuf::from([u8::from(it)]));
        self.chunk.bounds = (count > 0).then_some(bounds);
        Ok(())
    }

    fn data(
        &mut self,
        cells: &Cells,
        encoding: Encoding,
        put_values: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        let page = &mut self.page;
        page.extend([0; 4]);
        if let Some(nulls) = &cells.nulls {
            put_varint(cells.len.div_ceil(8) << 1 | 1, page);
            put_bits(nulls.inner(), page);
        } else {
            put_varint(cells.len << 1, page);
            page.push(1);
        }
        let levels = page.len() as u32 - 4;
        page[..4].copy_from_slice(&levels.to_le_bytes());
        put_values(page);
        self.put(|buf| Page::DataPage {
            buf,
            num_values: cells.len as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })
    }

    /// Compresses the page in hand, and appends it after its header.
    fn put(&mut self, describe: impl FnOnce(bytes::Bytes) -> Page) -> Result<()> {
        let compressed = match &mut self.compressor {
            Compressor::None => self.page.clone(),
            Compressor::Snappy(snappy, space) => {
                space.resize(space.len().max(snap::raw::max_compress_len(self.page.len())), 0);
                let len = snappy.compress(&self.page, space).map_err(std::io::Error::from)?;
                space[..len].to_vec()
            }
            Compressor::Zstd(zstd) => zstd.compress(&self.page)?,
            Compressor::Gzip => {
                let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
                gzip.write_all(&self.page)?;
                gzip.finish()?
            }
        };
        let page = CompressedPage::new(describe(compressed.into()), self.page.len());
        let written = SerializedPageWriter::new(&mut self.to).write_page(page)?;
        self.chunk.size += written.compressed_size as u64;
        self.chunk.uncompressed_size += written.uncompressed_size as u64;
        self.page.clear();
        Ok(())
    }
}

impl Cells {
    fn new(array: &ArrayRef) -> Result<Self> {
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let values = match &nulls {
            Some(nulls) => compute::filter(array, &BooleanArray::new(nulls.inner().clone(), None))?,
            None => ArrayRef::clone(array),
        };
        Ok(Self { len: array.len(), nulls, values })
    }
}

/// The distinct values, and the place of each value among them; `None` if too few repeat.
fn dictionary<V: Plain>(
    pages: impl Iterator<Item: ExactSizeIterator<Item = V>> + Clone,
) -> Option<(Vec<V>, Vec<u16>)> {
    let len: usize = pages.clone().map(|values| values.len()).sum();
    let most = (len / 4).min(u16::MAX.into());
    let mut places = HashMap::with_capacity_and_hasher(most.min(TRIAL), RandomState::default());
    let (mut entries, mut indices) = (Vec::new(), Vec::with_capacity(len));
    for values in pages {
        for value in values {
            if let Some(index) = places.get(&value) {
                indices.push(*index);
                continue;
            }
            let index = entries.len();
            if index == most || index == TRIAL && indices.len() < TRIAL + LEAST_REPEATS {
                return None;
            }
            places.insert(value, index as u16);
            entries.push(value);
            indices.push(index as u16);
        }
    }
    (len > 0).then_some((entries, indices))
}

fn widen<V: Plain>(extremes: &mut Option<[V; 2]>, mut values: impl Iterator<Item = V>) {
    let Some(start) = extremes.or_else(|| values.next().map(|first| [first; 2])) else { return };
    let widened = |[least, greatest]: [V; 2], value: V| [least.min(value), greatest.max(value)];
    *extremes = Some(values.fold(start, widened));
}

/// Appends places in a dictionary of `entries` values, as one run.
fn pack(indices: &[u16], entries: usize, to: &mut Vec<u8>) {
    let width = (entries - 1).max(1).ilog2() as usize + 1;
    to.push(width as u8);
    let Some(first) = indices.first() else { return };
    if indices.iter().all(|index| index == first) {
        put_varint(indices.len() << 1, to);
        return to.extend(&first.to_le_bytes()[..width.div_ceil(8)]);
    }
    put_varint(indices.len().div_ceil(8) << 1 | 1, to);
    let mut put = |eight: &[u16; 8]| {
        let [low, high] = [&eight[..4], &eight[4..]]
            .map(|four| four.iter().rev().fold(0, |bits, index| bits << width | u64::from(*index)));
        append_first(&(u128::from(high) << (4 * width) | u128::from(low)).to_le_bytes(), width, to);
    };
    let (eights, rest) = indices.as_chunks();
    eights.iter().for_each(&mut put);
    if !rest.is_empty() {
        put(&std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)));
    }
}

fn put_bits(bits: &BooleanBuffer, to: &mut Vec<u8>) {
    let end = to.len() + bits.len().div_ceil(8);
    to.extend(bits.bit_chunks().iter_padded().flat_map(u64::to_le_bytes));
    to.truncate(end);
}

fn put_varint(mut value: usize, to: &mut Vec<u8>) {
    while value >= 0x80 {
        to.push(value as u8 | 0x80);
        value >>= 7;
    }
    to.push(value as u8);
}
