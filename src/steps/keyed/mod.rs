//! Steps that bring rows with equal keys together. Each spills past the run's memory budget.

mod group_by;
mod grouping;
mod merging;
mod sort;
mod unique;

pub use group_by::GroupBy;
pub(super) use grouping::{Grouping, Groups};
pub(super) use merging::{Merger, Results, StateLog};
pub use sort::Sort;
pub(super) use sort::sort_key;
pub use unique::Unique;
