//! A checkpoint folder: who may use it, what stays in it, and what happens when it is damaged.

use std::fs;

use samovar::steps::{Compute, Generate, Sort};
use samovar::{CheckpointMode, Checkpoints, Error, ErrorKind, Storage, Transformation};

use super::support::{Ledger, Tripwire, crash, in_memory, on_demand};
use crate::files::Folder;

fn sorting(wire: &Tripwire, ledger: &Ledger) -> Transformation {
    Transformation::new("sorting")
        .batch_size(500)
        .memory_limit(1)
        .step("numbers", Generate::new(20_000))
        .step("wire", wire.clone())
        .step("sorted", Sort::new(["n desc"]))
        .step("ledger", ledger.sink())
}

fn checkpoints(folder: &Folder) -> Checkpoints {
    on_demand(&Storage::from(folder.path("")), CheckpointMode::Aligned)
}

async fn crashed() -> Folder {
    let (folder, wire) = (Folder::new(), Tripwire::after(10_000));
    crash(sorting(&wire, &Ledger::default()), &wire, checkpoints(&folder)).await;
    folder
}

async fn resume(checkpoints: Checkpoints) -> Result<Vec<String>, Error> {
    let ledger = Ledger::default();
    sorting(&Tripwire::none(), &ledger).checkpoints(checkpoints).run().await.map(|_| ledger.rows())
}

fn named(folder: &Folder, prefix: &str) -> Vec<String> {
    folder.names().into_iter().filter(|name| name.starts_with(prefix)).collect()
}

#[tokio::test(start_paused = true)]
async fn a_finished_run_is_refused_unless_it_is_to_be_fresh() {
    let folder = Folder::new().with("notes.txt", "mine");
    resume(checkpoints(&folder)).await.unwrap();
    let error = resume(checkpoints(&folder)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Init);
    assert!(error.to_string().contains("has finished; run it again with `--fresh`"), "{error}");
    assert_eq!(resume(checkpoints(&folder).fresh()).await.unwrap().len(), 20_000);
    assert_eq!(folder.read("notes.txt"), "mine");
}

#[tokio::test(start_paused = true)]
async fn a_mistake_in_a_fresh_run_discards_nothing() {
    let folder = crashed().await;
    let wrong = sorting(&Tripwire::none(), &Ledger::default()).step("wrong", Sort::new(["nope"]));
    wrong.checkpoints(checkpoints(&folder).fresh()).run().await.unwrap_err();
    assert_eq!(named(&folder, "checkpoint-").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn two_runs_cannot_use_one_folder() {
    let folder = Folder::new();
    let first = sorting(&Tripwire::none(), &Ledger::default()).checkpoints(checkpoints(&folder));
    let first = first.prepare_execution().await.unwrap();
    let error = resume(checkpoints(&folder)).await.unwrap_err();
    assert!(error.message().starts_with("another run is using"), "{error}");
    first.start().wait_until_finished().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn in_an_object_store_the_later_run_takes_over() {
    let (storage, ledger) = (in_memory(), Ledger::default());
    let options = || on_demand(&storage, CheckpointMode::Aligned);
    let first = sorting(&Tripwire::none(), &ledger)
        .checkpoints(options())
        .prepare_execution()
        .await
        .unwrap();
    assert_eq!(resume(options()).await.unwrap().len(), 20_000);
    let error = first.start().wait_until_finished().await.unwrap_err();
    assert!(error.message().contains("another run has taken over"), "{error}");
    assert_eq!(ledger.rows().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn damage_is_reported_by_name_and_never_starts_over() {
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    let damages: [Damage; 4] = [
        |bytes| {
            Some(
                bytes
                    .iter()
                    .enumerate()
                    .map(|(at, it)| it ^ u8::from(at == bytes.len() / 2))
                    .collect(),
            )
        },
        |bytes| Some(bytes[..bytes.len() - 9].to_vec()),
        |_| Some(Vec::new()),
        |_| None,
    ];
    for (prefix, damages) in [("checkpoint-", &damages[..3]), ("data-", &damages[..])] {
        for damage in damages {
            let folder = crashed().await;
            let name = named(&folder, prefix).remove(0);
            match damage(fs::read(folder.path(&name)).unwrap()) {
                Some(bytes) => fs::write(folder.path(&name), bytes).unwrap(),
                None => fs::remove_file(folder.path(&name)).unwrap(),
            }
            let error = resume(checkpoints(&folder)).await.unwrap_err();
            assert!(error.message().contains(&name), "{error}");
            let listed = Storage::from(folder.path("")).list().await.unwrap();
            assert!(listed[0].as_ref().unwrap_err().message().contains(&name));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_format_is_refused_by_its_version() {
    let folder = crashed().await;
    let path = folder.path(&named(&folder, "checkpoint-")[0]);
    let mut bytes = fs::read(&path).unwrap();
    bytes[8] = 2;
    fs::write(path, bytes).unwrap();
    let error = resume(checkpoints(&folder)).await.unwrap_err();
    assert!(error.message().contains("it has format 2"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn only_new_rows_are_written_and_only_the_latest_checkpoints_stay() {
    let (folder, wire) = (Folder::new(), Tripwire::after(10_000));
    let sorting = sorting(&wire, &Ledger::default()).checkpoints(checkpoints(&folder).keep(2));
    let run = sorting.execute().await.unwrap();
    wire.tripped().await;
    let mut written = Vec::new();
    for _ in 0..5 {
        run.checkpoint().await.unwrap();
        written.push(run.report().checkpoints.unwrap().latest_bytes);
    }
    assert!(written[1..].iter().all(|bytes| *bytes < written[0] / 2), "{written:?}");
    assert_eq!(named(&folder, "checkpoint-"), ["checkpoint-0000000004", "checkpoint-0000000005"]);
    run.kill_all_no_wait();
    run.wait_until_finished().await.unwrap_err();

    assert_eq!(resume(checkpoints(&folder).keep(1)).await.unwrap().len(), 20_000);
    assert_eq!(named(&folder, "data-"), Vec::<String>::new(), "the final checkpoint has no rows");
}

#[tokio::test(start_paused = true)]
async fn now_stays_what_it_was_when_the_run_first_started() {
    let (storage, ledger, wire) = (in_memory(), Ledger::default(), Tripwire::after(10));
    let stamped = |wire| {
        Transformation::new("stamped")
            .batch_size(1)
            .step("numbers", Generate::new(100))
            .step("stamped", Compute::new().field("n", "now()"))
            .step("wire", wire)
            .step("ledger", ledger.sink())
    };
    let options = || on_demand(&storage, CheckpointMode::Aligned);
    crash(stamped(wire.clone()), &wire, options()).await;
    stamped(Tripwire::none()).checkpoints(options()).run().await.unwrap();
    assert_eq!(ledger.rows(), vec![ledger.rows()[0].clone(); 100]);
}

#[tokio::test(start_paused = true)]
async fn data_that_vanishes_during_a_run_is_written_again() {
    let (folder, wire) = (Folder::new(), Tripwire::after(10_000));
    let sorting = sorting(&wire, &Ledger::default()).checkpoints(checkpoints(&folder));
    let run = sorting.execute().await.unwrap();
    wire.tripped().await;
    run.checkpoint().await.unwrap();
    fs::remove_file(folder.path(&named(&folder, "data-")[0])).unwrap();
    run.checkpoint().await.unwrap();
    run.kill_all_no_wait();
    run.wait_until_finished().await.unwrap_err();
    assert_eq!(resume(checkpoints(&folder)).await.unwrap().len(), 20_000);
}
