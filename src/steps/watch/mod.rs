//! Steps that look at the rows that pass.

mod abort;
mod log;

pub use abort::Abort;
pub use log::Log;
