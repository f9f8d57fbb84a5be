//! JavaScript, run by QuickJS.
//!
//! A script has an `engine` on a thread of its own, since it cannot be paused, only ended. What it
//! finds there besides the language is a library in JavaScript, which calls Rust with plain values.
//! `rows` runs a script for each row, and `evaluate` once. `kettle` is the library that scripts
//! written for Kettle and Hop expect.

mod engine;
#[cfg(feature = "kettle")]
mod evaluate;
pub(crate) mod kettle;
mod rows;
mod tokens;

pub(crate) use engine::{DEFAULT_MEMORY, Host, Running, Source, check};
#[cfg(feature = "kettle")]
pub(crate) use evaluate::Evaluation;
pub(crate) use rows::{Piece, Program};
pub(crate) use tokens::mentions;
