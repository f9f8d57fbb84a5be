use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::pairs::{Pairs, key_and_field_builders};
use super::{Join, JoinType};
use crate::error::Result;
use crate::step::{Binder, Bound, Ports, StepConfig};

/// Adds fields from the table row that has the same keys. Each input row gives exactly one row.
///
/// Without a match, or with a null key, the added fields are null. One whose name is taken gets
/// the suffix `_right`. The whole table is read first.
///
/// ```
/// use samovar::steps::Lookup;
///
/// let named = Lookup::new("customers").key("customer_id").field("segment");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    /// The step or port that gives the table.
    table: String,
    /// The fields that must be equal: a list, or a map of `input field: table field`.
    keys: Pairs,
    /// The table's fields to add: a list, or a map of `table field: new name`. By default, all but
    /// its keys.
    fields: Option<Pairs>,
    /// Which row counts when the table has a key more than once.
    #[serde(default)]
    duplicates: Duplicates,
    /// Let a null key match a null key.
    #[serde(default)]
    nulls_match: bool,
}

/// Which row a [`Lookup`] takes when its table has a key more than once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Duplicates {
    /// The first.
    #[default]
    First,
    /// The last.
    Last,
}

impl Lookup {
    /// Looks in the rows of this step or port.
    pub fn new(table: impl Into<String>) -> Self {
        Self {
            table: table.into(),
            keys: Pairs::default(),
            fields: None,
            duplicates: Duplicates::First,
            nulls_match: false,
        }
    }

    key_and_field_builders!();

    /// Sets which row counts when the table has a key more than once.
    #[must_use]
    pub fn duplicates(self, duplicates: Duplicates) -> Self {
        Self { duplicates, ..self }
    }

    /// Lets a null key match a null key.
    #[must_use]
    pub fn nulls_match(self) -> Self {
        Self { nulls_match: true, ..self }
    }
}

#[async_trait]
impl StepConfig for Lookup {
    fn ports(&self) -> Ports {
        Ports::default().input(&self.table)
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let join = Join {
            keys: self.keys.clone(),
            fields: self.fields.clone(),
            nulls_match: self.nulls_match,
            ..Join::new(&self.table)
        };
        join.kind(JoinType::Left).bind_with(Some(self.duplicates), binder)
    }
}
