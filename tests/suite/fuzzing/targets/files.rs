//! CSV and JSON. The first byte chooses what is checked, and the second the options.

use std::sync::{Arc, Mutex};

use futures::TryStreamExt;
use samovar::arrow::array::{AsArray, RecordBatch};
use samovar::arrow::compute::cast;
use samovar::arrow::datatypes::DataType;
use samovar::steps::{Select, for_each};
use samovar::{Result, Transformation};
use serde_json::{Map, Value};

use super::{attempt, ours, pick, temporary};

/// The first read of a file is this long.
const FIRST_READ: usize = 16 << 10;
const STRINGS: &str = "fields: { a: string, b: string, c: string }";

const CSV_OPTIONS: &[&str] = &[
    "",
    "header: false",
    "escape: \\, trim: true, nulls: [NULL_, '-']",
    "quote: «, delimiter: →→, comment: //, skip: 1",
    "encoding: utf-16le",
    "encoding: shift_jis, units: true, decimal: ',', date_order: day_first",
    "fields: { a: integer, b: number, c: 'decimal(10, 2)' }",
    "fields: { a: date, b: timestamp, c: boolean }",
    "lenient: true, fields: { a: string, b: integer, c: binary }, null_words: { b: n/a }",
    "lenient: true, bare_line_ends: true, escape: \\, fields: { a: string, b: string }",
    "lenient: true, fields: { a: string }, lines: { header: 1, footer: 1, page: 2, join: 2, \
     drop: [{ text: é, at: 1 }] }",
];

const JSON_OPTIONS: &[&str] = &[
    "",
    "records: '$.a[*]'",
    "records: '$.*.b[0]', paths: { c: $.c.d }",
    "records: $..b, paths: { v: $, last: '$.c[-1]' }",
    "fields: { a: integer, b: number, c: 'decimal(10, 2)' }",
    "fields: { a: date, b: timestamp, c: boolean }",
    "paths: { first: '$.a[0]', inner: $.b.c, any: '$.c.*' }",
];

#[derive(Debug, PartialEq)]
struct Read {
    rows: Vec<Vec<Option<String>>>,
    /// Why each of the others was rejected, from its line number on.
    rejected: Vec<String>,
}

/// `steps` is a list in YAML. In it `${file}` has the text, and the step `in` reads that.
fn read(steps: &str, text: &[u8], kept: Select) -> Result<Read> {
    let (_folder, path) = temporary("text", text);
    let rejected = Arc::new(Mutex::new(Vec::new()));
    let list = Arc::clone(&rejected);
    let place = format!("{}:", path.display());
    let note = move |why: String| list.lock().unwrap().push(why.replace(&place, ""));
    let yaml = format!("steps: [{steps}, {{ from: in.errors, select: [error_description] }}]");
    let batches: Vec<RecordBatch> = attempt(async {
        let reading = Transformation::parse(&yaml)?.set_var("file", path.display());
        let reading = reading.step("rejected", for_each(note)).step("kept", kept).from(["in"]);
        reading.batches().await?.1.try_collect().await
    })?;
    let mut rows = Vec::new();
    for batch in batches {
        let texts = batch.columns().iter().map(|it| match it.data_type() {
            DataType::BinaryView => it.clone(),
            _ => cast(it, &DataType::Utf8).unwrap(),
        });
        let texts = Vec::from_iter(texts);
        let columns = texts.iter().filter_map(|it| it.as_string_opt::<i32>());
        let mut columns = Vec::from_iter(columns.map(|it| it.iter()));
        rows.extend((0..batch.num_rows()).map(|_| {
            Vec::from_iter(columns.iter_mut().map(|it| it.next().flatten().map(String::from)))
        }));
    }
    let rejected = rejected.lock().unwrap().clone();
    Ok(Read { rows, rejected })
}

fn reader(step: &str, options: &str) -> String {
    format!("{{ name: in, {step}: {{ path: '${{file}}', {options} }} }}")
}

fn read_csv(text: &[u8], options: &str) -> Result<Read> {
    read(&reader("read_csv", options), text, Select::all())
}

pub fn csv(input: &[u8]) {
    let [check, choice, text @ ..] = input else { return };
    match check % 4 {
        0 => drop(read_csv(text, pick(CSV_OPTIONS, *choice))),
        1 => both_paths_agree(b"", text, *choice),
        2 => {
            let padding = format!("1,2,{}\n", "3".repeat(FIRST_READ - 11 - usize::from(*choice)));
            both_paths_agree(padding.as_bytes(), text, *choice);
        }
        _ => the_csv_crate_agrees(text, *choice),
    }
}

