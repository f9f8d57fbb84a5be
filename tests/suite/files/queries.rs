//! The steps that search whole documents.

use proptest::prelude::*;

use super::{Folder, assert_says, seeded};

/// What a step gives for a file, as [`Folder::rows`] shows it.
async fn query(kind: &str, content: impl AsRef<[u8]>, options: &str) -> samovar::Result<String> {
    let steps = format!(
        "{{rows: [{{file: '${{here}}/in'}}]}}, {{{kind}: {{path_field: file, {options}}}}}, {{select: {{drop: [file]}}}},"
    );
    Folder::new().with("in", content).rows(&steps).await
}

const BOOKS: &str = r#"{"max": 5, "books": [{"t": "a", "n": 1.50}, {"t": "b", "n": 7, "tags": ["x"]}, {"n": null}]}"#;

#[tokio::test]
async fn json_paths_choose_as_in_java() {
    for (path, rows) in [
        ("books[*].t", "{v:a} {v:b}"),
        ("$..n", "{v:1.50} {v:7} {v:null}"),
        ("$.books[-2:].n", "{v:7} {v:null}"),
        ("$.books[1,0].t", "{v:b} {v:a}"),
        ("$.books[?(@.n < $.max)].t", "{v:a}"),
        ("$..[?(@.tags.length() == 1)].t", "{v:b}"),
        ("$.books[?(!@.tags && @.t nin ['c'])].n", "{v:1.50} {v:null}"),
        ("$.books[0]", "{v:{'t':'a','n':1.50}}"),
        ("$.nothing.here", "{v:null}"),
    ] {
        let options = format!("paths: {{v: \"{path}\"}}");
        assert_eq!(query("query_json", BOOKS, &options).await.unwrap(), rows, "{path}");
    }
}

#[tokio::test]
async fn json_matches_must_line_up() {
    let paths = "paths: {t: '$.books[*].t', n: '$.books[*].n'}";
    let error = query("query_json", BOOKS, paths).await.unwrap_err();
    assert_says(error, &["`$.books[*].t` has 2 matches", "`$.books[*].n` has 3"]);
    let options = format!("{paths}, missing_as_null: true, skip_null_rows: true, raw: [t]");
    assert_eq!(query("query_json", BOOKS, &options).await.unwrap(), "{t:'a',n:1.50} {t:'b',n:7}");
}

#[tokio::test]
async fn a_broken_document_is_blamed_by_its_line() {
    let deep = ["[".repeat(100_000), "<a>".repeat(100_000)];
    for (kind, options, text, line, says) in [
        ("query_json", "paths: {v: a}", "{\n\"a\": 1,\n}", 3, "not valid JSON"),
        ("query_json", "paths: {v: a}", &deep[0], 1, "nested more than 100"),
        ("query_xml", "paths: {v: a}", "<a>\n<b>\n</a>", 3, "not well-formed"),
        ("query_xml", "paths: {v: a}", "<a/>\n<b/>", 2, "outside the root"),
        ("query_xml", "paths: {v: a}", "<!DOCTYPE a [<!ENTITY e 'x'>]>\n<a>&e;</a>", 2, "entity"),
        ("query_xml", "paths: {v: a}", &deep[1], 1, "nested more than 100"),
        ("xml_events", "parts: {v: type}", "<a>\n<b/>", 2, "ends too early"),
        ("xml_events", "parts: {v: type}", &deep[1], 1, "nested more than 100"),
    ] {
        let error = query(kind, text, options).await.unwrap_err();
        assert_says(&error, &[says]);
        assert_eq!(error.location().map(|it| it.line), Some(line), "{error}");
    }
}

#[tokio::test]
async fn xpaths_reach_all_of_a_document() {
    let xml = "<r xmlns:p='u'><h>T</h><i n='1'><p:x>no</p:x><x>a b</x></i><i n='2'/><i n='4'/></r>";
    for (path, values) in [
        ("x", "a b,null"),
        ("../h", "T,T"),
        ("sum(//i/@n) div 2 - @n", "2.5,1.5"),
        ("following-sibling::i[1]/@n", "2,4"),
        ("name(preceding-sibling::*[1])", "h,i"),
        ("count(ancestor-or-self::*)", "2,2"),
        ("(//@n | //h)[last()]", "4,4"),
        ("translate(substring-after(x, 'a'), ' b', '_')", "_,"),
        ("@n mod 2 = 1 and string-length(x) > -1", "true,false"),
    ] {
        let options = format!("records: '//i[@n < 3]', paths: {{v: \"{path}\"}}");
        let rows = Vec::from_iter(values.split(',').map(|it| format!("{{v:{it}}}"))).join(" ");
        assert_eq!(query("query_xml", xml, &options).await.unwrap(), rows, "{path}");
    }
}

#[tokio::test]
async fn events_have_whole_texts_and_their_places() {
    let options = "parts: {v: value, line: line, column: column}";
    let rows =
        query("xml_events", "<é>a&amp;<![CDATA[<b>]]>\n<c k='v'/></é>", options).await.unwrap();
    assert_says(rows, &["{v:a&<b>\\n,line:1,column:4}", "{v:v,line:2,column:1}"]);
}

#[tokio::test]
async fn a_limit_stops_a_long_document() {
    let folder = Folder::new().with("in", format!("<a>{}", "<b/>".repeat(2_000_000)));
    let steps =
        "{rows: [{file: '${here}/in'}]}, {xml_events: {path_field: file, parts: {n: number}}},
        {select: [n]}, {limit: 2},";
    assert_eq!(folder.rows(steps).await.unwrap(), "{n:1} {n:2}");
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn slices_are_those_of_a_list(len in 0..6_i64, from in -7..7_i64, to in -7..7_i64) {
        let place = |index: i64| if index < 0 { (len + index).max(0) } else { index.min(len) };
        let items = Vec::from_iter((place(from)..place(to)).map(|it| format!("{{v:{it}}}")));
        let (text, options) = (format!("{:?}", Vec::from_iter(0..len)), format!("paths: {{v: '$[{from}:{to}]'}}"));
        let rows = tokio::runtime::Runtime::new().unwrap().block_on(query("query_json", text, &options));
        prop_assert_eq!(rows.unwrap(), if items.is_empty() { "{v:null}".into() } else { items.join(" ") });
    }
}

#[tokio::test]
async fn a_whole_document_counts_in_the_memory_limit() {
    let json = format!("[{}1]", "1,".repeat(100_000));
    let xml = format!("<a>{}</a>", "<b>1</b>".repeat(20_000));
    for (kind, content, path) in [("query_json", json, "$[0]"), ("query_xml", xml, "b")] {
        let folder = Folder::new().with("in", content);
        let steps = format!(
            "steps: [rows: [{{file: '${{here}}/in'}}], {kind}: {{path_field: file, paths: {{v: '{path}'}}}}]"
        );
        let within = |bytes| folder.load(&steps).unwrap().memory_limit(bytes);
        let error = within(1 << 20).run().await.unwrap_err();
        assert_says(error, &["in is too large to search within the memory limit of 1.0 MiB"]);
        assert_eq!(within(16 << 20).run().await.unwrap().counters(kind).written, 1);
    }
}
