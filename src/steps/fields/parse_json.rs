use std::sync::Arc;

use async_trait::async_trait;

use super::documents::parser;
use crate::error::Result;
use crate::formats::json::{self, Parser, Path, Walker};
use crate::formats::walked::Walk;
use crate::step::{Binder, Bound, StepConfig};

parser! {
    /// Adds fields from the JSON text in a field.
    ///
    /// A text that is null or blank gives nulls, or with `records` no row. A row goes to `errors`,
    /// or else fails the run, if its text is not valid JSON or one of its values does not fit.
    ///
    /// ```
    /// use samovar::{Type, steps::ParseJson};
    ///
    /// let lines = ParseJson::new("body").records("$.lines[*]").field("quantity", Type::Integer);
    /// ```
    pub struct ParseJson {
        /// A JSONPath, such as `$.items[*]`. Each match gives a row, with a copy of the input's
        /// fields. By default the whole text is one record.
        records,
        /// Fields to add, each with a JSONPath from the record, such as `$.address.city`.
        paths,
        /// Keys to add as fields, with their types, and the types of `paths` that are not strings.
        fields,
    }
}

#[async_trait]
impl StepConfig for ParseJson {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let records = binder.expand_some(self.records.as_deref())?;
        let records = records.as_deref().map(Path::new).transpose()?.map(Arc::new);
        let paths = json::paths(&binder.expand_each(&self.paths)?)?;
        let find = move |text: &[u8]| match &records {
            Some(records) => Walker::new(records).all(text),
            None => Ok(vec![(0..text.len(), ())]),
        };
        self.documents()
            .bind(binder, find, move |plans, added| Parser::new(plans, added, &paths, false))
    }
}
