//! What is known of a file without reading it.

use std::fs::Metadata;
use std::io;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

/// It changes whenever its file is written or replaced. It is stored in checkpoints.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub len: u64,
    /// What a local file keeps when it is written or renamed, and a copy of it lacks.
    pub identity: u64,
    /// The time of a local file's last change, or else what stands for the content.
    pub version: u64,
}

impl Stamp {
    pub fn of_file(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(metadata);
        #[cfg(not(unix))]
        let inode = 0;
        // The number of a deleted file is soon given to another.
        let born = nanos(metadata.created()).to_le_bytes();
        let identity = XxHash3_64::oneshot_with_seed(inode, &born);
        Self { len: metadata.len(), identity, version: nanos(metadata.modified()) }
    }
}

/// Zero if the file system keeps no such time.
fn nanos(time: io::Result<SystemTime>) -> u64 {
    let since_1970 = time.ok().and_then(|it| it.duration_since(SystemTime::UNIX_EPOCH).ok());
    since_1970.map_or(0, |it| it.as_nanos() as u64)
}
