//! Crashes and stops at which engines tend to lose or repeat rows.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use samovar::CheckpointMode::{Aligned, AtLeastOnce, Unaligned};
use samovar::step::Ports;
use samovar::steps::{Compute, Generate, ReadCsv, Select, Throttle, Watermark, Window, custom};
use samovar::{Flow, Input, Output, Result, Status, Step, Transformation};

use crate::engine::support::{Journal, endless, numbers, sorted};
use crate::files::Folder;
use crate::recovery::support::{
    Ledger, Tripwire, crash, in_memory, on_demand, straight_and_resumed,
};

#[tokio::test(start_paused = true)]
async fn an_unaligned_barrier_keeps_the_rows_of_each_channel_of_two_ports_in_order() {
    struct Both;

    impl Step for Both {
        async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
            for port in 0..2 {
                input.port(port).get_batch().map_or(Ok(()), |rows| output.put_batch(rows))?;
            }
            Ok(Flow::NeedInput)
        }
    }

    let (ledger, storage) = (Ledger::default(), in_memory());
    let build = |wire: &Tripwire| {
        let both = custom(|| Both).ports(Ports::default().input("negative")).resumable();
        (numbers(3000).copies(2).step("negative", Compute::new().field("n", "-n")).copies(2))
            .step("positive", Generate::new(3000))
            .copies(3)
            .step("both", both)
            .step("wire", wire.clone())
            .step("ledger", ledger.sink())
            .batch_size(10)
    };
    for _ in 0..2 {
        let wire = Tripwire::after(700);
        crash(build(&wire), &wire, on_demand(&storage, Unaligned)).await;
        let latest = storage.list().await.unwrap().pop().unwrap().unwrap();
        assert!(latest.steps["both"].bytes > 0, "the barrier has overtaken no rows");
    }
    build(&Tripwire::none()).checkpoints(on_demand(&storage, Unaligned)).run().await.unwrap();

    let rows = Vec::from_iter(ledger.rows().iter().map(|row| row.parse::<i64>().unwrap()));
    for (sign, copies) in [(1, 3), (-1, 2)] {
        for copy in 0..copies {
            let is_its = |n: &i64| *n > 0 && n % copies == copy;
            assert!(rows.iter().map(|n| n * sign).filter(is_its).eq((1..=3000).filter(is_its)));
        }
    }
}

/// The input never ends, so only the watermark can fire it.
#[tokio::test(start_paused = true)]
async fn a_restored_window_fires_once_for_a_key_that_gets_no_more_rows() {
    let build = |wire| {
        let keyed = Compute::new().field("key", "case when n <= 5 then 'A' else 'B' end");
        (endless().step("keyed", keyed).step("wire", wire))
            .step("clock", Watermark::new("n").unit(samovar::steps::TimeUnit::Milliseconds))
            .step("window", Window::tumbling("1s").keys(["key"]).aggregate("hits", "count(*)"))
            .step("hits", Select::keep(["key", "hits"]))
    };
    let (storage, wire) = (in_memory(), Tripwire::after(100));
    crash(build(wire.clone()), &wire, on_demand(&storage, Aligned)).await;
    let resumed = build(Tripwire::none()).checkpoints(on_demand(&storage, Aligned));
    let mut rows = resumed.stream::<(String, u64)>().await.unwrap();
    let first: Vec<_> = rows.by_ref().take(4).try_collect().await.unwrap();
    let expected = [("A", 5), ("B", 994), ("B", 1000), ("B", 1000)];
    assert_eq!(first, expected.map(|(key, hits)| (key.to_owned(), hits)));
    assert!(rows.run().report().checkpoints.unwrap().restored_from.is_some());
}

/// The sink has no transaction, so it would show any row that a restart gave it again.
#[tokio::test(start_paused = true)]
async fn clean_stops_under_load_repeat_no_row() {
    for mode in [Aligned, Unaligned, AtLeastOnce] {
        let (seen, storage) = (Journal::<u64>::new(), in_memory());
        let loaded = (numbers(3000).copies(2).batch_size(10).chaining(false))
            .step("slow", Throttle::new(100.0))
            .step("sink", seen.sink())
            .checkpoints(on_demand(&storage, mode));
        for _ in 0..5 {
            let run = loaded.execute().await.unwrap();
            tokio::time::sleep(Duration::from_secs(1)).await;
            run.stop_with_savepoint(in_memory()).await.unwrap();
            assert_eq!(run.wait_until_finished().await.unwrap().status, Status::Suspended);
        }
        loaded.run().await.unwrap();
        assert!(sorted(seen.entries()).into_iter().eq(1..=3000), "{mode:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn values_of_several_lines_survive_any_copies_chunks_and_restarts() {
    // Their lines look like records, and their lengths move the ends of the chunks around.
    let text =
        |n: usize| format!("{}\n{n},\"x\"\r\n,\n{}", "é".repeat(n % 97), "y".repeat(n % 211));
    let file = |rows: std::ops::Range<usize>| {
        let records = rows.map(|n| format!("{n},\"{}\"\n", text(n).replace('"', "\"\"")));
        format!("n,text\n{}", String::from_iter(records))
    };
    let folder =
        [0..3000, 3000..3010, 3010..7000].into_iter().fold(Folder::new(), |folder, rows| {
            folder.with(&format!("{}.csv", rows.start), file(rows))
        });
    let expected = sorted((0..7000).map(|n| format!("{n},{}", text(n))).collect());
    for (trip_after, copies, batch_size) in
        [(1, [1, 1], 7), (2000, [1, 3], 100), (4500, [3, 2], 8192)]
    {
        let (straight, resumed) = straight_and_resumed(trip_after, copies, |wire, copies| {
            let read = ReadCsv::new(folder.path("*.csv").display().to_string()).multiline(true);
            let read = Transformation::new("lines").step("read", read).copies(copies);
            read.step("wire", wire).batch_size(batch_size)
        })
        .await;
        for rows in resumed.into_iter().chain([straight]) {
            assert!(sorted(rows) == expected, "{trip_after}");
        }
    }
}
