//! Kettle's three log tables, kept by a listener.

use std::sync::Arc;

use arrow::datatypes::Schema;
use async_trait::async_trait;
use chrono::{DateTime, NaiveDate, NaiveDateTime, Timelike, Utc};
use twox_hash::XxHash3_64;

use crate::database::{
    Access, Address, Change, Connection, Control, Limit, NewTable, Statement, Table, TableName,
    Url, fetch, is_about_a_row, once,
};
use crate::error::{Error, Result};
use crate::row::{BatchBuilder, Row, Type, Value, types};
use crate::runtime::{Counters, Report, Status, TransformationListener};

const COUNTERS: [&str; 7] = [
    "lines_read",
    "lines_written",
    "lines_updated",
    "lines_input",
    "lines_output",
    "lines_rejected",
    "errors",
];

/// The name and value of each column of a row.
type Entry = Vec<(&'static str, Value<'static>)>;

/// A listener that records runs in database tables that have Kettle's columns.
///
/// Of those columns it fills the ones that a table has. It writes in transactions of its own, so
/// a run that is rolled back is recorded too. If it cannot write, the run's result is that error.
///
/// ```
/// use samovar::{LogTables, Transformation};
///
/// let log = LogTables::new("sqlite:log.db", "runs").steps("steps").lines("lines_output", "load");
/// let transformation = Transformation::new("orders").listener(log.create());
/// ```
#[derive(Clone, Debug)]
pub struct LogTables {
    url: Url,
    runs: String,
    steps: Option<String>,
    performance: Option<String>,
    lines: Vec<(String, String)>,
    create: bool,
}

impl LogTables {
    /// Keeps a row for each run in `table`: Kettle's transformation log table.
    pub fn new(url: impl Into<String>, table: impl Into<String>) -> Self {
        let (steps, performance, lines, create) = Default::default();
        Self { url: Url(url.into()), runs: table.into(), steps, performance, lines, create }
    }

    /// At a run's end, also adds a row for each step copy to this table.
    #[must_use]
    pub fn steps(self, table: impl Into<String>) -> Self {
        Self { steps: Some(table.into()), ..self }
    }

    /// At a run's end, also adds its [snapshots](crate::Transformation::snapshot_every) to this
    /// table, each with what has been counted since the one before.
    #[must_use]
    pub fn performance(self, table: impl Into<String>) -> Self {
        Self { performance: Some(table.into()), ..self }
    }

    /// Has a column of the run's row, such as `lines_read`, count for this step. The others are 0.
    #[must_use]
    pub fn lines(mut self, column: &str, step: impl Into<String>) -> Self {
        self.lines.push((column.to_lowercase(), step.into()));
        self
    }

    /// Makes the tables that are missing.
    #[must_use]
    pub fn create(self) -> Self {
        Self { create: true, ..self }
    }

    async fn record(&self, report: &Report, has_ended: bool) -> Result<()> {
        /// Runs that start together may pick the same `id_batch`.
        const TRIES: usize = 10;
        let address = Address::parse(&self.url.0)?;
        let mut result = Ok(());
        for _ in 0..TRIES {
            let mut to =
                address.connect(if self.create { Access::Create } else { Access::Write }).await?;
            result = self.write(&mut *to, &address, report, has_ended).await;
            to.close().await;
            if !result.as_ref().is_err_and(is_about_a_row) {
                break;
            }
        }
        result
    }

    async fn write(
        &self,
        to: &mut dyn Connection,
        address: &Address,
        report: &Report,
        has_ended: bool,
    ) -> Result<()> {
        let log = Log::new(report);
        let run = self.run_entry(&log, has_ended)?;
        let runs = self.table(to, address, &self.runs, &run).await?;
        // All are looked for at the start, while a missing one can still stop the run.
        let mut details = Vec::new();
        for (name, entries) in [(&self.steps, log.steps()), (&self.performance, log.snapshots())] {
            let Some(name) = name else { continue };
            details.push((self.table(to, address, name, &entries[0]).await?, entries));
        }

        to.control(Control::Begin).await?;
        let condition = "WHERE {channel_id} = ?";
        let own = largest::<i64>(to, &runs, "id_batch", condition, &log.channel).await?;
        let batch = match own {
            Some(batch) => batch,
            None => largest::<i64>(to, &runs, "id_batch", "", "").await?.unwrap_or(0) + 1,
        };
        let with_batch =
            |entry: &Entry| [vec![("id_batch", batch.into())], entry[1..].to_vec()].concat();
        let mut run = with_batch(&run);
        if own.is_some() {
            run.retain(|(name, _)| *name != "startdate");
        } else if let Some((_, start)) = run.iter_mut().find(|(name, _)| *name == "startdate") {
            let condition = "WHERE {transname} = ? AND {status} = 'end' AND {errors} = 0";
            let last =
                largest::<NaiveDateTime>(to, &runs, "enddate", condition, &report.name).await?;
            *start = last.map_or(start.clone(), Value::from);
        }
        write(to, &runs, &[run], own.is_some()).await?;
        for (table, entries) in details.iter().filter(|_| has_ended) {
            write(to, table, &Vec::from_iter(entries[1..].iter().map(with_batch)), false).await?;
        }
        to.control(Control::Commit).await
    }

