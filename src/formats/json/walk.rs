//! The serial part of reading documents: checks the syntax outside the records a token at a time,
//! and leaps over the records.

use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use serde::de::IgnoredAny;

use super::object::explain;
use super::path::{Document, Form, Path, Segment};
use super::scan::{self, DEEPEST};
use super::skip::{Skipped, Skipper};
use crate::error::{Error, Result};
use crate::formats::walked::{Flaw, Span, Walk};
use crate::row::format::quoted;

pub(crate) struct Walker {
    records: Arc<Path>,
    at: usize,
    open: Vec<Open>,
    expects: Expected,
    /// Whether the path leads to or through the value that comes next.
    is_on_path: bool,
    /// Whether the path has been followed as far as its first wildcard; `None` before any value.
    has_arrived: Option<bool>,
    /// For the token at `at`.
    skipper: Skipper,
    found: Vec<Span<()>>,
}

struct Open {
    is_on_path: bool,
    /// That of the next item; `None` in an object.
    index: Option<usize>,
}

/// A comma may also follow the last item, and a value at the top.
#[derive(Clone, Copy, PartialEq)]
enum Expected {
    Item,
    Colon,
    Value,
    Comma,
}

impl Walker {
    pub fn new(records: &Arc<Path>) -> Self {
        Self {
            records: Arc::clone(records),
            at: 0,
            open: Vec::new(),
            expects: Expected::Item,
            is_on_path: true,
            has_arrived: None,
            skipper: Skipper::default(),
            found: Vec::new(),
        }
    }

    /// Passes one token or one record; `false` if the text ends first.
    #[inline(always)]
    fn advance(&mut self, simd: impl Simd, path: &Path, text: &[u8], is_all: bool) -> Result<bool> {
        let rest = text[self.at..].trim_ascii_start();
        self.at = text.len() - rest.len();
        let Some(first) = rest.first() else { return Ok(false) };
        let segments: &[Segment] = if let Form::Plain(it) = &path.form { it } else { &[] };
        let depth = self.open.len();
        let leads_on = |open: &Open, is_chosen: &dyn Fn(&Segment) -> bool| {
            open.is_on_path
                && segments.get(depth - 1).is_none_or(|it| *it == Segment::Every || is_chosen(it))
        };
        let (len, expects) = match (self.expects, first, self.open.last()) {
            (Expected::Comma, b',', _) => (1, Expected::Item),
            (Expected::Colon, b':', _) => (1, Expected::Value),
            (Expected::Item | Expected::Comma, b']' | b'}', Some(open))
                if open.index.is_some() == (*first == b']') =>
            {
                self.open.pop();
                (1, Expected::Comma)
            }
            (Expected::Item, b'"', Some(open @ Open { index: None, .. })) => {
                let Some(len) = token_len(&mut self.skipper, simd, rest, is_all, &mut self.at)?
                else {
                    return Ok(false);
                };
                let key: String =
                    serde_json::from_slice(&rest[..len]).map_err(|_| explain(&rest[..len]).1)?;
                self.is_on_path =
                    leads_on(open, &|it| matches!(it, Segment::Name(name) if *name == key));
                (len, Expected::Colon)
            }
            (_, b',' | b':' | b']' | b'}', _)
            | (Expected::Colon, ..)
            | (Expected::Comma, _, Some(_))
            | (Expected::Item, _, Some(Open { index: None, .. })) => {
                return Err(self.unexpected(rest));
            }
            (_, _, open) => {
                self.is_on_path = match open {
                    None => true,
                    Some(open @ Open { index: Some(index), .. }) => {
                        leads_on(open, &|it| *it == Segment::Index(*index))
                    }
                    Some(_) => self.is_on_path,
                };
                let Some(passed) = self.value(simd, path, segments, rest, is_all)? else {
                    return Ok(false);
                };
                if let Some(Open { index: Some(index), .. }) = self.open[..depth].last_mut() {
                    *index += 1;
                }
                passed
            }
        };
        (self.at, self.expects) = (self.at + len, expects);
        Ok(true)
    }

