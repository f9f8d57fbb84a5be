//! `write_json` agrees with serde_json.

use std::sync::Arc;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use samovar::arrow::array::*;
use samovar::steps::{ReadJson, WriteJson, from_batches};
use samovar::{Row, Transformation};

use super::documents::{ROWS_ACROSS_A_CRASH, assert_round_trip, written_across_a_crash};
use super::{Folder, seeded};

const ROWS: usize = 20;
const TEXT: &str = "[\\x00-\\x7fé😀]{0,40}|[a-z]*";
/// The years 1 to 9999.
const DAYS: std::ops::Range<i64> = -719_162..2_932_897;

fn cells<S: Strategy>(cell: S) -> impl Strategy<Value = Vec<Option<S::Value>>> {
    vec(option::of(cell), ROWS)
}

pub(super) fn column(text: &'static str) -> impl Strategy<Value = ArrayRef> {
    fn array(array: impl Array + 'static) -> ArrayRef {
        Arc::new(array)
    }
    let micros = DAYS.start * 86_400_000_000..DAYS.end * 86_400_000_000;
    let numbers = prop_oneof![prop::num::f64::ANY, (-99..99).prop_map(f64::from)];
    prop_oneof![
        cells(text).prop_map(|it| array(StringViewArray::from(it))),
        cells(any::<i64>()).prop_map(|it| array(Int64Array::from(it))),
        cells(numbers).prop_map(|it| array(Float64Array::from(it))),
        cells(any::<i64>().prop_map(i128::from)).prop_map(|it| array(Decimal128Array::from(it))),
        cells(any::<bool>()).prop_map(|it| array(BooleanArray::from(it))),
        cells(DAYS.prop_map(|day| day as i32)).prop_map(|it| array(Date32Array::from(it))),
        cells(micros).prop_map(|it| array(TimestampMicrosecondArray::from(it))),
        cells(vec(any::<u8>(), 0..5)).prop_map(|it| array(BinaryViewArray::from_iter(it))),
        Just(array(NullArray::new(ROWS))),
    ]
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn each_line_is_what_serde_json_makes_of_its_row(
        columns in vec(("[\\x01-\\x7fé]{0,6}", column(TEXT)), 1..6),
    ) {
        let named = columns.into_iter().enumerate();
        let named = named.map(|(number, (name, cells))| (format!("{number}{name}"), cells, true));
        let batch = RecordBatch::try_from_iter_with_nullable(named).unwrap();
        let lines = Row::all(&batch).map(|row| serde_json::to_string(&row).unwrap() + "\n");
        let expected: String = lines.collect();

        let folder = Folder::new();
        let transformation = Transformation::new("json")
            .step("rows", from_batches(batch.schema(), futures::stream::iter([Ok::<_, samovar::Error>(batch)])))
            .step("file", WriteJson::new(folder.path("out.jsonl").display().to_string()));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(transformation.run()).unwrap();
        prop_assert_eq!(folder.read("out.jsonl"), expected);
    }

    #[test]
    fn an_array_reads_back_as_it_was(columns in vec(column(TEXT), 1..6)) {
        assert_round_trip(columns, WriteJson::new, |path, fields| {
            let source = ReadJson::new(path);
            fields.into_iter().fold(source, |source, (name, kind)| source.field(name, kind))
        });
    }
}

#[tokio::test]
async fn an_array_is_one_document_in_every_file() {
    let folder = Folder::new();
    for (rows, options, name, expected) in [
        (0, "", "a.json", "[\n]\n"),
        (3, "", "b.JSON", "[\n{\"n\":1},\n{\"n\":2},\n{\"n\":3}\n]\n"),
        (1, "array: true", "c.txt", "[\n{\"n\":1}\n]\n"),
        (1, "array: false", "d.json", "{\"n\":1}\n"),
    ] {
        let yaml = format!(
            "steps: [generate: {rows}, write_json: {{path: '${{here}}/{name}', {options}}}]"
        );
        folder.load(&yaml).unwrap().batch_size(2).run().await.unwrap();
        assert_eq!(folder.read(name), expected);
    }
    let folder = Folder::new();
    let yaml =
        "steps: [generate: 9, write_json: {path: '${here}', array: true, parts: {size: 20}}]";
    folder.load(yaml).unwrap().batch_size(2).run().await.unwrap();
    let items = |name: &String| {
        serde_json::from_str::<Vec<serde_json::Value>>(&folder.read(name)).unwrap().len()
    };
    assert!(folder.names().len() > 1 && folder.names()[0].ends_with(".json"));
    assert_eq!(folder.names().iter().map(items).sum::<usize>(), 9);
}

#[tokio::test(start_paused = true)]
async fn an_array_goes_on_after_a_crash() {
    let text = written_across_a_crash(WriteJson::new, "out.json").await;
    let expected = Vec::from_iter((1..=ROWS_ACROSS_A_CRASH).map(|n| serde_json::json!({ "n": n })));
    assert_eq!(serde_json::from_str::<Vec<serde_json::Value>>(&text).unwrap(), expected);
}

#[tokio::test]
async fn a_run_without_rows_makes_an_empty_file() {
    let folder = Folder::new().with("out.jsonl", "old");
    let yaml = "steps: [generate: 0, write_json: '${here}/out.jsonl']";
    folder.load(yaml).unwrap().run().await.unwrap();
    assert_eq!(folder.read("out.jsonl"), "");
}
