//! Tests of steps and transformations, with given rows and virtual time.
//!
//! Where time plays no part, [`replace`](Transformation::replace) the sources and
//! [`preview`](Transformation::preview) a step. Otherwise use a [`Harness`].

use std::time::Duration;

use futures::TryStreamExt;
use tokio::time::{Instant, timeout_at};

use crate::error::{Error, Result};
use crate::step::{Record, StepConfig};
use crate::steps::{Feed, channel};
use crate::{Report, RowStream, Transformation};

/// tokio's paused clock moves only when no task can work, so this waits for just that.
const TICK: Duration = Duration::from_millis(1);

/// A run that is fed `I`s by hand, and gives `O`s. Each call returns the rows that it has caused,
/// once the run has nothing more to do.
///
/// It needs tokio's clock to be paused, which takes tokio's feature `test-util`. Time then passes
/// only by [`advance`](Self::advance), and by a millisecond for each call.
///
/// ```
/// use std::time::Duration;
/// use samovar::{steps::Throttle, testing::Harness};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> samovar::Result<()> {
/// // In a `#[tokio::test(start_paused = true)]`:
/// let mut throttle = Harness::<i64, i64>::of_step(Throttle::new(1.0)).await?;
/// assert_eq!(throttle.put([1, 2, 3]).await?, [1]);
/// assert_eq!(throttle.advance(Duration::from_secs(1)).await?, [2]);
/// assert_eq!(throttle.finish().await?, [3]);
/// # Ok(()) }
/// ```
pub struct Harness<I, O> {
    feed: Feed<I>,
    rows: RowStream<O>,
}

impl<I: Record, O: Record> Harness<I, O> {
    /// Runs one step.
    pub async fn of_step(step: impl StepConfig) -> Result<Self> {
        let (feed, source) = Self::feed()?;
        let alone = Transformation::new("test").step("given", source).step("tested", step);
        Ok(Self { feed, rows: alone.stream().await? })
    }

    /// Feeds a transformation in place of its step `source`, and reads the step or port `output`.
    /// As in a [preview](Transformation::preview), only what feeds that runs, and nothing is
    /// written.
    pub async fn new(transformation: &Transformation, source: &str, output: &str) -> Result<Self> {
        let (feed, given) = Self::feed()?;
        let rows = transformation.clone().replace(source, given).preview_stream(output).await?;
        Ok(Self { feed, rows })
    }

    /// Feeds it rows.
    pub async fn put(&mut self, rows: impl IntoIterator<Item = I>) -> Result<Vec<O>> {
        for row in rows {
            // The run has ended. What it gave, or why it failed, comes next.
            if self.feed.send(row).await.is_err() {
                break;
            }
        }
        self.advance(Duration::ZERO).await
    }

    /// Lets time pass, for timers, throttles, timeouts and idle watermarks.
    pub async fn advance(&mut self, time: Duration) -> Result<Vec<O>> {
        let (deadline, mut rows) = (Instant::now() + time + TICK, Vec::new());
        while let Ok(row) = timeout_at(deadline, self.rows.try_next()).await {
            let Some(row) = row? else { break };
            rows.push(row);
        }
        Ok(rows)
    }

    /// Ends the input, and lets the run take all the time that it needs to end.
    pub async fn finish(self) -> Result<Vec<O>> {
        self.feed.finish();
        self.rows.try_collect().await
    }

    /// The counters and watermarks so far.
    pub fn report(&self) -> Report {
        self.rows.run().report()
    }

    fn feed() -> Result<(Feed<I>, impl StepConfig)> {
        let (before, real) = (Instant::now(), std::time::Instant::now());
        while real.elapsed() < Duration::from_micros(1) {}
        if Instant::now() != before {
            return Err(Error::invalid("a harness needs tokio's clock to be paused")
                .help("write `#[tokio::test(start_paused = true)]`"));
        }
        Ok(channel(usize::MAX))
    }
}
