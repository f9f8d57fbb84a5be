//! Finds and changes elements in the XML of a workbook, leaving the rest of its text as it is.

use std::ops::Range;

use quick_xml::XmlVersion;
use quick_xml::escape::escape;
use quick_xml::events::Event;
use quick_xml::events::attributes::Attributes;

use crate::error::Result;
use crate::formats::excel::book::damaged;

/// Its ranges are of the text that it was found in.
#[derive(Clone)]
pub(super) struct Element {
    pub whole: Range<usize>,
    /// Empty, and at its end, if it has no end tag.
    pub inner: Range<usize>,
}

/// Those with this name, but not inside each other.
pub(super) fn elements(xml: &str, name: &str) -> Result<Vec<Element>> {
    let (mut reader, mut found) = (quick_xml::Reader::from_str(xml), Vec::new());
    loop {
        let start = reader.buffer_position() as usize;
        let event = reader.read_event().map_err(damaged)?;
        let after = reader.buffer_position() as usize;
        match event {
            Event::Start(tag) if tag.name().into_inner() == name => {
                let inner_end = reader.read_to_end(tag.name()).map_err(damaged)?.end as usize;
                let whole = start..reader.buffer_position() as usize;
                found.push(Element { whole, inner: after..inner_end });
            }
            Event::Empty(tag) if tag.name().into_inner() == name => {
                found.push(Element { whole: start..after, inner: after..after });
            }
            Event::Eof => return Ok(found),
            _ => {}
        }
    }
}

pub(super) fn first(xml: &str, name: &str) -> Result<Option<Element>> {
    Ok(elements(xml, name)?.into_iter().next())
}

pub(super) fn only(xml: &str, name: &str) -> Result<Element> {
    first(xml, name)?.ok_or_else(|| damaged(format_args!("it lacks <{name}>")))
}

impl Element {
    /// Its name and attributes.
    pub fn tag<'a>(&self, xml: &'a str) -> &'a str {
        xml[self.whole.start + 1..self.inner.start - 1].trim_end_matches('/')
    }

    pub fn content<'a>(&self, xml: &'a str) -> &'a str {
        &xml[self.inner.clone()]
    }

    /// `name` may leave out a prefix.
    pub fn get(&self, xml: &str, name: &str) -> Option<String> {
        let is_it = |key: &str| key.rsplit(':').next() == Some(name);
        let found = attributes(self.tag(xml)).flatten().find(|it| is_it(it.key.into_inner()))?;
        Some(found.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned())
    }

    pub fn number(&self, xml: &str, name: &str) -> Option<u32> {
        self.get(xml, name)?.parse().ok()
    }

    /// Its text with other values for some attributes, and with `more` after its content.
    pub fn changed(&self, xml: &str, values: &[(&str, &str)], more: &str) -> String {
        let (tag, content) = (self.tag(xml), self.content(xml));
        format!("<{}>{content}{more}</{}>", with_values(tag, values), name_of(tag))
    }

    /// Replaces it with what [`changed`](Self::changed) gives.
    pub fn change(&self, xml: &mut String, values: &[(&str, &str)], more: &str) {
        xml.replace_range(self.whole.clone(), &self.changed(xml, values, more));
    }
}

/// An empty value takes an attribute away.
pub(super) fn with_values(tag: &str, values: &[(&str, &str)]) -> String {
    let mut changed = name_of(tag).to_owned();
    for attribute in attributes(tag).flatten() {
        let key = attribute.key.into_inner();
        if values.iter().all(|(name, _)| *name != key) {
            changed += &format!(" {key}=\"{}\"", attribute.value.replace('"', "&quot;"));
        }
    }
    let values = values.iter().filter(|(_, value)| !value.is_empty());
    changed.extend(values.map(|(name, value)| format!(" {name}=\"{}\"", escape(*value))));
    changed
}

fn name_of(tag: &str) -> &str {
    tag.split_ascii_whitespace().next().unwrap_or_default()
}

fn attributes(tag: &str) -> Attributes<'_> {
    Attributes::new(tag, name_of(tag).len())
}
