//! Several files are matched by column name.

use arrow::array::{Float64Array, Int32Array, Int64Array, NullArray, StringArray};

use super::{FORMS, array, batch, numbered};
use crate::engine::support::{failure, table};
use crate::files::{Folder, assert_says};

#[tokio::test]
async fn columns_are_matched_by_name_and_widened() {
    let a = batch([("id", array(Int32Array::from(vec![1]))), ("note", array(NullArray::new(1)))]);
    let b = batch([
        ("NOTE", array(StringArray::from(vec!["x"]))),
        ("id", array(Float64Array::from(vec![2.5]))),
    ]);
    for form in FORMS {
        let folder = Folder::new()
            .with("in/a", form.file(std::slice::from_ref(&a)))
            .with("in/b", form.file(&[b.slice(0, 0)]))
            .with("in/c", form.file(&[b.clone(), b.slice(0, 0), b.clone()]));
        let rows = table(&form.reading(&folder, "line_field: row", "")).await;
        assert_eq!(rows, ["id,note,row", "1.0,,1", "2.5,x,1", "2.5,x,2"], "{form:?}");
    }
}

#[tokio::test]
async fn what_cannot_be_matched_is_named() {
    let ids = |ids| batch([("id", ids), ("n", array(Int32Array::from(vec![5])))]);
    let integer = ids(array(Int64Array::from(vec![(1 << 53) + 1])));
    for form in FORMS {
        let with = |other| form.folder(integer.clone()).with("in/b", form.file(&[other]));
        let folder = with(ids(array(StringArray::from(vec!["7"]))));
        let error = failure(&form.reading(&folder, "", "{ log: x }")).await;
        assert_says(error, &["`id`", "a string in", "in/b", "an integer", "`fields`"]);
        assert_eq!(table(&form.reading(&folder, "", "{ select: [n] }")).await, ["n", "5", "5"]);
        assert_eq!(table(&form.reading(&folder, "fields: { id: integer }", "")).await[2], "7,5");

        let folder = with(ids(array(Float64Array::from(vec![0.5]))));
        let error = failure(&form.reading(&folder, "", "{ log: x }")).await;
        assert_says(error, &["in/a:1", "9007199254740993"]);

        let error = failure(&form.reading(&with(numbered(0..1, 1)), "", "{ log: x }")).await;
        assert_says(error, &["in/b", "lacks the column `id`"]);
        assert_says(failure(&form.reading(&folder, "fields: { idd: date }", "")).await, &["`idd`"]);
    }
}

#[tokio::test]
async fn a_file_beyond_the_sample_is_checked_too() {
    let form = FORMS[0];
    let file = form.file(&[numbered(0..1, 1)]);
    let folder =
        (0..300).fold(Folder::new(), |folder, n| folder.with(&format!("in/{n:03}"), &file));
    let texts = || array(StringArray::from(vec!["1"]));
    let folder = folder.with("in/last", form.file(&[batch([("n", texts()), ("text", texts())])]));
    let error = failure(&form.reading(&folder, "", "{ log: x }")).await;
    assert_says(error, &["`n`", "a string in", "in/last"]);
}

#[tokio::test]
async fn the_mark_that_spark_leaves_in_a_folder_is_passed_over() {
    for form in FORMS {
        let folder = form.folder(numbered(0..1, 1)).with("in/_SUCCESS", "");
        assert_eq!(table(&form.reading(&folder, "", "")).await, ["n,text", "0,0"]);
    }
}
