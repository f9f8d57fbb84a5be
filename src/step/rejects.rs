//! The error hop: what a rejected row carries, and how many may be rejected.

use arrow::datatypes::{Schema, SchemaRef};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::row::{Type, Value, types};

/// Limits and field names for a step's `errors` port. Each copy of the step counts for itself.
///
/// ```
/// use samovar::steps::ReadCsv;
/// use samovar::{ErrorHop, Transformation};
///
/// let transformation = Transformation::new("load")
///     .step("orders", ReadCsv::new("orders.csv"))
///     .errors(ErrorHop::default().max_percent(5.0, 1000));
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(description = "Limits and field names for the step's `errors` port.")]
pub struct ErrorHop {
    /// Fail the run when more rows than this are rejected.
    max: Option<u64>,
    /// Fail the run when more than this percentage of the rows so far are rejected.
    max_percent: Option<f64>,
    /// Apply `max_percent` only once this many rows have been read.
    min_rows: u64,
    /// The name of the field that counts a row's errors; null leaves it out.
    count: Option<String>,
    /// The name of the field that describes them; null leaves it out.
    description: Option<String>,
    /// The name of the field that lists the fields at fault; null leaves it out.
    fields: Option<String>,
    /// The name of the field that lists the errors' codes; null leaves it out.
    codes: Option<String>,
}

impl Default for ErrorHop {
    fn default() -> Self {
        Self {
            max: None,
            max_percent: None,
            min_rows: 0,
            count: Some("error_count".into()),
            description: Some("error_description".into()),
            fields: Some("error_fields".into()),
            codes: Some("error_codes".into()),
        }
    }
}

impl ErrorHop {
    /// Fails the run when more than `rows` rows are rejected.
    #[must_use]
    pub fn max(self, rows: u64) -> Self {
        Self { max: Some(rows), ..self }
    }

    /// Fails the run when more than `percent` of the rows so far are rejected, once `min_rows`
    /// have been read. It is checked after each batch.
    #[must_use]
    pub fn max_percent(self, percent: f64, min_rows: u64) -> Self {
        Self { max_percent: Some(percent), min_rows, ..self }
    }

    /// Renames the count, description, fields and codes of a rejected row; `None` leaves one out.
    #[must_use]
    pub fn named(self, names: [Option<&str>; 4]) -> Self {
        let [count, description, fields, codes] = names.map(|name| name.map(str::to_owned));
        Self { count, description, fields, codes, ..self }
    }

    pub(crate) fn has_limit(&self) -> bool {
        self.max.is_some() || self.max_percent.is_some()
    }

    pub(crate) fn without_limits(self) -> Self {
        Self { max: None, max_percent: None, ..self }
    }

    /// The fields of the rejected rows, then the error fields.
    pub(crate) fn schema(&self, rejected: &Schema) -> Result<SchemaRef> {
        if self.max_percent.is_some_and(|percent| !(0.0..=100.0).contains(&percent)) {
            return Err(Error::invalid("`max_percent` must be from 0 to 100").about("max_percent"));
        }
        let kinds = [Type::Integer, Type::String, Type::String, Type::String];
        let added = self
            .names()
            .into_iter()
            .zip(kinds)
            .filter_map(|(name, kind)| Some(kind.field(name.as_ref()?)));
        types::schema_of(rejected.fields().iter().cloned().chain(added))
            .map_err(|error| error.help("give the error fields other names under `errors`"))
    }

    /// An error's count, description, fields and codes.
    pub(super) fn details<'a>(error: &Error) -> [Value<'a>; 4] {
        let list = |separator, part: fn(&Error) -> Option<String>| {
            let parts: Vec<String> = error.problems().filter_map(part).collect();
            Value::from((!parts.is_empty()).then(|| parts.join(separator)))
        };
        [
            Value::Integer(error.problems().count() as i64),
            list("; ", |it| {
                Some(
                    it.location()
                        .map_or(it.message().into(), |at| format!("{at}: {}", it.message())),
                )
            }),
            list(", ", |it| it.field().map(str::to_owned)),
            list(", ", |it| Some(it.code().unwrap_or("rejected").to_owned())),
        ]
    }

    /// Those of the [`details`](Self::details) that have fields.
    pub(super) fn values<'a>(
        &self,
        details: [Value<'a>; 4],
    ) -> impl Iterator<Item = Value<'a>> + use<'a> {
        let is_named = self.names().map(Option::is_some);
        details.into_iter().zip(is_named).filter_map(|(value, is_named)| is_named.then_some(value))
    }

    pub(crate) fn check_limits(&self, rejected: u64, read: u64) -> Result<()> {
        let limit = match (self.max, self.max_percent) {
            (Some(max), _) if rejected > max => format!("`max` is {max}"),
            (_, Some(percent))
                if read >= self.min_rows && rejected as f64 * 100.0 > percent * read as f64 =>
            {
                format!("`max_percent` is {percent}")
            }
            _ => return Ok(()),
        };
        Err(Error::new(format!("{rejected} of {read} rows were rejected, and {limit}"))
            .help("preview the step's `errors` port to see why"))
    }

    fn names(&self) -> [&Option<String>; 4] {
        [&self.count, &self.description, &self.fields, &self.codes]
    }
}
