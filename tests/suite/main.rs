//! Every integration test but those of the manual, in one binary so that it is linked once.

#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
mod databases;
mod embedding;
mod engine;
mod faults;
mod files;
#[cfg(feature = "kettle")]
mod fuzzing;
#[cfg(feature = "http")]
mod http;
mod jobs;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "cli")]
mod kettle;
mod keyed_state;
mod layers;
mod masks;
mod recovery;
#[cfg(feature = "cli")]
mod scale;
mod servers;
#[cfg(all(feature = "cli", feature = "http"))]
mod serving;
mod time;
