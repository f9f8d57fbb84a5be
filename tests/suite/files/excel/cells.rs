//! What each kind of cell is read as.

use std::io::{Cursor, Read};

use super::{archive, fixture, ods, read, sheet, sorted_out, typed};
use crate::files::{assert_says, copy};

#[tokio::test]
async fn every_format_and_date_system_gives_the_same_rows() {
    for name in ["orders.xls", "orders-1904.xls", "orders-1904.xlsx", "orders.ods"] {
        assert_eq!(
            typed(&fixture(name), "line_field: row").await,
            "{'id':1,'code':'007','price':1.5,'paid':true,'day':'2026-01-31','at':'2026-01-31T23:59:58','opens':'09:30:00','row':4}\n\
             {'id':2,'code':'Zoë','price':2.25,'paid':false,'day':'2026-02-01','at':'1999-12-31T00:00:01','opens':null,'row':6}\n",
            "{name}"
        );
    }
}

#[tokio::test]
async fn xlsb_is_read() {
    fn record(kind: u16, body: &[&[u8]]) -> Vec<u8> {
        let (body, low, high) = (body.concat(), kind as u8 & 0x7f, (kind >> 7) as u8);
        let kind = if high == 0 { vec![low] } else { vec![low | 0x80, high] };
        [kind, vec![body.len() as u8], body].concat()
    }
    let wide = |text: &str| {
        let units = text.encode_utf16().flat_map(u16::to_le_bytes);
        Vec::from_iter((text.len() as u32).to_le_bytes().into_iter().chain(units))
    };
    let book =
        [record(156, &[&[0; 8], &wide("r"), &wide("Data")]), record(144, &[]), record(157, &[])];
    let cells = [
        record(148, &[&[0; 16]]),
        record(145, &[]),
        record(0, &[&[0; 17]]),
        record(6, &[&[0; 8], &wide("n")]),
        record(0, &[&[1], &[0; 16]]),
        record(5, &[&[0; 8], &2.5_f64.to_le_bytes()]),
        record(146, &[]),
    ];
    let links = r#"<Relationships><Relationship Id="r" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet" Target="worksheets/1.bin"/></Relationships>"#;
    let content = archive(&[
        ("xl/workbook.bin", &book.concat()),
        ("xl/_rels/workbook.bin.rels", links.as_bytes()),
        ("xl/worksheets/1.bin", &cells.concat()),
    ]);
    assert_eq!(typed(&content, "").await, "{'n':2.5}\n");
}

#[tokio::test]
async fn serial_numbers_become_dates_times_and_durations() {
    let cases = [
        ("1@d/m/y", "1900-01-01"),
        ("59@d/m/y", "1900-02-28"),
        ("61@d/m/y", "1900-03-01"),
        ("2958465@d/m/y", "9999-12-31"),
        ("46053.999999999@d/m/y h:mm", "2026-02-01"),
        ("46053.50000142@d/m/y", "2026-01-31T12:00:00.123"),
        ("0.75@h:mm", "18:00:00"),
        ("1.52083333333@[h]:mm", "36:30:00"),
    ];
    for (cell, value) in cases {
        assert_eq!(typed(&sheet(&format!("a\n{cell}")), "").await, format!("{{'a':'{value}'}}\n"));
    }
    for cell in ["60@d/m/y", "1e300@d/m/y", "-1e300@d/m/y"] {
        let error = read(&sheet(&format!("a\n{cell}")), "").await.unwrap_err();
        assert_says(error, &["cell A2", "date number"]);
    }
}

#[tokio::test]
async fn text_gives_what_it_would_in_csv() {
    let columns = [
        ["1", "22", "333"],
        ["007", "8", "9"],
        ["1,5", "1.234,25", "3"],
        ["31.01.2026", "01.02.2026", "02.02.2026"],
        ["yes", "no", "Yes"],
        ["1", " 2 ", "x"],
    ];
    for [a, b, c] in columns {
        let csv = copy(format!("n;m\n{a};1\n{b};1\n{c};1\n"), "").await.unwrap();
        assert_eq!(read(&sheet(&format!("n|m\n'{a}|1\n'{b}|1\n'{c}|1")), "").await.unwrap(), csv);
    }
}

#[tokio::test]
async fn a_spelling_applies_to_text_alone() {
    let mixed =
        sheet("n|d|b\n1.234|2026-03-04|true\n'1.234,5|'13/04/2026|'no\n'2.000|'03/04/2026|'yes");
    assert_eq!(
        read(&mixed, "").await.unwrap(),
        "n,d,b\n1.234,2026-03-04,true\n1234.5,2026-04-13,false\n2000,2026-04-03,true\n"
    );
    let told = read(&sheet("n\n1.234\n'1.234"), "decimal: ','").await.unwrap();
    assert_eq!(told, "n\n1.234\n1234\n");
    let error = read(&sheet("d\n2026-01-31\n'03/04/2026"), "").await.unwrap_err();
    assert_says(error, &["in.xlsx[Data]:3", "03/04/2026", "date_order"]);
}

