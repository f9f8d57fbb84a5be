//! Checkpoints: crashing a run and resuming it.

mod file_parts;
mod file_sink;
mod steps;
pub mod support;
