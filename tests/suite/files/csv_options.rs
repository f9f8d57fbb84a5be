//! Dialects and encodings that have to be named.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use samovar::Result;
use tokio::runtime::Runtime;

use super::{Folder, assert_says, copy, mistake, seeded};

/// What `write_csv` makes of a file with these options.
async fn write(content: &str, options: &str) -> Result<Vec<u8>> {
    let folder = Folder::new().with("in.csv", content);
    let yaml = format!(
        "steps: [read_csv: '${{here}}/in.csv', write_csv: {{ path: '${{here}}/out', {options} }}]"
    );
    folder.load(&yaml)?.run().await?;
    Ok(std::fs::read(folder.path("out")).unwrap())
}

#[tokio::test]
async fn any_dialect_is_read() {
    let clean = "a,b\n\"x,\"\"y\",\nC:\\d,2\n";
    let forms = [
        ("a||b\nx,\"y||\nC:\\d||2\n", "delimiter: '||'"),
        ("a§b\n«x,\"y«§\nC:\\d§2\n", "delimiter: §, quote: «"),
        ("a,b\n\"x,\\\"y\",\nC:\\d,2\n", "escape: \\"),
        ("a,b\nx\\,\"y,\\N\nC:\\\\d,2\n", "escape: \\, quote: none, nulls: ['\\N']"),
        ("// \"one\na;b\n//two\nx,\"y;NULL\nC:\\d;2\n//", "comment: //, nulls: ['NULL']"),
        ("a ,b\n \"x,\"\"y\" , \n\tC:\\d , 2\n", "trim: true"),
        ("a,b,c\n1,2,3\n\na\tb\nx,\"y\t\nC:\\d\t2\n", "skip: 2"),
    ];
    for (form, options) in forms {
        assert_eq!(copy(form, options).await.unwrap(), clean, "{options}");
    }
    assert_eq!(copy("a,b\n\"x,y\"\n", "quote: none").await.unwrap(), "a,b\n\"\"\"x\",\"y\"\"\"\n");
    assert_eq!(copy("a,b\n\"-\",-\n-,x\n", "nulls: ['-']").await.unwrap(), "a,b\n-,\n,x\n");
}

#[tokio::test]
async fn any_dialect_is_written() {
    let forms: [(&str, &[u8]); 8] = [
        ("quote_all: true", b"\"a\",\"b\"\n\"x,\"\"\",\"1\"\n\"\xc3\xa9\",\n"),
        ("escape: \\", b"a,b\n\"x,\\\"\",1\n\xc3\xa9,\n"),
        ("quote: none, escape: \\, null_text: '\\N'", b"a,b\nx\\,\",1\n\xc3\xa9,\\N\n"),
        ("quote: \"'\", crlf: true", b"a,b\r\n'x,\"',1\r\n\xc3\xa9,\r\n"),
        ("delimiter: '<>', quote: none", b"a<>b\nx,\"<>1\n\xc3\xa9<>\n"),
        ("delimiter: '1'", b"a1b\n\"x,\"\"\"1\"1\"\n\xc3\xa91\n"),
        ("encoding: latin1", b"a,b\n\"x,\"\"\",1\n\xe9,\n"),
        ("bom: true", b"\xef\xbb\xbfa,b\n\"x,\"\"\",1\n\xc3\xa9,\n"),
    ];
    for (options, expected) in forms {
        let written = write("a,b\n\"x,\"\"\",1\né,\n", options).await.unwrap();
        assert_eq!(written.escape_ascii().to_string(), expected.escape_ascii().to_string());
    }
    assert_eq!(write("a\né\n", "encoding: utf-16be").await.unwrap(), b"\xfe\xff\0a\0\n\0\xe9\0\n");
}

#[tokio::test]
async fn what_cannot_be_written_is_an_error() {
    let cases: [(&str, &str, &[&str]); 5] = [
        ("a,b\nx,漢\n", "encoding: windows-1252", &["field `b`", "has no '漢'"]),
        ("a,b\nx,€\n", "encoding: iso-8859-1", &["has no '€'"]),
        ("a,é\n", "encoding: ascii", &["header", "has no 'é'"]),
        ("a,b\n\"x,y\",z\n", "quote: none", &["field `a`", "\"x,y\"", "set `quote` or `escape`"]),
        ("a,b\nx,NULL\n", "quote: none, null_text: 'NULL'", &["field `b`", "misread"]),
    ];
    for (content, options, parts) in cases {
        assert_says(write(content, options).await.unwrap_err(), parts);
    }
}

#[tokio::test]
async fn symbols_that_clash_are_refused() {
    let cases = [
        ("read_csv: { path: a, quote: ';' }", "must differ"),
        ("read_csv: { path: a, delimiter: '\\|', escape: \\ }", "must differ"),
        ("read_csv: { path: a, delimiter: '' }", "1 to 32 bytes"),
        ("read_csv: { path: a, quote: ab }", "one mark"),
        ("write_csv: { path: a, delimiter: '\"' }", "must differ"),
        ("write_csv: { path: a, quote: none, quote_all: true }", "needs a `quote`"),
        ("write_csv: { path: a, null_text: 'a,b' }", "cannot hold"),
        ("write_csv: { path: a, encoding: gbk, bom: true }", "no byte-order mark"),
    ];
    for (step, cause) in cases {
        assert_says(mistake(&format!("steps: [generate: 1, {step}]")).await, &[cause]);
    }
}

