//! Finds the values of `paths` in a line. Paths that start alike share one pass over its text.

use std::sync::Arc;

use super::keys::Paths;
use super::path::{Document, Form, Segment};
use super::scan::{self, Child, Token};
use crate::error::{Error, Result};

pub(super) struct Nested {
    paths: Paths,
    /// For the paths that start with a key: the slot that has its value, and what follows.
    heads: Vec<(usize, Branch)>,
    /// The other plain paths.
    record: Branch,
    queries: Vec<usize>,
    takes_any_value: bool,
    /// Numbers the lines, to tell whether a path has matched in this one.
    line: u64,
}

#[derive(Default)]
struct Branch {
    /// The paths that end here.
    ends: Vec<usize>,
    children: Vec<(Segment, Branch)>,
    last_line: u64,
}

impl Nested {
    /// For the paths that are `wanted`. `slot` says where a row has the value of a key.
    pub fn new(
        paths: &Paths,
        wanted: impl Iterator<Item = usize>,
        mut slot: impl FnMut(&str) -> usize,
    ) -> Self {
        let (mut heads, mut record, mut queries) = (Vec::new(), Branch::default(), Vec::new());
        for path in wanted {
            match (&paths[path].form, paths[path].head()) {
                (Form::Query(_), _) => queries.push(path),
                (Form::Plain(segments), None) => record.add(segments, path),
                (Form::Plain(segments), Some(head)) => {
                    branch(&mut heads, &slot(head)).add(&segments[1..], path);
                }
            }
        }
        let takes_any_value =
            paths.values().any(|it| matches!(it.form, Form::Plain(_)) && it.head().is_none());
        Self { paths: Arc::clone(paths), heads, record, queries, takes_any_value, line: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.heads.is_empty() && self.record.is_empty() && self.queries.is_empty()
    }

    /// The start of the next line, if this one is valid but no object, and a path can make use of that.
    #[inline(never)]
    pub fn other_value(&self, text: &[u8], start: usize) -> Option<usize> {
        let start = scan::spaces(text, start);
        let is_wanted = self.takes_any_value && text[start] != b'{';
        scan::line_end(text, scan::end(text, Some(start).filter(|_| is_wanted)?)?)
    }

    /// Sets the token in `found` of each path that matches in the valid line at `start`.
    pub fn fill(
        &mut self,
        text: &[u8],
        start: usize,
        keys: &[Token],
        found: &mut [Token],
    ) -> Result<()> {
        self.line += 1;
        let (start, mut repeated) = (scan::spaces(text, start), None);
        let mut search = Search { text, line: self.line, found, repeated: &mut repeated };
        for (slot, branch) in self.heads.iter_mut().filter(|(slot, _)| !keys[*slot].is_null()) {
            search.visit(branch, keys[*slot].start());
        }
        if !self.record.is_empty() {
            search.visit(&mut self.record, start);
        }
        if !self.queries.is_empty() {
            let document = Document::new(text, start..scan::end(text, start).unwrap_or(start))?;
            for path in &self.queries {
                let Form::Query(query) = &self.paths[*path].form else { continue };
                match &document.find(query)[..] {
                    [] => {}
                    [only] => found[*path] = scan::value(text, only.start).unwrap_or_default().0,
                    _ => repeated = Some(*path),
                }
            }
        }
        let Some((name, path)) = repeated.and_then(|it| self.paths.get_index(it)) else {
            return Ok(());
        };
        Err(Error::new(format!("`{}` matches more than once", path.text))
            .in_field(name)
            .with_code("layout")
            .help(
                "choose one with an index, take the whole array, or make each a row with `records`",
            ))
    }
}

impl Branch {
    fn add(&mut self, segments: &[Segment], path: usize) {
        let last = segments.iter().fold(self, |parent, it| branch(&mut parent.children, it));
        last.ends.push(path);
    }

    fn is_empty(&self) -> bool {
        self.ends.is_empty() && self.children.is_empty()
    }
}

fn branch<'a, K: Clone + PartialEq>(all: &'a mut Vec<(K, Branch)>, key: &K) -> &'a mut Branch {
    let position = all.iter().position(|(other, _)| other == key).unwrap_or_else(|| {
        all.push((key.clone(), Branch::default()));
        all.len() - 1
    });
    &mut all[position].1
}

struct Search<'a> {
    text: &'a [u8],
    line: u64,
    found: &'a mut [Token],
    /// A path that has matched twice.
    repeated: &'a mut Option<usize>,
}

impl Search<'_> {
    /// Returns the offset after the value at `at`.
    fn visit(&mut self, branch: &mut Branch, at: usize) -> Option<usize> {
        let text = self.text;
        if let Some(first) = branch.ends.first() {
            let (token, end) = scan::value(text, at)?;
            branch.ends.iter().for_each(|path| self.found[*path] = token);
            if std::mem::replace(&mut branch.last_line, self.line) == self.line {
                *self.repeated = Some(*first);
            }
            if branch.children.is_empty() {
                return Some(end);
            }
        }
        scan::children(text, at, |child, at| {
            let (mut end, key) = (None, child.key(text));
            for (segment, inner) in &mut branch.children {
                let is_chosen = match segment {
                    Segment::Name(name) => key.as_deref() == Some(name.as_bytes()),
                    Segment::Index(index) => matches!(child, Child::Index(it) if it == *index),
                    Segment::Every => true,
                };
                if is_chosen {
                    end = self.visit(inner, at);
                }
            }
            end.or_else(|| scan::end(text, at))
        })
    }
}
