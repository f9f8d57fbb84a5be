//! A chunk's cells as columns, one column at a time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use arrow::datatypes::SchemaRef;

use super::Excel;
use super::area::Address;
use super::cell::Cell;
use super::files::Chunk;
use super::table::RECALCULATE;
use crate::error::{Error, Result};
use crate::formats::{self, ColumnPlan, Evidence, Reject, Sample};
use crate::row::parse::Text;
use crate::row::{Type, Value, batch, format};

/// The most in one batch. A wide table with few values has many more than its chunk holds.
const MOST_CELLS: usize = 1 << 18;

/// Shows the cells of the first chunks to their columns' evidence.
pub(crate) fn observe(columns: &mut [Evidence], sample: &Sample<Excel>) {
    let mut text = Vec::new();
    for Chunk { table, block } in sample.chunks() {
        let mut positions = vec![None; table.width];
        table.cells.iter().enumerate().for_each(|(at, offset)| positions[*offset] = Some(at));
        for (row, cells) in &block.rows {
            for (column, cell) in &block.cells[cells.clone()] {
                let position = table.offset(*column).and_then(|offset| positions[offset]);
                let evidence = position.map(|it| &mut columns[it]).filter(|it| !it.is_settled());
                let Some(evidence) = evidence else { continue };
                let place = || table.locate(*row);
                text.clear();
                cell.write(Type::Number, &block.texts, &mut text);
                match cell {
                    Cell::Text(_) => evidence.observe(Text::new(&text), place),
                    Cell::Padded(_) => evidence.observe_string(&text, place),
                    Cell::Error(_) | Cell::Uncomputed => {}
                    _ => evidence.observe_typed(&text, place),
                }
            }
        }
    }
}

pub(crate) struct Parser {
    /// One more than a table has is for the sheet's name.
    columns: Arc<[ColumnPlan]>,
    /// The needed columns.
    schema: SchemaRef,
}

/// Some rows of a chunk, laid out by column.
struct Grid<'a> {
    chunk: &'a Chunk,
    rows: &'a [(u32, Range<usize>)],
    cells: Vec<Option<&'a Cell>>,
    /// What is wrong with each row that has a fault.
    faults: BTreeMap<usize, Vec<Error>>,
}

impl Parser {
    pub fn new(columns: &Arc<[ColumnPlan]>, schema: &SchemaRef) -> Self {
        Self { columns: Arc::clone(columns), schema: Arc::clone(schema) }
    }
}

impl formats::Parser<Chunk> for Parser {
    fn parse(
        &mut self,
        chunk: &mut Chunk,
        lines: Option<&mut Vec<i64>>,
        reject: &mut Reject,
    ) -> Result<RecordBatch> {
        let len = chunk.block.rows.len().min(MOST_CELLS / chunk.table.width.max(1));
        let rows = Vec::from_iter(chunk.block.rows.drain(..len));
        let (mut grid, mut arrays) = (Grid::new(chunk, &rows), Vec::new());
        for (plan, offset) in self.columns.iter().zip(&chunk.table.cells) {
            if plan.is_parsed() {
                arrays.extend(Some(grid.convert(plan, *offset)?).filter(|_| plan.is_needed));
            }
        }
        let (sheet, sheet_field) = (&*chunk.block.sheet, self.columns.get(chunk.table.cells.len()));
        if sheet_field.is_some_and(|plan| plan.is_needed) {
            arrays.push(Arc::new(StringViewArray::from_iter_values((0..len).map(|_| sheet))));
        }
        let faults = std::mem::take(&mut grid.faults);
        if let Some(lines) = lines {
            let good = (0..len).filter(|row| !faults.contains_key(row));
            lines.extend(good.map(|row| i64::from(rows[row].0) + 1));
        }
        let all = batch::new(Arc::clone(&self.schema), arrays, len)?;
        if faults.is_empty() {
            return Ok(all);
        }
        let good = batch::without(&all, faults.keys().copied())?;
        for (row, errors) in faults {
            let cells = chunk.table.cells.iter().map(|offset| grid.column(*offset)[row]);
            let texts = cells.map(|cell| cell.map(|it| it.text(&chunk.block.texts)));
            let texts = texts.chain(sheet_field.map(|_| Some(sheet.to_owned())));
            if let Err(error) = Error::all(errors) {
                reject(texts.map(Value::from).collect(), error)?;
            }
        }
        Ok(good)
    }

