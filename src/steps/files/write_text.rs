use arrow::array::{AsArray, RecordBatch};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::FileOptions;
use super::sink::FileSink;
use crate::error::{Error, Result};
use crate::formats::{Charset, Encoder, Written};
use crate::row::Type;
use crate::step::{Binder, Bound, StepConfig};

/// Writes the text of one field as it is, between a header and a footer, and passes the rows on.
///
/// Nothing is quoted or escaped, and a null is an empty text.
///
/// ```
/// use samovar::steps::WriteText;
///
/// let list = WriteText::new("list.html", "item").header("<ul>\n").footer("</ul>\n");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct WriteText {
    /// The file, or `-` for standard output.
    path: String,
    /// The string field to write.
    field: String,
    /// What the file starts with.
    header: Option<String>,
    /// What goes between two rows. By default each row ends with a line feed instead.
    separator: Option<String>,
    /// What the file ends with.
    footer: Option<String>,
    /// Such as `windows-1252`. By default, UTF-8.
    encoding: Option<String>,
    /// How the file is named and when it appears, as in `write_csv`.
    #[serde(default)]
    file: FileOptions,
}

impl WriteText {
    /// Writes a field to a file, or to standard output for `-`.
    pub fn new(path: impl Into<String>, field: impl Into<String>) -> Self {
        Self { path: path.into(), field: field.into(), ..Self::default() }
    }

    /// Sets what the file starts with.
    pub fn header(self, text: impl Into<String>) -> Self {
        Self { header: Some(text.into()), ..self }
    }

    /// Puts a text between rows, in place of a line feed after each.
    pub fn separator(self, text: impl Into<String>) -> Self {
        Self { separator: Some(text.into()), ..self }
    }

    /// Sets what the file ends with.
    pub fn footer(self, text: impl Into<String>) -> Self {
        Self { footer: Some(text.into()), ..self }
    }

    /// Sets the encoding, such as `windows-1252`.
    pub fn encoding(self, name: impl Into<String>) -> Self {
        Self { encoding: Some(name.into()), ..self }
    }

    /// Says how the file is named and when it appears.
    pub fn file(self, file: FileOptions) -> Self {
        Self { file, ..self }
    }
}

#[async_trait]
impl StepConfig for WriteText {
    async fn bind(&self, step: &mut Binder) -> Result<Bound> {
        let mut narrowed = self.file.narrowed(step)?;
        let binder = narrowed.as_mut().unwrap_or(step);
        let field = binder.field(&self.field)?;
        let kind = Type::of(binder.input().field(field).data_type())?;
        if kind != Type::String {
            let what = format!("`{}` is {}, not a string", self.field, kind.with_article());
            return Err(Error::invalid(what).about(&self.field));
        }
        let [header, separator, footer, encoding] =
            super::expanded(binder, [&self.header, &self.separator, &self.footer, &self.encoding])?;
        let charset = Charset::new(encoding.as_deref(), None)?;
        let encoded = |text: &Option<String>| {
            let mut bytes = text.clone().unwrap_or_default().into_bytes();
            charset.encode_text(&mut bytes).map(|()| bytes)
        };
        let sink = FileSink {
            path: &self.path,
            parts: None,
            file: &self.file,
            extension: "txt",
            options: format!("the text of {}{}", self.field, charset.describe()),
            header: charset.start(header.unwrap_or_default().as_bytes())?,
            format: Texts {
                between: encoded(&separator)?,
                footer: encoded(&footer)?,
                field,
                separator,
                charset,
            },
        };
        sink.bind(step)
    }
}

struct Texts {
    field: usize,
    separator: Option<String>,
    charset: Charset,
    /// The separator and the footer in that.
    between: Vec<u8>,
    footer: Vec<u8>,
}

impl Encoder for Texts {
    fn encode(&self, rows: &[RecordBatch], to: &mut Vec<u8>) -> Result<Vec<u8>> {
        for text in rows.iter().flat_map(|rows| rows.column(self.field).as_string_view()) {
            to.extend_from_slice(text.unwrap_or_default().as_bytes());
            to.extend_from_slice(self.separator.as_deref().unwrap_or("\n").as_bytes());
        }
        to.truncate(to.len().saturating_sub(self.separator.as_ref().map_or(0, String::len)));
        self.charset.encode_text(to).map(|()| Vec::new())
    }

    fn separator(&self) -> &[u8] {
        &self.between
    }

    fn trailer(&self, _: &Written) -> Result<Vec<u8>> {
        Ok(self.footer.clone())
    }
}
