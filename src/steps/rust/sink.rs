//! The last step of a run that a program reads as a stream.

use std::task::Poll;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::PollSender;

use super::records::{Fields, Records};
use super::{Bind, Once};
use crate::error::Result;
use crate::step::{
    Binder, Bound, Context, Flow, Input, Output, Ports, Reads, Record, Step, StepConfig,
};

/// Rows for the program, which drops the receipt when it has taken the last of them.
pub(crate) struct Delivery<T> {
    pub rows: T,
    pub receipt: Option<oneshot::Sender<()>>,
}

/// Sends its input as records, a batch's worth at a time.
pub(crate) fn record_sink<T: Record>(sender: mpsc::Sender<Delivery<Vec<T>>>) -> impl StepConfig {
    let sender = Once::new(sender);
    Bind(Ports::default(), move |binder: &mut Binder| {
        let (sender, fields) = (sender.clone(), Fields::bind::<T>(binder));
        let step = move || {
            let mut records = Records::new(&fields);
            SinkStep::new(&sender, move |input: &mut Input, output: &mut Output| {
                let values = std::iter::from_fn(|| records.next(input, output).transpose());
                values
                    .collect::<Result<Vec<T>>>()
                    .map(|values| Some(values).filter(|it| !it.is_empty()))
            })
        };
        Ok(Bound::new(binder.input()).reads(Reads::Named).takes::<T>().stage(step).resumable())
    })
}

/// Sends its input's schema once it has been bound, and then the batches.
pub(crate) fn batch_sink(
    schema: oneshot::Sender<SchemaRef>,
    sender: mpsc::Sender<Delivery<RecordBatch>>,
) -> impl StepConfig {
    let (schema, sender) = (Once::new(schema), Once::new(sender));
    Bind(Ports::default(), move |binder: &mut Binder| {
        if let Ok(schema) = schema.take() {
            // The receiver is gone only if the caller has given up on the run.
            let _ = schema.send(binder.input());
        }
        let sender = sender.clone();
        let step = move || {
            SinkStep::new(&sender, |input: &mut Input, _: &mut Output| Ok(input.get_batch()))
        };
        Ok(Bound::new(binder.input()).stage(step).resumable())
    })
}

struct SinkStep<T, F> {
    unclaimed: Once<mpsc::Sender<Delivery<T>>>,
    sender: Option<PollSender<Delivery<T>>>,
    /// Gets the next thing to send.
    take: F,
    /// Waits for room in the channel.
    held: Option<T>,
    is_checkpointed: bool,
    /// For the last rows that were sent. A checkpoint must not cover rows that nobody has seen.
    receipt: Option<oneshot::Receiver<()>>,
}

impl<T, F> SinkStep<T, F> {
    fn new(sender: &Once<mpsc::Sender<Delivery<T>>>, take: F) -> Self {
        Self {
            unclaimed: sender.clone(),
            sender: None,
            take,
            held: None,
            is_checkpointed: false,
            receipt: None,
        }
    }
}

impl<T: Send + 'static, F> Step for SinkStep<T, F>
where
    F: FnMut(&mut Input, &mut Output) -> Result<Option<T>> + Send + 'static,
{
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.is_checkpointed = context.is_checkpointed();
        self.sender = Some(PollSender::new(self.unclaimed.take()?));
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if self.held.is_none() {
            self.held = (self.take)(input, output)?;
        }
        let must_wait = self.held.is_some() || self.receipt.is_some() && input.is_ended();
        Ok(if must_wait { Flow::Wait } else { Flow::NeedInput })
    }

    fn can_snapshot(&self) -> bool {
        self.held.is_none() && self.receipt.is_none()
    }

    /// If the reader has gone this never ends, but then the run has been cancelled.
    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        if let Some(sender) = self.sender.as_mut().filter(|_| self.held.is_some())
            && let Poll::Ready(Ok(())) = sender.poll_reserve(cx)
            && let Some(rows) = self.held.take()
        {
            let receipt;
            (receipt, self.receipt) = self.is_checkpointed.then(oneshot::channel).unzip();
            // It is refused only if the reader has gone.
            _ = sender.send_item(Delivery { rows, receipt });
            return Poll::Ready(());
        }
        let is_back = self.receipt.take_if(|receipt| receipt.poll_unpin(cx).is_ready()).is_some();
        if is_back { Poll::Ready(()) } else { Poll::Pending }
    }
}
