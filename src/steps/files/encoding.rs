//! The stages that divide a writer's rows between its files, and encode them.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::datatypes::SchemaRef;
use indexmap::IndexMap;

use super::file_options::Division;
use super::gathering::Divided;
use super::writing::Encoded;
use crate::error::{Error, Result};
use crate::formats::{FileType, Parcel, partition};
use crate::row::{Value, batch};
use crate::step::{Flow, Input, Output, Step};

/// Rows of the file with this number.
struct Slice(u64, RecordBatch);

/// Cuts batches where a file has its number of rows.
pub(super) struct NumberStage {
    pub per_file: u64,
    pub seen: u64,
}

impl Step for NumberStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(mut rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        while rows.num_rows() > 0 {
            let room = self.per_file - self.seen % self.per_file;
            let count = room.min(rows.num_rows() as u64) as usize;
            let first = rows.slice(0, count);
            let size = batch::size(&first);
            output.put_item(Slice(self.seen / self.per_file, first), size);
            rows = rows.slice(count, rows.num_rows() - count);
            self.seen += count as u64;
        }
        Ok(Flow::NeedInput)
    }
}

/// Divides rows between folders or files and, unless they are to be gathered, encodes and compresses
/// them.
#[derive(Clone)]
pub(super) struct EncodeStage {
    pub file_type: Arc<FileType>,
    /// The positions of the fields that choose a row's folder.
    pub by: Vec<usize>,
    pub division: Option<Division>,
    /// The positions of the fields to write and their columns, unless that is all of them.
    pub columns: Option<(Vec<usize>, SchemaRef)>,
    /// The bytes in a row of the last batch, to size the next buffer by.
    pub row_size: usize,
}

impl EncodeStage {
    fn divide(&self, rows: &RecordBatch, number: u64) -> Result<Vec<(String, RecordBatch)>> {
        let mut groups = match &self.division {
            _ if rows.num_rows() == 0 => Vec::new(),
            Some(Division::Field(field, suffix)) => by_path(rows, *field, suffix)?,
            Some(Division::Rows(_, paths)) => vec![(paths.text(number), rows.clone())],
            None if self.by.is_empty() => vec![(String::new(), rows.clone())],
            None => partition(rows, &self.by)?,
        };
        if let Some((positions, schema)) = &self.columns {
            for (_, rows) in &mut groups {
                let columns = batch::columns(rows, positions);
                *rows = batch::new(Arc::clone(schema), columns, rows.num_rows())?;
            }
        }
        Ok(groups)
    }

    fn encode(&self, rows: &RecordBatch, number: u64) -> Result<Vec<Parcel>> {
        let parcels = self.divide(rows, number)?.into_iter().map(|(folder, rows)| {
            let size = ((self.row_size + 2) * rows.num_rows()).min(4 << 20);
            self.file_type.encode(folder, &[rows], size)
        });
        parcels.collect()
    }
}

/// The rows for each path that a field names, in their order.
fn by_path(rows: &RecordBatch, field: usize, suffix: &str) -> Result<Vec<(String, RecordBatch)>> {
    let mut groups: IndexMap<_, Vec<u32>> = IndexMap::new();
    for row in 0..rows.num_rows() {
        let path = match Value::at(rows.column(field), row) {
            Value::String(path) => path,
            Value::Null => "".into(),
            other => other.to_string().into(),
        };
        if path.is_empty() {
            let error = Error::new("the row names no file").with_code("missing");
            return Err(error.in_field(rows.schema_ref().field(field).name()));
        }
        groups.entry(path).or_default().push(row as u32);
    }
    let group = |(path, members): (_, Vec<u32>)| {
        Ok((format!("{path}{suffix}"), batch::take(rows, &UInt32Array::from(members))?))
    };
    groups.into_iter().map(group).collect()
}

impl Step for EncodeStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let next = match self.division {
            Some(Division::Rows(..)) => input.get_item(),
            _ => input.get_batch().map(|rows| Slice(0, rows)),
        };
        let Some(Slice(number, rows)) = next else { return Ok(Flow::NeedInput) };
        if self.file_type.encoder.piece_rows().is_some() {
            // The next stage would do it, on one core.
            let compact = |(folder, rows)| Ok((folder, batch::compact(&rows)?));
            let groups = self.divide(&rows, number)?.into_iter().map(compact);
            let (groups, size) = (groups.collect::<Result<_>>()?, batch::size(&rows));
            output.put_item(Divided { groups, rows }, size);
            return Ok(Flow::NeedInput);
        }
        let (rows, parcels) = output.isolate(rows, |rows| self.encode(rows, number))?;
        let size = parcels.iter().map(|parcel| parcel.bytes.len()).sum::<usize>();
        self.row_size = size / rows.num_rows().max(1);
        let parcels =
            parcels.into_iter().map(|it| self.file_type.pack(it)).collect::<Result<_>>()?;
        output.put_item(Encoded { parcels, rows: Some(rows) }, size);
        Ok(Flow::NeedInput)
    }
}
