use std::sync::Arc;

use async_trait::async_trait;

use super::opening::no_columns;
use super::settings::reader;
use crate::error::{Error, Result, every};
use crate::formats::csv::{self, Csv, Options, Parser};
use crate::formats::{self, Evidence, Sample};
use crate::row::{Type, types};
use crate::step::{Binder, Bound, Ports, StepConfig};

reader! {
    /// Reads delimited text.
    ///
    /// An empty value is null, and `""` is an empty string. A column without a declared type gets the
    /// narrowest of integer, number, boolean, date and timestamp that holds every value in the first
    /// MiB unchanged; `007` and `+49` stay strings. A later value that does not fit, or a record with
    /// too few or too many values, goes to `errors` as text, or else fails the run.
    ///
    /// ```
    /// use samovar::{Type, steps::ReadCsv};
    ///
    /// let orders = ReadCsv::new("orders-*.csv").field("quantity", Type::Integer);
    /// ```
    pub struct ReadCsv: follows {
        /// Whether the first line names the columns.
        #[serde(default = "super::yes")]
        header: bool = true,
        /// One character, or `tab`. By default, whichever of comma, semicolon, tab and pipe the first
        /// line has most of.
        #[serde(default, deserialize_with = "csv::given")]
        delimiter: Option<String>,
        /// The character around values that hold the delimiter. By default, a double quote.
        #[serde(default, deserialize_with = "csv::given")]
        quote: Option<String>,
        /// Such as `windows-1252`. By default UTF-8, or what a byte-order mark says.
        encoding: Option<String>,
    }
}

impl ReadCsv {
    /// Takes the first line as a row. The declared fields then name the columns.
    #[must_use]
    pub fn without_header(self) -> Self {
        Self { header: false, ..self }
    }

    /// Sets the delimiter.
    #[must_use]
    pub fn delimiter(self, delimiter: char) -> Self {
        Self { delimiter: Some(delimiter.into()), ..self }
    }

    /// Sets the quote.
    #[must_use]
    pub fn quote(self, quote: char) -> Self {
        Self { quote: Some(quote.into()), ..self }
    }

    /// Sets the encoding, such as `windows-1252`.
    #[must_use]
    pub fn encoding(self, name: impl Into<String>) -> Self {
        Self { encoding: Some(name.into()), ..self }
    }

    fn options(&self, binder: &Binder) -> Result<Options> {
        let expanded =
            |option: &Option<String>| option.as_deref().map(|it| binder.expand(it)).transpose();
        let delimiter =
            expanded(&self.delimiter)?.map(|it| csv::symbol("delimiter", &it)).transpose()?;
        let quote = expanded(&self.quote)?.map_or(Ok(b'"'), |it| csv::symbol("quote", &it))?;
        if delimiter.map_or(b",;\t|".contains(&quote), |delimiter| delimiter == quote) {
            return Err(Error::invalid("the quote must differ from the delimiter").about("quote"));
        }
        let encoding =
            expanded(&self.encoding)?.map_or(Ok(None), |name| formats::encoding(&name))?;
        Ok(Options { delimiter, quote, has_header: self.header, encoding })
    }

    /// Blocks.
    fn observe(&self, path: &str, sample: &mut Sample<Csv>) -> Result<Vec<Evidence>> {
        let mut columns = self.columns(path, sample.files.format.names())?;
        let is_all_declared = columns.iter().all(|column| column.declared.is_some());
        // A slow pipe need not be waited for if it has no type to infer.
        if sample.is_regular || !is_all_declared {
            sample.fill();
        }
        csv::observe(&mut columns, sample);
        // A run that starts before the first header is written must agree with one that resumes it.
        if is_all_declared && sample.is_open_ended {
            columns.sort_by_cached_key(|column| self.fields.get_index_of(&column.name));
            sample.files.format.expect(self.fields.keys().cloned().collect());
        }
        Ok(columns)
    }

    fn columns(&self, path: &str, found: Option<Vec<String>>) -> Result<Vec<Evidence>> {
        let declared = self.fields.iter().map(|(name, it)| Evidence::new(name, Some(it)));
        match (found, self.fields.len()) {
            (None, 0) => Err(no_columns(path)),
            (None, _) => Ok(declared.collect()),
            (Some(names), count) if !self.header && count == names.len() => Ok(declared.collect()),
            (Some(names), count @ 1..) if !self.header => Err(Error::invalid(format!(
                "{path} has {} columns, but `fields` names {count}",
                names.len()
            ))
            .about("fields")),
            (Some(names), _) => {
                let header = types::schema_of(names.iter().map(|name| Type::String.field(name)))?;
                let mut columns: Vec<_> =
                    names.into_iter().map(|name| Evidence::new(name, None)).collect();
                let position = types::positions(&header);
                every(
                    declared.map(|column| position(&column.name).map(|it| columns[it] = column)),
                )?;
                Ok(columns)
            }
        }
    }
}

#[async_trait]
impl StepConfig for ReadCsv {
    fn ports(&self) -> Ports {
        self.settings().ports()
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let (config, format) = (self.clone(), Csv::new(self.options(binder)?));
        let observe = move |path: &str, sample: &mut Sample<Csv>| config.observe(path, sample);
        let opened = self.settings().open(binder, format, observe).await?;
        let (plans, schema) = (Arc::clone(&opened.plans), Arc::clone(&opened.schema));
        opened.bind(move || Parser::new(&plans, &schema))
    }
}
