//! The symbols that give a file its shape.

use serde::{Deserialize, Deserializer};

use crate::error::{Error, Result};
use crate::formats::chunks::CTRL_Z;

/// The delimiters that a reader finds by itself.
pub(super) const DELIMITERS: [&str; 4] = [",", ";", "\t", "|"];
const LONGEST_SYMBOL: usize = 32;

/// A symbol that is empty is not in use.
#[derive(Clone, PartialEq)]
pub(crate) struct Dialect {
    /// In a reader's options it is empty if each file is to tell.
    pub delimiter: String,
    pub quote: String,
    pub escape: String,
    pub comment: String,
    /// What stands for null, unless it is quoted.
    pub nulls: Vec<String>,
    pub trim: Trim,
    /// Whether a quoted value may hold line ends. With `None`, unless its lines look like records.
    pub multiline: Option<bool>,
    /// How many of a record's first cells only a delimiter ends, and no line end.
    pub open_cells: usize,
}

/// Which spaces are no part of a value that is not quoted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trim {
    None,
    Start,
    Both,
}

/// A dialect that vector instructions can read and write.
#[derive(Clone, Copy)]
pub(super) struct Simple {
    pub delimiter: u8,
    pub quote: Option<u8>,
}

impl Default for Dialect {
    fn default() -> Self {
        Self {
            delimiter: ",".into(),
            quote: "\"".into(),
            escape: String::new(),
            comment: String::new(),
            nulls: Vec::new(),
            trim: Trim::None,
            multiline: None,
            open_cells: 0,
        }
    }
}

impl Dialect {
    /// From the options of these names. Without a `delimiter`, that is left empty.
    pub fn new([delimiter, quote, escape]: [Option<String>; 3]) -> Result<Self> {
        let is_given = [quote.is_some(), escape.is_some()];
        let delimiter = match delimiter.as_deref() {
            None => String::new(),
            Some("tab" | "\\t") => "\t".into(),
            Some(text) => symbol("delimiter", text)?,
        };
        let quote = character("quote", quote.as_deref().unwrap_or("\""))?;
        let mut escape = character("escape", escape.as_deref().unwrap_or("none"))?;
        // A quote that escapes is a doubled quote.
        if escape == quote {
            escape.clear();
        }
        for ((name, symbol), is_given) in
            [("quote", &quote), ("escape", &escape)].into_iter().zip(is_given)
        {
            let may_be_found = delimiter.is_empty() && DELIMITERS.contains(&symbol.as_str());
            if may_be_found || !symbol.is_empty() && delimiter.contains(symbol.as_str()) {
                let error = Error::invalid(format!("the {name} must differ from the delimiter"));
                return Err(error.about(if is_given { name } else { "delimiter" }));
            }
        }
        Ok(Self { delimiter, quote, escape, ..Self::default() })
    }

    pub(super) fn simple(&self) -> Option<Simple> {
        let is_plain = self.escape.is_empty() && self.comment.is_empty() && self.nulls.is_empty();
        match (self.delimiter.as_bytes(), self.quote.as_bytes()) {
            (&[delimiter], quote @ ([] | [_]))
                if is_plain && self.trim == Trim::None && self.open_cells == 0 =>
            {
                Some(Simple { delimiter, quote: quote.first().copied() })
            }
            _ => None,
        }
    }

    /// The first character of the delimiter, which is all of it that is quoted or escaped.
    pub fn delimiter_start(&self) -> &str {
        &self.delimiter[..self.delimiter.ceil_char_boundary(1)]
    }

    pub(super) fn is_comment(&self, line: &[u8]) -> bool {
        after(line, &self.comment).is_some()
    }

    #[inline(always)]
    pub(super) fn is_null(&self, cell: &[u8]) -> bool {
        self.nulls.iter().any(|null| null.as_bytes() == cell)
    }

    /// Whether a record is nothing but delimiters and spaces.
    #[inline(always)]
    pub(super) fn is_blank(&self, mut record: &[u8]) -> bool {
        loop {
            record = match (after(record, &self.delimiter), record) {
                (Some(rest), _) => rest,
                (None, [byte, rest @ ..]) if byte.is_ascii_whitespace() || *byte == CTRL_Z => rest,
                (None, rest) => return rest.is_empty(),
            };
        }
    }
}

/// The text after `symbol`, if that is in use and the text starts with it.
#[inline(always)]
pub(super) fn after<'a>(text: &'a [u8], symbol: &str) -> Option<&'a [u8]> {
    match (symbol.as_bytes(), text) {
        ([only], [first, rest @ ..]) => (only == first).then_some(rest),
        (symbol @ [first, ..], [other, ..]) if first == other => text.strip_prefix(symbol),
        _ => None,
    }
}

/// Reads an option that may be left out but not left empty, as YAML leaves `delimiter: #`.
pub(crate) fn given<'de, D: Deserializer<'de>>(option: D) -> Result<Option<String>, D::Error> {
    String::deserialize(option).map(Some)
}

/// The text that the option `name` gives.
pub(crate) fn symbol(name: &str, text: &str) -> Result<String> {
    if (1..=LONGEST_SYMBOL).contains(&text.len()) && !text.contains(['\r', '\n', '\0']) {
        return Ok(text.to_owned());
    }
    let limits = format!("1 to {LONGEST_SYMBOL} bytes, without a line end or a zero byte");
    Err(Error::invalid(format!("`{name}` must have {limits}")).about(name))
}

fn character(name: &str, text: &str) -> Result<String> {
    let mut characters = text.chars();
    match (characters.next(), characters.next()) {
        _ if matches!(text, "none" | "") => Ok(String::new()),
        (Some(only), None) if !only.is_whitespace() && !only.is_alphanumeric() => {
            symbol(name, text)
        }
        _ => Err(Error::invalid(format!("`{name}` must be one mark, or `none`")).about(name)),
    }
}
