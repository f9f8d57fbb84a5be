//! `process`: timers and time to live.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::StreamExt;
use samovar::step::StepConfig;
use samovar::steps::{Generate, Keyed, channel, process};
use samovar::{CheckpointMode, Checkpoints, Clock, Time, Transformation};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::support::*;
use crate::recovery::support::{
    Ledger, Tripwire, assert_rescales, assert_resumes, crash, in_memory, on_demand,
};

const MINUTE: Duration = Duration::from_secs(60);

/// Negative keys sort otherwise than their bytes do.
fn key_of(event: &Event) -> i64 {
    event.n * 37 % 300 - 150
}

/// The end of the 200 ms after the next.
fn deadline(event: &Event) -> i64 {
    (event.ts.div_euclid(200) + 3) * 200
}

/// Each event sets a timer, and every fifth cancels the one that is 200 ms sooner.
fn alarms() -> impl StepConfig {
    process(key_of, |event, key: &mut Keyed<i64, (), (i64, i64)>| {
        key.set_timer(Time::from_millis(deadline(&event)));
        if event.n % 5 == 0 {
            key.cancel_timer(Time::from_millis(deadline(&event) - 200));
        }
        Ok(())
    })
    .on_timer(|timer, key| {
        assert!(timer.clock == Clock::Event && timer.time <= key.watermark());
        key.emit((timer.time.micros() / 1000, *key.key()));
        Ok(())
    })
}

#[tokio::test]
async fn timers_fire_once_in_order_of_time_and_key() {
    let (events, mut expected) = (Events::new(1500, 1), BTreeSet::new());
    for (event, _) in events.all() {
        expected.insert((deadline(&event), key_of(&event)));
        if event.n % 5 == 0 {
            expected.remove(&(deadline(&event) - 200, key_of(&event)));
        }
    }
    for memory in MEMORIES {
        let fired: Vec<(i64, i64)> = rows(&events.start(memory).step("alarms", alarms())).await;
        assert_eq!(fired, Vec::from_iter(expected.clone()));
    }
}

#[tokio::test]
async fn a_watermark_follows_the_rows_of_its_timers() {
    let check = process(
        |_: &(i64, i64)| (),
        |(time, _), key: &mut Keyed<(), (), bool>| {
            assert!(key.watermark() < Time::from_millis(time));
            key.emit(key.watermark() > Time::MIN);
            Ok(())
        },
    );
    let job = Events::new(1500, 1).start(PLENTY).step("alarms", alarms()).step("check", check);
    assert!(rows::<bool>(&job).await.contains(&true));
}

#[tokio::test(start_paused = true)]
async fn timers_resume_and_rescale() {
    for memory in MEMORIES {
        let start = || Events::new(1200, 1).start(memory);
        let before =
            |wire, copies| start().step("wire", wire).step("alarms", alarms()).copies(copies);
        let after =
            |wire, copies| start().step("alarms", alarms()).copies(copies).step("wire", wire);
        assert_resumes(700, |wire| before(wire, 1)).await;
        assert_resumes(700, |wire| after(wire, 1)).await;
        assert_rescales(700, before).await;
        assert_rescales(300, after).await;
    }
}

/// Sets a timer of each kind, each of which sets the next.
fn ticking() -> impl StepConfig {
    process(
        |n: &i64| *n,
        |_, key: &mut Keyed<i64, (), String>| {
            key.set_timer(Time::from_millis(1));
            key.set_processing_timer(key.processing_time() + MINUTE);
            key.set_processing_timer(key.processing_time() + MINUTE / 2);
            key.cancel_processing_timer(key.processing_time() + MINUTE / 2);
            Ok(())
        },
    )
    .on_timer(|timer, key| {
        key.emit(format!("{} {:?} {}", key.key(), timer.clock, key.is_ending()));
        match timer.clock {
            Clock::Event => key.set_timer(timer.time + MINUTE),
            Clock::Processing => key.set_processing_timer(timer.time + MINUTE),
        }
        Ok(())
    })
}

