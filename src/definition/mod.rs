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
pub(crate) use transformation::Declaration;
pub use transformation::Transformation;
#[cfg(feature = "cli")]
pub(crate) use yaml::read_text;
