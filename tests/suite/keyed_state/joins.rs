//! `interval_join` and `window_join`.

use samovar::step::StepConfig;
use samovar::steps::{
    Compute, IntervalJoin, JoinType, Keyed, Select, TimeUnit, WindowJoin, process,
};
use samovar::{Time, Transformation};
use serde::{Deserialize, Serialize};

use super::support::*;
use crate::recovery::support::{assert_rescales, assert_resumes};

const KINDS: [JoinType; 4] = [JoinType::Inner, JoinType::Left, JoinType::Right, JoinType::Full];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Pair {
    key: Option<String>,
    n: Option<i64>,
    ts: Option<i64>,
    n_right: Option<i64>,
    ts_right: Option<i64>,
}

fn pair(left: Option<&Event>, right: Option<&Event>) -> Pair {
    Pair {
        key: left.or(right).and_then(|it| it.key.clone()),
        n: left.map(|it| it.n),
        ts: left.map(|it| it.ts),
        n_right: right.map(|it| it.n),
        ts_right: right.map(|it| it.ts),
    }
}

fn model(events: Events, kind: JoinType, is_near: impl Fn(i64, i64) -> bool) -> Vec<Pair> {
    let (left, right) = (events.all(), table_of(events).all());
    let matches = |a: &Event, b: &Event| is_near(a.ts, b.ts) && a.key.is_some() && a.key == b.key;
    let mut pairs = Vec::new();
    for (a, _) in &left {
        let before = pairs.len();
        pairs.extend(right.iter().filter(|b| matches(a, &b.0)).map(|b| pair(Some(a), Some(&b.0))));
        if pairs.len() == before && matches!(kind, JoinType::Left | JoinType::Full) {
            pairs.push(pair(Some(a), None));
        }
    }
    if matches!(kind, JoinType::Right | JoinType::Full) {
        let alone = right.iter().filter(|b| !left.iter().any(|a| matches(&a.0, &b.0)));
        pairs.extend(alone.map(|b| pair(None, Some(&b.0))));
    }
    sorted(pairs)
}

fn table_of(events: Events) -> Events {
    Events { seed: 2, ..events }
}

fn both(events: Events, memory: usize) -> Transformation {
    table_of(events).add(events.start(memory), "table")
}

/// Fails the run if either time of a pair is behind the watermark.
fn joined(events: Events, memory: usize, join: impl StepConfig) -> Transformation {
    let punctual = process(
        |_: &Pair| (),
        |pair, key: &mut Keyed<(), (), Pair>| {
            let mut times = pair.ts.into_iter().chain(pair.ts_right).map(Time::from_millis);
            assert!(times.all(|time| time >= key.watermark()), "{pair:?} is late");
            key.emit(pair);
            Ok(())
        },
    );
    both(events, memory).step("join", join).from(["events"]).step("punctual", punctual)
}

fn interval(from: i64, to: i64, kind: JoinType) -> IntervalJoin {
    let (from, to) = (format!("{from}ms"), format!("{to}ms"));
    IntervalJoin::new("table", from.as_str(), to.as_str()).key("key").kind(kind)
}

/// The rows are those of the model, in an order that depends on neither batches nor memory.
async fn assert_gives(events: Events, join: impl StepConfig + Clone, expected: Vec<Pair>) {
    let roomy: Vec<Pair> = rows(&joined(events, PLENTY, join.clone())).await;
    assert!(!expected.is_empty() && sorted(roomy.clone()) == expected);
    assert!(rows::<Pair>(&joined(events, TINY_MEMORY, join).batch_size(25)).await == roomy);
}

#[tokio::test]
async fn an_interval_join_agrees_with_a_model() {
    let events = Events::new(400, 40);
    let ranges = [(-15, 30), (5, 40), (-40, -5), (0, 0)].map(|range| (range, JoinType::Full));
    for ((from, to), kind) in ranges.into_iter().chain(KINDS.map(|kind| ((-30, 10), kind))) {
        let expected = model(events, kind, |a, b| (from..=to).contains(&(b - a)));
        assert_gives(events, interval(from, to, kind), expected).await;
    }
    assert_spills(joined(events, TINY_MEMORY, interval(-30, 10, JoinType::Inner))).await;
}