#[tokio::test(start_paused = true)]
async fn processing_timers_fire_by_the_clock_and_all_fire_once_at_the_end() {
    let (feed, source) = channel::<i64>(1);
    let job = Transformation::new("test").step("source", source).step("ticks", ticking());
    let (mut ticks, start) = (job.stream::<String>().await.unwrap(), Instant::now());
    feed.send(7).await.unwrap();
    for minutes in [1, 2] {
        assert_eq!(ticks.next().await.unwrap().unwrap(), "7 Processing false");
        assert_eq!(start.elapsed().as_secs(), minutes * 60);
    }
    feed.finish();
    let rest: Vec<String> = ticks.map(Result::unwrap).collect().await;
    assert_eq!(rest, ["7 Event true", "7 Processing true"]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_with_a_savepoint_fires_no_timer() {
    let (ledger, wire, storage) = (Ledger::default(), Tripwire::after(4), in_memory());
    let job = |wire, checkpoints: Checkpoints| {
        let start = numbers(40).batch_size(2).step("wire", wire).step("ticks", ticking());
        start.step("ledger", ledger.sink()).checkpoints(checkpoints)
    };
    let first = job(wire.clone(), on_demand(&in_memory(), CheckpointMode::Aligned));
    let run = first.execute().await.unwrap();
    wire.tripped().await;
    run.stop_with_savepoint(storage.clone()).await.unwrap();
    run.wait_until_finished().await.unwrap();
    assert_eq!(ledger.rows(), [""; 0]);

    let checkpoints = on_demand(&in_memory(), CheckpointMode::Aligned).start_from(storage);
    job(Tripwire::none(), checkpoints).run().await.unwrap();
    assert_eq!(ledger.rows().len(), 80);
}

#[tokio::test(start_paused = true)]
async fn state_lives_for_a_time_after_its_last_row() {
    let count = process(
        |n: &i64| *n,
        |_, key: &mut Keyed<i64, i64, i64>| {
            *key.state() += 1;
            let count = *key.state();
            key.emit(count);
            Ok(())
        },
    );
    let (feed, source) = channel::<i64>(1);
    let job = Transformation::new("test").step("source", source);
    let job = job.step("count", count.time_to_live(MINUTE));
    let mut counts = job.stream::<i64>().await.unwrap();
    for (pause, expected) in [(0, 1), (59, 2), (59, 3), (60, 1), (1, 2), (600, 1)] {
        sleep(Duration::from_secs(pause)).await;
        feed.send(7).await.unwrap();
        assert_eq!(counts.next().await.unwrap().unwrap(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn spilled_state_whose_life_was_prolonged_stays_on_disk() {
    static LOADS: AtomicUsize = AtomicUsize::new(0);

    #[derive(Default, Serialize, Deserialize)]
    #[serde(from = "u8")]
    struct Counted(u8);

    impl From<u8> for Counted {
        fn from(value: u8) -> Self {
            LOADS.fetch_add(1, Ordering::Relaxed);
            Self(value)
        }
    }

    let touch = process(
        |n: &i64| *n,
        |_, key: &mut Keyed<i64, Counted, ()>| {
            key.state().0 += 1;
            Ok(())
        },
    );
    let (feed, source) = channel::<i64>(1000);
    let job = Transformation::new("test").memory_limit(TINY_MEMORY).step("source", source);
    let run = job.step("touch", touch.time_to_live(MINUTE)).execute().await.unwrap();
    for keys in [0..1, 1..1000, 1..1000] {
        for key in keys {
            feed.send(key).await.unwrap();
        }
        sleep(Duration::from_secs(10)).await;
    }
    assert!(LOADS.swap(0, Ordering::Relaxed) > 500);
    // Only the first key expires in this time.
    sleep(Duration::from_secs(35)).await;
    assert!(LOADS.load(Ordering::Relaxed) < 10);
    feed.finish();
    run.wait_until_finished().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn state_outlives_a_time_to_live_that_has_been_removed() {
    let (ledger, storage, wire) = (Ledger::default(), in_memory(), Tripwire::after(100));
    let count = || {
        process(
            |_: &i64| (),
            |_, key: &mut Keyed<(), i64, i64>| {
                *key.state() += 1;
                let count = *key.state();
                key.emit(count);
                Ok(())
            },
        )
    };
    let job = |wire, count| {
        let numbers = Transformation::new("test").batch_size(1).step("n", Generate::new(90_000));
        numbers.step("wire", wire).step("count", count).step("ledger", ledger.sink())
    };
    let checkpoints = || on_demand(&storage, CheckpointMode::Aligned);
    crash(job(wire.clone(), count().time_to_live(Duration::from_secs(1))), &wire, checkpoints())
        .await;
    let run = job(Tripwire::after(0), count()).checkpoints(checkpoints()).execute().await.unwrap();
    sleep(Duration::from_secs(2)).await;
    run.safe_stop();
    run.wait_until_finished().await.unwrap();
    let rows = ledger.rows();
    assert!(rows.len() > 1200);
    assert_eq!(rows.last(), Some(&rows.len().to_string()));
}

#[tokio::test]
async fn a_timer_needs_on_timer() {
    let forgetful = process(
        |n: &i64| *n,
        |_, key: &mut Keyed<i64, (), ()>| {
            key.set_timer(Time::from_millis(1));
            Ok(())
        },
    );
    assert_mentions(&failure(&numbers(1).step("rule", forgetful)).await, "no `on_timer`");
}
