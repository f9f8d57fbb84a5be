//! Java's regular expressions. A pattern may differ from row to row.

use std::sync::{Arc, Mutex};

use super::{Call, Function, Integer, Kernel, Text};
use crate::error::Result;
use crate::sync::Lock;
use crate::text::{Matcher, Pattern};

/// How many patterns one call keeps compiled.
const MOST_KEPT: usize = 256;

const TEXT: Text = Text("text");
const PATTERN: Text = Text("pattern");
const REPLACING: &[&str] = &["text", "pattern", "replacement"];

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("java_matches", &["text", "pattern"], |call| test(call, Pattern::whole)),
    Function::new("java_find", &["text", "pattern"], |call| test(call, Pattern::new)),
    Function::new("java_replace_all", REPLACING, |call| replace(call, usize::MAX)),
    Function::new("java_replace_first", REPLACING, |call| replace(call, 1)),
    Function::new("java_group", &["text", "pattern", "group"], group),
    Function::new("java_split_part", &["text", "pattern", "part"], split_part),
    Function::new("java_split_count", &["text", "pattern"], |call| {
        let patterns = Patterns::new(call, Pattern::new)?;
        call.map_with((TEXT, PATTERN), move |(text, source), last| {
            Ok(Some(patterns.matcher(source, last)?.pattern.split(text, 0)?.len() as i64))
        })
    }),
];

struct Patterns {
    compile: fn(&str) -> Result<Pattern>,
    kept: Mutex<foldhash::HashMap<String, Arc<Pattern>>>,
}

impl Patterns {
    /// Finds the mistakes in a constant pattern before any row moves.
    fn new(call: &Call, compile: fn(&str) -> Result<Pattern>) -> Result<Self> {
        let patterns = Self { compile, kept: Mutex::default() };
        if call.given(PATTERN.0).is_some_and(|it| it.constant.is_some()) {
            call.option(PATTERN)?.map(|source| patterns.get(source)).transpose()?;
        }
        Ok(patterns)
    }

    fn get(&self, source: &str) -> Result<Arc<Pattern>> {
        if let Some(pattern) = self.kept.locked().get(source) {
            return Ok(Arc::clone(pattern));
        }
        let pattern = Arc::new((self.compile)(source)?);
        let mut kept = self.kept.locked();
        if kept.len() == MOST_KEPT {
            kept.clear();
        }
        kept.insert(source.to_owned(), Arc::clone(&pattern));
        Ok(pattern)
    }

    /// `last` is that of the row before.
    fn matcher<'m>(&self, source: &str, last: &'m mut Option<Matcher>) -> Result<&'m mut Matcher> {
        last.take_if(|it| it.pattern.source() != source);
        Ok(match last {
            Some(matcher) => matcher,
            None => last.insert(Matcher::new(self.get(source)?)),
        })
    }
}

fn test(call: &Call, compile: fn(&str) -> Result<Pattern>) -> Result<Kernel> {
    let patterns = Patterns::new(call, compile)?;
    call.map_with((TEXT, PATTERN), move |(text, source), last| {
        patterns.matcher(source, last)?.pattern.is_match(text).map(Some)
    })
}

fn replace(call: &Call, most: usize) -> Result<Kernel> {
    let patterns = Patterns::new(call, Pattern::new)?;
    let arguments = (TEXT, PATTERN, Text("replacement"));
    call.write_with(arguments, move |(text, source, replacement), out, last| {
        patterns.matcher(source, last)?.replace(text, replacement, most, out)?;
        Ok(true)
    })
}

fn group(call: &Call) -> Result<Kernel> {
    let patterns = Patterns::new(call, Pattern::new)?;
    let arguments = (TEXT, PATTERN, Integer("group"));
    call.write_with(arguments, move |(text, source, number), out: &mut String, last| {
        let matcher = patterns.matcher(source, last)?;
        matcher.find(text)?;
        let group = usize::try_from(number).ok().and_then(|it| matcher.group(it));
        Ok(group.map(|it| out.push_str(&text[it])).is_some())
    })
}

fn split_part(call: &Call) -> Result<Kernel> {
    let patterns = Patterns::new(call, Pattern::new)?;
    let arguments = (TEXT, PATTERN, Integer("part"));
    call.write_with(arguments, move |(text, source, number), out: &mut String, last| {
        let parts = patterns.matcher(source, last)?.pattern.split(text, 0)?;
        let part = usize::try_from(number).ok().and_then(|it| parts.get(it.checked_sub(1)?));
        Ok(part.map(|it| out.push_str(it)).is_some())
    })
}