#[tokio::test]
async fn a_window_join_agrees_with_a_model() {
    let events = Events::new(400, 40);
    for kind in KINDS {
        let expected = model(events, kind, |a, b| a.div_euclid(70) == b.div_euclid(70));
        assert_gives(events, WindowJoin::new("table", "70ms").key("key").kind(kind), expected)
            .await;
    }
}

#[tokio::test]
async fn a_hot_key_has_more_matches_than_fit_a_batch() {
    let events = Events::new(150, 1);
    let expected = model(events, JoinType::Full, |a, b| (b - a).abs() <= 60);
    assert_gives(events, interval(-60, 60, JoinType::Full), expected).await;
}

#[tokio::test]
async fn every_type_survives_being_held() {
    let typed = Compute::new()
        .field("number", "n / 4.0e0")
        .field("exact", "cast(n as decimal(9, 2))")
        .field("is_odd", "n % 2 = 1")
        .field("day", "date '2026-02-03'")
        .field("at", "timestamp '2026-02-03 04:05:06.789'")
        .field("text", "nullif(repeat('é', 10 * (n - 1)), '')");
    let start = || numbers(3).step("typed", typed.clone());
    let join = WindowJoin::new("numbers", "1s").key("n").time("n", Some(TimeUnit::Seconds));
    let join = join.table_time("n", Some(TimeUnit::Seconds));
    assert_eq!(table(&start().step("join", join)).await, table(&start()).await);
}

#[tokio::test]
async fn late_rows_go_to_their_ports_or_fail_the_run() {
    let events = Events { delay: 10, ..Events::new(300, 40) };
    let late = |events: Events| -> Vec<i64> {
        events.all().iter().filter(|(it, watermark)| it.ts < *watermark).map(|it| it.0.n).collect()
    };
    let job = both(events, PLENTY).step("join", interval(-5, 5, JoinType::Inner)).from(["events"]);
    let job = job.step("late", Select::keep(["n"])).from(["join.late"]);
    assert!(failure(&job).await.advice().unwrap().contains("`join.late_table`"));
    let job = job.step("late table", Select::keep(["n"])).from(["join.late_table"]);
    assert_eq!(rows::<i64>(&job).await, late(table_of(events)));
    assert_eq!(
        rows::<i64>(&job.step("again", Select::keep(["n"])).from(["late"])).await,
        late(events)
    );
}

#[tokio::test]
async fn mistakes_are_explained() {
    for (join, words) in [
        (interval(5, -5, JoinType::Inner), "`from` is after `to`"),
        (interval(0, 5, JoinType::Cross), "cannot be `cross`"),
        (IntervalJoin::new("table", "0s", "1s"), "`keys` is missing"),
        (interval(0, 5, JoinType::Inner).table_time("key", None), "not a time"),
    ] {
        assert_mentions(&failure(&joined(Events::new(1, 1), PLENTY, join)).await, words);
    }
}

#[tokio::test(start_paused = true)]
async fn joins_resume_and_rescale() {
    for (memory, keys) in [(PLENTY, 1), (TINY_MEMORY, 40)] {
        let start = || both(Events::new(500, keys), memory).batch_size(16);
        let before = |wire, copies| {
            let join = WindowJoin::new("table", "20ms").key("key").kind(JoinType::Full);
            start().step("wire", wire).from(["events"]).step("join", join).copies(copies)
        };
        let after = |wire, copies| {
            let join = interval(-10, 10, JoinType::Full);
            start().step("join", join).from(["events"]).copies(copies).step("wire", wire)
        };
        assert_resumes(200, |wire| before(wire, 1)).await;
        assert_resumes(300, |wire| after(wire, 1)).await;
        assert_rescales(200, before).await;
        assert_rescales(300, after).await;
    }
}
