//! Reads the files in a zip archive.

use std::io::{self, BufReader, ErrorKind, Read};
use std::sync::Arc;

use flate2::CrcReader;
use zip::read::ZipArchiveMetadata;
use zip::{CompressionMethod, ZipArchive, ZipReadOptions};

use crate::error::{Error, Result};
use crate::formats::pattern::Selection;
use crate::formats::stamp::Stamp;
use crate::formats::{Seekable, Source};

/// One file of an archive. It keeps nothing open.
pub(in crate::formats) struct Entry {
    pub archive: Source,
    directory: Arc<ZipArchiveMetadata>,
    index: usize,
}

impl Entry {
    /// The files that `pattern` picks, in the order of their names, each with its name. Blocks.
    pub fn list(archive: &Source, pattern: &str) -> Result<Vec<(String, Self)>> {
        let failure = |why: zip::result::ZipError| Error::io("read", &archive.name, why.into());
        let opened = ZipArchive::new(Seekable::new(archive.stored_ranges()?)).map_err(failure)?;
        if opened.has_duplicate_names() {
            return Err(Error::new(format!("{} has two files of the same name", archive.name)));
        }
        let mut entries = Vec::new();
        for index in 0..opened.len() {
            let entry = opened.by_index_data(index).map_err(failure)?;
            let name = entry.name().map_err(failure)?;
            if entry.is_file() && !name.starts_with("__MACOSX/") {
                let (archive, directory) = (archive.clone(), opened.metadata());
                entries.push((name.into_owned(), Self { archive, directory, index }));
            }
        }
        Ok(Selection::new(pattern)?.among(entries))
    }

    /// The length and the checksum that the archive states.
    pub fn stamp(&self) -> Stamp {
        let entry = self.directory.entry(self.index);
        let (len, crc) = entry.map_or((0, 0), |entry| (entry.size(), entry.crc32()));
        Stamp { len, identity: 0, version: crc.into() }
    }

    /// Its plain bytes. The readers of `zip` borrow their archive, so it only finds them. Blocks.
    pub fn open(&self, name: &str) -> Result<Box<dyn Read + Send>> {
        let failure = |why: zip::result::ZipError| Error::io("read", name, why.into());
        let mut archive = Seekable::new(self.archive.stored_ranges()?);
        let entry = self.directory.entry(self.index).map_err(failure)?;
        if entry.encrypted() {
            return Err(Error::new(format!("{name} is encrypted")).help("unpack the archive first"));
        }
        let entry = entry.with_reader(&mut archive, ZipReadOptions::new()).map_err(failure)?;
        let packed = self.archive.stored(entry.data_start().unwrap_or_default())?;
        let packed = BufReader::with_capacity(128 << 10, packed.take(entry.compressed_size()));
        let plain: Box<dyn Read + Send> = match entry.compression() {
            CompressionMethod::Stored => Box::new(packed),
            CompressionMethod::Deflated => Box::new(flate2::bufread::DeflateDecoder::new(packed)),
            CompressionMethod::Deflate64 => {
                Box::new(deflate64::Deflate64Decoder::with_buffer(packed))
            }
            other => return Err(Error::new(format!("{name} is compressed with {other}"))),
        };
        Ok(Box::new(Checked {
            plain: CrcReader::new(plain),
            left: entry.size(),
            crc: entry.crc32(),
        }))
    }
}

/// Fails unless the bytes are those that the archive's directory promises.
struct Checked {
    plain: CrcReader<Box<dyn Read + Send>>,
    left: u64,
    crc: u32,
}

impl Read for Checked {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let damaged = |how| io::Error::new(ErrorKind::InvalidData, format!("it is damaged: {how}"));
        let count = self.plain.read(to)?;
        let left = self.left.checked_sub(count as u64);
        self.left = left.ok_or_else(|| damaged("it is longer than the archive says"))?;
        if count == 0 && !to.is_empty() && (self.left, self.plain.crc().sum()) != (0, self.crc) {
            return Err(damaged("its checksum is wrong"));
        }
        Ok(count)
    }
}
