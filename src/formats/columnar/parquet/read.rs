//! The row groups of a Parquet file, and their decoders.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Fields;
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Type as Physical;
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};

use super::allowance::{Allowance, Meter};
use super::footer::Footer;
use super::metered::Metered;
use super::pages::Pages;
use crate::error::{Error, Result, catch_panic_now};
use crate::formats::columnar::group::{self, Decoder, Group, Table};
use crate::formats::{Ranges, Source};
use crate::sync::Lock;

/// The columns of a row group are fetched whole if they take no more than this, and otherwise
/// about this much at a time.
const MOST_FETCHED: u64 = 16 << 20;
const LEAST_WINDOW: u64 = 64 << 10;
/// Setting up a strand takes a walk through the whole schema.
const MOST_STRANDS: usize = 32;

pub(crate) struct ParquetFile {
    file: Ranges,
    footer: Footer,
    /// The selected fields in a few sets, each with the columns in the file that it is made of.
    strands: Vec<(FieldLevels, Vec<usize>)>,
    next_group: usize,
}

impl Table for ParquetFile {
    const FORMAT: &'static str = "Parquet";

    fn open(source: &Source, wants_extremes: bool) -> Result<Self> {
        let file = source.ranges()?;
        let footer = Footer::read(&file, wants_extremes)?;
        Ok(Self { footer, file, strands: Vec::new(), next_group: 0 })
    }

    fn fields(&self) -> &Fields {
        &self.footer.fields
    }

    fn fingerprint(&self) -> u64 {
        self.footer.hash
    }

    fn group_sizes(&self) -> Vec<u64> {
        self.footer.metadata.row_groups().iter().map(|it| it.num_rows().max(0) as u64).collect()
    }

    fn extremes(&self, column: usize) -> Option<[ArrayRef; 2]> {
        self.footer.extremes(column)
    }

    fn select(&mut self, columns: Vec<usize>) -> Result<()> {
        let Footer { schema, fields, leaves, .. } = &self.footer;
        for columns in columns.chunks(columns.len().div_ceil(MOST_STRANDS).max(1)) {
            let leaves = Vec::from_iter(columns.iter().flat_map(|at| leaves[*at].clone()));
            let mask = ProjectionMask::leaves(schema, leaves.iter().copied());
            self.strands.push((parquet_to_arrow_field_levels(schema, mask, Some(fields))?, leaves));
        }
        Ok(())
    }

    fn next_group(&mut self, skip: &mut usize) -> Result<Option<Group>> {
        while let Some(described) = self.footer.metadata.row_groups().get(self.next_group) {
            self.next_group += 1;
            let mut flat = described.columns().iter().filter(|it| !is_repeated(it));
            let rows = usize::try_from(described.num_rows()).ok();
            let rows = rows.filter(|rows| flat.all(|column| column.num_values() == *rows as i64));
            match rows.ok_or_else(|| Error::new("its footer has counts of rows that disagree"))? {
                rows if rows <= *skip => *skip -= rows,
                rows => return self.group(described, rows).map(Some),
            }
        }
        Ok(None)
    }
}

impl ParquetFile {
    fn group(&self, described: &RowGroupMetaData, rows: usize) -> Result<Group> {
        let leaves = Vec::from_iter(self.strands.iter().flat_map(|(_, leaves)| leaves).copied());
        let ranges = leaves.iter().map(|leaf| place(described.column(*leaf), &self.file));
        let ranges = ranges.collect::<Result<Vec<_>>>()?;
        let stored = ranges.iter().map(|it| it.end - it.start).sum::<u64>();
        let (is_whole, allowance) =
            (stored <= MOST_FETCHED, Allowance::new(stored.min(self.file.len())));
        let held = match is_whole {
            true => group::fetch(&self.file, &ranges, MOST_FETCHED)?,
            false => vec![Bytes::new(); ranges.len()],
        };
        let window = (MOST_FETCHED / leaves.len().max(1) as u64).max(LEAST_WINDOW);
        let (mut pages, mut bytes) = (HashMap::new(), 0_u64);
        // Bytes of a fixed length take that much room even where they are null.
        let mut fixed = 0;
        for ((leaf, range), held) in leaves.iter().zip(ranges).zip(held) {
            let column = described.column(*leaf);
            bytes = bytes.saturating_add(column.uncompressed_size() as u64);
            if column.column_type() == Physical::FIXED_LEN_BYTE_ARRAY {
                fixed += column.column_descr().type_length().max(0) as u64;
            }
            pages.insert(*leaf, Arc::new(Pages::new(&self.file, range, held, window, column)));
        }
        let meters = leaves.iter().map(|leaf| (*leaf, allowance.meter())).collect();
        let columns = Columns { footer: &self.footer, described, pages, meters };
        let bytes = bytes.max(fixed.saturating_mul(rows as u64));
        Group::new(rows, leaves.len(), bytes, |chunk_rows| {
            allowance.take(fixed.saturating_mul(chunk_rows as u64))?;
            let mut decoder = RowGroup::default();
            for (levels, leaves) in &self.strands {
                let (repeated, flat): (Vec<usize>, _) =
                    leaves.iter().partition(|leaf| is_repeated(described.column(**leaf)));
                decoder.flat.extend(flat.iter().map(|leaf| Arc::clone(&columns.pages[leaf])));
                decoder
                    .blocking
                    .extend((!is_whole && !repeated.is_empty()).then_some(decoder.strands.len()));
                let reader = ParquetRecordBatchReader::try_new_with_row_groups(
                    levels, &columns, chunk_rows, None,
                )?;
                let strand = Strand {
                    reader: Ok(reader),
                    meters: leaves.iter().map(|leaf| Arc::clone(&columns.meters[leaf])).collect(),
                    rows: 0..rows,
                    chunk_rows,
                    decoded: HashMap::new(),
                };
                decoder.strands.push(strand.into());
            }
            Ok(decoder)
        })
    }
}

