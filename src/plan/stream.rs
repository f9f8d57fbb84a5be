//! Reading a run from a program.

use std::pin::Pin;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;

use crate::definition::Transformation;
use crate::error::{Error, Result};
use crate::formats::Streams;
use crate::runtime::Run;
use crate::step::{Purpose, Record, StepConfig};
use crate::steps::{Delivery, batch_sink, record_sink};

/// The name of the step that is added to hand the rows over.
const SINK: &str = "(stream)";

/// The rows that leave a run's last step. The run goes only as fast as they are taken.
///
/// It ends when the run has. If that failed, the last item is the error. Dropping it cancels the
/// run.
///
/// ```
/// use samovar::{Transformation, steps::Generate};
/// use tokio_stream::StreamExt;
///
/// # #[tokio::main] async fn main() -> samovar::Result<()> {
/// let endless = Transformation::new("endless").step("numbers", Generate::endless());
/// let mut numbers = endless.stream::<i64>().await?;
/// assert_eq!(numbers.try_next().await?, Some(1));
/// # Ok(()) }
/// ```
#[must_use = "dropping it cancels the run"]
pub struct RowStream<T> {
    run: Run,
    items: BoxStream<'static, Result<T>>,
}

impl Transformation {
    /// Starts a run, and gives the rows of its last step as `T`s.
    pub async fn stream<T: Record>(&self) -> Result<RowStream<T>> {
        self.stream_of(None, Purpose::Run).await
    }

    /// Starts a run, and gives the fields of its last step and the rows as Arrow batches.
    pub async fn batches(&self) -> Result<(SchemaRef, RowStream<RecordBatch>)> {
        self.batches_of(None, Purpose::Run).await
    }

    /// Runs it to its end, and returns the rows of its last step.
    pub async fn collect<T: Record>(&self) -> Result<Vec<T>> {
        self.stream().await?.try_collect().await
    }

    /// Starts a run in which the path `-` stands for `input` where a step reads, and for the
    /// result where one writes. So what works in a shell's pipe works on a request and its response.
    ///
    /// `input` is taken only as fast as the result is, and an error in it fails the run. This returns
    /// once the columns are known: after the first line if all are declared, and else after 1 MiB.
    ///
    /// ```
    /// use samovar::{Transformation, steps::{ReadCsv, WriteJson}};
    /// use futures::{TryStreamExt, stream};
    ///
    /// # #[tokio::main] async fn main() -> samovar::Result<()> {
    /// let to_json = Transformation::new("to JSON")
    ///     .step("upload", ReadCsv::new("-"))
    ///     .step("response", WriteJson::new("-"));
    /// let upload = stream::iter(["tea,cups\nas", "sam,2\n"].map(Ok::<_, std::io::Error>));
    /// let response: Vec<_> = to_json.pipe(upload).await?.try_collect().await?;
    /// assert_eq!(response.concat(), b"{\"tea\":\"assam\",\"cups\":2}\n");
    /// # Ok(()) }
    /// ```
    pub async fn pipe<B: Into<Bytes>, E: Into<Box<dyn std::error::Error + Send + Sync>>>(
        &self,
        input: impl Stream<Item = Result<B, E>> + Send + 'static,
    ) -> Result<RowStream<Bytes>> {
        let input = input.map(|chunk| chunk.map(Into::into).map_err(std::io::Error::other));
        // A header is written while the steps are initialised, before anyone can take it.
        let ((sender, mut receiver), abandoned) = (mpsc::channel(2), CancellationToken::new());
        let frees_the_reader = abandoned.clone().drop_guard();
        let streams = Streams::new(input.boxed(), sender, abandoned);
        let run = Self { streams, ..self.clone() }.execute().await?;
        let waiter = run.clone();
        let mut has_ended = async move { _ = waiter.wait_until_finished().await }.boxed().fuse();
        // A reader that is still waiting for input may keep the sender alive.
        let output = stream::poll_fn(move |cx| {
            let _kept = &frees_the_reader;
            if has_ended.poll_unpin(cx).is_ready() {
                receiver.close();
            }
            receiver.poll_recv(cx)
        });
        Ok(RowStream::of(run, output))
    }

    /// Starts a run in which `sink` reads the step or port `from`, or else the last step.
    async fn read_by(
        &self,
        sink: impl StepConfig,
        from: Option<&str>,
        purpose: Purpose,
    ) -> Result<Run> {
        if self.settings.checkpoints.as_ref().is_some_and(|checkpoints| checkpoints.restarts > 0) {
            return Err(Error::invalid(
                "a run that is read as a stream cannot have restarts, which would give rows twice",
            ));
        }
        let read = from.into_iter().fold(self.clone().step(SINK, sink), |read, it| read.from([it]));
        Ok(read.prepare(purpose, |_| ()).await?.start())
    }

    pub(super) async fn stream_of<T: Record>(
        &self,
        from: Option<&str>,
        purpose: Purpose,
    ) -> Result<RowStream<T>> {
        let (sender, receiver) = mpsc::channel(1);
        let run = self.read_by(record_sink::<T>(sender), from, purpose).await?;
        Ok(RowStream::new(run, receiver, Vec::into_iter))
    }

    pub(super) async fn batches_of(
        &self,
        from: Option<&str>,
        purpose: Purpose,
    ) -> Result<(SchemaRef, RowStream<RecordBatch>)> {
        let ((schema_sender, schema), (sender, receiver)) = (oneshot::channel(), mpsc::channel(1));
        let run = self.read_by(batch_sink(schema_sender, sender), from, purpose).await?;
        Ok((
            schema.await.map_err(Error::caused_by)?,
            RowStream::new(run, receiver, std::iter::once),
        ))
    }
}

impl<T: Send + 'static> RowStream<T> {
    fn new<R: Send + 'static, I>(
        run: Run,
        deliveries: mpsc::Receiver<Delivery<R>>,
        items_of: fn(R) -> I,
    ) -> Self
    where
        I: Iterator<Item = T> + Send + 'static,
    {
        // The receipt goes with the iterator, when the item after its last is asked for.
        let items = ReceiverStream::new(deliveries).flat_map(move |Delivery { rows, receipt }| {
            stream::iter(items_of(rows).inspect(move |_| {
                let _kept = &receipt;
            }))
        });
        Self::of(run, items)
    }

    fn of(run: Run, items: impl Stream<Item = T> + Send + 'static) -> Self {
        let waiter = run.clone();
        let failure =
            async move { stream::iter(waiter.wait_until_finished().await.err().map(Err)) };
        Self { run, items: items.map(Ok).chain(failure.flatten_stream()).boxed() }
    }

    /// The run, to watch or stop it.
    pub fn run(&self) -> &Run {
        &self.run
    }
}

impl<T> Stream for RowStream<T> {
    type Item = Result<T>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.items.poll_next_unpin(cx)
    }
}

/// Nothing else can take the rows, even if the program still holds a clone of the run.
impl<T> Drop for RowStream<T> {
    fn drop(&mut self) {
        self.run.kill_all_no_wait();
    }
}
