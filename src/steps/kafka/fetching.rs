//! The stage that takes messages from the consumer, and keeps their offsets in checkpoints.

use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use futures::FutureExt;
use futures::future::{BoxFuture, MaybeDone, maybe_done};
use serde::{Deserialize, Serialize};

use super::consumer::{Consumer, Dealing, Messages, Positions, Reading};
use super::worker::Worker;
use crate::error::Result;
use crate::step::{Context, Flow, Input, Outcome, Output, Snapshot, Step};

/// What a copy keeps in a checkpoint.
#[derive(Default, Serialize, Deserialize)]
struct Saved {
    /// Where the last messages that it put out end.
    partitions: Positions,
}

type Fetched = Result<(Option<Messages>, Positions)>;

pub(super) struct FetchStage {
    reading: Arc<Reading>,
    saved: Saved,
    worker: Option<Worker<Consumer>>,
    fetching: MaybeDone<BoxFuture<'static, Fetched>>,
}

impl FetchStage {
    pub fn new(reading: &Arc<Reading>) -> Self {
        let (reading, saved) = (Arc::clone(reading), Saved::default());
        Self { reading, saved, worker: None, fetching: MaybeDone::Gone }
    }

    fn fetch(&mut self, most: usize) -> Result<()> {
        let next = Worker::of(&self.worker)?.call(move |it| Ok((it.next(most)?, it.positions())));
        self.fetching = maybe_done(next.boxed());
        Ok(())
    }
}

impl Step for FetchStage {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        let saved: Vec<Saved> = context.restored().all()?;
        let restored =
            (!saved.is_empty()).then(|| saved.into_iter().flat_map(|it| it.partitions).collect());
        let dealing =
            Dealing { copy: context.copy(), copies: context.copies(), shard: self.reading.shard };
        let reading = Arc::clone(&self.reading);
        let worker = Worker::new(move |stop| Consumer::open(reading, dealing, restored, &stop))?;
        self.saved.partitions = self.worker.insert(worker).call(|it| Ok(it.positions())).await?;
        Ok(())
    }

    async fn process_row(&mut self, _: &mut Input, output: &mut Output) -> Result<Flow> {
        if matches!(self.fetching, MaybeDone::Gone) {
            self.fetch(output.batch_size())?;
        }
        let Some(fetched) = Pin::new(&mut self.fetching).take_output() else {
            return Ok(Flow::Wait);
        };
        let (Some(messages), positions) = fetched? else { return Ok(Flow::Done) };
        self.saved.partitions = positions;
        self.fetch(output.batch_size())?;
        let size = messages.payloads.values().len() + messages.keys.values().len();
        output.count_input(messages.envelopes.len());
        output.put_item(messages, size);
        Ok(Flow::Wait)
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        match &mut self.fetching {
            MaybeDone::Gone => Poll::Pending,
            fetching => fetching.poll_unpin(cx),
        }
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put(&self.saved)
    }

    async fn dispose(&mut self, _: &Outcome) -> Result<()> {
        Worker::close(&mut self.worker).await
    }
}
