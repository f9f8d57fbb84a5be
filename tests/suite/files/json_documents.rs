//! Arrays and other JSON that is not one object a line.

use std::fs;

use proptest::prelude::*;
use samovar::steps::ReadJson;
use samovar::{CheckpointMode, Result, Transformation};
use serde_json::{Value, json};

use super::documents::{self, utf16};
use super::{Folder, assert_says, seeded};
use crate::recovery::support::{Ledger, Tripwire, assert_resumes, crash, in_memory, on_demand};

async fn read(content: impl AsRef<[u8]>, options: &str, steps: &str) -> Result<String> {
    documents::read("json", content, options, steps).await
}

#[tokio::test]
async fn every_layout_gives_the_same_rows() {
    let items = [json!({"id": 1, "name": "Zoë ]}", "o": {"a": [1, "x y"]}}), json!({"id": 2})];
    let [one, two] = items.each_ref().map(Value::to_string);
    let pretty = format!("{:#}\n", json!(items));
    let forms = [
        format!("{one}\n{two}\n").into_bytes(),
        format!("{one}\r{two}\r").into(),
        format!("{one}{two}").into(),
        format!("{one} {two}\n").into(),
        format!("{one},\n{two},\n").into(),
        format!("[{one},{two}]").into(),
        format!("[{one},{two},\n]").into(),
        format!("\n\n[{one}]\n[]\n[{two}]\n").into(),
        format!("{:#}\n{:#}", items[0], items[1]).into(),
        format!("{:#}\n{:#}", items[0], items[1]).replace('\n', "\r").into(),
        format!("\u{feff}{pretty}").into(),
        pretty.replace('\n', "\r\n").into(),
        pretty.replace('\n', "\r").into(),
        pretty.replace('\n', "\n \t\n").into(),
        utf16(&pretty),
    ];
    for form in forms {
        let expected = "{id:1,name:Zoë ]},o:{'a':[1,'x y']}} {id:2,name:null,o:null}";
        let rows = read(&form, "", "").await;
        assert_eq!(rows.unwrap(), expected, "{:?}", String::from_utf8_lossy(&form));
    }
}

#[tokio::test]
async fn errors_and_rows_keep_their_true_lines() {
    let good = "  {\n    \"n\": 1,\n    \"s\": \"x\"\n  },\n".repeat(3000);
    let faults = [
        ("\"n\": true", "is not an integer"),
        ("\"n\": 1 2", "not valid JSON"),
        ("\"s\": 1", "twice"),
        ("\"n\": \"1", "not closed before its line ends"),
    ];
    for line_end in ["\n", "\r\n", "\r"] {
        for (member, cause) in faults {
            let text = format!("[\n{good}  {{\n    \"s\": \"x\",\n    {member}\n  }}\n]");
            let error = read(text.replace('\n', line_end), "fields: {n: integer}", "").await;
            assert_says(error.unwrap_err(), &["in.json:12004:", cause]);
        }
        let text = format!("[\n{good}]").replace('\n', line_end);
        let rows = read(text, "line_field: at", "{filter: at > 11990}, {select: [at]},").await;
        assert_eq!(rows.unwrap(), "{at:11994} {at:11998}");
    }
}

#[tokio::test]
async fn a_bad_record_takes_no_other_with_it() {
    let text = "[{\"n\":1},{\"n\":\n oops},7,null,{\"n\":\"x\"},{\"n\":2}]";
    let good = "{from: in.errors, filter: 'false'}, {from: in, select: [n]},";
    assert_eq!(read(text, "fields: {n: integer}", good).await.unwrap(), "{n:1} {n:2}");
    assert_eq!(
        read(text, "fields: {n: integer}", "{from: in.errors, select: [json_line]},")
            .await
            .unwrap(),
        "{json_line:{'n':\\n oops}} {json_line:7} {json_line:null} {json_line:{'n':'x'}}"
    );
}

