//! The helpers for users' own tests.

use std::time::Duration;

use samovar::steps::{GroupBy, Throttle, try_map};
use samovar::testing::Harness;
use serde::{Deserialize, Serialize};

use crate::engine::support::assert_mentions;
use crate::files::Folder;

#[derive(Serialize, Deserialize)]
struct Click {
    second: i64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Count {
    clicks: i64,
}

#[tokio::test(start_paused = true)]
async fn a_window_closes_when_event_time_has_passed_and_nothing_is_written() {
    let folder = Folder::new();
    let yaml = "
steps:
  - { name: clicks, read_csv: '${here}/missing.csv' }
  - watermark: { time: second, unit: s }
  - { name: counted, window: { tumbling: 10s, aggregates: { clicks: count(*) } } }
  - { name: file, write_csv: '${here}/counts.csv' }";
    let mut counts =
        Harness::<Click, Count>::new(&folder.load(yaml).unwrap(), "clicks", "file").await.unwrap();
    let at = |second| Click { second };
    assert_eq!(counts.put([at(1), at(9)]).await.unwrap(), []);
    assert_eq!(counts.put([at(12)]).await.unwrap(), [Count { clicks: 2 }]);
    assert_eq!(counts.report().counters("counted").read, 3);
    assert_eq!(counts.finish().await.unwrap(), [Count { clicks: 1 }]);
    assert_eq!(folder.names(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn time_passes_only_when_it_is_told_to() {
    let mut hourly = Harness::<i64, i64>::of_step(Throttle::new(1.0 / 3600.0)).await.unwrap();
    assert_eq!(hourly.put(1..=4).await.unwrap(), [1]);
    assert_eq!(hourly.advance(Duration::from_secs(3599)).await.unwrap(), [0; 0]);
    assert_eq!(hourly.advance(Duration::from_secs(3602)).await.unwrap(), [2, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_comes_from_the_call_that_caused_it() {
    let parse = try_map(|text: String| text.parse::<i64>());
    let mut parse = Harness::<String, i64>::of_step(parse).await.unwrap();
    assert_eq!(parse.put(["7".to_owned()]).await.unwrap(), [7]);
    assert_mentions(&parse.put(["x".to_owned()]).await.unwrap_err(), "invalid digit");
}

#[tokio::test]
async fn a_clock_that_runs_is_refused() {
    let refused = Harness::<i64, i64>::of_step(GroupBy::all().aggregate("rows", "count(*)")).await;
    assert_mentions(&refused.err().unwrap(), "start_paused");
}
