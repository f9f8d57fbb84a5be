//! Groups and windows across checkpoints.

use samovar::step::StepConfig;
use samovar::steps::{Append, Generate, GroupBy, Select, Top, Window};
use samovar::{CheckpointMode, Transformation};

use super::events::{Events, LITTLE, PLENTY, clock, fixed, lines};
use crate::engine::support::{assert_mentions, failure, table};
use crate::recovery::support::{
    Ledger, Tripwire, assert_rescales, assert_resumes, crash, in_memory, on_demand,
};

const EVENTS: Events = Events { rows: 3000, keys: 1500, disorder: 700 };

/// With the wire before the step, it is caught taking rows in; after it, putting them out.
pub async fn assert_recovers<S: StepConfig + Clone>(events: Events, step: S, has_copies: bool) {
    for (memory, is_before) in [(PLENTY, true), (PLENTY, false), (LITTLE, true), (LITTLE, false)] {
        let build = |wire: Tripwire, copies: u64| {
            let rows = events.start(64, memory).step("clock", clock(events.disorder));
            match is_before {
                true => rows.step("wire", wire).step("step", step.clone()).copies(copies),
                false => rows.step("step", step.clone()).copies(copies).step("wire", wire),
            }
        };
        let trip_after = if is_before { 1700 } else { 300 };
        assert_resumes(trip_after, |wire| build(wire, 1)).await;
        if has_copies {
            assert_rescales(trip_after, build).await;
        }
    }
}

fn by_key() -> GroupBy {
    GroupBy::new(["key"]).aggregate("hits", "count(*)").aggregate("mean", "avg(n)")
}

#[tokio::test(start_paused = true)]
async fn group_by_resumes_and_rescales() {
    let events = Events { rows: 12_000, keys: 1_000_000, disorder: 1 };
    assert_recovers(events, by_key(), true).await;
}

#[tokio::test(start_paused = true)]
async fn aggregates_that_depend_on_order_resume_and_rescale() {
    let step = by_key().aggregate("first", "first_value(n)").aggregate("last", "last_value(n)");
    assert_recovers(EVENTS, step, true).await;
}

