//! Steps that take results from a job or give it some, and one that runs children.

mod files;
mod groups;
mod handover;
mod log_entry;
mod rows;
mod run;
mod running;
mod variables;

pub use files::{GetFiles, PutFiles};

#[cfg(feature = "kettle")]
pub(crate) use handover::NOTE;
pub use log_entry::GetLogEntry;
pub use rows::{GetRows, PutRows};
pub use run::{Measure, RunChild};
pub use variables::SetVariables;
