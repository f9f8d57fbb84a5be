//! One file on its way from its header to its trailer.

use std::io;
use std::time::Duration;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use super::compression::{Compression, Sum};
use super::encoder::{Encoder, Note, Written};
use super::outlet::Outlet;
use crate::error::Result;

/// Less than this compresses badly alone, so it waits in its file for more…
const SMALL_PIECE: usize = 64 << 10;
/// …until there is this much.
const MOST_HELD: usize = 128 << 10;

/// What the files of one step have in common.
pub(crate) struct FileType {
    pub encoder: Box<dyn Encoder>,
    pub header: Vec<u8>,
    /// Without that of the compression.
    pub extension: &'static str,
    pub compression: Option<Compression>,
}

/// Encoded rows.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Parcel {
    /// Empty, the folder of their part, such as `country=FR/`, or the path that they name.
    pub folder: String,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    #[serde(with = "serde_bytes")]
    note: Vec<u8>,
    /// That of the plain bytes, if `bytes` are compressed.
    sum: Option<Sum>,
    /// How long its first row waited for the others.
    pub waited: Duration,
}

impl FileType {
    /// `size` is a guess at the number of bytes.
    pub fn encode(&self, folder: String, rows: &[RecordBatch], size: usize) -> Result<Parcel> {
        let mut bytes = Vec::with_capacity(size);
        let note = self.encoder.encode(rows, &mut bytes)?;
        Ok(Parcel { folder, bytes, note, ..Parcel::default() })
    }

    /// Compresses a parcel, if that is wanted and worth doing apart from its file.
    pub fn pack(&self, mut parcel: Parcel) -> Result<Parcel> {
        if let Some(compression) = self.draft_compression()
            && parcel.bytes.len() >= SMALL_PIECE
        {
            let (bytes, sum) = compression.pack(&parcel.bytes)?;
            (parcel.bytes, parcel.sum) = (bytes, Some(sum));
        }
        Ok(parcel)
    }

    /// Whether what a second run writes after a first is still a file of this type.
    pub fn has_no_end(&self) -> bool {
        self.compression.is_none() && self.encoder.has_no_end()
    }

    /// What is to be converted is compressed only after that.
    pub(super) fn draft_compression(&self) -> Option<Compression> {
        self.compression.filter(|_| self.encoder.conversion().is_none())
    }
}

/// Its methods block.
pub(super) struct Draft {
    pub outlet: Box<dyn Outlet>,
    compression: Option<Compression>,
    /// What a zip archive calls the file.
    name: String,
    pub written: Written,
    /// Of what has been compressed.
    pub sum: Sum,
    /// Plain bytes that count as written, and have not reached the outlet.
    held: Vec<u8>,
}

impl Draft {
    /// It does not block.
    pub fn new(outlet: Box<dyn Outlet>, compression: Option<Compression>, name: String) -> Self {
        let (written, sum, held) = Default::default();
        Self { outlet, compression, name, written, sum, held }
    }

    /// Starts with `header`, which is empty unless the file has nothing yet. It does not block.
    pub fn start(&mut self, header: &[u8]) {
        self.outlet.set_header(header.len(), self.compression);
        self.hold(header);
    }

    pub fn add(&mut self, parcel: Parcel, separator: &[u8]) -> io::Result<()> {
        if self.written.pieces > 0 {
            self.hold(separator);
        }
        let offset = self.written.length;
        match parcel.sum {
            None => self.write(&parcel.bytes)?,
            Some(sum) => {
                self.flush()?;
                self.written.length += sum.length;
                self.write_packed(&parcel.bytes, sum)?;
            }
        }
        self.written.pieces += 1;
        if !parcel.note.is_empty() {
            let length = self.written.length - offset;
            self.written.notes.push(Note { offset, length, bytes: parcel.note });
        }
        Ok(())
    }

    pub fn write(&mut self, plain: &[u8]) -> io::Result<()> {
        if self.compression.is_some() {
            self.hold(plain);
            return if self.held.len() >= MOST_HELD { self.flush() } else { Ok(()) };
        }
        self.flush()?;
        self.written.length += plain.len() as u64;
        self.outlet.write(plain)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let held = std::mem::take(&mut self.held);
        if held.is_empty() { Ok(()) } else { self.pass_on(&held) }
    }

    /// Whether it could be saved as it is. It does not block.
    pub fn is_settled(&self) -> bool {
        self.held.is_empty() && self.outlet.is_settled()
    }

    pub fn end(mut self, trailer: &[u8]) -> io::Result<Box<dyn Outlet>> {
        self.hold(trailer);
        self.flush()?;
        if self.outlet.length() == 0 {
            // An empty file is compressed too.
            self.pass_on(&[])?;
        }
        if let Some(compression) = self.compression {
            let end = compression.end(&self.name, self.sum, self.outlet.length());
            self.outlet.write(&end)?;
        }
        Ok(self.outlet)
    }

    fn hold(&mut self, plain: &[u8]) {
        self.written.length += plain.len() as u64;
        self.held.extend_from_slice(plain);
    }

    fn pass_on(&mut self, plain: &[u8]) -> io::Result<()> {
        match self.compression.map(|it| it.pack(plain)).transpose()? {
            Some((bytes, sum)) => self.write_packed(&bytes, sum),
            None => self.outlet.write(plain),
        }
    }

    fn write_packed(&mut self, bytes: &[u8], sum: Sum) -> io::Result<()> {
        if let Some(compression) = self.compression.filter(|_| self.outlet.length() == 0) {
            self.outlet.write(&compression.start(&self.name))?;
        }
        self.sum = self.sum.then(sum);
        self.outlet.write(bytes)
    }
}
