//! Bytes to batches and back. Everything here is synchronous; steps decide where it runs.

mod chunks;
mod columns;
pub(crate) mod csv;
mod destination;
mod files;
pub(crate) mod header;
pub(crate) mod json;
mod partition;
mod pattern;
mod position;
mod sample;
mod source;
mod staged;
mod strings;
mod title;

pub(crate) use chunks::FileChunk;
pub(crate) use columns::ColumnPlan;
pub(crate) use destination::{Destination, Layout, SavedFiles, Target, Text, resolved};
pub(crate) use files::{Files, Format, Piece};
pub(crate) use partition::partition;
pub(crate) use position::Position;
pub(crate) use sample::Sample;
pub(crate) use source::{Source, check_path, decoded, encoding};
pub(crate) use staged::{StagedFile, Tidying};

/// The path that stands for standard input or output.
pub(crate) const STANDARD_STREAM: &str = "-";
