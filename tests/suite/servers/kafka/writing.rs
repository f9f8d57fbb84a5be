//! Transactions, and the marker that tells a restore whether one was committed.

use rdkafka::admin::AdminOptions;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use samovar::steps::{Compute, Throttle, WriteKafka};
use samovar::{CheckpointMode, Storage, Transformation};

use super::{next, read};
use crate::engine::support::{failure, finishes, numbers, sorted};
use crate::files::assert_says;
use crate::kafka::topic::{Topic, numbered};
use crate::recovery::support::{Tripwire, in_memory, on_demand};
use crate::servers::KAFKA;

const ROWS: i64 = 3000;

fn job(
    write: WriteKafka,
    copies: u64,
    rate: f64,
    wire: Tripwire,
    storage: &Storage,
) -> Transformation {
    (numbers(ROWS as u64).batch_size(16).step("slow", Throttle::new(rate)))
        .step("write", write)
        .copies(copies)
        .step("wire", wire)
        .checkpoints(on_demand(storage, CheckpointMode::Aligned))
}

/// Leaves a checkpoint that holds messages, and has committed them.
async fn suspend(write: WriteKafka, copies: u64, storage: &Storage) {
    let wire = Tripwire::after(100);
    let run = job(write, copies, 200.0, wire.clone(), storage).execute().await.unwrap();
    wire.tripped().await;
    finishes(run.stop_with_savepoint(in_memory())).await.unwrap();
    finishes(run.wait_until_finished()).await.unwrap();
}

/// Waits for `count` committed messages, and gives all that there are then.
async fn committed(topic: &Topic, count: i64) -> Vec<String> {
    next(&mut read(topic.numbers()).stream::<i64>().await.unwrap(), count as usize).await;
    topic.texts()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn without_checkpoints_only_a_run_that_succeeds_sends_anything() {
    let broker = KAFKA.shared().await;
    let topic = Topic::create(&broker, 1).await;
    let writing = numbers(ROWS as u64).batch_size(100).step("write", topic.writer());
    failure(&writing.clone().step("fails", Compute::new().field("x", "1 / (2900 - n)"))).await;
    finishes(writing.memory_limit(1024).run()).await.unwrap();
    assert_eq!(committed(&topic, ROWS).await, numbered(1..=ROWS));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn a_restore_does_not_repeat_what_was_committed_whatever_the_copies() {
    let broker = KAFKA.shared().await;
    let (topic, storage) = (Topic::create(&broker, 3).await, in_memory());
    suspend(topic.writer(), 3, &storage).await;
    suspend(topic.writer(), 1, &storage).await;
    finishes(job(topic.writer(), 2, 1e9, Tripwire::none(), &storage).run()).await.unwrap();
    assert_eq!(sorted(committed(&topic, ROWS).await), sorted(numbered(1..=ROWS)));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn a_marker_that_has_expired_fails_the_restore_until_it_is_set() {
    let broker = KAFKA.shared().await;
    let (topic, storage) = (Topic::create(&broker, 1).await, in_memory());
    let write = topic.writer().id_prefix(&topic.name);
    suspend(write.clone(), 1, &storage).await;
    committed(&topic, 100).await;
    let (admin, group) = (topic.admin(), &*topic.writers_group());
    admin.delete_groups(&[group], &AdminOptions::new()).await.unwrap()[0].clone().unwrap();

    let again = job(write, 1, 1e9, Tripwire::none(), &storage);
    assert_says(failure(&again).await, &["not known whether", group, "partition 0 to 1 "]);
    let member: BaseConsumer = topic.config().set("group.id", group).create().unwrap();
    let mut marker = TopicPartitionList::new();
    marker.add_partition_offset(&topic.name, 0, Offset::Offset(1)).unwrap();
    member.commit(&marker, CommitMode::Sync).unwrap();
    finishes(again.run()).await.unwrap();
    assert_eq!(committed(&topic, ROWS).await, numbered(1..=ROWS));
}
