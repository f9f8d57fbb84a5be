//! A chunk's cells as columns, one column at a time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, MAX_INLINE_VIEW_LEN, RecordBatch, StringViewArray, make_view};
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;

use super::FileChunk;
use super::split::{Flaw, Splitter, Table};
use crate::error::{Error, Result};
use crate::formats::ColumnPlan;
use crate::formats::chunks::Lines;
use crate::row::parse::{self, Validity};
use crate::row::{Type, Value, batch};

pub(crate) struct Parser {
    columns: Arc<[ColumnPlan]>,
    /// The needed columns.
    schema: SchemaRef,
    splitter: Splitter,
}

impl Parser {
    pub fn new(columns: &Arc<[ColumnPlan]>, schema: &SchemaRef) -> Self {
        Self {
            columns: Arc::clone(columns),
            schema: Arc::clone(schema),
            splitter: Splitter::default(),
        }
    }

    /// The good rows. Each of the others is given to `reject`, as the text of every column.
    pub fn parse(
        &mut self,
        chunk: &FileChunk,
        mut reject: impl FnMut(Vec<Value<'static>>, Error) -> Result<()>,
    ) -> Result<RecordBatch> {
        let width = self.columns.len();
        let table = self.splitter.split(&chunk.chunk, chunk.file.dialect, width);
        let mut arrays = Vec::new();
        // For each row, the columns whose values do not fit.
        let mut misfits: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (position, (column, &offset)) in self.columns.iter().zip(&chunk.file.cells).enumerate()
        {
            let mut failures = Vec::new();
            let array = column.parse(&table, offset, offset + 1 == width, &mut failures);
            arrays.extend(array.filter(|_| column.is_needed));
            failures.into_iter().for_each(|row| misfits.entry(row).or_default().push(position));
        }
        let rows = batch::new(Arc::clone(&self.schema), arrays, table.rows.len())?;
        if misfits.is_empty() && table.broken.is_empty() {
            return Ok(rows);
        }

        let mut rejects: Vec<(Range<usize>, Vec<Error>)> = Vec::new();
        for (cells, flaw) in &table.broken {
            rejects.push((cells.clone(), vec![explain(*flaw, cells.len(), width)]));
        }
        for (row, positions) in &misfits {
            let cells = table.rows[*row] as usize..table.rows[*row] as usize + width;
            let misfit = |position: &usize| {
                let text = cell_text(&table, &cells, chunk.file.cells[*position], width);
                self.columns[*position].misfit(&text.to_string())
            };
            let errors = positions.iter().map(misfit).collect();
            rejects.push((cells, errors));
        }
        rejects.sort_by_key(|(cells, _)| cells.start);
        let mut lines = Lines::new(chunk);
        for (cells, errors) in rejects {
            let place = lines.locate(table.offset(cells.start));
            let texts =
                chunk.file.cells.iter().map(|offset| cell_text(&table, &cells, *offset, width));
            if let Err(error) = Error::all(errors.into_iter().map(|error| error.at(place.clone())))
            {
                reject(texts.collect(), error)?;
            }
        }
        batch::without(&rows, misfits.into_keys())
    }
}

impl ColumnPlan {
    fn parse(
        &self,
        table: &Table,
        offset: usize,
        is_last: bool,
        failures: &mut Vec<usize>,
    ) -> Option<ArrayRef> {
        let spelling = self.spelling();
        match self.kind {
            Type::String => self.is_needed.then(|| strings(table, offset, is_last)),
            kind => (self.is_needed || self.is_declared).then(|| {
                parse::column(
                    kind,
                    spelling,
                    table.rows.len(),
                    #[inline(always)]
                    move |row| table.bare(table.rows[row] as usize + offset, is_last),
                    failures,
                )
            }),
        }
    }
}

/// A cell of a rejected record. If it has too many, the last column holds all that are left.
fn cell_text(table: &Table, cells: &Range<usize>, offset: usize, width: usize) -> Value<'static> {
    let cell = cells.start + offset;
    let text = match cells.len() {
        len if offset >= len => None,
        len if offset + 1 == width && len > width => Some(table.rest_of(cell, cells.end).into()),
        len => table.value(cell, offset + 1 == len),
    };
    text.map(|text| String::from_utf8_lossy(&text).into_owned()).into()
}

/// The error for a record that has `count` cells where `width` are expected.
pub(super) fn explain(flaw: Flaw, count: usize, width: usize) -> Error {
    match flaw {
        Flaw::Width => Error::new(format!("the record has {count} values, but the first line has {width}"))
            .with_code("layout")
            .help("check the `delimiter`, that values which hold it are quoted, and that the header is the first line"),
        Flaw::Misquoted => Error::new("a quoted value goes on after its closing quote")
            .with_code("layout")
            .help("inside a quoted value, a quote is written twice"),
        Flaw::NotUtf8 => Error::new("the text is not UTF-8")
            .with_code("encoding")
            .help("set `encoding` to the file's, such as windows-1252"),
    }
}

/// Short strings are held inline; long ones are copied, so that the chunk can be used again.
fn strings(table: &Table, offset: usize, is_last: bool) -> ArrayRef {
    const INLINE: usize = MAX_INLINE_VIEW_LEN as usize;
    const MASKS: [u128; INLINE + 1] = {
        let (mut masks, mut len) = ([0; INLINE + 1], 1);
        while len <= INLINE {
            masks[len] = (1 << (8 * len)) - 1;
            len += 1;
        }
        masks
    };
    let mut long = Vec::new();
    let mut valid = Validity::new(table.rows.len());
    let view = |(row, first): (usize, &u32)| {
        let cell = *first as usize + offset;
        let raw = table.raw(cell, is_last);
        if let (1..=INLINE, false, Some(bytes)) =
            (raw.len, table.is_quoted(raw), raw.rest.first_chunk())
        {
            return (u128::from_le_bytes(*bytes) & MASKS[raw.len]) << 32 | raw.len as u128;
        }
        let Some(text) = table.value(cell, is_last) else {
            valid.set_null(row);
            return 0;
        };
        let view = make_view(&text, 0, long.len() as u32);
        if text.len() > INLINE {
            long.extend_from_slice(&text);
        }
        view
    };
    let views: Vec<u128> = table.rows.iter().enumerate().map(view).collect();
    let buffers = (!long.is_empty()).then(|| Buffer::from_vec(long)).into_iter().collect();
    // SAFETY: each view is inline and padded with zeros, or points at its text in `long`. The text
    // is UTF-8: the records of `rows` are, and cells are cut and unquoted only at ASCII bytes.
    #[expect(unsafe_code)]
    Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers, valid.finish()) })
}
