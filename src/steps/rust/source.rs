//! Feeding a run from a program.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Poll, Waker, ready};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use tokio::sync::{Semaphore, mpsc};

use super::{AnyError, Bind, Once};
use crate::error::{Error, Result};
use crate::row::serde::Layout;
use crate::row::{Type, batch, convert, types};
use crate::step::{
    Binder, Bound, Context, Flow, Input, Output, Ports, Record, Snapshot, Step, StepConfig,
};

/// A source of the values of an iterator. It serves one run.
pub fn from_iter<T: Record>(
    values: impl IntoIterator<Item = T, IntoIter: Send + 'static>,
) -> impl StepConfig {
    from_stream(futures::stream::iter(values))
}

/// A source of the values of a stream, which is polled only as fast as the run takes rows. It
/// serves one run.
///
/// ```
/// # use samovar::{Transformation, steps::{Filter, from_stream}};
/// # #[tokio::main] async fn main() -> samovar::Result<()> {
/// let even: Vec<i64> = Transformation::new("even")
///     .step("numbers", from_stream(tokio_stream::iter(1..=6)))
///     .step("kept", Filter::new("value % 2 = 0"))
///     .collect()
///     .await?;
/// assert_eq!(even, [2, 4, 6]);
/// # Ok(()) }
/// ```
pub fn from_stream<T: Record>(stream: impl Stream<Item = T> + Send + 'static) -> impl StepConfig {
    try_from_stream(stream.map(Ok::<T, Infallible>))
}

/// Like [`from_stream`], but an error in the stream fails the run.
pub fn try_from_stream<T: Record, E: Into<AnyError>>(
    stream: impl Stream<Item = Result<T, E>> + Send + 'static,
) -> impl StepConfig {
    records(stream.map(|item| item.map_err(Error::caused_by)).boxed(), None)
}

/// A source that can go on from a checkpoint. `open` is given how many values have been read
/// already, and returns a stream of the rest.
///
/// ```
/// # use samovar::steps::from_position;
/// let squares = from_position(|read| tokio_stream::iter((read..1000).map(|n| Ok::<_, samovar::Error>(n * n))));
/// ```
pub fn from_position<T: Record, E: Into<AnyError>, S>(
    open: impl Fn(u64) -> S + Send + Sync + 'static,
) -> impl StepConfig
where
    S: Stream<Item = Result<T, E>> + Send + 'static,
{
    let open: Open<T> =
        Arc::new(move |read| Ok(open(read).map(|item| item.map_err(Error::caused_by)).boxed()));
    Bind(Ports::source(), move |_: &mut Binder| {
        Ok(bind_records(&open, None).resumable_as("from_position"))
    })
}

/// A source of Arrow batches that have this schema. Its columns are converted to the nearest
/// [`Type`]. It serves one run.
pub fn from_batches<E: Into<AnyError>>(
    schema: SchemaRef,
    batches: impl Stream<Item = Result<RecordBatch, E>> + Send + 'static,
) -> impl StepConfig {
    let stream = once(batches.map(|item| item.map_err(Error::caused_by)).boxed());
    Bind(Ports::source(), move |_: &mut Binder| {
        let fields =
            schema.fields().iter().map(|it| Ok(Type::of(it.data_type())?.field(it.name())));
        let schema = types::schema_of(fields.collect::<Result<Vec<_>>>()?)?;
        let bound = Bound::new(Arc::clone(&schema));
        let put = move |batches: Vec<RecordBatch>, output: &mut Output| {
            batches.into_iter().try_for_each(|rows| {
                output.count_input(rows.num_rows());
                let columns = schema.fields().iter().map(|field| {
                    let column = rows.column(types::position(rows.schema_ref(), field.name())?);
                    convert::normalize(Arc::clone(column))
                        .map_err(|error| error.in_field(field.name()))
                });
                output.put_batch(batch::new(
                    Arc::clone(&schema),
                    columns.collect::<Result<_>>()?,
                    rows.num_rows(),
                )?)
            })
        };
        Ok(source(bound, &stream, 1, None, put))
    })
}

/// A source, and the [`Feed`] that sends it values. `capacity` values may wait. It serves one run.
///
/// ```
/// # use samovar::{Transformation, steps::channel};
/// # #[tokio::main] async fn main() -> samovar::Result<()> {
/// let (feed, source) = channel::<String>(64);
/// let run = Transformation::new("fed").step("words", source).execute().await?;
/// feed.send("hello".to_owned()).await?;
/// feed.finish();
/// assert_eq!(run.wait_until_finished().await?.counters("words").written, 1);
/// # Ok(()) }
/// ```
pub fn channel<T: Record>(capacity: usize) -> (Feed<T>, impl StepConfig) {
    let (sender, mut receiver) = mpsc::channel(capacity.clamp(1, Semaphore::MAX_PERMITS));
    let is_finished = Arc::new(AtomicBool::new(false));
    let feed = Feed { sender, is_finished: Arc::clone(&is_finished) };
    let is_stopping = Arc::new(AtomicBool::new(false));
    let stop = Arc::clone(&is_stopping);
    let stream = futures::stream::poll_fn(move |cx| {
        let is_stopping = is_stopping.load(SeqCst);
        if is_stopping {
            receiver.close();
        }
        Poll::Ready(match ready!(receiver.poll_recv(cx)) {
            Some(value) => Some(Ok(value)),
            None if is_stopping || is_finished.load(SeqCst) => None,
            None => Some(Err(Error::new("its feed was dropped unfinished")
                .help("call `Feed::finish` after the last value"))),
        })
    });
    (feed, records(stream.boxed(), Some(stop)))
}