#[tokio::test(start_paused = true)]
async fn a_total_without_keys_is_given_once() {
    let total = || GroupBy::all().aggregate("total", "sum(n)");
    let rows = || EVENTS.start(64, PLENTY);
    assert_resumes(1000, |wire| rows().step("wire", wire).step("total", total())).await;
    assert_resumes(100, |wire| {
        rows()
            .step("total", total())
            .step("more", Generate::new(1000))
            .step("others", Select::all().rename("n", "total"))
            .step("both", Append::new(["total", "others"]))
            .step("wire", wire)
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn tumbling_windows_resume_and_rescale() {
    assert_recovers(EVENTS, fixed(8000, 8000), true).await;
}

#[tokio::test(start_paused = true)]
async fn sliding_windows_resume_and_rescale() {
    assert_recovers(EVENTS, fixed(6000, 2000), true).await;
}

/// Under back-pressure, an unaligned checkpoint finds the copies at different windows.
#[tokio::test(start_paused = true)]
async fn copies_that_have_not_come_equally_far_rescale() {
    let events = Events { rows: 1500, keys: 60, disorder: 300 };
    for trip_after in [500, 1500] {
        assert_rescales(trip_after, |wire, copies| {
            let rows = events.start(8, PLENTY).step("clock", clock(300));
            rows.step("window", fixed(500, 100)).copies(copies).step("wire", wire)
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn top_resumes() {
    assert_recovers(EVENTS, fixed(3000, 1000).top(Top::new(40, ["total desc"])), false).await;
}

#[tokio::test(start_paused = true)]
async fn a_restored_watermark_finds_the_same_rows_late() {
    let build = |wire, copies: u64| {
        let rows = EVENTS.start(16, PLENTY).step("wire", wire).step("clock", clock(100));
        rows.step("window", fixed(200, 100))
            .copies(copies)
            .step("late", Select::keep(["n"]))
            .from(["window.late"])
    };
    assert_resumes(1000, |wire| build(wire, 1)).await;
    assert_rescales(1000, build).await;
}

#[tokio::test(start_paused = true)]
async fn the_watermark_rescales() {
    assert_rescales(1000, |wire, copies| {
        let rows = EVENTS.start(64, PLENTY).step("wire", wire).step("clock", clock(700));
        rows.copies(copies).step("window", fixed(1000, 1000))
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_window_fires_though_its_key_never_recurs() {
    for window in [Window::tumbling("20s"), Window::session("20s")] {
        assert_resumes(1000, |wire| {
            let rows = EVENTS.start(64, PLENTY).step("wire", wire).step("clock", clock(700));
            rows.step("window", window.clone().keys(["n"]).aggregate("hits", "count(*)"))
        })
        .await;
    }
}

fn one_long_window(wire: Tripwire, ledger: &Ledger) -> Transformation {
    let rows = EVENTS.start(16, PLENTY).step("wire", wire).step("clock", clock(1 << 40));
    rows.step("window", fixed(60_000, 60_000)).step("ledger", ledger.sink())
}

#[tokio::test(start_paused = true)]
async fn stopping_fires_no_window_and_draining_fires_all() {
    for drains in [false, true] {
        let (ledger, wire, savepoint) = (Ledger::default(), Tripwire::after(1000), in_memory());
        let checkpoints = || on_demand(&in_memory(), CheckpointMode::Aligned);
        let run = one_long_window(wire.clone(), &ledger).checkpoints(checkpoints());
        let run = run.execute().await.unwrap();
        wire.tripped().await;
        if drains {
            run.drain_with_savepoint(savepoint).await.unwrap();
            let hits = |row: &String| row.split(',').nth(3).unwrap().parse::<u64>().unwrap();
            let read = run.report().counters("window").read;
            assert!((1000..3000).contains(&read));
            assert_eq!(ledger.rows().iter().map(hits).sum::<u64>(), read);
        } else {
            run.stop_with_savepoint(savepoint.clone()).await.unwrap();
            assert_eq!(run.report().counters("window").written, 0);
            let again = one_long_window(Tripwire::none(), &ledger);
            again.checkpoints(checkpoints().start_from(savepoint)).run().await.unwrap();
            assert_eq!(ledger.rows(), lines(&EVENTS.windows(60_000, 60_000, 1 << 40).0));
        }
    }
}

/// Each checkpoint adds a state for every key, so they have to be merged as they come.
#[tokio::test(start_paused = true)]
async fn many_checkpoints_of_one_window_change_nothing() {
    let events = Events { rows: 12_000, keys: 200, disorder: 1 };
    let every = std::time::Duration::from_millis(1);
    let rows =
        || events.start(200, PLENTY).step("wire", Tripwire::after(0)).step("clock", clock(0));
    let last = "last_value(n)";
    for run in [
        rows().step("step", fixed(1_000_000, 1_000_000).aggregate("last", last)),
        rows().step("step", by_key().aggregate("last", last)),
    ] {
        let ledger = Ledger::default();
        let expected = table(&run).await;
        let checkpoints = on_demand(&in_memory(), CheckpointMode::Aligned).every(every);
        let report = run.step("ledger", ledger.sink()).checkpoints(checkpoints).run().await;
        assert!(report.unwrap().checkpoints.unwrap().completed > 15);
        assert_eq!(ledger.rows(), expected[1..]);
    }
}

#[tokio::test(start_paused = true)]
async fn state_of_other_windows_is_refused() {
    let (wire, storage) = (Tripwire::after(1000), in_memory());
    let checkpoints = || on_demand(&storage, CheckpointMode::Aligned);
    let build = |wire, size| {
        let rows = EVENTS.start(64, PLENTY).step("wire", wire).step("clock", clock(700));
        rows.step("window", fixed(size, size))
    };
    crash(build(wire.clone(), 1000), &wire, checkpoints()).await;
    let changed = build(Tripwire::none(), 2000).checkpoints(checkpoints());
    assert_mentions(&failure(&changed).await, "windows of 1000000us");
}
