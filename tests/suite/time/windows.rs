//! Tumbling and sliding windows, against a model.

use samovar::steps::{Compute, GroupBy, Select, TimeUnit, Top, Window};

use super::events::{Events, LITTLE, PLENTY, clock, fixed, lines, yaml};
use crate::engine::support::{assert_mentions, assert_spills, failure, sorted, table};
use crate::recovery::support::Ledger;

const EVENTS: Events = Events { rows: 1500, keys: 40, disorder: 700 };
const MANY_KEYS: Events = Events { rows: 6000, keys: 3000, disorder: 700 };

#[tokio::test]
async fn windows_and_late_rows_do_not_depend_on_batches_or_memory() {
    for (size, slide) in [(1000, 1000), (3000, 1000), (1000, 400)] {
        let (expected, late) = EVENTS.windows(size, slide, 300);
        assert!(!late.is_empty());
        for (batch_size, memory) in [(1, PLENTY), (7, PLENTY), (100, LITTLE), (8192, PLENTY)] {
            let ledger = Ledger::default();
            let run = EVENTS
                .start(batch_size, memory)
                .step("clock", clock(300))
                .step("window", fixed(size, slide))
                .step("late", Select::keep(["n"]))
                .from(["window.late"])
                .step("ledger", ledger.sink())
                .step("results", Compute::new().field("hits", "hits"))
                .from(["window"]);
            let (late_run, rows) = (run.run().await.unwrap(), table(&run).await);
            assert_eq!(rows[0], "window_start,window_end,key,hits,total");
            assert_eq!(rows[1..], lines(&expected), "{size} {slide} {batch_size}");
            assert_eq!(ledger.rows(), Vec::from_iter(late.iter().map(i64::to_string)));
            assert_eq!(late_run.counters("late").read, late.len() as u64);
        }
    }
}

#[tokio::test]
async fn large_windows_spill() {
    for (size, slide) in [(40_000, 40_000), (40_000, 20_000)] {
        let run = MANY_KEYS.start(256, LITTLE).step("clock", clock(700));
        let run = run.step("window", fixed(size, slide));
        assert_eq!(table(&run).await[1..], lines(&MANY_KEYS.windows(size, slide, 700).0));
        assert_spills(run).await;
    }
}

#[tokio::test]
async fn a_window_too_large_for_one_turn_is_in_order() {
    let events = Events { rows: 40_000, keys: 1_000_000, disorder: 1 };
    let run = events.start(8192, PLENTY).step("clock", clock(0));
    let run = run.step("window", fixed(1_000_000, 1_000_000));
    assert_eq!(table(&run).await[1..], lines(&events.windows(1_000_000, 1_000_000, 0).0));
}

#[tokio::test]
async fn copies_give_the_same_rows() {
    let run = EVENTS.start(64, PLENTY).step("clock", clock(700));
    let run = run.step("window", fixed(3000, 1000)).copies(3);
    let expected = lines(&EVENTS.windows(3000, 1000, 700).0);
    assert_eq!(sorted(table(&run).await.split_off(1)), sorted(expected));
}

#[tokio::test]
async fn without_a_watermark_windows_fire_at_the_end() {
    let window = fixed(1000, 500).time("ts").unit(TimeUnit::Milliseconds);
    let run = EVENTS.start(64, PLENTY).step("window", window);
    assert_eq!(table(&run).await[1..], lines(&EVENTS.windows(1000, 500, 1 << 50).0));
}

#[tokio::test]
async fn windows_cascade() {
    let coarse = Window::tumbling("3s")
        .keys(["key"])
        .aggregate("hits", "sum(hits)")
        .aggregate("total", "sum(total)");
    let run = EVENTS.start(16, PLENTY).step("clock", clock(700));
    let run = run.step("fine", fixed(1000, 1000)).step("coarse", coarse);
    assert_eq!(table(&run).await[1..], lines(&EVENTS.windows(3000, 3000, 700).0));

    // A sliding window's rows are far behind the watermark that fires it.
    let run = EVENTS.start(16, PLENTY).step("clock", clock(700)).step("wide", fixed(5000, 1000));
    let run = run.step("each", Window::tumbling("1s").aggregate("hits", "sum(hits)"));
    let run = run.step("all", GroupBy::all().aggregate("hits", "sum(hits)"));
    assert_eq!(table(&run).await[1..], [(5 * EVENTS.rows).to_string()]);
}

