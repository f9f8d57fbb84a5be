//! What steps keep between batches, within the run's memory budget.

mod block;
mod checkpoint;
mod index;
pub(crate) mod key_groups;
pub(crate) mod keyed;
mod keys;
mod memory;
mod merge;
mod numbering;
mod order;
mod ranking;
mod sorter;
mod spill;
mod texts;

pub(crate) use block::{Block, Store};
pub(crate) use checkpoint::{
    Archive, Checkpoint, InputState, StageState, StepState, Unread, decode, encode,
};
pub use checkpoint::{CheckpointId, CheckpointMode, Storage, StoredCheckpoint, StoredStep};
pub(crate) use keys::KeyTable;
pub(crate) use memory::{Budget, DEFAULT_MEMORY_LIMIT, Reservation};
pub(crate) use merge::Merge;
pub(crate) use numbering::Numbering;
pub(crate) use order::{Order, Piece, canonical_number};
pub(crate) use sorter::Sorter;
