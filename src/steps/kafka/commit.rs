use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use schemars::JsonSchema;
use serde::Deserialize;

use super::client::{Client, Listener};
use super::connection::{KafkaConnection, Topic};
use super::worker::Worker;
use crate::error::{Error, Result};
use crate::row::{Row, Value};
use crate::step::{Binder, Bound, Context, Flow, Input, Outcome, Output, Reads, Step, StepConfig};

/// Commits the offsets of its rows to a consumer group at once, and passes the rows on.
///
/// With the `group` of `read_kafka`, a run without checkpoints then goes on where the last one got
/// to. Put it after the work on the messages has been committed; after a crash, some are read again.
///
/// ```
/// use samovar::steps::CommitKafka;
///
/// let done = CommitKafka::new("localhost:9092", "orders", "billing").fields("partition", "offset");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct CommitKafka {
    /// As in `read_kafka`.
    brokers: String,
    /// The topic that the rows came from.
    topic: String,
    /// The consumer group. No other consumer may be running in it.
    group: String,
    /// The field that has a message's partition. By default, `partition`.
    partition_field: Option<String>,
    /// The field that has its offset. By default, `offset`.
    offset_field: Option<String>,
    /// As in `read_kafka`.
    #[serde(default)]
    connection: KafkaConnection,
}

impl CommitKafka {
    /// For rows with the fields `partition` and `offset`.
    pub fn new(
        brokers: impl Into<String>,
        topic: impl Into<String>,
        group: impl Into<String>,
    ) -> Self {
        let (brokers, topic, group) = (brokers.into(), topic.into(), group.into());
        Self {
            brokers,
            topic,
            group,
            partition_field: None,
            offset_field: None,
            connection: KafkaConnection::new(),
        }
    }

    /// Names the two fields.
    pub fn fields(self, partition: impl Into<String>, offset: impl Into<String>) -> Self {
        Self { partition_field: Some(partition.into()), offset_field: Some(offset.into()), ..self }
    }

    /// Sets how to reach the brokers.
    pub fn connection(self, connection: KafkaConnection) -> Self {
        Self { connection, ..self }
    }
}

#[async_trait]
impl StepConfig for CommitKafka {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let partition = binder.field(self.partition_field.as_deref().unwrap_or("partition"))?;
        let offset = binder.field(self.offset_field.as_deref().unwrap_or("offset"))?;
        let topic = self.connection.bind(&self.brokers, &self.topic, binder)?;
        let group = (!binder.is_preview()).then_some(binder.expand(&self.group)?);
        let make = move || CommitStep {
            topic: Arc::clone(&topic),
            group: group.clone(),
            partition,
            offset,
            worker: None,
        };
        let bound = Bound::new(binder.input()).reads(Reads::NamedAndPassesTheRest).resumable();
        let bound = bound.stage(make).single("they could move an offset back");
        Ok(if binder.is_preview() { bound } else { bound.writes() })
    }
}

struct CommitStep {
    topic: Arc<Topic>,
    /// `None` in a preview.
    group: Option<String>,
    partition: usize,
    offset: usize,
    worker: Option<Worker<Client<BaseConsumer<Listener>>>>,
}

impl Step for CommitStep {
    async fn init(&mut self, _: &mut Context) -> Result<()> {
        let Some(group) = &self.group else { return Ok(()) };
        let (topic, mut config) = (Arc::clone(&self.topic), self.topic.config(&[]));
        config.set("group.id", group).set("enable.auto.commit", "false");
        let worker = Worker::new(move |stop| Client::new(&topic, &config, &stop))?;
        self.worker.insert(worker).call(|client| client.partitions().map(drop)).await
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        let mut nexts = BTreeMap::new();
        for row in Row::all(&rows) {
            let (Value::Integer(partition @ 0..=0x7FFF_FFFF), Value::Integer(offset @ 0..)) =
                (row.value(self.partition), row.value(self.offset))
            else {
                return Err(Error::new(format!("a row has no partition or no offset ({row})")));
            };
            let next = nexts.entry(partition as i32).or_insert(0);
            *next = offset.saturating_add(1).max(*next);
        }
        if let Some(worker) = &self.worker {
            let commit = worker.call(move |client| {
                client.patiently("commit to", |_| {
                    let mut list = TopicPartitionList::new();
                    for (partition, next) in &nexts {
                        list.add_partition_offset(
                            &client.topic.name,
                            *partition,
                            Offset::Offset(*next),
                        )?;
                    }
                    client.native.commit(&list, CommitMode::Sync)
                })
            });
            commit.await?;
        }
        output.put_batch(rows)?;
        Ok(Flow::NeedInput)
    }

    async fn dispose(&mut self, _: &Outcome) -> Result<()> {
        Worker::close(&mut self.worker).await
    }
}
