//! The real binary is killed at random moments and resumed by the same command.
//!
//! `KILLS=100 cargo test --test suite servers::kafka::kills -- --ignored` sets how many kills there
//! are in each test.

use std::collections::BTreeMap;

use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::engine::support::sorted;
use crate::files::Folder;
use crate::kafka::topic::{Topic, numbered};
use crate::recovery::kills::{kill_until, run_with_kills, wanted_kills};
use crate::servers::KAFKA;

const ROWS: i64 = 20_000;
const PARTITIONS: i32 = 4;
/// The longest first life, in milliseconds. It takes a while to connect and to settle transactions.
const LIFE: u64 = 2000;

/// Rows are up to 200 ms out of order in their partition, and partitions are far apart.
async fn events(brokers: &str) -> Topic {
    let topic = Topic::create(brokers, PARTITIONS).await;
    for partition in 0..PARTITIONS {
        let numbers = (partition.into()..ROWS).step_by(PARTITIONS as usize);
        let event = |n| format!(r#"{{"n":{n},"ts":{},"team":{}}}"#, time(n), n % 7);
        topic.send(partition, numbers.map(event));
    }
    topic
}

fn time(n: i64) -> i64 {
    1000 + n - n * 7919 % 200
}

/// The start, the team, the count and the sum of each window, as sorted lines of CSV.
fn windows() -> Vec<String> {
    let mut windows: BTreeMap<(i64, i64), (i64, i64)> = BTreeMap::new();
    for n in 0..ROWS {
        let (rows, total) = windows.entry((time(n) / 100 * 100, n % 7)).or_default();
        (*rows, *total) = (*rows + 1, *total + n);
    }
    let line = |((start, team), (rows, total))| format!("{start},{team},{rows},{total}");
    sorted(windows.into_iter().map(line).collect())
}

/// `sinks` follow the windows, and can also read `events`.
fn job(events: &Topic, sinks: &str) -> Folder {
    let Topic { brokers, name } = events;
    Folder::job(&format!(
        "
batch_size: 64
steps:
  - read_kafka:
      brokers: {brokers}
      topic: {name}
      fields: {{ n: integer, ts: integer, team: integer }}
      end: latest
      watermark: {{ time: ts, unit: ms, delay: 200ms }}
    copies: 2
  - name: events
    throttle: 10000
  - window: {{ tumbling: 100ms, keys: [team], aggregates: {{ rows: count(*), total: sum(n) }} }}
    copies: 3
  - select: [window_start, team, rows, total]
{sinks}"
    ))
}

/// `round` runs a job to its end with the function that it is given, and checks what it wrote.
async fn kill(mode: &str, round: impl AsyncFn(&mut dyn FnMut(&Folder))) {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let (mut kills, mut runs) = (0, 0);
    while kills < wanted_kills() {
        round(&mut |folder| kills += run_with_kills(folder, mode, LIFE, &mut random)).await;
        runs += 1;
    }
    println!("{mode}: {kills} kills in {runs} runs");
}

async fn to_kafka(mode: &str) {
    let broker = KAFKA.shared().await;
    let (events, brokers) = (events(&broker).await, &broker.url);
    kill(mode, async |run| {
        let (totals, rows) = (Topic::create(brokers, 2).await, Topic::create(brokers, 3).await);
        let sinks = format!(
            "
  - write_kafka: {{ brokers: '{brokers}', topic: {}, format: csv, key: team }}
  - from: events
    write_kafka: {{ brokers: '{brokers}', topic: {}, fields: [n] }}
    copies: 2",
            totals.name, rows.name
        );
        run(&job(&events, &sinks));
        assert_eq!(sorted(totals.texts()), windows());
        let rows = sorted(rows.texts());
        assert!(rows == sorted(numbered(0..ROWS)), "{} rows", rows.len());
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn aligned_to_kafka_has_each_row_once() {
    to_kafka("aligned").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn unaligned_to_kafka_has_each_row_once() {
    to_kafka("unaligned").await;
}

#[cfg(feature = "postgres")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka and PostgreSQL"]
async fn to_postgres_has_each_row_once() {
    use crate::databases::{Database, Kind};

    let broker = KAFKA.shared().await;
    let events = events(&broker).await;
    kill("aligned", async |run| {
        let database = Database::new(Kind::Postgres).await;
        let sink =
            format!("  - write_table: {{ url: '{}', table: totals, create: true }}", database.url);
        run(&job(&events, &sink));
        assert_eq!(sorted(database.rows("SELECT * FROM totals").await), windows());
        database.remove().await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn two_shards_give_what_one_process_does_though_one_is_killed() {
    let broker = KAFKA.shared().await;
    let Topic { brokers, name } = &{
        let topic = Topic::create(&broker, 5).await;
        for partition in 0..5 {
            let numbers = (0..ROWS).filter(|n| n % 7 % 5 == i64::from(partition));
            let event = |n| format!(r#"{{"n":{n},"ts":{},"team":{}}}"#, time(n), n % 7);
            topic.send(partition, numbers.map(event));
        }
        topic
    };
    let folder = Folder::job(&format!(
        "
batch_size: 64
steps:
  - read_kafka:
      brokers: {brokers}
      topic: {name}
      fields: {{ n: integer, ts: integer, team: integer }}
      partitioned_by: [team]
      end: latest
      watermark: {{ time: ts, unit: ms, delay: 200ms }}
    copies: 2
  - throttle: 3000
  - window: {{ tumbling: 100ms, keys: [team], aggregates: {{ rows: count(*), total: sum(n) }} }}
  - select: [window_start, team, rows, total]
  - write_csv: {{ path: 'out-${{shard}}.csv', header: false }}"
    ));
    let mut steady =
        folder.command("run job.yaml -q --checkpoint-dir checkpoints --shard 0/2").spawn().unwrap();
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let kills =
        kill_until(&folder, "--shard 1/2", "checkpoints/shard-1/finished", LIFE, &mut random);
    assert!(steady.wait().unwrap().success() && kills > 0);
    folder.samovar("run job.yaml --var shard=all").with_code(0);

    let [first, second, all] = ["0", "1", "all"].map(|it| folder.read(&format!("out-{it}.csv")));
    let lines = |text: &str| sorted(text.lines().map(str::to_owned).collect());
    assert!(!first.is_empty() && !second.is_empty());
    assert_eq!(lines(&all), windows());
    assert_eq!(lines(&(first + &second)), windows());
}
