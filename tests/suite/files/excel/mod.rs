//! Spreadsheets.

mod cells;
mod filling;
mod limits;
mod resuming;
mod sheets;
mod writing;

use std::io::{Cursor, Write};

use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook, Worksheet};
use samovar::Result;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::Folder;

/// Fills a sheet from lines of cells with `|` between them. A cell is text if it starts with an
/// apostrophe, or else what it looks like. `7@000` is a number with a format, and `=2` a formula
/// with that value.
fn fill(sheet: &mut Worksheet, lines: &str) {
    for (line, row) in lines.lines().zip(0..) {
        for (cell, column) in line.split('|').zip(0..) {
            let shown = |code: &str| Format::new().set_num_format(code);
            if let Some(text) = cell.strip_prefix('\'') {
                sheet.write(row, column, text)
            } else if let Some(value) = cell.strip_prefix('=') {
                sheet.write(row, column, Formula::new("1+1").set_result(value))
            } else if let Some((number, code)) = cell.split_once('@') {
                sheet.write_with_format(row, column, number.parse::<f64>().ok(), &shown(code))
            } else if let Ok(number) = cell.parse::<f64>() {
                sheet.write(row, column, number)
            } else if let Ok(truth) = cell.parse::<bool>() {
                sheet.write(row, column, truth)
            } else if cell.starts_with("2026-") {
                let time = ExcelDateTime::parse_from_str(cell).unwrap();
                sheet.write_with_format(row, column, &time, &shown("mm/dd/yy"))
            } else {
                sheet.write(row, column, cell)
            }
            .unwrap();
        }
    }
}

/// A sheet whose name starts with `_` is hidden.
fn workbook(sheets: &[(&str, &str)]) -> Vec<u8> {
    let mut book = Workbook::new();
    for (name, lines) in sheets {
        fill(
            book.add_worksheet().set_name(*name).unwrap().set_hidden(name.starts_with('_')),
            lines,
        );
    }
    book.save_to_buffer().unwrap()
}

fn sheet(lines: &str) -> Vec<u8> {
    workbook(&[("Data", lines)])
}

fn archive(parts: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in parts {
        zip.start_file(*name, SimpleFileOptions::default()).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// An ods file with this XML for the rows of its sheet.
fn ods(rows: &str) -> Vec<u8> {
    let content = format!(
        r#"<office:document-content><table:table table:name="Data">{rows}</table:table></office:document-content>"#
    );
    archive(&[
        ("mimetype", b"application/vnd.oasis.opendocument.spreadsheet"),
        ("META-INF/manifest.xml", b"<manifest:manifest/>"),
        ("content.xml", content.as_bytes()),
    ])
}

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/excel/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Runs `read_excel` with these options, then the `rest` of the steps.
async fn run(content: &[u8], options: &str, rest: &str) -> Result<Folder> {
    let folder = Folder::new().with("in.xlsx", content);
    let yaml = format!("steps: [read_excel: {{ path: '${{here}}/in.xlsx', {options} }}, {rest}]");
    folder.load(&yaml)?.run().await?;
    Ok(folder)
}

/// The rows as CSV.
async fn read(content: &[u8], options: &str) -> Result<String> {
    Ok(run(content, options, "write_csv: '${here}/out'").await?.read("out"))
}

/// The rows as JSON lines, which show their types, with `'` for each quote.
async fn typed(content: &[u8], options: &str) -> String {
    run(content, options, "write_json: '${here}/out'").await.unwrap().read("out").replace('"', "'")
}

/// The good rows and the rejected ones, as CSV.
async fn sorted_out(content: &[u8], options: &str) -> (String, String) {
    let rest = "write_csv: '${here}/good', { from: read_excel.errors, write_csv: '${here}/bad' }";
    let folder = run(content, options, rest).await.unwrap();
    (folder.read("good"), folder.read("bad"))
}
