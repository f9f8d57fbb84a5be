//! Steps that make rows of whole documents, which their input rows hold or name.

mod query_json;
#[cfg(feature = "xml")]
mod query_xml;
#[cfg(feature = "excel")]
mod read_cells;
mod stage;
#[cfg(feature = "xml")]
mod xml_events;

use arrow::datatypes::FieldRef;
use indexmap::IndexMap;
pub use query_json::QueryJson;
#[cfg(feature = "excel")]
pub use read_cells::{ReadCells, SheetPart};
#[cfg(feature = "xml")]
pub use {crate::formats::xml::XmlEventPart, query_xml::QueryXml, xml_events::XmlEvents};

use crate::error::{Error, Result};
use crate::row::Type;

fn string_fields(paths: &IndexMap<String, String>) -> impl Iterator<Item = Option<FieldRef>> {
    paths.keys().map(|name| Some(Type::String.field(name)))
}

fn check_raw(raw: &[String], paths: &IndexMap<String, String>) -> Result<()> {
    let unknown = raw.iter().filter(|name| !paths.contains_key(*name));
    Error::all(unknown.map(|name| Error::unknown("path", name, paths.keys().map(String::as_str))))
}
