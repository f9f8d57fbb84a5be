//! A YAML document as a tree in which every node knows its place.
//!
//! Scalars stay text. What they are is up to the option that reads them, so `007` and `no` are
//! never changed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use granit_parser::{Event, Marker, Parser, ScalarStyle, Span, StrInput};
use serde::{Deserialize, Serialize};

use super::LARGEST_FILE;
use crate::error::{Error, Location, Result};

const DEEPEST: usize = 64;
const TOO_DEEP: &str = "the file is nested more than 64 deep";
/// What a node counts for beside its text, when aliases are measured.
const NODE_SIZE: usize = 8;

/// Its place is not serialised.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Node {
    pub(super) content: Content,
    #[serde(skip, default = "nowhere")]
    pub(super) location: Location,
}

fn nowhere() -> Location {
    Location::new("", 0)
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Content {
    Text {
        text: Arc<str>,
        is_quoted: bool,
    },
    List(Arc<[Node]>),
    /// The keys are texts, and all differ.
    Map(Arc<[(Node, Node)]>),
}

impl Node {
    #[cfg(feature = "kettle")]
    pub(crate) fn from_json(value: &serde_json::Value, location: &Location) -> Self {
        use serde_json::Value;
        let node = |value: &Value| Self::from_json(value, location);
        let content = match value {
            Value::Null => Content::Text { text: "~".into(), is_quoted: false },
            Value::String(text) => Content::Text { text: text.as_str().into(), is_quoted: true },
            Value::Array(items) => Content::List(items.iter().map(node).collect()),
            Value::Object(entries) => Content::Map(
                entries.iter().map(|(key, it)| (node(&key.as_str().into()), node(it))).collect(),
            ),
            other => Content::Text { text: other.to_string().into(), is_quoted: false },
        };
        Self { content, location: location.clone() }
    }

    pub(super) fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Text { text, .. } => Some(text),
            _ => None,
        }
    }

    /// If it is a map.
    pub(crate) fn entries(&self) -> Option<&[(Self, Self)]> {
        match &self.content {
            Content::Map(entries) => Some(entries),
            _ => None,
        }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(&self.content, Content::Text { text, is_quoted: false }
            if ["", "~", "null", "Null", "NULL"].contains(&&**text))
    }

    /// Another node in the same place.
    pub(super) fn with(&self, content: Content) -> Self {
        Self { content, location: self.location.clone() }
    }

    pub(super) fn mistake(&self, message: impl std::fmt::Display) -> Error {
        Error::invalid(message).at(self.location.clone())
    }

    /// The place of the text that is `subject`, or else of the first that has it as a word.
    pub(crate) fn find(&self, subject: &str) -> Option<Location> {
        let is_in_word =
            |char: Option<char>| char.is_some_and(|it| it.is_alphanumeric() || it == '_');
        let as_word = |text: &str| {
            text.match_indices(subject).map(|(at, _)| at).find(|at| {
                !is_in_word(text[..*at].chars().next_back())
                    && !is_in_word(text[at + subject.len()..].chars().next())
            })
        };
        self.search(&|text| (text == subject).then_some(0)).or_else(|| self.search(&as_word))
    }

    fn search(&self, offset_in: &dyn Fn(&str) -> Option<usize>) -> Option<Location> {
        match &self.content {
            Content::Text { text, is_quoted } => {
                let before = text[..offset_in(text)?].chars().count() + usize::from(*is_quoted);
                let column = self.location.column.map(|column| column + before);
                Some(Location { column, ..self.location.clone() })
            }
            Content::List(items) => items.iter().find_map(|item| item.search(offset_in)),
            Content::Map(entries) => entries
                .iter()
                .find_map(|(key, value)| value.search(offset_in).or_else(|| key.search(offset_in))),
        }
    }
}

/// The one document of a file.
pub(super) fn parse(file: &str, text: &str) -> Result<Node> {
    if text.len() > LARGEST_FILE {
        return Err(Error::invalid(format!("{file} is larger than 16 MiB"))
            .help("keep data in files of its own"));
    }
    let (file, events) = (file.into(), Parser::new_from_str(text));
    let mut reader = Reader { file, text, events, anchors: HashMap::new(), size: 0, deepest: 0 };
    let mut documents = Vec::new();
    while let Some(node) = reader.node(0)? {
        documents.extend(Some(node).filter(|node| !node.is_null()));
        if let [_, second] = documents.as_slice() {
            return Err(second
                .mistake("a second document starts here")
                .help("give each transformation its own file"));
        }
    }
    documents.pop().ok_or_else(|| {
        Error::invalid(format!("{} is empty", reader.file)).help("list some `steps`")
    })
}

