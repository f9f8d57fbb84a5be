//! Values come back as they went in, or are refused.

use samovar::chrono::{NaiveDate, NaiveDateTime};
use samovar::steps::{Action, Generate, ReadTable, WriteTable, custom};
use samovar::{Flow, Input, Output, Result, Row, Step, Transformation, Type, Value};

use super::{Database, Kind};
use crate::engine::support::{assert_mentions, failure, table};

on_every_database!(
    every_type_comes_back_exactly,
    what_would_be_rounded_or_cut_is_rejected,
    names_and_values_are_never_sql,
    a_declared_type_is_exact_too,
);

mod zones {
    use super::*;
    on_the_servers!(times_with_a_zone_are_utc);

    async fn times_with_a_zone_are_utc(db: &Database) {
        let (kind, zone) = db.pick([
            ("", ""),
            ("timestamptz", "TIME ZONE -2"),
            ("timestamp", "time_zone = '-02:00'"),
        ]);
        let (create, zone) = (format!("CREATE TABLE t (n int, at {kind})"), format!("SET {zone}"));
        db.execute(&[&create, &zone, "INSERT INTO t VALUES (1, '2026-03-29 23:30:00')"]).await;
        db.run(
            " [read_table: { $db, table: t }, compute: { n: '2' }, write_table: { $db, table: t }]",
        )
        .await;
        assert_eq!(
            db.rows("SELECT count(*), min(at) FROM t GROUP BY at").await,
            ["2,2026-03-30 01:30:00"]
        );
    }
}

fn samples() -> Vec<(Type, Vec<Value<'static>>)> {
    let decimal = |precision, scale, all: &[i128]| {
        let values = all.iter().map(|&units| Value::Decimal { units, scale }).collect();
        (Type::Decimal { precision, scale }, values)
    };
    let texts = ["", " ", "007", "NULL", "\\N", "a\tb\r\n\\.\n", "'\"`", "Ж日本語🙂", "end "];
    let times = ["0001-01-01T00:00:00", "1969-12-31T23:59:59.999999", "9999-12-31T23:59:59.000001"];
    let most = 10i128.pow(38) - 1;
    vec![
        (
            Type::String,
            texts.map(Value::from).into_iter().chain(["x".repeat(4000).into()]).collect(),
        ),
        (Type::Integer, [0, -1, i64::MIN, i64::MAX].map(Value::from).into()),
        (Type::Number, [0.0, 0.1, -1e-300, f64::MAX, 1.0 / 3.0].map(Value::from).into()),
        decimal(15, 2, &[0, 1, -10, 100, 1_000_000, 999_999_999_999_999]),
        decimal(38, 0, &[0, 10_000, most, -most]),
        decimal(38, 13, &[0, 1, -10i128.pow(13), most, 12_345_678_901_234_567_890]),
        (Type::Boolean, vec![true.into(), false.into()]),
        (
            Type::Date,
            ["0001-01-01", "2000-02-29", "9999-12-31"]
                .map(|it| it.parse::<NaiveDate>().ok().into())
                .into(),
        ),
        (Type::Timestamp, times.map(|it| it.parse::<NaiveDateTime>().ok().into()).into()),
        (Type::Binary, vec![Vec::new().into(), Vec::from_iter(0..=255u8).into()]),
    ]
}

/// Each type's samples in turn, and then null.
fn sample_row(n: i64) -> Vec<Value<'static>> {
    let value = |all: Vec<Value<'static>>| all.get(n as usize % (all.len() + 1)).cloned().into();
    [n.into()].into_iter().chain(samples().into_iter().map(|(_, all)| value(all))).collect()
}

struct Samples;

impl Step for Samples {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(row) = input.get_row() else { return Ok(Flow::NeedInput) };
        output.put_row(sample_row(row.get("n")?))?;
        Ok(Flow::Continue)
    }
}

