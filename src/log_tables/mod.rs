//! Kettle's log tables, kept by a listener.

mod entries;
mod table;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use chrono::{NaiveDateTime, TimeDelta, Utc};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use self::entries::{Entry, Log};
use self::table::{LogTable, Opened};
use crate::database::{Access, Address, Connection, Control, Url, is_about_a_row};
use crate::error::Result;

use crate::runtime::{Report, TransformationListener};
use crate::step::{Frame, LogEntry, Variables};
use crate::sync::Lock;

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
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogTables {
    /// The database, as in `read_table`.
    url: Url,
    /// Has a row for each run.
    runs: Option<LogTable>,
    /// Has a row for each copy of a step.
    steps: Option<LogTable>,
    /// Has each snapshot of each copy of a step.
    performance: Option<LogTable>,
    /// Has a row for the run and for each copy of a step, as Kettle's logging channels.
    channels: Option<LogTable>,
    /// Has the run's start and stop, as Kettle's metrics.
    metrics: Option<LogTable>,
    /// For a counter of a run's row, such as `lines_read`, the step that it counts for.
    #[serde(default)]
    lines: IndexMap<String, String>,
    /// How many milliseconds lie between the snapshots for `performance`.
    snapshot_millis: Option<u64>,
    /// Makes the tables that are missing.
    #[serde(default)]
    create: bool,
    /// Takes values and names as Kettle does, and writes local times.
    #[serde(default)]
    lenient: bool,
    /// The `id_batch` of each run that is under way, by its channel.
    #[serde(skip)]
    batches: Arc<Mutex<HashMap<String, i64>>>,
    /// Where the steps of a file's run find its row.
    #[serde(skip)]
    entry: Arc<Mutex<Option<LogEntry>>>,
}

impl LogTables {
    /// Keeps a row for each run in `table`: Kettle's transformation log table.
    pub fn new(url: impl Into<String>, table: impl Into<String>) -> Self {
        Self { url: Url(url.into()), runs: Some(LogTable::new(table.into())), ..Self::default() }
    }

    /// At a run's end, also adds a row for each step copy to this table.
    #[must_use]
    pub fn steps(self, table: impl Into<String>) -> Self {
        Self { steps: Some(LogTable::new(table.into())), ..self }
    }

    /// At a run's end, also adds its [snapshots](crate::Transformation::snapshot_every) to this
    /// table, each with what has been counted since the one before.
    #[must_use]
    pub fn performance(self, table: impl Into<String>) -> Self {
        Self { performance: Some(LogTable::new(table.into())), ..self }
    }

    /// Has a column of the run's row, such as `lines_read`, count for this step. The others are 0.
    #[must_use]
    pub fn lines(mut self, column: &str, step: impl Into<String>) -> Self {
        self.lines.insert(column.to_lowercase(), step.into());
        self
    }

    /// Makes the tables that are missing.
    #[must_use]
    pub fn create(self) -> Self {
        Self { create: true, ..self }
    }

    pub(crate) fn snapshot_interval(&self) -> Option<Duration> {
        self.snapshot_millis.map(|millis| Duration::from_millis(millis.max(1)))
    }

    /// The same for one run of a file.
    pub(crate) fn expanded(&self, variables: &Variables, frame: &Frame) -> Result<Self> {
        let (url, entry) = (Url(variables.expand(&self.url.0)?), Arc::clone(&frame.log_entry));
        let mut it = Self { url, entry, ..self.clone() };
        let tables =
            [&mut it.runs, &mut it.steps, &mut it.performance, &mut it.channels, &mut it.metrics];
        for table in tables.into_iter().flatten() {
            table.table = variables.expand(&table.table)?;
        }
        Ok(it)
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
        let log = Log::new(report, self);
        let (run, mut runs) = (log.run(has_ended)?, None);
        if let Some(table) = &self.runs {
            runs = Some(table.open(to, address.dialect, self, &run, true).await?);
        }
        // All are looked for at the start, while a missing one can still stop the run.
        let mut details = Vec::new();
        for (table, entries) in [
            (&self.steps, log.steps()),
            (&self.performance, log.snapshots()),
            (&self.channels, log.channels()),
            (&self.metrics, log.metrics()),
        ] {
            let Some(table) = table else { continue };
            details
                .push((table.open(to, address.dialect, self, &entries[0], false).await?, entries));
        }

        to.control(Control::Begin).await?;
        let own = self.batches.locked().get(&log.channel).copied();
        let batch = match (own, &runs) {
            (Some(batch), _) => batch,
            (None, Some(runs)) => {
                runs.largest::<i64>(to, "id_batch", Vec::new()).await?.unwrap_or(0) + 1
            }
            (None, None) => 0,
        };
        let with_batch =
            |entry: &Entry| [vec![("id_batch", batch.into())], entry[1..].to_vec()].concat();
        if let Some(runs) = &runs {
            let since = last_success(to, runs, &report.name).await?;
            *self.entry.locked() = Some(LogEntry { batch, since });
            write_run(to, runs, with_batch(&run), since, own.is_some(), has_ended).await?;
        }
        for (table, entries) in details.iter().filter(|_| has_ended) {
            table.write(to, &Vec::from_iter(entries[1..].iter().map(with_batch)), None).await?;
        }
        for table in runs.iter().chain(details.iter().map(|it| &it.0)).filter(|_| has_ended) {
            let age = table
                .options
                .keep_days
                .and_then(|days| TimeDelta::try_seconds((days * 86_400.0) as i64));
            if let Some(oldest) = age.and_then(|age| Utc::now().checked_sub_signed(age)) {
                table.delete_before(to, log.time(oldest), &report.name).await?;
            }
        }
        to.control(Control::Commit).await?;
        let mut batches = self.batches.locked();
        _ = if has_ended {
            batches.remove(&log.channel)
        } else {
            batches.insert(log.channel, batch)
        };
        Ok(())
    }
}

/// When the last run of this name that succeeded began, which its row has as the end of its range.
async fn last_success(
    to: &mut dyn Connection,
    runs: &Opened<'_>,
    name: &str,
) -> Result<NaiveDateTime> {
    let succeeded =
        vec![("transname", name.to_owned().into()), ("status", "end".into()), ("errors", 0.into())];
    Ok(runs.largest(to, "enddate", succeeded).await?.unwrap_or(LogEntry::default().since))
}

async fn write_run(
    to: &mut dyn Connection,
    runs: &Opened<'_>,
    mut run: Entry,
    since: NaiveDateTime,
    has_started: bool,
    has_ended: bool,
) -> Result<()> {
    let keys = ["id_batch", "channel_id"].into_iter().filter_map(|it| runs.column(it)).count();
    if has_started && keys > 0 {
        run.retain(|(name, _)| *name != "startdate");
        return runs.write(to, &[run], Some(keys)).await;
    }
    // A row that could not be found again is written only once.
    if keys == 0 && !has_ended {
        return Ok(());
    }
    if let Some((_, start)) = run.iter_mut().find(|(name, _)| *name == "startdate") {
        *start = since.into();
    }
    runs.write(to, &[run], None).await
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
