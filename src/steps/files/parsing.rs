//! The stage that makes rows of a reader's chunks, and adds where they came from.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;

use super::settings::Settings;
use crate::error::Result;
use crate::formats::{Parser, Records};
use crate::row::{Type, types};
use crate::step::{Binder, Flow, Input, Output, Step};

/// What the stage that reads hands over.
pub(super) struct Portion<C> {
    pub chunk: C,
    pub file: Arc<str>,
    /// The input row that named the file.
    pub row: Option<RecordBatch>,
}

impl<C: Records> Portion<C> {
    pub fn put(self, output: &mut Output) {
        let size = self.chunk.size();
        output.put_item(self, size);
    }
}

/// The needed fields that are not the file's own.
#[derive(Clone)]
pub(super) struct Origins {
    /// The step's fields.
    pub schema: SchemaRef,
    /// The positions of the input's fields that come first.
    passed: Vec<usize>,
    has_file: bool,
    has_line: bool,
}

impl Origins {
    pub fn new(binder: &Binder, settings: &Settings, columns: &SchemaRef) -> Result<Self> {
        let (input, passed) = (binder.input(), binder.needed());
        let [file, line] =
            [(settings.file_field, Type::String), (settings.line_field, Type::Integer)].map(
                |(name, kind)| name.filter(|it| binder.is_needed(it)).map(|it| kind.field(it)),
            );
        let (has_file, has_line) = (file.is_some(), line.is_some());
        let fields = passed.iter().map(|position| Arc::clone(&input.fields()[*position]));
        let fields = fields.chain(columns.fields().iter().cloned()).chain(file).chain(line);
        Ok(Self { schema: types::schema_of(fields)?, passed, has_file, has_line })
    }

    fn add<C>(
        &self,
        rows: &RecordBatch,
        portion: &Portion<C>,
        lines: Vec<i64>,
    ) -> Result<Vec<ArrayRef>> {
        let repeat = |one: &ArrayRef| take(one, &UInt32Array::from_value(0, rows.num_rows()), None);
        let mut columns = Vec::with_capacity(self.schema.fields().len());
        if let Some(row) = &portion.row {
            for position in &self.passed {
                columns.push(repeat(row.column(*position))?);
            }
        }
        columns.extend_from_slice(rows.columns());
        if self.has_file {
            columns.push(repeat(&(Arc::new(StringViewArray::from(vec![&*portion.file])) as _))?);
        }
        columns.extend(self.has_line.then(|| Arc::new(Int64Array::from(lines)) as ArrayRef));
        Ok(columns)
    }
}

pub(super) struct ParseStage<C, P> {
    parser: P,
    origins: Origins,
    /// A chunk that did not fit one batch.
    rest: Option<Portion<C>>,
}

impl<C, P> ParseStage<C, P> {
    pub fn new(parser: P, origins: Origins) -> Self {
        Self { parser, origins, rest: None }
    }
}

impl<C: Records, P: Parser<C>> Step for ParseStage<C, P> {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(mut portion) = self.rest.take().or_else(|| input.get_item()) {
            let mut lines = Vec::new();
            let wanted_lines = self.origins.has_line.then_some(&mut lines);
            let rows =
                self.parser.parse(&mut portion.chunk, wanted_lines, &mut |texts, error| {
                    output.count_input(1);
                    output.put_error(texts, error)
                })?;
            output.count_input(rows.num_rows());
            output.put_columns(self.origins.add(&rows, &portion, lines)?, rows.num_rows())?;
            self.rest = self.parser.has_more(&portion.chunk).then_some(portion);
        }
        Ok(if self.rest.is_some() { Flow::Continue } else { Flow::NeedInput })
    }
}
