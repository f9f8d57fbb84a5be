//! Delimited text.
//!
//! Reading has one serial part: `chunks` cuts the input at line ends outside quotes. Any core can
//! then `split` a chunk into cells and `parse` the columns that are needed. Both `scan` common
//! dialects with vector instructions, and `lex` the others, and any chunk that has something odd.

mod chunks;
mod dialect;
mod files;
mod layout;
mod lex;
#[cfg(feature = "kafka")]
mod messages;
mod parse;
mod report;
mod rewrite;
mod sample;
mod scan;
mod sniff;
mod split;
mod table;
mod totals;
mod write;

pub(crate) use dialect::{Dialect, Trim, given, symbol};
pub(crate) use files::{Csv, FileChunk, Options};
use layout::Layout;
#[cfg(feature = "kafka")]
pub(crate) use messages::Messages;
pub(crate) use parse::Parser;
pub(crate) use sample::observe;
pub(crate) use write::Writer;
pub(super) use write::append_if_plain;
