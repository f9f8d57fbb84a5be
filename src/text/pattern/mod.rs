//! Regular expressions as Java 17 reads and runs them.
//!
//! `translate` rewrites one for the `regex` crate, which takes linear time. Only look-around,
//! back-references and atomic groups need `fancy-regex`, which backtracks up to a limit.

mod classes;
mod translate;

use std::ops::Range;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::row::format::quoted;
use translate::{Lines, Translation};

const MOST_BACKTRACKS: usize = 10_000_000;
const LARGEST_PROGRAM: usize = 64 << 20;

/// Flags are written in the pattern, as in `(?i)abc`.
#[derive(Debug)]
pub(crate) struct Pattern {
    source: String,
    /// For each group, and first for the whole match.
    names: Vec<Option<String>>,
    engine: Engine,
    /// Java's `$` takes look-around, but not in a text of one line, which this is for.
    one_line: Option<Engine>,
}

#[derive(Debug)]
enum Engine {
    Linear(regex::Regex),
    Backtracking(fancy_regex::Regex),
}

/// Searches with one pattern, and reuses its memory from text to text.
pub(crate) struct Matcher {
    pub pattern: Arc<Pattern>,
    groups: Groups,
}

#[derive(Default)]
struct Groups {
    locations: Option<regex::CaptureLocations>,
    ranges: Vec<Option<Range<usize>>>,
}

impl Pattern {
    /// One that may match any part of a text, like Java's `find`.
    pub fn new(source: &str) -> Result<Self> {
        Self::between(source, "", "")
    }

    /// One that must match all of a text, like Java's `matches`.
    pub fn whole(source: &str) -> Result<Self> {
        Self::between(source, r"\A(?:", r")\z")
    }

    /// The source of a pattern that matches exactly `text`.
    pub fn quote(text: &str) -> String {
        format!(r"\Q{}\E", text.replace(r"\E", r"\E\\E\Q"))
    }

    fn between(source: &str, before: &str, after: &str) -> Result<Self> {
        let engine = |it: &Translation| Engine::new(&format!("{before}{}{after}", it.regex), it);
        let build = || {
            let exact = Translation::of(source, Lines::Any)?;
            let simple = Translation::of(source, Lines::One)?;
            let one_line = (simple.backtracks != exact.backtracks).then(|| engine(&simple));
            let (engine, one_line) = (engine(&exact)?, one_line.transpose()?);
            Ok(Self { source: source.to_owned(), names: exact.names, engine, one_line })
        };
        build().map_err(|why: String| {
            Error::invalid(format!("the regular expression {} {why}", quoted(source)))
        })
    }

    /// How many groups it has, besides the whole match.
    pub fn groups(&self) -> usize {
        self.names.len() - 1
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        match self.engine_for(text) {
            Engine::Linear(regex) => Ok(regex.is_match(text)),
            Engine::Backtracking(regex) => regex.is_match(text).map_err(|_| self.gave_up(text)),
        }
    }

    /// The parts between its matches, by the rules of Java's `split`: at most `limit` if that is
    /// positive, and if it is zero, without the empty ones at the end.
    pub fn split<'t>(&self, text: &'t str, limit: i64) -> Result<Vec<&'t str>> {
        let most = usize::try_from(limit).ok().filter(|it| *it > 0).unwrap_or(usize::MAX);
        let mut parts = Vec::new();
        self.each_part(text, most, |part| parts.push(part))?;
        while limit == 0 && !text.is_empty() && parts.pop_if(|it| it.is_empty()).is_some() {}
        Ok(parts)
    }

    /// Gives `each` up to `most` parts between its matches, the last of which is all the rest.
    pub fn each_part<'t>(
        &self,
        text: &'t str,
        mut most: usize,
        mut each: impl FnMut(&'t str),
    ) -> Result<()> {
        let (engine, mut start, mut from) = (self.engine_for(text), 0, Some(0));
        while let Some(at) = from.filter(|_| most > 1)
            && let Some(found) = self.find(engine, text, at)?
        {
            from = after(text, &found);
            if found.end > 0 {
                each(&text[start..found.start]);
                (start, most) = (found.end, most - 1);
            }
        }
        each(&text[start..]);
        Ok(())
    }

    fn find(&self, engine: &Engine, text: &str, from: usize) -> Result<Option<Range<usize>>> {
        Ok(match engine {
            Engine::Linear(regex) => regex.find_at(text, from).map(|it| it.range()),
            Engine::Backtracking(regex) => {
                let found = regex.find_from_pos(text, from).map_err(|_| self.gave_up(text))?;
                found.map(|it| it.range())
            }
        })
    }

    fn engine_for(&self, text: &str) -> &Engine {
        let is_break = |it| matches!(it, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}');
        let one_line = self.one_line.as_ref();
        one_line.filter(|_| !text.is_empty() && !text.contains(is_break)).unwrap_or(&self.engine)
    }

    fn gave_up(&self, text: &str) -> Error {
        let (source, text) = (quoted(&self.source), quoted(text));
        Error::new(format!("the regular expression {source} backtracks too much on {text}"))
            .help("avoid a repetition inside another, or make it possessive, as in `a++`")
    }
}

