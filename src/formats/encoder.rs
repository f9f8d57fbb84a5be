//! What a format gives the steps that write files.

use std::fs::File;
use std::io::BufRead;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::row::format::Column;

/// Turns rows into the bytes of a file: a header, pieces with a separator between them, and a
/// trailer. Pieces are made on all cores, without knowing their file or their place in it.
///
/// A closure that appends the text of a batch is one.
pub(crate) trait Encoder: Send + Sync + 'static {
    /// Appends one piece, which has at least one row, to the empty `to`. Returns a note for the
    /// trailer, or nothing. Checkpoints store notes, so later releases must understand them.
    ///
    /// Without [`piece_rows`](Self::piece_rows) there is one batch, and an error is taken to be the
    /// fault of some rows, which are found by halving and sent to the error hop.
    fn encode(&self, rows: &[RecordBatch], to: &mut Vec<u8>) -> Result<Vec<u8>>;

    /// Has rows gathered into pieces of this many, which are encoded on threads that may block. A
    /// piece has fewer if it is the last of its file or its rows take 64 MiB.
    fn piece_rows(&self) -> Option<usize> {
        None
    }

    /// What goes between two pieces.
    fn separator(&self) -> &[u8] {
        &[]
    }

    /// What ends a file, which may have no piece. It may block.
    fn trailer(&self, _: &Written) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Whether the rows of a second file can follow a first, in spite of its trailer.
    fn has_no_end(&self) -> bool {
        self.conversion().is_none()
            && self.separator().is_empty()
            && self.trailer(&Written::default()).is_ok_and(|it| it.is_empty())
    }

    /// For a format that cannot be appended to: what makes the real file of the header, pieces
    /// and trailer.
    fn conversion(&self) -> Option<&dyn Conversion> {
        None
    }
}

/// The last step in making a file that cannot be appended to.
pub(crate) trait Conversion {
    /// Writes the whole file for `path` to the empty `to`. It may block; `staged` fails once the run is
    /// cancelled. Checkpoints refer to staged bytes, so later releases must understand them.
    fn convert(&self, staged: &mut dyn BufRead, path: &str, to: &mut File) -> Result<()>;
}

/// What a file holds so far, before any compression. It is stored in checkpoints.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Written {
    /// In bytes, with the header.
    pub length: u64,
    /// How many pieces it has.
    pub pieces: u64,
    /// One for each piece that has a note, in order.
    pub notes: Vec<Note>,
}

/// Where a piece is, and what was noted of it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Note {
    /// From the start of the file.
    pub offset: u64,
    pub length: u64,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

impl<F: Fn(&RecordBatch, &mut Vec<u8>) -> Result<()> + Send + Sync + 'static> Encoder for F {
    fn encode(&self, rows: &[RecordBatch], to: &mut Vec<u8>) -> Result<Vec<u8>> {
        rows.iter().try_for_each(|rows| self(rows, to)).map(|()| Vec::new())
    }
}

/// Each column of a batch, ready to be written as text.
pub(super) fn columns_of(rows: &RecordBatch) -> Result<Vec<Column<'_>>> {
    let columns = rows.schema_ref().fields().iter().zip(rows.columns());
    columns.map(|(field, array)| Column::new(field, array)).collect()
}
