use std::sync::Arc;

use arrow::datatypes::FieldRef;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::opening::{Opening, no_columns, put_parsed};
use crate::error::{Error, Result, every};
use crate::formats::csv::{self, Csv, FileChunk, Options, Parser};
use crate::formats::{self, Sample};
use crate::row::{Type, types};
use crate::step::{Binder, Bound, Flow, Input, Output, Ports, Setting, Step, StepConfig};
use crate::steps::TimeSpan;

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
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadCsv {
    /// A file, a folder, a pattern such as `orders-*.csv`, or `-` for standard input. Files are
    /// read in the order of their names, and their columns are matched by name.
    path: String,
    /// The types of some or all columns. Without a header, the names of all, in order.
    #[serde(default)]
    fields: IndexMap<String, Type>,
    /// Whether the first line names the columns.
    #[serde(default = "super::yes")]
    header: bool,
    /// One character, or `tab`. By default, whichever of comma, semicolon, tab and pipe the first
    /// line has most of.
    #[serde(default, deserialize_with = "csv::given")]
    delimiter: Option<String>,
    /// The character around values that hold the delimiter. By default, a double quote.
    #[serde(default, deserialize_with = "csv::given")]
    quote: Option<String>,
    /// Such as `windows-1252`. By default UTF-8, or what a byte-order mark says.
    encoding: Option<String>,
    /// Whether to go on reading as files grow and new ones appear, until the run is stopped.
    #[serde(default)]
    follow: bool,
    /// How long `follow` waits before it looks again. By default, `250ms`.
    poll_every: Option<Setting<TimeSpan>>,
}

impl ReadCsv {
    /// Reads a file, the files that match a pattern, or standard input for `-`.
    pub fn new(path: impl Into<String>) -> Self {
        let path = path.into();
        Self {
            path,
            fields: IndexMap::new(),
            header: true,
            delimiter: None,
            quote: None,
            encoding: None,
            follow: false,
            poll_every: None,
        }
    }

    /// Declares a column's type.
    #[must_use]
    pub fn field(mut self, name: impl Into<String>, kind: Type) -> Self {
        self.fields.insert(name.into(), kind);
        self
    }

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

    /// Goes on reading as files grow and new ones appear, until the run is stopped.
    #[must_use]
    pub fn follow(self) -> Self {
        Self { follow: true, ..self }
    }

    /// Sets how long [`follow`](Self::follow) waits before it looks again.
    #[must_use]
    pub fn poll_every(self, wait: impl Into<Setting<TimeSpan>>) -> Self {
        Self { poll_every: Some(wait.into()), ..self }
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

    /// Each column, and whether its type is declared. Blocks.
    fn infer(&self, path: &str, sample: &mut Sample<Csv>) -> Result<Vec<(FieldRef, bool)>> {
        let columns = self.columns(path, sample.files.format.names())?;
        let is_all_declared = columns.iter().all(|(_, declared)| declared.is_some());
        if !is_all_declared {
            sample.fill();
        }
        let mut fields = csv::infer(&columns, sample);
        // A run that starts before the first header is written must agree with one that resumes it.
        if is_all_declared && self.follow {
            fields.sort_by_cached_key(|field| self.fields.get_index_of(field.name()));
            sample.files.format.expect(self.fields.keys().cloned().collect());
        }
        Ok(fields.into_iter().zip(columns.iter().map(|(_, declared)| declared.is_some())).collect())
    }

    /// Each column's name, and its type if that is declared.
    fn columns(
        &self,
        path: &str,
        found: Option<Vec<String>>,
    ) -> Result<Vec<(String, Option<Type>)>> {
        let declared = self.fields.iter().map(|(name, kind)| (name.clone(), Some(*kind)));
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
                let mut columns: Vec<_> = names.into_iter().map(|name| (name, None)).collect();
                let position = types::positions(&header);
                every(declared.map(|column| position(&column.0).map(|it| columns[it] = column)))?;
                Ok(columns)
            }
        }
    }
}

#[async_trait]
impl StepConfig for ReadCsv {
    fn ports(&self) -> Ports {
        Ports::source()
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let (config, format) = (self.clone(), Csv::new(self.options(binder)?));
        let opening = Opening::new(binder, &self.path, self.follow, self.poll_every.as_ref())?;
        let (bound, plans) =
            opening.bind(binder, format, move |path, sample| config.infer(path, sample)).await?;
        let texts = types::schema_of(plans.iter().map(|plan| Type::String.field(&plan.name)))?;
        let schema = Arc::clone(&bound.schema);
        Ok(bound.concurrent_stage(move || ParseStage(Parser::new(&plans, &schema))).rejects(texts))
    }
}

struct ParseStage(Parser);

impl Step for ParseStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(chunk) = input.get_item::<FileChunk>() {
            put_parsed(output, |reject| self.0.parse(&chunk, reject))?;
        }
        Ok(Flow::NeedInput)
    }
}
