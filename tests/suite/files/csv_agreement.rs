//! Reading agrees with the `csv` crate, and what is written reads back the same.

use csv::{QuoteStyle, Terminator};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use tokio::runtime::Runtime;

use super::csv_structure::sorted;
use super::{Folder, copy, seeded};

type Record = (String, String, String);

const AWKWARD: &str = "[ab é漢,;|\t\"'\r\n]{0,16}";

/// The first read of a file is this long.
const FIRST_READ: usize = 16 << 10;

/// A dialect that both readers know.
#[derive(Clone, Copy, Debug)]
struct Dialect {
    delimiter: u8,
    quote: u8,
    escape: Option<u8>,
    line_end: Terminator,
    style: QuoteStyle,
}

const PLAIN: Dialect = Dialect {
    delimiter: b',',
    quote: b'"',
    escape: None,
    line_end: Terminator::Any(b'\n'),
    style: QuoteStyle::Necessary,
};

impl Dialect {
    fn any() -> impl Strategy<Value = Self> {
        let line_ends = vec![PLAIN.line_end, Terminator::CRLF, Terminator::Any(b'\r')];
        let symbols = (select(&b",;\t|"[..]), select(&b"\"\"'"[..]), option::of(Just(b'\\')));
        let styles = select(&[QuoteStyle::Necessary, QuoteStyle::Always][..]);
        (symbols, select(line_ends), styles).prop_map(
            |((delimiter, quote, escape), line_end, style)| Self {
                delimiter,
                quote,
                escape,
                line_end,
                style,
            },
        )
    }

    /// Our options, but for the delimiter.
    fn options(self) -> String {
        let escape = self.escape.map_or("none".into(), |it| char::from(it).to_string());
        format!("quote: {:?}, escape: {escape:?}", char::from(self.quote).to_string())
    }

    fn write(self, records: &[Record]) -> Vec<u8> {
        let mut writer = csv::WriterBuilder::new()
            .delimiter(self.delimiter)
            .quote(self.quote)
            .double_quote(self.escape.is_none())
            .quote_style(self.style)
            .terminator(self.line_end)
            .from_writer(Vec::new());
        writer.write_record(["a", "b", "c"]).unwrap();
        records.iter().for_each(|record| writer.serialize(record).unwrap());
        writer.into_inner().unwrap()
    }

    fn their_records(self, text: &[u8]) -> Vec<Record> {
        let mut builder = csv::ReaderBuilder::new();
        let builder = builder.delimiter(self.delimiter).quote(self.quote).escape(self.escape);
        builder.from_reader(text).into_deserialize().collect::<Result<_, _>>().unwrap()
    }

    /// The `csv` crate has no nulls, so ours become empty strings. Nor does it skip blank rows.
    async fn our_records(self, text: &[u8]) -> Vec<Record> {
        let folder = Folder::new().with("in.csv", text);
        let yaml = format!(
            "steps:
              - read_csv: {{ path: '${{here}}/in.csv', keep_blank_rows: true, {},
                  fields: {{ a: string, b: string, c: string }} }}",
            self.options()
        );
        let rows: Vec<(Option<String>, Option<String>, Option<String>)> =
            folder.load(&yaml).unwrap().collect().await.unwrap();
        let text = Option::unwrap_or_default;
        rows.into_iter().map(|(a, b, c)| (text(a), text(b), text(c))).collect()
    }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn small_files_read_alike(
        records in vec((AWKWARD, AWKWARD, AWKWARD), 0..20),
        dialect in Dialect::any(),
        has_last_line_end: bool,
    ) {
        let mut text = dialect.write(&records);
        while !has_last_line_end && text.pop_if(|last| b"\r\n".contains(last)).is_some() {}
        let ours = Runtime::new().unwrap().block_on(dialect.our_records(&text));
        prop_assert_eq!(ours, dialect.their_records(&text));
    }

    #[test]
    fn the_csv_crate_reads_what_is_written(
        records in vec((AWKWARD, AWKWARD, "[a\\\\\"']{0,4}"), 0..20),
        dialect in Dialect::any(),
    ) {
        let text = Dialect { style: QuoteStyle::Always, ..PLAIN }.write(&records);
        let folder = Folder::new().with("in.csv", text);
        let yaml = format!(
            "steps:
              - read_csv: ${{here}}/in.csv
              - write_csv: {{ path: '${{here}}/out', delimiter: {:?}, quote_all: {}, {} }}",
            char::from(dialect.delimiter).to_string(),
            matches!(dialect.style, QuoteStyle::Always),
            dialect.options()
        );
        Runtime::new().unwrap().block_on(folder.load(&yaml).unwrap().run()).unwrap();
        prop_assert_eq!(dialect.their_records(folder.read("out").as_bytes()), records);
    }

    #[test]
    fn no_bytes_cause_a_panic(
        bytes in vec(select(&b"aa1,,;\"\\ \r\n\n\0\x1a\xc2\xab\xff"[..]), 0..40),
        options in select(&["", "header: false", "escape: \\, trim: true", "quote: «, skip: 1"][..]),
    ) {
        let result = Runtime::new().unwrap().block_on(copy(bytes, options));
        prop_assert!(!format!("{result:?}").contains("panicked"), "{result:?}");
    }

