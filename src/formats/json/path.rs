//! JSONPath. A plain path is followed through the text; any other is left to `serde_json_path`.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;
use serde_json_path::JsonPath;

use super::scan::{self, Child};
use crate::error::{Error, Result};

#[derive(Clone, PartialEq)]
pub(super) enum Segment {
    Name(String),
    Index(usize),
    Every,
}

pub(crate) struct Path {
    pub(super) text: String,
    pub(super) form: Form,
}

pub(super) enum Form {
    Plain(Vec<Segment>),
    Query(JsonPath),
}

/// The library's parser recurses, and takes exponential time over filters inside filters.
const DEEPEST: usize = 10;

impl Path {
    pub fn new(text: &str) -> Result<Self> {
        let form = plain(text.trim())
            .map_or_else(|| query(text).map(Form::Query), |it| Ok(Form::Plain(it)))?;
        Ok(Self { text: text.to_owned(), form })
    }
}

pub(super) fn query(text: &str) -> Result<JsonPath> {
    let mistake =
        |why: String| Error::invalid(format!("`{text}` is not a JSONPath: {why}")).about(text);
    let mut depths = text.bytes().scan(0usize, |depth, byte| {
        *depth += usize::from(matches!(byte, b'[' | b'('));
        *depth = depth.saturating_sub(usize::from(matches!(byte, b']' | b')')));
        Some(*depth)
    });
    if depths.any(|depth| depth > DEEPEST) {
        return Err(mistake(format!("it nests more than {DEEPEST} brackets")));
    }
    JsonPath::parse(text.trim()).map_err(|why| {
        mistake(why.to_string()).help("write it like `$.address.city`, `$.tags[0]` or `$['a.b']`")
    })
}

/// Unlike the standard, it takes `$.first-name` and `$.[0]`, as most programs do.
fn plain(text: &str) -> Option<Vec<Segment>> {
    let (mut rest, mut segments) = (text.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let bracket = rest.strip_prefix('[').or_else(|| rest.strip_prefix(".["));
        let (segment, after) = bracket.map_or_else(|| dotted(rest), bracketed)?;
        segments.push(segment);
        rest = after;
    }
    Some(segments)
}

/// The segment that `text` starts with, and what follows it.
fn dotted(text: &str) -> Option<(Segment, &str)> {
    let inner = text.strip_prefix('.')?;
    match inner.split_at(inner.find(['.', '[']).unwrap_or(inner.len())) {
        ("*", rest) => Some((Segment::Every, rest)),
        (name, _) if name.is_empty() || name.contains(['(', ']', '*', '\'', '"']) => None,
        (name, rest) => Some((Segment::Name(name.to_owned()), rest)),
    }
}

/// Like [`dotted`], after a `[`.
fn bracketed(text: &str) -> Option<(Segment, &str)> {
    let (choice, rest) = text.split_once(']')?;
    let segment = match choice.trim() {
        "*" => Segment::Every,
        quoted if quoted.starts_with(['\'', '"']) => {
            let (quote, name) = quoted.split_at(1);
            let is_plain = |name: &&str| !name.contains(quote) && !name.contains('\\');
            Segment::Name(name.strip_suffix(quote).filter(is_plain)?.to_owned())
        }
        index => Segment::Index(index.parse().ok()?),
    };
    Some((segment, rest))
}

/// A line that is held as a tree, for queries. They only choose: each value is then taken from the
/// text, since the tree has rounded its numbers.
pub(super) struct Document<'a> {
    text: &'a [u8],
    start: usize,
    root: Value,
}

type Places = HashMap<*const Value, Range<usize>, foldhash::fast::RandomState>;

impl<'a> Document<'a> {
    /// `value` is in a line of a padded text, and has been [scanned](scan::value).
    pub fn new(text: &'a [u8], value: Range<usize>) -> Result<Self> {
        let root = serde_json::from_slice(&text[value.clone()]).map_err(|why| {
            Error::new(format!("the JSON cannot be queried: {why}")).with_code("layout")
        })?;
        Ok(Self { text, start: value.start, root })
    }

    /// Where the matches are, in the order of the text.
    pub fn find(&self, query: &JsonPath) -> Vec<Range<usize>> {
        let matches = query.query(&self.root).all().into_iter();
        let mut places: Places = matches.map(|it| (std::ptr::from_ref(it), 0..0)).collect();
        if !places.is_empty() {
            self.place(&self.root, self.start, &mut places);
        }
        let mut places = Vec::from_iter(places.into_values());
        places.sort_unstable_by_key(|place| place.start);
        places
    }

    /// Walks the tree and the text side by side. Returns the offset after the value.
    fn place(&self, value: &Value, start: usize, places: &mut Places) -> Option<usize> {
        let end = scan::children(self.text, start, |child, at| {
            let inner = match child {
                Child::Key(key) => value.get(str::from_utf8(&key.content(self.text)).ok()?),
                Child::Index(index) => value.get(index),
            };
            // Of a key that is there twice, the tree has the last value.
            inner.map_or_else(|| scan::end(self.text, at), |it| self.place(it, at, places))
        })?;
        places.entry(value).and_modify(|place| *place = start..end);
        Some(end)
    }
}
