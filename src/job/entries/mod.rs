//! The built-in entries. Each is also what a YAML file says.

mod condition;
mod plain;
mod run;
#[cfg(feature = "kettle")]
mod script;
#[cfg(feature = "database")]
mod sql;
#[cfg(feature = "database")]
mod tables;
mod variables;

pub use condition::Condition;
pub use plain::{Abort, Log, Wait};
pub use run::{LogFile, Run};
#[cfg(feature = "kettle")]
pub use script::Script;
#[cfg(feature = "database")]
pub use sql::{Query, Statements};
#[cfg(feature = "database")]
pub use tables::{TableExists, Truncate};
pub use variables::Variables;
