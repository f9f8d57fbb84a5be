use std::sync::Arc;

use async_trait::async_trait;

use super::opening::no_columns;
use super::settings::reader;
use crate::error::Result;
use crate::formats::json::{self, JsonLines, Parser};
use crate::formats::{Evidence, Sample};
use crate::step::{Binder, Bound, Ports, StepConfig};

reader! {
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
    pub struct ReadJson: follows {}
}

impl ReadJson {
    /// Blocks.
    fn observe(&self, path: &str, sample: &mut Sample<JsonLines>) -> Result<Vec<Evidence>> {
        // A slow pipe need not be waited for if its first lines hold nothing to infer.
        if sample.is_regular
            || self.fields.is_empty()
            || json::observe(&self.fields, sample)?.iter().any(|it| it.declared.is_none())
        {
            sample.fill();
        }
        let mut columns = json::observe(&self.fields, sample)?;
        if columns.is_empty() {
            return Err(json::first_flaw(sample).unwrap_or_else(|| no_columns(path)));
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
        let config = self.clone();
        let observe =
            move |path: &str, sample: &mut Sample<JsonLines>| config.observe(path, sample);
        let opened = self.settings().open(binder, JsonLines, observe).await?;
        let (plans, schema) = (Arc::clone(&opened.plans), Arc::clone(&opened.schema));
        let wants_every_key = binder.takes_any_field;
        let parser = move || Parser::new(&plans, &schema, wants_every_key);
        Ok(Bound { meets_new_fields: true, ..opened.bind_with_record(Some("json_line"), parser)? })
    }
}