#[tokio::test]
async fn a_mask_does_not_misread_a_typed_cell() {
    let fields = "fields: { n: { type: number, decimal: ',', grouping: '.' }, \
                  d: { type: date, format: yyyy-dd-MM } }";
    let cells = sheet("n|d\n1.234|2026-03-04\n'1.234|'2026-03-04");
    assert_eq!(
        typed(&cells, fields).await,
        "{'n':1.234,'d':'2026-03-04'}\n{'n':1234.0,'d':'2026-04-03'}\n"
    );
}

#[tokio::test]
async fn a_number_that_is_declared_a_date_counts_days() {
    let fields = "fields: { d: date, t: timestamp }";
    let rows = read(&sheet("d|t\n46053|46053.5"), fields).await.unwrap();
    assert_eq!(rows, "d,t\n2026-01-31,2026-01-31 12:00:00\n");
    assert_says(read(&sheet("d|t\n2026"), fields).await.unwrap_err(), &["cell A2", "not a date"]);
}

#[tokio::test]
async fn a_number_has_15_digits_as_text_or_decimal() {
    let cells = sheet("n|s|d\n0.30000000000000004|0.30000000000000004|0.30000000000000004");
    assert_eq!(
        typed(&cells, "fields: { s: string, d: 'decimal(4, 2)' }").await,
        "{'n':0.30000000000000004,'s':'0.3','d':'0.30'}\n"
    );
}

#[tokio::test]
async fn a_number_padded_with_zeros_is_text() {
    let zips = sheet("zip|n\n12345@00000|7@0.00\n501@00000|@0.00");
    assert_eq!(typed(&zips, "").await, "{'zip':'12345','n':7}\n{'zip':'00501','n':null}\n");
    assert_eq!(read(&zips, "fields: { zip: integer }").await.unwrap(), "zip,n\n12345,7\n501,\n");
}

#[tokio::test]
async fn a_bad_cell_is_named_and_its_row_rejected() {
    let cells = sheet("id|n\n1|=2\n2|=#DIV/0!\n3|1.5\n4|5");
    let options = "fields: { n: integer }, line_field: row";
    let error = read(&cells, options).await.unwrap_err();
    assert_says(error, &["in.xlsx[Data]:3", "`n`", "cell B3", "#DIV/0!"]);
    let (good, bad) = sorted_out(&cells, options).await;
    assert_eq!(good, "id,n,row\n1,2,2\n4,5,5\n");
    assert_says(bad, &["2,#DIV/0!,1,", "cell B3", "3,1.5,1,", "cell B4"]);
}

/// Removes the stored value 999 from the formulas of a workbook.
fn without_values(book: Vec<u8>) -> Vec<u8> {
    let mut zip = zip::ZipArchive::new(Cursor::new(book)).unwrap();
    let parts = Vec::from_iter((0..zip.len()).map(|index| {
        let (mut part, mut text) = (zip.by_index(index).unwrap(), String::new());
        part.read_to_string(&mut text).unwrap();
        (part.name().unwrap().into_owned(), text.replace("<v>999</v>", "<v/>"))
    }));
    archive(&Vec::from_iter(parts.iter().map(|(name, text)| (name.as_str(), text.as_bytes()))))
}

#[tokio::test]
async fn a_formula_without_a_value_is_not_null() {
    let in_ods = ods(concat!(
        r#"<table:table-row><table:table-cell office:string-value="a"/>"#,
        r#"<table:table-cell office:string-value="b"/></table:table-row>"#,
        r#"<table:table-row><table:table-cell office:value="1"/>"#,
        r#"<table:table-cell table:formula="of:=1+1"/></table:table-row>"#,
    ));
    let [plain, padded] = ["a|b\n1|=999", "a|b\n1@000|=999"].map(|it| without_values(sheet(it)));
    for content in [plain, padded, in_ods] {
        assert_says(read(&content, "").await.unwrap_err(), &["cell B2", "no stored value"]);
    }
    let error = read(&without_values(sheet("a|=999\n1|2")), "").await.unwrap_err();
    assert_says(error, &["[Data]:1", "the header has a formula"]);
}

#[tokio::test]
async fn texts_and_errors_under_nulls_are_null_and_leave_a_column_its_type() {
    let content = sheet("id|n\n1|2\n2|n/a\n3|=#N/A\nn/a|n/a\n5|6");
    let rows = typed(&content, "nulls: [n/a, '#N/A']").await.replace('\n', "");
    let expected =
        "{'id':1,'n':2}{'id':2,'n':null}{'id':3,'n':null}{'id':null,'n':null}{'id':5,'n':6}";
    assert_eq!(rows, expected);
}
