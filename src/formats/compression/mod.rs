//! gzip, zstd and zip.

mod archive;
mod pack;
mod unpack;

use schemars::JsonSchema;
use serde::Deserialize;

pub(super) use archive::Entry;
pub(super) use pack::Sum;
pub(super) use unpack::Filling;

/// How files are compressed.
///
/// ```
/// use samovar::steps::{Compression, Parts, WriteCsv};
///
/// let orders = WriteCsv::new("orders").parts(Parts::new().compression(Compression::Zstd));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Compression {
    /// `.gz`
    Gzip,
    /// `.zst`
    Zstd,
    /// `.zip`, with one file in each archive.
    Zip,
}

impl Compression {
    /// A path without the extension of its compression, and that compression.
    pub(crate) fn split(path: &str) -> (&str, Option<Self>) {
        let split = path.rsplit_once('.').and_then(|(rest, extension)| {
            let is_named = |it: &Self| extension.eq_ignore_ascii_case(it.extension());
            Some((rest, Some([Self::Gzip, Self::Zstd, Self::Zip].into_iter().find(is_named)?)))
        });
        split.unwrap_or((path, None))
    }

    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Gzip => "gz",
            Self::Zstd => "zst",
            Self::Zip => "zip",
        }
    }
}
