//! JSON, as lines and as documents.
//!
//! Reading has one serial part: `files` cuts lines at their ends, and `walk` finds the records of a
//! document. Any core can then copy such records into `lines`, `split` lines into values, checking
//! all of their syntax with `scan`, follow paths into `nested` values, and `parse` the columns that
//! are needed. The records that are rejected are taken apart by `object`, which is slower and says
//! what is wrong.

mod files;

mod keys;
mod lines;
mod nested;
mod object;
mod parse;
mod path;
mod query;
mod sample;
mod scan;
mod skip;
mod split;
mod walk;
mod write;

pub(crate) use files::Json;
pub(crate) use keys::{Paths, paths};
pub(crate) use parse::Parser;
pub(crate) use path::Path;
pub(crate) use query::{JsonQuery, Search};
pub(crate) use sample::{first_flaw, names, observe};
pub(crate) use walk::Walker;
pub(crate) use write::{Array, Writer};
