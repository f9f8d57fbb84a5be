//! What the tests of JSON and XML share, and the steps that take apart a field.

use futures::TryStreamExt;
use samovar::arrow::array::{ArrayRef, RecordBatch};
use samovar::arrow::datatypes::DataType;
use samovar::step::StepConfig;
use samovar::steps::{Generate, from_batches};
use samovar::{CheckpointMode, Result, Row, Transformation, Type};

use super::{Folder, assert_says};
use crate::recovery::support::{Tripwire, crash, in_memory, on_demand};

pub const ROWS_ACROSS_A_CRASH: u64 = 2000;

impl Folder {
    /// The JSON lines that some steps give, without their quotes.
    pub(super) async fn rows(&self, steps: &str) -> Result<String> {
        self.load(&format!("steps: [{steps} {{write_json: '${{here}}/out.jsonl'}}]"))?
            .run()
            .await?;
        let lines = self.read("out.jsonl").replace("\\\"", "'").replace('"', "");
        Ok(Vec::from_iter(lines.lines()).join(" "))
    }
}

/// [`Folder::rows`] for a reader named `in` and then some steps.
pub async fn read(
    kind: &str,
    content: impl AsRef<[u8]>,
    options: &str,
    steps: &str,
) -> Result<String> {
    let reader = format!("{{name: in, read_{kind}: {{path: '${{here}}/in.{kind}', {options}}}}},");
    Folder::new().with(&format!("in.{kind}"), content).rows(&(reader + steps)).await
}

pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

pub async fn written_across_a_crash<W: StepConfig>(writer: fn(String) -> W, name: &str) -> String {
    let (folder, storage, wire) = (Folder::new(), in_memory(), Tripwire::after(500));
    let checkpoints = || on_demand(&storage, CheckpointMode::Aligned);
    let job = |wire| {
        Transformation::new("write")
            .batch_size(10)
            .step("numbers", Generate::new(ROWS_ACROSS_A_CRASH))
            .step("wire", wire)
            .step("file", writer(folder.path(name).display().to_string()))
    };
    crash(job(wire.clone()), &wire, checkpoints()).await;
    job(Tripwire::none()).checkpoints(checkpoints()).run().await.unwrap();
    folder.read(name)
}

/// Writes the columns as `c0`, `c1` and so on, and reads them with their types declared.
pub fn assert_round_trip<W: StepConfig, R: StepConfig>(
    mut columns: Vec<ArrayRef>,
    writer: impl Fn(String) -> W,
    reader: impl Fn(String, Vec<(String, Type)>) -> R,
) {
    // Empty text is null in any type but string, and empty bytes are empty text.
    columns.retain(|it| !matches!(it.data_type(), DataType::Null | DataType::BinaryView));
    let named = columns.into_iter().enumerate().map(|(it, cells)| (format!("c{it}"), cells, true));
    let Ok(batch) = RecordBatch::try_from_iter_with_nullable(named) else { return };
    let fields = batch.schema_ref().fields().iter();
    let fields = fields.map(|it| (it.name().clone(), Type::of(it.data_type()).unwrap())).collect();
    let expected = Vec::from_iter(Row::all(&batch).map(|row| row.to_string()));

    let folder = Folder::new();
    let path = folder.path("out.json").display().to_string();
    let rows = from_batches(
        batch.schema(),
        futures::stream::iter([Ok::<_, samovar::Error>(batch.clone())]),
    );
    let names = (0..batch.num_columns()).map(|it| format!("c{it}"));
    let write = Transformation::new("write").step("rows", rows).step("file", writer(path.clone()));
    let read = Transformation::new("read")
        .step("file", reader(path, fields))
        .step("order", samovar::steps::Select::keep(names));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(write.run()).unwrap();
    let batches =
        runtime.block_on(async { read.batches().await?.1.try_collect::<Vec<_>>().await }).unwrap();
    assert_eq!(
        Vec::from_iter(batches.iter().flat_map(Row::all).map(|it| it.to_string())),
        expected
    );
}

