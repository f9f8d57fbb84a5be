//! `unique` with an expiry.

use samovar::Transformation;
use samovar::steps::{Select, Unique};

use super::support::*;
use crate::recovery::support::{assert_rescales, assert_resumes};

/// The numbers of the events that are kept, and of those that are late.
fn model(events: Events, expire: i64) -> (Vec<i64>, Vec<i64>) {
    let (mut kept, mut late) = (Vec::<Event>::new(), Vec::new());
    for (event, watermark) in events.all() {
        let is_near = |it: &Event| (it.ts - event.ts).abs() < expire && it.ts + expire > watermark;
        if kept.iter().any(|it| is_near(it) && it.key == event.key) {
            continue;
        }
        if event.ts < watermark { late.push(event.n) } else { kept.push(event) }
    }
    (kept.iter().map(|it| it.n).collect(), late)
}

fn once(job: Transformation, expire: i64) -> Transformation {
    job.step("once", Unique::new(["key"]).expire(format!("{expire}ms").as_str()))
}

#[tokio::test]
async fn it_agrees_with_a_model_whatever_the_batches_and_memory() {
    for (keys, expire, memory, batch) in [
        (5, 4, PLENTY, 1),
        (5, 4, PLENTY, 500),
        (300, 400, PLENTY, 64),
        (300, 400, TINY_MEMORY, 64),
    ] {
        let events = Events { delay: 12, ..Events::new(1200, keys) };
        let (kept, late) = model(events, expire);
        assert!(!late.is_empty() && kept.len() + late.len() < 1200);
        let job = once(events.start(memory).batch_size(batch), expire);
        let job = job.step("late", Select::keep(["n"])).from(["once.late"]);
        assert_eq!(rows::<i64>(&job).await, late);
        assert_eq!(rows::<i64>(&job.step("kept", Select::keep(["n"])).from(["once"])).await, kept);
    }
}

#[tokio::test]
async fn mistakes_are_explained() {
    let late = once(Events { delay: 0, ..Events::new(100, 50) }.start(PLENTY), 5);
    assert!(failure(&late).await.advice().unwrap().contains("`once.late`"));
    assert_mentions(&failure(&once(Events::new(1, 1).start(PLENTY), 0)).await, "longer than zero");
    let timeless = numbers(1).step("once", Unique::new(["n"]).expire("1h"));
    assert_mentions(&failure(&timeless).await, "which field holds the event time");
    let lasting = numbers(1).step("once", Unique::new(["n"]).time("n", None));
    assert_mentions(&failure(&lasting).await, "without `expire`");
}

#[tokio::test(start_paused = true)]
async fn it_resumes_and_rescales() {
    for memory in MEMORIES {
        let build = |wire, copies| {
            once(Events::new(1200, 300).start(memory).step("wire", wire), 400).copies(copies)
        };
        assert_resumes(600, |wire| build(wire, 1)).await;
        assert_rescales(600, build).await;
    }
}
