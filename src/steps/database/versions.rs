//! The running half of a dimension. It fetches the members that a batch names, applies the rows to
//! them in order, and writes what has changed in bulk.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use async_trait::async_trait;
use chrono::NaiveDateTime;
use serde::Deserialize;

use super::matching::new_keys;
use super::work::{Done, Piece, Work};
use crate::database::{Limit, Plan, Statement, Table, Turn, fetch, once, refusal};
use crate::error::Result;
use crate::row::{BatchBuilder, Row, Type, Value, batch};
use crate::state::KeyTable;

/// Where a dimension has its columns, keys first. An input row has the same, up to `start`.
pub(super) struct Layout {
    history: Range<usize>,
    pub overwrite: Range<usize>,
    /// A version's start, which its end follows.
    pub start: Option<usize>,
    version: Option<usize>,
    surrogate: usize,
}

impl Layout {
    pub fn new(keys: usize, history: usize, overwrite: usize, has_version: bool) -> Self {
        let overwrite = keys + history..keys + history + overwrite;
        let start = (history > 0).then_some(overwrite.end);
        let next = start.map_or(overwrite.end, |start| start + 2);
        let (version, surrogate) = (has_version.then_some(next), next + usize::from(has_version));
        Self { history: keys..keys + history, overwrite, start, version, surrogate }
    }

    /// The surrogate key, then the columns that can change in a stored version.
    pub fn changing(&self) -> Vec<usize> {
        let end = self.start.map(|start| start + 1);
        [self.surrogate].into_iter().chain(self.overwrite.clone()).chain(end).collect()
    }
}

pub(super) struct Versions {
    pub table: Table,
    /// The table's columns as fields.
    pub schema: SchemaRef,
    pub layout: Layout,
    /// For rows without a time of their own.
    pub now: Value<'static>,
    /// It inserts, and it updates [`Layout::changing`].
    pub plan: Arc<Plan>,
    pub output: SchemaRef,
}

struct Version {
    values: Vec<Value<'static>>,
    key: i64,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Stored,
    Changed,
    New,
}

impl Version {
    fn set(&mut self, at: usize, value: Value<'static>) {
        self.values[at] = value;
        if self.state == State::Stored {
            self.state = State::Changed;
        }
    }
}

impl Versions {
    /// The stored versions of each of some members, oldest first.
    async fn members(&self, turn: &mut Turn, keys: &RecordBatch) -> Result<Vec<Vec<Version>>> {
        let (table, dialect) = (&self.table, self.table.name.dialect);
        // Each pattern of nulls has its own query, so that all can use an index.
        let mut patterns = BTreeMap::<Vec<bool>, Vec<u32>>::new();
        for row in 0..keys.num_rows() {
            let nulls = keys.columns().iter().map(|it| it.is_null(row)).collect();
            patterns.entry(nulls).or_default().push(row as u32);
        }
        let mut members: Vec<Vec<Version>> = (0..keys.num_rows()).map(|_| Vec::new()).collect();
        for (nulls, rows) in patterns {
            let mut query = Statement { may_be_united: true, ..Statement::default() };
            let (null, given): (Vec<usize>, Vec<usize>) =
                (0..nulls.len()).partition(|at| nulls[*at]);
            let mut matches = table.equations(given, &mut query);
            matches.extend(null.iter().map(|at| format!("{} IS NULL", self.column(*at))));
            query.text = format!(
                "SELECT {} FROM {} WHERE {}",
                dialect.list(&table.columns),
                table.name,
                matches.join(" AND ")
            );
            let keys = batch::take(keys, &rows.clone().into())?;
            let found = fetch(turn.connection().await?, &query, &keys, &self.schema).await?;
            for (row, origin) in Row::all(&found.rows).zip(&found.origins) {
                let values: Vec<_> = row.into_iter().map(Value::into_owned).collect();
                let key = integer(&values[self.layout.surrogate])?;
                members[rows[*origin as usize] as usize].push(Version {
                    values,
                    key,
                    state: State::Stored,
                });
            }
        }
        for versions in &mut members {
            versions
                .sort_by_key(|it| (self.layout.start.and_then(|at| time(&it.values[at])), it.key));
        }
        Ok(members)
    }

    fn column(&self, at: usize) -> String {
        self.table.name.dialect.quote(&self.table.columns[at].name)
    }

    async fn largest_key(&self, turn: &mut Turn) -> Result<i64> {
        let sql =
            format!("SELECT max({}) FROM {}", self.column(self.layout.surrogate), self.table.name);
        let schema = Arc::new(Schema::new([Type::Integer.field("key")]));
        let found = fetch(turn.connection().await?, &sql.into(), &once()?, &schema).await?.rows;
        let largest = Row::all(&found).next().map(|row| row.get::<Option<i64>>("key"));
        Ok(largest.transpose()?.flatten().unwrap_or(0).max(0))
    }

    fn is_same(&self, at: usize, stored: &Value, given: &Value) -> bool {
        match (stored, given, self.table.columns[at].limit) {
            (Value::Number(a), Value::Number(b), _) => a == b || a.is_nan() && b.is_nan(),
            (Value::String(a), Value::String(b), Limit::Padded(_)) => {
                a.trim_end_matches(' ') == b.trim_end_matches(' ')
            }
            (Value::String(a), Value::String(b), Limit::Wide(_)) => {
                a == b || a.parse::<f64>().is_ok_and(|a| b.parse() == Ok(a))
            }
            _ => stored == given,
        }
    }

