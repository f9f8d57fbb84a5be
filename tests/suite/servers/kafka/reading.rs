//! Offsets, partitions and watermarks.

use rdkafka::admin::{AdminOptions, NewPartitions};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{Offset, TopicPartitionList};
use samovar::steps::{
    KafkaConnection, SaslMechanism, Select, Throttle, TimeUnit, Watermark, Window,
};
use samovar::{CheckpointMode, ErrorKind, Storage, Transformation};

use super::{CERTIFICATE_PORT, SASL_PORT, next, read};
use crate::engine::support::{failure, finishes, numbers, rows, sorted};
use crate::files::assert_says;
use crate::kafka::topic::{PATIENCE, Topic, numbered};
use crate::recovery::support::{EXACTLY_ONCE, Ledger, Tripwire, crash, in_memory, on_demand};
use crate::servers::{KAFKA, LOGIN, PASSWORD, authority};

impl Topic {
    /// Sends to the first partition in a transaction, which is left open.
    fn begin(&self, payloads: &[String]) -> BaseProducer {
        let producer: BaseProducer =
            self.config().set("transactional.id", &self.name).create().unwrap();
        producer.init_transactions(PATIENCE).unwrap();
        producer.begin_transaction().unwrap();
        for payload in payloads {
            producer.send(self.record(0).payload(payload.as_bytes())).map_err(|it| it.0).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
        producer
    }

    /// Does to the first partition what retention would.
    async fn delete_before(&self, offset: Offset) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.name, 0, offset).unwrap();
        let deleted = self.admin().delete_records(&list, &AdminOptions::new()).await.unwrap();
        deleted.elements()[0].error().unwrap();
    }
}

/// The first `count` rows of a run that then takes a checkpoint and is killed.
async fn first_rows(transformation: &Transformation, count: usize) -> Vec<i64> {
    let mut stream = transformation.stream().await.unwrap();
    let (rows, run) = (next(&mut stream, count).await, stream.run().clone());
    tokio::select! {
        taken = run.checkpoint() => assert!(taken.is_ok(), "{taken:?}"),
        more = next(&mut stream, 1) => panic!("there is more: {more:?}"),
    }
    run.kill_all_no_wait();
    run.wait_until_finished().await.unwrap_err();
    rows
}

