//! A row that was too late before a restore is too late after it.

use std::time::Duration;

use futures::{StreamExt, stream};
use samovar::step::StepConfig;
use samovar::steps::{IntervalJoin, Select, TimeUnit, Watermark, from_position};
use samovar::{CheckpointMode, Error, Transformation};
use tokio::time::sleep;

use super::support::*;
use crate::recovery::support::{Ledger, in_memory, on_demand};

/// Events at these times, and then silence.
fn events(times: &'static [i64]) -> impl StepConfig {
    let event = |&ts| Ok::<_, Error>(Event { n: ts, key: Some("key".into()), ts });
    from_position(move |read| {
        stream::iter(&times[read as usize..]).map(event).chain(stream::pending())
    })
}

fn watermark() -> Watermark {
    Watermark::new("ts").unit(TimeUnit::Milliseconds).delay("0ms")
}

#[tokio::test(start_paused = true)]
async fn a_join_remembers_how_far_it_went_while_its_table_was_idle() {
    for copies in [[1, 1], [2, 3]] {
        let (late, storage) = (Ledger::default(), in_memory());
        for (copies, table) in [(copies[0], [10].as_slice()), (copies[1], &[10, 50])] {
            let job = Transformation::new("test")
                .step("table rows", events(table))
                .step("table", watermark().idle("1s"))
                .step("input rows", events(&[50, 100]))
                .step("input", watermark())
                .step("join", IntervalJoin::new("table", "0ms", "5ms").key("key"))
                .copies(copies)
                .step("times", Select::keep(["ts"]))
                .from(["join.late_table"])
                .step("late", late.sink());
            let job = job.checkpoints(on_demand(&storage, CheckpointMode::Aligned));
            let run = job.execute().await.unwrap();
            sleep(Duration::from_secs(5)).await;
            run.checkpoint().await.unwrap();
            sleep(Duration::from_secs(1)).await;
            run.kill_all_no_wait();
            run.wait_until_finished().await.unwrap_err();
        }
        assert_eq!(late.rows(), ["50"]);
    }
}
