//! The stage that makes messages of rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryArray, LargeBinaryBuilder, RecordBatch};
use arrow::datatypes::{FieldRef, Schema};

use super::Payload;
use crate::error::{Error, Result};
use crate::formats::{csv, json};
use crate::row::format::{Cells, Column};
use crate::row::{batch, types};
use crate::step::{Expr, Flow, Input, Output, Step};

/// What librdkafka allows for the framing of a message.
const OVERHEAD: u64 = 36;

/// What the stage hands over.
pub(super) struct Encoded {
    /// The `key` and the `payload` of each. Checkpoints store them.
    pub messages: RecordBatch,
    /// The same rows, to pass on.
    pub rows: RecordBatch,
}

pub(super) struct Encoding {
    /// The positions of the fields that a payload holds.
    fields: Vec<usize>,
    writer: Writer,
    key: Option<(Expr, FieldRef)>,
    largest: u64,
}

enum Writer {
    Json(json::Writer),
    Csv(Box<csv::Writer>),
    Raw,
}

impl Encoding {
    pub fn new(
        format: Payload,
        dialect: csv::Dialect,
        input: &Schema,
        fields: Vec<usize>,
        key: Option<Expr>,
        largest: u64,
    ) -> Result<Self> {
        let schema = types::schema_of(fields.iter().map(|it| Arc::clone(&input.fields()[*it])))?;
        let writer = match (format, fields.len()) {
            (_, 0) => return Err(Error::invalid("a message needs a field").about("fields")),
            (Payload::Json, _) => Writer::Json(json::Writer::new(&schema)),
            (Payload::Csv, _) => Writer::Csv(Box::new(csv::Writer::new(dialect))),
            (Payload::Raw, 1) => Writer::Raw,
            (Payload::Raw, count) => {
                return Err(Error::invalid(format!("a raw message holds one field, not {count}"))
                    .help("name it under `fields`"));
            }
        };
        let key = key.map(|key| (key.clone(), key.field("key")));
        Ok(Self { fields, writer, key, largest })
    }

    fn messages(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let (chosen, mut text) = (rows.project(&self.fields)?, Vec::new());
        let payloads = match &self.writer {
            Writer::Json(writer) => {
                writer.rows(&chosen, &mut text).map(|()| lines(&text, b'\n'))?
            }
            Writer::Csv(writer) => writer.rows(&chosen, &mut text).map(|()| lines(&text, b'"'))?,
            Writer::Raw => plain(&chosen.schema_ref().fields()[0], chosen.column(0))?,
        };
        let keys = match &self.key {
            Some((key, field)) => plain(field, &key.evaluate(rows)?)?,
            None => LargeBinaryArray::new_null(rows.num_rows()),
        };
        // A broker would refuse it only after a checkpoint had promised to send it.
        let sizes = keys.offsets().lengths().zip(payloads.offsets().lengths());
        let size = sizes.map(|(key, payload)| (key + payload) as u64 + OVERHEAD).max();
        if let Some(size) = size.filter(|size| *size > self.largest) {
            let why = format!("the message has {size} bytes, and the limit is {}", self.largest);
            let advice = "if the topic allows more, raise the property `message.max.bytes`";
            return Err(Error::new(why).with_code("size").help(advice));
        }
        let columns = [("key", keys), ("payload", payloads)];
        let columns = columns.map(|(name, column)| (name, Arc::new(column) as ArrayRef, true));
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    }
}

/// What a writer has written for each row. A line end inside a pair of `quote`s ends none; where
/// there are no such quotes, `quote` is the line end itself.
fn lines(text: &[u8], quote: u8) -> LargeBinaryArray {
    let mut lines = LargeBinaryBuilder::with_capacity(0, text.len());
    let (mut start, mut is_quoted) = (0, false);
    for at in memchr::memchr2_iter(b'\n', quote, text) {
        if text[at] != b'\n' {
            is_quoted = !is_quoted;
        } else if !is_quoted {
            lines.append_value(&text[std::mem::replace(&mut start, at + 1)..at]);
        }
    }
    lines.finish()
}

/// Bytes as they are, and any other value as its text.
fn plain(field: &FieldRef, values: &ArrayRef) -> Result<LargeBinaryArray> {
    let (column, mut text) = (Column::new(field, values)?, Vec::new());
    let mut plain = LargeBinaryBuilder::with_capacity(values.len(), 0);
    for row in 0..values.len() {
        match column.cells {
            _ if column.is_null(row) => plain.append_null(),
            Cells::Binary(bytes) => plain.append_value(bytes.value(row)),
            _ => {
                text.clear();
                column.write(row, &mut text);
                plain.append_value(&text);
            }
        }
    }
    Ok(plain.finish())
}

pub(super) struct EncodeStage(pub Arc<Encoding>);

impl Step for EncodeStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(rows) = input.get_batch() {
            let (rows, messages) = output.isolate(rows, |rows| self.0.messages(rows))?;
            let size = batch::size(&messages);
            output.put_item(Encoded { messages, rows }, size);
        }
        Ok(Flow::NeedInput)
    }
}
