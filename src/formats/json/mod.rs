//! JSON lines.
//!
//! Reading has one serial part: `files` cuts the input at line ends. Any core can then `split` a
//! chunk into values, checking all of its syntax with `scan`, and `parse` the columns that are
//! needed. The sample and the lines that are rejected are taken apart by `object`, which is slower
//! and says what is wrong.

mod files;
mod object;
mod parse;
mod sample;
mod scan;
mod split;
mod write;

use files::FileChunk;
pub(crate) use files::JsonLines;
pub(crate) use parse::Parser;
pub(crate) use sample::{first_flaw, observe};
pub(crate) use write::Writer;
