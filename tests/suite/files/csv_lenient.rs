//! Columns by position, and the lines of a report.

use proptest::collection::vec;
use proptest::prelude::*;

use super::{assert_says, copy, seeded};

const TWO: &str = "lenient: true, fields: { a: string, b: string }";

#[tokio::test]
async fn nothing_is_found_out_and_no_record_is_refused() {
    let text = b"sep=;\nx,y,z\n\n,\n\"\",\"a\"b\nonly\n\xff,\"open\n";
    let options = format!("{TWO}, header: false, null_words: {{ a: ONLY }}, line_field: n");
    let found = copy(text, &options).await;
    let expected = "a,b,n\nsep=;,,1\nx,y,2\n,,4\n,\"\"\"a\"\"b\",5\n,,6\n\u{fffd},\"\"\"open\",7\n";
    assert_eq!(found.unwrap(), expected);
}

#[tokio::test]
async fn a_record_can_go_on_over_bare_line_ends_in_any_chunk() {
    let records = "one\r\ntwo,3\n".repeat(40_000);
    let found = copy(format!("a\n{records}end\n"), &format!("{TWO}, bare_line_ends: true")).await;
    assert!(found.unwrap() == format!("a,b\n{}end,\n", "\"one\r\ntwo\",3\n".repeat(40_000)));
}

#[tokio::test]
async fn the_lines_of_a_report_keep_their_numbers() {
    let options = "lenient: true, header: false, fields: { n: integer }, line_field: line,
        lines: { header: 1, footer: 1, drop: [{ text: page, at: 1 }], until: [{ text: '--' }] }";
    let found = copy("Title\n1\n Page 2\n\n2\nsum\n--\nx\n", options).await;
    assert_eq!(found.unwrap(), "n,line\n1,2\n2,5\n");
    assert_says(copy("Title\n Page\nx\nsum", options).await.unwrap_err(), &["in.csv:3"]);
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn short_and_long_records_give_their_first_values(
        records in vec(vec("[a-z]{1,3}", 1..5), 1..9),
        end in "\n|\r\n|\r",
    ) {
        let text = String::from_iter(records.iter().map(|it| it.join(",") + &end));
        let row = |it: &Vec<String>| format!("{},{}\n", it[0], it.get(1).map_or("", |it| it));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let found = runtime.block_on(copy(text, &format!("{TWO}, header: false"))).unwrap();
        prop_assert_eq!(found, format!("a,b\n{}", String::from_iter(records.iter().map(row))));
    }
}
