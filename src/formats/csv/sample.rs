//! Shows the values of the first chunks to their columns' evidence.

use super::Csv;
use super::split::Splitter;
use crate::formats::chunks::Lines;
use crate::formats::{Evidence, Sample};

pub(crate) fn observe(columns: &mut [Evidence], sample: &Sample<Csv>) {
    let (mut splitter, width) = (Splitter::default(), columns.len());
    for chunk in sample.chunks() {
        let table = splitter.split(&chunk.chunk, &chunk.file.layout);
        for (evidence, &offset) in columns.iter_mut().zip(&chunk.file.cells) {
            let cells = table.column(offset, offset + 1 == width);
            for (row, first) in table.rows.iter().enumerate() {
                if evidence.is_settled() {
                    break;
                }
                let place = || Lines::new(chunk).locate(table.offset(*first as usize + offset));
                evidence.observe(cells.bare(row), place);
            }
        }
    }
}
