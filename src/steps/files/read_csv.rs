use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use arrow::datatypes::FieldRef;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use super::reading::ReadStage;
use crate::error::{Error, Result, every};
use crate::formats::csv::{self, ColumnPlan, FileChunk, Files, Options, Parser};
use crate::formats::{self, Source};
use crate::row::{Type, types};
use crate::step::{Binder, Bound, Flow, Input, Output, Ports, Step, StepConfig};
use crate::sync::Lock;

/// Types are inferred from this much of the input…
const SAMPLE_SIZE: usize = 1 << 20;
/// …or from this many chunks, since each small file takes a buffer of its own.
const SAMPLE_CHUNKS: usize = 1000;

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
    /// A file, a pattern such as `orders-*.csv`, or `-` for standard input. Files are read in the
    /// order of their names, and their columns are matched by name.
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
}

/// The input as binding left it. A pipe cannot be read twice, so the run goes on from there.
struct Opened {
    fields: Vec<FieldRef>,
    is_declared: Vec<bool>,
    reader: Mutex<ReadStage>,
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
    fn open(&self, path: &str, options: Options) -> Result<Opened> {
        let sources = Source::find(path)?;
        let is_regular = sources.iter().all(Source::is_regular);
        let mut files = Files::new(sources, options);
        let mut chunks = Vec::from_iter(files.next()?);
        let columns = self.columns(path, files.names())?;
        let is_declared: Vec<bool> =
            columns.iter().map(|(_, declared)| declared.is_some()).collect();
        let (mut is_all, mut failure, mut size) = (false, None, 0);
        while is_declared.contains(&false) && !is_all && failure.is_none() && size < SAMPLE_SIZE {
            size += chunks.last().map_or(0, FileChunk::size).max(SAMPLE_SIZE / SAMPLE_CHUNKS);
            match files.next() {
                Ok(Some(chunk)) => chunks.push(chunk),
                Ok(None) => is_all = true,
                // It belongs to the run, after the rows before it.
                Err(error) => failure = Some(error),
            }
        }
        let fields = csv::infer(&columns, &chunks, is_all || failure.is_some());
        let files = (!is_all && failure.is_none()).then_some(files);
        let read = chunks.into_iter().map(Ok).chain(failure.map(Err)).collect();
        Ok(Opened {
            fields,
            is_declared,
            reader: Mutex::new(ReadStage::new(read, files, is_regular)),
        })
    }

    /// Each column's name, and its type if that is declared.
    fn columns(
        &self,
        path: &str,
        found: Option<Vec<String>>,
    ) -> Result<Vec<(String, Option<Type>)>> {
        let declared = self.fields.iter().map(|(name, kind)| (name.clone(), Some(*kind)));
        match (found, self.fields.len()) {
            (None, 0) => {
                let name = if path == formats::STANDARD_STREAM { "standard input" } else { path };
                Err(Error::new(format!("{name} is empty, so its columns are unknown"))
                    .help("declare them under `fields`"))
            }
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
        let (config, options, path) =
            (self.clone(), self.options(binder)?, binder.expand(&self.path)?);
        csv::check_path(&path).map_err(|error| error.about(&self.path))?;
        if path == formats::STANDARD_STREAM && binder.surroundings.purpose.is_check() {
            return Err(Error::not_known_yet("a check leaves standard input unread"));
        }
        let opened = binder
            .inspect(async { spawn_blocking(move || config.open(&path, options)).await? })
            .await;
        let opened = opened.map_err(|error| {
            if error.subject().is_some() { error } else { error.about(&self.path) }
        })?;

        let plans = opened.fields.iter().zip(&opened.is_declared).map(|(field, &is_declared)| {
            let (name, kind) = (field.name().clone(), Type::of(field.data_type())?);
            Ok(ColumnPlan { is_needed: binder.is_needed(&name), name, kind, is_declared })
        });
        let plans: Arc<[ColumnPlan]> = plans.collect::<Result<_>>()?;
        let schema = types::schema_of(
            opened.fields.iter().filter(|it| binder.is_needed(it.name())).cloned(),
        )?;
        let texts = types::schema_of(plans.iter().map(|plan| Type::String.field(&plan.name)))?;
        let take_reader = move || {
            std::mem::replace(
                &mut *opened.reader.locked(),
                ReadStage::new(VecDeque::new(), None, true),
            )
        };
        Ok(Bound::new(Arc::clone(&schema))
            .stage(take_reader)
            .concurrent_stage(move || ParseStage(Parser::new(&plans, &schema)))
            .rejects(texts)
            .single("it reads on all cores already"))
    }
}

struct ParseStage(Parser);

impl Step for ParseStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(chunk) = input.get_item::<FileChunk>() {
            let rows = self.0.parse(&chunk, |texts, error| {
                output.count_input(1);
                output.put_error(texts, error)
            })?;
            output.count_input(rows.num_rows());
            output.put_batch(rows)?;
        }
        Ok(Flow::NeedInput)
    }
}
