//! Bytes to batches and back. Everything here is synchronous; steps decide where it runs.

pub(crate) mod csv;
mod destination;
mod source;

pub(crate) use destination::Destination;
pub(crate) use source::{Source, decoded, encoding};

/// The path that stands for standard input or output.
pub(crate) const STANDARD_STREAM: &str = "-";
