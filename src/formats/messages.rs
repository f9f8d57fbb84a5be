//! Rows from messages, each of which is one record. Many are parsed at once, as a file's are.

use std::collections::BTreeMap;

use arrow::array::{LargeBinaryArray, RecordBatch, UInt32Array};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;

use super::LONGEST_RECORD;
use super::walked::{Extract, Flaw};
use crate::error::{Error, Result};
use crate::row::batch;

/// What is wrong with some messages, by their positions.
pub(crate) type Failures = BTreeMap<usize, Error>;

/// A row for each message, with the needed columns, which `schema` has. A message without a
/// payload has nulls. What the row of one that has failed holds is of no use.
pub(crate) fn parse(
    parser: &mut (impl Extract<Note = ()> + ?Sized),
    schema: &SchemaRef,
    payloads: &LargeBinaryArray,
    failures: &mut Failures,
) -> Result<RecordBatch> {
    let mut text = Vec::with_capacity(payloads.values().len() + payloads.iter().len());
    let (mut records, mut owners) = (Vec::new(), Vec::new());
    for (message, payload) in payloads.iter().enumerate() {
        match payload {
            None => {}
            Some(payload) if payload.len() > LONGEST_RECORD => {
                failures.insert(message, layout("the message is longer than 64 MiB"));
            }
            Some(payload) => {
                records.push((text.len()..text.len() + payload.len(), ()));
                owners.push(message);
                text.extend_from_slice(payload);
                // A flaw may be at the very end, and must not be taken for one of the next message.
                text.push(b'\n');
            }
        }
    }
    let owner = |offset| owners[records.partition_point(|(span, ())| span.end < offset)];
    let (mut rest, mut batches, mut starts) = (&records[..], Vec::new(), Vec::new());
    while !rest.is_empty() {
        let extracted = parser.extract(&text, rest)?;
        rest = &rest[extracted.taken..];
        for bad in extracted.bad {
            let message = owner(bad.flaws[0].0);
            let error = Error::all(bad.flaws.into_iter().map(|Flaw(_, error)| error));
            failures.extend(error.err().map(|error| (message, error)));
        }
        batches.push(extracted.rows);
        starts.extend(extracted.starts);
    }
    let rows = concat_batches(schema, &batches)?;
    let mut row_of = vec![None; payloads.iter().len()];
    if starts.len() == row_of.len() {
        return Ok(rows);
    }
    starts.into_iter().zip(0..).for_each(|(start, row)| row_of[owner(start)] = Some(row));
    for message in owners.iter().filter(|message| row_of[**message].is_none()) {
        failures.entry(*message).or_insert_with(|| layout("the message is blank"));
    }
    batch::take(&rows, &UInt32Array::from(row_of))
}

pub(super) fn layout(why: &str) -> Error {
    Error::new(why).with_code("layout")
}
