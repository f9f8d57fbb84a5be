//! Bytes to batches and back. Everything here is synchronous; steps decide where it runs.

mod bits;
mod charset;
mod chunks;
pub(crate) mod columnar;
mod columns;
mod compression;
pub(crate) mod csv;
mod destination;
mod draft;
mod encoder;
mod evidence;
#[cfg(feature = "excel")]
pub(crate) mod excel;
mod files;
mod findings;
pub(crate) mod fixed;
mod following;
pub(crate) mod handling;
pub(crate) mod header;
pub(crate) mod json;
mod lines;
mod listing;
#[cfg(feature = "kafka")]
pub(crate) mod messages;
mod outlet;
mod partition;
mod path;
pub(crate) mod pattern;
pub(crate) mod plain;
mod position;
pub(crate) mod properties;
pub(crate) mod query;
mod ranges;
mod s3;
mod sample;
mod sieve;
mod source;
mod split;
mod staged;
mod stamp;
mod streams;
mod strings;
mod target;
mod text;
mod title;
mod totals;
mod units;
pub(crate) mod walked;
#[cfg(feature = "xml")]
pub(crate) mod xml;

pub(crate) use charset::Charset;
pub(crate) use chunks::{FileChunk, LONGEST_RECORD};
pub(crate) use columns::ColumnPlan;
pub use compression::Compression;
pub(crate) use destination::{Destination, SavedFiles};
pub(crate) use draft::{FileType, Parcel};
#[cfg(feature = "excel")]
pub(crate) use encoder::Conversion;
pub(crate) use encoder::{Encoder, Note, Written};
pub(crate) use evidence::{Evidence, plans};
pub(crate) use files::{Files, Format, Parser, Piece, Reader, Records, Reject, Visit};
pub(crate) use findings::Findings;
pub(crate) use following::{Followed, Sighting};
pub use handling::IfExists;
pub use listing::ListKind;
pub(crate) use listing::{Listed, Listing};
pub(crate) use outlet::Closed;
pub(crate) use partition::partition;
pub(crate) use path::{check_format, check_path, is_standard_stream, split_archive};
pub(crate) use position::Position;
pub(crate) use ranges::{Ranges, Seekable};
pub(crate) use s3::{Address, Buckets};
pub(crate) use sample::Sample;
pub(crate) use sieve::{Needle, Sieve};
pub(crate) use source::{Source, decoded, encoding};
pub(crate) use split::{Split, divide};
pub(crate) use staged::{Tidying, resolved};
pub(crate) use streams::Streams;
pub use target::IfEmpty;
pub(crate) use target::{Age, Layout, Manner, Target};
pub(crate) use text::TextFormat;

/// The path that stands for standard input or output.
pub(crate) const STANDARD_STREAM: &str = "-";
