//! Finding the table: sheets, ranges, titles and gaps.

use rust_xlsxwriter::{Format, Workbook};

use super::{fill, read, sheet, sorted_out, workbook};
use crate::files::{Folder, assert_says};

const CLEAN: &str = "id,name,price\n1,a,1.5\n2,,2.5\n";

#[tokio::test]
async fn a_messy_sheet_gives_the_clean_rows() {
    let forms = [
        "id|name|price\n1|a|1.5\n2||2.5",
        "Orders\nMade on|2026-01-31\n\nid|name|price\n1|a|1.5\n2||2.5",
        "Orders\nid|name|price\n1|a|1.5\n2||2.5",
        "\n\n||id|name|price\n||1|a|1.5\n||2||2.5",
        "Orders\n\n||id|name|price\n||1|a|1.5\n||2||2.5",
        "id|name|price\n\n1|a|1.5\n@0|@0|@0\n\n2||2.5\n\n@0",
        " id |name |price|@0|' \n1|a|1.5|@0\n2||2.5||' ",
        "id|name|price\n'1|a|'1.5\n2||'2.5",
        "id|name|price\n||[EUR]\n1|a|1.5\n2||2.5",
        "id|name|price\n1|a|1.5\n2||2.5\n\nTotal||=4",
        "Orders\n\n|id|name|price\n|-||€\n|1|a|1.5\n|2||2.5\n||Sum:|4",
        &format!("{}id|name|price\n1|a|1.5\n2||2.5", "\n".repeat(500)),
    ];
    for form in forms {
        assert_eq!(read(&sheet(form), "").await.unwrap(), CLEAN, "{form}");
    }
}

#[tokio::test]
async fn hidden_rows_are_read_and_a_merged_value_is_read_once() {
    let mut book = Workbook::new();
    let cells = book.add_worksheet();
    fill(cells, "id|name|price\n1||1.5\n2||2.5");
    cells.merge_range(1, 1, 2, 1, "a", &Format::new()).unwrap().set_row_hidden(2).unwrap();
    assert_eq!(read(&book.save_to_buffer().unwrap(), "").await.unwrap(), CLEAN);
}

#[tokio::test]
async fn a_range_or_skip_says_where_the_table_is() {
    let cells = sheet("x|y|z|w|v\n0|id|name|price|0\n0|1|a|1.5|0\n0|2||2.5|0\n|total||4");
    assert_eq!(read(&cells, "range: B2:D4").await.unwrap(), CLEAN);
    assert_eq!(read(&cells, "range: $d$2:d").await.unwrap(), "price\n1.5\n2.5\n4\n");
    assert_eq!(read(&cells, "range: E:E").await.unwrap(), "v\n0\n0\n0\n");
    assert_eq!(read(&sheet("a|b\nc|d\n1|2"), "skip: 1").await.unwrap(), "c,d\n1,2\n");
    let named = "range: C4:E4, header: false, fields: { a: string, b: number, c: integer }";
    assert_eq!(read(&cells, named).await.unwrap(), "a,b,c\n,2.5,0\n");
    for range in ["A0", "D4:B2", "Orders", "XFE1", "Tax", "A1:B2:C3"] {
        let error = read(&cells, &format!("range: '{range}'")).await.unwrap_err();
        assert_says(error, &["is not a range"]);
    }
    assert_says(read(&cells, "range: B2, skip: 1").await.unwrap_err(), &["remove one"]);
}

#[tokio::test]
async fn without_a_header_an_empty_column_keeps_its_place() {
    let options = "header: false, fields: { a: integer, b: integer, c: integer }";
    for (cells, row) in [("|1|2", ",1,2"), ("|1|2|3", "1,2,3"), ("|1", ",1,")] {
        assert_eq!(read(&sheet(cells), options).await.unwrap(), format!("a,b,c\n{row}\n"));
    }
    assert_eq!(read(&sheet("|1|2"), "header: false").await.unwrap(), "field_1,field_2\n1,2\n");
}

#[tokio::test]
async fn a_value_outside_the_table_is_not_lost() {
    let mut book = Workbook::new();
    let cells = book.add_worksheet();
    fill(cells, &format!("n\n{}", "1\n".repeat(100)));
    cells.write(1_048_575, 16_383, "far").unwrap();
    let (good, bad) = sorted_out(&book.save_to_buffer().unwrap(), "").await;
    assert_eq!(good.lines().count(), 101);
    assert_says(bad, &["cell XFD1048576", "far", "outside the table"]);
}

