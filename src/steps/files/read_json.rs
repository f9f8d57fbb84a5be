use std::sync::Arc;

use arrow::datatypes::FieldRef;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::opening::{Opening, no_columns, put_parsed};
use crate::error::Result;
use crate::formats::Sample;
use crate::formats::json::{self, FileChunk, JsonLines, Parser};
use crate::row::{Type, types};
use crate::step::{Binder, Bound, Flow, Input, Output, Ports, Setting, Step, StepConfig};
use crate::steps::TimeSpan;

/// Reads JSON lines: one object a line, whose keys are the fields.
///
/// A field without a declared type gets the one that holds every value in the first MiB
/// unchanged. Strings stay strings unless they are ISO dates or timestamps, and nested objects and
/// arrays are JSON text. A missing key is null. A line goes to `errors`, or else fails the run, if
/// it is not valid JSON, repeats a key, has a value that does not fit, or has a key that is not a
/// field and that later steps would have written.
///
/// ```
/// use samovar::{Type, steps::ReadJson};
///
/// let events = ReadJson::new("events/*.jsonl").field("at", Type::Timestamp).follow();
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadJson {
    /// A file, a folder, a pattern such as `events-*.jsonl`, or `-` for standard input. Files are
    /// read in the order of their names.
    path: String,
    /// The types of some or all keys, also of those that the first lines lack.
    #[serde(default)]
    fields: IndexMap<String, Type>,
    /// Whether to go on reading as files grow and new ones appear, until the run is stopped.
    #[serde(default)]
    follow: bool,
    /// How long `follow` waits before it looks again. By default, `250ms`.
    poll_every: Option<Setting<TimeSpan>>,
}

impl ReadJson {
    /// Reads a file, a folder, the files that match a pattern, or standard input for `-`.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), fields: IndexMap::new(), follow: false, poll_every: None }
    }

    /// Declares a key and its type.
    #[must_use]
    pub fn field(mut self, name: impl Into<String>, kind: Type) -> Self {
        self.fields.insert(name.into(), kind);
        self
    }

    /// Goes on reading as files grow and new ones appear, until the run is stopped.
    #[must_use]
    pub fn follow(self) -> Self {
        Self { follow: true, ..self }
    }

    /// Sets how long [`follow`](Self::follow) waits before it looks again.
    #[must_use]
    pub fn poll_every(self, wait: impl Into<Setting<TimeSpan>>) -> Self {
        Self { poll_every: Some(wait.into()), ..self }
    }

    /// Each field, and whether its type is declared. Blocks.
    fn infer(&self, path: &str, sample: &mut Sample<JsonLines>) -> Result<Vec<(FieldRef, bool)>> {
        let is_declared = |field: &FieldRef| self.fields.contains_key(field.name());
        // A slow pipe need not be waited for if its first lines hold nothing to infer.
        if sample.is_regular
            || self.fields.is_empty()
            || !json::infer(&self.fields, sample)?.iter().all(is_declared)
        {
            sample.fill();
        }
        let mut fields = json::infer(&self.fields, sample)?;
        if fields.is_empty() {
            return Err(json::first_flaw(sample).unwrap_or_else(|| no_columns(path)));
        }
        // A run that starts before the first line is written must agree with one that resumes it.
        if self.follow {
            fields.sort_by_key(|it| self.fields.get_index_of(it.name()).unwrap_or(usize::MAX));
        }
        Ok(fields.iter().map(|field| (Arc::clone(field), is_declared(field))).collect())
    }
}

#[async_trait]
impl StepConfig for ReadJson {
    fn ports(&self) -> Ports {
        Ports::source()
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let config = self.clone();
        let opening = Opening::new(binder, &self.path, self.follow, self.poll_every.as_ref())?;
        let (bound, plans) =
            opening.bind(binder, JsonLines, move |path, sample| config.infer(path, sample)).await?;
        let mut line = "json_line".to_owned();
        while plans.iter().any(|plan| plan.name == line) {
            line.push('_');
        }
        let names = plans.iter().map(|plan| &plan.name).chain([&line]);
        let texts = types::schema_of(names.map(|name| Type::String.field(name)))?;
        let (schema, wants_every_key) = (Arc::clone(&bound.schema), binder.takes_any_field);
        let stage = move || ParseStage {
            parser: Parser::new(&plans, &schema, wants_every_key),
            rest: None,
        };
        Ok(Bound { meets_new_fields: true, ..bound }.concurrent_stage(stage).rejects(texts))
    }
}

struct ParseStage {
    parser: Parser,
    /// The lines of a chunk that did not fit one batch.
    rest: Option<FileChunk>,
}

impl Step for ParseStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(mut chunk) = self.rest.take().or_else(|| input.get_item()) {
            put_parsed(output, |reject| self.parser.parse(&mut chunk, reject))?;
            self.rest = (chunk.size() > 0).then_some(chunk);
        }
        Ok(if self.rest.is_some() { Flow::Continue } else { Flow::NeedInput })
    }
}
