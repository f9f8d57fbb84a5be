//! Lazy conversion, by which a text writer copies a value as a reader has found it.
//!
//! Where a writer may do so, the reader keeps the text in a field of its own, which travels beside
//! the value as far as that writer. Any other step has it dropped from its input.

use std::collections::HashSet;

use serde_json::json;

use super::document::Element;
use super::field::{Field, Format};
use super::hops::{Graph, Vertex};
use super::lowering::Lowering;
use crate::error::Result;

/// What the name of a field that has the text of another starts with.
const TEXT: &str = "#text of ";
const WRITERS: [&str; 2] = ["TextFileOutput", "TextFileOutputLegacy"];
/// The types that pass a value on as it is, or else say that it is no longer lazy.
const CARRIERS: [&str; 13] = [
    "Calculator",
    "Constant",
    "DBJoin",
    "DBLookup",
    "Dummy",
    "FilterRows",
    "GetVariable",
    "SelectValues",
    "Sequence",
    "SortRows",
    "StreamLookup",
    "SwitchCase",
    "SystemInfo",
];

/// The fields of a stream whose text a writer may copy.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Copied {
    /// In lower case.
    names: HashSet<String>,
    has_all: bool,
    /// Whether it has all those without a length and a precision.
    has_unsized: bool,
}

impl Copied {
    /// For each step, those of its input. A step that is not `lowered` has none.
    pub fn of_inputs(graph: &Graph, lowered: &[usize]) -> Vec<Self> {
        let mut all = vec![Self::default(); graph.steps.len()];
        for &at in lowered.iter().rev() {
            let vertex @ Vertex { element, feeders, .. } = &graph.steps[at];
            let kind = element.text("type");
            // The fields of several inputs must agree.
            if feeders.len() > 1 + usize::from(kind == "StreamLookup") {
                continue;
            }
            if WRITERS.contains(&kind) {
                all[at] = Self::of_writer(element);
            } else if CARRIERS.contains(&kind) {
                all[at] = Self::of_output(vertex, &all).before_renames(element);
            }
        }
        all
    }

    pub fn of_output(step: &Vertex, of_inputs: &[Self]) -> Self {
        step.readers.iter().map(|at| &of_inputs[*at]).fold(Self::default(), |mut all, it| {
            all.names.extend(it.names.iter().cloned());
            all.has_all |= it.has_all;
            all.has_unsized |= it.has_unsized;
            all
        })
    }

    fn of_writer(step: &Element) -> Self {
        let (fields, is_fast) =
            (step.all("fields/field"), step.flag("file/fast_dump") == Some(true));
        let has_size = |field: &Element| {
            ["length", "precision"].iter().any(|it| field.text(it).trim().parse::<u32>().is_ok())
        };
        let copied = fields.iter().filter(|it| is_fast || !has_size(it));
        Self {
            names: copied.map(|it| it.text("name").to_lowercase()).collect(),
            has_all: fields.is_empty() && is_fast,
            has_unsized: fields.is_empty(),
        }
    }

    fn before_renames(mut self, step: &Element) -> Self {
        for field in step.all("fields/field") {
            if self.names.contains(&field.text("rename").to_lowercase()) {
                self.names.insert(field.text("name").to_lowercase());
            }
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn has(&self, name: &str, format: &Format) -> bool {
        self.has_all
            || self.has_unsized && format.length.or(format.precision).is_none()
            || self.names.contains(&name.to_lowercase())
    }
}

pub(super) fn is_text(field: &Field) -> bool {
    field.name.starts_with(TEXT)
}

impl Lowering<'_> {
    /// Keeps the text that a field has now.
    pub async fn keep_text(&mut self, field: &Field) -> Result<()> {
        let text = field.value.clone().with_format(&Format::default());
        self.set(&format!("{TEXT}{}", field.name), text).await.map(drop)
    }

    /// The text that a field was read from, if that has been kept.
    pub fn text_of(&self, field: &Field) -> Option<Field> {
        field.format.read_lazily_as.as_ref()?;
        let at = self.fields().position(&format!("{TEXT}{}", field.name))?;
        Some(self.fields().list[at].clone())
    }

    /// Fields with their new names, and the texts of just those.
    pub(super) fn with_texts(&self, mut fields: Vec<(Field, String)>) -> Vec<(Field, String)> {
        if self.fields().list.iter().any(is_text) {
            fields.retain(|(field, _)| !is_text(field));
            let mut names = HashSet::new();
            let firsts = fields.iter().filter(|(_, name)| names.insert(name.to_lowercase()));
            let texts =
                firsts.filter_map(|(it, name)| Some((self.text_of(it)?, format!("{TEXT}{name}"))));
            let texts = Vec::from_iter(texts);
            fields.extend(texts);
        }
        fields
    }

    /// Drops them from the current stream.
    pub async fn drop_texts(&mut self) -> Result<()> {
        let texts = self.fields().list.iter().filter(|it| is_text(it));
        match Vec::from_iter(texts.map(|it| it.name.clone())) {
            names if names.is_empty() => Ok(()),
            names => self.add("select", json!({ "drop": names })).await,
        }
    }

    /// Drops them from the inputs that come from the steps that `is_it` picks.
    pub(super) async fn drop_texts_from(&mut self, is_it: impl Fn(&str) -> bool) -> Result<()> {
        for at in 0..self.inputs.len() {
            let (from, stream) = &self.inputs[at];
            if is_it(from) && stream.fields.list.iter().any(is_text) {
                self.current = stream.clone();
                self.drop_texts().await?;
                self.inputs[at].1 = std::mem::take(&mut self.current);
            }
        }
        Ok(())
    }
}