#[tokio::test]
async fn no_sheet_is_left_out_unasked() {
    let one = workbook(&[("Empty", "@0"), ("Data", "n\n1"), ("_Lists", "x\ny")]);
    assert_eq!(read(&one, "").await.unwrap(), "n\n1\n");
    let noted = workbook(&[("Read me", "Exported\n\nby us"), ("Data", "Title\n\nn|m\n1|2")]);
    assert_eq!(read(&noted, "").await.unwrap(), "n,m\n1,2\n");
    for [a, b] in [["n|m\n1|2", "n\n1"], ["name\nAda", "name\nBob"]] {
        assert_says(read(&workbook(&[("A", a), ("B", b)]), "").await.unwrap_err(), &["`A`, `B`"]);
    }
    assert_eq!(read(&one, "sheet: _lists").await.unwrap(), "x\ny\n");

    let sheets =
        [("2025", "n|m\n1|2"), ("Empty", ""), ("2026", "Title\n\n|M| n\n|4|3"), ("_Old", "x")];
    let two = workbook(&sheets);
    assert_says(read(&two, "").await.unwrap_err(), &["in.xlsx", "`2025`, `2026`", "`sheet`"]);
    assert_eq!(read(&two, "sheet: 2025").await.unwrap(), "n,m\n1,2\n");
    for sheets in ["'*'", "'20*'", "[2025, 2026, '*']"] {
        let rows =
            read(&two, &format!("sheet: {sheets}, sheet_field: year, line_field: row")).await;
        assert_eq!(rows.unwrap(), "n,m,year,row\n1,2,2025,2\n3,4,2026,4\n");
    }
    assert_says(read(&two, "sheet: Emty").await.unwrap_err(), &["no sheet `Emty`", "`Empty`"]);
    assert_says(read(&two, "sheet: [2025, _Old]").await.unwrap_err(), &["[_Old]:1", "lacks"]);
    assert_says(read(&two, "sheet: Empty").await.unwrap_err(), &["`fields`"]);
}

#[tokio::test]
async fn a_field_may_name_the_files() {
    let folder = Folder::new().with("a.xlsx", sheet("n|m\n1|2")).with("b.xlsx", sheet("M|N\n4|3"));
    let yaml = "steps:
      - rows: [{ file: '${here}/*.xlsx' }]
      - read_excel: { path_field: file, fields: { m: integer, n: integer } }
      - select: [n, m]
      - write_csv: ${here}/out";
    folder.load(yaml).unwrap().run().await.unwrap();
    assert_eq!(folder.read("out"), "n,m\n1,2\n3,4\n");
}

#[cfg(feature = "cli")]
#[test]
fn what_is_skipped_or_doubtful_is_reported_once() {
    let data = "Orders\n\na|b\nx|2\nTotal:|2";
    let book = workbook(&[("Data", data), ("_Lists", "x"), ("Notes", "y")]);
    let folder = Folder::job("steps: [read_excel: in.xlsx, write_csv: '-']").with("in.xlsx", book);
    let ended = folder.samovar("run job.yaml").with_code(0);
    assert_eq!(ended.stdout, "a,b\nx,2\nTotal:,2\n");
    for report in [
        "\"Orders\"",
        "`_Lists`, which is hidden",
        "`Notes`",
        "[Data]:5: the last row looks like totals",
    ] {
        assert_eq!(ended.stderr.matches(report).count(), 1, "{report}: {}", ended.stderr);
    }
}

#[tokio::test]
async fn options_say_whether_units_and_totals_are_rows() {
    let both = sheet("name|price\n|EUR\na|1\nb|2\nTotal|3");
    let cases = [
        ("", "a,1\nb,2\n"),
        ("units: false", ",EUR\na,1\nb,2\n"),
        ("keep_totals: true", "a,1\nb,2\nTotal,3\n"),
        ("range: A1:B5", "a,1\nb,2\nTotal,3\n"),
    ];
    for (options, rows) in cases {
        assert_eq!(read(&both, options).await.unwrap(), format!("name,price\n{rows}"), "{options}");
    }
    let unknown = sheet("name|price\nwho|doubloons\na|1");
    assert_eq!(read(&unknown, "units: true").await.unwrap(), "name,price\na,1\n");
}

#[tokio::test]
async fn each_sheet_has_totals_of_its_own_over_all_its_blocks() {
    let long = format!("name|n\n{}Total|20000", "a|2\n".repeat(10_000));
    let book = workbook(&[("Long", &long), ("Short", "name|n\nb|1\nb|1\nTotal|2")]);
    let expected = format!("name,n\n{}b,1\nb,1\n", "a,2\n".repeat(10_000));
    assert!(read(&book, "sheet: '*'").await.unwrap() == expected);
}
