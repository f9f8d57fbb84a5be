//! Steps that add, change or drop fields.

mod compute;
mod documents;
#[cfg(feature = "javascript")]
mod javascript;
mod parse_json;
#[cfg(feature = "xml")]
mod parse_xml;
mod select;
mod sequence;
mod unpivot;

pub use compute::Compute;
#[cfg(feature = "kafka")]
pub(super) use documents::declared_plans;
#[cfg(feature = "javascript")]
pub use javascript::JavaScript;
pub use parse_json::ParseJson;
#[cfg(feature = "xml")]
pub use parse_xml::ParseXml;
pub use select::Select;
pub use sequence::Sequence;
pub use unpivot::Unpivot;
