//! An async function over records, with a bound on the calls under way.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;

use super::AnyError;
use super::records::{Fields, Origin, Records};
use crate::error::{Error, Result};
use crate::row::serde::Layout;

use crate::step::{
    Binder, Bound, Context, Flow, Input, MailboxExecutor, Output, Progress, Record, Snapshot, Step,
    StepConfig,
};

type Call<A, B> = Arc<dyn Fn(A) -> BoxFuture<'static, Result<B>> + Send + Sync>;

/// Turns each row into another by awaiting `f`, with at most `limit` calls under way in each copy.
///
/// Each call is a tokio task, dropped if the run ends first. Rows keep their order unless the
/// step is made [`unordered`](MapAsync::unordered).
///
/// ```
/// # use samovar::{Transformation, steps::{Generate, map_async}};
/// # async fn fetch_name(id: i64) -> String { format!("user {id}") }
/// # #[tokio::main] async fn main() -> samovar::Result<()> {
/// let names: Vec<String> = Transformation::new("names")
///     .step("ids", Generate::new(100))
///     .step("fetched", map_async(16, fetch_name))
///     .collect()
///     .await?;
/// assert_eq!(names[99], "user 100");
/// # Ok(()) }
/// ```
pub fn map_async<A: Record, B: Record, F>(
    limit: usize,
    f: impl Fn(A) -> F + Send + Sync + 'static,
) -> MapAsync<A, B>
where
    F: Future<Output = B> + Send + 'static,
{
    try_map_async(limit, move |record| futures::FutureExt::map(f(record), Ok::<B, Infallible>))
}

/// Like [`map_async`], but a row for which `f` fails goes to `errors`, or else fails the run.
pub fn try_map_async<A: Record, B: Record, E, F>(
    limit: usize,
    f: impl Fn(A) -> F + Send + Sync + 'static,
) -> MapAsync<A, B>
where
    E: Into<AnyError>,
    F: Future<Output = Result<B, E>> + Send + 'static,
{
    let call: Call<A, B> = Arc::new(move |record| {
        let future = f(record);
        Box::pin(async { future.await.map_err(Error::caused_by) })
    });
    MapAsync { call, limit, is_ordered: true }
}

/// The step that [`map_async`] makes.
pub struct MapAsync<A, B> {
    call: Call<A, B>,
    limit: usize,
    is_ordered: bool,
}

impl<A, B> MapAsync<A, B> {
    /// Lets each row go on when its call ends, so that a slow call holds up no other.
    #[must_use]
    pub fn unordered(self) -> Self {
        Self { is_ordered: false, ..self }
    }
}

#[async_trait]
impl<A: Record, B: Record> StepConfig for MapAsync<A, B> {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        if self.limit == 0 {
            return Err(Error::invalid("the limit on calls under way must be at least 1"));
        }
        let (call, limit, is_ordered) = (Arc::clone(&self.call), self.limit, self.is_ordered);
        let (fields, layout) = (Fields::bind::<A>(binder), Arc::new(Layout::of::<B>()));
        Ok(Fields::bound::<A>(&layout).resumable().stage(move || MapAsyncStep {
            config: Self { call: Arc::clone(&call), limit, is_ordered },
            records: Records::new(&fields),
            layout: Arc::clone(&layout),
            mailbox: None,
            results: VecDeque::new(),
            started: 0,
            emitted: 0,
            watermarks: VecDeque::new(),
            progress: Progress::Watermark(crate::row::Time::MIN),
        }))
    }
}

struct MapAsyncStep<A, B> {
    config: MapAsync<A, B>,
    records: Records<A>,
    layout: Arc<Layout>,
    mailbox: Option<MailboxExecutor<Self>>,
    /// In the order in which they go on; `None` for a call that a later one has overtaken.
    results: VecDeque<Option<(Result<B>, Origin)>>,
    started: usize,
    emitted: usize,
    /// Each with how many calls had started when it came. It goes on when those have.
    watermarks: VecDeque<(usize, Progress)>,
    /// The input's, when it was last looked at.
    progress: Progress,
}

impl<A: Record, B: Record> MapAsyncStep<A, B> {
    /// A watermark follows every call that started before it. Where calls can overtake each other,
    /// none starts after it until it has gone.
    fn pass_watermarks(&mut self, input: &Input, output: &mut Output) -> Result<()> {
        if std::mem::replace(&mut self.progress, input.progress()) != self.progress {
            self.watermarks.push_back((self.started, self.progress));
        }
        while let Some((_, progress)) =
            self.watermarks.pop_front_if(|(started, _)| *started <= self.emitted)
        {
            output.put_progress(progress)?;
        }
        Ok(())
    }

    fn may_start(&self, input: &Input) -> bool {
        let is_behind_watermark = !self.config.is_ordered && !self.watermarks.is_empty();
        self.started - self.emitted < self.config.limit
            && !is_behind_watermark
            && !input.is_flushing()
    }

    fn file(&mut self, number: usize, result: Result<B>, origin: Origin) {
        let place = if self.config.is_ordered { number - self.emitted } else { self.results.len() };
        self.results.resize_with(self.results.len().max(place + 1), || None);
        self.results[place] = Some((result, origin));
    }
}

impl<A: Record, B: Record> Step for MapAsyncStep<A, B> {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.mailbox = Some(context.mailbox()?);
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let mut mapped = Vec::new();
        while let Some((result, origin)) = self.results.pop_front_if(|it| it.is_some()).flatten() {
            self.emitted += 1;
            match result {
                Ok(record) => mapped.push(record),
                Err(error) => origin.reject(error, output)?,
            }
        }
        output.put_records(mapped, &self.layout);
        self.pass_watermarks(input, output)?;
        while let Some(mailbox) = self.mailbox.as_ref().filter(|_| self.may_start(input)) {
            let Some(record) = self.records.next(input, output)? else {
                return Ok(Flow::NeedInput);
            };
            let (number, origin) = (self.started, self.records.origin());
            self.started += 1;
            mailbox.spawn((self.config.call)(record), move |step, result, _| {
                step.file(number, result, origin);
                Ok(())
            });
        }
        Ok(Flow::Wait)
    }

    fn can_snapshot(&self) -> bool {
        self.started == self.emitted
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        self.records.snapshot(to)
    }
}
