//! XML.
//!
//! A `selection` divides the user's paths, which `xpath` has parsed, between two parts. The serial
//! one is a `walk` over the `markup` outside the records. Any core can then read a record into a
//! `tree`, `evaluate` the paths in it to fill a `table` of texts, and `parse` those.
//!
//! A `query` instead holds a whole document as a tree, and so has `full` XPath.

mod evaluate;
mod events;
mod files;
mod full;
mod markup;
mod parse;
mod query;
mod sample;
mod selection;
mod table;
mod tree;
mod walk;
mod write;
mod xpath;

pub(crate) use events::Events;
pub use events::XmlEventPart;
pub(crate) use files::Xml;
#[cfg(feature = "kettle")]
pub(crate) use files::declared as declared_encoding;
pub(crate) use parse::Parser;
pub(crate) use query::XmlQuery;
pub(crate) use sample::observe;
pub(crate) use selection::Selection;
pub(crate) use walk::Walker;
pub(crate) use write::Writer;

/// Whether `bytes` are one well-formed document in UTF-8.
pub(crate) fn is_document(bytes: &[u8]) -> bool {
    tree::Tree::of_document(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)).is_ok()
}
