//! Text with `{expression}` in it.

use arrow::array::ArrayRef;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use super::request::Expressions;
use crate::error::{Error, Result};
use crate::row::Value;
use crate::step::Binder;

/// All but what RFC 3986 calls unreserved.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The values of a request's [`Expressions`] for one row.
#[derive(Clone, Copy)]
pub(super) struct Values<'a> {
    pub columns: &'a [ArrayRef],
    pub row: usize,
}

impl<'a> Values<'a> {
    pub fn get(self, number: usize) -> Value<'a> {
        Value::at(&self.columns[number], self.row)
    }
}

/// Its texts may hold secrets, so no error quotes them.
pub(super) struct Template {
    start: String,
    /// The number of each expression, and the text after it.
    parts: Vec<(usize, String)>,
}

impl Template {
    /// Parameters are replaced only after the expressions have been found, so that a brace in
    /// one's value stays a brace.
    pub fn bind(text: &str, binder: &mut Binder, expressions: &mut Expressions) -> Result<Self> {
        let (start, mut rest) = plain_text(text)?;
        let mut template = Self { start: binder.expand(&start)?, parts: Vec::new() };
        while !rest.is_empty() {
            let end = closing_brace(rest)?;
            let number = expressions.add(&rest[1..end].into(), binder)?;
            let after;
            (after, rest) = plain_text(&rest[end + 1..])?;
            template.parts.push((number, binder.expand(&after)?));
        }
        Ok(template)
    }

    /// The text, if it is the same for every row.
    pub fn constant(&self) -> Option<&str> {
        self.parts.is_empty().then_some(&self.start)
    }

    /// `None` if a value is null.
    pub fn text(&self, values: Values) -> Option<String> {
        self.parts.iter().try_fold(self.start.clone(), |text, (number, after)| {
            let value = Some(values.get(*number)).filter(|value| *value != Value::Null)?;
            Some(text + &*value.text(b'T') + after.as_str())
        })
    }
}

/// The text up to the first expression, and the rest from its `{` on.
fn plain_text(mut rest: &str) -> Result<(String, &str)> {
    let mut text = String::new();
    while let Some(next) = rest.chars().next() {
        let (kept, skipped) = match next {
            '$' if rest.starts_with("$${") => (3, 0),
            '$' if rest.starts_with("${") => (closing_brace(rest)? + 1, 0),
            '{' | '}' if rest[1..].starts_with(next) => (1, 1),
            '{' => break,
            _ => (next.len_utf8(), 0),
        };
        text += &rest[..kept];
        rest = &rest[kept + skipped..];
    }
    Ok((text, rest))
}

/// Where the first `{` is closed. Braces in SQL's strings do not count.
fn closing_brace(text: &str) -> Result<usize> {
    let (mut depth, mut is_in_string) = (0, false);
    let closes = |byte| {
        is_in_string ^= byte == b'\'';
        depth += i32::from(!is_in_string && byte == b'{');
        depth -= i32::from(!is_in_string && byte == b'}');
        depth == 0 && byte == b'}'
    };
    let unclosed = || Error::invalid("`{` has no closing `}`").help("write `{{` for a plain `{`");
    text.bytes().position(closes).ok_or_else(unclosed)
}

/// A URL in which a row's values are only text, or one that is a row's value altogether.
pub(super) struct UrlTemplate(Template);

impl UrlTemplate {
    pub fn new(template: Template) -> Result<Self> {
        let url = Self(template);
        if url.is_from_row() {
            return Ok(url);
        }
        let start = &url.0.start;
        let is_past_host = start
            .split_once("://")
            .is_some_and(|(_, rest)| rest.trim_start_matches('/').contains(['/', '?']));
        if !is_past_host && url.0.constant().is_none() {
            return Err(Error::invalid(
                "a row's value can only come after the URL's host and a `/`",
            )
            .help("to let rows choose the host, compute the URL and write `url: '{field}'`"));
        }
        parse(start).map_err(|error| Error::invalid(error.message()))?;
        Ok(url)
    }

    fn is_from_row(&self) -> bool {
        self.0.start.is_empty() && matches!(&self.0.parts[..], [(_, after)] if after.is_empty())
    }

    pub fn url(&self, values: Values) -> Result<Url> {
        let mut text = self.0.start.clone();
        for (number, after) in &self.0.parts {
            let value = values.get(*number);
            match &*value.text(b'T') {
                _ if value == Value::Null => return Err(Error::new("a value in the URL is null")),
                whole if self.is_from_row() => text += whole,
                // No escape keeps these from naming another resource.
                part @ ("" | "." | "..") if !text.contains('?') => {
                    return Err(Error::new(format!("\"{part}\" cannot be part of a URL's path")));
                }
                part => text.extend(utf8_percent_encode(part, RESERVED)),
            }
            text += after;
        }
        parse(&text)
    }
}

fn parse(text: &str) -> Result<Url> {
    let url = Url::parse(text).map_err(|why| Error::new(format!("the URL is not valid: {why}")))?;
    match url.scheme() {
        "http" | "https" => Ok(url),
        _ => Err(Error::new("the URL must start with http:// or https://")),
    }
}
