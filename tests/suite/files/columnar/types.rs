//! Each of Arrow's types is read unchanged, or refused.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::*;

use super::{FORMS, Form, array, batch};
use crate::engine::support::{failure, table};
use crate::files::{Folder, assert_says};

/// The type of the one column, and then its values.
async fn read(form: Form, rows: RecordBatch, options: &str) -> Vec<String> {
    let folder = form.folder(rows);
    let reading = form.reading(&folder, options, "");
    let (schema, _) = reading.batches().await.unwrap();
    let kind = samovar::Type::of(schema.field(0).data_type()).unwrap().to_string();
    [kind].into_iter().chain(table(&reading).await.into_iter().skip(1)).collect()
}

fn lists() -> ArrayRef {
    let lists = [Some(vec![Some(1.5), None, Some(f64::NAN)]), None, Some(vec![])];
    array(ListArray::from_iter_primitive::<Float64Type, _, _>(lists))
}

#[tokio::test]
async fn every_type_has_an_exact_home() {
    let wide = Decimal256Array::from(vec![i256::from_i128(i128::MAX)]);
    let zoned = TimestampMillisecondArray::from(vec![1500]).with_timezone("+02:00");
    let cases: Vec<(ArrayRef, &[&str])> = vec![
        (array(Int8Array::from(vec![Some(-128), None])), &["integer", "-128", ""]),
        (array(UInt32Array::from(vec![u32::MAX])), &["integer", "4294967295"]),
        (array(UInt64Array::from(vec![u64::MAX])), &["decimal(20, 0)", "18446744073709551615"]),
        (array(Float32Array::from(vec![0.1])), &["number", "0.10000000149011612"]),
        (
            array(Decimal64Array::from(vec![-5]).with_precision_and_scale(12, 2).unwrap()),
            &["decimal(12, 2)", "-0.05"],
        ),
        (
            array(wide.with_precision_and_scale(50, 1).unwrap()),
            &["string", "17014118346046923173168730371588410572.7"],
        ),
        (array(Date64Array::from(vec![86_400_000])), &["date", "1970-01-02"]),
        (array(TimestampSecondArray::from(vec![-1])), &["timestamp", "1969-12-31 23:59:59"]),
        (array(zoned), &["timestamp", "1970-01-01 00:00:01.500"]),
        (
            array(TimestampNanosecondArray::new(
                vec![1000, 1].into(),
                Some(vec![true, false].into()),
            )),
            &["timestamp", "1970-01-01 00:00:00.000001", ""],
        ),
        (array(Time64NanosecondArray::from(vec![1])), &["string", "00:00:00.000000001"]),
        (array(DurationMillisecondArray::from(vec![1500])), &["string", "PT1.5S"]),
        (array(LargeStringArray::from(vec!["é", ""])), &["string", "é", ""]),
        (array(FixedSizeBinaryArray::try_from(vec![&[1, 171]]).unwrap()), &["binary", "01ab"]),
        (
            array(DictionaryArray::<Int8Type>::from_iter([Some("b"), None, Some("b")])),
            &["string", "b", "", "b"],
        ),
        (array(NullArray::new(1)), &["null", ""]),
        (lists(), &["string", r#"[1.5,null,"NaN"]"#, "", "[]"]),
    ];
    for form in FORMS {
        for (values, expected) in &cases {
            let rows = batch([("x", Arc::clone(values))]);
            assert_eq!(read(*form, rows, "").await, *expected, "{form:?} {}", values.data_type());
        }
    }
}

#[tokio::test]
async fn nested_values_are_json() {
    let mut maps = MapBuilder::new(None, Int32Builder::new(), StringBuilder::new());
    maps.keys().append_value(7);
    maps.values().append_value("a\"\n");
    [true, false, true].into_iter().for_each(|is_valid| maps.append(is_valid).unwrap());
    let at = TimestampNanosecondArray::from(vec![Some(-1), None, Some(0)]);
    let members = batch([("l", lists()), ("m", array(maps.finish())), ("a t", array(at))]);
    let expected = [
        "string",
        r#"{"l":[1.5,null,"NaN"],"m":{"7":"a\"\n"},"a t":"1969-12-31T23:59:59.999999999"}"#,
        r#"{"l":null,"m":null,"a t":null}"#,
        r#"{"l":[],"m":{},"a t":"1970-01-01T00:00:00"}"#,
    ];
    for form in FORMS {
        let rows = batch([("x", array(StructArray::from(members.clone())))]);
        assert_eq!(read(*form, rows, "").await, expected, "{form:?}");
    }
}

#[tokio::test]
async fn declared_types_convert_as_from_any_format() {
    let cases = [
        (array(Float32Array::from(vec![0.1])), "decimal(3, 2)", "0.10"),
        (array(Float64Array::from(vec![3.0])), "integer", "3"),
        (array(UInt64Array::from(vec![7])), "integer", "7"),
        (array(BooleanArray::from(vec![true])), "integer", "1"),
        (array(Date32Array::from(vec![1])), "timestamp", "1970-01-02 00:00:00"),
        (array(StringArray::from(vec!["31.01.2026"])), "date", "2026-01-31"),
        (array(StringArray::from(vec!["1.234,5"])), "number", "1234.5"),
        (array(TimestampNanosecondArray::from(vec![1])), "string", "1970-01-01 00:00:00.000000001"),
    ];
    for form in FORMS {
        for (values, kind, text) in &cases {
            let (rows, fields) =
                (batch([("X", values.clone())]), format!("fields: {{ x: '{kind}' }}"));
            assert_eq!(read(*form, rows, &fields).await, [*kind, *text], "{form:?}");
        }
    }
}

#[tokio::test]
async fn a_mask_reads_strings_and_integers() {
    let days =
        [array(StringArray::from(vec!["20260131"])), array(Int32Array::from(vec![20_260_131]))];
    for (form, days) in FORMS.iter().zip(days) {
        let fields = "fields: { x: { type: date, format: yyyyMMdd } }";
        assert_eq!(read(*form, batch([("x", days)]), fields).await, ["date", "2026-01-31"]);
    }
}

#[tokio::test]
async fn a_value_that_does_not_fit_is_rejected_with_its_row() {
    let rows = |at: [i64; 2], price: [f64; 2]| {
        let at = array(TimestampNanosecondArray::from(at.to_vec()));
        let other = array(Int8Array::from(vec![8, 9]));
        batch([("at", at), ("price", array(Float64Array::from(price.to_vec()))), ("other", other)])
    };
    for form in FORMS {
        let groups = [rows([0, 1], [1.0, 2.0]), rows([0, 0], [3.5, 4.0])];
        let folder = Folder::new().with("in/a", form.file(&groups));
        let options = "fields: { price: integer }, line_field: row";
        let error = failure(&form.reading(&folder, options, "{ select: [at] }, { log: x }")).await;
        assert_says(error, &["in/a:2", "`at`", "00:00:00.000000001", "declare a string"]);

        let steps =
            "{ select: [at, row] }, { write_csv: '${here}/good' }, { from: in.errors, log: x }";
        let rejected = table(&form.reading(&folder, options, steps)).await;
        assert_eq!(folder.read("good"), "at,row\n1970-01-01 00:00:00,1\n1970-01-01 00:00:00,4\n");
        assert_says(&rejected[1], &["1970-01-01 00:00:00.000000001,2.0,9,1,", "in/a:2"]);
        assert_says(&rejected[2], &["1970-01-01 00:00:00,3.5,8,1,", "in/a:3", "price,conversion"]);
    }
}

#[tokio::test]
async fn a_type_without_a_home_is_refused_only_if_it_is_used() {
    let spans = array(IntervalYearMonthArray::from(vec![13]));
    for form in FORMS {
        let folder =
            form.folder(batch([("span", spans.clone()), ("n", array(Int8Array::from(vec![1])))]));
        assert_eq!(table(&form.reading(&folder, "", "{ select: [n] }")).await, ["n", "1"]);
        let error = failure(&form.reading(&folder, "", "{ write_csv: '${here}/out' }")).await;
        assert_says(error, &["`span`", "in/a", "intervals", "`select`"]);
    }
}

#[cfg(feature = "parquet")]
#[tokio::test]
async fn int96_uuid_and_enum_keep_their_meaning() {
    use parquet::data_type::{ByteArrayType, FixedLenByteArrayType, Int96, Int96Type};
    use parquet::file::writer::SerializedFileWriter;

    let schema = "message m { required int96 at; required fixed_len_byte_array(16) id (UUID); \
                  required binary suit (ENUM); }";
    let schema = parquet::schema::parser::parse_message_type(schema).unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let times = [vec![1000, 0, 5_373_484], vec![1, 0, 2_440_588]].map(Int96::from);
    column.typed::<Int96Type>().write_batch(&times, None, None).unwrap();
    column.close().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let ids = [(); 2].map(|()| Vec::from_iter(0..16_u8).into());
    column.typed::<FixedLenByteArrayType>().write_batch(&ids, None, None).unwrap();
    column.close().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<ByteArrayType>().write_batch(&["a".into(), "b".into()], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    let folder = Folder::new().with("in/a", file.into_inner().unwrap());

    let id = "00010203-0405-0607-0809-0a0b0c0d0e0f";
    let expected = [
        format!("9999-12-31 00:00:00.000001,{id},a"),
        format!("1970-01-01 00:00:00.000000001,{id},b"),
    ];
    assert_eq!(
        table(&Form::Parquet.reading(&folder, "fields: { at: string }", "")).await[1..],
        expected
    );
    assert_says(
        failure(&Form::Parquet.reading(&folder, "", "{ log: x }")).await,
        &["in/a:2", "`at`"],
    );
}