fn resumable(transformation: Transformation, storage: &Storage) -> Transformation {
    transformation.checkpoints(on_demand(storage, CheckpointMode::Aligned))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn it_starts_and_ends_where_it_is_told() {
    let broker = KAFKA.shared().await;
    let topic = Topic::create(&broker, 2).await;
    let (payloads, now) = (numbered(0..5), samovar::chrono::Utc::now());
    let time = |second| now + std::time::Duration::from_secs(second);
    topic.send_records(payloads.iter().zip(0..).map(|(payload, second)| {
        topic.record(0).payload(payload.as_bytes()).timestamp(time(second).timestamp_millis())
    }));
    let at = |second| time(second).format("%FT%T%.3fZ").to_string();
    for (step, expected) in [
        (topic.numbers().end("latest"), 0..5),
        (topic.numbers().start(at(1)).end(at(3)), 1..3),
        (topic.numbers().start(at(4)).end(at(9)), 4..5),
        (topic.numbers().start("latest").end("latest"), 0..0),
    ] {
        assert_eq!(rows::<i64>(&read(step).copies(3)).await, Vec::from_iter(expected));
    }
    let mut stream = read(topic.numbers().start("latest")).stream::<i64>().await.unwrap();
    topic.send(1, numbered([7]));
    assert_eq!(next(&mut stream, 1).await, [7]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn only_committed_messages_are_read() {
    let broker = KAFKA.shared().await;
    let topic = Topic::create(&broker, 1).await;
    topic.begin(&numbered([1])).commit_transaction(PATIENCE).unwrap();
    topic.begin(&numbered([2])).abort_transaction(PATIENCE).unwrap();
    let _open = topic.begin(&numbered([3]));
    assert_eq!(rows::<i64>(&read(topic.numbers().end("latest"))).await, [1]);
    let all = KafkaConnection::new().property("isolation.level", "read_uncommitted");
    assert_eq!(rows::<i64>(&read(topic.numbers().end("latest").connection(all))).await, [1, 2, 3]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn offsets_move_with_their_partitions_and_the_end_stays() {
    let broker = KAFKA.shared().await;
    for (mode, [before, after]) in EXACTLY_ONCE.into_iter().zip([[2, 3], [3, 1]]) {
        let topic = Topic::create(&broker, 4).await;
        (0..4).for_each(|part| topic.send(part, numbered((part.into()..4000).step_by(4))));
        let (ledger, wire, storage) = (Ledger::default(), Tripwire::after(500), in_memory());
        let build = |copies: u64, wire: Tripwire, rate: f64| {
            (read(topic.numbers().end("latest")).copies(copies).batch_size(16))
                .step("slow", Throttle::new(rate))
                .step("wire", wire)
                .step("ledger", ledger.sink())
        };
        crash(build(before, wire.clone(), 500.0), &wire, on_demand(&storage, mode)).await;
        topic.send(0, numbered([-1]));
        let again = build(after, Tripwire::none(), 1e9).checkpoints(on_demand(&storage, mode));
        finishes(again.run()).await.unwrap();
        let found = ledger.rows().iter().map(|row| row.parse::<i64>().unwrap()).collect();
        assert_eq!(sorted(found), Vec::from_iter(0..4000));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn new_partitions_are_read_from_their_start() {
    let broker = KAFKA.shared().await;
    let (topic, storage) = (Topic::create(&broker, 1).await, in_memory());
    let grow = async |count: i32| {
        let more = NewPartitions::new(&topic.name, count as usize);
        topic.admin().create_partitions([&more], &AdminOptions::new()).await.unwrap();
        topic.await_partition(count - 1);
        topic.send(count - 1, numbered([count.into()]));
    };
    let reading = read(topic.numbers().start("latest").discover_every("50ms")).copies(2);
    let mut stream = reading.stream::<i64>().await.unwrap();
    grow(2).await;
    assert_eq!(next(&mut stream, 1).await, [2]);

    let reading = resumable(reading, &storage);
    assert!(first_rows(&reading, 0).await.is_empty());
    grow(3).await;
    assert_eq!(first_rows(&reading, 1).await, [3]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn messages_that_were_deleted_unread_fail_the_run() {
    let broker = KAFKA.shared().await;
    let (topic, storage) = (Topic::create(&broker, 1).await, in_memory());
    topic.send(0, numbered(0..2));
    let reading = resumable(read(topic.numbers()), &storage);
    assert_eq!(first_rows(&reading, 2).await, [0, 1]);
    topic.send(0, numbered(2..6));
    topic.delete_before(Offset::Offset(5)).await;
    assert_says(failure(&reading).await, &["partition 0", "offsets 2 to 4", "skip_lost"]);
    assert_eq!(first_rows(&resumable(read(topic.numbers().skip_lost()), &storage), 1).await, [5]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn the_end_of_a_transaction_is_no_message_to_lose() {
    let broker = KAFKA.shared().await;
    let (topic, storage) = (Topic::create(&broker, 1).await, in_memory());
    topic.begin(&numbered([1])).commit_transaction(PATIENCE).unwrap();
    let reading = resumable(read(topic.numbers()), &storage);
    assert_eq!(first_rows(&reading, 1).await, [1]);
    topic.delete_before(Offset::End).await;
    topic.send(0, numbered([2]));
    assert_eq!(first_rows(&reading, 1).await, [2]);
}

/// The start of each window of 100 ms, and how many rows it has.
fn windows(topic: &Topic, idle: &str, copies: u64, rate: f64) -> Transformation {
    let clock = Watermark::new("n").unit(TimeUnit::Milliseconds).idle(idle);
    (read(topic.numbers().watermark(clock)).copies(copies).batch_size(50))
        .step("slow", Throttle::new(rate))
        .step("windows", Window::tumbling("100ms").aggregate("rows", "count(*)"))
        .step("only", Select::keep(["window_start", "rows"]))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn a_partition_with_a_backlog_holds_the_watermark_and_an_empty_one_does_not() {
    let broker = KAFKA.shared().await;
    let topic = Topic::create(&broker, 3).await;
    // One partition comes whole before the other, which has to wait far longer than `idle`.
    (0..2).for_each(|partition| topic.send(partition, numbered(0..=1000)));
    for copies in [1, 4] {
        let mut stream = windows(&topic, "20ms", copies, 2000.0).stream().await.unwrap();
        let found: Vec<(i64, i64)> = next(&mut stream, 10).await;
        assert_eq!(found, Vec::from_iter((0..10).map(|window| (window * 100, 200))));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn both_steps_log_in_over_tls() {
    let broker = KAFKA.shared().await;
    let (plain, authority) = (Topic::create(&broker, 1).await, authority().await);
    let at = |host| Topic { brokers: format!("{host}:{SASL_PORT}"), name: plain.name.clone() };
    let login = |password| KafkaConnection::new().login(LOGIN, password).ca_file(&authority);
    let scram = login(PASSWORD).mechanism(SaslMechanism::ScramSha256);
    finishes(numbers(2).step("write", at("localhost").writer().connection(scram)).run())
        .await
        .unwrap();
    let reading = |host, connection| read(at(host).numbers().end("latest").connection(connection));
    let mut stream =
        read(at("localhost").numbers().connection(login(PASSWORD))).stream::<i64>().await.unwrap();
    assert_eq!(next(&mut stream, 2).await, [1, 2]);

    let scram = login(PASSWORD).mechanism(SaslMechanism::ScramSha512);
    assert_eq!(rows::<i64>(&reading("localhost", scram)).await, [1, 2]);
    let [cert, key] = ["client.crt", "client.key"].map(|it| authority.replace("ca.crt", it));
    let certified = KafkaConnection::new().ca_file(&authority).certificate(cert, key);
    let asks = Topic { brokers: format!("localhost:{CERTIFICATE_PORT}"), name: plain.name.clone() };
    assert_eq!(
        rows::<i64>(&read(asks.numbers().end("latest").connection(certified))).await,
        [1, 2]
    );

    let unknown_authority = KafkaConnection::new().login(LOGIN, PASSWORD);
    for (refused, words) in [
        (reading("localhost", login("hush-hush")), "Authentication failed"),
        (reading("localhost", unknown_authority), "certificate verify failed"),
        (reading("127.0.0.1", login(PASSWORD)), "certificate verify failed"),
    ] {
        let error = failure(&refused).await;
        assert_eq!(error.kind(), ErrorKind::Init);
        assert!(!["hush", PASSWORD].iter().any(|it| error.to_string().contains(it)), "{error}");
        assert_says(error, &[words]);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn a_missing_topic_fails_both_steps() {
    let broker = KAFKA.shared().await;
    let topic = Topic { brokers: broker.url.clone(), name: "missing".into() };
    for transformation in [read(topic.numbers()), numbers(1).step("write", topic.writer())] {
        assert_says(failure(&transformation).await, &["there is no topic `missing`"]);
    }
}