#[tokio::test]
async fn a_broken_document_fails_even_with_an_error_hop() {
    let deep = format!("{{\"a\":{}", "[".repeat(200));
    let documents = [
        (
            "[{\"n\":1},\n{\"n\":2}",
            "",
            "in.json:2: step `in`: the text is not valid JSON: it ends too early",
        ),
        ("[{\"n\":1},\n{\"n\":2", "", "ends too early"),
        ("[{\"n\":1}\n{\"n\":2}]", "", "`,` or `]` is expected"),
        ("[{\"n\":1}}", "", "`,` or `]` is expected"),
        ("[{\"n\":1},,]", "", "a value is expected"),
        ("{\"a\": tru, \"b\": [{\"n\":1}]}", "records: $.b", "not valid JSON"),
        ("{a: 1}", "records: $.b", "a key in double quotes"),
        ("{\"B\": [{\"n\":1}]}", "records: '$.b[*]'", "there is nothing at `$.b[*]`"),
        (&deep, "records: $.b", "more than 100 levels"),
        ("[{\"n\":1}]", "follow: true", "cannot be followed"),
        ("{\"n\":1}\n", "follow: true, records: $", "only JSON lines can be followed"),
    ];
    for (text, options, cause) in documents {
        let error = read(text, options, "{from: in.errors, filter: 'true'},").await.unwrap_err();
        assert_says(error, &[cause]);
    }
}

#[tokio::test]
async fn only_a_record_is_limited_in_size() {
    let long = format!("\"{}\",", "x".repeat(1 << 20)).repeat(65);
    let text = format!("{{\"skipped\": [{long}0], \"items\": [{{\"n\": 1}}]}}");
    assert_eq!(read(&text, "records: $.items", "").await.unwrap(), "{n:1}");
    assert_says(read(&text, "", "").await.unwrap_err(), &["in.json:1", "64 MiB", "`records"]);
}

fn document(rows: std::ops::Range<usize>) -> String {
    let items = rows.map(|n| json!({"n": n, "text": "é".repeat(1000)}));
    json!({"before": [1], "items": Vec::from_iter(items), "after": {}}).to_string()
}

fn job(folder: &Folder, wire: Tripwire) -> Transformation {
    let source = ReadJson::new(folder.path("*.json").display().to_string()).records("$.items");
    Transformation::new("resume").step("in", source).step("wire", wire)
}

#[tokio::test(start_paused = true)]
async fn documents_resume_unless_they_have_changed() {
    let folder =
        Folder::new().with("a.json", utf16(&document(0..3))).with("b.json", document(3..1200));
    assert_resumes(100, |wire| job(&folder, wire)).await;

    let (ledger, wire, storage) = (Ledger::default(), Tripwire::after(100), in_memory());
    let checkpoints = || on_demand(&storage, CheckpointMode::Aligned);
    let job = |wire| job(&folder, wire).step("ledger", ledger.sink());
    crash(job(wire.clone()), &wire, checkpoints()).await;
    fs::write(folder.path("b.json"), document(4..1200)).unwrap();
    let error = job(Tripwire::none()).checkpoints(checkpoints()).run().await.unwrap_err();
    assert_says(error, &["b.json has been changed"]);
}

proptest! {
    #![proptest_config(seeded(12))]

    /// The documents are longer than the first chunk, and escapes fall on every offset of a block.
    #[test]
    fn records_are_found_whatever_their_strings_hold(
        texts in prop::collection::vec("[\\\\\"\\[\\]{},:x\n]{0,90}", 300),
        is_pretty: bool,
    ) {
        let items = Vec::from_iter(texts.iter().map(|it| json!({"s": it, "o": [{"k": it}]})));
        let document = json!({"other": items, texts[0].as_str(): texts[1], "items": items});
        let text = if is_pretty { format!("{document:#}") } else { document.to_string() };
        let folder = Folder::new().with("in.json", text);
        let source = ReadJson::new(folder.path("in.json").display().to_string());
        let read = Transformation::new("read")
            .step("in", source.records("$.items[*]").path("k", "$.o[0].k"))
            .step("both", samovar::steps::Select::keep(["s", "k"]));
        let rows = tokio::runtime::Runtime::new().unwrap().block_on(read.collect::<(String, String)>());
        prop_assert_eq!(rows.unwrap(), Vec::from_iter(texts.iter().map(|it| (it.clone(), it.clone()))));
    }
}
