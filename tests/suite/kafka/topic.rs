//! A topic, as a client other than the steps sees it. Its methods block.

use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use samovar::steps::{ReadKafka, WriteKafka};

pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Topic {
    pub brokers: String,
    pub name: String,
}

pub struct Found {
    pub partition: i32,
    pub key: Option<Vec<u8>>,
    pub payload: Option<Vec<u8>>,
}

impl Topic {
    pub fn reader(&self) -> ReadKafka {
        ReadKafka::new(&self.brokers, &self.name)
    }

    pub fn writer(&self) -> WriteKafka {
        WriteKafka::new(&self.brokers, &self.name)
    }

    pub fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers);
        config
    }

    pub fn record(&self, partition: i32) -> BaseRecord<'_, [u8], [u8]> {
        BaseRecord::to(&self.name).partition(partition)
    }

    pub fn send_records<'a>(&self, records: impl IntoIterator<Item = BaseRecord<'a, [u8], [u8]>>) {
        let producer: BaseProducer =
            self.config().set("enable.idempotence", "true").create().unwrap();
        producer.client().fetch_metadata(Some(&self.name), PATIENCE).unwrap();
        records.into_iter().for_each(|it| producer.send(it).map_err(|(why, _)| why).unwrap());
        producer.flush(PATIENCE).unwrap();
    }

    pub fn send(&self, partition: i32, payloads: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let payloads = Vec::from_iter(payloads);
        self.send_records(payloads.iter().map(|it| self.record(partition).payload(it.as_ref())));
    }

    /// Every committed message, a partition after another.
    pub fn messages(&self) -> Vec<Found> {
        let mut config = self.config();
        config.set("group.id", "tests").set("enable.auto.commit", "false");
        config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10");
        let consumer: BaseConsumer = config.create().unwrap();
        let metadata = consumer.fetch_metadata(Some(&self.name), PATIENCE).unwrap();
        let mut all = TopicPartitionList::new();
        for partition in metadata.topics()[0].partitions() {
            all.add_partition_offset(&self.name, partition.id(), Offset::Beginning).unwrap();
        }
        consumer.assign(&all).unwrap();
        let (mut found, mut open, start) = (Vec::new(), vec![true; all.count()], Instant::now());
        while open.contains(&true) {
            assert!(start.elapsed() < PATIENCE, "`{}` has no end", self.name);
            match consumer.poll(Duration::from_secs(1)) {
                Some(Ok(message)) => found.push(Found {
                    partition: message.partition(),
                    key: message.key().map(Vec::from),
                    payload: message.payload().map(Vec::from),
                }),
                Some(Err(KafkaError::PartitionEOF(partition))) => open[partition as usize] = false,
                _ => {}
            }
        }
        found.sort_by_key(|message| message.partition);
        found
    }

    pub fn texts(&self) -> Vec<String> {
        let payloads = self.messages().into_iter().map(|message| message.payload.unwrap());
        payloads.map(|payload| String::from_utf8(payload).unwrap()).collect()
    }
}

/// `{"n":1}` and so on.
pub fn numbered(numbers: impl IntoIterator<Item = i64>) -> Vec<String> {
    numbers.into_iter().map(|n| format!("{{\"n\":{n}}}")).collect()
}
