//! A chunk's cells as columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;

use super::FixedWidth;
use super::cut::Sheet;
use crate::error::{Error, Result};
use crate::formats::strings::{self, Cell};
use crate::formats::{self, ColumnPlan, Evidence, FileChunk, Reject, Sample};
use crate::row::parse::Text;
use crate::row::{Type, Value, batch};

#[derive(Clone)]
pub(crate) struct Parser {
    pub columns: Arc<[ColumnPlan]>,
    /// The needed columns.
    pub schema: SchemaRef,
    pub widths: Vec<usize>,
    /// Whether strings lose the spaces around them, as other values always do.
    pub trims: bool,
}

/// Shows the values of the first chunks to their columns' evidence.
pub(crate) fn observe(columns: &mut [Evidence], widths: &[usize], sample: &Sample<FixedWidth>) {
    for FileChunk { chunk, .. } in sample.chunks() {
        let (mut from, mut lines) = (0, 0);
        while from < chunk.text().len() {
            let sheet = Sheet::new(chunk, from, widths);
            sheet.columns(widths, |position, cells| {
                let evidence = &mut columns[position];
                for (cell, line) in cells.iter().zip(&sheet.rows) {
                    if evidence.is_settled() {
                        break;
                    }
                    evidence
                        .observe(cell.trimmed(), || chunk.place(lines + u64::from(line.number)));
                }
            });
            (from, lines) = (from + sheet.len, lines + sheet.lines);
        }
    }
}

impl formats::Parser<FileChunk<()>> for Parser {
    fn parse(
        &mut self,
        FileChunk { chunk, .. }: &mut FileChunk<()>,
        lines: Option<&mut Vec<i64>>,
        reject: &mut Reject,
    ) -> Result<RecordBatch> {
        let (mut sheet, mut arrays) = (Sheet::new(chunk, 0, &self.widths), Vec::new());
        let mut misfits: BTreeMap<usize, Vec<Error>> = BTreeMap::new();
        sheet.columns(&self.widths, |position, cells| {
            let (column, mut failures) = (&self.columns[position], Vec::new());
            let array = column.is_parsed().then(|| self.column(column, cells, &mut failures));
            arrays.extend(array.filter(|_| column.is_needed));
            for row in failures {
                let text = String::from_utf8_lossy(cells[row].trimmed().bytes());
                misfits.entry(row).or_default().push(column.misfit(&text));
            }
        });
        let rows = batch::new(Arc::clone(&self.schema), arrays, sheet.rows.len())?;
        let rows =
            if misfits.is_empty() { rows } else { batch::without(&rows, misfits.keys().copied())? };
        if let Some(numbers) = lines {
            let good = sheet.rows.iter().enumerate().filter(|(row, _)| !misfits.contains_key(row));
            numbers.extend(good.map(|(_, line)| chunk.line as i64 + i64::from(line.number)));
        }

        let mut rejects = std::mem::take(&mut sheet.broken);
        for (row, errors) in misfits {
            rejects.extend(Error::all(errors).err().map(|error| (sheet.rows[row], error)));
        }
        rejects.sort_by_key(|(line, _)| line.number);
        for (line, error) in rejects {
            let texts = sheet.cells(line, &self.widths).into_iter().map(|cell| {
                let text =
                    self.string(cell).map(|it| String::from_utf8_lossy(it.bytes()).into_owned());
                Value::from(text)
            });
            let place = chunk.place(line.number.into());
            reject(texts.collect(), error.map_problems(|problem| problem.at(place.clone())))?;
        }
        let Sheet { len, lines, .. } = sheet;
        chunk.skip(len, lines);
        Ok(rows)
    }

    fn has_more(&self, chunk: &FileChunk<()>) -> bool {
        !chunk.chunk.text().is_empty()
    }
}

impl Parser {
    fn column(&self, plan: &ColumnPlan, cells: &[Text], failures: &mut Vec<usize>) -> ArrayRef {
        if plan.kind != Type::String {
            return plan.parse(
                cells.len(),
                #[inline(always)]
                |row| cells[row].trimmed(),
                failures,
            );
        }
        // SAFETY: a sheet's rows are UTF-8, and are cut and trimmed only between characters.
        #[expect(unsafe_code)]
        unsafe {
            strings::column(
                cells.len(),
                #[inline(always)]
                |row| self.string(cells[row]).map_or(Cell::Null, Cell::InChunk),
            )
        }
    }

    #[inline(always)]
    fn string<'a>(&self, cell: Text<'a>) -> Option<Text<'a>> {
        Some(if self.trims { cell.trimmed() } else { cell }).filter(|text| text.len > 0)
    }
}
