//! Very many runs, and very many bytes. Run them with `cargo test faults::volume -- --ignored`.

use futures::TryStreamExt;
use samovar::Transformation;
use samovar::arrow::array::AsArray;
use samovar::steps::{Generate, GroupBy, Sort, map};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "holds several GiB"]
async fn strings_of_over_two_gib_are_sorted_and_grouped() {
    const ROWS: u64 = 8400;
    const LEN: usize = 260_000;
    let text = |n: u64| format!("{:05}", ROWS - n) + &"x".repeat(LEN);
    let long = Transformation::new("long").step("n", Generate::new(ROWS)).step("text", map(text));
    let sorted = long.clone().step("it", Sort::new(["value"]));
    let grouped = long.step("it", GroupBy::new(["value"]).aggregate("rows", "count(*)"));
    for transformation in [sorted, grouped] {
        let (_, mut batches) = transformation.memory_limit(16 << 30).batches().await.unwrap();
        let mut count = 0;
        while let Some(batch) = batches.try_next().await.unwrap() {
            assert!(batch.num_rows() * LEN < 1 << 28, "a batch has {} rows", batch.num_rows());
            for value in batch.column(0).as_string_view().iter() {
                assert!(value == Some(&text(ROWS - count)), "row {count} differs");
                count += 1;
            }
        }
        assert_eq!(count, ROWS);
    }
}

#[cfg(target_os = "linux")]
mod many_runs {
    use std::fs;
    use std::process::Command;

    use tokio::runtime::Handle;

    use crate::engine::support::{Fault, block_on, finishes, probe};
    use crate::files::{Folder, assert_says};

    /// Set in a process that runs no other test.
    const ALONE: &str = "SAMOVAR_TEST_ALONE";

    /// Each round ends its run in one of six ways.
    async fn run(folder: &Folder, rounds: usize) {
        let yaml = "steps: [read_csv: '${here}/in.csv', sort: [n], write_csv: '${here}/out.csv']";
        for round in 0..rounds {
            let fault = match round % 6 {
                0 => Fault::FailsIn("rows"),
                1 | 2 => Fault::HangsIn("rows"),
                _ => Fault::None,
            };
            let short = folder.load(yaml).unwrap().step("probe", probe(fault).0);
            let run = short.execute().await.unwrap();
            match round % 6 {
                1 => continue,
                2 => run.kill_all_no_wait(),
                3 => run.safe_stop(),
                _ => {}
            }
            assert_eq!(run.wait_until_finished().await.is_ok(), round % 6 > 2);
        }
        while Handle::current().metrics().num_alive_tasks() > 0 {
            tokio::task::yield_now().await;
        }
    }

    /// Descriptors, threads, and KiB of memory.
    fn held() -> [usize; 3] {
        let count = |folder| fs::read_dir(folder).unwrap().count();
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let memory = status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap();
        [count("/proc/self/fd"), count("/proc/self/task"), memory.parse().unwrap()]
    }

    #[test]
    #[ignore = "takes a minute"]
    fn hold_no_more_than_a_few_do() {
        if std::env::var_os(ALONE).is_none() {
            let mut alone = Command::new(std::env::current_exe().unwrap());
            alone.args(["many_runs::hold_no_more", "--ignored"]).env(ALONE, "1");
            let said = String::from_utf8(alone.output().unwrap().stdout).unwrap();
            return assert_says(said, &["ok. 1 passed"]);
        }
        let folder = Folder::new().with("in.csv", "n\n2\n1\n");
        let mut counts = Vec::new();
        block_on(2, async {
            for _ in 0..10 {
                finishes(run(&folder, 1000)).await;
                counts.push(held());
            }
        });
        let ([descriptors, threads, memory], last) = (counts[0], counts[9]);
        assert!(last[0] <= descriptors && last[1] <= threads + 16, "{counts:?}");
        assert!(last[2] <= memory + 4096, "{counts:?}");
        assert_eq!(folder.names(), ["in.csv", "out.csv"]);
    }
}
