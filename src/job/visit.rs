//! One turn of an entry: its row, its tries and its timeout.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use super::agenda::Visit;
use super::execution::{ANSWERED_NO, Execution};
use super::{Context, EntryReport};
use crate::error::{Error, ErrorKind, Result, catch_panic};
use crate::row::batch;
use crate::runtime::Checkpoints;
use crate::step::{Level, ResultRows, Results};

const BACKOFF: Duration = Duration::from_secs(1);

/// Where a visit is in its rows: a block's position and first row, and its rows.
pub(super) type Cursor = (usize, usize, RecordBatch);

impl Execution {
    /// Runs an entry, or its next row.
    pub async fn visit(
        self: Arc<Self>,
        visit: Visit,
        mut cursor: Option<Cursor>,
        checkpoints: Option<Checkpoints>,
    ) -> (u64, Results, Option<Cursor>) {
        let entry = &self.job.entries[visit.entry];
        let mut given = visit.so_far.unwrap_or_else(|| visit.given.clone());
        let results = async {
            if entry.is_for_each_row {
                match row(&visit.given.rows, visit.rows_done, &mut cursor).await? {
                    Some(row) => given.rows = row.into(),
                    None => return Ok(Results { has_succeeded: true, error: None, ..given }),
                }
            }
            let is_later_row = visit.rows_done > 0;
            self.tries(Context { checkpoints, is_later_row, ..self.context(visit.entry, given) })
                .await
        };
        let span = tracing::error_span!("entry", entry = entry.name);
        let results = catch_panic(results).instrument(span).await;
        (visit.id, results.unwrap_or_else(|error| visit.given.failed(entry.blame(error))), cursor)
    }

    async fn tries(self: &Arc<Self>, context: Context) -> Result<Results> {
        let entry = &self.job.entries[context.position];
        let retries = entry.retries.as_ref().map_or(Ok(0), |it| context.setting(it))?;
        let backoff = entry.backoff.as_ref().map_or(Ok(BACKOFF), |it| context.duration(it))?;
        let timeout = entry.timeout.as_ref().map(|it| context.duration(it)).transpose()?;
        let mut tried = 0;
        loop {
            let fresh = self.context(context.position, context.results.clone());
            let (checkpoints, is_later_row) = (context.checkpoints.clone(), context.is_later_row);
            let context = Context { checkpoints, is_later_row, ..fresh };
            let results = self.try_once(context, timeout.filter(|it| !it.is_zero())).await?;
            if results.has_succeeded || tried == retries || self.cancel.is_cancelled() {
                return Ok(results);
            }
            let wait = backoff.saturating_mul(1 << tried.min(6));
            let why =
                results.error.as_ref().map_or("it did not succeed".to_owned(), Error::to_string);
            self.log.warn(
                &entry.name,
                format!("trying again in {}: {why}", humantime::format_duration(wait)),
            );
            self.cancel.run_until_cancelled(sleep(wait)).await.ok_or_else(Error::cancelled)?;
            tried += 1;
        }
    }

    async fn try_once(&self, mut context: Context, timeout: Option<Duration>) -> Result<Results> {
        let (position, start) = (context.position, Instant::now());
        let declared = &self.job.entries[position];
        let entry =
            declared.entry.as_ref().ok_or_else(|| Error::invalid("it could not be loaded"))?;
        let report = self.progress.change(position, EntryReport::start);
        for listener in &self.job.listeners {
            listener.entry_started(&report).await?;
        }
        tracing::info!("Starting");
        self.log.show(Level::Info, &declared.name, "Starting");
        let earlier = context.results.error.clone().filter(|_| declared.keeps_errors);
        let answer = tokio::select! {
            biased;
            answer = catch_panic(entry.run(&mut context)) => answer,
            () = self.cancel.cancelled() => Err(Error::cancelled()),
            () = sleep(timeout.unwrap_or_default()), if timeout.is_some() => {
                Err(Error::timed_out(timeout.unwrap_or_default()))
            }
        };
        context.cancel.cancel();
        context.tasks.close();
        context.tasks.wait().await;
        let results = match answer {
            Ok(has_succeeded) => Results { has_succeeded, error: earlier, ..context.results },
            Err(error) => {
                context.results.log.record(Level::Error, &declared.name, &error.to_string());
                context.results.failed(declared.blame(error.map_problems(as_failure)))
            }
        };
        tracing::info!(succeeded = results.has_succeeded, "Finished");
        let answer = if results.has_succeeded { "Succeeded" } else { "Did not succeed" };
        self.log.show(Level::Info, &declared.name, answer);
        let report = self.progress.change(position, |it| it.finish(&results, start.elapsed()));
        for listener in &self.job.listeners {
            listener.entry_finished(&report, &results).await?;
        }
        Ok(results)
    }
}

/// Whatever stopped an entry, the job had started by then.
fn as_failure(error: Error) -> Error {
    match error.kind() {
        _ if error.code() == Some(ANSWERED_NO) => error.with_code("child"),
        ErrorKind::Init | ErrorKind::Invalid if !error.is_endless() => {
            error.with_kind(ErrorKind::Failed)
        }
        _ => error,
    }
}

/// The row at `index`, if there is one. `cursor` is at it or before it.
async fn row(
    rows: &ResultRows,
    index: usize,
    cursor: &mut Option<Cursor>,
) -> Result<Option<RecordBatch>> {
    loop {
        let (next, start) = match cursor {
            Some((_, start, batch)) if index < *start + batch.num_rows() => {
                return batch::compact(&batch.slice(index - *start, 1)).map(Some);
            }
            Some((block, start, batch)) => (*block + 1, *start + batch.num_rows()),
            None => (0, 0),
        };
        let Some(block) = rows.blocks.get(next) else { return Ok(None) };
        *cursor = Some((next, start, block.load().await?));
    }
}
