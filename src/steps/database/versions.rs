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
use crate::database::{Limit, Plan, Statement, Table, Turn, fetch, refusal};
use crate::error::{Error, Result};
use crate::row::{BatchBuilder, Row, Type, Value, batch};
use crate::state::KeyTable;

/// Where a dimension has its columns, keys first. An input row has the same, up to `stamped`.
pub(super) struct Layout {
    history: Range<usize>,
    overwrite: Range<usize>,
    update: Range<usize>,
    pub stamped: Range<usize>,
    /// A version's start, which its end follows.
    pub start: Option<usize>,
    version: Option<usize>,
    surrogate: usize,
    /// When a field of the input row is written to a column.
    pub stamps: Vec<(Event, usize, usize)>,
    /// Where an input row has its time, and the start for a new version.
    pub at: Option<usize>,
    pub starts: Option<usize>,
}

/// What happens to a version.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Event {
    Insert,
    Update,
    Close,
}

impl Layout {
    /// From the numbers of keys and of the three kinds of attribute, and where the stamps end.
    pub fn new(counts: [usize; 4], stamps_end: usize, is_dated: bool, has_version: bool) -> Self {
        let mut end = 0;
        let [_, history, overwrite, update] = counts.map(|count| {
            end += count;
            end - count..end
        });
        let start = is_dated.then_some(stamps_end);
        let next = start.map_or(stamps_end, |start| start + 2);
        let (version, surrogate) = (has_version.then_some(next), next + usize::from(has_version));
        let (stamped, (stamps, at, starts)) = (end..stamps_end, Default::default());
        Self { history, overwrite, update, stamped, start, version, surrogate, stamps, at, starts }
    }

    /// The surrogate key, then the columns that can change in a stored version.
    pub fn changing(&self) -> Vec<usize> {
        let end = self.start.map(|start| start + 1);
        [self.surrogate]
            .into_iter()
            .chain(self.overwrite.start..self.stamped.end)
            .chain(end)
            .collect()
    }

    /// The surrogate key, then the version's number.
    pub fn numbers(&self) -> Vec<usize> {
        [self.surrogate].into_iter().chain(self.version).collect()
    }
}

pub(super) struct Versions {
    pub table: Table,
    /// The table's columns as fields.
    pub schema: SchemaRef,
    pub layout: Layout,
    /// For rows without a time of their own.
    pub now: Value<'static>,
    pub first_from: Option<Value<'static>>,
    pub current_to: Value<'static>,
    pub unknown: Option<i64>,
    pub next_key: Option<Statement>,
    pub is_lenient: bool,
    /// It inserts, it updates [`Layout::changing`], and it inserts the unknown member.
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
            let mut query = Statement {
                may_be_united: true,
                is_lenient: self.is_lenient,
                ..Statement::default()
            };
            let (null, given): (Vec<usize>, Vec<usize>) =
                (0..nulls.len()).partition(|at| nulls[*at]);
            let is_all_null = given.is_empty();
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
                if Some(key) == self.unknown && is_all_null {
                    continue;
                }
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

    /// The integers that a query gives when it is run so often.
    async fn integers(turn: &mut Turn, query: &Statement, runs: usize) -> Result<Vec<Option<i64>>> {
        let schema = Arc::new(Schema::new([Type::Integer.field("key")]));
        let runs = batch::new(Arc::new(Schema::empty()), Vec::new(), runs)?;
        let found = fetch(turn.connection().await?, query, &runs, &schema).await?.rows;
        Row::all(&found).map(|row| row.get("key")).collect()
    }

    /// Of the rows that meet a condition.
    async fn largest_key(&self, turn: &mut Turn, condition: &str) -> Result<Option<i64>> {
        let key = self.column(self.layout.surrogate);
        let sql = format!("SELECT max({key}) FROM {}{condition}", self.table.name);
        Ok(Self::integers(turn, &sql.into(), 1).await?.pop().flatten())
    }

    async fn add_unknown(&self, turn: &mut Turn, key: i64) -> Result<()> {
        let condition = format!(" WHERE {} = {key}", self.column(self.layout.surrogate));
        if self.largest_key(turn, &condition).await?.is_none() {
            let numbers = self.layout.numbers();
            let mut row = BatchBuilder::new(Arc::new(self.schema.project(&numbers)?), 1)?;
            row.push_row([key, 1].into_iter().take(numbers.len()).map(Value::from))?;
            turn.apply(&self.plan, 2, &[row.finish()?.into()]).await?;
        }
        Ok(())
    }

