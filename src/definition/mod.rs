//! What a user declares, with the builder or in a YAML file. Nothing here runs.

mod parameters;
mod reference;
mod registry;
mod settings;
mod transformation;
mod yaml;

pub use registry::Registry;
#[cfg(feature = "cli")]
pub(crate) use settings::parse_size;
#[cfg(feature = "kettle")]
pub(crate) use transformation::Origin;
pub use transformation::Transformation;
pub(crate) use transformation::{Declaration, Expanded, Whole};
#[cfg(feature = "kettle")]
pub(crate) use yaml::read_text;
