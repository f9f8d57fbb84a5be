//! Tables for a terminal.

use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use comfy_table::{CellAlignment, Table, presets};

use crate::error::Result;
use crate::row::{Row, Type, Value};
use crate::runtime::{Counters, Report, StepReport};

const WIDEST_CELL: usize = 200;

/// A user's text with its control characters escaped, so that it cannot drive the terminal.
pub(super) fn printable(text: &str) -> String {
    let mut shown = String::new();
    for char in text.chars() {
        if char.is_control() { shown.extend(char.escape_debug()) } else { shown.push(char) }
    }
    shown
}

/// Rows under their fields' names and types.
pub(super) fn rows(schema: &Schema, batches: &[RecordBatch]) -> Result<String> {
    let kinds = schema
        .fields()
        .iter()
        .map(|field| Type::of(field.data_type()))
        .collect::<Result<Vec<_>>>()?;
    let header = schema
        .fields()
        .iter()
        .zip(&kinds)
        .map(|(field, kind)| format!("{}\n{kind}", printable(field.name())));
    let cell = |value: Value| match (value.text(b' '), &value) {
        (_, Value::Null) => "∅".to_owned(),
        (text, _) if let Some((cut, _)) = text.char_indices().nth(WIDEST_CELL) => {
            printable(&text[..cut]) + "…"
        }
        (text, _) => printable(&text),
    };
    let mut table = Table::new();
    table.load_style(presets::UTF8_FULL_CONDENSED).set_header(header);
    table.add_rows(batches.iter().flat_map(Row::all).map(|row| row.into_iter().map(cell)));
    align_right(&mut table, |column| {
        matches!(kinds[column], Type::Integer | Type::Number | Type::Decimal { .. })
    });
    Ok(format!("{table}\n"))
}

/// A line for each step copy, then the run's status.
pub(super) fn counters(report: &Report) -> String {
    let has_copies =
        |name: &str| report.steps.iter().any(|other| other.name == name && other.copy > 0);
    let line = |step: &StepReport| {
        let name = printable(&step.name)
            + &if has_copies(&step.name) { format!(".{}", step.copy) } else { String::new() };
        let Counters { input, output, read, written, updated, rejected, errors } = step.counters;
        let counts =
            [input, output, read, written, updated, rejected + errors, step.queued_in].map(count);
        [name, format!("{:?}", step.status).to_lowercase()]
            .into_iter()
            .chain(counts)
            .chain([step.busy, step.back_pressured].map(time))
    };
    let header = [
        "step", "status", "input", "output", "read", "written", "updated", "errors", "queued",
        "busy", "blocked",
    ];
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(report.steps.iter().map(line));
    align_right(&mut table, |column| column >= 2);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    let status = format!("{:?}", report.status).to_lowercase();
    format!("{}\n{}: {status}, {}", table.trim_fmt(), printable(&report.name), time(report.elapsed))
}

fn align_right(table: &mut Table, is_numeric: impl Fn(usize) -> bool) {
    let columns = table.column_iter_mut().filter(|column| is_numeric(column.index));
    columns.for_each(|column| column.set_cell_alignment(CellAlignment::Right));
}

fn count(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

fn time(time: Duration) -> String {
    format!("{:.2}s", time.as_secs_f64())
}
