use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::stage;
use crate::error::Result;
use crate::formats;
use crate::formats::xml::{Events, XmlEventPart};
use crate::step::{Binder, Bound, StepConfig};

/// Gives a row for each start tag, attribute, text and end tag of an XML document.
///
/// It reads files of any size. The input row goes to `errors`, or else fails the run, where its
/// document stops being well-formed; the events before that have then been given.
///
/// ```
/// use samovar::steps::{XmlEventPart, XmlEvents};
///
/// let texts = XmlEvents::of_files("file")
///     .part("path", XmlEventPart::Path)
///     .part("value", XmlEventPart::Value)
///     .trim();
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct XmlEvents {
    /// The field that has the text.
    field: Option<String>,
    /// In place of `field`, one that has the path of a file. For a folder, use `list_files` first.
    path_field: Option<String>,
    /// The fields to add, each with what it says of an event.
    parts: IndexMap<String, XmlEventPart>,
    /// Whether names keep their prefixes, and declarations of namespaces are events.
    namespaces: bool,
    /// Whether texts lose the white space around them. A blank one is then no event.
    trim: bool,
    /// That of the files, as in `read_xml`.
    encoding: Option<String>,
}

impl XmlEvents {
    /// Reads the text in a field.
    pub fn new(field: impl Into<String>) -> Self {
        Self { field: Some(field.into()), ..Self::default() }
    }

    /// Reads the files that a field names.
    pub fn of_files(path_field: impl Into<String>) -> Self {
        Self { path_field: Some(path_field.into()), ..Self::default() }
    }

    /// Adds a field that says something of each event.
    pub fn part(mut self, name: impl Into<String>, part: XmlEventPart) -> Self {
        self.parts.insert(name.into(), part);
        self
    }

    /// Keeps prefixes, and gives declarations of namespaces as events.
    pub fn namespaces(self) -> Self {
        Self { namespaces: true, ..self }
    }

    /// Takes the white space off texts, and leaves out blank ones.
    pub fn trim(self) -> Self {
        Self { trim: true, ..self }
    }

    /// Sets the encoding of the files.
    pub fn encoding(self, name: impl Into<String>) -> Self {
        Self { encoding: Some(name.into()), ..self }
    }
}

#[async_trait]
impl StepConfig for XmlEvents {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let encoding = binder.expand_some(self.encoding.as_deref())?;
        let events = Events {
            parts: self.parts.values().copied().collect(),
            namespaces: self.namespaces,
            trim: self.trim,
            encoding: encoding.as_deref().map(formats::encoding).transpose()?,
        };
        let columns = self.parts.iter().map(|(name, part)| Some(part.kind().field(name)));
        stage::bind(binder, [self.field.as_deref(), self.path_field.as_deref()], columns, events)
    }
}
