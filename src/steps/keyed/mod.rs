//! Steps that bring rows with equal keys together, or work on those that are together
//! already. Each that holds rows spills past the run's memory budget.

mod group_by;
mod grouping;
mod merge_sorted;
mod merging;
mod neighbour_calls;
mod neighbours;
mod pivot;
mod rarity;
mod run_groups;
mod runs;
mod shortlist;
mod sort;
mod unique;

pub use group_by::GroupBy;
pub(super) use grouping::{Grouping, Groups};
pub use merge_sorted::MergeSorted;
pub(super) use merging::{Merger, Results, StateLog};
pub use neighbours::Neighbours;
pub use pivot::Pivot;
pub use sort::Sort;
pub(super) use sort::{by_ranges, sort_key};
pub use unique::Unique;
