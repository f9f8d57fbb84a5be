//! Parquet files.

mod allowance;
mod delta;
mod encode;
mod footer;
mod metered;
mod pages;
mod plain;
mod read;
mod thrift;
mod write;

pub(crate) use read::ParquetFile;
pub use write::ParquetCompression;
pub(crate) use write::Writer;

use parquet::errors::ParquetError;

use crate::error::Error;

/// What a file starts and ends with.
pub(crate) const MAGIC: &[u8] = b"PAR1";

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(source) => Self::caused_by(source),
            ParquetError::General(message) => Self::new(message),
            other => Self::caused_by(other),
        }
    }
}
