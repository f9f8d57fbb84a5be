use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;

use super::opening::no_columns;
use super::settings::reader;
use super::text_encoding;
use crate::error::{Error, Result};
use crate::formats::json::{self, Json, Parser, Path, Paths};
use crate::formats::{Evidence, Sample};
use crate::step::{Binder, Bound, Ports, StepConfig};

reader! {
    /// Reads JSON: lines, an array, or the records inside a document. Their keys are the fields.
    ///
    /// A field without a declared type gets the one that holds every value in the first MiB
    /// unchanged. Strings stay strings unless they are dates or timestamps, and nested objects and
    /// arrays are JSON text. A missing key is null. A record goes to `errors`, or else fails the
    /// run, if it is not valid JSON, repeats a key, has a value that does not fit, or has a key that
    /// is not a field and that later steps would have written.
    ///
    /// ```
    /// use samovar::{Type, steps::ReadJson};
    ///
    /// let events = ReadJson::new("events/*.jsonl").field("at", Type::Timestamp).follow();
    /// let users = ReadJson::new("users.json").records("$.data[*]").path("city", "$.address.city");
    /// ```
    pub struct ReadJson: follows {
        /// A JSONPath to the records in each document, such as `$.data.items[*]`. By default they
        /// are the objects at the top, or the items of an array there.
        records: Option<String>,
        /// More fields, each with a JSONPath from the record, such as `$.address.city`.
        #[serde(default)]
        paths: IndexMap<String, String>,
        /// Such as `windows-1252`. By default UTF-8, or what a byte-order mark says.
        encoding: Option<String>,
    }
}

impl ReadJson {
    /// Says where the records are, such as `$.data.items[*]`.
    #[must_use]
    pub fn records(self, path: impl Into<String>) -> Self {
        Self { records: Some(path.into()), ..self }
    }

    /// Adds a field whose value is at a path in each record, such as `$.address.city`.
    #[must_use]
    pub fn path(mut self, name: impl Into<String>, path: impl Into<String>) -> Self {
        self.paths.insert(name.into(), path.into());
        self
    }

    /// Sets the encoding, such as `windows-1252`.
    #[must_use]
    pub fn encoding(self, name: impl Into<String>) -> Self {
        Self { encoding: Some(name.into()), ..self }
    }

    /// Blocks.
    fn observe(
        &self,
        path: &str,
        paths: &Paths,
        sample: &mut Sample<Json>,
    ) -> Result<Vec<Evidence>> {
        // A slow pipe need not be waited for if its first records hold nothing to infer.
        if sample.is_regular
            || self.fields.is_empty()
            || json::names(&self.fields, paths, sample)?.len() > self.fields.len()
        {
            sample.fill();
        }
        let mut columns = json::observe(&self.fields, paths, sample)?;
        if columns.is_empty() {
            let flaw = json::first_flaw(sample).or_else(|| sample.failure.take());
            return Err(flaw.unwrap_or_else(|| no_columns(path)));
        }
        // A run that starts before the first line is written must agree with one that resumes it.
        if sample.is_open_ended {
            columns.sort_by_key(|it| self.fields.get_index_of(&it.name).unwrap_or(usize::MAX));
        }
        Ok(columns)
    }
}

#[async_trait]
impl StepConfig for ReadJson {
    fn ports(&self) -> Ports {
        self.settings().ports()
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let records = binder.expand_some(self.records.as_deref())?;
        if self.follow && records.is_some() {
            let error = Error::invalid("only JSON lines can be followed").about("records");
            return Err(error.help("take the lines as they are, and add a `parse_json` step"));
        }
        let format = Json {
            records: records.as_deref().map(Path::new).transpose()?.map(Arc::new),
            encoding: text_encoding(binder, &self.encoding)?,
        };
        let paths = json::paths(&binder.expand_each(&self.paths)?)?;
        let (config, sampled) = (self.clone(), Arc::clone(&paths));
        let observe =
            move |path: &str, sample: &mut Sample<Json>| config.observe(path, &sampled, sample);
        let settings = self.settings().selecting(records.as_deref().unwrap_or("$"), &self.paths);
        let opened = settings.open(binder, format, observe).await?;
        let (plans, schema) = (Arc::clone(&opened.plans), Arc::clone(&opened.schema));
        let wants_every_key = binder.takes_any_field;
        let parser = move || Parser::new(&plans, &schema, &paths, wants_every_key);
        let mut bound = opened.bind_with_record(Some("json_line"), parser)?;
        bound.shape.extend(self.records.iter().map(|records| format!(" at {records}")));
        Ok(Bound { meets_new_fields: true, ..bound })
    }
}
