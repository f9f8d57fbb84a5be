//! The stage that sends messages as they come. A checkpoint waits until the brokers have them.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::connection::Topic;
use super::encoding::Encoded;
use super::producer::Producer;
use super::worker::Worker;
use crate::error::Result;
use crate::row::batch;
use crate::step::{Context, Flow, Input, MailboxExecutor, Outcome, Output, Step};

/// How much may wait while the last messages are under way.
const MOST_WAITING: usize = 8 << 20;

pub(super) struct SendStage {
    topic: Arc<Topic>,
    worker: Option<Worker<Producer>>,
    mailbox: Option<MailboxExecutor<Self>>,
    waiting: Vec<RecordBatch>,
    waiting_size: usize,
    is_sending: bool,
}

impl SendStage {
    pub fn new(topic: &Arc<Topic>) -> Self {
        let (topic, waiting) = (Arc::clone(topic), Vec::new());
        Self { topic, worker: None, mailbox: None, waiting, waiting_size: 0, is_sending: false }
    }

    /// Sets what is waiting going, unless other messages are under way.
    fn send(&mut self) -> Result<()> {
        let is_due = !self.is_sending && !self.waiting.is_empty();
        let Some(mailbox) = self.mailbox.as_ref().filter(|_| is_due) else { return Ok(()) };
        let batches = std::mem::take(&mut self.waiting);
        let count = batches.iter().map(RecordBatch::num_rows).sum();
        let sent = Worker::of(&self.worker)?.call(|it| it.send(batches.into_iter().map(Ok)));
        (self.is_sending, self.waiting_size) = (true, 0);
        mailbox.spawn(sent, move |stage, sent, output| {
            sent?;
            output.count_output(count);
            stage.is_sending = false;
            stage.send()
        });
        Ok(())
    }
}

impl Step for SendStage {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.mailbox = Some(context.mailbox()?);
        let topic = Arc::clone(&self.topic);
        let worker = Worker::new(move |stop| Producer::open(&topic, None, &stop))?;
        self.worker.insert(worker).opened().await
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(Encoded { messages, rows }) = input.get_item() {
            self.waiting_size += batch::size(&messages);
            self.waiting.push(messages);
            output.put_batch(rows)?;
        }
        self.send()?;
        let must_wait = self.is_sending && (input.is_ended() || self.waiting_size >= MOST_WAITING);
        Ok(if must_wait { Flow::Wait } else { Flow::NeedInput })
    }

    fn can_snapshot(&self) -> bool {
        !self.is_sending
    }

    async fn dispose(&mut self, _: &Outcome) -> Result<()> {
        Worker::close(&mut self.worker).await
    }
}
