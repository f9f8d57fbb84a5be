//! ETL and streaming pipelines as cooperative tokio tasks: Kettle's transformation model on
//! Flink's task runtime.
//!
//! A [`Transformation`] is a list of named [`steps`]. Each reads from the one above it, unless it
//! is a source or says [`from`](Transformation::from).
//!
//! ```
//! use samovar::Transformation;
//! use samovar::steps::{Compute, Generate, GroupBy};
//!
//! # #[tokio::main] async fn main() -> samovar::Result<()> {
//! let totals: Vec<(bool, i64)> = Transformation::new("totals")
//!     .step("numbers", Generate::new(100))
//!     .step("parity", Compute::new().field("is_even", "n % 2 = 0"))
//!     .step("totals", GroupBy::new(["is_even"]).aggregate("total", "sum(n)"))
//!     .collect()
//!     .await?;
//! assert_eq!(totals, [(false, 2500), (true, 2550)]);
//! # Ok(()) }
//! ```
//!
//! - [`Transformation::load`] reads the same thing from a YAML file.
//! - [`Transformation::execute`] gives a [`Run`] to watch, pause, stop or cancel.
//! - An [`Engine`] bounds the runs of a service, and [`testing`] has virtual time.
//! - A [`Job`] runs transformations and other entries in turn.
//! - [`steps::map`] and its like take closures over serde types; [`Step`] is for steps of your own.
//!
//! The library starts no runtime and installs no subscriber, allocator or signal handler.

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

#[cfg(feature = "database")]
mod database;
mod definition;
mod error;
mod expr;
mod formats;
pub mod job;
#[cfg(feature = "kettle")]
pub mod kettle;
#[cfg(feature = "database")]
mod log_tables;
mod plan;
mod process;
mod row;
mod runtime;
#[cfg(feature = "javascript")]
mod script;
#[cfg(feature = "server")]
pub mod server;
#[cfg(feature = "cli")]
mod spark;
mod state;
pub mod step;
pub mod steps;
mod sync;
pub mod testing;
mod text;

pub use arrow;
pub use async_trait::async_trait;
pub use bytes;
pub use chrono;
pub use object_store;
pub use schemars;
pub use tokio_util::sync::CancellationToken;

pub use definition::{Registry, Transformation};
pub use error::{Error, ErrorKind, Location, Result};
pub use job::Job;
#[cfg(feature = "database")]
pub use log_tables::LogTables;
pub use plan::RowStream;
pub use row::{DateOrder, Declared, Mask, Row, Time, Type, Value, Values};
pub use runtime::{
    CheckpointReport, Checkpoints, Counters, Diagram, DiagramHop, DiagramNode, Engine, Monitor,
    PerformanceSnapshot, Prepared, Report, Run, RunEvent, Sample, Status, StepListener, StepReport,
    StepStatus, TransformationListener,
};
pub use state::keyed::{Clock, Key, State, StateBackend};
pub use state::{CheckpointId, CheckpointMode, Storage, StoredCheckpoint, StoredStep};
pub use step::exported::LogLine;
pub use step::{Context, ErrorHop, Flow, Input, Outcome, Output, Record, Step};

/// What reads a child's file if nothing else was given. It is here since it takes the top layer.
fn default_reader() -> std::sync::Arc<dyn job::Reader> {
    #[cfg(feature = "kettle")]
    let reader = kettle::Project::new();
    #[cfg(not(feature = "kettle"))]
    let reader = job::YamlReader;
    std::sync::Arc::new(reader)
}

/// The examples in the README and the manual are tests too.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/library.md")]
#[doc = include_str!("../docs/services.md")]
#[doc = include_str!("../docs/testing.md")]
#[doc = include_str!("../docs/keyed-state.md")]
#[doc = include_str!("../docs/checkpoints.md")]
#[cfg_attr(feature = "sqlite", doc = include_str!("../docs/databases.md"))]
#[cfg_attr(feature = "server", doc = include_str!("../docs/server.md"))]
struct Manual;
