use std::sync::Arc;

use arrow::datatypes::Schema;
use async_trait::async_trait;
use chrono::Timelike;
use schemars::JsonSchema;
use serde::Deserialize;

use super::binding;
use super::versions::{Layout, Versions};
use super::working::Frame;
use crate::database::{Change, NewTable, Plan, Url};
use crate::error::{Error, Result, every};
use crate::row::{Type, Value, types};
use crate::step::{Binder, Bound, StepConfig};
use crate::steps::join::Pairs;

/// A name and a type.
type NewColumn = (String, Type);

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
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dimension {
    /// The database, as in `read_table`.
    url: Url,
    /// The table, as `name` or `schema.name`.
    table: String,
    /// The integer column that numbers the table's rows, and the name of the added field. A new
    /// row gets the largest so far, plus one.
    surrogate: String,
    /// The fields that identify a member: a list, or a map of `field: column`. Nulls are equal.
    keys: Pairs,
    /// The fields whose changes make a new version.
    #[serde(default)]
    history: Pairs,
    /// The fields of which only the latest value is kept.
    #[serde(default)]
    overwrite: Pairs,
    /// The field with the date or time from which a row holds. By default, the run's start.
    at: Option<String>,
    /// With `history`, the column for a version's start; `valid_from` by default.
    valid_from: Option<String>,
    /// The column for its end, which is null while it is current; `valid_to` by default.
    valid_to: Option<String>,
    /// A column that counts a member's versions from 1.
    version: Option<String>,
    /// Makes the table if there is none.
    #[serde(default)]
    create: bool,
}

impl Dimension {
    /// Keeps this table, whose rows are numbered in the column `surrogate`.
    pub fn new(
        url: impl Into<String>,
        table: impl Into<String>,
        surrogate: impl Into<String>,
    ) -> Self {
        let (keys, history, overwrite, at, valid_from, valid_to, version, create) =
            Default::default();
        let (url, table, surrogate) = (Url(url.into()), table.into(), surrogate.into());
        Self {
            url,
            table,
            surrogate,
            keys,
            history,
            overwrite,
            at,
            valid_from,
            valid_to,
            version,
            create,
        }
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

    fn check(&self) -> Result<()> {
        let dated = [
            ("at", &self.at),
            ("valid_from", &self.valid_from),
            ("valid_to", &self.valid_to),
            ("version", &self.version),
        ];
        let dated = dated
            .map(|(name, it)| (it.is_some() && self.history.0.is_empty(), name, "needs `history`"));
        binding::refuse(dated.into_iter().chain([(self.keys.0.is_empty(), "keys", "is empty")]))
    }

    /// The table's columns in the order of a [`Layout`], with the types that they would be made
    /// with, and the positions of the fields for the first of them.
    fn columns(&self, binder: &mut Binder) -> Result<(Vec<NewColumn>, Vec<usize>)> {
        let pairs =
            || [&self.keys, &self.history, &self.overwrite].into_iter().flat_map(|it| &it.0);
        let positions = every(pairs().map(|it| &it.0).chain(&self.at).map(|it| binder.field(it)))?;
        let kinds = every(positions.iter().map(|at| binding::kind(binder, *at)))?;
        let mut columns: Vec<_> =
            pairs().map(|it| it.1.clone()).zip(kinds.iter().copied()).collect();
        if !self.history.0.is_empty() {
            let time = kinds.get(columns.len()).copied().filter(|it| *it == Type::Date);
            for (name, default) in [(&self.valid_from, "valid_from"), (&self.valid_to, "valid_to")]
            {
                columns.push((
                    name.clone().unwrap_or(default.into()),
                    time.unwrap_or(Type::Timestamp),
                ));
            }
        }
        columns.extend(self.version.clone().map(|name| (name, Type::Integer)));
        columns.push((self.surrogate.clone(), Type::Integer));
        Ok((columns, positions))
    }

    fn new_table(&self, columns: &[(String, Type)]) -> NewTable {
        let mut columns = columns.to_vec();
        columns.rotate_right(1);
        // That also gives the index by which members are found.
        let mut unique: Vec<String> = self.keys.0.iter().map(|it| it.1.clone()).collect();
        unique.extend((!self.history.0.is_empty()).then(|| self.surrogate.clone()));
        NewTable { automatic_key: None, columns, primary_key: vec![self.surrogate.clone()], unique }
    }
}

#[async_trait]
impl StepConfig for Dimension {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        self.check()?;
        let (columns, positions) = self.columns(binder)?;
        let added = Type::Integer.field(&self.surrogate);
        let output = types::schema_of(binder.input().fields().iter().chain([&added]).cloned())?;
        let session = binding::session(binder, &self.url)?;
        let name = binding::name(binder, &self.table, &session)?;
        let new = self.create.then(|| self.new_table(&columns));
        let (table, create) = binding::writable(binder, &session, name, new).await?;
        let table = table.with(columns.iter().map(|(name, _)| name.as_str()))?;

