//! Steps that read and write files. The system calls run on tokio's blocking threads.

mod ahead;
mod columnar;
mod dividing;
mod encoding;
mod facts;
mod file_options;
mod finding;
mod gathering;
mod line_rules;
mod list_files;
mod listed;
mod listing;
mod masks;
mod opening;
mod parsing;
mod parts;
mod process_files;
mod read_arrow;
mod read_csv;
#[cfg(feature = "excel")]
mod read_excel;
mod read_fixed_width;
mod read_json;
#[cfg(feature = "parquet")]
mod read_parquet;
mod read_properties;
#[cfg(feature = "xml")]
mod read_xml;
mod reading;
mod settings;
mod shipping;
mod sink;
mod splits;
mod write_arrow;
#[cfg(feature = "excel")]
mod write_cells;
mod write_csv;
#[cfg(feature = "excel")]
mod write_excel;
mod write_fixed_width;
mod write_json;
#[cfg(feature = "parquet")]
mod write_parquet;
mod write_text;
#[cfg(feature = "xml")]
mod write_xml;
mod writing;

pub use crate::formats::columnar::ipc::ArrowCompression;
#[cfg(feature = "parquet")]
pub use crate::formats::columnar::parquet::ParquetCompression;
pub use crate::formats::plain::Quoting;
pub use crate::formats::{Compression, IfEmpty, IfExists, ListKind};
pub use facts::FileFact;
pub use file_options::FileOptions;
pub(super) use finding::Finder;
pub use line_rules::{LineRules, LineText};
pub use list_files::{IfNone, ListFiles};
pub(super) use listed::sources;
pub(crate) use masks::DeclaredMasks;
pub use parts::Parts;
pub use process_files::ProcessFiles;
pub use read_arrow::ReadArrow;
pub use read_csv::ReadCsv;
#[cfg(feature = "excel")]
pub use read_excel::ReadExcel;
pub use read_fixed_width::ReadFixedWidth;
pub use read_json::ReadJson;
#[cfg(feature = "parquet")]
pub use read_parquet::ReadParquet;
pub use read_properties::ReadProperties;
#[cfg(feature = "xml")]
pub use read_xml::ReadXml;
pub use write_arrow::WriteArrow;
#[cfg(feature = "excel")]
pub use write_cells::{CellColumn, WriteCells};
pub use write_csv::WriteCsv;
#[cfg(feature = "excel")]
pub use write_excel::WriteExcel;
pub use write_fixed_width::WriteFixedWidth;
pub use write_json::WriteJson;
#[cfg(feature = "parquet")]
pub use write_parquet::WriteParquet;
pub use write_text::WriteText;
#[cfg(feature = "xml")]
pub use write_xml::WriteXml;

use encoding_rs::Encoding;

use crate::error::Result;
use crate::formats::{self, Buckets};
use crate::step::Binder;

/// A step's access to S3, with the run's variables.
fn buckets(binder: &Binder) -> Buckets {
    let variables = std::sync::Arc::clone(&binder.surroundings.variables);
    Buckets::new(move |name| variables.get(name).ok())
}

/// Each option that is set, with its `${…}` replaced.
fn expanded<const N: usize>(
    binder: &Binder,
    options: [&Option<String>; N],
) -> Result<[Option<String>; N]> {
    let mut options = options.map(Option::clone);
    for option in options.iter_mut().flatten() {
        *option = binder.expand(option)?;
    }
    Ok(options)
}

/// What the option `encoding` names; `None` for UTF-8, and if it is not set.
pub(super) fn text_encoding(
    binder: &Binder,
    option: &Option<String>,
) -> Result<Option<&'static Encoding>> {
    binder.expand_some(option.as_deref())?.map_or(Ok(None), |name| formats::encoding(&name))
}

fn yes() -> bool {
    true
}
