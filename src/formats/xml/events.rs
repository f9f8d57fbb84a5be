//! A document as a series of events, in constant memory.

use std::io::{BufRead, BufReader, Read};

use encoding_rs::Encoding;
use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};
use schemars::JsonSchema;
use serde::Deserialize;

use super::files::open_text;
use super::markup::DEEPEST;
use super::tree::{bad_reference, local_name, malformed, too_deep};
use super::walk::check_doctype;
use crate::error::{Error, Result};
use crate::formats::LONGEST_RECORD;
use crate::formats::query::{Answers, Document, Query};
use crate::row::{Type, Value};

/// What a field of [`XmlEvents`](crate::steps::XmlEvents) says of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum XmlEventPart {
    /// `START_DOCUMENT`, `START_ELEMENT`, `NAMESPACE`, `ATTRIBUTE`, `CHARACTERS`, `END_ELEMENT` or
    /// `END_DOCUMENT`.
    Type,
    /// The number that Java's StAX has for its type.
    Code,
    /// Its number in the document, from 1.
    Number,
    /// The line in which it starts.
    Line,
    /// The column in which it starts, from 1.
    Column,
    /// The number of its element, from 1; the document's is 0.
    Id,
    /// The number of that element's parent.
    ParentId,
    /// How deep its element is; the root's level is 1.
    Level,
    /// That of its element, such as `/orders/order`.
    Path,
    /// That of the element's parent.
    ParentPath,
    /// That of the element or the attribute, or the prefix of the namespace.
    Name,
    /// The text, the attribute's value, or the namespace.
    Value,
}

impl XmlEventPart {
    pub(crate) fn kind(self) -> Type {
        match self {
            Self::Type | Self::Path | Self::ParentPath | Self::Name | Self::Value => Type::String,
            _ => Type::Integer,
        }
    }
}

/// The options of `xml_events`, which describes them.
pub(crate) struct Events {
    pub parts: Vec<XmlEventPart>,
    pub namespaces: bool,
    pub trim: bool,
    pub encoding: Option<Option<&'static Encoding>>,
}

