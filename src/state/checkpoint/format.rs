//! The names and bytes of a checkpoint's files.

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::saved::{Checkpoint, CheckpointId, decode, encode};
use crate::error::{Error, Result};

const MAGIC: &[u8; 8] = b"samovar\n";
const VERSION: u32 = 1;

/// Says that the run has committed its final checkpoint.
pub(super) const FINISHED: &str = "finished";
/// Holds the token of the process that may write.
pub(super) const OWNER: &str = "owner";

pub(super) type Manifest = Checkpoint<Part>;

/// One batch in a data file, as an Arrow IPC stream.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Part {
    pub file: String,
    pub offset: u64,
    pub len: u64,
    pub checksum: u64,
}

pub(super) fn checksum(bytes: &[u8]) -> u64 {
    XxHash3_64::oneshot(bytes)
}

pub(super) fn manifest_name(id: CheckpointId) -> String {
    format!("checkpoint-{:010}", id.0)
}

/// The checkpoint whose manifest has this name.
pub(super) fn manifest_id(name: &str) -> Option<CheckpointId> {
    let id = CheckpointId(name.strip_prefix("checkpoint-")?.parse().ok()?);
    (manifest_name(id) == name).then_some(id)
}

/// With the process's token in it, no data file is ever written twice.
pub(super) fn data_name(token: u64, number: u64) -> String {
    format!("data-{token:016x}-{number:06}")
}

/// Only such files are ever removed as unused.
pub(super) fn is_data_name(name: &str) -> bool {
    let parts = name.strip_prefix("data-").and_then(|rest| rest.split_once('-'));
    let parsed = parts
        .and_then(|(token, number)| u64::from_str_radix(token, 16).ok().zip(number.parse().ok()));
    parsed.is_some_and(|(token, number)| data_name(token, number) == name)
}

pub(super) fn write_manifest(manifest: &Manifest) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    encode(manifest, &mut body)?;
    Ok([&MAGIC[..], &VERSION.to_le_bytes(), &checksum(&body).to_le_bytes(), &body].concat())
}

pub(super) fn read_manifest(bytes: &[u8]) -> Result<Manifest> {
    let header = bytes.strip_prefix(MAGIC).and_then(|rest| {
        let (version, rest) = rest.split_first_chunk()?;
        let (sum, body) = rest.split_first_chunk()?;
        Some((u32::from_le_bytes(*version), u64::from_le_bytes(*sum), body))
    });
    match header {
        None => Err(Error::new("it is damaged: it does not start like a checkpoint")),
        Some((VERSION, sum, body)) if sum == checksum(body) => decode(body),
        Some((VERSION, ..)) => Err(Error::new("it is damaged: its checksum is wrong")),
        Some((version, ..)) => Err(Error::new(format!(
            "it has format {version}, and this release reads format {VERSION}"
        ))
        .help("use the release that wrote it, or a later one")),
    }
}
