//! Steps that bring rows with equal keys together. Each spills past the run's memory budget.

mod group_by;
mod grouping;
mod sort;
mod unique;

pub use group_by::GroupBy;
pub use sort::Sort;
pub use unique::Unique;
