//! Jobs: entries that run one after another, with hops for success and for failure.
//!
//! ```
//! use samovar::job::entries::{Abort, Log, Run};
//! use samovar::steps::{Generate, PutRows};
//! use samovar::{Job, Transformation};
//!
//! # #[tokio::main] async fn main() -> samovar::Result<()> {
//! let days = Transformation::new("days")
//!     .step("days", Generate::new(3))
//!     .step("keep", PutRows::new());
//! let report = Job::new("nightly")
//!     .entry("list", Run::transformation(days))
//!     .on_failure(["give up"])
//!     .entry("load", Log::new("loading day ${row.n}"))
//!     .for_each_row()
//!     .ends()
//!     .entry("give up", Abort::new("there is no list of days"))
//!     .run()
//!     .await?;
//! assert_eq!(report.entry("load").map(|entry| entry.runs), Some(3));
//! # Ok(()) }
//! ```

// An `execution` takes the visits of its `agenda` in turn, follows the `hops` from each, and has the
// `archive` save what is left. The `library` reads and starts children.

mod agenda;
mod archive;
mod builder;
mod bundles;
mod check;
pub mod entries;
mod entry;
mod execution;
mod hops;
mod library;
#[cfg(feature = "server")]
mod loaded;
#[cfg(feature = "database")]
mod log_tables;
mod monitoring;
mod registry;
mod report;
mod run;
mod transformation;
mod visit;
mod yaml;

pub use builder::Job;
#[cfg(feature = "kettle")]
pub(crate) use builder::{Declaration, Origin};
pub use entry::{Context, Entry};
#[cfg(feature = "cli")]
pub(crate) use execution::ANSWERED_NO;
#[cfg(feature = "kettle")]
pub(crate) use library::{Child, Definition, Library, Reader};
#[cfg(not(feature = "kettle"))]
pub(crate) use library::{Reader, YamlReader};
#[cfg(feature = "server")]
pub(crate) use loaded::Loaded;
pub use registry::Registry;
pub use report::{EntryReport, JobListener, Report};
pub use run::JobRun;

pub use crate::step::exported::{
    FileKind, Inherit, Level, Reach, ResultFile, ResultFiles, ResultRows, Results,
};
