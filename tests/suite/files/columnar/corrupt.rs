//! A damaged file is named, and what is not in use is not looked at.

use arrow::array::StringViewArray;
use futures::TryStreamExt;

use super::{FORMS, Form, array, batch, numbered};
use crate::engine::support::{failure, table};
use crate::files::{Folder, assert_says};

const COUNT: &str = "{ group_by: { aggregates: { n: sum(n), text: max(text) } } }, { log: x }";

#[tokio::test]
async fn a_file_that_is_cut_short_or_foreign_is_named() {
    for form in FORMS {
        let file = form.file(&[numbered(0..100, 20)]);
        let cuts = [0, 3, 9, file.len() / 2, file.len() - 1].map(|len| &file[..len]);
        for content in cuts.into_iter().chain([&b"n,text\n1,one\n2,two\n"[..]]) {
            let error =
                failure(&form.reading(&Folder::new().with("in/a", content), "", COUNT)).await;
            assert_says(error, &["cannot read", "in/a as"]);
        }
    }
}

#[tokio::test]
async fn a_changed_byte_never_panics() {
    let views = StringViewArray::from(vec![Some("é"), None, Some("é and then some more")]);
    let rows = batch([("n", numbered(0..3, 1).column(0).clone()), ("text", array(views))]);
    for form in FORMS.iter().filter(|form| **form != Form::ArrowFile) {
        let (file, folder) =
            (form.file(std::slice::from_ref(&rows)), Folder::new().with("in/a", ""));
        let reading = form.reading(&folder, "", "");
        for at in 0..file.len() {
            let mut changed = file.clone();
            changed[at] ^= [0x7f, 0x80, 0xff, 0x01][at % 4];
            std::fs::write(folder.path("in/a"), changed).unwrap();
            match async { reading.batches().await?.1.try_collect::<Vec<_>>().await }.await {
                Ok(batches) => {
                    let columns = batches.iter().flat_map(|rows| rows.columns());
                    columns.for_each(|column| column.to_data().validate_full().unwrap());
                }
                Err(error) => {
                    assert_says(&error, &["in/a"]);
                    assert!(!error.message().contains("panicked"), "{form:?}, byte {at}: {error}");
                }
            }
        }
    }
}

#[tokio::test]
async fn a_column_that_is_not_in_use_is_not_decoded() {
    for form in FORMS.iter().filter(|form| **form != Form::ArrowZstd) {
        let mut file = form.file(&[numbered(0..3, 20)]);
        let text = file.windows(20).position(|it| it == b"00000000000000000001").unwrap();
        file[text] = 0xff;
        let folder = Folder::new().with("in/a", file);
        assert_eq!(
            table(&form.reading(&folder, "", "{ select: [n] }")).await,
            ["n", "0", "1", "2"]
        );
        let count = "{ group_by: { aggregates: { rows: count(*) } } }";
        assert_eq!(table(&form.reading(&folder, "", count)).await, ["rows", "3"]);
        assert_says(failure(&form.reading(&folder, "", COUNT)).await, &["in/a"]);
    }
}

#[tokio::test]
async fn rows_after_the_end_of_a_stream_are_not_lost() {
    let form = Form::ArrowStream;
    let folder = Folder::new().with("in/a", form.file(&[numbered(0..3, 1)]).repeat(2));
    assert_says(failure(&form.reading(&folder, "", COUNT)).await, &["in/a", "more after the end"]);
}

#[cfg(feature = "parquet")]
#[tokio::test]
async fn deep_nesting_is_refused() {
    use parquet::file::writer::SerializedFileWriter;

    let (open, close) = ("required group x { ".repeat(63), "}".repeat(63));
    let schema = format!("message m {{ {open} required int32 n; {close} }}");
    let schema = parquet::schema::parser::parse_message_type(&schema).unwrap();
    let file = SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let folder = Folder::new().with("in/a", file.into_inner().unwrap());
    assert_says(failure(&Form::Parquet.reading(&folder, "", "")).await, &["64 levels"]);
}
