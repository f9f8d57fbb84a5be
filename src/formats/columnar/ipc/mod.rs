//! Arrow's IPC format, as a file or as a stream.

mod batch;
mod read;
mod write;

pub(crate) use read::ArrowFile;
pub use write::ArrowCompression;
pub(crate) use write::Writer;

/// What a file starts and ends with. Between them are a stream and a footer.
const MAGIC: &[u8; 6] = b"ARROW1";
/// What a message starts with.
const CONTINUATION: [u8; 4] = [0xff; 4];