    /// A chunk's end is found from a late quote, without a scan of what comes before.
    #[test]
    fn both_paths_cut_chunks_alike(
        pieces in vec(select(&["a", "a\"", ",", ",\"", "\"\"", "\n", "\r\n", "\r", ",\"x\",", "\n1,2,\"3\"\n"][..]), 1..30),
    ) {
        let (plain, odd) = (format!("1,2,{}\n", "3".repeat(95)), pieces.concat());
        let (before, after) = (plain.repeat(FIRST_READ / 100 - 30), plain.repeat(40));
        let text = format!("a,b,c\n{before}{odd}\n{after}{odd}\n");
        let [fast, slow] = ["", "comment: '%'"].map(|comment| {
            let options = format!("skip: 0, delimiter: ',', line_field: line, {comment}");
            Runtime::new().unwrap().block_on(sorted(&text, &options))
        });
        prop_assert_eq!(fast, slow);
    }

    /// A comment sign that the text lacks changes nothing, but takes the reader off its fast path.
    #[test]
    fn both_paths_read_and_reject_alike(
        pieces in vec(select(&["a", "é", ",", ",", " ", "\"", "\"\"", "\n", "\r\n", "\n1,2,3\n", ",\"x\""][..]), 0..60),
        options in select(&["", "multiline: false,", "quote: none,"][..]),
    ) {
        let text = format!("a,b,c\n{}", pieces.concat());
        let [fast, slow] = ["", "comment: '%'"].map(|comment| {
            let options = format!("skip: 0, delimiter: ',', line_field: line, {options} {comment}");
            Runtime::new().unwrap().block_on(sorted(&text, &options))
        });
        prop_assert_eq!(fast, slow);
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
        dialect in Dialect::any(),
    ) {
        let numbered = pattern.into_iter().cycle().zip(0..40_000);
        let records: Vec<Record> = numbered.map(|((a, b), n)| (a, format!("{n}\n\"{n}\","), b)).collect();
        let text = dialect.write(&records);
        let ours = Runtime::new().unwrap().block_on(dialect.our_records(&text));
        prop_assert!(ours == dialect.their_records(&text));
    }
}

/// The padding moves the end of the first read, and the ends of the scanner's blocks, over every
/// byte of some awkward records.
#[tokio::test]
async fn a_chunk_may_end_at_any_byte() {
    let dialects = [
        PLAIN,
        Dialect { line_end: Terminator::CRLF, style: QuoteStyle::Always, ..PLAIN },
        Dialect { line_end: Terminator::Any(b'\r'), ..PLAIN },
        Dialect { line_end: Terminator::CRLF, escape: Some(b'\\'), ..PLAIN },
    ];
    let awkward = [["\"", "é\r\n\"", ""], ["", ",\n", "x"], ["\"\"", "", "\n"]];
    for dialect in dialects {
        let mut records = vec![[""; 3]; 2];
        records.extend(awkward);
        let mut records = Vec::from_iter(records.iter().map(|it| it.map(String::from).into()));
        let len = dialect.write(&records).len();
        for padding in FIRST_READ - len - 4..FIRST_READ {
            records[1] = ("x".repeat(padding), String::new(), String::new());
            assert!(dialect.our_records(&dialect.write(&records)).await == records, "{padding}");
        }
    }
}

/// As above, for what the `csv` crate cannot read.
#[tokio::test]
async fn a_chunk_may_end_at_any_byte_of_a_long_symbol() {
    let rows = "«a««→→«→→b\\\nc\r\n//«\r\\→→→«\n«\n";
    for padding in FIRST_READ - rows.len() - 20..FIRST_READ {
        let padding = "x".repeat(padding);
        let options =
            "delimiter: →→, quote: «, escape: \\, comment: //, fields: { a: string, b: string }";
        let read = copy(format!("a→→b\n1→→2\n{padding}→→\n{rows}"), options).await.unwrap();
        assert!(
            read == format!("a,b\n1,2\n{padding},\na«→→,\"b\nc\"\n→,\"\n\"\n"),
            "{}",
            padding.len()
        );
    }
}

#[tokio::test]
async fn a_record_may_be_larger_than_a_chunk() {
    let small = ("x".to_owned(), "y".to_owned(), "z".to_owned());
    let records = [small.clone(), ("a".into(), "line,\"\n".repeat(150_000), "c".into()), small];
    assert!(PLAIN.our_records(&PLAIN.write(&records)).await == records);
}

#[tokio::test]
async fn every_type_survives_a_round_trip() {
    let fields = "fields: { s: string, i: integer, n: number, d: 'decimal(38, 2)', b: boolean, \
                  day: date, at: timestamp, raw: binary }";
    let text = r#"s,i,n,d,b,day,at,raw
"a ""b"", c",-9223372036854775808,0.1,123456789012345678901234567890123456.78,true,0001-01-01,2026-01-02 03:04:05.000006,00ff
"",9223372036854775807,-2.5,-0.01,false,9999-12-31,1969-12-31 23:59:59,7f
,"",,,,,,
"#;
    assert_eq!(copy(text, fields).await.unwrap(), text);
}

#[tokio::test]
async fn a_lone_column_keeps_its_nulls_and_empty_strings() {
    let text = "name\na\n\n\"\"\nb\n";
    assert_eq!(copy(text, "").await.unwrap(), text);
}