/// [`Folder::rows`] for a step named `in` that is given each text as `t`, with its number `n`.
async fn parse(texts: &[Option<&str>], step: &str, steps: &str) -> Result<String> {
    let lines =
        texts.iter().zip(1..).map(|(t, n)| format!("{}\n", serde_json::json!({"n": n, "t": t})));
    let folder = Folder::new().with("in.jsonl", lines.collect::<String>());
    let reader = "{read_json: '${here}/in.jsonl'}";
    folder
        .rows(&format!("{reader}, {{name: in, {step}}}, {steps} {{select: {{drop: [t]}}}},"))
        .await
}

#[tokio::test]
async fn json_in_a_field_gives_one_row_each() {
    let texts = [Some("{\n\"ID\": 1,\n\"a\": {\"b\": 1.50}}"), None, Some(" "), Some("{\"x\":[]}")];
    let step = "parse_json: {field: t, fields: {id: integer}, paths: {b: $.a.b}}";
    assert_eq!(
        parse(&texts, step, "").await.unwrap(),
        "{n:1,id:1,b:1.50} {n:2,id:null,b:null} {n:3,id:null,b:null} {n:4,id:null,b:null}"
    );
    assert_eq!(parse(&texts, step, "{select: [t, n]},").await.unwrap(), "{n:1} {n:2} {n:3} {n:4}");
}

#[tokio::test]
async fn a_row_with_one_bad_record_is_rejected_whole() {
    let texts = [
        Some(r#"{"items": [{"q": 1}, {"q": 2}]}"#),
        Some(r#"{"items": [{"q": 3}, {"q": "x"}]}"#),
        Some(r#"{"items": []}"#),
        Some(r#"{"items": [{"q": 4}"#),
        None,
        Some(r#"{"error": "busy"}"#),
        Some(r#"{"items": [{"q": 5}]}"#),
    ];
    let step = "parse_json: {field: t, records: '$.items[*]', fields: {q: integer}}";
    let good = "{name: bad, from: in.errors, filter: 'false'}, {from: in, filter: 'true'},";
    assert_eq!(parse(&texts, step, good).await.unwrap(), "{n:1,q:1} {n:1,q:2} {n:7,q:5}");
    assert_eq!(
        parse(&texts, step, "{from: in.errors, select: [n, t, error_fields]},").await.unwrap(),
        "{n:2,error_fields:q} {n:4,error_fields:t} {n:6,error_fields:t}"
    );
    assert_says(parse(&texts, step, "").await.unwrap_err(), &["step `in`", "field `q`", "\"x\""]);
}

#[tokio::test]
async fn a_parser_needs_text_and_something_to_take_from_it() {
    let error = parse(&[Some("1")], "parse_json: {field: n, fields: {a: string}}", "").await;
    assert_says(error.unwrap_err(), &["`n` is an integer, not a string"]);
    let error = parse(&[Some("1")], "parse_json: {field: t}", "").await;
    assert_says(error.unwrap_err(), &["adds no field"]);
}

#[cfg(feature = "xml")]
#[tokio::test]
async fn xml_in_a_field_gives_a_row_for_each_record() {
    let texts =
        [Some("<?xml version='1.0'?><o id='7'><l>1</l><l>2</l></o>"), None, Some("<o>\n<l>3</o>")];
    let step =
        "parse_xml: {field: t, records: /o/l, paths: {o: ../@id, q: .}, fields: {q: integer}}";
    assert_eq!(parse(&texts[..2], step, "").await.unwrap(), "{n:1,o:7,q:1} {n:1,o:7,q:2}");
    assert_says(
        parse(&texts, step, "").await.unwrap_err(),
        &["line 2 of the text", "never closed"],
    );
    let step = "parse_xml: {field: t, fields: {id: integer}, paths: {lines: count(l)}}";
    assert_eq!(
        parse(&texts[..2], step, "").await.unwrap(),
        "{n:1,id:7,lines:2} {n:2,id:null,lines:null}"
    );
}
