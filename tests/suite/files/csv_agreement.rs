//! Reading agrees with the `csv` crate, and what is written reads back the same.

use csv::{QuoteStyle, Terminator};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tokio::runtime::Runtime;

use super::{Folder, copy, seeded};

type Record = (String, String, String);

const AWKWARD: &str = "[ab é漢,;|\t\"'\r\n]{0,16}";

fn write(records: &[Record], delimiter: u8, style: QuoteStyle, crlf: bool) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new()
        .delimiter(delimiter)
        .quote_style(style)
        .terminator(if crlf { Terminator::CRLF } else { Terminator::Any(b'\n') })
        .from_writer(Vec::new());
    writer.write_record(["a", "b", "c"]).unwrap();
    records.iter().for_each(|record| writer.serialize(record).unwrap());
    writer.into_inner().unwrap()
}

fn their_records(text: &[u8], delimiter: u8) -> Vec<Record> {
    let reader = csv::ReaderBuilder::new().delimiter(delimiter).from_reader(text);
    reader.into_deserialize().collect::<Result<_, _>>().unwrap()
}

/// The `csv` crate has no nulls, so ours become empty strings.
async fn our_records(text: &[u8]) -> Vec<Record> {
    let folder = Folder::new().with("in.csv", text);
    let yaml = "steps: [read_csv: { path: '${here}/in.csv', fields: { a: string, b: string, c: string } }]";
    let rows: Vec<(Option<String>, Option<String>, Option<String>)> =
        folder.load(yaml).unwrap().collect().await.unwrap();
    let text = Option::unwrap_or_default;
    rows.into_iter().map(|(a, b, c)| (text(a), text(b), text(c))).collect()
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn small_files_read_alike(
        records in vec((AWKWARD, AWKWARD, AWKWARD), 0..20),
        delimiter in select(&b",;\t|"[..]),
        style in select(&[QuoteStyle::Necessary, QuoteStyle::Always][..]),
        crlf: bool,
        has_last_line_end: bool,
    ) {
        let mut text = write(&records, delimiter, style, crlf);
        if !has_last_line_end {
            text.truncate(text.len() - 1 - usize::from(crlf));
        }
        let ours = Runtime::new().unwrap().block_on(our_records(&text));
        prop_assert_eq!(ours, their_records(&text, delimiter));
    }

    #[test]
    fn the_csv_crate_reads_what_is_written(records in vec((AWKWARD, AWKWARD, AWKWARD), 0..20)) {
        let text = write(&records, b',', QuoteStyle::Always, false);
        let written = Runtime::new().unwrap().block_on(copy(text, "")).unwrap();
        prop_assert_eq!(their_records(written.as_bytes(), b','), records);
    }

    #[test]
    fn no_bytes_cause_a_panic(bytes in vec(select(&b"a1,;\" \r\n\0\xff"[..]), 0..40)) {
        let result = Runtime::new().unwrap().block_on(copy(bytes, ""));
        prop_assert!(!format!("{result:?}").contains("panicked"), "{result:?}");
    }

    #[test]
    fn numbers_keep_every_bit(numbers in vec((any::<i64>(), any::<f64>()), 1..20)) {
        let lines: String = numbers.iter().map(|(i, n)| format!("{i},{n:e}\n")).collect();
        let copied = copy(format!("i,n\n{lines}"), "fields: { n: number }");
        let written = Runtime::new().unwrap().block_on(copied).unwrap();
        let read = csv::Reader::from_reader(written.as_bytes()).into_deserialize();
        prop_assert_eq!(read.collect::<Result<Vec<(i64, f64)>, _>>().unwrap(), numbers);
    }
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn files_of_many_chunks_read_alike(
        pattern in vec((AWKWARD, AWKWARD), 5..20),
        crlf: bool,
    ) {
        let numbered = pattern.into_iter().cycle().zip(0..40_000);
        let records: Vec<Record> = numbered.map(|((a, b), n)| (a, format!("{n}\n\"{n}\","), b)).collect();
        let text = write(&records, b',', QuoteStyle::Necessary, crlf);
        let ours = Runtime::new().unwrap().block_on(our_records(&text));
        prop_assert!(ours == their_records(&text, b','));
    }
}

#[tokio::test]
async fn a_record_may_be_larger_than_a_chunk() {
    let small = ("x".to_owned(), "y".to_owned(), "z".to_owned());
    let records = [small.clone(), ("a".into(), "line,\"\n".repeat(150_000), "c".into()), small];
    assert!(our_records(&write(&records, b',', QuoteStyle::Necessary, false)).await == records);
}

#[tokio::test]
async fn every_type_survives_a_round_trip() {
    let fields = "fields: { s: string, i: integer, n: number, d: 'decimal(38, 2)', b: boolean, \
                  day: date, at: timestamp, raw: binary }";
    let text = r#"s,i,n,d,b,day,at,raw
"a ""b"", c",-9223372036854775808,0.1,123456789012345678901234567890123456.78,true,0001-01-01,2026-01-02 03:04:05.000006,00ff
"",9223372036854775807,-2.5,-0.01,false,9999-12-31,1969-12-31 23:59:59,7f
,,,,,,,
"#;
    assert_eq!(copy(text, fields).await.unwrap(), text);
}

#[tokio::test]
async fn a_lone_column_keeps_its_nulls_and_empty_strings() {
    let text = "name\na\n\n\"\"\nb\n";
    assert_eq!(copy(text, "").await.unwrap(), text);
}
