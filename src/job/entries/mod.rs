//! The built-in entries. Each is also what a YAML file says.

mod condition;
mod plain;
mod run;
mod variables;

pub use condition::Condition;
pub use plain::{Abort, Log, Wait};
pub use run::{LogFile, Run};
pub use variables::Variables;
