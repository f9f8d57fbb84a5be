//! From a definition to a run: `graph` resolves the hops, `bind` finds each step's fields and
//! prunes the unused ones, `layout` decides what shares a task, `restore` matches a checkpoint to
//! the steps, and `wiring` makes the tasks.

mod bind;
mod bridges;
mod graph;
mod idleness;
mod launch;
mod layout;
mod loops;
mod monitoring;
mod preview;
#[cfg(feature = "kettle")]
mod probe;
mod restore;
mod set_up;
mod stream;
mod wiring;

pub(crate) use bind::{Checked, NOT_RESUMABLE};

pub use stream::RowStream;
#[cfg(feature = "kettle")]
pub(crate) use {graph::MOST_STEPS, probe::Probe};
