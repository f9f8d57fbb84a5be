//! Steps that add, change or drop fields.

mod compute;
mod select;
mod sequence;

pub use compute::Compute;
pub use select::Select;
pub use sequence::Sequence;
