//! Hands a column's pages to its decoder, once there is room for what they will become.

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{CompressionCodec, Encoding};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;

use super::allowance::Meter;
use super::delta::Deltas;
use super::pages::{MOST_PAGE_SIZE, Pages};

/// What a decoder keeps for an entry of a dictionary or an item of a list, besides its bytes.
const ITEM_SIZE: u64 = 16;

pub(super) struct Metered {
    pages: SerializedPageReader<Pages>,
    column: ColumnDescPtr,
    /// One that is undone here, since the crate would go on past the size that a page claims.
    codec: Option<CompressionCodec>,
    meter: Arc<Meter>,
}

impl Metered {
    pub fn new(
        pages: Arc<Pages>,
        column: ColumnDescPtr,
        codec: CompressionCodec,
        rows: usize,
        meter: Arc<Meter>,
    ) -> Result<Self> {
        let is_ours = matches!(codec, CompressionCodec::GZIP | CompressionCodec::BROTLI);
        let described = ColumnChunkMetaData::builder(Arc::clone(&column))
            .set_compression_codec(if is_ours { CompressionCodec::UNCOMPRESSED } else { codec })
            .set_data_page_offset(pages.range.start as i64)
            .set_total_compressed_size((pages.range.end - pages.range.start) as i64)
            .build()?;
        let pages = SerializedPageReader::new(pages, &described, rows, None)?;
        Ok(Self { pages, column, codec: is_ours.then_some(codec), meter })
    }

    fn inflate(&self, page: &mut Page) -> Result<()> {
        let (bytes, levels) = match page {
            Page::DataPageV2 { is_compressed: false, .. } => return Ok(()),
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
            }
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
        };
        let (levels, packed) = bytes.split_at_checked(levels).ok_or_else(corrupt)?;
        let source: Box<dyn Read> = match self.codec {
            Some(_) if packed.is_empty() => return Ok(()),
            Some(CompressionCodec::GZIP) => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Some(_) => Box::new(brotli::Decompressor::new(packed, 64 << 10)),
            None => return Ok(()),
        };
        let (mut plain, most) = (levels.to_vec(), self.meter.left().min(MOST_PAGE_SIZE));
        if source.take(most + 1).read_to_end(&mut plain)? as u64 > most {
            return self.meter.take(u64::MAX);
        }
        *bytes = Bytes::from(plain);
        Ok(())
    }

    fn admit(&self, page: &Page) -> Result<()> {
        let count = u64::from(page.num_values());
        // Other values are decoded a chunk at a time, but one row's list can hold all of a page.
        let items = if page.is_dictionary_page() {
            count * ITEM_SIZE
        } else if self.column.max_rep_level() > 0 {
            count * ITEM_SIZE.max(self.column.type_length().max(0) as u64)
        } else {
            0
        };
        self.meter.take(page.buffer().len() as u64 + items)?;
        if !matches!(
            page.encoding(),
            Encoding::DELTA_LENGTH_BYTE_ARRAY | Encoding::DELTA_BYTE_ARRAY
        ) {
            return Ok(());
        }
        let values = self.values(page).ok_or_else(corrupt)?;
        if values.is_empty() {
            return Ok(());
        }
        // All the lengths are decoded at once.
        let lengths = |bytes| {
            let lengths = Deltas::new(bytes).filter(|it| it.count <= count).ok_or_else(corrupt)?;
            self.meter.take(4 * lengths.count).map(|()| lengths)
        };
        let first = lengths(values)?;
        if page.encoding() == Encoding::DELTA_BYTE_ARRAY {
            // These are of what each value repeats from the one before.
            let (repeated, rest) = first.sum().ok_or_else(corrupt)?;
            self.meter.take(repeated)?;
            lengths(rest)?;
        }
        Ok(())
    }

    /// What follows a page's levels.
    fn values<'a>(&self, page: &'a Page) -> Option<&'a [u8]> {
        match page {
            Page::DataPage { buf, num_values, rep_level_encoding, def_level_encoding, .. } => {
                let levels = [
                    (self.column.max_rep_level(), rep_level_encoding),
                    (self.column.max_def_level(), def_level_encoding),
                ];
                levels.iter().filter(|(most, _)| *most > 0).try_fold(
                    &buf[..],
                    |rest, (most, how)| {
                        rest.get(
                            match how {
                                Encoding::RLE => {
                                    4 + u32::from_le_bytes(*rest.first_chunk()?) as usize
                                }
                                _ => {
                                    (*num_values as usize * (most.ilog2() as usize + 1)).div_ceil(8)
                                }
                            }..,
                        )
                    },
                )
            }
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                buf.get(*def_levels_byte_len as usize + *rep_levels_byte_len as usize..)
            }
            Page::DictionaryPage { .. } => None,
        }
    }
}

fn corrupt() -> ParquetError {
    ParquetError::General("a page has impossible lengths".into())
}

impl PageReader for Metered {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.pages.get_next_page()? else { return Ok(None) };
        self.inflate(&mut page)?;
        self.admit(&page).map(|()| Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }
}

impl Iterator for Metered {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
