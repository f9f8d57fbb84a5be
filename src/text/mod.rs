//! Work on single texts that expressions and steps share.

#![allow(dead_code)]

mod likeness;
mod pattern;
pub(crate) mod phonetic;

pub use likeness::Measure;
pub(crate) use likeness::Scorer;
pub(crate) use pattern::{Matcher, Pattern};
