//! What `write_xml` writes, and what it refuses.

use proptest::prelude::*;
use samovar::steps::{ReadXml, WriteXml};

use super::documents::{ROWS_ACROSS_A_CRASH, assert_round_trip, written_across_a_crash};
use super::json_output::column;
use super::{Folder, assert_says, mistake, seeded};

const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_file_reads_back_as_it_was(
        columns in prop::collection::vec(column("[\t\n\r -\\x7fé😀\u{fffd}]{0,40}|[ <&\\]>]*"), 1..6),
        has_attribute: bool,
    ) {
        let writer = |path| WriteXml::new(path).attributes(has_attribute.then_some("c0"));
        assert_round_trip(columns, writer, |path, fields| {
            let source = ReadXml::new(path);
            fields.into_iter().fold(source, |source, (name, kind)| source.field(name, kind))
        });
    }
}

#[tokio::test]
async fn null_is_left_out_and_text_stays_text() {
    let folder = Folder::new().with("in.json", r#"[{"a":"\"\n","b":"<b>&"},{"a":"","b":""},{}]"#);
    let yaml = "steps: [read_json: '${here}/in.json',
        write_xml: {path: '${here}/out.xml', root: r, row: o, attributes: [a]}]";
    folder.load(yaml).unwrap().run().await.unwrap();
    let expected = "<r>\n  <o a=\"&quot;&#10;\"><b>&lt;b&gt;&amp;</b></o>\n  <o a=\"\"><b></b></o>\n  <o></o>\n</r>\n";
    assert_eq!(folder.read("out.xml"), DECLARATION.to_owned() + expected);
    folder.load("steps: [generate: 0, write_xml: '${here}/out.xml']").unwrap().run().await.unwrap();
    assert_eq!(folder.read("out.xml"), DECLARATION.to_owned() + "<rows>\n</rows>\n");
}

#[tokio::test]
async fn what_xml_cannot_hold_is_refused() {
    for name in ["unit price", "1st", "a:b", "a>", "xmlns"] {
        let yaml = format!("steps: [generate: {{rows: 1, field: '{name}'}}, write_xml: out.xml]");
        assert_says(mistake(&yaml).await, &[name, "cannot be a name in XML"]);
    }
    let folder = Folder::new().with("in.json", r#"[{"s":"\u0001"},{"s":"ok"},{"s":"\uffff"}]"#);
    let steps = "{read_json: '${here}/in.json'}, {name: xml, write_xml: '${here}/out.xml'},";
    assert_says(folder.rows(steps).await.unwrap_err(), &["field `s`", "U+0001"]);
    let rejected =
        folder.rows(&format!("{steps} {{from: xml.errors, select: [error_codes]}},")).await;
    assert_eq!(rejected.unwrap(), "{error_codes:encoding} {error_codes:encoding}");
    assert!(folder.read("out.xml").ends_with("<rows>\n  <row><s>ok</s></row>\n</rows>\n"));
}

#[tokio::test(start_paused = true)]
async fn a_file_goes_on_after_a_crash() {
    let rows =
        String::from_iter((1..=ROWS_ACROSS_A_CRASH).map(|n| format!("  <row><n>{n}</n></row>\n")));
    let text = written_across_a_crash(WriteXml::new, "out.xml").await;
    assert!(text == format!("{DECLARATION}<rows>\n{rows}</rows>\n"));
}