#[tokio::test]
async fn top_keeps_the_first_rows_of_each_part() {
    let cases = [(PLENTY, 1, false), (LITTLE, 1, false), (PLENTY, 3, false), (LITTLE, 1, true)];
    for (memory, copies, ties) in cases {
        let mut ranked = MANY_KEYS.windows(30_000, 30_000, 700).0;
        ranked.sort_by_key(|[start, _, key, hits, _]| (*start, key % 5, -hits, *key));
        let parts = ranked.chunk_by(|a, b| (a[0], a[2] % 5) == (b[0], b[2] % 5));
        let expected = parts.flat_map(|part| {
            let tied = part.iter().skip(3).take_while(move |row| ties && row[3] == part[2][3]);
            part.iter().take(3).chain(tied)
        });
        let expected = Vec::from_iter(
            expected.map(|&[start, end, key, hits, total]| [start, end, key, key % 5, hits, total]),
        );
        let top = Top::new(3, ["hits desc"]).per(["part"]);
        let top = if ties { top.with_ties() } else { top };
        let run = MANY_KEYS
            .start(256, memory)
            .step("parts", Compute::new().field("part", "key % 5"))
            .step("clock", clock(700))
            .step("window", fixed(30_000, 30_000).keys(["key", "part"]).top(top))
            .copies(copies);
        let rows = table(&run).await.split_off(1);
        match copies {
            1 => assert_eq!(rows, lines(&expected)),
            _ => assert_eq!(sorted(rows), sorted(lines(&expected))),
        }
    }
}

#[tokio::test]
async fn bounds_have_the_type_of_the_time() {
    for (time, length, expected) in [
        ("timestamp '1969-12-31 23:59:30'", "1m", "1969-12-31 23:59:00,1970-01-01 00:00:00,2"),
        ("date '2026-01-06'", "7d", "2026-01-01,2026-01-08,2"),
    ] {
        let run = yaml(&format!(
            "{{generate: 2}}, {{compute: {{at: \"{time}\"}}}}, {{watermark: at}},
             {{window: {{tumbling: {length}, aggregates: {{hits: count(*)}}}}}}"
        ));
        assert_eq!(table(&run.unwrap()).await[1..], [expected]);
    }
}

#[tokio::test]
async fn a_late_row_that_nothing_reads_fails_the_run() {
    let run = EVENTS.start(64, PLENTY).step("clock", clock(0)).step("w", fixed(1000, 1000));
    let (error, first) = (failure(&run).await, EVENTS.windows(1000, 1000, 0).1[0]);
    for words in [&format!("n = {first},"), "watermark is already at 19", "`delay`", "`w.late`"] {
        assert_mentions(&error, words);
    }
}

#[tokio::test]
async fn mistakes_are_refused_with_advice() {
    for (settings, words) in [
        ("tumbling: 1m", "put a `watermark` step"),
        ("tumbling: 1m, time: n", "add `unit"),
        ("time: n, unit: s", "either `tumbling`"),
        ("sliding: 1m, time: n, unit: s", "`sliding` and `every`"),
        ("tumbling: 0s, time: n, unit: s", "longer than zero"),
        ("tumbling: soon, time: n, unit: s", "such as 500ms"),
        ("tumbling: 1500ms, time: n, unit: s", "not a multiple of 1s"),
        ("sliding: 1m, every: 2m, time: n, unit: s", "rows would be lost"),
        ("sliding: 1d, every: 7s, time: n, unit: s", "86400 parts"),
        ("session: 1m, time: n, unit: s, top: {rows: 1, by: [hits]}", "a session has only one"),
        ("tumbling: 1m, time: n, unit: s, top: {rows: 1, by: [hit]}", "did you mean `hits`"),
        ("tumbling: 1m, time: n, unit: s, top: {rows: 1, by: [n], per: [hits]}", "takes keys"),
        (
            "tumbling: 1m, time: n, unit: s, top: {rows: 1, by: [hits]}}, copies: 2, errors: {",
            "`per`",
        ),
    ] {
        let steps = format!(
            "{{generate: 2}}, {{window: {{keys: [n], aggregates: {{hits: count(*)}}, {settings}}}}}"
        );
        let error = match yaml(&steps) {
            Ok(run) => failure(&run).await,
            Err(error) => error,
        };
        assert_mentions(&error, words);
    }
}
