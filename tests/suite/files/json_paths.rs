//! `records` and `paths` of `read_json`.

use samovar::Result;

use super::{assert_says, documents};

async fn read(content: &str, options: &str, steps: &str) -> Result<String> {
    documents::read("json", content, options, steps).await
}

#[tokio::test]
async fn records_are_chosen_by_any_path() {
    let text = r#"{"data": {"none": null, "a.b": [{"n": 0}], "pages": [
        {"items": [{"n": 1}, {"n": 2}]},
        {"items": [{"n": 3}], "by-id": {"x": {"n": 4}, "y": {"n": 5}}}]}}"#;
    let paths = [
        ("$.data.pages[*].items[*]", "123"),
        ("$.data.pages[*].items", "123"),
        ("$.data.pages[1].items", "3"),
        ("$.data.pages.[0].items[1]", "2"),
        ("$['data']['a.b'][*]", "0"),
        ("$.data.pages[1].by-id.*", "45"),
        ("$.data.none", ""),
        ("$..items[*]", "123"),
        ("$..[?@.n > 2]", "345"),
        ("$.data.pages[-1].items[0]", "3"),
    ];
    for (path, numbers) in paths {
        let rows = read(text, &format!("records: \"{path}\", fields: {{n: integer}}"), "").await;
        let expected = Vec::from_iter(numbers.chars().map(|n| format!("{{n:{n}}}")));
        assert_eq!(rows.unwrap(), expected.join(" "), "{path}");
    }
    let lines = "{\"l\":[{\"n\":1},{\"n\":2}]}\n{\"l\":[{\"n\":3}]}\n";
    assert_eq!(read(lines, "records: $.l", "").await.unwrap(), "{n:1} {n:2} {n:3}");
}

#[tokio::test]
async fn paths_add_typed_fields() {
    let text = r#"{"id":1,"a":{"city":"Oslo","since":"2026-01-31","zip":"0150"},"tags":["x","y"]}
{"id":2,"a":7,"tags":[]}"#;
    let options = "fields: {zip: integer},
        paths: {city: $.a.city, since: $.a.since, zip: $.a.zip, id: '$.tags[0]', last: '$.tags[-1]'}";
    let steps = "{compute: {since: since + 1}}, {select: {drop: [a, tags]}},";
    assert_eq!(
        read(text, options, steps).await.unwrap(),
        "{city:Oslo,since:2026-02-01,zip:150,id:x,last:y} {city:null,since:null,zip:null,id:null,last:null}"
    );
}

#[tokio::test]
async fn records_may_be_arrays_or_single_values() {
    let options = "paths: {a: '$[0]', b: '$[1]'}";
    assert_eq!(read("[[1,\"x\"],[2]]", options, "").await.unwrap(), "{a:1,b:x} {a:2,b:null}");
    assert_eq!(read("[3,null]", "paths: {n: $}", "").await.unwrap(), "{n:3} {n:null}");
    assert_says(read("[3,4]", "", "").await.unwrap_err(), &["not a JSON object", "`paths`"]);
}

#[tokio::test]
async fn no_number_loses_digits_in_a_query() {
    let digits = "12345678901234567890.1234567890";
    let text = format!(r#"{{"l": [{{"k": 1, "v": [{{"x": {digits}}}]}}, {{"k": 2}}]}}"#);
    let options = "records: '$.l[?@.k == 1]', paths: {x: $..x}, fields: {x: 'decimal(30, 10)'}";
    assert_eq!(read(&text, options, "{select: [x]},").await.unwrap(), format!("{{x:{digits}}}"));
}

#[tokio::test]
async fn a_path_gives_one_value_or_an_error() {
    let text = "{\"t\":[1]}\n{\"t\":[1,2],\"o\":{\"k\":1,\"k\":2}}\n";
    for path in ["$.t[*]", "$.t[0:2]", "$.o.k"] {
        let error = read(text, &format!("paths: {{x: '{path}'}}"), "").await.unwrap_err();
        assert_says(error, &["in.json:2", "field `x`", "more than once"]);
    }
    let deep = format!("$[?{}@.a{}]", "(".repeat(50), ")".repeat(50));
    for path in ["t", "$.t[", "$.t.length()", &deep] {
        let error = read(text, &format!("paths: {{x: '{path}'}}"), "").await.unwrap_err();
        assert_says(error, &["is not a JSONPath"]);
    }
}
