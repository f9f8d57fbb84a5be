//! Numbers, dates and booleans as people write them give the plain values, or a message.

use proptest::prelude::*;
use samovar::Result;
use samovar::chrono::{Days, NaiveDate};

use super::{Folder, assert_says, copy, seeded};

/// What becomes of a column of these values, as plain text.
async fn read(values: &[&str], options: &str) -> Result<Vec<String>> {
    let text: String = values.iter().map(|value| format!("1\t{value}\n")).collect();
    let written = copy(format!("id\tv\n{text}"), options).await?;
    Ok(written.lines().skip(1).map(|line| line[2..].trim_matches('"').to_owned()).collect())
}

#[tokio::test]
async fn numbers_in_any_notation() {
    let notations: [[&str; 3]; 8] = [
        ["1234567,50", "-12,25", "1234,00"],
        ["1.234.567,50", "-12,25", "1.234,00"],
        ["1,234,567.50", "-12.25", "1,234.00"],
        ["12,34,567.50", "-12.25", "1,234.00"],
        ["1 234 567,50", "\u{2212}12,25", "1\u{a0}234,00"],
        ["1'234'567.50", "-12.25", "1\u{2019}234.00"],
        [" 1234567.50", "  -12.25 ", "1234.00"],
        ["1234567.50", "-12,25", "1.234,00"],
    ];
    for values in notations {
        for options in ["", "fields: { v: number }", "fields: { v: 'decimal(9, 2)' }"] {
            let plain = read(&values, options).await.unwrap();
            assert_eq!(plain, ["1234567.50", "-12.25", "1234.00"], "{values:?} {options}");
        }
    }
}

#[tokio::test]
async fn one_value_settles_the_others() {
    let columns: [(&[&str], &[&str]); 6] = [
        (&["1,234", "1,234,567"], &["1234", "1234567"]),
        (&["1,234", "0,5"], &["1.234", "0.5"]),
        (&["1.234", "7", "2,5"], &["1234", "7", "2.5"]),
        (&["1.234", "7"], &["1.234", "7"]),
        (&["03/04/2026", "13/04/2026"], &["2026-04-03", "2026-04-13"]),
        (&["03/04/2026", "4/13/2026"], &["2026-03-04", "2026-04-13"]),
    ];
    for (values, plain) in columns {
        assert_eq!(read(values, "").await.unwrap(), plain);
    }
    let text = "price;count;sent;paid\n2,5;1.234;13/04/2026;01/05/2026\n";
    let plain = "price,count,sent,paid\n2.5,1234,2026-04-13,2026-05-01\n";
    assert_eq!(copy(text, "").await.unwrap(), plain);
}

#[tokio::test]
async fn dates_in_any_layout() {
    let days = [
        "2026/01/31",
        "2026.01.31",
        "2026-1-31",
        "31.01.2026",
        "31. 1. 2026",
        "31-01-2026",
        "1/31/2026",
        "31 Jan 2026",
        "31-JAN-2026",
        "31JAN2026",
        "January 31st, 2026",
        "Sat, 31 January 2026",
        "2026-Jan-31",
        "2026年1月31日",
    ];
    for day in days {
        assert_eq!(read(&[day], "").await.unwrap(), ["2026-01-31"], "{day}");
        for time in [" 20:05", " 8:05:00 PM", ", 20:05:00,000"] {
            let read = read(&[&format!("{day}{time}")], "").await.unwrap();
            assert_eq!(read, ["2026-01-31 20:05:00"], "{day}{time}");
        }
    }
    assert_eq!(read(&["03.04.2026"], "").await.unwrap(), ["2026-04-03"]);
    assert_eq!(read(&["20260131"], "fields: { v: date }").await.unwrap(), ["2026-01-31"]);
    let zoned = read(&["31 Jan 2026 12:30 AM +0100"], "fields: { v: timestamp }").await;
    assert_eq!(zoned.unwrap(), ["2026-01-30 23:30:00"]);
}

#[tokio::test]
async fn booleans_in_any_words() {
    for words in [["TRUE", "False"], ["yes", "No"], ["Y", "N"], ["t", "f"], ["WAHR", "FALSCH"]] {
        assert_eq!(read(&words, "").await.unwrap(), ["true", "false"]);
    }
}

#[tokio::test]
async fn a_boolean_can_be_compared_with_its_word() {
    let folder = Folder::new().with("in.csv", "id,paid\n1,Y\n2,N\n");
    for condition in
        ["paid = 'Y'", "'N' <> paid", "paid in ('yes')", "case paid when 'Y' then true end"]
    {
        let yaml = format!(
            "steps:
              - read_csv: ${{here}}/in.csv
              - filter: \"{condition}\"
              - write_csv: ${{here}}/out"
        );
        folder.load(&yaml).unwrap().run().await.unwrap();
        assert_eq!(folder.read("out"), "id,paid\n1,true\n");
    }
}