/// A comment sign that the text lacks changes nothing, but takes the reader off its fast path.
fn both_paths_agree(padding: &[u8], text: &[u8], choice: u8) {
    let text = [b"a,b,c\n", padding, text].concat();
    let options = pick(&["", "multiline: false,", "multiline: true,", "quote: none,"], choice);
    let [fast, slow] = ["", "comment: '%'"].map(|comment| {
        let options = format!("skip: 0, delimiter: ',', line_field: line, {options} {comment}");
        read_csv(&text, &options).ok()
    });
    assert!(fast == slow || text.contains(&b'%'), "{fast:?}\n{slow:?}");
}

/// What the `csv` crate makes of the text, it writes as a well-formed file for us to read.
fn the_csv_crate_agrees(text: &[u8], choice: u8) {
    use csv::{QuoteStyle, Terminator};

    let delimiter = pick(b",;\t|", choice);
    let ends = [Terminator::Any(b'\n'), Terminator::CRLF, Terminator::Any(b'\r')];
    let mut writer = csv::WriterBuilder::new()
        .delimiter(delimiter)
        .terminator(pick(&ends, choice >> 2))
        .quote_style(pick(&[QuoteStyle::Necessary, QuoteStyle::Always], choice >> 4))
        .from_writer(Vec::new());
    writer.write_record(["a", "b", "c"]).unwrap();
    let text = String::from_utf8_lossy(text);
    let mut builder = csv::ReaderBuilder::new();
    let mut expected = Vec::new();
    for record in builder.has_headers(false).flexible(true).from_reader(text.as_bytes()).records() {
        let record = record.unwrap();
        let record = [0, 1, 2].map(|at| record.get(at).unwrap_or_default().to_owned());
        writer.write_record(&record).unwrap();
        expected.push(record.to_vec());
    }
    let options = format!(
        "delimiter: {:?}, skip: 0, units: false, keep_totals: true, keep_blank_rows: true, \
         multiline: true, trim: false, {STRINGS}",
        char::from(delimiter).to_string()
    );
    let Read { rows, rejected } = read_csv(&writer.into_inner().unwrap(), &options).unwrap();
    let texts = |row: Vec<_>| Vec::from_iter(row.into_iter().map(Option::unwrap_or_default));
    assert_eq!(Vec::from_iter(rows.into_iter().map(texts)), expected, "{rejected:?}");
}

pub fn csv_seeds() -> Vec<Vec<u8>> {
    let bodies = [
        "1,2.5,\"1,234.50\"\r\n-7,1e3,\"x\"\"y\nz\"\n,,\n",
        "2026-01-31,2026-01-31 23:59:59.5,true\n03/04/2026,2026-01-31T01:02:03+02:00,N\n",
        "kg,[m/s],-\n1,2,3\n4,5,6\nTotal,7,9\n",
        "«a««→→«→→b\\\nc\r\n//«\r\\→→→é\n5\" disk, \"b\" ,\"c\n",
    ];
    let mut seeds = Vec::new();
    for (body, choice) in bodies.iter().cycle().zip(0..44) {
        seeds.push([&[0, choice], &b"a,b,c\n"[..], body.as_bytes()].concat());
        seeds.extend((choice < 12).then(|| [&[1 + choice % 3, choice], body.as_bytes()].concat()));
    }
    let titled = [&b"sep=;\nSales; January\n\nid;n\n1;2,5\n\x1a"[..], b"\xff\xfea\0\t\0b\0\n\0"];
    let files = ours("tests/kettle/data/text/*.csv").chain(ours("examples/warehouse/data/*.csv"));
    seeds.extend(files.chain(titled.map(Vec::from)).map(|text| [vec![0, 0], text].concat()));
    seeds
}

pub fn json(input: &[u8]) {
    let [check, choice, text @ ..] = input else { return };
    match check % 4 {
        0 => drop(read(&reader("read_json", pick(JSON_OPTIONS, *choice)), text, Select::all())),
        1 => lines_agree(text),
        2 => items_agree(text),
        _ => search(&String::from_utf8_lossy(text), *choice),
    }
}

/// Whether `serde_json` refuses what RFC 8259 allows.
fn is_too_strict(why: &serde_json::Error) -> bool {
    let why = why.to_string();
    ["out of range", "surrogate", "end of hex escape"].iter().any(|it| why.contains(it))
}

/// Whether we refuse valid JSON for a reason that the manual gives.
fn is_documented(why: &str) -> bool {
    ["twice", "more than once", "deep"].iter().any(|it| why.contains(it))
}

#[track_caller]
fn assert_stands_for(text: Option<&str>, value: &Value) {
    match value {
        Value::Null => assert_eq!(text, None),
        Value::String(string) => assert_eq!(text, Some(&**string)),
        other => assert_eq!(&serde_json::from_str::<Value>(text.unwrap()).unwrap(), other),
    }
}

