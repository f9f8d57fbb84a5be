use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::binding;
use super::work::{Done, Piece, Work};
use super::working::Frame;
use crate::database::{
    Action, Change, Counts, Fitted, NewTable, Plan, Statement, Table, TableChange, Turn, Url, fetch,
};
use crate::error::{Error, Result, every};
use crate::row::{Type, batch, types};
use crate::step::{Binder, Bound, Reads, Setting, StepConfig};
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
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteTable {
    /// The database: `sqlite:FILE`, `postgres://USER:PASSWORD@HOST/NAME` or `mysql://…`.
    url: Url,
    /// The table, as `name` or `schema.name`.
    table: String,
    /// What is done with each row.
    #[serde(default)]
    action: Action,
    /// The fields that find the rows to change: a list, or a map of `field: column`. A null key
    /// matches nothing. A table that is created has them as its primary key.
    #[serde(default)]
    keys: Pairs,
    /// The other fields to write: a list, or a map of `field: column`. By default, all.
    fields: Option<Pairs>,
    /// Fields that an upsert writes only to a new row.
    #[serde(default)]
    insert_only: Vec<String>,
    /// Empties the table first, in the same transaction.
    truncate: Option<Setting<bool>>,
    /// Makes the table if there is none, with a column for each field.
    #[serde(default)]
    create: bool,
    /// A column that the database fills in on an insert. Its value is added to each row.
    generated: Option<String>,
}

impl WriteTable {
    /// Inserts every field into the column of the same name.
    pub fn new(url: impl Into<String>, table: impl Into<String>) -> Self {
        let (action, keys, fields, insert_only, truncate, create, generated) = Default::default();
        let (url, table) = (Url(url.into()), table.into());
        Self { url, table, action, keys, fields, insert_only, truncate, create, generated }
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

    fn check(&self, truncates: bool) -> Result<()> {
        let [inserts, upserts, deletes] =
            [Action::Insert, Action::Upsert, Action::Delete].map(|it| it == self.action);
        let (has_keys, adds) = (!self.keys.0.is_empty(), inserts || upserts);
        let mistakes = [
            (!inserts && !has_keys, "action", "needs `keys`, to find the rows to change"),
            (
                inserts && has_keys && !self.create,
                "keys",
                "is for another `action`, or for `create`",
            ),
            (deletes && self.fields.is_some(), "fields", "is not for a delete"),
            (!upserts && !self.insert_only.is_empty(), "insert_only", "is only for an upsert"),
            (!inserts && self.generated.is_some(), "generated", "is only for an insert"),
            (!adds && truncates, "truncate", "would leave no rows to change"),
            (!adds && self.create, "create", "would give no rows to change"),
        ];
        binding::refuse(mistakes)
    }

    /// The position of each field that is written, with its column's name. The keys come first.
    fn mapping(&self, binder: &mut Binder) -> Result<Vec<(usize, String)>> {
        let input = binder.input();
        let mut find = |pairs: &Pairs| {
            every(pairs.0.iter().map(|(field, column)| Ok((binder.field(field)?, column.clone()))))
        };
        let keys = find(&self.keys)?;
        let mut others = match &self.fields {
            _ if self.action == Action::Delete => Vec::new(),
            Some(fields) => find(fields)?,
            None => input.fields().iter().map(|it| it.name().clone()).enumerate().collect(),
        };
        let is_listed = self.fields.is_some();
        others.retain(|it| !keys.iter().any(|key| key.0 == it.0 && (!is_listed || key.1 == it.1)));
        if others.is_empty() && (keys.is_empty() || self.action == Action::Update) {
            return Err(Error::invalid("there are no fields to write").about("fields"));
        }
        Ok([keys, others].concat())
    }

    fn new_table(&self, binder: &Binder, mapping: &[(usize, String)]) -> Result<NewTable> {
        let columns =
            mapping.iter().map(|(at, name)| Ok((name.clone(), binding::kind(binder, *at)?)));
        let keys = self.keys.0.iter().map(|(_, column)| column.clone()).collect();
        let table = NewTable { columns: every(columns)?, ..NewTable::default() };
        Ok(match self.generated.clone() {
            None => NewTable { primary_key: keys, ..table },
            automatic_key => NewTable { automatic_key, unique: keys, ..table },
        })
    }
}

#[async_trait]
impl StepConfig for WriteTable {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let truncates = self.truncate.as_ref().map_or(Ok(false), |it| binder.setting(it))?;
        self.check(truncates)?;
        let mapping = self.mapping(binder)?;
        let kept = every(self.insert_only.iter().map(|name| binder.field(name)))?;
        let session = binding::session(binder, &self.url)?;
        let name = binding::name(binder, &self.table, &session)?;
        let new = self.create.then(|| self.new_table(binder, &mapping)).transpose()?;
        let (whole, create) = binding::writable(binder, &session, name, new).await?;

