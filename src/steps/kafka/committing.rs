//! The stage that keeps messages in its state, and sends them in a transaction once their
//! checkpoint is complete.
//!
//! librdkafka cannot take up the transaction of a process that has died, so none is open across a
//! checkpoint. Each copy in each attempt at a run has a producer with a name of its own.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::connection::Topic;
use super::encoding::Encoded;
use super::transactions::{Parcel, Transactions};
use super::worker::Worker;
use crate::error::Result;
use crate::state::{Block, CheckpointId, Store};
use crate::step::{Context, Flow, Input, Outcome, Output, Snapshot, Step};

/// What a copy keeps in a checkpoint, beside the messages.
#[derive(Serialize, Deserialize)]
struct Saved {
    producer: String,
    /// The checkpoints whose messages it had not committed.
    pending: Vec<CheckpointId>,
}

/// What the messages of a checkpoint are saved under.
fn rows_name(producer: &str, id: CheckpointId) -> String {
    format!("{producer}/{id}")
}

pub(super) struct CommitStage {
    topic: Arc<Topic>,
    store: Store,
    step: String,
    /// The producer's.
    name: String,
    worker: Option<Worker<Transactions>>,
    kill: CancellationToken,
    /// The messages since the last snapshot.
    fresh: Vec<Block>,
    pending: Vec<Parcel>,
    /// Those of the producers before a restore. The first commit comes before any snapshot.
    inherited: Vec<(String, Vec<Parcel>)>,
}

impl CommitStage {
    pub fn new(topic: &Arc<Topic>, prefix: &str, store: &Store) -> Self {
        Self {
            topic: Arc::clone(topic),
            store: store.clone(),
            step: String::new(),
            name: format!("{prefix}-{:032x}", rand::random::<u128>()),
            worker: None,
            kill: CancellationToken::new(),
            fresh: Vec::new(),
            pending: Vec::new(),
            inherited: Vec::new(),
        }
    }

    fn prepare(&mut self, id: CheckpointId) {
        if !self.fresh.is_empty() {
            self.pending.push(Parcel { id, blocks: std::mem::take(&mut self.fresh) });
        }
    }
}

impl Step for CommitStage {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        for Saved { producer, pending } in context.restored().dealt()? {
            let parcel =
                |id| Parcel { id, blocks: context.restored().blocks(&rows_name(&producer, id)) };
            let parcels: Vec<Parcel> = pending.into_iter().map(parcel).collect();
            self.inherited.extend((!parcels.is_empty()).then_some((producer, parcels)));
        }
        (self.step, self.kill) = (context.name().into(), context.cancellation_token());
        let (topic, name) = (Arc::clone(&self.topic), self.name.clone());
        let is_marked = context.is_checkpointed();
        let worker = Worker::new(move |stop| Transactions::open(&topic, &name, is_marked, &stop))?;
        self.worker.insert(worker).opened().await
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(Encoded { messages, rows }) = input.get_item() {
            self.store.append(&mut self.fresh, messages).await?;
            output.count_output(rows.num_rows());
            output.put_batch(rows)?;
        }
        Ok(Flow::NeedInput)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        self.prepare(to.id());
        for Parcel { id, blocks } in &self.pending {
            to.put_blocks(&rows_name(&self.name, *id), blocks.iter().cloned());
        }
        if !self.pending.is_empty() {
            let step = self.step.clone();
            let kept =
                move |it: &mut Transactions| it.keep_marker().map_err(|it| it.in_step(&step));
            to.finish_with(Worker::of(&self.worker)?.call(kept));
        }
        let pending = self.pending.iter().map(|parcel| parcel.id).collect();
        to.put(&Saved { producer: self.name.clone(), pending })
    }

    async fn commit(&mut self, id: CheckpointId) -> Result<()> {
        if id == CheckpointId::END {
            self.prepare(id);
        }
        let due: Vec<Parcel> = self.pending.extract_if(.., |parcel| parcel.id <= id).collect();
        let inherited = std::mem::take(&mut self.inherited);
        let committed = Worker::of(&self.worker)?.call(move |transactions| {
            for (name, parcels) in inherited {
                transactions.take_over(&name, parcels)?;
            }
            transactions.commit(&due)
        });
        if id == CheckpointId::END {
            return committed.await;
        }
        // The checkpoint has the messages, so a run that is cancelled need not wait.
        self.kill.run_until_cancelled(committed).await.unwrap_or(Ok(()))
    }

    async fn dispose(&mut self, _: &Outcome) -> Result<()> {
        Worker::close(&mut self.worker).await
    }
}
