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

pub(crate) use files::{FileChunk, Files, Options};
pub(crate) use parse::{ColumnPlan, Parser};
pub(crate) use sample::infer;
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

/// Refuses a path that asks for more than a local file of plain text.
pub(crate) fn check_path(path: &str) -> Result<()> {
    let extension = path.rsplit_once('.').map(|(_, it)| it.to_lowercase()).unwrap_or_default();
    let is_scheme = |it: &str| it.len() > 1 && it.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let refuse = |what: String, advice: &str| Err(Error::invalid(what).help(advice));
    match (path.split_once("://"), extension.as_str()) {
        (Some((scheme, _)), _) if is_scheme(scheme) => refuse(
            format!("`{scheme}://` paths are not supported"),
            "name a local file, or `-` to use a pipe",
        ),
        _ if path.starts_with("~/") => {
            refuse("`~` in a path is not supported".into(), "write `${env.HOME}`")
        }
        (_, "gz" | "bz2" | "xz" | "zst" | "zip") => refuse(
            format!("compressed files (`.{extension}`) are not supported"),
            "use `-` as the path, and pipe the text through a program for them",
        ),
        (_, "xlsx" | "ods" | "parquet") => {
            refuse(format!("a `.{extension}` file is not delimited text"), "use a CSV file")
        }
        _ if path.is_empty() => {
            refuse("the path is empty".into(), "name a file, or `-` to use a pipe")
        }
        _ => Ok(()),
    }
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
