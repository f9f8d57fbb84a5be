//! Checkpoints: crashing a run and resuming it.

mod compressed;
mod coordinating;
mod edges;
mod file_parts;
pub mod file_sink;
pub mod formats;
mod induced;
mod savepoints;
mod steps;
mod storage;
pub mod support;

#[cfg(all(feature = "cli", unix))]
mod command_line;
#[cfg(all(feature = "cli", unix))]
pub mod kills;
#[cfg(all(feature = "cli", unix))]
mod stored;
