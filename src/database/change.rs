//! Changing a table in bulk, with the result that one row after another would have.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Schema};
use schemars::JsonSchema;
use serde::Deserialize;
use twox_hash::XxHash3_64;

use super::dialect::Staging;
use super::{Connection, Fitted, Parameter, Statement, Table, TableName, fetch, once};
use crate::error::Result;
use crate::row::{Type, batch};
use crate::state::KeyTable;

/// Fewer rows than this are not worth the statements that a staging table takes.
const FEWEST_STAGED: usize = 64;

/// What is done with each row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// It is added.
    #[default]
    Insert,
    /// It updates the rows that have its keys, or is added if there are none.
    Upsert,
    /// It updates the rows that have its keys.
    Update,
    /// The rows that have its keys are deleted.
    Delete,
}

/// Something that a step does to a database for each of some rows.
pub(crate) enum Change {
    Table(TableChange),
    Statements(Vec<Statement>),
    /// A change to rows that are found by more than their keys.
    Matching {
        change: Option<Statement>,
        insert: Option<Statement>,
    },
}

pub(crate) struct TableChange {
    pub action: Action,
    /// It has a column for each field of the rows. The keys come first.
    pub table: Table,
    pub keys: usize,
    /// The columns that an update sets.
    pub updated: Vec<usize>,
    /// Whether an update leaves alone the rows that have its values already.
    pub skips_unchanged: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub inserted: u64,
    /// Or deleted.
    pub updated: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.inserted += more.inserted;
        self.updated += more.updated;
    }
}

impl Change {
    pub fn insert(table: Table) -> Self {
        Self::Table(TableChange {
            action: Action::Insert,
            table,
            keys: 0,
            updated: Vec::new(),
            skips_unchanged: false,
        })
    }

    /// Sets the other columns of the rows that match in the first `keys`.
    pub fn update(table: Table, keys: usize) -> Self {
        let updated = (keys..table.columns.len()).collect();
        Self::Table(TableChange {
            action: Action::Update,
            table,
            keys,
            updated,
            skips_unchanged: false,
        })
    }

    /// Does the part of the work that needs no connection.
    pub fn encode(&self, rows: RecordBatch) -> Result<Fitted> {
        let encoded = match self {
            Self::Table(TableChange { table, .. }) if table.can_load => {
                table.name.dialect.encode.map(|encode| encode(&table.columns, &rows))
            }
            _ => None,
        };
        Ok(Fitted { encoded: encoded.transpose()?, rows })
    }

    pub async fn apply(&self, to: &mut dyn Connection, parts: &[Fitted]) -> Result<Counts> {
        let mut counts = Counts::default();
        match self {
            Self::Table(change) => counts = change.apply(to, parts).await?,
            Self::Statements(statements) => {
                for part in parts {
                    counts.updated += to.execute(statements, &part.rows).await?.iter().sum::<u64>();
                }
            }
            Self::Matching { change, insert } => {
                for part in parts {
                    counts += execute(to, change.clone(), insert.clone(), &part.rows).await?;
                }
            }
        }
        Ok(counts)
    }

    /// What saved rows mean. Checkpoints store a hash of it, so its wording must not change.
    pub(super) fn shape(&self) -> String {
        match self {
            Self::Table(TableChange { action, table, keys, updated, .. }) => {
                let columns = table.name.dialect.list(&table.columns);
                format!("{action:?} {} ({columns}) {keys} {updated:?}", table.name)
            }
            Self::Statements(all) => {
                Vec::from_iter(all.iter().map(|it| it.text.as_str())).join(";")
            }
            Self::Matching { change, insert } => {
                Vec::from_iter(change.iter().chain(insert).map(|it| it.text.as_str())).join(";")
            }
        }
    }
}

