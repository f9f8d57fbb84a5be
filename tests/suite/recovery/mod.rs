//! Checkpoints: crashing a run and resuming it.

mod steps;
pub mod support;
