//! One element or document in memory, checked for being well-formed.

use std::borrow::Cow;
use std::ops::Range;

use quick_xml::XmlVersion;
use quick_xml::escape::{self, EscapeError};
use quick_xml::events::BytesText;
use quick_xml::events::attributes::Attributes;

use super::markup::{self, DEEPEST, Markup};
use crate::error::Error;
use crate::formats::walked::Flaw;
use crate::row::format::quoted;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Document,
    Element,
    Attribute,
    Text,
}

pub(super) struct Node<'a> {
    pub kind: Kind,
    /// With its prefix.
    pub name: &'a str,
    /// Empty for an element.
    pub value: Cow<'a, str>,
    pub parent: usize,
    /// The position after its last descendant.
    pub end: usize,
    /// Where it is in the text; for an attribute, where its tag is.
    pub span: Range<usize>,
}

/// The nodes in the order of the text, from the element itself. Attributes count as children.
#[derive(Default)]
pub(super) struct Tree<'a> {
    pub nodes: Vec<Node<'a>>,
    /// The values that an XPath's variables have.
    pub variables: Vec<String>,
}

impl<'a> Tree<'a> {
    /// About the bytes that a part of a document takes in a tree. A pair of tags comes with an
    /// element, its text and its indentation.
    pub fn size(part: &[u8]) -> usize {
        let [tags, attributes] = [b'<', b'='].map(|it| memchr::memchr_iter(it, part).count());
        (tags * 3 / 2 + attributes) * size_of::<Node>()
    }

    /// Replaces the nodes with those of the element, or only the start tag, that `bytes` holds.
    pub fn read(&mut self, bytes: &'a [u8]) -> Result<(), Flaw> {
        self.nodes.clear();
        self.add_all(bytes).map(drop)
    }

    /// Its first node is the document itself.
    pub fn of_document(bytes: &'a [u8]) -> Result<Self, Flaw> {
        let (kind, value, span) = (Kind::Document, Cow::Borrowed(""), 0..bytes.len());
        let nodes = vec![Node { kind, name: "", value, parent: 0, end: 1, span }];
        let mut tree = Self { nodes, variables: Vec::new() };
        let depth = tree.add_all(bytes)?;
        tree.nodes[0].end = tree.nodes.len();
        if depth > 0 || tree.nodes.len() == 1 {
            return Err(Flaw(bytes.len(), malformed("it ends too early")));
        }
        let stray = tree.children(0).find(|(at, it)| *at > 1 || it.kind != Kind::Element);
        match stray.map(|(_, node)| node.span.start) {
            Some(at) => Err(Flaw(at, malformed("it has content outside the root element"))),
            None => Ok(tree),
        }
    }

    /// Returns how many elements are left open.
    fn add_all(&mut self, bytes: &'a [u8]) -> Result<usize, Flaw> {
        let is_document = !self.nodes.is_empty();
        let text =
            simdutf8::compat::from_utf8(bytes).map_err(|why| Flaw::not_utf8(why.valid_up_to()))?;
        let (mut at, mut open, mut depth) = (0, 0, 0);
        while at < bytes.len() {
            let flaw = |error| Flaw(at, error);
            if bytes[at] != b'<' {
                let (len, is_plain) = text_len(&bytes[at..]);
                let raw = &text[at..at + len];
                let value = if is_plain { raw.into() } else { unescaped(raw).map_err(flaw)? };
                if depth > 0 || !is_document || !markup::is_blank(raw.as_bytes()) {
                    self.add_text(value, open, at..at + len);
                }
                at += len;
                continue;
            }
            let (kind, end) = markup::markup(bytes, at).unwrap_or((Markup::Broken, at));
            match kind {
                Markup::Start if depth == DEEPEST => return Err(flaw(too_deep())),
                Markup::Start | Markup::Empty => {
                    let position = self.nodes.len();
                    self.add_element(&text[at..end], open, at..end).map_err(flaw)?;
                    if kind == Markup::Start {
                        (open, depth) = (position, depth + 1);
                    }
                }
                Markup::End => {
                    let len = self.nodes.len();
                    let element = &mut self.nodes[open];
                    check_end(&bytes[at..end], element.name.as_bytes()).map_err(flaw)?;
                    (element.end, element.span.end) = (len, end);
                    (open, depth) = (element.parent, depth.saturating_sub(1));
                }
                Markup::Cdata => {
                    let value = BytesText::from_escaped(&text[at + 9..end - 3]).xml10_content();
                    self.add_text(value, open, at..end);
                }
                Markup::Aside => {}
                Markup::Doctype if is_document && self.nodes.len() == 1 => {
                    super::walk::check_doctype(&bytes[at..end]).map_err(flaw)?;
                }

                Markup::Doctype | Markup::Broken => return Err(flaw(broken(&bytes[at..]))),
            }
            at = end;
        }
        Ok(depth)
    }

