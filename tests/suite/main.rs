//! Every integration test, in one binary so that it is linked once.

#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
mod databases;
mod embedding;
mod engine;
mod files;
#[cfg(feature = "http")]
mod http;
mod jobs;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "cli")]
mod kettle;
mod keyed_state;
mod masks;
mod recovery;
#[cfg(feature = "cli")]
mod scale;
mod servers;
#[cfg(all(feature = "cli", feature = "http"))]
mod serving;
mod time;
