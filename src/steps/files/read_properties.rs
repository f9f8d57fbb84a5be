use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;

use super::settings::{Settings, reader};
use super::text_encoding;
use crate::error::{Error, Result};
use crate::formats::Evidence;
use crate::formats::properties::{COLUMNS, Parser, Properties};
use crate::row::{Declared, Type};
use crate::step::{Binder, Bound, Ports, StepConfig};

reader! {
    /// Reads Java's properties, or an INI file, as a row for each key.
    ///
    /// Its fields are the strings `key`, `value` and `section`. A key that is repeated has its last
    /// value, and an empty value is null. A file can have 64 MiB at most.
    ///
    /// ```
    /// use samovar::steps::ReadProperties;
    ///
    /// let settings = ReadProperties::new("settings.ini").ini();
    /// ```
    pub struct ReadProperties {
        /// Whether the files have `[sections]`, and no escapes.
        #[serde(default)]
        ini: bool,
        /// What the names of the three fields start with.
        #[serde(default)]
        prefix: String,
        /// Such as `windows-1252`. By default UTF-8, or what a byte-order mark says.
        encoding: Option<String>,
    }
}

impl ReadProperties {
    /// Reads INI files.
    #[must_use]
    pub fn ini(self) -> Self {
        Self { ini: true, ..self }
    }

    /// Sets what the names of the three fields start with.
    #[must_use]
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Sets the encoding, such as `windows-1252`.
    #[must_use]
    pub fn encoding(self, name: impl Into<String>) -> Self {
        Self { encoding: Some(name.into()), ..self }
    }
}

#[async_trait]
impl StepConfig for ReadProperties {
    fn ports(&self) -> Ports {
        self.settings().ports()
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        if !self.fields.is_empty() {
            let error = Error::invalid("the fields are always `key`, `value` and `section`");
            return Err(error.about("fields").help("convert them with `select`"));
        }
        let format = Properties(text_encoding(binder, &self.encoding)?);
        let field = |name| (format!("{}{name}", self.prefix), Declared::from(Type::String));
        let fields = IndexMap::from(COLUMNS.map(field));
        let columns = Vec::from_iter(fields.iter().map(|(name, it)| Evidence::new(name, Some(it))));
        let settings = Settings { fields: &fields, ..self.settings() };
        let opened = settings.open(binder, format, |_, _| Ok(columns)).await?;
        let (columns, schema) = (Arc::clone(&opened.plans), Arc::clone(&opened.schema));
        let parser = Parser { columns, schema, is_ini: self.ini };
        opened.bind(move || parser.clone())
    }
}