        let [keys, history, overwrite] =
            [&self.keys, &self.history, &self.overwrite].map(|it| it.0.len());
        let layout = Layout::new(keys, history, overwrite, self.version.is_some());
        let kinds: Vec<Type> =
            table.columns.iter().zip(&columns).map(|(it, (_, kind))| it.carrier(*kind)).collect();
        for at in layout.overwrite.end..kinds.len() {
            let (is_right, wanted) = match layout.start {
                Some(start) if at <= start + 1 => {
                    let is_time = matches!(kinds[at], Type::Date | Type::Timestamp);
                    (
                        is_time && kinds[at] == kinds[start],
                        "dates or timestamps, like the other end",
                    )
                }
                _ => (
                    matches!(kinds[at], Type::Integer | Type::Decimal { scale: 0, .. }),
                    "integers",
                ),
            };
            if !is_right {
                let name = &table.columns[at].name;
                return Err(
                    Error::invalid(format!("the column `{name}` must hold {wanted}")).about(name)
                );
            }
        }
        let now = binder.surroundings.now.naive_utc();
        let now = match layout.start.map(|at| kinds[at]) {
            Some(Type::Date) => Value::from(now.date()),
            _ => now.with_nanosecond(0).into(),
        };
        let fields = table.columns.iter().zip(kinds).map(|(column, kind)| kind.field(&column.name));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));

        let changing = layout.changing().into_iter().map(|at| table.columns[at].name.as_str());
        let changes = vec![Change::insert(table.clone()), Change::update(table.with(changing)?, 1)];
        let plan = Arc::new(Plan { create, changes, ..Plan::default() });
        let sent = table.columns[..positions.len()].to_vec();
        let work = Versions {
            table,
            schema,
            layout,
            now,
            plan: Arc::clone(&plan),
            output: Arc::clone(&output),
        };
        Ok(Frame::new(session, output, work).sends(positions, sent).writes(plan).bind(binder))
    }
}

/// Adds the surrogate key of each row's combination of values, and adds those that are new to a
/// database table. That keeps a junk dimension.
///
/// ```
/// use samovar::steps::Combination;
///
/// let flags = Combination::new("sqlite:mart.db", "flags", "flags_key").key("status").key("kind");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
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
}

impl Combination {
    /// Keeps this table, whose rows are numbered in the column `surrogate`.
    pub fn new(
        url: impl Into<String>,
        table: impl Into<String>,
        surrogate: impl Into<String>,
    ) -> Self {
        let (url, table, surrogate) = (Url(url.into()), table.into(), surrogate.into());
        Self { url, table, surrogate, keys: Pairs::default(), create: false }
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
        let Self { url, table, surrogate, keys, create } = self.clone();
        Dimension { keys, create, ..Dimension::new(url.0, table, surrogate) }.bind(binder).await
    }
}
