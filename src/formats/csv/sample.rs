//! The types of a file's columns, from its first chunks.

use arrow::datatypes::FieldRef;

use super::Csv;
use super::split::Splitter;
use crate::formats::chunks::Lines;
use crate::formats::sample::{Evidence, Sample};
use crate::row::Type;

/// A field for each column, of its declared type if it has one.
pub(crate) fn infer(columns: &[(String, Option<Type>)], sample: &Sample<Csv>) -> Vec<FieldRef> {
    let mut evidence = vec![Evidence::default(); columns.len()];
    let mut splitter = Splitter::default();
    for chunk in sample.chunks() {
        let table = splitter.split(&chunk.chunk, chunk.file.dialect, columns.len());
        for (evidence, &offset) in evidence.iter_mut().zip(&chunk.file.cells) {
            let cells = table.column(offset, offset + 1 == columns.len());
            for (row, first) in table.rows.iter().enumerate() {
                let (text, cell) = (cells.bare(row), *first as usize + offset);
                evidence.inference.observe(text);
                if evidence.is_string(text.bytes(), || Lines::new(chunk).locate(table.offset(cell)))
                {
                    break;
                }
            }
        }
    }
    let columns = columns.iter().zip(evidence);
    columns.map(|((name, declared), it)| it.field(name, *declared, sample.is_all())).collect()
}
