mod bind;

use chrono::NaiveDateTime;
use schemars::JsonSchema;
use serde::Deserialize;

use super::builders::option_builders;
use crate::database::Url;
use crate::step::Setting;
use crate::steps::join::Pairs;

/// Keeps a slowly changing dimension up to date, and adds each row's surrogate key.
///
/// A member that is new gets a row. If a field under `history` has changed, the member's current
/// version is closed and a new one added (type 2). A field under `overwrite` is changed in all its
/// versions (type 1). A row from before the current version gets the key of the version of its
/// time, and is rejected if it differs from that.
///
/// ```
/// use samovar::steps::Dimension;
///
/// let customers = Dimension::new("sqlite:mart.db", "dim_customer", "customer_key")
///     .key("customer_id")
///     .history("country")
///     .overwrite("name");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dimension {
    /// The database, as in `read_table`.
    pub(super) url: Url,
    /// The table, as `name` or `schema.name`.
    pub(super) table: String,
    /// The integer column that numbers the table's rows, and the name of the added field. A new
    /// row gets the largest so far, plus one.
    pub(super) surrogate: String,
    /// The fields that identify a member: a list, or a map of `field: column`. Nulls are equal.
    pub(super) keys: Pairs,
    /// The fields whose changes make a new version.
    #[serde(default)]
    pub(super) history: Pairs,
    /// The fields of which only the latest value is kept.
    #[serde(default)]
    pub(super) overwrite: Pairs,
    /// The field with the date or time from which a row holds. By default, the run's start.
    pub(super) at: Option<String>,
    /// With `history`, the column for a version's start; `valid_from` by default.
    pub(super) valid_from: Option<String>,
    /// The column for its end, which is null while it is current; `valid_to` by default.
    pub(super) valid_to: Option<String>,
    /// A column that counts a member's versions from 1.
    pub(super) version: Option<String>,
    /// Makes the table if there is none.
    #[serde(default)]
    pub(super) create: bool,
    /// The fields that are changed only in the version that a row belongs to.
    #[serde(default)]
    pub(super) update: Pairs,
    /// When a member's first version starts, such as `1900-01-01T00:00:00`. By default, at `at`.
    #[schemars(with = "Option<String>")]
    pub(super) first_from: Option<NaiveDateTime>,
    /// When a current version ends, in place of null.
    #[schemars(with = "Option<String>")]
    pub(super) current_to: Option<NaiveDateTime>,
    /// A field with the start of each new version, in place of `at` and `first_from`.
    pub(super) starts: Option<String>,
    /// The key of a row that stands for unknown members. It is added if it is missing, with nulls.
    pub(super) unknown: Option<i64>,
    /// A database sequence that gives the keys of new rows.
    pub(super) sequence: Option<String>,
    /// Says that the database counts the key up, so that in PostgreSQL its sequence is used.
    #[serde(default)]
    pub(super) automatic: bool,
    /// The name of the added field, if it is not that of `surrogate`.
    pub(super) field: Option<String>,
    /// Fields that are written only to a new row, such as the time.
    #[serde(default)]
    pub(super) on_insert: Pairs,
    /// Fields that are written to a version when it is changed or closed.
    #[serde(default)]
    pub(super) on_update: Pairs,
    /// Fields that are written to a version when it is closed.
    #[serde(default)]
    pub(super) on_close: Pairs,
    /// Commits after so many rows, and when the step ends; with 0, only then. That includes what
    /// other steps have written to the database. With checkpoints, only those commit.
    pub(super) commit_every: Option<Setting<u64>>,
    /// Takes values and names as Kettle does: a value that does not fit is rounded, and an empty
    /// string is sent as null.
    #[serde(default)]
    pub(super) lenient: bool,
}

impl Dimension {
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
        field: "Names the added field.",
        starts: "Names the field with the start of each new version."
    );

    /// Adds a field that is changed only in the version that a row belongs to.
    #[must_use]
    pub fn update(mut self, field: &str) -> Self {
        self.update.push(field, field);
        self
    }

    /// Sets when a member's first version starts, and when a current one ends.
    #[must_use]
    pub fn range(self, first_from: NaiveDateTime, current_to: NaiveDateTime) -> Self {
        Self { first_from: Some(first_from), current_to: Some(current_to), ..self }
    }

    /// Adds a row with this key for unknown members, if it is missing.
    #[must_use]
    pub fn unknown(self, key: i64) -> Self {
        Self { unknown: Some(key), ..self }
    }

    /// Writes a field to this column of new versions.
    #[must_use]
    pub fn on_insert(mut self, field: &str, column: &str) -> Self {
        self.on_insert.push(field, column);
        self
    }

    /// Writes a field to this column of versions that are changed or closed.
    #[must_use]
    pub fn on_update(mut self, field: &str, column: &str) -> Self {
        self.on_update.push(field, column);
        self
    }

    /// Writes a field to this column of versions that are closed.
    #[must_use]
    pub fn on_close(mut self, field: &str, column: &str) -> Self {
        self.on_close.push(field, column);
        self
    }

    /// Adds a field that identifies a member.
    #[must_use]
    pub fn key(mut self, field: &str) -> Self {
        self.keys.push(field, field);
        self
    }

    /// Adds a field whose changes make a new version.
    #[must_use]
    pub fn history(mut self, field: &str) -> Self {
        self.history.push(field, field);
        self
    }

    /// Adds a field of which only the latest value is kept.
    #[must_use]
    pub fn overwrite(mut self, field: &str) -> Self {
        self.overwrite.push(field, field);
        self
    }

    /// Names the field with the time from which a row holds.
    #[must_use]
    pub fn at(self, field: impl Into<String>) -> Self {
        Self { at: Some(field.into()), ..self }
    }

    /// Names the columns for a version's start and end.
    #[must_use]
    pub fn validity(self, from: impl Into<String>, to: impl Into<String>) -> Self {
        Self { valid_from: Some(from.into()), valid_to: Some(to.into()), ..self }
    }

    /// Names a column that counts a member's versions.
    #[must_use]
    pub fn version(self, column: impl Into<String>) -> Self {
        Self { version: Some(column.into()), ..self }
    }

    /// Makes the table if there is none.
    #[must_use]
    pub fn create(self) -> Self {
        Self { create: true, ..self }
    }
}
