use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;

use super::opening::no_columns;
use super::settings::reader;
use crate::error::Result;
use crate::formats::xml::{self, Parser, Selection, Xml};
use crate::formats::{self, Sample};
use crate::step::{Binder, Bound, Ports, StepConfig};

reader! {
    /// Reads the records of XML files, which may be of any size.
    ///
    /// Types are inferred from the first MiB, as for CSV. What is missing, or is marked `xsi:nil`, is
    /// null. A record goes to `errors`, or else fails the run, if it is not well-formed, has a field
    /// twice or a value that does not fit. DTDs and their entities are never loaded.
    ///
    /// ```
    /// use samovar::steps::ReadXml;
    ///
    /// let orders = ReadXml::new("orders.xml").records("//order").path("batch", "../@batch");
    /// ```
    pub struct ReadXml {
        /// An XPath to the records, such as `/orders/order`. By default, the root's children.
        records: Option<String>,
        /// The fields, each with an XPath from the record, such as `@id`, `address/city` or
        /// `../@batch`. By default they are the record's attributes and its children that hold text.
        #[serde(default)]
        paths: IndexMap<String, String>,
        /// Such as `windows-1252`. By default what a byte-order mark or the XML declaration says, or
        /// else UTF-8.
                encoding: Option<String>,
        /// Whether a name without a prefix, such as `link`, passes over `atom:link`.
        #[serde(default)]
        exact_names: bool,

    }
}

impl ReadXml {
    /// Says where the records are, such as `/orders/order`.
    #[must_use]
    pub fn records(self, path: impl Into<String>) -> Self {
        Self { records: Some(path.into()), ..self }
    }

    /// Adds a field whose value is at a path in each record, such as `address/city`.
    #[must_use]
    pub fn path(mut self, name: impl Into<String>, path: impl Into<String>) -> Self {
        self.paths.insert(name.into(), path.into());
        self
    }

    /// Has a name without a prefix pass over the elements that have one.
    #[must_use]
    pub fn exact_names(self) -> Self {
        Self { exact_names: true, ..self }
    }

    /// Sets the encoding, such as `windows-1252`.
    #[must_use]
    pub fn encoding(self, name: impl Into<String>) -> Self {
        Self { encoding: Some(name.into()), ..self }
    }
}

#[async_trait]
impl StepConfig for ReadXml {
    fn ports(&self) -> Ports {
        self.settings().ports()
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let written = self.records.as_deref().unwrap_or("/*/*");
        let selection = Selection::new(
            &binder.expand(written)?,
            &binder.expand_each(&self.paths)?,
            self.exact_names,
        )?;
        let encoding = binder.expand_some(self.encoding.as_deref())?;
        let format = Xml::new(selection, encoding.as_deref().map(formats::encoding).transpose()?);
        let declared = self.fields.clone();
        let observe = move |path: &str, sample: &mut Sample<Xml>| {
            sample.fill();
            match xml::observe(&declared, sample)? {
                columns if columns.is_empty() => {
                    Err(sample.failure.take().unwrap_or_else(|| no_columns(path)))
                }
                columns => Ok(columns),
            }
        };
        let settings = self.settings().selecting(written, &self.paths);
        let opened = settings.open(binder, format, observe).await?;
        let (plans, schema) = (Arc::clone(&opened.plans), Arc::clone(&opened.schema));
        let Xml { selection, passed_over, .. } = opened.format.clone();
        let passed_over = (binder.takes_any_field && self.paths.is_empty()).then_some(passed_over);
        let parser = move || Parser::new(&plans, &schema, &selection, passed_over.clone());
        let mut bound = opened.bind_with_record(Some("xml_record"), parser)?;
        bound.shape += &format!(" at {written}");
        Ok(Bound { meets_new_fields: true, ..bound })
    }
}
