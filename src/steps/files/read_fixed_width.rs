use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;

use super::settings::reader;
use super::text_encoding;
use crate::error::{Error, Result, every};
use crate::formats::fixed::{self, FixedWidth, Parser};
use crate::formats::{Evidence, Sample};
use crate::step::{Binder, Bound, Ports, Setting, StepConfig};

reader! {
    /// Reads text in which each column has a fixed number of characters.
    ///
    /// A value of only spaces is null, and so are those that a short line lacks. Types are inferred
    /// as by `read_csv`. A value that does not fit, or a line with text after its last column, goes
    /// to `errors` as text, or else fails the run.
    ///
    /// ```
    /// use samovar::steps::ReadFixedWidth;
    ///
    /// let accounts = ReadFixedWidth::new("accounts.txt").width("id", 8).width("name", 30);
    /// ```
    pub struct ReadFixedWidth: follows {
        /// Every column, in the order of the line, with its width in characters.
        widths: IndexMap<String, u32>,
        /// How many lines, such as a header, come before the records.
        skip: Option<Setting<u64>>,
        /// Whether strings lose the spaces around them.
        #[serde(default = "super::yes")]
        trim: bool = true,
        /// Such as `windows-1252`. By default UTF-8, or what a byte-order mark says.
        encoding: Option<String>,
    }
}

impl ReadFixedWidth {
    /// Adds the next column.
    #[must_use]
    pub fn width(mut self, name: impl Into<String>, characters: u32) -> Self {
        self.widths.insert(name.into(), characters);
        self
    }

    /// Says how many lines come before the records.
    #[must_use]
    pub fn skip(self, lines: impl Into<Setting<u64>>) -> Self {
        Self { skip: Some(lines.into()), ..self }
    }

    /// Says whether strings lose the spaces around them.
    #[must_use]
    pub fn trim(self, trim: bool) -> Self {
        Self { trim, ..self }
    }

    /// Sets the encoding, such as `windows-1252`.
    #[must_use]
    pub fn encoding(self, name: impl Into<String>) -> Self {
        Self { encoding: Some(name.into()), ..self }
    }

    fn columns(&self) -> Result<Vec<Evidence>> {
        let unknown = |name| Error::unknown("column", name, self.widths.keys().map(String::as_str));
        every(self.fields.keys().map(|name| self.widths.get(name).ok_or_else(|| unknown(name))))?;
        Ok(self.widths.keys().map(|name| Evidence::new(name, self.fields.get(name))).collect())
    }
}

#[async_trait]
impl StepConfig for ReadFixedWidth {
    fn ports(&self) -> Ports {
        self.settings().ports()
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let (widths, mut columns) = (fixed::widths(&self.widths)?, self.columns()?);
        let format = FixedWidth {
            skip: self.skip.as_ref().map_or(Ok(0), |skip| binder.setting(skip))?,
            encoding: text_encoding(binder, &self.encoding)?,
        };
        let sampled_widths = widths.clone();
        let observe = move |_: &str, sample: &mut Sample<FixedWidth>| {
            // A slow pipe need not be waited for if it has no type to infer.
            if sample.is_regular || columns.iter().any(|column| column.declared.is_none()) {
                sample.fill();
            }
            fixed::observe(&mut columns, &sampled_widths, sample);
            Ok(columns)
        };
        let opened = self.settings().open(binder, format, observe).await?;
        let (columns, schema) = (Arc::clone(&opened.plans), Arc::clone(&opened.schema));
        let parser = Parser { columns, schema, widths, trims: self.trim };
        opened.bind(move || parser.clone())
    }
}
