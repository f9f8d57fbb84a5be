//! File sources go on from a checkpoint, or say which file no longer matches it.

use std::fs;
use std::time::{Duration, SystemTime};

use samovar::steps::{ReadCsv, ReadJson, WriteCsv};
use samovar::{CheckpointMode, Error, Transformation, Type};

use super::{Folder, assert_says};
use crate::recovery::support::{
    Ledger, Tripwire, assert_rescales, assert_resumes, crash, in_memory, on_demand,
};

/// Long records, so that few of them make many chunks. Each takes two lines.
fn csv(rows: std::ops::Range<usize>) -> String {
    let padding = "é".repeat(1000);
    rows.fold("n;text\r\n".to_owned(), |text, n| text + &format!("{n};\"{padding}\n\"\r\n"))
}

fn json(rows: std::ops::Range<usize>) -> String {
    rows.map(|n| format!("{{\"n\":{n},\"text\":\"{}\"}}\n", "x".repeat(2000))).collect()
}

fn path(folder: &Folder, name: &str) -> String {
    folder.path(name).display().to_string()
}

fn read_json(folder: &Folder, pattern: &str, wire: Tripwire) -> Transformation {
    let source = ReadJson::new(path(folder, pattern)).field("n", Type::Integer);
    Transformation::new("resume").step("in", source).step("wire", wire)
}

#[tokio::test(start_paused = true)]
async fn csv_resumes_in_any_encoding() {
    let text = format!("\u{feff}{}", csv(0..1500).trim_end());
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [text.as_bytes(), &utf16] {
        let folder = Folder::new().with("a.csv", "text;n\nfirst;-1").with("b.csv", content);
        assert_resumes(100, |wire| {
            let source = ReadCsv::new(path(&folder, "*.csv"));
            Transformation::new("resume").step("in", source).step("wire", wire)
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn json_resumes_and_rescales() {
    let folder = (0..8).fold(Folder::new().with("empty", ""), |folder, file| {
        folder.with(&format!("{file}.jsonl"), json(file * 400..(file + 1) * 400))
    });
    assert_resumes(500, |wire| read_json(&folder, "", wire)).await;
    assert_rescales(500, |wire, copies| {
        let source = ReadJson::new(path(&folder, "*.jsonl"));
        Transformation::new("rescale").step("in", source).copies(copies).step("wire", wire)
    })
    .await;
}

/// Crashes in the middle of `b.jsonl`, makes a change, and resumes. Gives the number of rows.
async fn resume_after(change: impl FnOnce(&Folder), pattern: &str) -> Result<usize, Error> {
    let folder = Folder::new()
        .with("a.jsonl", json(0..3))
        .with("b.jsonl", json(3..2000))
        .with("c.jsonl", "");
    let (ledger, wire, storage) = (Ledger::default(), Tripwire::after(100), in_memory());
    let checkpoints = || on_demand(&storage, CheckpointMode::Aligned);
    let job = |pattern, wire| read_json(&folder, pattern, wire).step("ledger", ledger.sink());
    crash(job("*.jsonl", wire.clone()), &wire, checkpoints()).await;
    change(&folder);
    job(pattern, Tripwire::none()).checkpoints(checkpoints()).run().await?;
    Ok(ledger.rows().len())
}

#[tokio::test(start_paused = true)]
async fn a_changed_file_is_named() {
    let changes = [
        (None, "b.jsonl has gone"),
        (Some(json(3..10)), "b.jsonl has become shorter"),
        (Some(json(3..2000).replacen('3', "4", 1)), "b.jsonl has been changed"),
        (Some(json(3..2000).replacen(":50,", ":500,", 1)), "b.jsonl has been changed"),
        (Some(json(3..2000) + "{\"n\":true}"), "b.jsonl:1998"),
    ];
    for (content, cause) in changes {
        let change = |folder: &Folder| match content {
            Some(content) => fs::write(folder.path("b.jsonl"), content).unwrap(),
            None => fs::remove_file(folder.path("b.jsonl")).unwrap(),
        };
        assert_says(resume_after(change, "*.jsonl").await.unwrap_err(), &[cause]);
    }
    let remove = |folder: &Folder| fs::remove_file(folder.path("c.jsonl")).unwrap();
    assert_says(resume_after(remove, "*.jsonl").await.unwrap_err(), &["c.jsonl has gone"]);
    assert_says(resume_after(|_| {}, "./*.jsonl").await.unwrap_err(), &["the checkpoint is of"]);
}

#[tokio::test(start_paused = true)]
async fn a_finished_file_may_go_or_grow() {
    let remove = |folder: &Folder| fs::remove_file(folder.path("a.jsonl")).unwrap();
    assert_eq!(resume_after(remove, "*.jsonl").await.unwrap(), 2000);
    let grow = |folder: &Folder| fs::write(folder.path("a.jsonl"), json(0..5)).unwrap();
    assert_eq!(resume_after(grow, "*.jsonl").await.unwrap(), 2002);
}

#[tokio::test]
async fn many_small_files_keep_their_order() {
    let folder = (0..1500).fold(Folder::new(), |folder, n| {
        folder.with(&format!("in/{n:04}.csv"), format!("n\n{n}\n"))
    });
    let expected: String = (0..1500).map(|n| format!("{n}\n")).collect();
    assert_eq!(folder.copy("in", "").await.unwrap(), format!("n\n{expected}"));
}

#[tokio::test(start_paused = true)]
async fn numbers_are_written_alike_though_the_file_that_showed_their_decimals_has_gone() {
    let rest = format!("{},3.000\n", "x".repeat(2000)).repeat(2000);
    let folder = Folder::new().with("a.csv", "s,n\nx,2.50\n").with("b.csv", format!("s,n\n{rest}"));
    let (wire, storage) = (Tripwire::after(100), in_memory());
    let checkpoints = || on_demand(&storage, CheckpointMode::Aligned);
    let job = |wire| {
        let read = Transformation::new("resume").step("in", ReadCsv::new(path(&folder, "*.csv")));
        read.step("wire", wire).step("out", WriteCsv::new(path(&folder, "out")))
    };
    crash(job(wire.clone()), &wire, checkpoints()).await;
    fs::remove_file(folder.path("a.csv")).unwrap();
    job(Tripwire::none()).checkpoints(checkpoints()).run().await.unwrap();
    assert!(folder.read("out") == format!("s,n\nx,2.50\n{}", rest.replace("3.000", "3.00")));
}

/// Writes a file as if that were long after the run began.
pub(super) fn write_later(folder: &Folder, name: &str, content: impl AsRef<[u8]>) {
    fs::write(folder.path(name), content).unwrap();
    let file = fs::File::options().write(true).open(folder.path(name)).unwrap();
    file.set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_edit_that_keeps_the_length_is_noticed_and_a_mere_rewrite_is_not() {
    let edited = json(3..2000).replacen(":50,", ":51,", 1);
    let error = resume_after(|it| write_later(it, "b.jsonl", edited), "*.jsonl").await.unwrap_err();
    assert_says(error, &["b.jsonl has been changed"]);
    let rewrite = |it: &Folder| write_later(it, "b.jsonl", json(3..2000));
    assert_eq!(resume_after(rewrite, "*.jsonl").await.unwrap(), 2000);
}
