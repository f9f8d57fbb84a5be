//! What a user declares, with the builder or in a YAML file. Nothing here runs.

mod builtin;
#[cfg(feature = "server")]
mod folder;
mod parameters;
mod properties;
pub(crate) mod reference;
mod registry;
mod settings;
mod transformation;
pub(crate) mod yaml;

#[cfg(feature = "server")]
pub(crate) use folder::{files_under, holds_tests, is_hidden};
pub(crate) use parameters::Parameters;
pub(crate) use properties::properties;
pub use registry::Registry;
pub(crate) use registry::{Kind, Kinds};
pub(crate) use settings::Settings;
pub(crate) use settings::parse_size;
#[cfg(feature = "kettle")]
pub(crate) use transformation::Origin;
pub use transformation::Transformation;
pub(crate) use transformation::{Declaration, Expanded, Whole};
#[cfg(feature = "kettle")]
pub(crate) use yaml::read_text;
