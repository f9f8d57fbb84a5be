//! A chunk's cells as columns, one column at a time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;

use super::FileChunk;
use super::lex::Flaw;
use super::split::Splitter;
use super::table::{Cells, Table};
use crate::error::{Error, Result};

use crate::formats::charset::not_utf8;
use crate::formats::chunks::Lines;
use crate::formats::{self, ColumnPlan, Reject, strings};
use crate::row::parse::Text;
use crate::row::{Type, Value, batch};

pub(crate) struct Parser {
    columns: Arc<[ColumnPlan]>,
    /// The needed columns.
    schema: SchemaRef,
    splitter: Splitter,
    /// For some columns, the word for null.
    pub null_words: Vec<Option<String>>,
}

impl Parser {
    pub fn new(columns: &Arc<[ColumnPlan]>, schema: &SchemaRef) -> Self {
        Self {
            columns: Arc::clone(columns),
            schema: Arc::clone(schema),
            splitter: Splitter::default(),
            null_words: Vec::new(),
        }
    }
}

impl formats::Parser<FileChunk> for Parser {
    fn parse(
        &mut self,
        chunk: &mut FileChunk,
        lines: Option<&mut Vec<i64>>,
        reject: &mut Reject,
    ) -> Result<RecordBatch> {
        let width = self.columns.len();
        let table = self.splitter.split(&chunk.chunk, &chunk.file.layout);
        if let Some(report) = &chunk.file.report {
            report.note(&table, width, Lines::new(chunk));
        }
        let mut arrays = Vec::new();
        // For each row, the columns whose values do not fit.
        let mut misfits: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (position, (column, &offset)) in self.columns.iter().zip(&chunk.file.cells).enumerate()
        {
            let mut failures = Vec::new();
            let (cells, rows) = (table.column(offset, offset + 1 == width), table.rows.len());
            let array = column.is_parsed().then(|| match self.null_words.get(position) {
                Some(Some(word)) => parse_but(word, column, cells, rows, &mut failures),
                _ => parse_column(column, cells, rows, &mut failures),
            });
            arrays.extend(array.filter(|_| column.is_needed));
            failures.into_iter().for_each(|row| misfits.entry(row).or_default().push(position));
        }
        let rows = batch::new(Arc::clone(&self.schema), arrays, table.rows.len())?;
        if let Some(numbers) = lines {
            let mut lines = Lines::new(chunk);
            let good = table.rows.iter().enumerate().filter(|(row, _)| !misfits.contains_key(row));
            numbers.extend(good.map(|(_, cell)| lines.line(table.offset(*cell as usize)) as i64));
        }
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

fn parse_column(
    plan: &ColumnPlan,
    cells: Cells,
    rows: usize,
    failures: &mut Vec<usize>,
) -> ArrayRef {
    match plan.kind {
        Type::String => strings(cells, rows, |_| false),
        _ => plan.parse(
            rows,
            #[inline(always)]
            move |row| cells.bare(row),
            failures,
        ),
    }
}

/// Like [`parse_column`], where `word` is null, in any letter case and with any spaces after it.
fn parse_but(
    word: &str,
    plan: &ColumnPlan,
    cells: Cells,
    rows: usize,
    failures: &mut Vec<usize>,
) -> ArrayRef {
    let word = word.as_bytes().trim_ascii_end();
    let is_null = |row| cells.bare(row).bytes().trim_ascii_end().eq_ignore_ascii_case(word);
    if plan.kind == Type::String {
        return strings(cells, rows, is_null);
    }
    plan.parse(rows, |row| if is_null(row) { Text::new(b"") } else { cells.bare(row) }, failures)
}

/// A cell of a rejected record. If it has too many, the last column holds all that are left.
fn cell_text(table: &Table, cells: &Range<usize>, offset: usize, width: usize) -> Value<'static> {
    let cell = cells.start + offset;
    let text = match cells.len() {
        len if offset >= len => None,
        len if offset + 1 == width && len > width => Some(table.raw(cell..cells.end).into()),
        _ => table.value(cell),
    };
    text.map(|text| String::from_utf8_lossy(&text).into_owned()).into()
}

/// The error for a record that has `count` cells where `width` are expected.
pub(super) fn explain(flaw: Flaw, count: usize, width: usize) -> Error {
    let (what, advice) = match flaw {
        Flaw::Width => (
            &*format!("the record has {count} values instead of {width}"),
            "check the `delimiter`, and that values which hold it are quoted; if the header is \
             further down, set `skip`",
        ),
        Flaw::Misquoted => (
            "a quoted value goes on after its closing quote",
            "inside a quoted value, a quote is written twice, unless `escape` is set",
        ),
        Flaw::Unclosed => (
            "a quote is opened and never closed",
            "close it; if quotes mean nothing in this file, set `quote: none`",
        ),
        Flaw::Runaway => (
            "a quote is opened and not closed until several lines later, which look like records",
            "close it, or set `multiline` to say whether a value may have several lines",
        ),
        Flaw::NotUtf8 => return not_utf8(),
    };
    Error::new(what).with_code("layout").help(advice)
}

fn strings(cells: Cells, rows: usize, is_null: impl Fn(usize) -> bool) -> ArrayRef {
    // SAFETY: the records of `rows` are UTF-8, and cells are cut and unquoted only between characters.
    #[expect(unsafe_code)]
    unsafe {
        strings::column(
            rows,
            #[inline(always)]
            move |row| if is_null(row) { strings::Cell::Null } else { cells.string(row) },
        )
    }
}
