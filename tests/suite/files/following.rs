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
