//! Reads gzip and zstd.

use std::io::{self, BufReader, Read};

use super::Compression;

const INPUT_SIZE: usize = 128 << 10;
/// A zstd frame says how much it needs kept in memory. This allows 128 MiB, as `zstd` itself does.
const WINDOW_LOG: u32 = 27;

impl Compression {
    /// The plain bytes of every member or frame. A zip archive is not a stream, and is refused.
    pub(in crate::formats) fn unpack(
        self,
        packed: Box<dyn Read + Send>,
    ) -> io::Result<Box<dyn Read + Send>> {
        let packed = BufReader::with_capacity(INPUT_SIZE, packed);
        match self {
            Self::Gzip => Ok(Box::new(flate2::bufread::MultiGzDecoder::new(packed))),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(packed)?;
                decoder.window_log_max(WINDOW_LOG)?;
                Ok(Box::new(decoder))
            }
            Self::Zip => Err(io::Error::other("a zip archive inside another is not supported")),
        }
    }
}

/// Fills each buffer, as a read of a file does. A decoder gives less, which would make chunks small.
pub(in crate::formats) struct Filling<R>(pub R);

impl<R: Read> Read for Filling<R> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < to.len() {
            match self.0.read(&mut to[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(why) if why.kind() == io::ErrorKind::Interrupted => {}
                Err(why) => return Err(why),
            }
        }
        Ok(filled)
    }
}
