//! Divides rows between `field=value/` folders.

use std::fmt::Write;

use arrow::array::{RecordBatch, UInt32Array};
use hashbrown::HashMap;
use twox_hash::XxHash3_64;

use crate::error::Result;
use crate::row::batch;
use crate::row::format::Column;

/// The name that Hive, Spark and DuckDB give to null.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// File systems take names of 255 bytes at most.
const LONGEST: usize = 255;

/// The rows for each folder, such as `country=FR/year=2026/`, in their order.
pub(crate) fn partition(rows: &RecordBatch, by: &[usize]) -> Result<Vec<(String, RecordBatch)>> {
    let field = |position: &usize| rows.schema_ref().field(*position);
    let columns = by.iter().map(|it| Column::new(field(it), rows.column(*it)));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let mut groups: HashMap<Vec<u8>, Vec<u32>, foldhash::fast::RandomState> = HashMap::default();
    let mut key = Vec::new();
    for row in 0..rows.num_rows() {
        key.clear();
        for column in &columns {
            // Neither of these bytes occurs in UTF-8.
            if column.is_null(row) {
                key.push(0xFE)
            } else {
                column.write(row, &mut key)
            }
            key.push(0xFF);
        }
        groups.entry_ref(key.as_slice()).or_default().push(row as u32);
    }
    let groups = groups.into_iter().map(|(key, members)| {
        let values = key.split(|byte| *byte == 0xFF).map(|it| Some(it).filter(|it| *it != [0xFE]));
        let folder = by.iter().zip(values).map(|(it, value)| name(field(it).name(), value) + "/");
        let is_all = members.len() == rows.num_rows();
        let own =
            if is_all { rows.clone() } else { batch::take(rows, &UInt32Array::from(members))? };
        Ok((folder.collect(), own))
    });
    groups.collect()
}

/// One folder's name. It always has a `=`, so it is never `.` or `..`.
fn name(field: &str, value: Option<&[u8]>) -> String {
    let value = match value.map(escaped) {
        Some(text) if text == NULL => text.replacen('_', "%5F", 1),
        text => text.unwrap_or(NULL.into()),
    };
    let mut name = format!("{}={value}", escaped(field.as_bytes()));
    if name.len() > LONGEST {
        // No other name has a `~`.
        let suffix = format!("~{:016x}", XxHash3_64::oneshot(name.as_bytes()));
        name.truncate(LONGEST - suffix.len());
        name += &suffix;
    }
    name
}

fn escaped(text: &[u8]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (position, &byte) in text.iter().enumerate() {
        // A first dot hides a name, and Windows drops a last one.
        let is_inner_dot = byte == b'.' && position > 0 && position + 1 < text.len();
        if byte.is_ascii_alphanumeric() || b"-_".contains(&byte) || is_inner_dot {
            escaped.push(byte.into());
        } else {
            _ = write!(escaped, "%{byte:02X}");
        }
    }
    escaped
}
