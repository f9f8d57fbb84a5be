//! Several files as one stream of chunks.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::datatypes::Schema;
use encoding_rs::Encoding;

use super::chunks::{Chunk, Chunker, Pool};
use super::{Dialect, header};
use crate::error::{Error, Location, Result};
use crate::formats::Source;
use crate::row::{Type, types};

#[derive(Clone, Copy)]
pub(crate) struct Options {
    /// With `None`, each file's first line tells.
    pub delimiter: Option<u8>,
    pub quote: u8,
    pub has_header: bool,
    pub encoding: Option<&'static Encoding>,
}

/// Its methods block.
pub(crate) struct Files {
    options: Options,
    unopened: VecDeque<Source>,
    open: Option<(Chunker, Arc<File>)>,
    /// The name of the first file that was not empty, and its columns. All others must match it.
    first: Option<(Arc<str>, Schema)>,
    pool: Arc<Pool>,
}

/// What is known of a file once its header has been read.
pub(super) struct File {
    pub name: Arc<str>,
    pub dialect: Dialect,
    /// Where its records have each column of the first file.
    pub cells: Vec<usize>,
}

/// Whole records of one file.
pub(crate) struct FileChunk {
    pub(super) chunk: Chunk,
    pub(super) file: Arc<File>,
}

impl FileChunk {
    pub fn size(&self) -> usize {
        self.chunk.text().len()
    }
}

/// Turns offsets in a chunk into lines, in one pass. They must be asked for in order.
pub(super) struct Lines<'a> {
    chunk: &'a FileChunk,
    offset: usize,
    line: u64,
}

impl<'a> Lines<'a> {
    pub fn new(chunk: &'a FileChunk) -> Self {
        Self { chunk, offset: 0, line: chunk.chunk.line }
    }

    pub fn locate(&mut self, offset: usize) -> Location {
        let (text, file) = (&self.chunk.chunk.text()[self.offset..offset], &self.chunk.file);
        self.line += memchr::memchr_iter(file.dialect.line_end, text).count() as u64;
        self.offset = offset;
        Location { file: Arc::clone(&file.name), line: self.line, column: None }
    }
}

impl Files {
    pub fn new(sources: Vec<Source>, options: Options) -> Self {
        Self { options, unopened: sources.into(), open: None, first: None, pool: Arc::default() }
    }

    /// The columns of the first file that was not empty, once that has been opened.
    pub fn names(&self) -> Option<Vec<String>> {
        let (_, columns) = self.first.as_ref()?;
        Some(columns.fields().iter().map(|column| column.name().clone()).collect())
    }

    pub fn next(&mut self) -> Result<Option<FileChunk>> {
        loop {
            if let Some((chunker, file)) = &mut self.open
                && let Some(chunk) = chunker.next(file.dialect)?
            {
                return Ok(Some(FileChunk { chunk, file: Arc::clone(file) }));
            }
            self.open = None;
            let Some(source) = self.unopened.pop_front() else { return Ok(None) };
            if let Some(first) = self.start(&source)? {
                return Ok(Some(first));
            }
        }
    }

    /// Opens a file and returns what follows its header; `None` if it is empty.
    fn start(&mut self, source: &Source) -> Result<Option<FileChunk>> {
        let name = Arc::clone(&source.name);
        let at_line = |line| {
            let file = Arc::clone(&name);
            move |error: Error| error.at(Location { file, line, column: None })
        };
        let mut chunker = Chunker::new(source.open(self.options.encoding)?, &name, &self.pool);
        let dialect = header::dialect(&mut chunker, &self.options).map_err(at_line(1))?;
        let Some(mut chunk) = chunker.next(dialect)? else { return Ok(None) };
        let line = chunk.line;
        let names =
            header::names(&mut chunk, dialect, self.options.has_header).map_err(at_line(line))?;
        let columns =
            Schema::new(names.into_iter().map(|it| Type::String.field(it)).collect::<Vec<_>>());
        let (first_name, first) =
            self.first.get_or_insert_with(|| (Arc::clone(&name), columns.clone()));
        let cells = match_columns(first, first_name, &columns).map_err(at_line(line))?;
        let file = Arc::new(File { name, dialect, cells });
        self.open = Some((chunker, Arc::clone(&file)));
        Ok(Some(FileChunk { chunk, file }))
    }
}

/// Where `columns` has each of the `first` file's.
fn match_columns(first: &Schema, first_name: &str, columns: &Schema) -> Result<Vec<usize>> {
    if first == columns {
        return Ok((0..first.fields().len()).collect());
    }
    let differs =
        |how: String| Error::new(how).help("read files with other columns in steps of their own");
    let mut is_matched = vec![false; columns.fields().len()];
    let (mut cells, position) = (Vec::new(), types::positions(columns));
    for wanted in first.fields() {
        let cell = position(wanted.name()).ok().filter(|cell| !is_matched[*cell]);
        let cell = cell.ok_or_else(|| {
            differs(format!(
                "the file lacks the column `{}`, which {first_name} has",
                wanted.name()
            ))
        })?;
        is_matched[cell] = true;
        cells.push(cell);
    }
    match is_matched.iter().position(|is_matched| !is_matched) {
        Some(extra) => Err(differs(format!(
            "the file has a column `{}`, which {first_name} lacks",
            columns.field(extra).name()
        ))),
        None => Ok(cells),
    }
}