/// A type of event, with its code.
type Kind = (&'static str, i64);

const START_ELEMENT: Kind = ("START_ELEMENT", 1);
const END_ELEMENT: Kind = ("END_ELEMENT", 2);
const CHARACTERS: Kind = ("CHARACTERS", 4);
const START_DOCUMENT: Kind = ("START_DOCUMENT", 7);
const END_DOCUMENT: Kind = ("END_DOCUMENT", 8);
const ATTRIBUTE: Kind = ("ATTRIBUTE", 10);
const NAMESPACE: Kind = ("NAMESPACE", 13);

impl Query for Events {
    fn run(&self, document: Document, rows: &mut Answers) -> Result<()> {
        let text: Box<dyn Read> = match document {
            Document::Text(text) => Box::new(text),
            Document::File(source) => open_text(source, self.encoding)?.0,
        };
        let text = Placed { text: BufReader::new(text), line: 1, column: 1 };
        let (open, path) = (vec![(0, 0)], String::new());
        let mut walk =
            Walk { events: self, rows, open, path, elements: 0, count: 0, place: (1, 1) };
        walk.read(text).map_err(|error| document.in_line(walk.place.0 as u64, error))
    }
}

struct Walk<'a, 'b> {
    events: &'a Events,
    rows: &'a mut Answers<'b>,
    /// For the document and each element that is open, its number and the length of its path.
    open: Vec<(i64, usize)>,
    path: String,
    elements: i64,
    count: i64,
    /// The line and the column of the event.
    place: (i64, i64),
}

impl Walk<'_, '_> {
    fn read(&mut self, text: Placed<impl Read>) -> Result<()> {
        let mut reader = quick_xml::Reader::from_reader(text.take(0));
        reader.config_mut().expand_empty_elements = true;
        let (mut buffer, mut text) = (Vec::new(), String::new());
        self.put(START_DOCUMENT, None, None)?;
        loop {
            buffer.clear();
            let place = (reader.get_ref().get_ref().line, reader.get_ref().get_ref().column);
            if text.is_empty() {
                self.place = place;
            }
            reader.get_mut().set_limit(LONGEST_RECORD.saturating_sub(text.len()) as u64);
            let event = reader.read_event_into(&mut buffer);
            if reader.get_ref().limit() == 0 {
                return Err(Error::new("a text or a tag is longer than 64 MiB").with_code("layout"));
            }
            let event = event.map_err(malformed)?;
            if !matches!(event, Event::Text(_) | Event::CData(_) | Event::GeneralRef(_)) {
                self.put_text(&text)?;
                text.clear();
                self.place = place;
            }
            match event {
                Event::Text(part) => text += &part.xml10_content(),
                Event::CData(part) => text += &part.xml10_content(),
                Event::GeneralRef(name) => {
                    let reference = format!("&{};", &*name);
                    text += &quick_xml::escape::unescape(&reference).map_err(bad_reference)?;
                }
                Event::Start(tag) => self.start(&tag)?,
                Event::End(tag) => {
                    self.put(END_ELEMENT, Some(self.shown(tag.name().into_inner())), None)?;
                    self.open.pop();
                    self.path.truncate(self.open.last().map_or(0, |(_, len)| *len));
                }
                Event::DocType(doctype) => check_doctype(doctype.as_bytes())?,
                Event::Eof if self.open.len() > 1 || self.elements == 0 => {
                    return Err(malformed("it ends too early"));
                }
                Event::Eof => return self.put(END_DOCUMENT, None, None),
                _ => {}
            }
        }
    }

    fn shown<'n>(&self, name: &'n str) -> &'n str {
        if self.events.namespaces { name } else { local_name(name) }
    }

    fn start(&mut self, tag: &BytesStart) -> Result<()> {
        if self.open.len() > DEEPEST {
            return Err(too_deep());
        } else if self.open.len() == 1 && self.elements > 0 {
            return Err(malformed("it has a second root element"));
        }
        let name = self.shown(tag.name().into_inner());
        self.path.extend(["/", name]);
        self.elements += 1;
        self.open.push((self.elements, self.path.len()));
        self.put(START_ELEMENT, Some(name), None)?;
        for kind in [NAMESPACE, ATTRIBUTE].into_iter().skip(usize::from(!self.events.namespaces)) {
            for attribute in tag.attributes() {
                let attribute = attribute.map_err(malformed)?;
                let name = match attribute.key.into_inner() {
                    "xmlns" => (NAMESPACE, ""),
                    name if name.starts_with("xmlns:") => (NAMESPACE, local_name(name)),
                    name => (ATTRIBUTE, self.shown(name)),
                };
                if name.0 == kind {
                    let value = attribute.normalized_value(XmlVersion::Implicit1_0);
                    self.put(kind, Some(name.1), Some(&value.map_err(malformed)?))?;
                }
            }
        }
        Ok(())
    }

    fn put_text(&mut self, text: &str) -> Result<()> {
        let is_inside = self.open.len() > 1;
        match if self.events.trim || !is_inside { text.trim_ascii() } else { text } {
            "" => Ok(()),
            text if is_inside => self.put(CHARACTERS, None, Some(text)),
            _ => Err(malformed("it has text outside the root element")),
        }
    }

    fn put(&mut self, kind: Kind, name: Option<&str>, value: Option<&str>) -> Result<()> {
        self.count += 1;
        let level = self.open.len() - 1;
        let parent = level.checked_sub(1).map(|level| self.open[level]);
        let name = name.or_else(|| parent.map(|(_, len)| &self.path[len + 1..]));
        for (column, part) in self.events.parts.iter().enumerate() {
            let value: Value = match part {
                XmlEventPart::Type => kind.0.into(),
                XmlEventPart::Code => kind.1.into(),
                XmlEventPart::Number => self.count.into(),
                XmlEventPart::Line => self.place.0.into(),
                XmlEventPart::Column => self.place.1.into(),
                XmlEventPart::Id => self.open[level].0.into(),
                XmlEventPart::ParentId => parent.map(|(id, _)| id).into(),
                XmlEventPart::Level => (level as i64).into(),
                XmlEventPart::Path => self.path.as_str().into(),
                XmlEventPart::ParentPath => parent.map(|(_, len)| &self.path[..len]).into(),
                XmlEventPart::Name => name.into(),
                XmlEventPart::Value => value.into(),
            };
            self.rows.set(column, value)?;
        }
        self.rows.end_row()
    }
}

/// Text that knows the place of its next character.
struct Placed<R> {
    text: BufReader<R>,
    line: i64,
    column: i64,
}

impl<R: Read> BufRead for Placed<R> {
    fn fill_buf(&mut self) -> std::io::Result<&[u8]> {
        self.text.fill_buf()
    }

    fn consume(&mut self, len: usize) {
        for byte in &self.text.buffer()[..len] {
            match byte {
                b'\n' => (self.line, self.column) = (self.line + 1, 1),
                0x80..0xc0 => {}
                _ => self.column += 1,
            }
        }
        self.text.consume(len);
    }
}

impl<R: Read> Read for Placed<R> {
    fn read(&mut self, to: &mut [u8]) -> std::io::Result<usize> {
        self.fill_buf()?.read(to).inspect(|len| self.consume(*len))
    }
}