    async fn table(
        &self,
        to: &mut dyn Connection,
        address: &Address,
        name: &str,
        like: &Entry,
    ) -> Result<Table> {
        let key = (name == self.runs).then(|| "id_batch".to_owned());
        let name = TableName::parse(name, address.dialect)?;
        if let Some(columns) = name.columns(to).await? {
            return Ok(Table { name, columns, can_load: false });
        }
        if !self.create {
            return Err(name.missing());
        }
        let columns = like.iter().map(|(name, value)| ((*name).to_owned(), kind(value))).collect();
        let new = NewTable { columns, primary_key: Vec::from_iter(key), ..NewTable::default() };
        let (create, table) = new.define(&name);
        to.run(&create).await.map(|()| table)
    }

    fn run_entry(&self, log: &Log, has_ended: bool) -> Result<Entry> {
        let report = log.report;
        let mut counts = [0; 7];
        for (column, step) in &self.lines {
            let known = || COUNTERS[..6].iter().copied();
            let at = known().position(|it| it == column);
            let at = at.ok_or_else(|| Error::unknown("counter", column, known()))?;
            if !report.steps.iter().any(|it| it.name == *step) {
                return Err(Error::unknown("step", step, report.steps.iter().map(|it| &*it.name)));
            }
            counts[at] = numbers(&report.counters(step))[at];
        }
        counts[6] = report.steps.iter().map(|it| it.counters.errors).sum();
        counts[6] = counts[6].max(u64::from(report.status == Status::Failed));
        let status = match report.status {
            _ if !has_ended => "start",
            Status::Finished => "end",
            _ => "stop",
        };
        let long_ago = NaiveDate::from_ymd_opt(1900, 1, 1).map(NaiveDateTime::from);
        let start = time(report.started_at);
        Ok(vec![
            ("id_batch", 0.into()),
            ("channel_id", log.channel.clone().into()),
            ("transname", report.name.clone().into()),
            ("status", status.into()),
        ]
        .into_iter()
        .chain(counted(counts))
        .chain([
            // What an incremental load covers: from the start of the last run that succeeded.
            ("startdate", long_ago.into()),
            ("enddate", start.clone()),
            ("logdate", time(Utc::now())),
            ("depdate", start.clone()),
            ("replaydate", start),
            ("log_field", report.error.as_ref().map(Error::to_string).into()),
        ])
        .collect())
    }
}

#[async_trait]
impl TransformationListener for LogTables {
    async fn started(&self, report: &Report) -> Result<()> {
        self.record(report, false).await.map_err(|it| it.prefixed("cannot write the log tables"))
    }

    async fn finished(&self, report: &Report) -> Result<()> {
        self.record(report, true).await.map_err(|it| it.prefixed("cannot write the log tables"))
    }
}

/// Gives a run's entries. The first of each list is blank, and only shows the columns.
struct Log<'a> {
    report: &'a Report,
    channel: String,
}

impl<'a> Log<'a> {
    fn new(report: &'a Report) -> Self {
        let identity = format!("{} {:?} {}", report.name, report.started_at, std::process::id());
        Self { report, channel: format!("{:016x}", XxHash3_64::oneshot(identity.as_bytes())) }
    }

    fn entry(
        &self,
        own: [(&'static str, Value<'static>); 2],
        step: &str,
        copy: usize,
        counts: [u64; 7],
    ) -> Entry {
        let names = [
            ("transname", self.report.name.clone().into()),
            ("stepname", step.to_owned().into()),
            ("step_copy", (copy as i64).into()),
        ];
        [("id_batch", 0.into())]
            .into_iter()
            .chain(own)
            .chain(names)
            .chain(counted(counts))
            .collect()
    }

