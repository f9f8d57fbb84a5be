//! What the files of one step must have in common.

use std::sync::Arc;

use arrow::datatypes::Schema;
use encoding_rs::Encoding;

use super::chunks::Records;
use super::{Dialect, header};
use crate::error::{Error, Location, Result};
use crate::formats::TextFormat;
use crate::formats::chunks::{Chunk, Chunker, Framing};
use crate::row::{Type, types};

pub(crate) type FileChunk = crate::formats::FileChunk<File>;

#[derive(Clone, Copy)]
pub(crate) struct Options {
    /// With `None`, each file's first line tells.
    pub delimiter: Option<u8>,
    pub quote: u8,
    pub has_header: bool,
    pub encoding: Option<&'static Encoding>,
}

#[derive(Clone)]
pub(crate) struct Csv {
    options: Options,
    /// The name of the first file that was not empty, and its columns. All others must match it.
    first: Option<(Arc<str>, Schema)>,
}

/// What is known of a file once its header has been read.
pub(crate) struct File {
    pub(super) dialect: Dialect,
    /// Where its records have each column of the first file.
    pub(super) cells: Vec<usize>,
}

impl Csv {
    pub fn new(options: Options) -> Self {
        Self { options, first: None }
    }

    /// The columns of the first file that was not empty, once that has been opened.
    pub fn names(&self) -> Option<Vec<String>> {
        let (_, columns) = self.first.as_ref()?;
        Some(columns.fields().iter().map(|column| column.name().clone()).collect())
    }

    /// Has every file match the declared columns instead.
    pub fn expect(&mut self, declared: Vec<String>) {
        let names =
            if self.options.has_header { declared } else { header::numbered(declared.len()) };
        self.first = Some(("`fields`".into(), columns(names)));
    }
}

impl TextFormat for Csv {
    type File = File;

    fn encoding(&self) -> Option<&'static Encoding> {
        self.options.encoding
    }

    fn start(&mut self, chunker: &mut Chunker) -> Result<Option<(File, Chunk)>> {
        let name = Arc::clone(&chunker.name);
        let at_line = |line| {
            let file = Arc::clone(&name);
            move |error: Error| error.at(Location { file, line, column: None })
        };
        let dialect = header::dialect(chunker, &self.options).map_err(at_line(1))?;
        let Some(dialect) = dialect else { return Ok(None) };
        let Some(mut chunk) = chunker.next(Records::new(dialect))? else { return Ok(None) };
        let line = chunk.line;
        let names = header::names(&mut chunk, dialect, self.options.has_header);
        let columns = columns(names.map_err(at_line(line))?);
        let (first_name, first) =
            self.first.get_or_insert_with(|| (Arc::clone(&name), columns.clone()));
        let cells = match_columns(first, first_name, &columns).map_err(at_line(line))?;
        Ok(Some((File { dialect, cells }, chunk)))
    }

    fn framing(file: &File) -> impl Framing {
        Records::new(file.dialect)
    }
}

fn columns(names: Vec<String>) -> Schema {
    Schema::new(names.into_iter().map(|name| Type::String.field(name)).collect::<Vec<_>>())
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
