//! A table's texts as columns.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;

use super::selection::Selection;
use super::table::{PassedOver, Table};
use super::walk::Around;
use crate::error::Result;
use crate::formats::walked::{Bad, Extract, Extracted, Flaw, Span};
use crate::formats::{ColumnPlan, strings};
use crate::row::parse::Text;
use crate::row::{Type, Value, batch};

pub(crate) struct Parser {
    plans: Arc<[ColumnPlan]>,
    /// The needed columns.
    schema: SchemaRef,
    table: Table,
}

impl Parser {
    /// With `passed_over`, a record is rejected if it has a member that is neither that nor a column.
    pub fn new(
        plans: &Arc<[ColumnPlan]>,
        schema: &SchemaRef,
        selection: &Arc<Selection>,
        passed_over: Option<PassedOver>,
    ) -> Self {
        let columns = plans.iter().map(|plan| (plan.name.as_str(), plan.is_parsed()));
        let table = Table::new(selection, columns, passed_over);
        Self { plans: Arc::clone(plans), schema: Arc::clone(schema), table }
    }
}

impl Extract for Parser {
    type Note = Around;

    fn extract(&mut self, text: &[u8], elements: &[Span<Around>]) -> Result<Extracted> {
        let table = &mut self.table;
        let (taken, mut arrays) = (table.fill(text, elements)?, Vec::new());
        let string = |table: &Table, row, column| {
            table.text(row, column).map(|it| String::from_utf8_lossy(it.bytes()).into_owned())
        };
        for (position, plan) in self.plans.iter().enumerate().filter(|(_, it)| it.is_parsed()) {
            let mut failures = Vec::new();
            let array = column(plan, table, position, &mut failures);
            arrays.extend(plan.is_needed.then_some(array));
            for row in failures {
                let error = plan.misfit(&string(table, row, position).unwrap_or_default());
                let flaw = Flaw(table.cell(row, position).offset, error);
                table.rows[row].flaws.push(flaw);
            }
        }
        let (mut starts, mut bad) = (Vec::with_capacity(table.rows.len()), Vec::new());
        for row in 0..table.rows.len() {
            starts.push(table.rows[row].span.start);
            if !table.rows[row].flaws.is_empty() {
                let texts = (0..self.plans.len()).map(|column| string(table, row, column));
                let record = String::from_utf8_lossy(&text[table.rows[row].span.clone()]);
                let texts = texts.chain([Some(record.into_owned())]).map(Value::from).collect();
                bad.push(Bad {
                    row: Some(row),
                    texts,
                    flaws: std::mem::take(&mut table.rows[row].flaws),
                });
            }
        }
        let rows = batch::new(Arc::clone(&self.schema), arrays, starts.len())?;
        Ok(Extracted { taken, rows, starts, bad })
    }
}

fn column(plan: &ColumnPlan, table: &Table, column: usize, failures: &mut Vec<usize>) -> ArrayRef {
    let rows = table.rows.len();
    if plan.kind != Type::String {
        return plan.parse(rows, |row| table.text(row, column).unwrap_or(Text::new(b"")), failures);
    }
    let cell = |row| table.text(row, column).map_or(strings::Cell::Null, strings::Cell::InChunk);
    // SAFETY: each of a table's texts is a copy of a whole `str`.
    #[expect(unsafe_code)]
    unsafe {
        strings::column(rows, cell)
    }
}