    /// Applies a row to its member, and returns the key of its version.
    fn place(&self, row: Row, versions: &mut Vec<Version>, largest: &mut i64) -> Result<i64> {
        let Layout { history, overwrite, start, version, surrogate } = &self.layout;
        let has_time = row.batch.num_columns() > overwrite.end;
        let from = if has_time { row.value(overwrite.end).into_owned() } else { self.now.clone() };
        let at = time(&from).ok_or_else(|| refusal("the field under `at` is null"))?;
        let time_in = |it: &Version, column: Option<usize>| time(&it.values[column?]);
        let end = start.map(|start| start + 1);

        let begun = versions.partition_point(|it| time_in(it, *start) <= Some(at));
        let mut key = None;
        if let Some(its) = versions.get(begun.saturating_sub(1)) {
            let is_same =
                history.clone().all(|it| self.is_same(it, &its.values[it], &row.value(it)));
            key = Some(its.key).filter(|_| is_same && time_in(its, end).is_none_or(|end| at < end));
            if begun < versions.len() {
                return key.ok_or_else(|| {
                    refusal("the row is late, and differs from its member's version of that time")
                        .help("sort the rows by the field under `at`")
                });
            }
        }
        for stored in versions.iter_mut() {
            for at in overwrite.clone() {
                if !self.is_same(at, &stored.values[at], &row.value(at)) {
                    stored.set(at, row.value(at).into_owned());
                }
            }
        }
        if let Some(key) = key {
            return Ok(key);
        }

        *largest = largest.checked_add(1).ok_or_else(|| refusal("no surrogate key is left"))?;
        let mut values: Vec<_> =
            row.into_iter().take(overwrite.end).map(Value::into_owned).collect();
        if let Some(end) = end {
            // A table may mark what is current with a far date, in place of null.
            let open =
                versions.last_mut().filter(|it| time(&it.values[end]).is_none_or(|end| at < end));
            values.extend([
                from.clone(),
                open.as_ref().map_or(Value::Null, |it| it.values[end].clone()),
            ]);
            open.into_iter().for_each(|current| current.set(end, from.clone()));
        }
        if let Some(version) = *version {
            let before = versions.last().map_or(Ok(0), |it| integer(&it.values[version]))?;
            values.push(before.saturating_add(1).into());
        }
        values.insert(*surrogate, (*largest).into());
        versions.push(Version { values, key: *largest, state: State::New });
        Ok(*largest)
    }

    /// The versions in this state, in the order of their keys.
    fn rows(&self, members: &[Vec<Version>], state: State) -> Result<RecordBatch> {
        let mut versions: Vec<_> =
            members.iter().flatten().filter(|it| it.state == state).collect();
        versions.sort_by_key(|it| it.key);
        let mut builder = BatchBuilder::new(Arc::clone(&self.schema), versions.len())?;
        versions.into_iter().try_for_each(|it| builder.push_row(it.values.iter().cloned()))?;
        builder.finish()
    }

    /// Texts that differ can be one key to the database. Rows with such keys must come apart, so
    /// that the later one finds what the earlier one has written.
    async fn check_distinct(
        &self,
        turn: &mut Turn,
        keys: &RecordBatch,
        members: &[Vec<Version>],
    ) -> Result<()> {
        let is_changed = members.iter().flatten().any(|it| it.state != State::Stored);
        if !is_changed || keys.columns().iter().all(|it| *it.data_type() != DataType::Utf8View) {
            return Ok(());
        }
        let mut seen = HashSet::new();
        let is_distinct = members.iter().flatten().all(|it| seen.insert(it.key));
        let is_new = |at: &u32| members[*at as usize].iter().all(|it| it.state == State::New);
        let new: Vec<u32> = (0..members.len() as u32).filter(is_new).collect();
        let stored = self.members(turn, &batch::take(keys, &new.clone().into())?).await?;
        if is_distinct
            && stored.iter().zip(new).all(|(it, at)| it.len() == members[at as usize].len())
        {
            return Ok(());
        }
        Err(refusal("the table does not give back what was written under the row's keys"))
    }
}

#[async_trait]
impl Work for Versions {
    async fn apply(&self, turn: &mut Turn, pieces: &[Piece]) -> Result<Done> {
        let Piece { rows, fitted } = Piece::joined(pieces)?;
        let keys = fitted.rows.project(&Vec::from_iter(0..self.layout.history.start))?;
        let (numbers, keys) = new_keys(&mut KeyTable::new(keys.schema_ref().fields()), &keys)?;
        let mut members = self.members(turn, &keys).await?;
        let read = members.iter().map(Vec::len).sum();
        let mut largest = self.largest_key(turn).await?;
        let placed = Row::all(&fitted.rows).zip(numbers);
        let placed =
            placed.map(|(row, member)| self.place(row, &mut members[member], &mut largest));
        let surrogates: ArrayRef = Arc::new(Int64Array::from(placed.collect::<Result<Vec<_>>>()?));

        let changed = self.rows(&members, State::Changed)?.project(&self.layout.changing())?;
        let mut counts = turn.apply(&self.plan, 1, &[changed.into()]).await?;
        // The numbers that were made up here must fit their columns too.
        let new = self.table.fit(&self.rows(&members, State::New)?)?;
        counts += turn.apply(&self.plan, 0, &[new]).await?;
        self.check_distinct(turn, &keys, &members).await?;
        Ok(Done { read, ..Done::adding(&rows, &[surrogates], &self.output, counts)? })
    }
}

fn time(value: &Value) -> Option<NaiveDateTime> {
    match value {
        Value::Date(date) => Some((*date).into()),
        Value::Timestamp(time) => Some(*time),
        _ => None,
    }
}

fn integer(value: &Value) -> Result<i64> {
    i64::deserialize(value.clone())
}
