use std::collections::HashMap;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::masks::Formats;
use super::sink::FileSink;
use super::{FileOptions, expanded};
use crate::error::{Error, Result, every};
use crate::formats::plain::{Quoting, Style, Writer};
use crate::formats::{Charset, Encoder, Written};
use crate::row::{Mask, Type};
use crate::step::{Binder, Bound, StepConfig};

const WIDEST: u32 = 1 << 20;

/// Writes a line of text for each row, exactly as it is told, and passes the rows on.
///
/// It is for layouts that `write_csv` and `write_fixed_width` cannot give. Unlike those, it does
/// not make sure that the file can be read back: a line end in a value is written as it is.
///
/// ```
/// use samovar::steps::WriteText;
///
/// let script = WriteText::new("load.sql").header("begin;\n").line_end(";\n").end("commit;\n");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct WriteText {
    /// The file, or `-` for standard output.
    path: String,
    /// What goes between two values. By default, nothing.
    separator: Option<String>,
    /// What goes around a value, and is doubled inside it. By default, nothing.
    quote: Option<String>,
    /// When strings are quoted: `always`, `never`, or by default if `needed` for a separator or a
    /// quote in them.
    #[serde(default)]
    quote_strings: Quoting,
    /// The same for other values.
    #[serde(default)]
    quote_others: Quoting,
    /// String fields that are quoted as other values are, such as numbers that are kept as text.
    #[serde(default)]
    as_others: Vec<String>,
    /// What follows each row. By default, `"\n"`.
    line_end: Option<String>,
    /// What goes between two rows, after that. By default, nothing.
    between: Option<String>,
    /// The text that a file starts with, with its line end.
    header: Option<String>,
    /// The text that follows its rows, if it has any.
    footer: Option<String>,
    /// The text that it ends with.
    end: Option<String>,
    /// How to write some fields, as in `write_csv`. Bytes are written as they are.
    #[serde(default)]
    formats: IndexMap<String, Mask>,
    /// What to write for null in some fields. By default, nothing.
    #[serde(default)]
    nulls: IndexMap<String, String>,
    /// For some fields, the number of characters to which a value is cut, or filled with spaces.
    #[serde(default)]
    widths: IndexMap<String, u32>,
    /// Such as `windows-1252` or `utf-16le`. By default, UTF-8.
    encoding: Option<String>,
    /// Whether a file starts with a byte-order mark. By default, only in UTF-16.
    bom: Option<bool>,
    /// Whether a character that the encoding lacks is written as `?`, rather than being an error.
    #[serde(default)]
    lossy: bool,
    /// Appending, names from a field, numbered files and more, as in `{ append: true }`.
    #[serde(default)]
    file: FileOptions,
}

impl WriteText {
    /// Writes a file, or standard output for `-`.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// Sets what goes between two values.
    pub fn separator(self, text: impl Into<String>) -> Self {
        Self { separator: Some(text.into()), ..self }
    }

    /// Sets the quote, and says when strings and when other values get it.
    pub fn quote(self, text: impl Into<String>, strings: Quoting, others: Quoting) -> Self {
        Self { quote: Some(text.into()), quote_strings: strings, quote_others: others, ..self }
    }

    /// Sets what follows each row.
    pub fn line_end(self, text: impl Into<String>) -> Self {
        Self { line_end: Some(text.into()), ..self }
    }

    /// Sets what goes between two rows.
    pub fn between(self, text: impl Into<String>) -> Self {
        Self { between: Some(text.into()), ..self }
    }

    /// Sets the text that a file starts with.
    pub fn header(self, text: impl Into<String>) -> Self {
        Self { header: Some(text.into()), ..self }
    }

    /// Sets the text that follows its rows, if it has any.
    pub fn footer(self, text: impl Into<String>) -> Self {
        Self { footer: Some(text.into()), ..self }
    }

    /// Sets the text that it ends with.
    pub fn end(self, text: impl Into<String>) -> Self {
        Self { end: Some(text.into()), ..self }
    }

    /// Writes a field by a mask.
    pub fn format(mut self, field: impl Into<String>, mask: impl Into<Mask>) -> Self {
        self.formats.insert(field.into(), mask.into());
        self
    }

    /// Sets what to write for null in a field.
    pub fn null(mut self, field: impl Into<String>, text: impl Into<String>) -> Self {
        self.nulls.insert(field.into(), text.into());
        self
    }