fn is_repeated(column: &ColumnChunkMetaData) -> bool {
    column.column_descr().max_rep_level() > 0
}

/// Where a column's pages are. Some writers give 0 for a dictionary that they do not have.
fn place(column: &ColumnChunkMetaData, file: &Ranges) -> Result<Range<u64>> {
    let data = column.data_page_offset();
    let start = column.dictionary_page_offset().filter(|it| (1..data).contains(it)).unwrap_or(data);
    let range = group::span(start, column.compressed_size())?;
    if range.end > file.len() || column.file_path().is_some_and(|path| !path.is_empty()) {
        return Err(Error::new(format!(
            "the column {} lies outside the file",
            column.column_path()
        )));
    }
    Ok(range)
}

#[derive(Default)]
struct RowGroup {
    strands: Vec<Mutex<Strand>>,
    /// The columns that have one value a row.
    flat: Vec<Arc<Pages>>,
    /// The strands that read the file as they go, since a page of lists need not say how many rows
    /// it holds.
    blocking: Vec<usize>,
}

/// Some columns, which are decoded in order by whichever core needs their rows first.
struct Strand {
    reader: Result<ParquetRecordBatchReader>,
    meters: Vec<Arc<Meter>>,
    /// Those that are yet to be decoded.
    rows: Range<usize>,
    chunk_rows: usize,
    /// By their first row.
    decoded: HashMap<usize, RecordBatch>,
}

impl Strand {
    /// Decodes the chunks up to `row`. It stops at a failure, which belongs to that chunk and the
    /// ones after it.
    fn advance(&mut self, row: usize) {
        while self.rows.start <= row
            && let Ok(reader) = &mut self.reader
        {
            let len = self.rows.len().min(self.chunk_rows);
            self.meters.iter().for_each(|meter| meter.start_chunk());
            let chunk = catch_panic_now(|| {
                let chunk = reader.next().transpose()?.filter(|chunk| chunk.num_rows() == len);
                chunk.ok_or_else(|| Error::new("a column has not as many rows as its footer says"))
            });
            match chunk {
                Ok(chunk) => drop(self.decoded.insert(self.rows.start, chunk)),
                Err(error) => self.reader = Err(error),
            }
            self.rows.start += len;
        }
    }
}

impl Decoder for RowGroup {
    fn load(&self, rows: Range<usize>) -> Result<()> {
        self.flat.iter().try_for_each(|pages| pages.load(rows.end as u64))?;
        self.blocking.iter().for_each(|at| self.strands[*at].locked().advance(rows.start));
        Ok(())
    }

    fn decode(&self, rows: Range<usize>) -> Result<Vec<ArrayRef>> {
        let chunks = group::share(&self.strands, |strand| {
            strand.advance(rows.start);
            match (strand.decoded.remove(&rows.start), &strand.reader) {
                (Some(chunk), _) => Ok(chunk),
                (None, Err(error)) => Err(error.clone()),
                (None, Ok(_)) => Err(Error::new("a chunk was decoded twice")),
            }
        })?;
        Ok(chunks.into_iter().flat_map(|chunk| chunk.into_parts().1).collect())
    }
}

/// One row group, as the parquet crate asks for it.
struct Columns<'a> {
    footer: &'a Footer,
    described: &'a RowGroupMetaData,
    pages: HashMap<usize, Arc<Pages>>,
    meters: HashMap<usize, Arc<Meter>>,
}

impl RowGroups for Columns<'_> {
    fn num_rows(&self) -> usize {
        self.described.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        let (pages, meter) = (Arc::clone(&self.pages[&leaf]), Arc::clone(&self.meters[&leaf]));
        let codec = self.described.column(leaf).compression_codec();
        let reader =
            Metered::new(pages, self.footer.schema.column(leaf), codec, self.num_rows(), meter)?;
        Ok(Box::new(OneColumn(Some(Box::new(reader)))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.described))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.footer.metadata
    }
}

struct OneColumn(Option<Box<dyn PageReader>>);

impl Iterator for OneColumn {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneColumn {}
