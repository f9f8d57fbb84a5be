//! Steps that bring rows with equal keys together. Each spills past the run's memory budget.

mod group_by;
mod grouping;
mod sort;
mod unique;

pub use group_by::GroupBy;
pub use sort::Sort;
pub use unique::Unique;

use arrow::datatypes::FieldRef;

use crate::error::{Result, every};
use crate::step::Binder;

/// The position and the field of each key.
fn keys(names: &[String], binder: &mut Binder) -> Result<(Vec<usize>, Vec<FieldRef>)> {
    let positions = every(names.iter().map(|name| binder.field(name)))?;
    let fields =
        positions.iter().map(|position| binder.input().fields()[*position].clone()).collect();
    Ok((positions, fields))
}
