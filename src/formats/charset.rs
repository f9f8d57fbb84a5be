//! The encoding of a text file.

use arrow::array::{AsArray, RecordBatch, StringViewArray};
use encoding_rs::{EncoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Charset {
    encoding: &'static Encoding,
    /// `encoding_rs` takes ASCII and Latin-1 for windows-1252, which has more characters.
    last: char,
    has_mark: bool,
    /// Whether a character that it lacks is written as `?`.
    pub is_lossy: bool,
}

impl Default for Charset {
    fn default() -> Self {
        Self { encoding: UTF_8, last: char::MAX, has_mark: false, is_lossy: false }
    }
}

impl Charset {
    /// By default only UTF-16 has a byte-order mark.
    pub fn new(name: Option<&str>, has_mark: Option<bool>) -> Result<Self> {
        let name = name.unwrap_or("utf-8").to_lowercase();
        let encoding = super::encoding(&name)?.unwrap_or(UTF_8);
        let last = match encoding == WINDOWS_1252 && !name.contains("1252") {
            true if name.contains("ascii") || name.starts_with("ansi") => '\x7f',
            true => '\u{ff}',
            false => char::MAX,
        };
        let is_utf16 = [UTF_16LE, UTF_16BE].contains(&encoding);
        if has_mark == Some(true) && !is_utf16 && encoding != UTF_8 {
            return Err(Error::invalid(format!("{name} has no byte-order mark")).about("bom"));
        }
        Ok(Self { encoding, last, has_mark: has_mark.unwrap_or(is_utf16), is_lossy: false })
    }

    /// What a file with this header starts with.
    pub fn start(&self, header: &[u8]) -> Result<Vec<u8>> {
        let mark = if self.has_mark { "\u{feff}" } else { "" };
        let mut text = [mark.as_bytes(), header].concat();
        self.encode(&mut text).map_err(|it| lacks(it).prefixed("the header cannot be written"))?;
        Ok(text)
    }

    /// Changes the UTF-8 that was made of `rows` into this encoding.
    pub fn encode_rows(&self, rows: &RecordBatch, bytes: &mut Vec<u8>) -> Result<()> {
        self.encode(bytes).map_err(|lacking| {
            let mut columns = rows.schema_ref().fields().iter().zip(rows.columns());
            let has_it =
                |strings: &StringViewArray| strings.iter().flatten().any(|it| it.contains(lacking));
            match columns.find(|(_, column)| column.as_string_view_opt().is_some_and(has_it)) {
                Some((field, _)) => lacks(lacking).in_field(field.name()),
                None => lacks(lacking),
            }
        })
    }

    /// Changes UTF-8 into this encoding.
    pub fn encode_text(&self, bytes: &mut Vec<u8>) -> Result<()> {
        self.encode(bytes).map_err(lacks)
    }

    /// Fails with the first character that the encoding lacks.
    fn encode(&self, bytes: &mut Vec<u8>) -> Result<(), char> {
        if self.encoding == UTF_8 || self.encoding.is_ascii_compatible() && bytes.is_ascii() {
            return Ok(());
        }
        let text = simdutf8::basic::from_utf8(bytes).map_err(|_| char::REPLACEMENT_CHARACTER)?;
        let text = match text.chars().find(|it| *it > self.last) {
            Some(_) if self.is_lossy => &text.replace(|it| it > self.last, "?"),
            Some(lacking) => return Err(lacking),
            None => text,
        };
        let mut to = Vec::new();
        if self.encoding == UTF_16LE {
            to.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
        } else if self.encoding == UTF_16BE {
            to.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
        } else {
            let mut encoder = self.encoding.new_encoder();
            let most = encoder.max_buffer_length_from_utf8_without_replacement(text.len());
            to.reserve(most.expect("a text in memory is far from overflowing"));
            let mut rest = text;
            while let (EncoderResult::Unmappable(lacking), read) =
                encoder.encode_from_utf8_to_vec_without_replacement(rest, &mut to, true)
            {
                if !self.is_lossy {
                    return Err(lacking);
                }
                to.push(b'?');
                rest = &rest[read..];
            }
        }
        *bytes = to;
        Ok(())
    }

    /// What a checkpoint stores of it, after the other options.
    pub fn describe(&self) -> String {
        if (Self { is_lossy: false, ..*self }) == Self::default() {
            return String::new();
        }
        format!(", encoding: {}, bom: {}", self.encoding.name(), self.has_mark)
    }
}

fn lacks(character: char) -> Error {
    Error::new(format!("the encoding has no {character:?}"))
        .with_code("encoding")
        .help("replace the character, or choose another `encoding`")
}

/// The error for a record that is read.
pub(super) fn not_utf8() -> Error {
    Error::new("the text is not UTF-8")
        .with_code("encoding")
        .help("set `encoding` to the file's, such as windows-1252")
}