    /// Enters the value that `rest` starts with, or passes it. Gives the length that it took.
    #[inline(always)]
    fn value(
        &mut self,
        simd: impl Simd,
        path: &Path,
        segments: &[Segment],
        rest: &[u8],
        is_all: bool,
    ) -> Result<Option<(usize, Expected)>> {
        let depth = self.open.len();
        if self.has_arrived != Some(true) {
            let is_past = segments.get(depth).is_none_or(|it| *it == Segment::Every);
            self.has_arrived = Some(self.is_on_path && is_past);
        }
        // A path that names an array stands for its items.
        let is_list = depth == segments.len()
            && matches!(rest[0], b'[' | b'n')
            && matches!(&path.form, Form::Plain(it) if it.last() != Some(&Segment::Every));
        let is_record = self.is_on_path && depth >= segments.len() && !is_list;
        if !is_record && matches!(rest[0], b'[' | b'{') {
            if depth == DEEPEST {
                return Err(super::object::too_deep());
            }
            let index = (rest[0] == b'[').then_some(0);
            self.open.push(Open { is_on_path: self.is_on_path, index });
            return Ok(Some((1, Expected::Item)));
        }
        let Some(len) = token_len(&mut self.skipper, simd, rest, is_all, &mut self.at)? else {
            return Ok(None);
        };
        match &path.form {
            _ if !is_record => {
                let checked = serde_json::from_slice::<IgnoredAny>(&rest[..len]);
                checked.map_err(|_| explain(&rest[..len]).1)?;
            }
            Form::Plain(_) => self.found.push((self.at..self.at + len, ())),
            Form::Query(query) => {
                let mut line = Vec::new();
                scan::push_line(&rest[..len], &mut line);
                scan::pad(&mut line);
                if scan::end(&line, 0) != Some(len) || str::from_utf8(&rest[..len]).is_err() {
                    let Flaw(offset, error) = explain(&line[..len]);
                    self.at += offset;
                    return Err(error);
                }
                let places = Document::new(&line, 0..len)?.find(query).into_iter();
                self.found.extend(places.map(|it| (self.at + it.start..self.at + it.end, ())));
            }
        }
        Ok(Some((len, Expected::Comma)))
    }

    fn unexpected(&self, rest: &[u8]) -> Error {
        let expected = match (self.expects, self.open.last()) {
            (Expected::Colon, _) => "`:`",
            (Expected::Comma, Some(Open { index: None, .. })) => "`,` or `}`",
            (Expected::Comma, Some(_)) => "`,` or `]`",
            (Expected::Item, Some(Open { index: None, .. })) => "a key in double quotes",
            _ => "a value",
        };
        let found = quoted(&String::from_utf8_lossy(&rest[..rest.len().min(20)]));
        invalid(format!("{expected} is expected before {found}"))
    }
}

/// The length of the value that `text` starts with. A mistake is marked by moving `at`.
#[inline(always)]
fn token_len(
    skipper: &mut Skipper,
    simd: impl Simd,
    text: &[u8],
    is_all: bool,
    at: &mut usize,
) -> Result<Option<usize>> {
    if !matches!(text[0], b'{' | b'[' | b'"') {
        let len = text.iter().position(|it| it.is_ascii_whitespace() || b",[]{}\"".contains(it));
        return Ok(len.or(is_all.then_some(text.len())));
    }
    match skipper.skip(simd, text) {
        None => Ok(None),
        Some(Skipped::Whole(len)) => {
            *skipper = Skipper::default();
            Ok(Some(len))
        }
        Some(Skipped::OpenQuote(offset)) => {
            *at += offset;
            Err(invalid("a string is not closed before its line ends")
                .help("add the quote, or write a line end in a string as `\\n`"))
        }
    }
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::new(format!("the text is not valid JSON: {why}")).with_code("layout")
}

impl Walk for Walker {
    type Note = ();

    const ADVICE: &str = "check that its brackets and quotes are closed, or choose the records \
                          inside it with names, indexes and `*`, as in `records: $.items[*]`";

    fn walk(&mut self, text: &[u8], is_all: bool) -> Result<(), Flaw> {
        let path = Arc::clone(&self.records);
        let walked = dispatch!(Level::new(), simd => loop {
            match self.advance(simd, &path, text, is_all) {
                Ok(true) => {}
                other => break other,
            }
        });
        walked.map_err(|error| Flaw(self.at, error))?;
        if is_all && (self.at < text.len() || !self.open.is_empty()) {
            let error = invalid("it ends too early");
            return Err(Flaw(
                self.at,
                error.help("close its brackets, or check if it is cut short"),
            ));
        }
        if is_all && self.has_arrived == Some(false) {
            let error = Error::new(format!("there is nothing at `{}`", path.text));
            let advice = "check the names in `records`, and their letter case";
            return Err(Flaw(self.at, error.with_code("layout").help(advice)));
        }
        Ok(())
    }

    fn take(&mut self) -> (usize, Vec<Span<()>>) {
        let room = Vec::with_capacity(self.found.len());
        (std::mem::take(&mut self.at), std::mem::replace(&mut self.found, room))
    }
}
