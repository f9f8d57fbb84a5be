//! Files that are not workbooks, or would fill the memory.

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
