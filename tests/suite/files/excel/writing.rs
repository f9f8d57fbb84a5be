//! What `write_excel` puts in each cell.

use std::fs;

use calamine::{Data, Reader, Xlsx, open_workbook};
use chrono::DateTime;
use proptest::prelude::*;
use samovar::steps::WriteExcel;

use super::read;
use crate::engine::support::{block_on, numbers};
use crate::files::{Folder, assert_says, mistake, seeded};

const FIELDS: &str = "fields: { id: integer, s: string, i: integer, n: number, \
                      m: 'decimal(30, 4)', b: boolean, d: date, t: timestamp }";

/// A folder with `out.xlsx` and `out.csv`, which both hold the rows of some CSV.
async fn write(csv: &str, options: &str) -> samovar::Result<Folder> {
    let folder = Folder::new().with("in.csv", csv);
    let yaml = format!(
        "steps:
          - read_csv: {{ path: '${{here}}/in.csv', {options} }}
          - write_excel: {{ path: '${{here}}/out.xlsx', sheet: Rows }}
          - write_csv: ${{here}}/out.csv"
    );
    folder.load(&yaml)?.run().await?;
    Ok(folder)
}

/// The values of [`FIELDS`] after `id`, as CSV.
fn row() -> impl Strategy<Value = String> {
    fn or_null(value: impl Strategy<Value = impl ToString>) -> impl Strategy<Value = String> {
        proptest::option::of(value).prop_map(|it| it.map(|it| it.to_string()).unwrap_or_default())
    }
    let time = |unit: i64| {
        (-62_135_596_800_000_000 / unit..253_402_300_800_000_000 / unit)
            .prop_map(move |it| DateTime::from_timestamp_micros(it * unit).unwrap().naive_utc())
    };
    let text = "([=<&\" \t\r\n\x01é😀0]|_x000D_|\\PC){1,6}";
    (
        or_null(text.prop_map(|it| format!("\"{}\"", it.replace('"', "\"\"")))),
        or_null(prop_oneof![any::<i64>(), -999..999_i64]),
        or_null(prop_oneof![any::<f64>(), -9.0..9.0].prop_map(|it| format!("{:e}", it + 0.0))),
        or_null((any::<i64>(), 0..60).prop_map(|(it, shift)| format!("{}e-4", it >> shift))),
        or_null(any::<bool>()),
        or_null(time(1).prop_map(|it| it.date())),
        or_null(prop_oneof![time(1), time(1000)]),
    )
        .prop_map(|row| <[String; 7]>::from(row).join(","))
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn rows_come_back_as_they_were(rows in proptest::collection::vec(row(), 0..40)) {
        let lines = rows.iter().enumerate().map(|(id, row)| format!("{id},{row}\n"));
        let csv = format!("id,s,i,n,m,b,d,t\n{}", String::from_iter(lines));
        let folder = block_on(0, write(&csv, FIELDS)).unwrap();
        // How many decimals a number shows is not a part of its value.
        let back = block_on(0, read(&fs::read(folder.path("out.xlsx")).unwrap(), FIELDS)).unwrap();
        prop_assert_eq!(back.replace(".0,", ","), folder.read("out.csv").replace(".0,", ","));
    }
}

#[tokio::test]
async fn what_a_number_cell_would_change_is_text() {
    let csv = "id,s,i,n,m,b,d,t\n\
        1,=1+1,1234567890123456,NaN,123456789012.3456,true,1899-12-31,2026-01-31 00:00:00.000001\n\
        2,007,123456789012345,0.5,1234567890123.5,false,1900-03-01,2026-01-31 12:00:00\n";
    let folder = write(csv, FIELDS).await.unwrap();
    let mut book: Xlsx<_> = open_workbook(folder.path("out.xlsx")).unwrap();
    let describe = |cell: &Data| match cell {
        Data::String(text) => format!("'{text}"),
        Data::DateTime(serial) => format!("@{}", serial.as_f64()),
        other => other.to_string(),
    };
    let cells = book.worksheet_range("Rows").unwrap();
    let rows = cells.rows().map(|row| Vec::from_iter(row.iter().map(describe)).join("|"));
    assert_eq!(
        Vec::from_iter(rows.skip(1)),
        [
            "1|'=1+1|'1234567890123456|'NaN|'123456789012.3456|true|'1899-12-31|'2026-01-31 00:00:00.000001",
            "2|'007|123456789012345|0.5|1234567890123.5|false|@61|@46053.5",
        ]
    );
    assert!(book.worksheet_formula("Rows").unwrap().is_empty());
}

#[tokio::test]
async fn a_text_is_never_cut() {
    write(&format!("text\n{}\n", "é".repeat(32_767)), "").await.unwrap();
    let error = write(&format!("text\n{}\n", "😀".repeat(16_384)), "").await.err().unwrap();
    assert_says(error, &["`text`", "32768 characters"]);
}

#[tokio::test]
async fn rows_that_do_not_fit_go_on_in_another_sheet() {
    let folder = Folder::new();
    // Only the rows at the seam have a cell, which keeps this quick.
    let yaml = "steps:
      - generate: 1048577
      - compute: { last: 'case when n > 1048574 then n end' }
      - select: [last]
      - write_excel: ${here}/out.xlsx";
    folder.load(yaml).unwrap().run().await.unwrap();
    let content = fs::read(folder.path("out.xlsx")).unwrap();
    assert_eq!(
        read(&content, "sheet: '*', sheet_field: sheet, line_field: row").await.unwrap(),
        "last,sheet,row\n1048575,Sheet1,1048576\n1048576,Sheet1 (2),2\n1048577,Sheet1 (2),3\n"
    );
}

#[tokio::test]
async fn the_header_may_be_left_out() {
    let folder = Folder::new();
    let sink = WriteExcel::new(folder.path("out.xlsx").display().to_string()).without_header();
    numbers(2).step("out", sink).run().await.unwrap();
    let content = fs::read(folder.path("out.xlsx")).unwrap();
    assert_eq!(read(&content, "header: false").await.unwrap(), "field_1\n1\n2\n");
}

#[tokio::test]
async fn a_wrong_name_is_refused() {
    for (options, cause) in
        [("a.xls", "`.xls`"), ("a.ods", "`.ods`"), ("{ path: a.xlsx, sheet: a/b }", "`a/b`")]
    {
        assert_says(
            mistake(&format!("steps: [generate: 1, write_excel: {options}]")).await,
            &[cause],
        );
    }
}

#[tokio::test]
async fn a_column_of_mostly_nulls_keeps_its_place() {
    let rare =
        |n: u32, every: u32| if n.is_multiple_of(every) { format!("v{n}") } else { String::new() };
    let rows = (1..=12_000).map(|n| format!("{},{n},{},x\n", rare(n, 5000), rare(n, 7)));
    let csv = format!("first,full,rare,last\n{}", String::from_iter(rows));
    let folder = write(&csv, "").await.unwrap();
    assert!(read(&fs::read(folder.path("out.xlsx")).unwrap(), "").await.unwrap() == csv);
}
