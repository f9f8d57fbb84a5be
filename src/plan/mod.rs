//! From a definition to a run: `graph` resolves the hops, `bind` finds each step's fields, `prune`
//! drops the unused ones, `layout` decides what shares a task, `restore` matches a checkpoint to the
//! steps, and `wiring` makes the tasks. For a cluster, `cut` divides a plan, and `fragment` runs one
//! part.

mod bind;
mod bridges;
#[cfg(feature = "cli")]
mod cut;
#[cfg(feature = "cli")]
mod fragment;
mod graph;
mod idleness;
mod launch;
mod layout;
mod loops;
mod monitoring;
mod preview;
#[cfg(feature = "kettle")]
mod probe;
mod prune;
mod restore;
mod set_up;
mod shards;
mod stream;
mod wiring;

pub(crate) use bind::{Checked, NOT_RESUMABLE};

pub use stream::RowStream;
#[cfg(feature = "cli")]
pub(crate) use {
    bind::Plan,
    cut::{Cut, Measures, Width},
    fragment::Edges,
};
#[cfg(feature = "kettle")]
pub(crate) use {graph::MOST_STEPS, probe::Probe};