/// Sends values into a run. To share it between tasks, put it in an `Arc`.
///
/// Dropping it without calling [`finish`](Self::finish) fails the run, so that a producer that
/// fails or panics cannot have half its rows committed.
pub struct Feed<T> {
    sender: mpsc::Sender<T>,
    is_finished: Arc<AtomicBool>,
}

impl<T> Feed<T> {
    /// Waits for room, then sends. Fails if the run takes no more rows. A value that was sent is
    /// processed even if the run then stops safely.
    pub async fn send(&self, value: T) -> Result<()> {
        self.sender.send(value).await.map_err(|_| Error::new("the run takes no more rows"))
    }

    /// Ends the input.
    pub fn finish(self) {
        self.is_finished.store(true, SeqCst);
    }
}

type Items<T> = BoxStream<'static, Result<T>>;

/// Gives the items from this position on.
type Open<T> = Arc<dyn Fn(u64) -> Result<Items<T>> + Send + Sync>;

fn once<T: 'static>(stream: Items<T>) -> Open<T> {
    let stream = Once::new(stream);
    Arc::new(move |_| stream.take())
}

fn records<T: Record>(stream: Items<T>, stop: Option<Arc<AtomicBool>>) -> impl StepConfig {
    let open = once(stream);
    Bind(Ports::source(), move |_: &mut Binder| Ok(bind_records(&open, stop.clone())))
}

fn bind_records<T: Record>(open: &Open<T>, stop: Option<Arc<AtomicBool>>) -> Bound {
    let layout = Arc::new(Layout::of::<T>());
    let bound = Bound::new(Arc::clone(&layout.schema));
    let put = move |values, output: &mut Output| {
        output.count_input(Vec::len(&values));
        output.put_records(values, &layout);
        Ok(())
    };
    source(bound, open, usize::MAX, stop, put)
}

/// `put` is given at most `most` items at a time.
fn source<T: Send + 'static>(
    bound: Bound,
    open: &Open<T>,
    most: usize,
    stop: Option<Arc<AtomicBool>>,
    put: impl Fn(Vec<T>, &mut Output) -> Result<()> + Clone + Send + Sync + 'static,
) -> Bound {
    let open = Arc::clone(open);
    let step = move || StreamStep {
        open: Arc::clone(&open),
        read: 0,
        stream: None,
        next: None,
        most,
        stop: stop.clone(),
        put: put.clone(),
    };
    bound
        .stage(step)
        .single("a stream has one reader")
        .not_resumable("a stream cannot be read again; use `from_position`")
}

struct StreamStep<T, F> {
    open: Open<T>,
    /// How many items have been put.
    read: u64,
    /// `None` before `init`, and after its end.
    stream: Option<Items<T>>,
    /// What `poll_ready` got.
    next: Option<Result<T>>,
    most: usize,
    /// Set to have the stream give what it holds and end. Without it, the stream is dropped.
    stop: Option<Arc<AtomicBool>>,
    put: F,
}

impl<T: Send + 'static, F: Fn(Vec<T>, &mut Output) -> Result<()> + Send + 'static> Step
    for StreamStep<T, F>
{
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.read = context.restored().get()?.unwrap_or(0);
        self.stream = Some((self.open)(self.read)?);
        Ok(())
    }

    async fn process_row(&mut self, _: &mut Input, output: &mut Output) -> Result<Flow> {
        let mut items = Vec::new();
        // No wake-up is lost: the task polls with its own waker before it waits.
        let mut cx = std::task::Context::from_waker(Waker::noop());
        while items.len() < self.most.min(output.batch_size())
            && Step::poll_ready(self, &mut cx).is_ready()
            && let Some(item) = self.next.take()
        {
            items.push(item?);
        }
        self.read += items.len() as u64;
        (self.put)(items, output)?;
        Ok(if self.stream.is_some() { Flow::Wait } else { Flow::Done })
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        if let (None, Some(stream)) = (&self.next, &mut self.stream) {
            self.next = ready!(stream.poll_next_unpin(cx));
            if self.next.is_none() {
                self.stream = None;
            }
        }
        Poll::Ready(())
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put(&self.read)
    }

    fn stop(&mut self) -> Flow {
        match &self.stop {
            Some(stop) => stop.store(true, SeqCst),
            None => self.stream = None,
        }
        Flow::Continue
    }
}
