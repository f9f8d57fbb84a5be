use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Dimension;
use super::builders::option_builders;
use crate::database::Url;
use crate::error::Result;
use crate::step::{Binder, Bound, Setting, StepConfig};
use crate::steps::join::Pairs;

/// Adds the surrogate key of each row's combination of values, and adds those that are new to a
/// database table. That keeps a junk dimension.
///
/// ```
/// use samovar::steps::Combination;
///
/// let flags = Combination::new("sqlite:mart.db", "flags", "flags_key").key("status").key("kind");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Combination {
    /// The database, as in `read_table`.
    url: Url,
    /// The table, as `name` or `schema.name`.
    table: String,
    /// The integer column that numbers the table's rows, and the name of the added field. A new
    /// row gets the largest so far, plus one.
    surrogate: String,
    /// The fields that are combined: a list, or a map of `field: column`. Nulls are equal.
    keys: Pairs,
    /// Makes the table if there is none.
    #[serde(default)]
    create: bool,
    /// A database sequence that gives the keys of new rows.
    sequence: Option<String>,
    /// Says that the database counts the key up, so that in PostgreSQL its sequence is used.
    #[serde(default)]
    automatic: bool,
    /// The name of the added field, if it is not that of `surrogate`.
    field: Option<String>,
    /// Fields that are written only to a new row, such as the time.
    #[serde(default)]
    on_insert: Pairs,
    /// Commits after so many rows, and when the step ends; with 0, only then. That includes what
    /// other steps have written to the database. With checkpoints, only those commit.
    commit_every: Option<Setting<u64>>,
    /// Takes values and names as Kettle does: a value that does not fit is rounded, and an empty
    /// string is sent as null.
    #[serde(default)]
    lenient: bool,
}

impl Combination {
    /// Keeps this table, whose rows are numbered in the column `surrogate`.
    pub fn new(
        url: impl Into<String>,
        table: impl Into<String>,
        surrogate: impl Into<String>,
    ) -> Self {
        let (url, table, surrogate) = (Url(url.into()), table.into(), surrogate.into());
        Self { url, table, surrogate, ..Self::default() }
    }

    option_builders!(
        lenient,
        commit_every,
        automatic = "Says that the database counts the key up.",
        sequence: "Takes the keys of new rows from this sequence.",
        field: "Names the added field."
    );

    /// Writes a field to this column of new rows.
    #[must_use]
    pub fn on_insert(mut self, field: &str, column: &str) -> Self {
        self.on_insert.push(field, column);
        self
    }

    /// Adds a field to the combination.
    #[must_use]
    pub fn key(mut self, field: &str) -> Self {
        self.keys.push(field, field);
        self
    }

    /// Makes the table if there is none.
    #[must_use]
    pub fn create(self) -> Self {
        Self { create: true, ..self }
    }
}

#[async_trait]
impl StepConfig for Combination {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        binder.refuse_shards("two might add the same row")?;
        let Self {
            url,
            table,
            surrogate,
            keys,
            create,
            sequence,
            automatic,
            field,
            on_insert,
            commit_every,
            lenient,
        } = self.clone();
        let dimension = Dimension {
            url,
            table,
            surrogate,
            keys,
            create,
            sequence,
            automatic,
            field,
            on_insert,
            commit_every,
            lenient,
            ..Dimension::default()
        };
        dimension.bind(binder).await
    }
}
