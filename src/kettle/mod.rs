//! Kettle's and Hop's files.
//!
//! A [`Project`] loads one as a [`Transformation`](crate::Transformation), which runs like any
//! other. Its parameters and variables are given in the same way.
//!
//! ```
//! use samovar::kettle::Project;
//!
//! # #[tokio::main] async fn main() -> samovar::Result<()> {
//! let greetings = Project::new().load("tests/kettle/Constant.ktr")?;
//! assert_eq!(greetings.run().await?.counters("constants").written, 2);
//! # Ok(()) }
//! ```

// Each step of a `document` is lowered onto native steps when a run is prepared. `walk` takes the
// steps in order, and calls the function that `steps` has for each type. That reads the step's
// `xml`, and tells a `lowering` what to add to the `assembly`.

mod assembly;
mod children;
#[cfg(feature = "cli")]
mod commands;
mod condition;
mod connections;
#[cfg(feature = "cli")]
mod convert;
mod count;
mod document;
#[cfg(feature = "cli")]
mod draft;
mod entries;
mod field;
mod hops;
mod job;
mod layouts;
mod lazy;
mod lowering;
mod native;
mod options;
mod origin;
mod paths;
mod project;
#[cfg(feature = "cli")]
mod reference;
mod scope;
mod steps;
mod surroundings;
mod types;
mod value;
mod walk;
mod xml;

#[cfg(feature = "server")]
pub(crate) use document::parameters;
pub use project::Project;
#[cfg(feature = "cli")]
pub(crate) use {convert::to_yaml, reference::reference, scope::argument};