#[tokio::test]
async fn identifiers_stay_text() {
    let columns: [&[&str]; 10] = [
        &["007", "1,5"],
        &["552 100 554", "732 829 320"],
        &["192.168.100.200", "10.100.200.100"],
        &["2026.1.5"],
        &["10.11.12"],
        &["12-34-56"],
        &["1,2,3"],
        &["NO"],
        &["N", "F"],
        &["31/02/2026"],
    ];
    for values in columns {
        assert_eq!(read(values, "").await.unwrap(), values);
    }
}

#[tokio::test]
async fn an_ambiguous_value_names_the_option_that_settles_it() {
    let cases = [
        ("1,234", "1234 or 1.234", "decimal: ','", "1.234"),
        ("1,234", "1234 or 1.234", "decimal: '.'", "1234"),
        ("03/04/2026", "3 April or March 4", "date_order: day_first", "2026-04-03"),
        ("03/04/2026", "3 April or March 4", "date_order: month_first", "2026-03-04"),
    ];
    for (value, readings, option, plain) in cases {
        let name = option.split(':').next().unwrap();
        let error = read(&[value], "").await.unwrap_err();
        assert_says(error, &["in.csv:2", "`v`", value, readings, &format!("`{name}`")]);
        assert_eq!(read(&[value], option).await.unwrap(), [plain]);
        assert_eq!(read(&[value], "fields: { v: string }").await.unwrap(), [value]);
    }
    assert_says(read(&["31/01/26"], "").await.unwrap_err(), &["31/01/26", "year", "format"]);
    assert_says(read(&["1.234", "1.5", "2,5"], "").await.unwrap_err(), &["1.234 or 1234"]);
    let both_orders = read(&["13/04/2026", "04/13/2026", "03/04/2026"], "").await;
    assert_says(both_orders.unwrap_err(), &["in.csv:4", "`date_order`"]);
}

#[tokio::test]
async fn an_ambiguous_column_that_nothing_uses_is_no_obstacle() {
    let folder = Folder::new().with("in.csv", "id;day\n7;03/04/2026\n");
    let job = |field| {
        let steps =
            format!("read_csv: '${{here}}/in.csv', select: [{field}], write_csv: '${{here}}/out'");
        folder.load(&format!("steps: [{steps}]")).unwrap()
    };
    job("id").run().await.unwrap();
    assert_eq!(folder.read("out"), "id\n7\n");
    assert_says(job("day").check().await.unwrap_err(), &["`date_order`"]);
}

#[tokio::test]
async fn a_notation_that_changes_after_the_sample_is_refused() {
    let cases = [
        ("225", "1,234", "`decimal`"),
        ("2.25", "2,5", "decimal comma"),
        ("2,25", "2.5", "decimal point"),
        ("13/04/2026", "04/13/2026", "day first"),
        ("2026-04-13", "03/04/2026", "`date_order`"),
    ];
    for (usual, odd, cause) in cases {
        let usual = format!("{};{usual}\n", "x".repeat(1000)).repeat(1500);
        let result = copy(format!("a;v\n{usual}x;{odd}\n"), "").await;
        assert_says(result.unwrap_err(), &["in.csv:1502", odd, cause]);
    }
}

#[tokio::test]
async fn json_strings_are_read_like_cells_but_its_numbers_as_they_are() {
    let lines = "{\"n\":\"1.234,5\",\"day\":\"31 Jan 2026\"}\n{\"n\":1.234,\"day\":null}\n";
    let folder = Folder::new().with("in", lines);
    let yaml = "steps:
      - read_json: { path: '${here}/in', fields: { n: number } }
      - write_csv: ${here}/out";
    folder.load(yaml).unwrap().run().await.unwrap();
    assert_eq!(folder.read("out"), "n,day\n1234.5,2026-01-31\n1.234,\n");
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_column_is_read_rightly_or_refused(
        rows in prop::collection::vec((0..5_000_000u32, 0..40_000u64), 1..4),
        divisor in prop::sample::select(vec![1, 1000]),
        (group, decimal) in prop::sample::select(vec![("", ","), (".", ","), (",", "."), (" ", ",")]),
        layout in prop::sample::select(vec!["%d/%m/%Y", "%-m/%-d/%Y", "%d.%m.%Y", "%b %-d, %Y"]),
    ) {
        let (mut written, mut plain) = (String::from("n;day\n"), String::from("n,day\n"));
        for (number, days) in rows {
            let (whole, cents) = ((number / divisor).to_string(), number % 100);
            let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
            let day = NaiveDate::default() + Days::new(days);
            written += &format!("{}{decimal}{cents:02};{}\n", groups.join(group), day.format(layout));
            plain += &format!("{whole}.{cents:02},{day}\n");
        }
        let runtime = tokio::runtime::Runtime::new().unwrap();
        match runtime.block_on(copy(&written, "")) {
            Ok(read) => prop_assert_eq!(read, plain),
            Err(error) => prop_assert!(layout.contains('/') && error.to_string().contains("date_order")),
        }
    }
}
