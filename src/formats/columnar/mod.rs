//! Parquet and Arrow IPC: files that state their types, and hold groups of rows column by column.

mod files;
mod group;
pub(crate) mod ipc;
mod nested;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
mod parse;
mod strings;
mod values;

pub(crate) use files::Tables;
pub(crate) use group::Table;
pub(crate) use parse::Converter;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Note;
use crate::error::{Error, Result};

/// What a writer notes of a piece, for its footer.
fn note(value: &impl Serialize) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(Error::caused_by)
}

fn noted<T: DeserializeOwned>(note: &Note) -> Result<T> {
    rmp_serde::from_slice(&note.bytes).map_err(Error::caused_by)
}
