//! Following files that grow, and folders that fill.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::time::Duration;

use samovar::step::StepConfig;
use samovar::steps::{ReadCsv, ReadJson};
use samovar::{CheckpointMode, Run, Storage, Transformation, Type};

use super::{Folder, assert_says, mistake};
use crate::recovery::support::{Ledger, Tripwire, in_memory, on_demand};

struct Follower {
    folder: Folder,
    ledger: Ledger,
    storage: Storage,
}

impl Follower {
    fn new(folder: Folder) -> Self {
        Self { folder, ledger: Ledger::default(), storage: in_memory() }
    }

    fn path(&self, name: &str) -> String {
        self.folder.path(name).display().to_string()
    }

    fn append(&self, name: &str, text: &str) {
        let file = OpenOptions::new().create(true).append(true).open(self.path(name));
        file.unwrap().write_all(text.as_bytes()).unwrap();
    }

    async fn start(&self, source: impl StepConfig, copies: u64) -> Run {
        let job = Transformation::new("follow").step("in", source).copies(copies);
        let checkpoints = on_demand(&self.storage, CheckpointMode::Aligned);
        job.step("ledger", self.ledger.sink()).checkpoints(checkpoints).execute().await.unwrap()
    }

    /// The rows so far. Time is paused, so it moves only when all work is done.
    async fn rows(&self, run: &Run) -> Vec<String> {
        tokio::time::sleep(Duration::from_secs(1)).await;
        run.checkpoint().await.unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;
        self.ledger.rows()
    }
}

