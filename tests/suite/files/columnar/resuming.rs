//! Readers and writers go on from a checkpoint.

use std::fs;

use samovar::CheckpointMode::Aligned;
use samovar::Transformation;
use samovar::steps::{Parts, WriteArrow};

use super::{FORMS, Form, numbered};
use crate::engine::support::table;
use crate::files::resuming::write_later;
use crate::files::{Folder, assert_says};
use crate::recovery::file_sink::{ROWS, numbers};
use crate::recovery::support::*;

/// Long rows, so that few of them make many chunks.
fn long_rows(form: Form) -> Folder {
    let groups = [0..100, 100..5000, 5000..5100].map(|rows| numbered(rows, 4000));
    form.folder(numbered(-3..0, 1)).with("in/b", form.file(&groups))
}

fn reading(form: Form, folder: &Folder, wire: Tripwire) -> Transformation {
    let short = "{ compute: { text: 'right(text, 4)' } }";
    form.reading(folder, "line_field: row", short).step("wire", wire)
}

#[tokio::test(start_paused = true)]
async fn a_reader_resumes_inside_a_group() {
    for form in &FORMS[..3] {
        let folder = long_rows(*form);
        assert_resumes(200, |wire| reading(*form, &folder, wire)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_replaced_file_is_named() {
    for form in &FORMS[..2] {
        let (folder, wire, storage) = (long_rows(*form), Tripwire::after(200), in_memory());
        crash(reading(*form, &folder, wire.clone()), &wire, on_demand(&storage, Aligned)).await;
        fs::write(folder.path("in/b"), form.file(&[numbered(0..6000, 1)])).unwrap();
        let again = reading(*form, &folder, Tripwire::none());
        let error = again.checkpoints(on_demand(&storage, Aligned)).run().await.unwrap_err();
        assert_says(error, &["in/b has been changed or replaced"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_edited_in_its_middle_is_named_and_a_copy_of_it_is_read() {
    for (is_edited, is_copy) in [(true, false), (true, true), (false, false), (false, true)] {
        let (form, wire, storage) = (Form::ArrowFile, Tripwire::after(200), in_memory());
        let folder = long_rows(form);
        crash(reading(form, &folder, wire.clone()), &wire, on_demand(&storage, Aligned)).await;
        let mut content = fs::read(folder.path("in/b")).unwrap();
        content[100_000] ^= u8::from(is_edited);
        let name = if is_copy { "copy" } else { "in/b" };
        write_later(&folder, name, content);
        fs::rename(folder.path(name), folder.path("in/b")).unwrap();
        let again = reading(form, &folder, Tripwire::none());
        let ended = again.checkpoints(on_demand(&storage, Aligned)).run().await;
        match is_edited {
            true => assert_says(ended.unwrap_err(), &["in/b has been changed or replaced"]),
            false => drop(ended.unwrap()),
        }
    }
}

/// Crashes twice while `write` writes to the path that it is given, and then finishes.
async fn assert_writes_once(form: Form, write: impl Fn(Transformation, String) -> Transformation) {
    for mode in EXACTLY_ONCE {
        let (folder, storage) = (Folder::new(), in_memory());
        let job = |wire: &Tripwire| write(numbers(wire), folder.path("in").display().to_string());
        for wire in [Tripwire::after(500), Tripwire::after(500)] {
            crash(job(&wire), &wire, on_demand(&storage, mode)).await;
        }
        job(&Tripwire::none()).checkpoints(on_demand(&storage, mode)).run().await.unwrap();
        let expected = Vec::from_iter((1..=ROWS).map(|n| n.to_string()));
        assert!(table(&form.reading(&folder, "", "")).await[1..] == expected, "{form:?} {mode:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn arrow_is_written_exactly_once() {
    let writers: [fn(String) -> WriteArrow; 3] = [
        WriteArrow::new,
        |path| WriteArrow::new(path).stream(true),
        |path| WriteArrow::new(path).parts(Parts::new().size(20_000)),
    ];
    for writer in writers {
        assert_writes_once(Form::ArrowFile, |job, path| job.step("file", writer(path))).await;
    }
}

#[cfg(feature = "parquet")]
#[tokio::test(start_paused = true)]
async fn parquet_is_written_exactly_once() {
    let file = |path| samovar::steps::WriteParquet::new(path).row_group_rows(300);
    assert_writes_once(Form::Parquet, |job, path| job.step("file", file(path))).await;
    let parts = |path| file(path).parts(Parts::new().size(3000));
    assert_writes_once(Form::Parquet, |job, path| job.step("file", parts(path))).await;
}
