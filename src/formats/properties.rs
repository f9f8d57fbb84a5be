//! Files of keys and values: Java's properties, and INI files. Each is read whole.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use encoding_rs::{Encoding, UTF_8};
use indexmap::IndexMap;
use java_properties::PropertiesIter;

use super::charset::not_utf8;
use super::chunks::{Chunk, Chunker, Framing};
use super::{ColumnPlan, FileChunk, Reject, TextFormat};
use crate::error::{Error, Result};
use crate::row::{BatchBuilder, Value};

/// The columns, in order.
pub(crate) const COLUMNS: [&str; 3] = ["key", "value", "section"];

/// Each section and key, with its last value.
type Entries = IndexMap<(Option<String>, String), String>;

#[derive(Clone)]
pub(crate) struct Properties(pub Option<&'static Encoding>);

struct WholeFile;

#[derive(Clone)]
pub(crate) struct Parser {
    pub columns: Arc<[ColumnPlan]>,
    /// The needed columns.
    pub schema: SchemaRef,
    pub is_ini: bool,
}

impl Framing for WholeFile {
    const ADVICE: &str = "a file of properties is read as one record";

    fn whole_records(&mut self, _: &[u8]) -> Option<(usize, u64)> {
        None
    }
}

impl TextFormat for Properties {
    type File = ();

    fn encoding(&self) -> Option<&'static Encoding> {
        self.0
    }

    fn start(&mut self, chunker: &mut Chunker) -> Result<Option<((), Chunk)>> {
        Ok(chunker.next(WholeFile)?.map(|chunk| ((), chunk)))
    }

    fn framing(_: &()) -> impl Framing {
        WholeFile
    }
}

impl super::Parser<FileChunk<()>> for Parser {
    fn parse(
        &mut self,
        FileChunk { chunk, .. }: &mut FileChunk<()>,
        numbers: Option<&mut Vec<i64>>,
        _: &mut Reject,
    ) -> Result<RecordBatch> {
        let text = str::from_utf8(chunk.text()).map_err(|_| not_utf8().at(chunk.place(0)))?;
        let entries = if self.is_ini { ini(text, chunk)? } else { java(text, chunk)? };
        numbers.into_iter().for_each(|it| it.extend(1..=entries.len() as i64));
        let mut rows = BatchBuilder::new(Arc::clone(&self.schema), entries.len())?;
        for ((section, key), value) in entries {
            let values = [Some(key), Some(value).filter(|it| !it.is_empty()), section];
            let needed = values.into_iter().zip(&*self.columns).filter(|(_, it)| it.is_needed);
            rows.push_row(needed.map(|(value, _)| Value::from(value)))?;
        }
        rows.finish()
    }
}

fn java(text: &str, chunk: &Chunk) -> Result<Entries> {
    let mut entries = Entries::new();
    let mut lines = PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8);
    let read = lines.read_into(|key, value| _ = entries.insert((None, key), value));
    read.map(|()| entries).map_err(|why| {
        let before = why.line_number().unwrap_or(1).saturating_sub(1);
        Error::new(&why).with_code("layout").at(chunk.place(before as u64))
    })
}

fn ini(text: &str, chunk: &Chunk) -> Result<Entries> {
    let (mut entries, mut section) = (Entries::new(), None);
    for (before, line) in (0..).zip(text.lines().map(str::trim)) {
        if line.is_empty() || line.starts_with([';', '#']) {
        } else if let Some(name) = line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            section = Some(name.trim().to_owned());
        } else if let Some((key, value)) = line.split_once(['=', ':']) {
            entries.insert((section.clone(), key.trim_end().into()), value.trim_start().into());
        } else {
            let error = Error::new("the line is neither `[section]` nor `key = value`");
            return Err(error.with_code("layout").at(chunk.place(before)));
        }
    }
    Ok(entries)
}