impl Engine {
    fn new(regex: &str, translation: &Translation) -> Result<Self, String> {
        let built = match translation.backtracks {
            false => regex::RegexBuilder::new(regex)
                .size_limit(LARGEST_PROGRAM)
                .build()
                .map(Self::Linear)
                .map_err(|why| why.to_string()),
            true => fancy_regex::RegexBuilder::new(regex)
                .backtrack_limit(MOST_BACKTRACKS)
                .delegate_size_limit(LARGEST_PROGRAM)
                .build()
                .map(Self::Backtracking)
                .map_err(|why| why.to_string()),
        };
        // The lines before the last show the translation, which the user never wrote.
        built.map_err(|why| format!("is not supported: {}", why.lines().last().unwrap_or_default()))
    }
}

impl Matcher {
    pub fn new(pattern: Arc<Pattern>) -> Self {
        Self { pattern, groups: Groups::default() }
    }

    /// Looks for the first match, whose [groups](Self::group) are then known.
    pub fn find(&mut self, text: &str) -> Result<bool> {
        self.groups.capture(&self.pattern, self.pattern.engine_for(text), text, 0)
    }

    /// Where a group of the last match is. The whole match is group 0.
    pub fn group(&self, number: usize) -> Option<Range<usize>> {
        self.groups.ranges.get(number)?.clone()
    }

    /// Appends `text` to `out` with up to `most` matches replaced. In `replacement`, `$1` and
    /// `${name}` stand for groups, and `\` quotes the next character.
    pub fn replace(
        &mut self,
        text: &str,
        replacement: &str,
        most: usize,
        out: &mut String,
    ) -> Result<()> {
        let (pattern, is_plain) = (&*self.pattern, !replacement.contains(['$', '\\']));
        let engine = pattern.engine_for(text);
        let (mut copied, mut from) = (0, Some(0));
        for _ in 0..most {
            let found = match from {
                Some(at) if is_plain => pattern.find(engine, text, at)?,
                Some(at) if self.groups.capture(pattern, engine, text, at)? => self.group(0),
                _ => None,
            };
            let Some(found) = found else { break };
            out.push_str(&text[copied..found.start]);
            match is_plain {
                true => out.push_str(replacement),
                false => self.expand(text, replacement, out)?,
            }
            (copied, from) = (found.end, after(text, &found));
        }
        out.push_str(&text[copied..]);
        Ok(())
    }

    fn expand(&self, text: &str, replacement: &str, out: &mut String) -> Result<()> {
        let mistake = |what: &str| {
            Error::new(format!("the replacement {} {what}", quoted(replacement)))
                .help(r"write `\$` for a dollar sign, and `\\` for a backslash")
        };
        let names = &self.pattern.names;
        let mut rest = replacement.chars();
        while let Some(next) = rest.next() {
            match next {
                '\\' => out.push(rest.next().ok_or_else(|| mistake("ends in a backslash"))?),
                '$' => {
                    let named = rest.as_str().strip_prefix('{').and_then(|it| it.split_once('}'));
                    let (number, tail) = match named {
                        Some((name, tail)) => {
                            (names.iter().position(|it| it.as_deref() == Some(name)), tail)
                        }
                        None => translate::group_number(rest.as_str(), names.len()),
                    };
                    let number = number.filter(|it| *it < names.len());
                    let number = number.ok_or_else(|| mistake("has a `$` that names no group"))?;
                    out.push_str(&text[self.group(number).unwrap_or_default()]);
                    rest = tail.chars();
                }
                other => out.push(other),
            }
        }
        Ok(())
    }
}

impl Groups {
    fn capture(
        &mut self,
        pattern: &Pattern,
        engine: &Engine,
        text: &str,
        from: usize,
    ) -> Result<bool> {
        self.ranges.clear();
        let numbers = 0..pattern.names.len();
        match engine {
            // A pattern has at most one engine of this kind, so the locations fit.
            Engine::Linear(regex) => {
                let locations = self.locations.get_or_insert_with(|| regex.capture_locations());
                if regex.captures_read_at(locations, text, from).is_some() {
                    self.ranges.extend(numbers.map(|it| locations.get(it).map(|(a, b)| a..b)));
                }
            }
            Engine::Backtracking(regex) => {
                let found = regex.captures_from_pos(text, from);
                if let Some(found) = found.map_err(|_| pattern.gave_up(text))? {
                    self.ranges.extend(numbers.map(|it| Some(found.get(it)?.range())));
                }
            }
        }
        Ok(!self.ranges.is_empty())
    }
}

/// Where the next search starts. Unlike Rust's, it may find an empty match just after this one.
fn after(text: &str, found: &Range<usize>) -> Option<usize> {
    match found.is_empty() {
        true => text[found.end..].chars().next().map(|it| found.end + it.len_utf8()),
        false => Some(found.end),
    }
}
