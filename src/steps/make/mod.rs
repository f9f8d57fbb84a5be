//! Steps that make rows, and need no file.

mod duplicate;
mod generate;
mod rows;

pub use duplicate::Duplicate;
pub use generate::Generate;
pub use rows::Rows;
