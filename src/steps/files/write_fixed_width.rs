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
use crate::error::{Error, Result, every};
use crate::formats::Charset;
use crate::formats::fixed::{self, Writer};
use crate::row::Mask;
use crate::step::{Binder, Bound, StepConfig};

/// Writes text in which each field has a fixed number of characters, and passes the rows on.
///
/// Numbers are padded with spaces on the left, and other values on the right. Null is all spaces. A
/// value is never cut: a row with one that is too long, or holds a line end, goes to `errors`, or
/// else fails the run. The file appears as that of `write_csv` does.
///
/// ```
/// use samovar::steps::WriteFixedWidth;
///
/// let accounts = WriteFixedWidth::new("accounts.txt").width("id", 8).width("name", 30);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteFixedWidth {
    /// The file, or `-` for standard output.
    path: String,
    /// Every field, in the order of the line, with its width in characters.
    widths: IndexMap<String, u32>,
    /// How to write some fields, as in `{ id: "000000", day: yyyyMMdd }`.
    #[serde(default)]
    formats: IndexMap<String, Mask>,
    /// Whether the first line names the fields.
    #[serde(default)]
    header: bool,
    /// Whether lines end as on Windows.
    #[serde(default)]
    crlf: bool,
    /// Such as `windows-1252` or `utf-16le`. By default, UTF-8.
    encoding: Option<String>,
    /// Whether a file starts with a byte-order mark. By default, only in UTF-16.
    bom: Option<bool>,
    /// Makes `path` a folder of files that appear at checkpoints, as for `write_csv`.
    #[serde(default, deserialize_with = "parts::read")]
    #[schemars(schema_with = "parts::schema")]
    parts: Option<Parts>,
    /// Appending, names from a field, numbered files and more, as in `{ append: true }`.
    #[serde(default)]
    file: FileOptions,
}

impl WriteFixedWidth {
    /// Writes a file, or standard output for `-`.
    pub fn new(path: impl Into<String>) -> Self {
        let (widths, formats, header, crlf, encoding, bom, parts) = Default::default();
        Self {
            path: path.into(),
            widths,
            formats,
            header,
            crlf,
            encoding,
            bom,
            parts,
            file: FileOptions::new(),
        }
    }

    /// Adds the next field of the line.
    #[must_use]
    pub fn width(mut self, field: impl Into<String>, characters: u32) -> Self {
        self.widths.insert(field.into(), characters);
        self
    }

    /// Writes a field by a mask.
    #[must_use]
    pub fn format(mut self, field: impl Into<String>, mask: impl Into<Mask>) -> Self {
        self.formats.insert(field.into(), mask.into());
        self
    }

    /// Starts with a line of field names.
    #[must_use]
    pub fn header(self) -> Self {
        Self { header: true, ..self }
    }

    /// Ends lines as Windows does.
    #[must_use]
    pub fn crlf(self) -> Self {
        Self { crlf: true, ..self }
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

    fn writer(&self, binder: &mut Binder) -> Result<Writer> {
        let widths = fixed::widths(&self.widths)?;
        let positions = every(self.widths.keys().map(|name| binder.field(name)))?;
        let input = binder.input();
        if let Some(left_out) = (0..input.fields().len()).find(|it| !positions.contains(it)) {
            let error = Error::invalid(format!("`{}` has no width", input.field(left_out).name()));
            return Err(error.about("widths").help("give it one, or drop it with `select`"));
        }
        let line_end: &[u8] = if self.crlf { b"\r\n" } else { b"\n" };
        Ok(Writer { columns: positions.into_iter().zip(widths).collect(), line_end })
    }
}

#[async_trait]
impl StepConfig for WriteFixedWidth {
    async fn bind(&self, step: &mut Binder) -> Result<Bound> {
        let mut narrowed = self.file.narrowed(step)?;
        let binder = narrowed.as_mut().unwrap_or(step);
        let (writer, [encoding]) = (self.writer(binder)?, expanded(binder, [&self.encoding])?);
        let charset = Charset::new(encoding.as_deref(), self.bom)?;
        let formats = Formats::new(&self.formats, binder)?;
        let Self { header, crlf, .. } = *self;
        let widths = Vec::from_iter(self.widths.iter().map(|(name, it)| format!("{name}: {it}")));
        let names = if header { writer.header(&binder.input())? } else { Vec::new() };
        let sink = FileSink {
            path: &self.path,
            parts: self.parts.as_ref(),
            file: &self.file,
            extension: "txt",
            options: format!(
                "fixed width (widths: {{{}}}, header: {header}, crlf: {crlf}{}{formats})",
                widths.join(", "),
                charset.describe()
            ),
            header: charset.start(&names)?,
            format: move |rows: &RecordBatch, to: &mut Vec<u8>| {
                writer.rows(&*formats.on(rows)?, to)?;
                charset.encode_rows(rows, to)
            },
        };
        sink.bind(step)
    }
}
