//! Files that are not workbooks, or would fill the memory.

use std::io::{Cursor, Write};

use super::{fixture, ods, read, sheet};
use crate::files::assert_says;

#[tokio::test]
async fn what_is_not_a_workbook_is_named() {
    let (xlsx, xls) = (sheet("n\n1"), fixture("orders.xls"));
    let cases: [(&[u8], &str); 6] = [
        (&fixture("protected.xlsx"), "password"),
        (b"id,name\n1,a\n", "`read_csv`"),
        (b"\xef\xbb\xbf\r\n<html><table>", "HTML"),
        (b"", "empty"),
        (&xlsx[..xlsx.len() / 2], "damaged"),
        (&xls[..xls.len() / 2], "damaged"),
    ];
    for (content, cause) in cases {
        assert_says(read(content, "").await.unwrap_err(), &["in.xlsx", cause]);
    }
}

/// A workbook whose directory declares another size for one part.
fn declaring(part: &str, size: u32) -> Vec<u8> {
    let mut book = sheet("n\n1");
    let name = book.windows(part.len()).rposition(|it| it == part.as_bytes()).unwrap();
    book[name - 22..name - 18].copy_from_slice(&size.to_le_bytes());
    book
}

#[tokio::test]
async fn a_zip_bomb_is_refused_whatever_it_declares() {
    for part in ["xl/sharedStrings.xml", "xl/styles.xml", "xl/worksheets/sheet1.xml"] {
        let error = read(&declaring(part, 1 << 30), "").await.unwrap_err();
        assert_says(error, &[part, "MiB of memory"]);
        let error = read(&declaring(part, 10), "").await.unwrap_err();
        assert_says(error, &["larger than its declared"]);
    }
}

fn repeated(rows: u64, columns: u64, cell: &str) -> String {
    format!(
        r#"<table:table-row table:number-rows-repeated="{rows}"><table:table-cell table:number-columns-repeated="{columns}" {cell}</table:table-row>"#
    )
}

#[tokio::test]
async fn an_ods_may_repeat_only_so_much() {
    let (one, empty) = (r#"office:value="1"/>"#, "/>");
    let spaces = r#"office:value-type="string"><text:s text:c="30000"/></table:table-cell>"#;
    let usual = repeated(2, 2, one) + &repeated(1_048_574, 16_384, empty);
    assert_eq!(read(&ods(&usual), "header: false").await.unwrap(), "field_1,field_2\n1,1\n1,1\n");
    let cases = [
        (repeated(1_000_000, 16_000, one), "512.0 MiB"),
        (repeated(1 << 40, 1 << 40, one), "512.0 MiB"),
        (repeated(1000, 1000, spaces), "512.0 MiB"),
        (repeated(1, 16_000, one).repeat(1000), "512.0 MiB"),
        (repeated(2_000_000, 1, empty) + &repeated(1, 1, one), "1048576 rows"),
    ];
    for (rows, cause) in cases {
        assert_says(read(&ods(&rows), "").await.unwrap_err(), &[cause]);
    }
}

fn record(kind: u16, content: &[u8]) -> Vec<u8> {
    [&kind.to_le_bytes(), &(content.len() as u16).to_le_bytes(), content].concat()
}

/// An xls file with these records for the workbook, and so many sheets that all have the `cells`.
fn xls(globals: &[u8], sheets: u8, cells: &[u8]) -> Vec<u8> {
    let (begin, end) = (record(0x0809, &[0, 6, 5, 0]), record(0x000a, &[]));
    let start = (begin.len() + globals.len() + 13 * usize::from(sheets) + end.len()) as u32;
    let sheet = |at| record(0x0085, &[&start.to_le_bytes()[..], &[0, 0, 1, 0, b'a' + at]].concat());
    let sheets = Vec::from_iter((0..sheets).flat_map(sheet));
    let mut file = cfb::CompoundFile::create(Cursor::new(Vec::new())).unwrap();
    let records = [&begin, globals, &sheets, &end, &begin, cells, &end].concat();
    let mut stream = file.create_stream("Workbook").unwrap();
    stream.write_all(&records).and_then(|()| stream.flush()).unwrap();
    drop(stream);
    file.into_inner().into_inner()
}

#[tokio::test]
async fn an_xls_may_repeat_its_strings_only_so_much() {
    // `a` with a run of formatting, and then 60,000 characters in two records.
    let first =
        [&[0; 8][..], b"\x01\0\x08\x01\0a\0\0\0\0", b"\x60\xea\0", &[b'x'; 30_000]].concat();
    let second = [&[1][..], &b"x\0".repeat(30_000)].concat();
    let strings = [record(0x00fc, &first), record(0x003c, &second)].concat();
    let column = |rows: u16, string| {
        let cell = |row: u16| [&row.to_le_bytes()[..], &[0, 0, 0, 0, string, 0, 0, 0]].concat();
        Vec::from_iter((0..rows).flat_map(|row| record(0x00fd, &cell(row))))
    };
    assert_eq!(read(&xls(&strings, 1, &column(2, 1)), "").await.unwrap().len(), 2 * 60_001);
    assert_eq!(read(&xls(&strings, 1, &column(20_000, 0)), "").await.unwrap().len(), 40_000);
    for (sheets, rows) in [(1, 20_000), (20, 1000)] {
        let error = read(&xls(&strings, sheets, &column(rows, 1)), "sheet: a").await.unwrap_err();
        assert_says(error, &["each with its text", "512.0 MiB"]);
    }
}

#[tokio::test]
async fn the_formulas_of_an_xls_are_not_spelled_out() {
    // Each cell shares a formula that adds a long name to itself 10,000 times.
    let name = record(0x0018, &[&[0, 0, 0, 255][..], &[0; 11], &[b'n'; 255]].concat());
    let tokens = [&b"\x23\x01\0\0\0"[..], &b"\x23\x01\0\0\0\x03".repeat(10_000)].concat();
    let shared = [&b"\0\0\xff\xff\0\0\0\0"[..], &(tokens.len() as u16).to_le_bytes(), &tokens];
    let cell = |row: u16| {
        let rest = b"\0\0\0\0\0\0\x05\0\x01\0\0\0\0";
        record(0x0006, &[&row.to_le_bytes()[..], &[0; 4], &7_f64.to_le_bytes(), rest].concat())
    };
    let cells = Vec::from_iter((0..20_000).flat_map(cell).chain(record(0x04bc, &shared.concat())));
    let rows = read(&xls(&name, 1, &cells), "header: false").await.unwrap();
    assert!(rows == format!("field_1\n{}", "7\n".repeat(20_000)));
}
