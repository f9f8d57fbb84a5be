//! Watermarks as a live run shows them.

use std::time::Duration;

use samovar::steps::{Feed, Throttle, Window, channel};
use samovar::{Run, Transformation};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::events::{Events, PLENTY, clock, fixed, lines, yaml};
use crate::engine::support::{assert_mentions, failure, table, until_idle};

#[derive(Serialize, Deserialize)]
struct Tick {
    ts: i64,
}

async fn send(feed: &Feed<Tick>, ts: i64) {
    feed.send(Tick { ts }).await.unwrap();
    until_idle().await;
}

fn gauge(run: &Run, step: &str) -> Option<i64> {
    let report = run.report();
    let step = report.steps.iter().find(|it| *it.name == *step).unwrap();
    step.watermark.map(|time| time.timestamp_millis())
}

#[tokio::test(start_paused = true)]
async fn the_slowest_input_that_is_not_idle_sets_the_pace() {
    let ((fast, fast_source), (slow, slow_source)) = (channel(4), channel(4));
    let run = Transformation::new("test")
        .step("fast rows", fast_source)
        .step("fast", clock(100))
        .step("slow rows", slow_source)
        .step("slow", clock(100).idle("1m"))
        .step("window", Window::tumbling("1s").aggregate("hits", "count(*)"))
        .from(["fast", "slow"]);
    let run = run.execute().await.unwrap();
    let state = || (gauge(&run, "window"), run.report().counters("window").written);

    send(&fast, 500).await;
    send(&fast, 5600).await;
    assert_eq!((gauge(&run, "fast"), state()), (Some(5500), (None, 0)));
    send(&slow, 1300).await;
    assert_eq!(state(), (Some(1000), 1));

    sleep(Duration::from_secs(55)).await;
    assert_eq!(state(), (Some(1000), 1));
    sleep(Duration::from_secs(10)).await;
    assert_eq!(state(), (Some(5000), 2));

    send(&slow, 6200).await;
    send(&fast, 9000).await;
    assert_eq!(state(), (Some(6000), 3));
    fast.finish();
    slow.finish();
    assert_eq!(run.wait_until_finished().await.unwrap().counters("window").written, 5);
}

#[tokio::test(start_paused = true)]
async fn back_pressure_is_not_idleness() {
    let events = Events { rows: 300, keys: 3, disorder: 1 };
    let (ahead, source) = channel(4);
    ahead.send(Tick { ts: 1 << 40 }).await.unwrap();
    let run = events
        .start(8, PLENTY)
        .step("ticks", samovar::steps::Select::keep(["ts"]))
        .step("behind", clock(0).idle("1s"))
        .step("one tick", source)
        .step("ahead", clock(0))
        .step("stall", Throttle::new(0.5))
        .from(["behind", "ahead"])
        .step("window", Window::tumbling("100ms").aggregate("hits", "count(*)"));
    let run = run.execute().await.unwrap();
    sleep(Duration::from_secs(1000)).await;
    ahead.finish();
    assert_eq!(run.wait_until_finished().await.unwrap().counters("window").read, 301);
}

#[tokio::test]
async fn copies_of_a_watermark_make_no_row_late() {
    let events = Events { rows: 1000, keys: 5, disorder: 300 };
    let run = events.start(16, PLENTY).step("clock", clock(300)).copies(3);
    let run = run.step("window", fixed(1000, 1000));
    assert_eq!(table(&run).await[1..], lines(&events.windows(1000, 1000, 300).0));
}

#[tokio::test]
async fn a_row_without_a_time_is_rejected() {
    let steps = "{rows: [{ts: 1}, {ts: null}, {ts: 9000000000000000000}, {ts: 2}]},
                 {name: clock, watermark: {time: ts, unit: s}}";
    assert_mentions(&failure(&yaml(steps).unwrap()).await, "field `ts`: the event time is null");
    let errors = format!("{steps}, {{from: clock.errors, select: [error_description]}}");
    assert_eq!(
        table(&yaml(&errors).unwrap()).await[1..],
        [
            "the event time is null",
            "the event time 9000000000000000000 is not in the years 1 to 9999"
        ]
    );
}

#[tokio::test]
async fn mistakes_are_refused_with_advice() {
    for (settings, words) in [
        ("{time: n}", "add `unit: s`"),
        ("{time: word}", "not a time"),
        ("{time: day, unit: s}", "only an integer has a `unit`"),
        ("{time: day, delay: -1s}", "cannot be negative"),
        ("{time: day, idle: 0s}", "longer than zero"),
    ] {
        let run = yaml(&format!(
            "{{generate: 1}}, {{compute: {{word: \"'a'\", day: \"date '2026-01-01'\"}}}},
             {{watermark: {settings}}}"
        ));
        assert_mentions(&failure(&run.unwrap()).await, words);
    }
}
