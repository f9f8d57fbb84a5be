//! The engine and its steps, through the library.

mod cancelling;
mod comparing;
mod consecutive;
mod counters;
mod equal_results;
mod error_hops;
mod expressions;
mod hops;
#[cfg(feature = "javascript")]
mod javascript;
mod joins;
mod keyed;
mod lifecycle;
mod listeners;
mod loops;
mod mailbox;
mod monitoring;
mod pacing;
mod previews;
mod pruning;
mod rejoin;
mod row_steps;
pub mod support;
mod text;
mod typed;