    /// Cuts or fills the values of a field to this many characters.
    pub fn width(mut self, field: impl Into<String>, characters: u32) -> Self {
        self.widths.insert(field.into(), characters);
        self
    }

    /// Sets the encoding, such as `windows-1252`.
    pub fn encoding(self, name: impl Into<String>) -> Self {
        Self { encoding: Some(name.into()), ..self }
    }

    /// Says whether a file starts with a byte-order mark.
    pub fn bom(self, bom: bool) -> Self {
        Self { bom: Some(bom), ..self }
    }

    /// Writes `?` for a character that the encoding lacks.
    pub fn lossy(self) -> Self {
        Self { lossy: true, ..self }
    }

    /// Says how files are named, what goes into them, and when they appear.
    pub fn file(self, file: FileOptions) -> Self {
        Self { file, ..self }
    }

    fn styles(&self, binder: &mut Binder) -> Result<Vec<Style>> {
        let (mut nulls, mut widths) = (HashMap::new(), HashMap::new());
        for (name, text) in binder.expand_each(&self.nulls)? {
            nulls.insert(binder.field(&name)?, text);
        }
        for (name, width) in &self.widths {
            if *width > WIDEST {
                return Err(Error::invalid(format!("a width can be {WIDEST} at most")).about(name));
            }
            widths.insert(binder.field(name)?, *width as usize);
        }
        let others = every(self.as_others.iter().map(|name| binder.field(name)))?;
        let input = binder.input();
        let styles = input.fields().iter().enumerate().map(|(at, field)| {
            let is_string = Type::of(field.data_type())? == Type::String && !others.contains(&at);
            let quoting = if is_string { self.quote_strings } else { self.quote_others };
            Ok(Style {
                quoting,
                null: nulls.remove(&at).unwrap_or_default(),
                width: widths.remove(&at),
            })
        });
        styles.collect()
    }
}

struct Lines {
    writer: Writer,
    formats: Formats,
    charset: Charset,
    /// In that.
    between: Vec<u8>,
    footer: String,
    end: String,
}

impl Encoder for Lines {
    fn encode(&self, rows: &[RecordBatch], to: &mut Vec<u8>) -> Result<Vec<u8>> {
        for rows in rows {
            self.writer.rows(&*self.formats.on(rows)?, to)?;
            self.charset.encode_rows(rows, to)?;
        }
        Ok(Vec::new())
    }

    fn trailer(&self, written: &Written) -> Result<Vec<u8>> {
        let footer = if written.pieces > 0 { &*self.footer } else { "" };
        encoded(format!("{footer}{}", self.end), self.charset)
    }

    fn separator(&self) -> &[u8] {
        &self.between
    }

    fn has_no_end(&self) -> bool {
        self.between.is_empty()
    }
}

fn encoded(text: String, charset: Charset) -> Result<Vec<u8>> {
    let mut bytes = text.into_bytes();
    charset.encode_text(&mut bytes).map(|()| bytes)
}

#[async_trait]
impl StepConfig for WriteText {
    async fn bind(&self, step: &mut Binder) -> Result<Bound> {
        let mut narrowed = self.file.narrowed(step)?;
        let binder = narrowed.as_mut().unwrap_or(step);
        let [line_end, encoding] = expanded(binder, [&self.line_end, &self.encoding])?;
        let texts =
            [&self.separator, &self.quote, &self.between, &self.header, &self.footer, &self.end];
        let [separator, quote, between, header, footer, end] =
            expanded(binder, texts)?.map(Option::unwrap_or_default);
        let mut charset = Charset::new(encoding.as_deref(), self.bom)?;
        charset.is_lossy = self.lossy;
        let (line_end, formats) =
            (line_end.unwrap_or("\n".into()), Formats::new(&self.formats, binder)?);
        let options = format!(
            "text (separator: {separator:?}, quote: {quote:?}, line_end: {line_end:?}{}{formats})",
            charset.describe()
        );
        let writer = Writer { separator, quote, line_end, between, styles: self.styles(binder)? };
        let between = encoded(writer.between.clone(), charset)?;
        let sink = FileSink {
            path: &self.path,
            parts: None,
            file: &self.file,
            extension: "txt",
            options,
            header: charset.start(header.as_bytes())?,
            format: Lines { writer, formats, charset, between, footer, end },
        };
        sink.bind(step)
    }
}