impl TableChange {
    async fn apply(&self, to: &mut dyn Connection, parts: &[Fitted]) -> Result<Counts> {
        let Some(first) = parts.first() else { return Ok(Counts::default()) };
        let count: usize = parts.iter().map(|part| part.rows.num_rows()).sum();
        if self.action == Action::Insert && self.table.can_load {
            to.load(&self.table, parts).await?;
            return Ok(Counts { inserted: count as u64, updated: 0 });
        }
        let rows = concat_batches(first.rows.schema_ref(), parts.iter().map(|part| &part.rows))?;
        let Some(staging) = (self.table.name.dialect.staging.as_ref())
            .filter(|_| self.table.can_load && count >= FEWEST_STAGED)
        else {
            return self.one_by_one(to, &rows).await;
        };

        let (rounds, rest) = self.rounds(&rows)?;
        let (stage, mut counts) = (self.stage(), Counts::default());
        let dialect = stage.name.dialect;
        let (name, columns) = (stage.name.to_string(), dialect.list(&stage.columns));
        let query = format!("SELECT {columns} FROM {} WHERE 1 = 0", self.table.name);
        for (number, round) in rounds.into_iter().enumerate() {
            to.run(&(staging.create)(&name, &query)).await?;
            if round.len() == count {
                to.load(&stage, parts).await?;
            } else {
                to.load(&stage, &[batch::take(&rows, &round.into())?.into()]).await?;
            }
            // The first round has every key.
            let is_distinct = number > 0 || !self.has_equal_keys(to, &stage, &rows).await?;
            if is_distinct {
                counts += self.merge(to, staging, &name).await?;
            }
            to.run(&(staging.clear)(&name)).await?;
            if !is_distinct {
                return self.one_by_one(to, &rows).await;
            }
        }
        if !rest.is_empty() {
            counts += self.one_by_one(to, &batch::take(&rows, &UInt32Array::from(rest))?).await?;
        }
        Ok(counts)
    }

    /// The rows that are the first with their key, those that are the second, and so on; then, in
    /// order, those of the rounds that are too small.
    fn rounds(&self, rows: &RecordBatch) -> Result<(Vec<Vec<u32>>, Vec<u32>)> {
        let mut table = KeyTable::new(&rows.schema_ref().fields()[..self.keys]);
        let keys = table.insert(&rows.columns()[..self.keys], rows.num_rows())?;
        let (mut seen, mut rounds) = (vec![0; table.len()], Vec::<Vec<u32>>::new());
        for (key, row) in keys.into_iter().zip(0..) {
            if seen[key] == rounds.len() {
                rounds.push(Vec::new());
            }
            rounds[seen[key]].push(row);
            seen[key] += 1;
        }
        let large = rounds.partition_point(|round| round.len() >= FEWEST_STAGED);
        let mut rest = rounds.split_off(large).concat();
        rest.sort_unstable();
        Ok((rounds, rest))
    }

    fn stage(&self) -> Table {
        let Table { name, columns, .. } = &self.table;
        let hash = XxHash3_64::oneshot(format!("{name} {}", name.dialect.list(columns)).as_bytes());
        let name = TableName::plain(&format!("samovar_{hash:016x}"), name.dialect);
        Table { name, ..self.table.clone() }
    }

    /// Texts that differ can be equal to the database, by their collation or their type.
    async fn has_equal_keys(
        &self,
        to: &mut dyn Connection,
        stage: &Table,
        rows: &RecordBatch,
    ) -> Result<bool> {
        if rows.columns()[..self.keys].iter().all(|it| *it.data_type() != DataType::Utf8View) {
            return Ok(false);
        }
        let keys = stage.name.dialect.list(&stage.columns[..self.keys]);
        let sql =
            format!("SELECT 1 FROM {} GROUP BY {keys} HAVING count(*) > 1 LIMIT 1", stage.name);
        let schema = Arc::new(Schema::new([Type::Integer.field("one")]));
        Ok(!fetch(to, &sql.into(), &once()?, &schema).await?.origins.is_empty())
    }

