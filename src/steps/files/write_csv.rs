use arrow::array::RecordBatch;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::FileOptions;
use super::expanded;
use super::masks::Formats;
use super::parts::{self, Parts};
use super::sink::FileSink;
use crate::error::{Error, Result};
use crate::formats::Charset;
use crate::formats::csv::{self, Dialect, Writer};
use crate::row::Mask;
use crate::step::{Binder, Bound, StepConfig};

/// Writes delimited text, and passes the rows on.
///
/// The file appears, whole, when the run has succeeded; until then any earlier file stays as it
/// was. Missing folders are made. Null is written as nothing, and an empty string as `""`. A row
/// that cannot be written in the dialect or the encoding goes to `errors`, or else fails the run.
///
/// ```
/// use samovar::steps::WriteCsv;
///
/// let report = WriteCsv::new("report.csv").delimiter(';');
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteCsv {
    /// The file, or `-` for standard output. What goes to standard output or a pipe is written at
    /// once and cannot be taken back.
    path: String,
    /// Whether the first line names the fields.
    #[serde(default = "super::yes")]
    header: bool,
    /// One or more characters, or `tab`. By default, a comma.
    #[serde(default, deserialize_with = "csv::given")]
    delimiter: Option<String>,
    /// The character around values that hold the delimiter, or `none`. By default, a double quote.
    #[serde(default, deserialize_with = "csv::given")]
    quote: Option<String>,
    /// A character, such as a backslash, to put before a quote instead of doubling it. With
    /// `quote: none` it goes before delimiters and line ends.
    #[serde(default, deserialize_with = "csv::given")]
    escape: Option<String>,
    /// Whether every value but null is quoted.
    #[serde(default)]
    quote_all: bool,
    /// What to write for null, such as `"NULL"`. With `""`, a row of null strings is only delimiters.
    #[serde(default, deserialize_with = "csv::given")]
    null_text: Option<String>,
    /// Such as `windows-1252` or `utf-16le`. By default, UTF-8.
    encoding: Option<String>,
    /// Whether a file starts with a byte-order mark, by which Excel knows UTF-8. By default, only
    /// in UTF-16.
    bom: Option<bool>,
    /// Whether lines end as on Windows.
    #[serde(default)]
    crlf: bool,
    /// Whether text that starts with `=`, `+`, `-` or `@` gets an apostrophe before it, so that a
    /// spreadsheet does not run it. That changes the text for any other reader.
    #[serde(default)]
    escape_formulas: bool,
    /// How to write some fields, as in `{ total: "#,##0.00", day: { format: d MMM, locale: de } }`.
    #[serde(default)]
    formats: IndexMap<String, Mask>,
    /// Makes `path` a folder of files that appear at checkpoints, for a run that does not end.
    /// `true` stands for `{ size: 128M, age: 1m, by: [] }`: a file is closed when it is that large
    /// or that old, and `by` names fields that give each row a `field=value` folder.
    #[serde(default, deserialize_with = "parts::read")]
    #[schemars(schema_with = "parts::schema")]
    parts: Option<Parts>,
    /// Appending, names from a field, numbered files and more, as in `{ append: true }`.
    #[serde(default)]
    file: FileOptions,
}

