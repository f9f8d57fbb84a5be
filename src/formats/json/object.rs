//! One line taken apart at leisure, to learn its keys or what is wrong with it.

use std::borrow::Cow;
use std::collections::HashSet;

use super::scan::{self, DEEPEST, Member, Token};
use crate::error::{Error, Result};
use crate::row::format::quoted;

const MEND: &str = "mend the line, or add a step that reads this step's `errors`";
const LONE_RETURN: &str = "a carriage return alone does not end a line; convert the file to LF";
const NOT_FINITE: &str = "JSON has no NaN or Infinity; have them written as null or as strings";

pub(super) struct Object<'a> {
    /// Without its line end.
    pub line: &'a [u8],
    /// The keys and values, up to any mistake in the syntax.
    pub members: Vec<(Cow<'a, [u8]>, Token)>,
    pub flaw: Option<Error>,
}

impl<'a> Object<'a> {
    /// The line that starts at `start` in a padded text. A blank one has no members.
    pub fn new(text: &'a [u8], start: usize) -> Self {
        let line = &text[start..][..memchr::memchr(b'\n', &text[start..]).unwrap_or_default()];
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let mut object = Self { line, members: Vec::new(), flaw: None };
        object.flaw = if str::from_utf8(line).is_err() || line.starts_with(b"{\0") {
            let error = Error::new("the text is not UTF-8").with_code("encoding");
            Some(error.help("convert the file to UTF-8, as `iconv` does"))
        } else if scan::line_end(text, start).is_some() {
            None
        } else {
            object.scan(text, start).err().or_else(|| object.repeated_key())
        };
        object
    }

    fn scan(&mut self, text: &'a [u8], start: usize) -> Result<()> {
        let line = self.line;
        let broken = || {
            explain(line).help(if memchr::memmem::find(line, b"}\r{").is_some() {
                LONE_RETURN
            } else {
                MEND
            })
        };
        let mut at = scan::line_start(text, start).ok_or_else(broken)?;
        loop {
            match scan::member(text, at, self.members.is_empty()).ok_or_else(broken)? {
                Member::End(end) => return scan::line_end(text, end).map(drop).ok_or_else(broken),
                Member::Key(key, start) => {
                    let key = key.content(text);
                    let Some((value, end)) = scan::value(text, start) else {
                        let is_float = [&b"NaN"[..], b"Inf", b"-Inf"]
                            .iter()
                            .any(|it| text[start..].starts_with(it));
                        let error = explain(line).in_field(String::from_utf8_lossy(&key));
                        return Err(error.help(if is_float { NOT_FINITE } else { MEND }));
                    };
                    self.members.push((key, value));
                    at = end;
                }
            }
        }
    }

    fn repeated_key(&self) -> Option<Error> {
        let mut seen = HashSet::with_capacity_and_hasher(
            self.members.len(),
            foldhash::fast::RandomState::default(),
        );
        let (key, _) = self.members.iter().find(|(key, _)| !seen.insert(key))?;
        let key = String::from_utf8_lossy(key);
        let error = Error::new(format!("the line has the key {} twice", quoted(&key)));
        Some(error.in_field(key).with_code("layout").help(MEND))
    }
}

/// The error for a line that is not one valid object.
fn explain(line: &[u8]) -> Error {
    let shown = quoted(&String::from_utf8_lossy(line));
    let too_deep = || format!("a value is nested more than {DEEPEST} levels deep");
    let message = match serde_json::from_slice::<serde_json::Value>(line) {
        Ok(value) if value.is_object() => too_deep(),
        Ok(_) => format!("{shown} is not a JSON object"),
        Err(why) => match why.to_string().split(" at line ").next().unwrap_or_default() {
            "recursion limit exceeded" => too_deep(),
            _ if why.is_eof() => format!("{shown} is not valid JSON: it ends too early"),
            reason => format!("{shown} is not valid JSON: {reason} at byte {}", why.column()),
        },
    };
    Error::new(message).with_code("layout")
}
