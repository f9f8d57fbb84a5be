use arrow::array::RecordBatch;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::FileOptions;
use super::masks::Formats;
use super::parts::{self, Parts};
use super::sink::FileSink;
use crate::error::{Result, every};
use crate::formats::xml::Writer;
use crate::formats::{Encoder, Written};
use crate::row::Mask;
use crate::step::{Binder, Bound, StepConfig};
use crate::steps::strings;

/// Writes an XML document in UTF-8, with an element for each row, and passes the rows on.
///
/// A null is left out, and an empty string is an empty element or attribute. Times are ISO 8601.
/// A row goes to `errors`, or else fails the run, if it has a character that XML 1.0 cannot hold.
///
/// ```
/// use samovar::steps::WriteXml;
///
/// let orders = WriteXml::new("orders.xml").root("orders").row("order").attributes(["id"]);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteXml {
    /// The file, or `-` for standard output.
    path: String,
    /// The name of the root element. By default, `rows`.
    root: Option<String>,
    /// The name of each row's element. By default, `row`.
    row: Option<String>,
    /// The fields to write as attributes. The others are child elements.
    #[serde(default)]
    attributes: Vec<String>,
    /// How to write some fields, as in `write_csv`.
    #[serde(default)]
    formats: IndexMap<String, Mask>,
    /// Makes `path` a folder of files that appear at checkpoints, as in `write_csv`.
    #[serde(default, deserialize_with = "parts::read")]
    #[schemars(schema_with = "parts::schema")]
    parts: Option<Parts>,
    /// Appending, names from a field, numbered files and more, as in `{ append: true }`.
    #[serde(default)]
    file: FileOptions,
}

impl WriteXml {
    /// Writes a file, or standard output for `-`.
    pub fn new(path: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            root: None,
            row: None,
            attributes: Vec::new(),
            formats: IndexMap::new(),
            parts: None,
            file: FileOptions::new(),
        }
    }

    /// Names the root element.
    #[must_use]
    pub fn root(self, name: impl Into<String>) -> Self {
        Self { root: Some(name.into()), ..self }
    }

    /// Names the element of each row.
    #[must_use]
    pub fn row(self, name: impl Into<String>) -> Self {
        Self { row: Some(name.into()), ..self }
    }

    /// Writes these fields as attributes.
    #[must_use]
    pub fn attributes(self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { attributes: strings(fields), ..self }
    }

    /// Writes a field by a mask.
    #[must_use]
    pub fn format(mut self, field: impl Into<String>, mask: impl Into<Mask>) -> Self {
        self.formats.insert(field.into(), mask.into());
        self
    }

    /// Writes a folder of files in place of one file.
    #[must_use]
    pub fn parts(self, parts: Parts) -> Self {
        Self { parts: Some(parts), ..self }
    }

    /// Says how files are named, what goes into them, and when they appear.
    #[must_use]
    pub fn file(self, file: FileOptions) -> Self {
        Self { file, ..self }
    }
}

#[async_trait]
impl StepConfig for WriteXml {
    async fn bind(&self, step: &mut Binder) -> Result<Bound> {
        let mut narrowed = self.file.narrowed(step)?;
        let binder = narrowed.as_mut().unwrap_or(step);
        let root = binder.expand(self.root.as_deref().unwrap_or("rows"))?;
        let row = binder.expand(self.row.as_deref().unwrap_or("row"))?;
        let attributes = every(self.attributes.iter().map(|name| binder.field(name)))?;
        let writer = Writer::new(&binder.input(), &root, &row, &attributes)?;
        let formats = Formats::new(&self.formats, binder)?;
        let sink = FileSink {
            path: &self.path,
            parts: self.parts.as_ref(),
            file: &self.file,
            extension: "xml",
            options: format!(
                "XML {root}/{row} with attributes ({}){formats}",
                self.attributes.join(", ")
            ),
            header: writer.header(),
            format: Masked { writer, formats },
        };
        sink.bind(step)
    }
}

struct Masked {
    writer: Writer,
    formats: Formats,
}

impl Encoder for Masked {
    fn encode(&self, rows: &[RecordBatch], to: &mut Vec<u8>) -> Result<Vec<u8>> {
        let rows = rows.iter().map(|rows| Ok(self.formats.on(rows)?.into_owned()));
        self.writer.encode(&rows.collect::<Result<Vec<_>>>()?, to)
    }

    fn trailer(&self, written: &Written) -> Result<Vec<u8>> {
        self.writer.trailer(written)
    }
}