impl WriteCsv {
    /// Writes a file, or standard output for `-`.
    pub fn new(path: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            header: true,
            delimiter: None,
            quote: None,
            escape: None,
            quote_all: false,
            null_text: None,
            encoding: None,
            bom: None,
            crlf: false,
            escape_formulas: false,
            formats: IndexMap::new(),
            parts: None,
            file: FileOptions::new(),
        }
    }

    /// Leaves out the line of field names.
    #[must_use]
    pub fn without_header(self) -> Self {
        Self { header: false, ..self }
    }

    /// Sets the delimiter.
    #[must_use]
    pub fn delimiter(self, delimiter: impl Into<String>) -> Self {
        Self { delimiter: Some(delimiter.into()), ..self }
    }

    /// Sets the quote, or `"none"`.
    #[must_use]
    pub fn quote(self, quote: impl Into<String>) -> Self {
        Self { quote: Some(quote.into()), ..self }
    }

    /// Sets the escape character.
    #[must_use]
    pub fn escape(self, escape: char) -> Self {
        Self { escape: Some(escape.into()), ..self }
    }

    /// Quotes every value but null.
    #[must_use]
    pub fn quote_all(self) -> Self {
        Self { quote_all: true, ..self }
    }

    /// Sets what to write for null.
    #[must_use]
    pub fn null_text(self, text: impl Into<String>) -> Self {
        Self { null_text: Some(text.into()), ..self }
    }

    /// Sets the encoding, such as `windows-1252`.
    #[must_use]
    pub fn encoding(self, name: impl Into<String>) -> Self {
        Self { encoding: Some(name.into()), ..self }
    }

    /// Says whether a file starts with a byte-order mark.
    #[must_use]
    pub fn bom(self, bom: bool) -> Self {
        Self { bom: Some(bom), ..self }
    }

    /// Ends lines as Windows does.
    #[must_use]
    pub fn crlf(self) -> Self {
        Self { crlf: true, ..self }
    }

    /// Puts an apostrophe before text that a spreadsheet would run as a formula.
    #[must_use]
    pub fn escape_formulas(self) -> Self {
        Self { escape_formulas: true, ..self }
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

    fn dialect(&self, binder: &Binder) -> Result<Dialect> {
        let [delimiter, quote, escape, null] =
            expanded(binder, [&self.delimiter, &self.quote, &self.escape, &self.null_text])?;
        let dialect = Dialect::new([delimiter.or(Some(",".into())), quote, escape])?;
        if self.quote_all && dialect.quote.is_empty() {
            return Err(Error::invalid("`quote_all` needs a `quote`").about("quote_all"));
        }
        let nulls = Vec::from_iter(null.filter(|null| !null.is_empty()));
        let symbols = [dialect.delimiter_start(), &dialect.quote, "\r", "\n"];
        let is_in = |null: &String| symbols.iter().any(|it| !it.is_empty() && null.contains(it));
        if nulls.iter().any(is_in) {
            let what = "`null_text` cannot hold the delimiter, the quote or a line end";
            return Err(Error::invalid(what).about("null_text"));
        }
        Ok(Dialect { nulls, ..dialect })
    }

    /// What a checkpoint stores. The options that format 1 lacks count only where they are set.
    fn describe(&self, dialect: &Dialect, charset: Charset, formats: &Formats) -> String {
        let Self { header, crlf, escape_formulas, quote_all, .. } = self;
        let Dialect { delimiter, quote, escape, nulls, .. } = dialect;
        let delimiter = delimiter.as_bytes().escape_ascii();
        let mut text = format!(
            "CSV (header: {header}, delimiter: '{delimiter}', crlf: {crlf}, escape_formulas: {escape_formulas}"
        );
        if *quote_all || quote != "\"" || !escape.is_empty() || !nulls.is_empty() {
            let null = nulls.concat();
            text += &format!(
                ", quote: '{quote}', escape: '{escape}', quote_all: {quote_all}, null_text: '{null}'"
            );
        }
        format!("{text}{}{formats})", charset.describe())
    }
}

#[async_trait]
impl StepConfig for WriteCsv {
    async fn bind(&self, step: &mut Binder) -> Result<Bound> {
        let mut narrowed = self.file.narrowed(step)?;
        let binder = narrowed.as_mut().unwrap_or(step);
        let (dialect, [encoding]) = (self.dialect(binder)?, expanded(binder, [&self.encoding])?);
        let charset = Charset::new(encoding.as_deref(), self.bom)?;
        let formats = Formats::new(&self.formats, binder)?;
        let options = self.describe(&dialect, charset, &formats);
        let marks_blank_rows = self.null_text.is_none() && !dialect.quote.is_empty();
        let mut writer = Writer::new(dialect);
        (writer.crlf, writer.quotes_all) = (self.crlf, self.quote_all);
        writer.escapes_formulas = self.escape_formulas;
        writer.marks_blank_rows = marks_blank_rows;
        let header = if self.header { writer.header(&binder.input())? } else { Vec::new() };
        let sink = FileSink {
            path: &self.path,
            parts: self.parts.as_ref(),
            file: &self.file,
            extension: "csv",
            options,
            header: charset.start(&header)?,
            format: move |rows: &RecordBatch, to: &mut Vec<u8>| {
                writer.rows(&*formats.on(rows)?, to)?;
                charset.encode_rows(rows, to)
            },
        };
        sink.bind(step)
    }
}
