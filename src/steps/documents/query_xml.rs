use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{check_raw, stage, string_fields};
use crate::error::Result;
use crate::formats;
use crate::formats::xml::XmlQuery;
use crate::step::{Binder, Bound, StepConfig};

/// Searches a whole XML document with XPath 1.0, and gives a row for each record.
///
/// The document is held in memory, so a path can lead anywhere in it. Of several matches the first
/// counts, and none gives null. The input row goes to `errors`, or else fails the run, if its
/// document is not well-formed, or too large for the memory limit.
///
/// ```
/// use samovar::steps::QueryXml;
///
/// let lines = QueryXml::new("body", "//line")
///     .path("sku", "@sku")
///     .path("price", "/order/prices/price[@sku = $sku] * @quantity");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct QueryXml {
    /// The field that has the text.
    field: Option<String>,
    /// In place of `field`, one that has the path of a file. For a folder, use `list_files` first.
    path_field: Option<String>,
    /// An XPath to the records. By default the root element is the one record.
    records: Option<String>,
    /// The string fields to add, each with an XPath from the record. In that, `$name` is the value
    /// of an earlier one.
    paths: IndexMap<String, String>,
    /// Those of `paths` that give the XML of their match, rather than its text.
    raw: Vec<String>,
    /// Whether an empty file gives no row, rather than an error.
    allow_empty: bool,
    /// That of the files, as in `read_xml`.
    encoding: Option<String>,
}

impl QueryXml {
    /// Searches the text in a field for `records`.
    pub fn new(field: impl Into<String>, records: impl Into<String>) -> Self {
        Self { field: Some(field.into()), records: Some(records.into()), ..Self::default() }
    }

    /// Searches the files that a field names for `records`.
    pub fn of_files(path_field: impl Into<String>, records: impl Into<String>) -> Self {
        Self { field: None, path_field: Some(path_field.into()), ..Self::new("", records) }
    }

    /// Adds a field with the value of an XPath from each record.
    pub fn path(mut self, name: impl Into<String>, path: impl Into<String>) -> Self {
        self.paths.insert(name.into(), path.into());
        self
    }

    /// Has the field `name` give the XML of its match.
    pub fn raw(mut self, name: impl Into<String>) -> Self {
        self.raw.push(name.into());
        self
    }

    /// Passes over empty files.
    pub fn allow_empty(self) -> Self {
        Self { allow_empty: true, ..self }
    }

    /// Sets the encoding of the files.
    pub fn encoding(self, name: impl Into<String>) -> Self {
        Self { encoding: Some(name.into()), ..self }
    }
}

#[async_trait]
impl StepConfig for QueryXml {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        check_raw(&self.raw, &self.paths)?;
        let records = binder.expand(self.records.as_deref().unwrap_or("/*"))?;
        let mut query = XmlQuery::new(&records, &binder.expand_each(&self.paths)?, &self.raw)?;
        let encoding = binder.expand_some(self.encoding.as_deref())?;
        query.encoding = encoding.as_deref().map(formats::encoding).transpose()?;
        query.allow_empty = self.allow_empty;
        let origin = [self.field.as_deref(), self.path_field.as_deref()];
        stage::bind(binder, origin, string_fields(&self.paths), query)
    }
}
