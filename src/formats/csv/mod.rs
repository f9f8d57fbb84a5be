//! Delimited text.
//!
//! Reading has one serial part: `chunks` cuts the input at line ends outside quotes. Any core can
//! then `split` a chunk into cells and `parse` the columns that are needed.

mod chunks;
mod files;
mod header;
mod parse;
mod sample;
mod scan;
mod split;
mod write;

use files::FileChunk;
pub(crate) use files::{Csv, Options};
pub(crate) use parse::Parser;
pub(crate) use sample::observe;
pub(crate) use write::Writer;

use serde::{Deserialize, Deserializer};

use crate::error::{Error, Result};

/// The bytes that give a file its shape.
#[derive(Clone, Copy)]
struct Dialect {
    delimiter: u8,
    quote: u8,
    /// `\n`, with or without `\r` before it; or `\r` in a file that has only those.
    line_end: u8,
}

/// Reads an option that may be left out but not left empty, as YAML leaves `delimiter: #`.
pub(crate) fn given<'de, D: Deserializer<'de>>(option: D) -> Result<Option<String>, D::Error> {
    String::deserialize(option).map(Some)
}

/// The byte that the option `name` gives as a delimiter or a quote.
pub(crate) fn symbol(name: &str, text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if byte.is_ascii_punctuation() || matches!(byte, b'\t' | b' ' | 0x01 | 0x1f) => {
            Ok(byte)
        }
        _ => Err(Error::invalid(format!(
            "`{name}` must be one ASCII punctuation mark, a space or `tab`"
        ))
        .about(name)),
    }
}