type Row = (Option<String>, Option<i64>, Option<String>);

/// Options for both steps, for the writer, and for the reader.
const DIALECTS: [(&str, &str, &str); 8] = [
    ("", "", ""),
    ("", "delimiter: ';', crlf: true, encoding: utf-16le", ""),
    ("", "delimiter: tab, quote_all: true, bom: true", ""),
    ("delimiter: '||',", "", ""),
    ("delimiter: →, quote: «, encoding: gb18030,", "", ""),
    ("delimiter: ' ', quote: \"'\", escape: \\,", "", ""),
    ("escape: \\,", "null_text: 'N'", "nulls: ['N']"),
    ("quote: none, escape: \\,", "null_text: '\\N'", "nulls: ['\\N']"),
];

async fn round_trip(
    rows: &[Row],
    (both, writing, reading): (&str, &str, &str),
) -> Result<Vec<Row>> {
    let lines =
        rows.iter().map(|(a, n, b)| format!("{}\n", serde_json::json!({ "a": a, "n": n, "b": b })));
    let folder = Folder::new().with("in.jsonl", String::from_iter(lines));
    let fields = "fields: { a: string, n: integer, b: string }";
    let write = format!(
        "steps:
          - read_json: {{ path: '${{here}}/in.jsonl', {fields} }}
          - write_csv: {{ path: '${{here}}/out', {both} {writing} }}"
    );
    folder.load(&write)?.run().await?;
    let read =
        format!("steps: [read_csv: {{ path: '${{here}}/out', {fields}, {both} {reading} }}]");
    folder.load(&read)?.collect().await
}

proptest! {
    #![proptest_config(seeded(160))]

    #[test]
    fn rows_survive_a_round_trip(
        a in vec(option::of("[N →«,;|\t\"'\\\\\r\n]{0,5}"), 1..12),
        n in vec(any::<Option<i64>>(), 12),
        b in vec(option::of("[ é|\r]{0,2}"), 12),
        dialect in select(&DIALECTS[..]),
    ) {
        // Without quotes, an empty string is read as null.
        let is_bare = dialect.0.contains("none");
        let text = |it: Option<String>| it.filter(|it| !(is_bare && it.is_empty()));
        let rows: Vec<Row> = a.into_iter().zip(n).zip(b).map(|((a, n), b)| (text(a), n, text(b))).collect();
        let read = Runtime::new().unwrap().block_on(round_trip(&rows, dialect));
        prop_assert_eq!(read.unwrap(), rows);
    }
}

/// What is read back of rows of these fields, which are strings.
async fn strings_again(rows: &str, fields: &str, dialect: (&str, &str, &str)) -> String {
    let ((both, writing, reading), folder) = (dialect, Folder::new().with("in.jsonl", rows));
    let jobs = [
        format!(
            "read_json: {{ path: '${{here}}/in.jsonl', fields: {{ {fields} }} }}, \
             write_csv: {{ path: '${{here}}/out', {both} {writing} }}"
        ),
        format!(
            "read_csv: {{ path: '${{here}}/out', {both} {reading} }}, write_json: '${{here}}/again'"
        ),
    ];
    for steps in jobs {
        folder.load(&format!("steps: [{steps}]")).unwrap().run().await.unwrap();
    }
    folder.read("again")
}

#[tokio::test]
async fn a_row_whose_only_field_is_a_null_string_is_read_again() {
    let (null, text) = ("{\"a\":null}\n", "{\"a\":\"x\"}\n");
    for dialect in DIALECTS {
        for rows in [null.to_owned(), [null, text, null, null].concat(), null.repeat(100) + text] {
            assert_eq!(strings_again(&rows, "a: string", dialect).await, rows, "{dialect:?}");
        }
    }
}

#[tokio::test]
async fn null_text_keeps_a_row_of_null_strings_apart_from_empty_ones() {
    let rows = "{\"a\":\"x\",\"b\":\"y\"}\n{\"a\":null,\"b\":null}\n{\"a\":\"\",\"b\":null}\n";
    let dialect = ("", "null_text: NA", "nulls: [NA]");
    assert_eq!(strings_again(rows, "a: string, b: string", dialect).await, rows);
}

#[tokio::test]
async fn a_row_of_null_strings_is_marked_unless_null_text_says_how_to_write_it() {
    let folder = Folder::new();
    let job = |options: &str| {
        let step = format!("write_csv: {{ path: '${{here}}/out', {options} }}");
        folder.load(&format!("steps: [rows: [{{ a: x, b: z }}, {{ a: null }}], {step}]")).unwrap()
    };
    job("").run().await.unwrap();
    assert_eq!(folder.read("out"), "a,b\nx,z\n\"\",\n");
    job("null_text: ''").run().await.unwrap();
    assert_eq!(folder.read("out"), "a,b\nx,z\n,\n");
}
