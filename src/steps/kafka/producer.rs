//! Sends messages, in transactions or without. Everything here blocks.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use arrow::array::{AsArray, RecordBatch};
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _, PurgeConfig};
use rdkafka::{Offset, TopicPartitionList};
use tokio_util::sync::CancellationToken;

use super::client::{Client, Listener};
use super::connection::Topic;
use crate::error::{Error, Result};
use crate::sync::Lock;

/// In milliseconds. Brokers allow up to 15 minutes by default.
const LONGEST_TRANSACTION: u64 = 600_000;
const POLL: Duration = Duration::from_millis(2);
const OFFSET_WAIT: Duration = Duration::from_secs(10);
const LEAST_IDLE: Duration = Duration::from_secs(5);
const MOST_IDLE: Duration = Duration::from_secs(120);

pub(super) struct Producer(Client<BaseProducer<Listener>>);

impl Producer {
    /// With a `name`, it sends in transactions, and shuts out any other producer of that name.
    pub fn open(topic: &Arc<Topic>, name: Option<&str>, stop: &CancellationToken) -> Result<Self> {
        let longest = topic.number("transaction.timeout.ms").unwrap_or(LONGEST_TRANSACTION);
        let idle = topic.timeout.clamp(LEAST_IDLE, MOST_IDLE);
        let mut config = topic.config(&[
            // That is what ends a producer which `send_offset` has left behind.
            ("connections.max.idle.ms", &idle.as_millis().to_string()),
            // A key then goes to the partition that Java's clients would choose.
            ("partitioner", "murmur2_random"),
            ("delivery.report.only.error", "true"),
            ("transaction.timeout.ms", &longest.to_string()),
        ]);
        let timeout = topic.timeout.as_millis().min(longest.into()).max(100);
        config.set("enable.idempotence", "true").set("message.timeout.ms", timeout.to_string());
        config.extend(name.map(|name| ("transactional.id".to_owned(), name.to_owned())));
        let client: Client<BaseProducer<_>> = Client::new(topic, &config, stop)?;
        client.partitions()?;
        if name.is_some() {
            client.patiently("write to", |wait| client.native.init_transactions(wait))?;
        }
        Ok(Self(client))
    }

    /// Sends batches of keys and payloads, and returns when the brokers have them all.
    pub fn send(&self, batches: impl IntoIterator<Item = Result<RecordBatch>>) -> Result<()> {
        for batch in batches {
            self.queue(&batch?)?;
        }
        // Its own `flush` takes a tenth of a second at least. Messages time out, so this ends.
        while self.0.native.in_flight_count() > 0 {
            self.poll(POLL)?;
        }
        self.poll(Duration::ZERO)
    }

    fn queue(&self, batch: &RecordBatch) -> Result<()> {
        let [keys, payloads] = [0, 1].map(|it| batch.column(it).as_binary::<i64>());
        for (key, payload) in keys.iter().zip(payloads) {
            let mut record = BaseRecord { key, payload, ..BaseRecord::to(&self.0.topic.name) };
            while let Err((error, refused)) = self.0.native.send(record) {
                // A message that has failed makes it refuse the rest of a transaction.
                self.poll(POLL)?;
                if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                    return Err(self.failure(&error));
                }
                record = refused;
            }
        }
        self.poll(Duration::ZERO)
    }

    pub fn topic(&self) -> &Arc<Topic> {
        &self.0.topic
    }

    pub fn begin(&self) -> Result<()> {
        self.0.native.begin_transaction().map_err(|error| self.failure(&error))
    }

    /// Adds a group's offset in the topic's first partition to the transaction.
    ///
    /// librdkafka can lose this request while it looks for the group's broker, and then waits for
    /// it until a connection opens or closes. So it is made on a thread that can be left behind.
    pub fn send_offset(&self, group: ConsumerGroupMetadata, offset: i64) -> Result<()> {
        let mut offsets = TopicPartitionList::new();
        let added = offsets.add_partition_offset(&self.0.topic.name, 0, Offset::Offset(offset));
        added.map_err(|error| self.failure(&error))?;
        let (native, (answer, answered)) = (Arc::clone(&self.0.native), mpsc::channel());
        let (start, wait) = (Instant::now(), self.0.topic.timeout.min(OFFSET_WAIT));
        std::thread::Builder::new().name("samovar-marker".into()).spawn(move || {
            _ = answer.send(native.send_offsets_to_transaction(&offsets, &group, wait));
        })?;
        while start.elapsed() < wait {
            self.0.check_stop()?;
            if let Ok(sent) = answered.recv_timeout(Duration::from_millis(100)) {
                return sent.map_err(|error| self.failure(&error));
            }
        }
        Err(self.failure(&KafkaError::Global(RDKafkaErrorCode::OperationTimedOut)))
    }

    /// The inner error is of a transaction that is known not to be committed.
    pub fn commit(&self) -> Result<Result<()>> {
        self.0.patiently("write to", |wait| match self.0.native.commit_transaction(wait) {
            Err(KafkaError::Transaction(error)) if error.txn_requires_abort() => {
                Ok(Err(self.failure(&KafkaError::Transaction(error))))
            }
            other => other.map(Ok),
        })
    }

    /// Tries to, since readers of the topic wait for an open transaction until it times out.
    pub fn abort(&self) {
        self.0.native.purge(PurgeConfig::default().queue().inflight());
        // It would wait for the reports of what was purged, which only polling takes.
        self.0.native.poll(Duration::from_millis(100));
        _ = self.0.native.abort_transaction(Duration::from_secs(2));
    }

    fn poll(&self, wait: Duration) -> Result<()> {
        self.0.native.poll(wait);
        let undelivered = self.0.native.context().undelivered.locked().clone();
        undelivered.map_or_else(|| self.0.check_stop(), |error| Err(self.failure(&error)))
    }

    fn failure(&self, error: &KafkaError) -> Error {
        self.0.failure("write to", error)
    }
}