/// Inserts, single statements and staging tables each send values in their own way.
async fn every_type_comes_back_exactly(db: &Database) {
    use futures::TryStreamExt;
    for (name, action, count) in
        [("a", Action::Insert, 99), ("b", Action::Upsert, 20), ("c", Action::Upsert, 99)]
    {
        let kinds = samples().into_iter().map(|(kind, _)| kind).enumerate();
        let step = kinds
            .clone()
            .fold(custom(|| Samples), |it, (at, kind)| it.adds(format!("c{at}"), kind));
        let write = WriteTable::new(&db.url, name).create().key("n").action(action);
        let load =
            Transformation::new("test").step("n", Generate::new(count)).step("samples", step);
        load.step("write", write).run().await.unwrap();

        let read =
            Transformation::new("test").step("read", ReadTable::table(&db.url, name).key("n"));
        let (schema, batches) = read.batches().await.unwrap();
        assert!(
            kinds
                .into_iter()
                .all(|(at, kind)| *schema.field(at + 1).data_type() == kind.data_type())
        );
        let batches: Vec<_> = batches.try_collect().await.unwrap();
        let rows: Vec<Row> = batches.iter().flat_map(Row::all).collect();
        assert_eq!(rows.len() as u64, count);
        for (row, n) in rows.into_iter().zip(1..) {
            assert!(Vec::from_iter(row) == sample_row(n), "{name}: {row}");
        }
    }
}

async fn what_would_be_rounded_or_cut_is_rejected(db: &Database) {
    // A column's type, a value that fits, and one that does not.
    let mut cases = vec![
        ("int", "7.0", "7.5"),
        ("decimal(5, 2)", "123.45", "1.005"),
        ("decimal(5, 2)", "0.5", "1000.0"),
        ("date", "timestamp '2026-01-31 00:00:00'", "timestamp '2026-01-31 00:00:01'"),
        ("double precision", "9007199254740992", "9007199254740993"),
    ];
    cases.extend(match db.kind {
        Kind::Sqlite => vec![
            ("decimal(20, 2)", "'1234567890123.45'", "'12345678901234.56'"),
            ("string", "'7'", "'007'"),
            ("real", "1.5", "cast('NaN' as double)"),
        ],
        _ => vec![
            ("smallint", "-32768", "32768"),
            ("float4", "0.1", "0.123456789"),
            ("varchar(3)", "'äöü'", "'abc '"),
            ("char(3)", "'abc '", "'abcd'"),
            ("decimal(50, 1)", "'0.5'", "'0.25'"),
            (
                "timestamp(0)",
                "timestamp '2026-01-31 00:00:01'",
                "timestamp '2026-01-31 00:00:01.5'",
            ),
        ],
    });
    for (at, (kind, good, bad)) in cases.into_iter().enumerate() {
        db.execute(&[&format!("CREATE TABLE t{at} (n int, v {kind})")]).await;
        let load = db.load(&format!(
            "
            - generate: 2
            - compute: {{ v: \"case n when 1 then {good} else {bad} end\" }}
            - {{ name: write, write_table: {{ $db, table: t{at} }} }}
            - {{ from: write.errors, select: [n] }}"
        ));
        assert_eq!(table(&load).await, ["n", "2"], "{kind}");
        assert_eq!(db.rows(&format!("SELECT n FROM t{at}")).await, ["1"], "{kind}");
    }
}

async fn names_and_values_are_never_sql(db: &Database) {
    let write = r#"
        - rows: [{ 'a"b`c ?': "x'); DROP TABLE t; --", select: 1 }]
        - write_table: { $db, table: '"odd.""`name"', create: true, action: upsert, keys: [select] }"#;
    db.run(write).await;
    let read = db.load(r#" [read_table: { $db, table: '"odd.""`name"' }]"#);
    assert_eq!(table(&read).await, ["select,a\"b`c ?", "1,x'); DROP TABLE t; --"]);
}

async fn a_declared_type_is_exact_too(db: &Database) {
    db.execute(&["CREATE TABLE t (v varchar(9))", "INSERT INTO t VALUES ('1.25')"]).await;
    let read =
        |kind| db.load(&format!(" [read_table: {{ $db, table: t, fields: {{ v: '{kind}' }} }}]"));
    assert_eq!(table(&read("decimal(5, 3)")).await, ["v", "1.250"]);
    let error = read("decimal(5, 1)").collect::<f64>().await.unwrap_err();
    assert_mentions(&error, "field `v`: \"1.25\" is not a decimal(5, 1)");
    let unknown = db.load(" [read_table: { $db, table: t, fields: { w: date } }]");
    assert_mentions(&failure(&unknown).await, "there is no field `w`");
}
