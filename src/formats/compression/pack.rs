//! Compresses a file in pieces that do not depend on each other, so that they can be made on all
//! cores and the file can be cut after any of them.
//!
//! For zstd each piece is a frame. For gzip and zip it is deflate blocks that end on a byte, and all
//! of them make one stream, since some readers stop at the end of the first.

use std::fs::File;
use std::io::{self, Read};

use crc32fast::Hasher;
use flate2::read::GzEncoder;
use flate2::{Compress, FlushCompress};
use serde::{Deserialize, Serialize};

use super::Compression;

/// On tables, higher levels cost much more time than they save bytes.
const DEFLATE_LEVEL: u32 = 3;
const ZSTD_LEVEL: i32 = 1;

/// An empty deflate block that is marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];
/// Deflate, without a name or a time (RFC 1952).
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
/// In zip, a size or an offset that says to look in the zip64 records.
const SEE_ZIP64: u64 = u32::MAX as u64;

/// The length and the CRC-32 of plain bytes. It is stored in checkpoints.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(in crate::formats) struct Sum {
    pub length: u64,
    /// Zero for zstd, whose frames have checksums of their own.
    crc: u32,
}

impl Sum {
    /// That of these bytes and then the `next`.
    pub fn then(self, next: Self) -> Self {
        let mut crc = Hasher::new_with_initial_len(self.crc, self.length);
        crc.combine(&Hasher::new_with_initial_len(next.crc, next.length));
        Self { length: self.length + next.length, crc: crc.finalize() }
    }
}

impl Compression {
    /// What comes before the first piece of the file `name`.
    pub(in crate::formats) fn start(self, name: &str) -> Vec<u8> {
        match self {
            Self::Gzip => GZIP_HEADER.into(),
            Self::Zstd => Vec::new(),
            Self::Zip => zip_start(name),
        }
    }

    pub(in crate::formats) fn pack(self, plain: &[u8]) -> io::Result<(Vec<u8>, Sum)> {
        let length = plain.len() as u64;
        if self == Self::Zstd {
            let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
            compressor.include_checksum(true)?;
            return Ok((compressor.compress(plain)?, Sum { length, crc: 0 }));
        }
        let mut compressor = Compress::new(flate2::Compression::new(DEFLATE_LEVEL), false);
        let mut packed = Vec::new();
        // The flush is complete once it leaves room to spare.
        while packed.len() == packed.capacity() {
            packed.reserve(plain.len() / 2 + 64);
            let rest = &plain[compressor.total_in() as usize..];
            compressor.compress_vec(rest, &mut packed, FlushCompress::Sync)?;
        }
        Ok((packed, Sum { length, crc: crc32fast::hash(plain) }))
    }

    /// A file of gzip or zstd, packed again without the first `length` of its plain bytes.
    pub(in crate::formats) fn without_start(
        self,
        file: File,
        length: u64,
    ) -> io::Result<Box<dyn Read>> {
        let mut plain = self.unpack(Box::new(file))?;
        io::copy(&mut plain.by_ref().take(length), &mut io::sink())?;
        Ok(match self {
            Self::Zstd => Box::new(zstd::stream::read::Encoder::new(plain, ZSTD_LEVEL)?),
            _ => Box::new(GzEncoder::new(plain, flate2::Compression::new(DEFLATE_LEVEL))),
        })
    }

    /// What follows the last piece, which ends at `offset`.
    pub(in crate::formats) fn end(self, name: &str, sum: Sum, offset: u64) -> Vec<u8> {
        match self {
            Self::Gzip => {
                [&LAST_BLOCK[..], &fields(&[(sum.crc.into(), 4), (sum.length, 4)])].concat()
            }
            Self::Zstd => Vec::new(),
            Self::Zip => [&LAST_BLOCK[..], &zip_end(name, sum, offset + 2)].concat(),
        }
    }
}

/// Each number in that many bytes, the lowest first.
fn fields(numbers: &[(u64, usize)]) -> Vec<u8> {
    numbers.iter().flat_map(|(it, size)| it.to_le_bytes().into_iter().take(*size)).collect()
}

/// What both headers of a zip entry say: sizes follow the data, the name is UTF-8, the method is
/// deflate, and the time is the start of 1980, so that the same rows give the same file.
const ZIP_ENTRY: [(u64, usize); 4] = [(0x0808, 2), (8, 2), (0, 2), (0x21, 2)];

/// The local header.
fn zip_start(name: &str) -> Vec<u8> {
    let sizes = [(0, 4), (0, 4), (0, 4), (name.len() as u64, 2), (0, 2)];
    let header = fields(&[&[(0x0403_4b50, 4), (20, 2)][..], &ZIP_ENTRY, &sizes].concat());
    [&header, name.as_bytes()].concat()
}

/// The data descriptor and the central directory, for data that ends at `offset`.
fn zip_end(name: &str, Sum { length, crc }: Sum, offset: u64) -> Vec<u8> {
    let (packed, crc) = (offset - zip_start(name).len() as u64, (crc.into(), 4));
    let is_large = length.max(packed) >= SEE_ZIP64;
    let (width, version) = if is_large { (8, (45, 2)) } else { (4, (20, 2)) };
    let mut end = fields(&[(0x0807_4b50, 4), crc, (packed, width), (length, width)]);

    let directory = offset + end.len() as u64;
    let (sizes, extra) = match is_large {
        true => ([(SEE_ZIP64, 4); 2], fields(&[(1, 2), (16, 2), (length, 8), (packed, 8)])),
        false => ([(packed, 4), (length, 4)], Vec::new()),
    };
    // Made on Unix, so that `unzip` leaves the name as it is; a regular file that all may read.
    let (made_by, mode) = ((0x032d, 2), (0o100_644 << 16, 4));
    let start = [(0x0201_4b50, 4), made_by, version];
    let rest = [(name.len() as u64, 2), (extra.len() as u64, 2), (0, 6), mode, (0, 4)];
    end.extend(fields(&[&start[..], &ZIP_ENTRY, &[crc], &sizes, &rest].concat()));
    end.extend([name.as_bytes(), &extra].concat());

    let after = offset + end.len() as u64;
    let size = after - directory;
    if directory >= SEE_ZIP64 {
        end.extend(fields(&[(0x0606_4b50, 4), (44, 8), made_by, (45, 2), (0, 8)]));
        end.extend(fields(&[(1, 8), (1, 8), (size, 8), (directory, 8)]));
        end.extend(fields(&[(0x0706_4b50, 4), (0, 4), (after, 8), (1, 4)]));
    }
    end.extend(fields(&[(0x0605_4b50, 4), (0, 4), (1, 2), (1, 2)]));
    end.extend(fields(&[(size, 4), (directory.min(SEE_ZIP64), 4), (0, 2)]));
    end
}