        let names = || mapping.iter().map(|(_, column)| column.as_str());
        let table = whole.with(names())?;
        let keys = if self.action == Action::Insert { 0 } else { self.keys.0.len() };
        let is_updated =
            |at: &usize| self.action != Action::Insert && !kept.contains(&mapping[*at].0);
        let updated = (keys..mapping.len()).filter(is_updated).collect();
        let plan = |change| {
            let empties = truncates.then(|| whole.name.clone());
            let changes = vec![change];
            Arc::new(Plan { create, empties, changes, locks_tables: truncates, ..Plan::default() })
        };
        let frame = if let Some(generated) = &self.generated {
            let with_key = whole.with(names().chain([generated.as_str()]))?;
            let work = Generating::new(binder, &table, &with_key, generated)?;
            Frame::new(session, Arc::clone(&work.output), work)
                .writes(plan(Change::insert(with_key)))
        } else {
            let change = TableChange { action: self.action, table: table.clone(), keys, updated };
            let plan = plan(Change::Table(change));
            let frame = Frame::new(session, binder.input(), Writing(Arc::clone(&plan)));
            Frame { is_bulk: true, ..frame.writes(plan) }
        };
        let bound =
            frame.sends(mapping.iter().map(|it| it.0).collect(), table.columns).bind(binder);
        let writes_all = self.fields.is_none() && self.action != Action::Delete;
        Ok(if writes_all { bound.reads(Reads::All) } else { bound })
    }
}

/// Makes a plan's first change for each row.
pub(super) struct Writing(pub Arc<Plan>);

#[async_trait]
impl Work for Writing {
    async fn apply(&self, turn: &mut Turn, pieces: &[Piece]) -> Result<Done> {
        let parts: Vec<Fitted> = pieces.iter().map(|piece| piece.fitted.clone()).collect();
        Ok(Done::passing(pieces, turn.apply(&self.0, 0, &parts).await?))
    }
}

struct Generating {
    insert: Statement,
    key: SchemaRef,
    output: SchemaRef,
}

impl Generating {
    fn new(binder: &Binder, table: &Table, with_key: &Table, name: &str) -> Result<Self> {
        let (mut insert, dialect) = (table.insert(), table.name.dialect);
        let column = &with_key.columns[table.columns.len()];
        if dialect.has_returning {
            insert.text += &format!(" RETURNING {}", dialect.quote(&column.name));
        } else if !column.is_automatic {
            let error =
                Error::invalid(format!("{} only tells an AUTO_INCREMENT key", dialect.name));
            return Err(error.about("generated"));
        }
        let key = column.kind.unwrap_or(Type::String).field(name);
        let output = types::schema_of(binder.input().fields().iter().chain([&key]).cloned())?;
        Ok(Self { insert, key: Arc::new(Schema::new([key])), output })
    }
}

#[async_trait]
impl Work for Generating {
    async fn apply(&self, turn: &mut Turn, pieces: &[Piece]) -> Result<Done> {
        let Piece { rows, fitted: Fitted { rows: values, .. } } = Piece::joined(pieces)?;
        let keys = fetch(turn.connection().await?, &self.insert, &values, &self.key).await?.rows;
        if keys.num_rows() != rows.num_rows() {
            return Err(crate::database::refusal("the database gave no key for the row"));
        }
        // Later steps have these keys, so after a crash the rows must get the same.
        turn.note(0, &beside(&values, &keys)?);
        let counts = Counts { inserted: rows.num_rows() as u64, updated: 0 };
        Done::adding(&rows, keys.columns(), &self.output, counts)
    }
}

fn beside(left: &RecordBatch, right: &RecordBatch) -> Result<RecordBatch> {
    let fields = [left, right].map(|it| it.schema_ref().fields().to_vec()).concat();
    let columns = [left.columns(), right.columns()].concat();
    batch::new(Arc::new(Schema::new(fields)), columns, left.num_rows())
}
