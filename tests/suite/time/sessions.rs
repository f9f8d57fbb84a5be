//! Session windows, against a model.

use std::collections::BTreeMap;

use samovar::steps::{GroupBy, Select, TimeUnit, Window};

use super::events::{Event, Events, LITTLE, PLENTY, clock, lines, millis, totals, yaml};
use super::recovery::assert_recovers;
use crate::engine::support::{assert_spills, sorted, table};

const EVENTS: Events = Events { rows: 1500, keys: 20, disorder: 700 };

fn session(gap: i64) -> Window {
    totals(Window::session(millis(gap).as_str()))
}

/// The rows of [`session`], and the `n` of each late row.
fn model(events: Events, gap: i64, delay: i64) -> (Vec<[i64; 5]>, Vec<[i64; 1]>) {
    let (mut by_key, mut late) = (BTreeMap::<i64, Vec<Event>>::new(), Vec::new());
    let sessions = |rows: &[Event]| {
        let runs = rows.chunk_by(|a, b| b.ts < a.ts + gap);
        Vec::from_iter(runs.map(|run| {
            let total = run.iter().map(|it| it.n).sum();
            [run[0].ts, run[run.len() - 1].ts + gap, run[0].key, run.len() as i64, total]
        }))
    };
    for (event, watermark) in events.watermarked(delay) {
        let rows = by_key.entry(event.key).or_default();
        let takes_it = |&[start, end, ..]: &[i64; 5]| start <= event.ts && watermark < end;
        if event.ts < watermark && !sessions(rows).iter().any(takes_it) {
            late.push([event.n]);
        } else {
            rows.insert(rows.partition_point(|it| it.ts <= event.ts), event);
        }
    }
    let mut all = Vec::from_iter(by_key.values().flat_map(|rows| sessions(rows)));
    all.sort_by_key(|[_, end, key, ..]| (*end, *key));
    (all, late)
}

#[tokio::test]
async fn sessions_and_late_rows_do_not_depend_on_batches_or_memory() {
    let (expected, late) = model(EVENTS, 150, 400);
    assert!(!late.is_empty());
    for (batch_size, memory) in [(1, PLENTY), (7, PLENTY), (100, LITTLE), (8192, PLENTY)] {
        let run = EVENTS.start(batch_size, memory).step("clock", clock(400));
        let run = run.step("window", session(150));
        let run = run.step("late", Select::keep(["n"])).from(["window.late"]);
        assert_eq!(table(&run).await[1..], lines(&late));
        let run = run.step("results", Select::all()).from(["window"]);
        assert_eq!(table(&run).await[1..], lines(&expected), "{batch_size}");
    }
}

#[tokio::test]
async fn sessions_spill_and_have_copies() {
    let events = Events { rows: 3000, keys: 1000, disorder: 700 };
    let window = session(5000).time("ts").unit(TimeUnit::Milliseconds);
    let run = events.start(256, LITTLE).step("window", window);
    let expected = lines(&model(events, 5000, 1 << 50).0);
    assert_eq!(table(&run).await[1..], expected);
    assert_eq!(sorted(table(&run.clone().copies(3)).await.split_off(1)), sorted(expected));
    assert_spills(run).await;
}

#[tokio::test]
async fn many_sessions_that_end_together_are_in_order_of_key() {
    let run = yaml(
        "{generate: 10000}, {compute: {ts: '0'}}, {watermark: {time: ts, unit: s}},
         {window: {session: 1s, keys: [n]}}",
    );
    let expected = Vec::from_iter((1..=10_000).map(|n| [0, 1, n]));
    assert_eq!(table(&run.unwrap()).await[1..], lines(&expected));
}

#[tokio::test]
async fn one_long_session_that_grows_backwards_has_its_rows_in_order_of_time() {
    let run = yaml(
        "{generate: 50000}, {compute: {ts: -n}},
         {window: {session: 2s, time: ts, unit: s, aggregates: {hits: count(*), first: first_value(n)}}}",
    );
    assert_eq!(table(&run.unwrap()).await[1..], ["-50000,1,50000,50000"]);
}

#[tokio::test]
async fn sessions_hold_the_watermark_for_later_windows() {
    let run = EVENTS.start(16, PLENTY).step("clock", clock(700)).step("visits", session(400));
    let run = run.step("each", Window::tumbling("100ms").aggregate("hits", "sum(hits)"));
    let run = run.step("all", GroupBy::all().aggregate("hits", "sum(hits)"));
    assert_eq!(table(&run).await[1..], [EVENTS.rows.to_string()]);
}

#[tokio::test(start_paused = true)]
async fn sessions_resume_and_rescale() {
    assert_recovers(Events { rows: 2500, keys: 100, disorder: 700 }, session(600), true).await;
}
