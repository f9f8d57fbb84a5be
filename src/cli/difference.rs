//! How the rows that a step gave differ from those that were expected.

use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use similar::{Algorithm, ChangeTag, capture_diff_slices_deadline, group_diff_ops};

use super::table::{self, printable};
use crate::row::{Row, Value};

/// The equal rows that are shown around one that differs.
const CONTEXT: usize = 2;
const MOST_SHOWN: usize = 40;
/// After this, the difference is still right but may not be the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

/// A row as it is compared. `None` is null.
type Cells = Vec<Option<String>>;

/// Empty if there is none. Both have the same fields.
pub(super) fn difference(
    step: &str,
    expected: &RecordBatch,
    found: &RecordBatch,
    is_ordered: bool,
) -> String {
    let given = [expected, found].map(|rows| Vec::from_iter(Row::all(rows).map(cells)));
    let sorted = given.clone().map(|mut rows| {
        rows.sort();
        rows
    });
    let [old, new] = if is_ordered { &given } else { &sorted };
    if old == new {
        return String::new();
    }
    let edits =
        capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + PATIENCE));
    let mut lines = Vec::new();
    for group in group_diff_ops(edits, CONTEXT) {
        lines.extend((!lines.is_empty()).then(|| vec!["…".to_owned()]));
        for change in group.iter().flat_map(|edit| edit.iter_changes(old, new)) {
            let sign = match change.tag() {
                ChangeTag::Equal => "",
                ChangeTag::Delete => "-",
                ChangeTag::Insert => "+",
            };
            lines.push(
                [sign.to_owned()].into_iter().chain(change.value().iter().map(shown)).collect(),
            );
        }
    }
    if lines.len() > MOST_SHOWN {
        lines.splice(MOST_SHOWN.., [vec!["…".to_owned()]]);
    }
    let names = Vec::from_iter(found.schema_ref().fields().iter().map(|it| printable(it.name())));
    let header = [""].into_iter().chain(names.iter().map(String::as_str));
    let table = table::plain(header, lines.into_iter(), |_| false);
    let what = match sorted[0] == sorted[1] {
        true => "has the rows in another order, which `ordered: false` allows",
        false => "differs",
    };
    let text = format!("`{}` {what} (- expected, + found):\n{table}", printable(step));
    text.lines().map(|line| format!("  {line}\n")).collect()
}

fn cells(row: Row) -> Cells {
    let cell = |value| match value {
        Value::Null => None,
        // The last digits of a sum depend on the order of its terms.
        Value::Number(value) => {
            Some(Value::Number(format!("{value:.11e}").parse().unwrap_or(value) + 0.0).to_string())
        }
        other => Some(other.text(b' ').into_owned()),
    };
    row.into_iter().map(cell).collect()
}

/// Quotes show an empty text, and spaces at its ends.
fn shown(cell: &Option<String>) -> String {
    match cell {
        None => "∅".to_owned(),
        Some(text) if text.is_empty() || text.trim() != text => format!("{text:?}"),
        Some(text) => printable(text),
    }
}