/// The lines that `serde_json` accepts are read, with the same values, and no others are.
fn lines_agree(text: &[u8]) {
    let text = [b"{\"a\":0,\"b\":0,\"c\":0}\n", text].concat();
    let steps = reader("read_json", &format!("line_field: line, {STRINGS}"));
    let read = read(&steps, &text, Select::keep(["line", "a", "b", "c"]));
    // A lone `\r` changes the numbers of lines, and a last Ctrl-Z is dropped.
    let is_odd = text.contains(&b'\r') || text.ends_with(b"\x1a");
    let (Ok(Read { rows, rejected }), false) = (read, is_odd) else { return };
    for (line, number) in text.split(|it| *it == b'\n').zip(1..) {
        let row = rows.iter().find(|row| row[0] == Some(format!("{number}")));
        match (serde_json::from_slice::<Map<String, Value>>(line), row) {
            (Ok(object), Some(row)) => {
                // Such a key may be taken for a field, in another spelling.
                let is_alike = |key: &String| {
                    key.len() > 1 && key.chars().filter(|it| it.is_alphanumeric()).count() == 1
                        || ["A", "B", "C"].contains(&&**key)
                };
                for (text, key) in row[1..].iter().zip(["a", "b", "c"]) {
                    if !object.keys().any(is_alike) {
                        assert_stands_for(text.as_deref(), object.get(key).unwrap_or(&Value::Null));
                    }
                }
            }
            (Ok(_), None) => {
                let why = rejected.iter().find(|it| it.starts_with(&format!("{number}:")));
                let is_excused = |it: &String| is_documented(it) || line.contains(&b'\\');
                assert!(why.is_some_and(is_excused), "line {number} is lost: {why:?}");
            }
            (Err(why), Some(_)) => assert!(is_too_strict(&why), "line {number} is read: {why}"),
            (Err(_), None) => {}
        }
    }
}

/// The items of an array are those that `serde_json` finds.
fn items_agree(text: &[u8]) {
    let text = [b"[", text, b"]"].concat();
    let read = read(&reader("read_json", "paths: { v: $ }, fields: { v: string }"), &text, {
        Select::keep(["v"])
    });
    let Ok(items) = serde_json::from_slice::<Vec<Value>>(&text) else { return };
    match read {
        Ok(Read { rows, rejected }) if rejected.is_empty() => {
            assert_eq!(rows.len(), items.len());
            rows.iter().zip(&items).for_each(|(row, it)| assert_stands_for(row[0].as_deref(), it));
        }
        Ok(Read { rejected, .. }) => assert!(is_documented(&rejected[0]), "{rejected:?}"),
        Err(why) => assert!(is_documented(why.message()), "{why}"),
    }
}

/// The first line is a path, and the rest a document.
fn search(text: &str, choice: u8) {
    let Some((path, document)) = text.split_once('\n') else { return };
    let path = Value::from(path);
    let query = |options| {
        format!(
            "{{ rows: [{{ file: '${{file}}' }}] }},
             {{ name: in, query_json: {{ path_field: file, paths: {{ v: {path} }}, {options} }} }}"
        )
    };
    let steps = match choice % 4 {
        0 => reader("read_json", &format!("records: {path}")),
        1 => reader("read_json", &format!("paths: {{ v: {path} }}")),
        2 => query(""),
        _ => query("java_style: true, missing_as_null: true"),
    };
    _ = read(&steps, document.as_bytes(), Select::all());
}

pub fn json_seeds() -> Vec<Vec<u8>> {
    let records = [
        r#"{"a":1,"b":-2.5e3,"c":"12.50"}"#,
        r#"{"a":12345678901234567890,"b":null,"c":"é\n\u00e9\ud83d\ude00\""}"#,
        r#"{"a":"2026-01-31","b":"2026-01-31T23:59:59.500","c":true}"#,
        r#"{ "a": [{"b": [{"c": {"d": 1}}]}, 2], "b": {"c": []}, "unread": false }"#,
    ];
    let paths = [
        "$.a[*].b[0]",
        "$['b'].*",
        "$..c",
        "a[-1:]",
        "$.a[?(@.b.length() > 0 && !(@.c =~ /x/i) || @ in [2, 'y'])]",
    ];
    let mut seeds = Vec::new();
    let mut add = |check, choice, text: &[u8]| seeds.push([&[check, choice], text].concat());
    (0..7).for_each(|choice| add(0, choice, records.join("\n").as_bytes()));
    ours("tests/kettle/data/*.json").for_each(|text| add(0, 0, &text));
    for (record, choice) in records.iter().zip(0..) {
        add(1, 0, [*record; 3].join("\n").as_bytes());
        add(2, 0, format!("{record},\n{record}, 1, \"x\"").as_bytes());
        paths.iter().for_each(|it| add(3, choice, format!("{it}\n{}", records[3]).as_bytes()));
    }
    seeds
}
