//! The stage that makes rows of messages.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryViewArray, Int64Array, LargeBinaryArray, RecordBatch, StringViewArray,
    TimestampMicrosecondArray,
};
use arrow::datatypes::{FieldRef, SchemaRef};

use super::clock::{Timed, note};
use super::consumer::{Envelope, Messages};
use crate::error::{Error, Result};
use crate::formats::messages::{self, Failures};
use crate::formats::walked::Extract;
use crate::row::{Time, Type, Value, batch, types};
use crate::step::{Flow, Input, Output, Step};
use crate::steps::time::TimeField;

/// What a field holds that is not parsed.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Payload,
    Key,
    Partition,
    Offset,
    Timestamp,
}

/// A parser of payloads, and the fields that it gives.
pub(super) type Parser = (Box<dyn Extract<Note = ()>>, SchemaRef);

pub(super) struct DecodeStage {
    pub parser: Option<Parser>,
    /// What the fields after the parser's hold.
    pub parts: Vec<Part>,
    pub schema: SchemaRef,
    /// With one, a [`ClockStage`](super::clock::ClockStage) follows.
    pub time: Option<TimeField>,
}

/// The fields of a message that is rejected.
pub(super) fn rejected_fields() -> Result<SchemaRef> {
    let (number, text) = (Type::Integer, Type::String);
    let fields = [("partition", number), ("offset", number), ("key", text), ("payload", text)];
    types::schema_of(fields.map(|(name, kind)| kind.field(name)))
}

impl DecodeStage {
    /// A row for each message.
    fn rows(&mut self, messages: &Messages, failures: &mut Failures) -> Result<RecordBatch> {
        let mut columns = match &mut self.parser {
            Some((parser, schema)) => {
                messages::parse(&mut **parser, schema, &messages.payloads, failures)?.into_parts().1
            }
            None => Vec::new(),
        };
        let envelopes = || messages.envelopes.iter();
        for (part, field) in self.parts.iter().zip(&self.schema.fields()[columns.len()..]) {
            columns.push(match part {
                Part::Payload => text_or_bytes(field, &messages.payloads, failures),
                Part::Key => text_or_bytes(field, &messages.keys, failures),
                Part::Partition => Arc::new(Int64Array::from_iter_values(
                    envelopes().map(|it| it.partition.into()),
                )),
                Part::Offset => {
                    Arc::new(Int64Array::from_iter_values(envelopes().map(|it| it.offset)))
                }
                Part::Timestamp => {
                    Arc::new(TimestampMicrosecondArray::from_iter(envelopes().map(micros)))
                }
            });
        }
        batch::new(Arc::clone(&self.schema), columns, messages.envelopes.len())
    }

    fn decode(&mut self, messages: Messages, output: &mut Output) -> Result<()> {
        let mut failures = Failures::new();
        let mut rows = self.rows(&messages, &mut failures)?;
        if let Some(time) = self.time.as_ref().filter(|time| time.range(&rows).is_err()) {
            for row in 0..rows.num_rows() {
                if let Err(error) = time.range(&rows.slice(row, 1)) {
                    failures.entry(row).or_insert(error);
                }
            }
        }
        let bad: Vec<usize> = failures.keys().copied().collect();
        if !bad.is_empty() {
            rows = batch::without(&rows, bad.iter().copied())?;
        }
        for (message, error) in failures {
            reject(&messages, message, error, output)?;
        }
        let Some(time) = &self.time else { return output.put_batch(rows) };
        let mut greatest = BTreeMap::new();
        if rows.num_rows() > 0 {
            let all = messages.envelopes.iter().enumerate();
            let good = all.filter(|(message, _)| bad.binary_search(message).is_err());
            for ((_, envelope), micros) in good.zip(&time.times(&rows)?) {
                note(&mut greatest, envelope.partition, Time::from_micros(*micros));
            }
        }
        let size = batch::size(&rows);
        output.put_item(Timed { rows, greatest, open: messages.open }, size);
        Ok(())
    }
}

impl Step for DecodeStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(messages) = input.get_item() {
            self.decode(messages, output)?;
        }
        Ok(Flow::NeedInput)
    }
}

/// A producer can give a message any time. One that is not in the years 1970 to 9999 is null.
fn micros(envelope: &Envelope) -> Option<i64> {
    envelope
        .timestamp
        .filter(|millis| (0..253_402_300_800_000).contains(millis))
        .map(|it| it * 1000)
}

fn text_or_bytes(field: &FieldRef, values: &LargeBinaryArray, failures: &mut Failures) -> ArrayRef {
    if *field.data_type() == Type::Binary.data_type() {
        return Arc::new(BinaryViewArray::from(values));
    }
    let texts = values.iter().enumerate().map(|(message, bytes)| {
        let text = simdutf8::basic::from_utf8(bytes?).ok();
        if text.is_none() {
            let error = Error::new("the bytes are not UTF-8").with_code("encoding");
            failures
                .entry(message)
                .or_insert(error.in_field(field.name()).help("read them as binary"));
        }
        text
    });
    Arc::new(StringViewArray::from_iter(texts))
}

fn reject(messages: &Messages, message: usize, error: Error, output: &mut Output) -> Result<()> {
    let Envelope { partition, offset, .. } = messages.envelopes[message];
    let [key, payload] = [&messages.keys, &messages.payloads].map(|values| {
        let text = || String::from_utf8_lossy(values.value(message)).into_owned();
        Value::from(values.is_valid(message).then(text))
    });
    let place = format!("partition {partition}, offset {offset}");
    let error = error.map_problems(|problem| problem.prefixed(&place));
    output.put_error([partition.into(), offset.into(), key, payload], error)
}
