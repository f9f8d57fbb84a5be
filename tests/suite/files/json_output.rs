//! `write_json` agrees with serde_json.

use std::sync::Arc;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use samovar::arrow::array::*;
use samovar::steps::{WriteJson, from_batches};
use samovar::{Row, Transformation};

use super::{Folder, seeded};

const ROWS: usize = 20;
/// The years 1 to 9999.
const DAYS: std::ops::Range<i64> = -719_162..2_932_897;

fn cells<S: Strategy>(cell: S) -> impl Strategy<Value = Vec<Option<S::Value>>> {
    vec(option::of(cell), ROWS)
}

fn column() -> impl Strategy<Value = ArrayRef> {
    fn array(array: impl Array + 'static) -> ArrayRef {
        Arc::new(array)
    }
    let micros = DAYS.start * 86_400_000_000..DAYS.end * 86_400_000_000;
    let numbers = prop_oneof![prop::num::f64::ANY, (-99..99).prop_map(f64::from)];
    prop_oneof![
        cells("[\\x00-\\x7fé😀]{0,40}|[a-z]*").prop_map(|it| array(StringViewArray::from(it))),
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
        columns in vec(("[\\x01-\\x7fé]{0,6}", column()), 1..6),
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
}

#[tokio::test]
async fn a_run_without_rows_makes_an_empty_file() {
    let folder = Folder::new().with("out.jsonl", "old");
    let yaml = "steps: [generate: 0, write_json: '${here}/out.jsonl']";
    folder.load(yaml).unwrap().run().await.unwrap();
    assert_eq!(folder.read("out.jsonl"), "");
}
