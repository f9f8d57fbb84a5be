//! Counters, queue depths and performance snapshots.

use std::time::Duration;

use samovar::steps::{Compute, Filter, GroupBy, Log, Throttle, from_iter};
use samovar::{Status, Transformation};

use super::support::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn counters_are_the_same_chained_or_not() {
    for chaining in [true, false] {
        let report = Transformation::new("counted")
            .step("source", from_iter(0..1000))
            .step("ratio", Compute::new().field("ratio", "100 / (value % 100)"))
            .step("small", Filter::new("value < 500"))
            .step("groups", GroupBy::new(["ratio"]))
            .step("also", Log::new())
            .from(["small"])
            .step("rejects", Log::new())
            .from(["ratio.errors"])
            .batch_size(64)
            .chaining(chaining)
            .run()
            .await
            .unwrap();

        let line = |step| report.counters(step).to_string();
        assert_eq!(line("source"), "I=1000, O=0, R=0, W=1000, U=0, E=0");
        assert_eq!(line("ratio"), "I=0, O=0, R=1000, W=990, U=0, E=10");
        assert_eq!(line("small"), "I=0, O=0, R=990, W=990, U=0, E=0");
        assert_eq!(line("groups"), "I=0, O=0, R=495, W=19, U=0, E=0");
        assert_eq!(line("rejects"), "I=0, O=0, R=10, W=10, U=0, E=0");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stuck_reader_holds_the_source_back_and_its_queue_shows() {
    let stuck = endless().step("stuck", probe(Fault::HangsIn("rows")).0);
    let run = stuck.chaining(false).batch_size(10).channel_capacity(3).execute().await.unwrap();
    until_idle().await;

    let report = run.report();
    assert_eq!(report.status, Status::Running);
    assert_eq!((report.steps[0].queued_out, report.steps[1].queued_in), (30, 30));
    // Besides the channel, the reader holds one batch and the source waits with another.
    assert_eq!(report.counters("numbers").written, 50);
    assert!(report.steps[0].back_pressured > Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn snapshots_show_progress_and_end_with_the_totals() {
    let slow = numbers(50).step("slow", Throttle::new(10.0));
    let report = slow.snapshot_every(Duration::from_secs(1)).run().await.unwrap();

    let written: Vec<u64> =
        report.snapshots.iter().map(|it| it.steps[1].counters.written).collect();
    assert_eq!(written.len(), 5, "{written:?}");
    assert!(written.is_sorted_by(|a, b| a < b), "{written:?}");
    assert_eq!(written.last(), Some(&50));
}
