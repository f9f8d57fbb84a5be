//! Kafka, on a real broker.

#[cfg(all(feature = "cli", unix))]
mod kills;
mod outages;
mod reading;
mod writing;

use std::hash::{BuildHasher, RandomState};

use futures::{StreamExt, TryStreamExt};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use samovar::steps::ReadKafka;
use samovar::{Record, RowStream, Transformation, Type};

use crate::engine::support::finishes;
use crate::kafka::topic::{PATIENCE, Topic};

/// The listeners with TLS.
const SASL_PORT: u16 = 24093;
const CERTIFICATE_PORT: u16 = 24094;

impl Topic {
    /// A new one, whose partitions all have a leader.
    async fn create(brokers: &str, partitions: i32) -> Self {
        let name = format!("test-{:x}", RandomState::new().hash_one(()));
        let topic = Self { brokers: brokers.into(), name };
        let (admin, new) =
            (topic.admin(), NewTopic::new(&topic.name, partitions, TopicReplication::Fixed(1)));
        admin.create_topics([&new], &AdminOptions::new()).await.unwrap()[0].clone().unwrap();
        topic.await_partition(partitions - 1);
        topic
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.config().create().unwrap()
    }

    /// The broker learns of a new partition a moment after its controller has.
    fn await_partition(&self, partition: i32) {
        let (admin, start) = (self.admin(), std::time::Instant::now());
        let has_it = || {
            let metadata = admin.inner().fetch_metadata(Some(&self.name), PATIENCE).unwrap();
            metadata.topics()[0].partitions().len() as i32 > partition
        };
        while !has_it() {
            assert!(start.elapsed() < PATIENCE, "the partition does not come");
        }
    }

    /// That of the one writer whose `id_prefix` is the topic's name. It is its transactional id too.
    fn writers_group(&self) -> String {
        let groups = self.admin().inner().fetch_group_list(None, PATIENCE).unwrap();
        let mut names = groups.groups().iter().map(|it| it.name());
        names.find(|it| it.starts_with(&self.name)).unwrap().to_owned()
    }

    fn numbers(&self) -> ReadKafka {
        self.reader().field("n", Type::Integer)
    }
}

fn read(step: ReadKafka) -> Transformation {
    Transformation::new("read").step("read", step)
}

async fn next<T: Record>(rows: &mut RowStream<T>, count: usize) -> Vec<T> {
    finishes(rows.take(count).try_collect()).await.unwrap()
}