    fn steps(&self) -> Vec<Entry> {
        let own = || [("channel_id", self.channel.clone().into()), ("log_date", time(Utc::now()))];
        let steps = self
            .report
            .steps
            .iter()
            .map(|it| self.entry(own(), &it.name, it.copy, numbers(&it.counters)));
        [self.entry(own(), "", 0, [0; 7])].into_iter().chain(steps).collect()
    }

    fn snapshots(&self) -> Vec<Entry> {
        let entry =
            |number: usize, at, step: &str, copy, counts, [queued_in, queued_out]: [u64; 2]| {
                let own = [("seq_nr", (number as i64).into()), ("logdate", time(at))];
                let mut entry = self.entry(own, step, copy, counts);
                entry.push(("input_buffer_rows", (queued_in as i64).into()));
                entry.push(("output_buffer_rows", (queued_out as i64).into()));
                entry
            };
        let Report { started_at, snapshots, steps, .. } = self.report;
        let mut entries = vec![entry(0, *started_at, "", 0, [0; 7], [0; 2])];
        let mut before = vec![[0; 7]; steps.len()];
        for (snapshot, number) in snapshots.iter().zip(1..) {
            for (step, before) in snapshot.steps.iter().zip(&mut before) {
                let now = numbers(&step.counters);
                let since = std::array::from_fn(|at| now[at].saturating_sub(before[at]));
                let (at, queued) =
                    (*started_at + snapshot.elapsed, [step.queued_in, step.queued_out]);
                entries.push(entry(number, at, &step.name, step.copy, since, queued));
                *before = now;
            }
        }
        entries
    }
}

/// In the order of [`COUNTERS`].
fn numbers(it: &Counters) -> [u64; 7] {
    [it.read, it.written, it.updated, it.input, it.output, it.rejected, it.errors]
}

fn counted(counts: [u64; 7]) -> impl Iterator<Item = (&'static str, Value<'static>)> {
    COUNTERS.into_iter().zip(counts.map(|count| (count as i64).into()))
}

fn time(time: DateTime<Utc>) -> Value<'static> {
    time.naive_utc().into()
}

fn kind(value: &Value) -> Type {
    match value {
        Value::Integer(_) => Type::Integer,
        Value::Timestamp(_) => Type::Timestamp,
        _ => Type::String,
    }
}

/// The largest value of a column, among the rows that meet a condition on `{columns}` and `value`.
async fn largest<T: serde::de::DeserializeOwned + 'static>(
    to: &mut dyn Connection,
    table: &Table,
    column: &str,
    condition: &str,
    value: &str,
) -> Result<Option<T>> {
    let dialect = table.name.dialect;
    let mut sql = String::new();
    for (part, is_name) in condition.split(['{', '}']).zip([false, true].into_iter().cycle()) {
        sql += &if is_name { dialect.list(&table.with([part])?.columns) } else { part.to_owned() };
    }
    let sql = format!(
        "SELECT max({}) FROM {} {sql}",
        dialect.list(&table.with([column])?.columns),
        table.name
    );
    let query = Statement::with_values(
        &sql,
        dialect,
        (!condition.is_empty()).then(|| value.to_owned().into()),
    )?;
    let kind = if column == "id_batch" { Type::Integer } else { Type::Timestamp };
    let found =
        fetch(to, &query, &once()?, &Arc::new(Schema::new([kind.field(column)]))).await?.rows;
    Row::all(&found).next().map_or(Ok(None), |row| row.get(column))
}

/// Inserts entries, or updates the rows that have their `id_batch` and `channel_id`.
async fn write(
    to: &mut dyn Connection,
    table: &Table,
    entries: &[Entry],
    updates: bool,
) -> Result<()> {
    let Some(first) = entries.first() else { return Ok(()) };
    let kept: Vec<usize> =
        (0..first.len()).filter(|at| table.with([first[*at].0]).is_ok()).collect();
    let table = table.with(kept.iter().map(|at| first[*at].0))?;
    let schema = types::schema_of(kept.iter().map(|at| kind(&first[*at].1).field(first[*at].0)))?;
    let mut builder = BatchBuilder::new(schema, entries.len())?;
    for entry in entries {
        builder.push_row(kept.iter().zip(&table.columns).map(|(at, column)| {
            match (&entry[*at].1, column.limit) {
                (Value::Timestamp(time), Limit::Fraction(..6)) => time.with_nanosecond(0).into(),
                (value, _) => value.clone(),
            }
        }))?;
    }
    let rows = table.fit(&builder.finish()?)?;
    let change = if updates { Change::update(table, 2) } else { Change::insert(table) };
    change.apply(to, &[rows]).await.map(drop)
}
