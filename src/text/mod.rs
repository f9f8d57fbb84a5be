//! Work on single texts that expressions and steps share.

pub(crate) mod entities;
pub(crate) mod java;
mod likeness;
mod pattern;
pub(crate) mod phonetic;
pub(crate) mod secrets;
pub(crate) mod xml;

pub use likeness::Likeness;
pub(crate) use likeness::Scorer;
pub(crate) use pattern::{Matcher, Pattern};
