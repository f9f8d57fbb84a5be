//! What steps keep between batches, within the run's memory budget.

mod block;
mod keys;
mod memory;
mod numbering;
mod order;
mod sorter;
mod spill;

pub(crate) use block::{Block, Store};
pub(crate) use keys::KeyTable;
pub(crate) use memory::{Budget, Reservation};
pub(crate) use numbering::Numbering;
pub(crate) use order::{Order, Piece, canonical_number};
pub(crate) use sorter::{Merge, Sorter};
