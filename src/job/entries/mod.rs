//! The built-in entries. Each is also what a YAML file says.

mod condition;
mod files;
mod log_file;
#[cfg(feature = "mail")]
mod mail;
mod plain;
mod run;
#[cfg(feature = "kettle")]
mod script;
mod shell;
#[cfg(feature = "database")]
mod sql;
#[cfg(feature = "database")]
mod tables;
mod variables;

pub use condition::Condition;
pub use files::{
    AddFiles, CompareFiles, CopyFiles, CreateFolder, DeleteFiles, IfExists, MoreFiles, RowFields,
    TestFiles, Unzip, WaitForFile, WriteFile, Zip,
};
pub use log_file::LogFile;
#[cfg(feature = "mail")]
pub use mail::{Mail, MailSecurity};
pub use plain::{Abort, Log, Wait};
pub use run::Run;
#[cfg(feature = "kettle")]
pub use script::Script;
pub use shell::Shell;
#[cfg(feature = "database")]
pub use sql::{Query, Statements};
#[cfg(feature = "database")]
pub use tables::{TableExists, Truncate};
pub use variables::Variables;
