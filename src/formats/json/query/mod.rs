//! Paths that each search a whole document, and whose matches are laid side by side as rows.

mod syntax;
mod tree;

use std::borrow::Cow;

use encoding_rs::Encoding;

use self::syntax::Step;
use self::tree::{Match, Tree};
use crate::error::{Error, Result};
use crate::formats::query::{Answers, Document, Query};
use crate::text::java;

pub(crate) struct Search {
    text: String,
    steps: Vec<Step>,
    /// Whether a string keeps its quotes.
    is_raw: bool,
}

impl Search {
    pub fn new(path: &str, is_raw: bool) -> Result<Self> {
        Ok(Self { text: path.to_owned(), steps: syntax::parse(path)?, is_raw })
    }
}

/// The options of `query_json`, which describes them.
pub(crate) struct JsonQuery {
    pub searches: Vec<Search>,
    pub encoding: Option<&'static Encoding>,
    pub missing_as_null: bool,
    pub required: bool,
    pub skip_null_rows: bool,
    pub allow_empty: bool,
    pub java_style: bool,
}

impl Query for JsonQuery {
    fn run(&self, document: Document, rows: &mut Answers) -> Result<()> {
        let (text, _memory) =
            document.read(rows.budget, |file| file.open(self.encoding), Tree::size)?;
        let text = match (text.trim_ascii(), document) {
            ([], Document::File(_)) if self.allow_empty => return Ok(()),
            ([], Document::Text(_)) if self.allow_empty => return rows.end_row(),
            ([], Document::Text(_)) => b"{}",
            _ => &text[..],
        };
        let tree = Tree::new(text).map_err(|flaw| document.blame(text, flaw))?;
        let columns = self.matches(&tree).map_err(|error| document.in_line(1, error))?;
        let (len, mut buffer) = (columns.iter().map(Vec::len).max().unwrap_or(0), String::new());
        for row in 0..len.max(1) {
            let values = || columns.iter().map(|it| it.get(row).filter(|it| !is_null(&tree, it)));
            if self.skip_null_rows && len > 1 && values().all(|it| it.is_none()) {
                continue;
            }
            for (column, found) in values().enumerate() {
                if let Some(found) = found.filter(|_| rows.is_needed(column)) {
                    let text = self.text(&tree, *found, self.searches[column].is_raw, &mut buffer);
                    rows.set(column, &*text)?;
                }
            }
            rows.end_row()?;
        }
        Ok(())
    }
}

impl JsonQuery {
    fn matches(&self, tree: &Tree) -> Result<Vec<Vec<Match<'_>>>> {
        let (mut columns, mut first) = (Vec::new(), None);
        for Search { text, steps, .. } in &self.searches {
            let mut found = Vec::new();
            tree.find(steps, 0, self.missing_as_null, &mut found);
            if self.required && found.iter().all(|it| is_null(tree, it)) {
                return Err(Error::new(format!("`{text}` finds no value")).with_code("layout"));
            }
            if let len @ 1.. = found.len()
                && let (other, other_len) = *first.get_or_insert((text, len))
                && len != other_len
            {
                let what = format!("`{other}` has {other_len} matches, but `{text}` has {len}");
                return Err(Error::new(what)
                    .with_code("layout")
                    .help("take the outer values first, and the inner ones in a second step"));
            }
            columns.push(found);
        }
        Ok(columns)
    }

    fn text<'a>(
        &self,
        tree: &'a Tree,
        found: Match,
        is_raw: bool,
        buffer: &'a mut String,
    ) -> Cow<'a, str> {
        match found {
            Match::Node(node) if tree.sign(node) == b'"' && !is_raw => {
                tree.content(tree.token(node))
            }
            _ => {
                buffer.clear();
                self.write(tree, found, buffer);
                Cow::Borrowed(buffer)
            }
        }
    }

    /// Appends a value as compact JSON.
    fn write(&self, tree: &Tree, found: Match, to: &mut String) {
        let string = |text: &str, to: &mut String| match self.java_style {
            true => java::json_string(text, to),
            false => *to += &serde_json::Value::from(text).to_string(),
        };
        let mut list = |is_object, items: Vec<(Cow<str>, Match)>| {
            to.push(if is_object { '{' } else { '[' });
            for (index, (key, value)) in items.into_iter().enumerate() {
                to.extend((index > 0).then_some(','));
                if is_object {
                    string(&key, to);
                    to.push(':');
                }
                self.write(tree, value, to);
            }
            to.push(if is_object { '}' } else { ']' });
        };
        match found {
            Match::Members(object, names) => {
                let gap = self.missing_as_null.then_some(Match::Missing);
                let members = names.iter().filter_map(|name| {
                    Some((name.into(), tree.member(object, name).map(Match::Node).or(gap)?))
                });
                list(true, members.collect());
            }
            Match::Node(node) if let sign @ (b'{' | b'[') = tree.sign(node) => {
                let item = |it: usize| (tree.content(tree.nodes[it].key), Match::Node(it));
                list(sign == b'{', tree.children(node).map(item).collect());
            }
            Match::Node(node) if !is_null(tree, &found) => match tree.content(tree.token(node)) {
                text if tree.sign(node) == b'"' => string(&text, to),
                text if self.java_style => java::json_literal(&text, to),
                text => *to += &text,
            },
            _ => *to += "null",
        }
    }
}

fn is_null(tree: &Tree, found: &Match) -> bool {
    match found {
        Match::Missing => true,
        Match::Node(node) => tree.sign(*node) == b'n',
        Match::Members(..) => false,
    }
}
