//! Sources that need no file.

mod generate;
mod rows;

pub use generate::Generate;
pub use rows::Rows;