struct Reader<'a> {
    file: Arc<str>,
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    /// Each node with its size and its depth.
    anchors: HashMap<usize, (Node, usize, usize)>,
    /// The size of the nodes so far, if aliases were written out.
    size: usize,
    /// The greatest depth since the node being read began.
    deepest: usize,
}

impl<'a> Reader<'a> {
    /// The next node; `None` at the end of a list, a map or the file.
    fn node(&mut self, depth: usize) -> Result<Option<Node>> {
        let Some((event, span)) = self.next_event()? else { return Ok(None) };
        let location = self.location(&span.start);
        let refuse = |what: &str| Err(Error::invalid(what).at(location.clone()));
        if depth > DEEPEST {
            return refuse(TOO_DEEP);
        }
        if event.tag().is_some() {
            return refuse("tags (`!`) are not supported; put text that starts with `!` in quotes");
        }
        let (anchor, size_before) = (event.anchor_id(), self.size);
        let deepest_before = std::mem::replace(&mut self.deepest, depth);
        let content = match event {
            Event::Scalar { value, style, .. } => {
                self.size += value.len();
                Content::Text {
                    text: value.as_ref().into(),
                    is_quoted: !matches!(style, ScalarStyle::Plain { .. }),
                }
            }
            Event::SequenceStart { .. } => Content::List(self.children(depth)?.into()),
            Event::MappingStart { .. } => Content::Map(entries(&self.children(depth)?)?.into()),
            _ => match event.alias_id().and_then(|id| self.anchors.get(&id)) {
                Some((node, size, height)) if depth + height <= DEEPEST => {
                    self.size += size;
                    self.deepest += height;
                    node.content.clone()
                }
                _ => return refuse("the alias refers to itself, or is nested more than 64 deep"),
            },
        };
        self.size += NODE_SIZE;
        if self.size > 2 * LARGEST_FILE {
            return refuse("the file has too many values, counting what its aliases stand for");
        }
        let node = Node { content, location };
        if let Some(anchor) = anchor {
            self.anchors
                .insert(anchor, (node.clone(), self.size - size_before, self.deepest - depth));
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(Some(node))
    }

    fn children(&mut self, depth: usize) -> Result<Vec<Node>> {
        std::iter::from_fn(|| self.node(depth + 1).transpose()).collect()
    }

    /// The event that starts the next node.
    fn next_event(&mut self) -> Result<Option<(Event<'a>, Span)>> {
        while let Some(next) = self.events.next_event() {
            match next.map_err(|error| self.syntax_error(error.marker(), &error.info()))? {
                (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _) => break,
                (event, span) if event.is_node() => return Ok(Some((event, span))),
                _ => {}
            }
        }
        Ok(None)
    }

    fn location(&self, marker: &Marker) -> Location {
        let (line, column) = (marker.line() as u64, Some(marker.col() + 1));
        Location { file: Arc::clone(&self.file), line, column }
    }

    fn syntax_error(&self, marker: &Marker, why: &str) -> Error {
        let line = self.text.lines().nth(marker.line().saturating_sub(1)).unwrap_or_default();
        let before: String = line.chars().take(marker.col()).collect();
        if why.contains("recursion limit") {
            return Error::invalid(TOO_DEEP).at(self.location(marker));
        }
        let error =
            Error::invalid(format!("this is not valid YAML: {why}")).at(self.location(marker));
        // A key that runs on is noticed only on the next line.
        let mut recent = self.text.lines().skip(marker.line().saturating_sub(2)).take(2);
        match () {
            () if line.starts_with("```") => error.help("remove the lines of backticks, which are Markdown"),
            () if recent.any(|it| it.contains('\u{a0}')) => error.help("there is a no-break space on this line or the one above; type a plain space instead"),
            () if why.contains("trailing content") => error.help("a value that starts with a quote must end with it; put the whole value in the other kind of quotes"),
            () if before.ends_with('$') => error.help("inside `{ }` or `[ ]`, put a value that has `${…}` in quotes"),
            () if line.trim_start_matches(' ').starts_with('\t') => error.help("indent with spaces, not tabs"),
            () => error.help("check the indentation, and put a value in quotes if it has `: ` or starts with a symbol"),
        }
    }
}

fn entries(nodes: &[Node]) -> Result<Vec<(Node, Node)>> {
    let mut seen = HashSet::new();
    let entries = nodes.as_chunks().0.iter().map(|[key, value]| match key.text() {
        None => Err(key.mistake("a key must be a name")),
        Some("<<") => {
            Err(key.mistake("merge keys (`<<`) are not supported").help("write the options out"))
        }
        Some(name) if !seen.insert(name) => {
            Err(key.mistake(format!("`{name}` is given twice")).about(name))
        }
        // An empty value has no place of its own.
        Some(_) if value.is_null() => Ok((key.clone(), key.with(value.content.clone()))),
        Some(_) => Ok((key.clone(), value.clone())),
    });
    entries.collect()
}