    fn has_more(&self, chunk: &Chunk) -> bool {
        !chunk.block.rows.is_empty()
    }
}

impl<'a> Grid<'a> {
    fn new(chunk: &'a Chunk, rows: &'a [(u32, Range<usize>)]) -> Self {
        let Chunk { table, block } = chunk;
        let cells = vec![None; table.width * rows.len()];
        let mut grid = Self { chunk, rows, cells, faults: BTreeMap::new() };
        for (row, (_, cells)) in rows.iter().enumerate() {
            for (column, cell) in &block.cells[cells.clone()] {
                if let Some(offset) = table.offset(*column) {
                    grid.cells[offset * rows.len() + row] = Some(cell);
                } else if let text = cell.text(&block.texts)
                    && !text.trim().is_empty()
                {
                    let message = format!("{} is outside the table", format::quoted(&text));
                    let error = Error::new(message).with_code("layout");
                    grid.fault(
                        row,
                        *column,
                        error.help("name its column, or leave it out with `range`"),
                    );
                }
            }
        }
        grid
    }

    fn column(&self, offset: usize) -> &[Option<&'a Cell>] {
        &self.cells[offset * self.rows.len()..][..self.rows.len()]
    }

    fn fault(&mut self, row: usize, column: u32, error: Error) {
        let place = Address { row: self.rows[row].0, column };
        let error = error.prefixed(format!("cell {place}")).at(self.chunk.table.locate(place.row));
        self.faults.entry(row).or_default().push(error);
    }

    fn convert(&mut self, plan: &ColumnPlan, offset: usize) -> Result<ArrayRef> {
        let (cells, texts) = (self.column(offset), &self.chunk.block.texts);
        let (mut plain, mut ends, mut errors) = (Vec::new(), vec![0], Vec::new());
        let takes_serials = plan.is_declared
            && plan.mask.is_none()
            && matches!(plan.kind, Type::Date | Type::Timestamp);
        for (row, cell) in cells.iter().enumerate() {
            match cell {
                Some(Cell::Error(text)) => errors.push((row, error_value(&texts[text.clone()]))),
                Some(Cell::Uncomputed) => errors.push((row, uncomputed())),
                Some(cell) if takes_serials && let Some(date) = cell.as_date() => {
                    date.write(plan.kind, texts, &mut plain);
                }
                Some(cell) => cell.write(plan.kind, texts, &mut plain),
                None => {}
            }
            ends.push(plain.len());
        }
        let plain = String::from_utf8(plain).map_err(Error::caused_by)?;
        let text = |row: usize| &plain[ends[row]..ends[row + 1]];
        let array: ArrayRef = if plan.kind == Type::String {
            let strings = (0..cells.len()).map(|row| cells[row].map(|_| text(row)));
            Arc::new(StringViewArray::from_iter(strings))
        } else {
            let is_typed = |row: usize| !matches!(cells[row], Some(Cell::Text(_)));
            let (bytes, mut failures) = (|row| Text::new(text(row).as_bytes()), Vec::new());
            let array = plan.parse_mixed(cells.len(), bytes, is_typed, &mut failures);
            errors.extend(failures.into_iter().map(|row| (row, plan.misfit(text(row)))));
            array
        };
        for (row, error) in errors {
            self.fault(row, self.chunk.table.left + offset as u32, error.in_field(&plan.name));
        }
        Ok(array)
    }
}

fn error_value(text: &str) -> Error {
    Error::new(format!("{text} is not a value"))
        .with_code("cell")
        .help("mend the cell, or add a step that reads this step's `errors`")
}

fn uncomputed() -> Error {
    Error::new("the formula has no stored value").with_code("cell").help(RECALCULATE)
}