    async fn merge(
        &self,
        to: &mut dyn Connection,
        staging: &Staging,
        stage: &str,
    ) -> Result<Counts> {
        let (table, dialect) = (self.table.name.to_string(), self.table.name.dialect);
        let name = |at: usize| dialect.quote(&self.table.columns[at].name);
        let matches = (0..self.keys).map(|at| format!("{table}.{0} = {stage}.{0}", name(at)));
        let matches = Vec::from_iter(matches).join(" AND ");
        let updated: Vec<String> = self.updated.iter().copied().map(name).collect();
        let change = match self.action {
            Action::Delete => Some((staging.delete)(&table, stage, &matches)),
            _ if updated.is_empty() => None,
            _ => {
                let differs = self.differs(&mut |at| format!("{stage}.{}", name(at)));
                Some((staging.update)(&table, stage, &updated, &format!("{matches}{differs}")))
            }
        };
        let mut counts = execute(to, change.map(Into::into), None, &once()?).await?;
        if self.action == Action::Upsert {
            // An insert that looked for matches itself might scan the growing table for each row.
            to.run(&(staging.delete)(stage, &table, &matches)).await?;
            let insert = format!("{} SELECT * FROM {stage}", self.table.insert_into());
            counts += execute(to, None, Some(insert.into()), &once()?).await?;
        }
        Ok(counts)
    }

    async fn one_by_one(&self, to: &mut dyn Connection, rows: &RecordBatch) -> Result<Counts> {
        let matches = |it: &mut Statement| self.table.equations(0..self.keys, it).join(" AND ");
        let (change, insert) = self.statements(&matches);
        execute(to, change, insert, rows).await
    }

    /// What is added to an update's condition, so that it skips the rows that it would not change.
    fn differs(&self, value: &mut dyn FnMut(usize) -> String) -> String {
        let Table { name, columns, .. } = &self.table;
        let Some(differs) = name.dialect.differs.filter(|_| self.skips_unchanged) else {
            return String::new();
        };
        let column = |at: usize| format!("{name}.{}", name.dialect.quote(&columns[at].name));
        let tests = self.updated.iter().map(|at| differs(&column(*at), &value(*at)));
        format!(" AND ({})", Vec::from_iter(tests).join(" OR "))
    }

    /// The same change, a row at a time, for the rows that meet the condition that `matches` writes.
    pub fn matching(&self, matches: &dyn Fn(&mut Statement) -> String) -> Change {
        let (change, insert) = self.statements(matches);
        Change::Matching { change, insert }
    }

    /// The one that changes rows, and the one that adds one.
    fn statements(
        &self,
        matches: &dyn Fn(&mut Statement) -> String,
    ) -> (Option<Statement>, Option<Statement>) {
        let (table, name) = (&self.table, &self.table.name);

        let change = (self.action == Action::Delete || !self.updated.is_empty()).then(|| {
            let mut it = Statement::default();
            let values = table.equations(self.updated.iter().copied(), &mut it).join(", ");
            it.text = match self.action {
                Action::Delete => format!("DELETE FROM {name} WHERE {}", matches(&mut it)),
                _ => {
                    let matches = matches(&mut it);
                    let differs =
                        self.differs(&mut |at| it.bind(name.dialect, Parameter::Field(at)));
                    format!("UPDATE {name} SET {values} WHERE {matches}{differs}")
                }
            };
            it
        });
        let insert = match self.action {
            Action::Insert => Some(table.insert()),
            Action::Upsert => {
                let mut it = Statement::default();
                it.text = format!(
                    "{} SELECT {} FROM (SELECT count(*) AS n FROM {name} WHERE {}) found \
                     WHERE n = 0",
                    table.insert_into(),
                    table.placeholders(&mut it),
                    matches(&mut it)
                );
                Some(it)
            }
            Action::Update | Action::Delete => None,
        };
        (change, insert)
    }
}

async fn execute(
    to: &mut dyn Connection,
    change: Option<Statement>,
    insert: Option<Statement>,
    rows: &RecordBatch,
) -> Result<Counts> {
    let changes = usize::from(change.is_some());
    let counts = to.execute(&Vec::from_iter(change.into_iter().chain(insert)), rows).await?;
    let (updated, inserted) = counts.split_at(changes);
    Ok(Counts { inserted: inserted.iter().sum(), updated: updated.iter().sum() })
}
