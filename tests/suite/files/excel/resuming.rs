//! Reading and writing go on from a checkpoint.

use std::fs;

use samovar::steps::{ReadExcel, WriteExcel};
use samovar::{CheckpointMode, Transformation};

use super::{read, sheet, workbook};
use crate::engine::support::numbers;
use crate::files::{Folder, assert_says};
use crate::recovery::support::{Tripwire, assert_resumes, crash, in_memory, on_demand};

/// Long rows, so that few of them make many chunks.
fn lines(rows: std::ops::Range<usize>) -> String {
    let padding = "x".repeat(4000);
    rows.fold("Title\n\nn|text\n".to_owned(), |lines, n| lines + &format!("{n}|{padding}\n"))
}

fn reading(folder: &Folder, wire: Tripwire) -> Transformation {
    let source = ReadExcel::new(folder.path("*.xlsx").display().to_string()).sheet("*");
    let source = source.sheet_field("sheet").line_field("row");
    Transformation::new("resume").step("in", source).step("wire", wire)
}

#[tokio::test(start_paused = true)]
async fn reading_resumes_in_any_sheet() {
    let two = workbook(&[("A", &lines(3..200)), ("B", &lines(200..1000))]);
    let folder = Folder::new().with("a.xlsx", sheet(&lines(0..3))).with("b.xlsx", two);
    for rows in [50, 300] {
        assert_resumes(rows, |wire| reading(&folder, wire)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_changed_workbook_is_named() {
    let folder = Folder::new().with("a.xlsx", sheet(&lines(0..1000)));
    let (wire, storage) = (Tripwire::after(50), in_memory());
    let checkpoints = || on_demand(&storage, CheckpointMode::Aligned);
    crash(reading(&folder, wire.clone()), &wire, checkpoints()).await;
    fs::write(folder.path("a.xlsx"), sheet(&lines(1..1001))).unwrap();
    let resumed = reading(&folder, Tripwire::none()).checkpoints(checkpoints()).run().await;
    assert_says(resumed.unwrap_err(), &["a.xlsx has been changed"]);
}

#[tokio::test(start_paused = true)]
async fn writing_resumes_and_appears_only_at_the_end() {
    let (folder, wire, storage) = (Folder::new(), Tripwire::after(1000), in_memory());
    let (path, checkpoints) =
        (folder.path("out.xlsx"), || on_demand(&storage, CheckpointMode::Aligned));
    let job = |wire| {
        let sink = WriteExcel::new(path.display().to_string());
        numbers(3000).batch_size(100).step("wire", wire).step("out", sink)
    };
    crash(job(wire.clone()), &wire, checkpoints()).await;
    assert!(!path.exists());
    job(Tripwire::none()).checkpoints(checkpoints()).run().await.unwrap();
    let expected = (1..=3000).fold("n\n".to_owned(), |text, n| text + &format!("{n}\n"));
    assert_eq!(read(&fs::read(&path).unwrap(), "").await.unwrap(), expected);
    assert_eq!(folder.names(), ["out.xlsx"]);
}