    fn add_element(
        &mut self,
        tag: &'a str,
        parent: usize,
        span: Range<usize>,
    ) -> Result<(), Error> {
        let (position, name) = (self.nodes.len(), &tag[1..][..markup::name(tag.as_bytes()).len()]);
        let (value, end) = (Cow::Borrowed(""), position + 1);
        self.nodes.push(Node { kind: Kind::Element, name, value, parent, end, span: span.clone() });
        let inner = &tag[1..tag.len() - 1];
        let inner = inner.strip_suffix('/').unwrap_or(inner);
        if inner.len() == name.len() {
            return Ok(());
        }
        // An attribute that is there twice is noticed by whatever reads it.
        for attribute in Attributes::new(inner, name.len()).with_checks(false) {
            let attribute = attribute.map_err(|_| {
                malformed(format!("an attribute in {} is not like name=\"value\"", quoted(tag)))
            })?;
            let value = match attribute.normalized_value(XmlVersion::Implicit1_0) {
                Ok(value) => value,
                Err(quick_xml::Error::Escape(why)) => return Err(bad_reference(why)),
                Err(why) => return Err(malformed(why)),
            };
            let (name, end) = (attribute.key.into_inner(), self.nodes.len() + 1);
            if name != "xmlns" && !name.starts_with("xmlns:") {
                let (kind, parent) = (Kind::Attribute, position);
                self.nodes.push(Node { kind, name, value, parent, end, span: span.clone() });
            }
        }
        self.nodes[position].end = self.nodes.len();
        Ok(())
    }

    fn add_text(&mut self, value: Cow<'a, str>, parent: usize, span: Range<usize>) {
        let end = self.nodes.len() + 1;
        match self.nodes.last_mut() {
            Some(last) if last.kind == Kind::Text && last.parent == parent => {
                last.value.to_mut().push_str(&value);
                last.span.end = span.end;
            }
            _ => self.nodes.push(Node { kind: Kind::Text, name: "", value, parent, end, span }),
        }
    }

    pub fn parent(&self, node: usize) -> Option<usize> {
        (node > 0).then(|| self.nodes[node].parent)
    }

    pub fn children(&self, parent: usize) -> impl Iterator<Item = (usize, &Node<'a>)> {
        let (mut next, end) = (parent + 1, self.nodes[parent].end);
        std::iter::from_fn(move || {
            let node = self.nodes[..end].get(next)?;
            Some((std::mem::replace(&mut next, node.end), node))
        })
    }

    /// Whether it has no element inside it.
    pub fn is_leaf(&self, node: usize) -> bool {
        self.children(node).all(|(_, child)| child.kind != Kind::Element)
    }

    /// All the text inside it.
    pub fn text(&self, position: usize) -> Cow<'_, str> {
        let node = &self.nodes[position];
        match &self.nodes[position + 1..node.end] {
            [] => Cow::Borrowed(&node.value),
            [only] if only.kind == Kind::Text => Cow::Borrowed(&only.value),
            inside => {
                inside.iter().filter(|it| it.kind == Kind::Text).map(|it| &*it.value).collect()
            }
        }
    }

    /// Its text, unless it is marked as null.
    pub fn value(&self, position: usize) -> Option<Cow<'_, str>> {
        let text = self.text(position);
        let says_nil = |(_, it): (usize, &Node)| {
            it.name.ends_with(":nil") && matches!(&*it.value, "true" | "1")
        };
        (!text.is_empty() || !self.children(position).any(says_nil)).then_some(text)
    }
}

impl<'a> Node<'a> {
    pub fn local_name(&self) -> &'a str {
        local_name(self.name)
    }
}

pub(super) fn local_name(name: &str) -> &str {
    name.split_once(':').map_or(name, |(_, local)| local)
}

/// The length of the text before the next tag, and whether it stands for itself.
#[inline]
fn text_len(bytes: &[u8]) -> (usize, bool) {
    match memchr::memchr3(b'<', b'&', b'\r', bytes) {
        Some(len) if bytes[len] == b'<' => (len, true),
        _ => (memchr::memchr(b'<', bytes).unwrap_or(bytes.len()), false),
    }
}

fn unescaped(raw: &str) -> Result<Cow<'_, str>, Error> {
    let text = BytesText::from_escaped(raw).xml10_content();
    Ok(escape::unescape(&text).map_err(bad_reference)?.into_owned().into())
}

pub(super) fn bad_reference(why: EscapeError) -> Error {
    match why {
        EscapeError::UnrecognizedEntity(_, name) => {
            let entity = quoted(&format!("&{name};"));
            Error::new(format!("the entity {entity} is not one of XML's own five"))
                .with_code("layout")
                .help("entities of a DTD are never expanded; write the text, or `&#233;` for é")
        }
        EscapeError::UnterminatedEntity(_) => {
            malformed("a `&` starts no reference").help("write it as `&amp;`")
        }
        why => malformed(why),
    }
}

#[inline]
pub(super) fn check_end(tag: &[u8], open: &[u8]) -> Result<(), Error> {
    if tag[2..tag.len() - 1].trim_ascii_end() == open {
        return Ok(());
    }
    let [tag, open] = [tag, open].map(String::from_utf8_lossy);
    Err(malformed(format!("{} comes while {} is open", quoted(&tag), quoted(&format!("<{open}>")))))
}

/// The error for a text that starts with [`Markup::Broken`].
pub(super) fn broken(text: &[u8]) -> Error {
    let start = String::from_utf8_lossy(&text[..text.len().min(30)]);
    malformed(format!("{} is not a tag", quoted(&start)))
        .help("close the tag and its quotes, or write a `<` in text as `&lt;`")
}

pub(super) fn too_deep() -> Error {
    Error::new(format!("elements are nested more than {DEEPEST} levels deep")).with_code("layout")
}

pub(super) fn malformed(why: impl std::fmt::Display) -> Error {
    Error::new(format!("the XML is not well-formed: {why}")).with_code("layout")
}
