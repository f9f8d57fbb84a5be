//! Tables for a terminal.

use std::path::{Path, PathBuf};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use comfy_table::{CellAlignment, Table, presets};

use crate::error::Result;
use crate::row::{Row, Type, Value};
use crate::runtime::{Counters, Report, StepReport};
use crate::state::StoredCheckpoint;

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
        [name, word(step.status)]
            .into_iter()
            .chain(counts)
            .chain([step.busy, step.back_pressured].map(time))
    };
    let header = [
        "step", "status", "input", "output", "read", "written", "updated", "errors", "queued",
        "busy", "blocked",
    ];
    let has_watermarks = report.steps.iter().any(|step| step.watermark.is_some());
    let watermark =
        |step: &StepReport| step.watermark.map(|it| it.naive_utc().to_string()).unwrap_or_default();
    let lines = report
        .steps
        .iter()
        .map(|step| line(step).chain(has_watermarks.then(|| watermark(step))).collect());
    let table =
        plain(header.into_iter().chain(has_watermarks.then_some("watermark")), lines, |column| {
            column >= 2
        });
    let status = word(report.status);
    let mut text =
        format!("{table}\n{}: {status}, {}", printable(&report.name), time(report.elapsed));
    if let Some(checkpoints) = &report.checkpoints {
        text.extend(checkpoints.restored_from.map(|id| format!(", resumed from checkpoint {id}")));
        text.extend(checkpoints.latest.map(|id| format!(", latest checkpoint {id}")));
        text.extend(
            (checkpoints.restarts > 0).then(|| format!(", restarts: {}", checkpoints.restarts)),
        );
    }
    text
}

/// A line for each entry that has run, then the job's status.
pub(super) fn entries(report: &crate::job::Report) -> String {
    let lines = report.entries.iter().filter(|entry| entry.runs > 0).map(|entry| {
        let Counters { input, output, updated, rejected, .. } = entry.counters;
        let counts = [entry.runs, entry.failures, input, output, updated, rejected].map(count);
        let start = [printable(&entry.name), word(entry.status)];
        start.into_iter().chain(counts).chain([time(entry.elapsed)]).collect()
    });
    let header =
        ["entry", "status", "runs", "failed", "input", "output", "updated", "rejected", "time"];
    let (table, status) = (plain(header, lines, |it| it >= 2), word(report.status));
    format!("{table}\n{}: {status}, {}", printable(&report.name), time(report.elapsed))
}

/// A line for each, with the path that `--from` takes.
pub(super) fn checkpoints(checkpoints: &[(PathBuf, StoredCheckpoint)]) -> String {
    let lines = checkpoints.iter().map(|(path, checkpoint)| {
        vec![
            checkpoint.id.to_string(),
            checkpoint.taken_at.format("%Y-%m-%d %H:%M:%S").to_string(),
            printable(&checkpoint.transformation),
            if checkpoint.is_final { "final" } else { checkpoint.mode.name() }.to_owned(),
            size(checkpoint.steps.values().map(|step| step.bytes).sum()),
            printable(&path.display().to_string()),
        ]
    });
    plain(["id", "taken (UTC)", "transformation", "kind", "state", "path"], lines, |column| {
        column == 0 || column == 4
    })
}

/// What a checkpoint holds of each step.
pub(super) fn saved_steps(path: &Path, checkpoint: &StoredCheckpoint) -> String {
    let lines = checkpoint.steps.iter().map(|(name, step)| {
        let status = if step.is_finished { "finished" } else { "running" };
        vec![
            printable(name),
            status.to_owned(),
            step.copies.to_string(),
            size(step.bytes),
            printable(&step.shape),
        ]
    });
    let table = plain(["step", "status", "copies", "state", "saved for"], lines, |column| {
        column == 2 || column == 3
    });
    format!("{}:\n{table}", printable(&path.display().to_string()))
}

/// A table without rules.
pub(super) fn plain<'a>(
    header: impl IntoIterator<Item = &'a str>,
    lines: impl Iterator<Item = Vec<String>>,
    is_numeric: impl Fn(usize) -> bool,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(lines);
    align_right(&mut table, is_numeric);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// What a status is called.
pub(super) fn word(status: impl std::fmt::Debug) -> String {
    format!("{status:?}").to_lowercase()
}

fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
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
