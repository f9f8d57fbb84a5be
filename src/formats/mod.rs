//! Bytes to batches and back. Everything here is synchronous; steps decide where it runs.

pub(crate) mod csv;
mod destination;
pub(crate) mod json;
mod partition;
mod source;
mod staged;

pub(crate) use destination::{Destination, Layout, SavedFiles, Target, Text, resolved};
pub(crate) use partition::partition;
pub(crate) use source::{Source, decoded, encoding};
pub(crate) use staged::StagedFile;

/// The path that stands for standard input or output.
pub(crate) const STANDARD_STREAM: &str = "-";
