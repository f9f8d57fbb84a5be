//! Checkpoints that earlier releases wrote still open, whole. See `tests/fixtures`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use samovar::steps::{Generate, Keyed, Throttle, TimeUnit, Watermark, process};
use samovar::{CheckpointMode, Time, Transformation};
use walkdir::WalkDir;

use super::support::{Ledger, in_memory, on_demand};
use crate::files::Folder;
use crate::files::binary::Ended;

const FORMAT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

/// Every file below `root`, by its path from there.
fn files(root: &Path) -> impl Iterator<Item = (PathBuf, Vec<u8>)> {
    let paths = WalkDir::new(root).into_iter().map(|entry| entry.unwrap().into_path());
    let read = move |path: PathBuf| {
        (path.strip_prefix(root).unwrap().to_owned(), std::fs::read(&path).unwrap())
    };
    paths.filter(|path| path.is_file()).map(read)
}

fn add(folder: Folder, stored: &str) -> Folder {
    files(&Path::new(FORMAT).join(stored))
        .fold(folder, |folder, (path, bytes)| folder.with(path.to_str().unwrap(), bytes))
}

/// The sorted lines that each sink wrote.
fn output(folder: &Folder) -> BTreeMap<String, Vec<String>> {
    let mut sinks = BTreeMap::<_, Vec<_>>::new();
    for (path, bytes) in files(&folder.path("out")) {
        let sink = path.iter().next().unwrap().to_str().unwrap().to_owned();
        let lines = sinks.entry(sink).or_default();
        lines.extend(String::from_utf8(bytes).unwrap().lines().map(str::to_owned));
        lines.sort();
    }
    sinks
}

#[test]
fn every_built_in_step_resumes_from_format_1() {
    let straight = add(Folder::new(), "input");
    straight.samovar("run job.yaml").with_code(0);
    assert_eq!(output(&straight).len(), 11);
    for stopped in ["aligned", "unaligned"] {
        let folder = add(add(Folder::new(), "input"), stopped);
        let said = folder.samovar("run job.yaml --checkpoint-dir saved").with_code(0).stderr;
        assert!(said.contains("resumed from checkpoint"), "{said}");
        assert_eq!(output(&folder), output(&straight), "{stopped}");
    }
}

#[cfg(all(feature = "parquet", feature = "sqlite", feature = "xml"))]
#[test]
fn the_other_steps_resume_from_format_1() {
    let finished = |folder: Folder, options: &str| {
        let said = folder.samovar(&format!("run job.yaml {options}")).with_code(0).stderr;
        assert_eq!(said.contains("resumed from checkpoint"), !options.is_empty(), "{said}");
        folder.samovar("run unpack.yaml").with_code(0);
        output(&folder)
    };
    let input = || add(Folder::new(), "more-steps/input");
    let straight = finished(input(), "");
    assert_eq!(straight.len(), 13);
    assert_eq!(finished(add(input(), "more-steps/killed"), "--checkpoint-dir saved"), straight);
}

#[test]
fn a_job_resumes_from_format_1() {
    let straight = add(Folder::new(), "job/input");
    straight.samovar("run job.yaml").with_code(0);
    assert_eq!(output(&straight).len(), 8);
    let folder = add(add(Folder::new(), "job/input"), "job/killed");
    let mut command = folder.command("run job.yaml --checkpoint-dir saved");
    Ended::of(command.env("SAMOVAR_SECRET_PASSWORD", "oolong")).with_code(0);
    assert_eq!(output(&folder), output(&straight));
}

#[test]
fn a_jobs_many_result_files_resume_from_format_1() {
    let folder = add(Folder::new(), "job-files");
    let command = "run job.yaml --checkpoint-dir saved --var go=yes --log-level info";
    let listed = folder.samovar(command).with_code(0);
    assert!(listed.stderr.contains("Resuming at `gate`"), "{}", listed.stderr);
    assert!(listed.stdout.lines().skip(1).eq((1..=200).map(|n| format!("/in/{n}"))));
}

/// Each key collects its numbers, and gives them 50 seconds of event time after the first.
fn collecting(ledger: &Ledger) -> Transformation {
    let collect = process(
        |n: &i64| format!("key {}", n % 7),
        |n, key: &mut Keyed<String, Vec<i64>, String>| {
            if key.state().is_empty() {
                key.set_timer(Time::from_millis((n + 50) * 1000));
            }
            key.state().push(n);
            Ok(())
        },
    )
    .time_to_live(Duration::from_secs(1000 * 365 * 24 * 3600))
    .on_timer(|_, key| {
        let line = format!("{} {:?}", key.key(), key.state());
        key.emit(line);
        key.clear();
        Ok(())
    });
    Transformation::new("collecting")
        .batch_size(1)
        .step("numbers", Generate::new(100))
        .step("slow", Throttle::new(10.0))
        .step("clock", Watermark::new("n").unit(TimeUnit::Seconds))
        .step("collect", collect)
        .step("ledger", ledger.sink())
}

#[tokio::test(start_paused = true)]
async fn keyed_state_and_timers_resume_from_format_1() {
    let (straight, resumed) = (Ledger::default(), Ledger::default());
    collecting(&straight).run().await.unwrap();
    let stored = add(Folder::new(), "process");
    let checkpoints = on_demand(&in_memory(), CheckpointMode::Aligned).start_from(stored.path(""));
    let report = collecting(&resumed).checkpoints(checkpoints).run().await.unwrap();
    assert!(report.counters("numbers").written < 100);
    assert_eq!(resumed.rows(), straight.rows());
}
