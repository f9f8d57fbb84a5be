use std::sync::Arc;

use async_trait::async_trait;

use super::documents::parser;
use crate::error::Result;
use crate::formats::walked::Walk;
use crate::formats::xml::{Parser, Selection, Walker};
use crate::step::{Binder, Bound, StepConfig};

parser! {
    /// Adds fields from the XML text in a field.
    ///
    /// A text that is null or blank gives nulls, or with `records` no row. A row goes to `errors`,
    /// or else fails the run, if its text is not well-formed or one of its values does not fit.
    ///
    /// ```
    /// use samovar::steps::ParseXml;
    ///
    /// let lines = ParseXml::new("body").records("/order/line").path("order", "../@id");
    /// ```
    pub struct ParseXml {
        /// An XPath, such as `/order/line`. Each match gives a row, with a copy of the input's
        /// fields. By default the root element is the one record.
        records,
        /// Fields to add, each with an XPath from the record, such as `address/city` or `@id`.
        paths,
        /// Attributes and children to add as fields, with their types, and the types of `paths`
        /// that are not strings.
        fields,
    }
}

#[async_trait]
impl StepConfig for ParseXml {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let records = binder.expand(self.records.as_deref().unwrap_or("/*"))?;
        let selection =
            Arc::new(Selection::new(&records, &binder.expand_each(&self.paths)?, false)?);
        let walked = Arc::clone(&selection);
        let find = move |text: &[u8]| Walker::new(&walked).all(text);
        self.documents()
            .bind(binder, find, move |plans, added| Parser::new(plans, added, &selection, None))
    }
}
