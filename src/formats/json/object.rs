//! One line taken apart at leisure, to learn its keys or what is wrong with it.

use std::borrow::Cow;
use std::collections::HashSet;

use super::scan::{self, DEEPEST, Member, Token};
use crate::error::{Error, Result};
use crate::formats::walked::Flaw;
use crate::row::format::quoted;

const NO_OBJECT: &str = "choose objects with `records`, or name the values with `paths`";
const MEND: &str = "mend the record, or add a step that reads this step's `errors`";
const LONE_RETURN: &str = "a carriage return alone does not end a line; convert the file to LF";
const NOT_FINITE: &str = "JSON has no NaN or Infinity; have them written as null or as strings";

pub(super) struct Object<'a> {
    /// Without its line end.
    pub line: &'a [u8],
    /// The keys and values, up to any mistake in the syntax.
    pub members: Vec<Pair<'a>>,
    pub flaw: Option<Flaw>,
}

pub(super) struct Pair<'a> {
    pub key: Cow<'a, [u8]>,
    /// That of the key.
    pub offset: usize,
    pub value: Token,
}

impl<'a> Object<'a> {
    /// The line that starts at `start` in a padded text. A blank one has no members.
    pub fn new(text: &'a [u8], start: usize) -> Self {
        let line = &text[start..][..memchr::memchr(b'\n', &text[start..]).unwrap_or_default()];
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let mut object = Self { line, members: Vec::new(), flaw: None };
        object.flaw = if let Err(why) = str::from_utf8(line) {
            Some(Flaw::not_utf8(start + why.valid_up_to()))
        } else if line.starts_with(b"{\0") {
            Some(Flaw::not_utf8(start))
        } else if scan::line_end(text, start).is_some() {
            None
        } else {
            object.scan(text, start).err().or_else(|| object.repeated_key())
        };
        object
    }

    fn scan(&mut self, text: &'a [u8], start: usize) -> Result<(), Flaw> {
        let line = self.line;
        let flaw = |advice| {
            let Flaw(offset, error) = explain(line);
            Flaw(start + offset, error.or_help(advice))
        };
        let broken =
            || flaw(if memchr::memmem::find(line, b"}\r{").is_some() { LONE_RETURN } else { MEND });
        let mut at = scan::line_start(text, start).ok_or_else(broken)?;
        loop {
            match scan::member(text, at, self.members.is_empty()).ok_or_else(broken)? {
                Member::End(end) => return scan::line_end(text, end).map(drop).ok_or_else(broken),
                Member::Key(key, start) => {
                    let name = key.content(text);
                    let Some((value, end)) = scan::value(text, start) else {
                        let is_float = [&b"NaN"[..], b"Inf", b"-Inf"]
                            .iter()
                            .any(|it| text[start..].starts_with(it));
                        let Flaw(offset, error) = flaw(if is_float { NOT_FINITE } else { MEND });
                        return Err(Flaw(offset, error.in_field(String::from_utf8_lossy(&name))));
                    };
                    self.members.push(Pair { key: name, offset: key.start(), value });
                    at = end;
                }
            }
        }
    }

    fn repeated_key(&self) -> Option<Flaw> {
        let mut seen = HashSet::with_capacity_and_hasher(
            self.members.len(),
            foldhash::fast::RandomState::default(),
        );
        self.members.iter().find(|pair| !seen.insert(&pair.key)).map(Pair::repeated)
    }
}

impl Pair<'_> {
    pub fn repeated(&self) -> Flaw {
        let key = String::from_utf8_lossy(&self.key);
        let error = Error::new(format!("the record has the key {} twice", quoted(&key)));
        Flaw(self.offset, error.in_field(key).with_code("layout").help(MEND))
    }
}

/// The error for a line that is not one valid object, at an offset in it.
pub(super) fn explain(line: &[u8]) -> Flaw {
    let shown = |text| quoted(String::from_utf8_lossy(text).trim());
    let (offset, error) = match serde_json::from_slice::<serde_json::Value>(line) {
        Ok(value) if value.is_object() => (0, too_deep()),
        Ok(_) => (0, Error::new(format!("{} is not a JSON object", shown(line))).help(NO_OBJECT)),
        Err(why) => {
            // Of a record that had several lines, the one at fault is shown.
            let offset = why.column().min(line.len()).saturating_sub(1);
            let start = memchr::memrchr(b'\r', &line[..offset]).map_or(0, |at| at + 1);
            let len = memchr::memchr(b'\r', &line[offset..]).unwrap_or(line.len() - offset);
            let invalid = |reason| {
                Error::new(format!(
                    "{} is not valid JSON: {reason}",
                    shown(&line[start..offset + len])
                ))
            };
            match why.to_string().split(" at line ").next().unwrap_or_default() {
                "recursion limit exceeded" => (0, too_deep()),
                _ if why.is_eof() => (offset, invalid("it ends too early".into())),
                reason => (offset, invalid(format!("{reason} at byte {}", offset + 1 - start))),
            }
        }
    };
    Flaw(offset, error.with_code("layout"))
}

pub(super) fn too_deep() -> Error {
    Error::new(format!("a value is nested more than {DEEPEST} levels deep")).with_code("layout")
}
