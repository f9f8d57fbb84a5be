use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::GroupBy;
use crate::error::{Error, Result};
use crate::step::{Binder, Bound, Sql, StepConfig};
use crate::steps::join::Pairs;
use crate::steps::strings;

/// Turns rows into fields: gives one row for each key, with a field for each label.
///
/// It is a `group_by` in which each field takes only the rows that have its label.
///
/// ```
/// use samovar::steps::Pivot;
///
/// let by_quarter = Pivot::new(["country"], "quarter", "sum(net)").label("Q1").label("Q2");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pivot {
    /// The fields whose values make an output row.
    #[serde(default)]
    keys: Vec<String>,
    /// The field that has each row's label.
    on: String,
    /// The labels that become fields: a list, or a map of `label: new field`. Rows with other
    /// labels count in none.
    labels: Pairs,
    /// One call of an aggregate function, such as `sum(net)` or `last_value(text)`.
    value: Sql,
    /// Group only consecutive rows, as `group_by` can.
    #[serde(default)]
    consecutive: bool,
}

impl Pivot {
    /// Groups by `keys`, and takes the labels from the field `on`. `value` is an aggregate.
    pub fn new(
        keys: impl IntoIterator<Item = impl Into<String>>,
        on: impl Into<String>,
        value: impl Into<Sql>,
    ) -> Self {
        let (keys, labels) = (strings(keys), Pairs::default());
        Self { keys, on: on.into(), labels, value: value.into(), consecutive: false }
    }

    /// Adds a field that is named after its label.
    #[must_use]
    pub fn label(self, label: &str) -> Self {
        self.label_as(label, label)
    }

    /// Adds a field for a label.
    #[must_use]
    pub fn label_as(mut self, label: &str, field: &str) -> Self {
        self.labels.push(label, field);
        self
    }

    /// Groups only consecutive rows.
    #[must_use]
    pub fn consecutive(self) -> Self {
        Self { consecutive: true, ..self }
    }
}

#[async_trait]
impl StepConfig for Pivot {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        if self.labels.0.is_empty() {
            return Err(Error::invalid("`labels` is empty").about("labels"));
        }
        if !self.value.takes_filter().map_err(|error| error.about("value"))? {
            return Err(Error::invalid(
                "`value` must be one call of an aggregate, and nothing more",
            )
            .about("value")
            .help("do the rest in a `compute` or a `filter` step"));
        }
        binder.field(&self.on)?;
        let (value, on) = (&self.value, self.on.replace('"', "\"\""));
        let groups =
            self.labels.0.iter().fold(GroupBy::new(&self.keys), |groups, (label, name)| {
                let label = label.replace('\'', "''");
                groups.aggregate(name, format!("{value} filter (where \"{on}\" = '{label}')"))
            });
        if self.consecutive { groups.consecutive() } else { groups }.bind(binder).await
    }
}
