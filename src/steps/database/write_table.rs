mod bind;

use schemars::JsonSchema;
use serde::Deserialize;

use super::builders::option_builders;
use super::conditions::ColumnIs;
use crate::database::{Action, Url};
use crate::step::Setting;
use crate::steps::join::Pairs;

/// Inserts, updates or deletes rows of a database table, and passes its own rows on.
///
/// Rows are written in bulk, with the result that one after another would have. They are committed
/// when the run has succeeded, or at each checkpoint. A row that does not fit the table exactly,
/// or that the database refuses, is rejected, and the others are still written.
///
/// ```
/// use samovar::steps::{Action, WriteTable};
///
/// let customers = WriteTable::new("sqlite:shop.db", "customers").action(Action::Upsert).key("id");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteTable {
    /// The database: `sqlite:FILE`, `postgres://USER:PASSWORD@HOST/NAME` or `mysql://…`.
    url: Url,
    /// The table, as `name` or `schema.name`.
    table: Option<String>,
    /// In place of `table`, the field that names it for each row.
    table_field: Option<String>,
    /// What is done with each row.
    #[serde(default)]
    action: Action,
    /// In place of `action`, a field that has `insert`, `update` or `delete`, or null to do nothing.
    action_field: Option<String>,

    /// The fields that find the rows to change: a list, or a map of `field: column`. A null key
    /// matches nothing. A table that is created has them as its primary key.
    #[serde(default)]
    keys: Pairs,
    /// Other conditions that the rows to change must meet. They take a statement for each row.
    #[serde(default, rename = "where")]
    conditions: Vec<ColumnIs>,
    /// The other fields to write: a list, or a map of `field: column`. By default, all.
    fields: Option<Pairs>,
    /// Fields that an upsert writes only to a new row.
    #[serde(default)]
    insert_only: Vec<String>,
    /// Empties the table first, in the same transaction.
    truncate: Option<Setting<bool>>,
    /// When `truncate` does that.
    #[serde(default)]
    truncate_when: TruncateWhen,
    /// Makes the table if there is none, with a column for each field.
    #[serde(default)]
    create: bool,
    /// A column that the database fills in on an insert. Its value is added to each row.
    generated: Option<String>,
    /// Like `generated`, for the table's automatic key or else its first column, as a field of this
    /// name.
    new_key: Option<String>,
    /// The name of a new field that says whether an update or a delete has matched any row.
    found: Option<String>,
    /// Rejects a row whose update or delete matches none.
    #[serde(default)]
    must_match: bool,
    /// Does not update a row that has the values already, so that no trigger fires for it.
    #[serde(default)]
    skip_unchanged: bool,
    /// Commits after so many rows, and when the step ends; with 0, only then. That includes what
    /// other steps have written to the database. With checkpoints, only those commit.
    commit_every: Option<Setting<u64>>,
    /// Takes values and names as Kettle does: a value that does not fit is rounded, and an empty
    /// string is sent as null.
    #[serde(default)]
    lenient: bool,
}

/// When a [`WriteTable`] empties its table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TruncateWhen {
    /// Before the run writes any row.
    #[default]
    Start,
    /// Just before the table gets its first row, or else at the end. Until then steps can read it.
    FirstRow,
    /// The same, but not at all if no row comes.
    AnyRow,
}

impl WriteTable {
    /// Inserts every field into the column of the same name.
    pub fn new(url: impl Into<String>, table: impl Into<String>) -> Self {
        Self { url: Url(url.into()), table: Some(table.into()), ..Self::default() }
    }

    /// The same, into the table that this field names.
    pub fn named_by(url: impl Into<String>, field: impl Into<String>) -> Self {
        Self { url: Url(url.into()), table_field: Some(field.into()), ..Self::default() }
    }

    option_builders!(
        lenient,
        commit_every,
        must_match = "Rejects a row whose update or delete matches none.",
        skip_unchanged = "Does not update a row that has the values already.",
        action_field: "Does with each row what this field says.",
        new_key: "Adds to each row the table's automatic key, as this field.",
        found: "Adds a field that says whether any row has matched."
    );

    /// Adds a condition that the rows to change must meet.
    #[must_use]
    pub fn condition(mut self, condition: ColumnIs) -> Self {
        self.conditions.push(condition);
        self
    }

    /// Empties the table at this point.
    #[must_use]
    pub fn truncate_when(self, truncate_when: TruncateWhen) -> Self {
        Self { truncate_when, ..self.truncate() }
    }

    /// Sets what is done with each row.
    #[must_use]
    pub fn action(self, action: Action) -> Self {
        Self { action, ..self }
    }

    /// Adds a key whose column has the same name.
    #[must_use]
    pub fn key(self, field: &str) -> Self {
        self.key_pair(field, field)
    }

    /// Adds a key whose column has another name.
    #[must_use]
    pub fn key_pair(mut self, field: &str, column: &str) -> Self {
        self.keys.push(field, column);
        self
    }

    /// Writes this field to this column, instead of all fields.
    #[must_use]
    pub fn column(mut self, field: &str, column: &str) -> Self {
        self.fields.get_or_insert_default().push(field, column);
        self
    }

    /// Has an upsert write this field only to a new row.
    #[must_use]
    pub fn insert_only(mut self, field: impl Into<String>) -> Self {
        self.insert_only.push(field.into());
        self
    }

    /// Empties the table first.
    #[must_use]
    pub fn truncate(self) -> Self {
        Self { truncate: Some(true.into()), ..self }
    }

    /// Makes the table if there is none.
    #[must_use]
    pub fn create(self) -> Self {
        Self { create: true, ..self }
    }

    /// Adds to each row the value that the database gives this column.
    #[must_use]
    pub fn generated(self, column: impl Into<String>) -> Self {
        Self { generated: Some(column.into()), ..self }
    }
}
