//! Checkpoints at rest: `saved` is what one holds, `format` its bytes, `storage` where they are,
//! and `archive` the checkpoints of one run. `docs/checkpoint-format.md` describes the files.

mod archive;
mod format;
mod saved;
mod storage;

pub(crate) use archive::Archive;
pub(crate) use saved::{Checkpoint, InputState, StageState, StepState, Unread, decode, encode};
pub use saved::{CheckpointId, CheckpointMode};
pub use storage::{Storage, StoredCheckpoint, StoredStep};
