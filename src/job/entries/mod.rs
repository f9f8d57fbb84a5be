//! The built-in entries. Each is also what a YAML file says.

mod condition;
mod plain;
mod run;
#[cfg(feature = "kettle")]
mod script;
mod variables;

pub use condition::Condition;
pub use plain::{Abort, Log, Wait};
pub use run::{LogFile, Run};
#[cfg(feature = "kettle")]
pub use script::Script;
pub use variables::Variables;