async fn kill(run: Run) {
    run.kill_all_no_wait();
    run.wait_until_finished().await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn only_whole_records_of_a_growing_file_are_read() {
    let it = Follower::new(Folder::new().with("in.csv", ""));
    let source =
        ReadCsv::new(it.path("in.csv")).field("n", Type::Integer).field("s", Type::String).follow();
    let run = it.start(source.clone(), 1).await;
    it.append("in.csv", "s;n\r");
    assert!(it.rows(&run).await.is_empty());
    it.append("in.csv", "\na;1\r\n\"b\n");
    assert_eq!(it.rows(&run).await, ["1,a"]);
    it.append("in.csv", "c\";2");
    assert_eq!(it.rows(&run).await, ["1,a"]);
    kill(run).await;
    it.append("in.csv", "2\r\nd;3");
    let run = it.start(source, 1).await;
    assert_eq!(it.rows(&run).await, ["1,a", "22,b\nc"]);
    run.safe_stop();
    run.wait_until_finished().await.unwrap();
    assert_eq!(it.ledger.rows().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_folder_gives_new_files_and_the_growth_of_old_ones_across_a_rescale() {
    let it = Follower::new(Folder::new());
    let source = ReadJson::new(it.path("")).field("n", Type::Integer).follow();
    let add = |name, n: u32| it.append(name, &format!("{{\"n\":{n}}}\n"));
    let run = it.start(source.clone(), 2).await;
    assert!(it.rows(&run).await.is_empty());
    [("b", 1), ("c", 2), ("d", 3), (".staged", 9)].into_iter().for_each(|(name, n)| add(name, n));
    assert_eq!(it.rows(&run).await.len(), 3);
    fs::remove_file(it.path("d")).unwrap();
    add("b", 4);
    assert_eq!(it.rows(&run).await.len(), 4);
    kill(run).await;
    [("a", 5), ("b", 6), ("c", 7)].into_iter().for_each(|(name, n)| add(name, n));
    let run = it.start(source, 3).await;
    let mut rows = it.rows(&run).await;
    rows.sort();
    assert_eq!(rows, ["1", "2", "3", "4", "5", "6", "7"]);
    kill(run).await;
}

#[tokio::test(start_paused = true)]
async fn a_file_that_was_found_but_not_read_is_missed_after_a_crash() {
    let (it, wire) = (Follower::new(Folder::new()), Tripwire::after(1));
    let job = || {
        let source = ReadJson::new(it.path("")).field("n", Type::Integer).follow();
        let job = Transformation::new("follow").channel_capacity(1).step("in", source);
        job.step("wire", wire.clone()).checkpoints(on_demand(&it.storage, CheckpointMode::Aligned))
    };
    let run = job().execute().await.unwrap();
    (100..=400).for_each(|name| it.append(&name.to_string(), "{\"n\":1}\n"));
    wire.tripped().await;
    run.checkpoint().await.unwrap();
    kill(run).await;
    fs::remove_file(it.path("400")).unwrap();
    assert_says(job().execute().await.err().unwrap(), &["400 has gone before it was read"]);
}

#[tokio::test(start_paused = true)]
async fn truncation_and_replacement_fail_the_run() {
    for (content, cause) in [("", "shorter"), ("{\"n\":2}\n{\"n\":3}\n", "replaced")] {
        let it = Follower::new(Folder::new().with("in.jsonl", "{\"n\":1}\n"));
        let run = it.start(ReadJson::new(it.path("in.jsonl")).follow(), 1).await;
        assert_eq!(it.rows(&run).await, ["1"]);
        fs::write(it.path("in.jsonl"), content).unwrap();
        assert_says(run.wait_until_finished().await.unwrap_err(), &["in.jsonl", cause]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rotated_log_gives_each_row_once() {
    for copies in [1, 3] {
        let it = Follower::new(Folder::new().with("log", "n\n1\n"));
        let source = ReadCsv::new(it.path("log*")).follow();
        // A last row goes to the old file, and a first one to the new.
        let rotate = |last: u32| {
            it.append("log", &format!("{last}\n"));
            _ = fs::rename(it.path("log.1"), it.path("log.2"));
            fs::rename(it.path("log"), it.path("log.1")).unwrap();
            it.append("log", &format!("n\n{}\n", last + 1));
        };
        let run = it.start(source.clone(), copies).await;
        for (last, count) in [(2, 1), (4, 3)] {
            assert_eq!(it.rows(&run).await.len(), count);
            rotate(last);
        }
        assert_eq!(it.rows(&run).await.len(), 5);
        kill(run).await;
        rotate(6);
        let run = it.start(source.clone(), 2).await;
        assert_eq!(it.rows(&run).await.len(), 7);
        kill(run).await;
        fs::remove_file(it.path("log.2")).unwrap();
        rotate(8);
        let run = it.start(source, 1).await;
        let mut rows = it.rows(&run).await;
        rows.sort();
        assert_eq!(rows, ["1", "2", "3", "4", "5", "6", "7", "8", "9"]);
        kill(run).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_is_followed_through_a_rename_and_through_a_longer_copy_in_its_place() {
    let it = Follower::new(Folder::new().with("open", "n\n1\n"));
    let run = it.start(ReadCsv::new(it.path("")).follow(), 1).await;
    assert_eq!(it.rows(&run).await, ["1"]);
    fs::rename(it.path("open"), it.path("closed")).unwrap();
    it.append("closed", "2\n");
    assert_eq!(it.rows(&run).await, ["1", "2"]);
    it.append(".copy", "n\n1\n2\n3\n");
    fs::rename(it.path(".copy"), it.path("closed")).unwrap();
    assert_eq!(it.rows(&run).await, ["1", "2", "3"]);
    it.append(".other", "n\n4\n5\n6\n7\n");
    fs::rename(it.path(".other"), it.path("closed")).unwrap();
    assert_says(run.wait_until_finished().await.unwrap_err(), &["closed", "replaced"]);
}

#[tokio::test]
async fn what_cannot_be_followed_is_refused() {
    let options = [
        ("poll_every: 1s", "needs `follow: true`"),
        ("follow: true, poll_every: 0s", "longer than zero"),
        ("follow: true, encoding: windows-1252", "cannot be followed"),
    ];
    for (options, cause) in options {
        let yaml = format!("steps: [read_csv: {{path: examples/data/customers.csv, {options}}}]");
        assert_says(mistake(&yaml).await, &[cause]);
    }
}

/// Reads the file `first`, crashes, and resumes when only `second` is left. Gives the rows.
async fn across_a_rotation<S: StepConfig>(
    source: impl Fn(String) -> S,
    [first, second]: [&str; 2],
) -> Vec<String> {
    let it = Follower::new(Folder::new().with("first", first));
    let run = it.start(source(it.path("")), 1).await;
    it.rows(&run).await;
    kill(run).await;
    fs::remove_file(it.path("first")).unwrap();
    it.append("second", second);
    // The second resume has only what the first has handed on.
    let run = it.start(source(it.path("")), 1).await;
    it.rows(&run).await;
    kill(run).await;
    let run = it.start(source(it.path("")), 1).await;
    let rows = it.rows(&run).await;
    kill(run).await;
    rows
}

#[tokio::test(start_paused = true)]
async fn a_resumed_run_keeps_the_types_and_notations_of_its_first_sample() {
    let files = [
        "code;share;price;day\nA1;0,5;2,5;01/13/2026\n",
        "code;share;price;day\n12.50;1;1.234;03.04.2026\n",
    ];
    let rows = across_a_rotation(|path| ReadCsv::new(path).follow(), files).await;
    assert_eq!(rows, ["A1,0.5,2.5,2026-01-13", "12.50,1.0,1234.0,2026-03-04"]);
}

#[tokio::test(start_paused = true)]
async fn a_resumed_run_keeps_the_keys_of_its_first_sample() {
    let files = ["{\"a\":1.5,\"b\":\"x\",\"c\":1}\n", "{\"c\":2,\"a\":3}\n"];
    let rows = across_a_rotation(|path| ReadJson::new(path).follow(), files).await;
    assert_eq!(rows, ["1.5,x,1", "3.0,,2"]);
}

#[tokio::test(start_paused = true)]
async fn declared_units_are_skipped_though_they_come_after_the_header_was_seen() {
    let it = Follower::new(Folder::new().with("in.csv", "n\n"));
    let source = ReadCsv::new(it.path("in.csv")).field("n", Type::Integer).units(true).follow();
    let run = it.start(source, 1).await;
    for (text, count) in [("", 0), ("widgets\n", 0), ("7\n", 1)] {
        it.append("in.csv", text);
        assert_eq!(it.rows(&run).await.len(), count);
    }
    kill(run).await;
}