    /// Gives the new versions, whose keys count up from `largest`, those of the sequence.
    async fn renumber(
        &self,
        turn: &mut Turn,
        members: &mut [Vec<Version>],
        placed: &mut [i64],
        largest: i64,
    ) -> Result<()> {
        let Some(query) = &self.next_key else { return Ok(()) };
        let new = Vec::from_iter(members.iter_mut().flatten().filter(|it| it.state == State::New));
        let mut keys = Vec::new();
        while keys.len() < new.len() {
            let drawn = Self::integers(turn, query, new.len() - keys.len()).await?;
            let drawn: Option<Vec<i64>> = drawn.into_iter().collect();
            let drawn = drawn.ok_or_else(|| Error::new("the table's key has no sequence"))?;
            keys.extend(drawn.into_iter().filter(|it| Some(*it) != self.unknown));
        }
        let drawn = |key: i64| keys[(key - largest - 1) as usize];
        placed.iter_mut().filter(|key| **key > largest).for_each(|key| *key = drawn(*key));
        for version in new {
            version.key = drawn(version.key);
            version.values[self.layout.surrogate] = version.key.into();
        }
        Ok(())
    }

    fn stamp(&self, version: &mut Version, row: Row, event: Event) {
        for (_, field, column) in self.layout.stamps.iter().filter(|it| it.0 == event) {
            version.set(*column, row.value(*field).into_owned());
        }
    }

    /// Gives a version the row's values in these columns.
    fn change(&self, version: &mut Version, row: Row, columns: &Range<usize>) {
        for at in columns.clone() {
            if !self.is_same(at, &version.values[at], &row.value(at)) {
                version.set(at, row.value(at).into_owned());
                self.stamp(version, row, Event::Update);
            }
        }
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
            (Value::String(a), Value::Null, _) => self.is_lenient && a.is_empty(),
            _ => stored == given,
        }
    }

    /// Applies a row to its member, and returns the key of its version.
    fn place(&self, row: Row, versions: &mut Vec<Version>, largest: &mut i64) -> Result<i64> {
        let Layout { history, overwrite, update, stamped, start, version, surrogate, .. } =
            &self.layout;
        let field = |at: Option<usize>| at.map(|at| row.value(at).into_owned());
        let now = field(self.layout.at).unwrap_or_else(|| self.now.clone());
        let at = time(&now).ok_or_else(|| refusal("the field under `at` is null"))?;
        let time_in = |it: &Version, column: Option<usize>| time(&it.values[column?]);
        let end = start.map(|start| start + 1);

        let begun = versions.partition_point(|it| time_in(it, *start) <= Some(at));
        let (its, is_late) = (begun.saturating_sub(1), begun < versions.len());
        let holds = versions.get(its).is_some_and(|its| {
            history.clone().all(|it| self.is_same(it, &its.values[it], &row.value(it)))
                && time_in(its, end).is_none_or(|end| at < end)
        });
        if is_late && !holds {
            return Err(refusal(
                "the row is late, and differs from its member's version of that time",
            )
            .help("sort the rows by the field under `at`"));
        }
        if !is_late || self.is_lenient {
            versions.iter_mut().for_each(|stored| self.change(stored, row, overwrite));
        }
        if holds {
            self.change(&mut versions[its], row, update);
            return Ok(versions[its].key);
        }

        *largest = largest.checked_add(1).ok_or_else(|| refusal("no surrogate key is left"))?;
        let mut values: Vec<_> = row.into_iter().take(update.end).map(Value::into_owned).collect();
        values.resize(stamped.end, Value::Null);
        if let Some(end) = end {
            let first = self.first_from.clone().filter(|_| versions.is_empty());
            let from = field(self.layout.starts).or(first).unwrap_or(now);
            // A table may mark what is current with a far date, in place of null.
            let open =
                versions.last_mut().filter(|it| time(&it.values[end]).is_none_or(|end| at < end));
            let to = open
                .as_ref()
                .filter(|_| self.current_to == Value::Null)
                .map_or(&self.current_to, |it| &it.values[end]);
            values.extend([from.clone(), to.clone()]);
            if let Some(current) = open {
                current.set(end, from);
                self.stamp(current, row, Event::Update);
                self.stamp(current, row, Event::Close);
            }
        }
        if let Some(version) = *version {
            let before = versions.last().map_or(Ok(0), |it| integer(&it.values[version]))?;
            values.push(before.saturating_add(1).into());
        }
        values.insert(*surrogate, (*largest).into());
        let mut new = Version { values, key: *largest, state: State::New };
        self.stamp(&mut new, row, Event::Insert);
        versions.push(new);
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
        if let Some(key) = self.unknown {
            self.add_unknown(turn, key).await?;
        }
        let mut members = self.members(turn, &keys).await?;
        let read = members.iter().map(Vec::len).sum();
        let stored = self.largest_key(turn, "").await?.unwrap_or(0).max(0);
        let mut largest = stored;
        let placed = Row::all(&fitted.rows).zip(numbers);
        let placed =
            placed.map(|(row, member)| self.place(row, &mut members[member], &mut largest));
        let mut placed = placed.collect::<Result<Vec<_>>>()?;
        self.renumber(turn, &mut members, &mut placed, stored).await?;
        let surrogates: ArrayRef = Arc::new(Int64Array::from(placed));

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
