//! `write_cells` and `read_cells`.

use std::io::{Cursor, Read};

use calamine::Reader;
use rust_xlsxwriter::{Format, Workbook};
use samovar::Result;

use super::{fill, sheet};
use crate::files::{Folder, assert_says};

async fn write(folder: &Folder, rows: &str, name: &str, options: &str) -> Result<()> {
    let yaml = format!("steps: [{rows}, {{write_cells: {{path: '${{here}}/{name}', {options}}}}}]");
    folder.load(&yaml)?.run().await.map(drop)
}

/// Each row's sheet and its first two cells.
async fn read(folder: &Folder, name: &str, options: &str) -> Result<String> {
    let cell = |it| format!("{it}: 'coalesce({it}, cast(\"{it}.number\" as string))'");
    let steps = format!(
        "{{rows: [{{file: '${{here}}/{name}'}}]}},
         {{read_cells: {{path_field: file, columns: [a, b], sheet_field: s, {options}}}}},
         {{compute: {{{}, {}}}}}, {{select: [s, a, b]}},",
        cell('a'),
        cell('b')
    );
    folder.rows(&steps).await
}

fn part(folder: &Folder, name: &str, part: &str) -> String {
    let mut zip =
        zip::ZipArchive::new(Cursor::new(std::fs::read(folder.path(name)).unwrap())).unwrap();
    let mut text = String::new();
    zip.by_name(part).unwrap().read_to_string(&mut text).unwrap();
    text
}

#[tokio::test]
async fn rows_and_sheets_are_added_in_both_formats() {
    for name in ["log.xlsx", "log.xls"] {
        let (folder, options) = (Folder::new(), "keep_file: true, append: true, header_once: true");
        write(&folder, "{rows: [{x: é, y: a}]}", name, options).await.unwrap();
        write(&folder, "{rows: [{x: old}]}", name, "keep_file: true, sheet: B").await.unwrap();
        write(&folder, "{rows: [{x: <&>, y: ~}]}", name, options).await.unwrap();
        let options = "keep_file: true, sheet: b, replace_sheet: true, header: false, start: B1";
        write(&folder, "{rows: [{x: new}]}", name, options).await.unwrap();
        let rows = read(&folder, name, "").await.unwrap().replace("s:b", "s:B");
        assert_eq!(
            rows,
            "{s:Sheet1,a:x,b:y} {s:Sheet1,a:é,b:a} {s:Sheet1,a:<&>,b:null} {s:B,a:null,b:new}"
        );
    }
}

#[tokio::test]
async fn long_strings_cross_the_records_of_an_xls_file() {
    let folder = Folder::new();
    let rows = "{generate: {rows: 40, field: n}}, {compute: {t: \"repeat('a😀', n * 150)\"}}, {select: [t]}";
    write(&folder, rows, "long.xls", "header: false").await.unwrap();
    let mut book: calamine::Xls<_> = calamine::open_workbook(folder.path("long.xls")).unwrap();
    let cells = book.worksheet_range("Sheet1").unwrap();
    let texts = Vec::from_iter(cells.used_cells().map(|(.., cell)| cell.to_string()));
    assert!(texts.len() >= 39);
    assert!(texts.windows(2).all(|it| it[1] == it[0].clone() + &"a😀".repeat(150)));
}

#[tokio::test]
async fn a_template_keeps_all_that_is_not_written() {
    let mut book = Workbook::new();
    let cells = book.add_worksheet();
    fill(cells, "title\n\n=2|note");
    cells.write_with_format(1, 0, "old", &Format::new().set_bold()).unwrap();
    cells.merge_range(5, 0, 5, 3, "end", &Format::new()).unwrap();
    fill(book.add_worksheet(), "other");
    let folder = Folder::new().with("template.xlsx", book.save_to_buffer().unwrap());
    let options = "template: '${here}/template.xlsx', start: A2, header: false,
        columns: [{field: x, format: '0.000'}, {field: f, formula: true}, {field: f}]";
    write(&folder, "{rows: [{x: 1.5, f: =A2*2}]}", "out.xlsx", options).await.unwrap();
    let sheet = part(&folder, "out.xlsx", "xl/worksheets/sheet1.xml");
    assert_says(sheet, &["<f>1+1</f>", "<f>A2*2</f>", ">=A2*2</t>", "<mergeCell ref=\"A6:D6\"/>"]);
    let styles = part(&folder, "out.xlsx", "xl/styles.xml");
    assert_says(styles, &["formatCode=\"0.000\"", "applyFont=\"1\" numFmtId=\"164\""]);
    let rows = read(&folder, "out.xlsx", "").await.unwrap();
    assert_says(
        rows,
        &["a:title", "{s:Sheet1,a:1.5,b:null}", "b:note", "a:end", "{s:Sheet2,a:other"],
    );
}

#[tokio::test]
async fn a_workbook_that_cannot_be_added_to_stays_as_it_was() {
    let folder = Folder::new().with("full.xlsx", sheet("a\nb")).with("text.xlsx", "a,b");
    for (name, says) in [("full.xlsx", "has rows from 2 on"), ("text.xlsx", "cannot add to")] {
        let before = std::fs::read(folder.path(name)).unwrap();
        let options = "keep_file: true, sheet: Data, start: A2, protect_rows: true";
        assert_says(write(&folder, "{rows: [{x: 1}]}", name, options).await.unwrap_err(), &[says]);
        assert_eq!(std::fs::read(folder.path(name)).unwrap(), before);
    }
    let error = write(&folder, "{generate: 3}", "a.xls", "start: A65535").await.unwrap_err();
    assert_says(error, &["holds only 65536 rows"]);
    assert_eq!(folder.names(), ["full.xlsx", "text.xlsx"]);
}

#[tokio::test]
async fn a_password_opens_a_workbook() {
    for name in ["locked.xlsx", "locked.xls"] {
        let path = format!("{}/tests/kettle/data/{name}", env!("CARGO_MANIFEST_DIR"));
        let folder = Folder::new().with(name, std::fs::read(path).unwrap());
        assert_eq!(read(&folder, name, "password: sésame").await.unwrap(), "{s:S,a:hidden,b:1.5}");
        assert_says(
            read(&folder, name, "password: other").await.unwrap_err(),
            &["password is wrong"],
        );
        assert_says(read(&folder, name, "").await.unwrap_err(), &["protected by a password"]);
    }
    let folder = Folder::new().with("open.xlsx", sheet("x|y"));
    assert_eq!(read(&folder, "open.xlsx", "password: any").await.unwrap(), "{s:Data,a:x,b:y}");
}
