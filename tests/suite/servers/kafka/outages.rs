//! The broker goes away in the middle of a run.

use std::time::Duration;

use futures::TryStreamExt;
use rdkafka::producer::{BaseProducer, Producer};
use samovar::steps::{KafkaConnection, Select};
use samovar::{CheckpointMode, ErrorKind, Transformation};

use super::{next, read};
use crate::engine::support::{finishes, sorted};
use crate::files::assert_says;
use crate::kafka::topic::{PATIENCE, Topic, numbered};
use crate::recovery::support::{Tripwire, in_memory, on_demand};
use crate::servers::KAFKA;

fn waits(timeout: &str) -> KafkaConnection {
    KafkaConnection::new().timeout(timeout).property("reconnect.backoff.max.ms", "500")
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn a_run_outlives_a_restart() {
    let broker = KAFKA.alone().await;
    let [input, exactly, at_once] = [
        Topic::create(&broker, 2).await,
        Topic::create(&broker, 2).await,
        Topic::create(&broker, 1).await,
    ];
    let checkpoints = on_demand(&in_memory(), CheckpointMode::Aligned)
        .every(std::time::Duration::from_millis(50));
    let run = read(input.numbers().connection(waits("5m")).discover_every("100ms"))
        .step("exactly", exactly.writer().connection(waits("5m")))
        .step("at_once", at_once.writer().connection(waits("5m")).at_once())
        .checkpoints(checkpoints);
    let run = run.execute().await.unwrap();
    input.send(0, numbered(0..1000));
    broker.restart().await;
    input.send(1, numbered(1000..2000));
    for output in [exactly, at_once] {
        let mut stream = read(output.numbers()).stream::<i64>().await.unwrap();
        tokio::select! {
            found = next(&mut stream, 2000) => assert_eq!(sorted(found), Vec::from_iter(0..2000)),
            ended = run.wait_until_finished() => panic!("{ended:?}"),
        }
    }
    run.safe_stop();
    finishes(run.wait_until_finished()).await.unwrap();
}

/// Leaves a transaction open in the name of the topic's writer, as its death in the middle of one
/// would, and waits until the broker has given up on it.
async fn outlast_a_transaction(topic: &Topic) {
    let mut config = topic.config();
    config.set("transactional.id", topic.writers_group()).set("transaction.timeout.ms", "3000");
    let dead: BaseProducer = config.set("isolation.level", "read_uncommitted").create().unwrap();
    dead.init_transactions(PATIENCE).and_then(|()| dead.begin_transaction()).unwrap();
    let end = || dead.client().fetch_watermarks(&topic.name, 0, PATIENCE).unwrap().1;
    let before = end();
    dead.send(topic.record(0).payload(b"half")).map_err(|(why, _)| why).unwrap();
    dead.flush(PATIENCE).unwrap();
    // The broker's note of the abort takes an offset too.
    let mut ticks = tokio::time::interval(Duration::from_millis(100));
    finishes(async {
        while end() < before + 2 {
            ticks.tick().await;
        }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn an_outage_past_the_transaction_timeout_fails_the_run_and_loses_nothing() {
    let broker = KAFKA.alone().await;
    let topic = Topic::create(&broker, 1).await;
    let reading =
        |timeout| read(topic.numbers().connection(waits(timeout)).discover_every("100ms"));
    let mut brief = reading("15s").stream::<i64>().await.unwrap();
    let patient = reading("1h").step("end", Select::all()).execute().await.unwrap();

    let (storage, wire) = (in_memory(), Tripwire::after(100));
    let writing = |wire: Tripwire, rate: f64| {
        Transformation::parse(&format!("steps: [generate: 10000, throttle: {rate}]"))
            .unwrap()
            .step("write", topic.writer().id_prefix(&topic.name).connection(waits("15s")))
            .step("wire", wire)
            .checkpoints(on_demand(&storage, CheckpointMode::Aligned))
    };
    let writer = writing(wire.clone(), 50.0).batch_size(10).execute().await.unwrap();
    wire.tripped().await;
    writer.checkpoint().await.unwrap();
    // The marker is fresh now, so the next checkpoint completes without the broker.
    next(&mut brief, 100).await;
    let outage = async {
        writer.checkpoint().await.unwrap();
        let error = finishes(writer.wait_until_finished()).await.unwrap_err();
        assert_says(error, &["step `write`", "cannot write to the topic"]);
        let error = finishes(brief.try_collect::<Vec<_>>()).await.unwrap_err();
        assert_says(error, &["step `read`", &topic.name, "15s"]);
        patient.kill_all_no_wait();
        let error = finishes(patient.wait_until_finished()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Cancelled);
    };
    broker.while_stopped(outage).await;
    outlast_a_transaction(&topic).await;
    finishes(writing(Tripwire::none(), 1e9).run()).await.unwrap();
    next(&mut reading("1m").stream::<i64>().await.unwrap(), 10_000).await;
    assert_eq!(topic.texts(), numbered(1..=10_000));
}
