//! What `read_json` makes of good lines and of bad ones.

use samovar::Result;

use super::{Folder, assert_says};

/// What `write_csv` writes after `read_json` with these options and then these steps.
async fn through(content: impl AsRef<[u8]>, options: &str, steps: &str) -> Result<String> {
    let folder = Folder::new().with("in.jsonl", content);
    let yaml = format!(
        "steps: [{{name: in, read_json: {{path: '${{here}}/in.jsonl', {options}}}}}, {steps}
           {{write_csv: '${{here}}/out.csv'}}]"
    );
    folder.load(&yaml)?.run().await?;
    Ok(folder.read("out.csv"))
}

/// Enough of a line to fill the sample, and then another.
fn after_the_sample(last: &str) -> String {
    format!("{}{last}\n", format!("{{\"n\":1,\"s\":\"{}\"}}\n", "x".repeat(1010)).repeat(1500))
}

#[tokio::test]
async fn a_return_in_a_last_line_without_an_end_starts_no_line() {
    assert_eq!(through("{\"n\":1}\n{\"n\":\r\r2}", "", "").await.unwrap(), "n\n1\n2\n");
    let error = through("{\"n\":1}\n{\"n\r\r\":2", "", "").await.unwrap_err();
    assert_says(error, &["in.jsonl:2", "not valid JSON"]);
}

#[tokio::test]
async fn common_forms_give_the_same_rows() {
    let clean = "{\"id\":1,\"name\":\"Zoë\"}\n{\"id\":2,\"name\":\"Bob\"}\n";
    let forms = [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\n \n\n"),
        clean.replace(':', " : ").replace(',', ",\t").replace('{', " { "),
        clean.replace('ë', "\\u00eb").replacen("id", "\\u0069d", 1),
        clean.replace("\"id\":2,\"name\":\"Bob\"", "\"name\":\"Bob\",\"id\":2"),
        clean.replace(":2", ":  2"),
        clean.trim_end().to_owned(),
        format!("\u{feff}{clean}"),
    ];
    for form in forms {
        assert_eq!(through(&form, "", "").await.unwrap(), "id,name\n1,Zoë\n2,Bob\n", "{form:?}");
    }
}

#[tokio::test]
async fn inference_changes_no_value() {
    let lines = r#"{"code":"007","big":12345678901234567890123,"x":1e3,"day":"2026-01-31","o":{"a": [1]}}
{"code":"12","big":1,"x":2,"day":null,"ok":true}"#;
    let expected = "code,big,x,day,o,ok\n007,12345678901234567890123,1000,2026-01-31,\"{\"\"a\"\": [1]}\",\n12,1,2,,,true\n";
    assert_eq!(through(lines, "", "").await.unwrap(), expected);
    let typed = "{select: [x, day]}, {filter: \"x / 8 = 125 and day < date '2026-02-01'\"},";
    assert_eq!(through(lines, "", typed).await.unwrap(), "x,day\n1000,2026-01-31\n");
}

#[tokio::test]
async fn declared_types_take_strings_and_round_nothing() {
    let fields = "fields: {n: integer, at: timestamp, price: 'decimal(5, 2)', late: string}";
    let line = r#"{"n":"007","at":"2026-01-31T08:00:00+01:00","price":1.5}"#;
    let rows = through(line, fields, "").await.unwrap();
    assert_eq!(rows, "n,at,price,late\n7,2026-01-31 07:00:00,1.50,\n");
    let error = through(r#"{"price":1.239}"#, fields, "").await.unwrap_err();
    assert_says(&error, &["in.jsonl:1", "price", "1.239"]);
}

#[tokio::test]
async fn a_bad_line_is_named_even_if_its_fault_is_in_no_needed_field() {
    let deep = format!("{{\"s\":{}{}}}", "[".repeat(101), "]".repeat(101));
    let lines = [
        (r#"{"n":1.5}"#, "is not an integer"),
        (r#"{"n":"1"}"#, "is a string, not an integer"),
        (r#"{"n":1,"s":"a","s":"b"}"#, "twice"),
        (r#"{"n":1,"new":1,"new":1}"#, "twice"),
        (r#"{"n":1,"s":[1,]}"#, "not valid JSON"),
        (r#"{"n":1,"s":"\ud800"}"#, "not valid JSON"),
        (r#"{"n":1,"s":"#, "ends too early"),
        (r#"{"n":1}{"n":2}"#, "trailing characters"),
        (r#"{"n":NaN}"#, "no NaN"),
        ("12", "not a JSON object"),
        (&deep, "more than 100 levels"),
    ];
    for (line, cause) in lines {
        let error = through(after_the_sample(line), "", "{select: [n]},").await.unwrap_err();
        assert_says(&error, &["in.jsonl:1501", cause]);
    }
    let error = through(after_the_sample("{\"n\":1}\r{\"n\":2}"), "", "").await.unwrap_err();
    assert_says(&error, &["in.jsonl:1502", "carriage return"]);
    assert_says(through(b"{\"a\":\"\xeb\"}", "", "").await.unwrap_err(), &["in.jsonl:1", "UTF-8"]);
}

#[tokio::test]
async fn a_new_key_is_refused_only_if_it_would_have_been_written() {
    let lines = after_the_sample(r#"{"n":2,"new":3}"#);
    for steps in ["", "{select: {drop: [s]}},", "{filter: n = 2},"] {
        let error = through(&lines, "", steps).await.unwrap_err();
        assert_says(&error, &["in.jsonl:1501", "new", "not a field"]);
    }
    for steps in ["{select: [n, s]},", "{filter: n = 2}, {select: [n, s]},"] {
        assert!(through(&lines, "", steps).await.unwrap().ends_with("\n2,\n"));
    }
    let declared = through(&lines, "fields: {new: integer}", "{filter: n = 2},").await;
    assert_eq!(declared.unwrap(), "n,s,new\n2,,3\n");
}

#[tokio::test]
async fn rejected_lines_keep_their_text() {
    let lines = "{\"n\":1}\n{\"n\":\"x\"}\noops\n{\"n\":4}\n";
    let errors = "{from: in.errors, select: [n, json_line, error_codes]},";
    let rows = through(lines, "fields: {n: integer}", errors).await.unwrap();
    assert_eq!(
        rows,
        "n,json_line,error_codes\nx,\"{\"\"n\"\":\"\"x\"\"}\",conversion\n,oops,layout\n"
    );
}

#[tokio::test]
async fn what_is_not_json_is_refused() {
    let files = [("a,b\n1,2\n", "not valid JSON"), ("", "is empty")];
    for (file, cause) in files {
        assert_says(through(file, "", "").await.unwrap_err(), &["in.jsonl", cause]);
    }
}

#[tokio::test]
async fn short_lines_with_many_columns_are_all_read() {
    let wide = Vec::from_iter((0..300).map(|key| format!("\"k{key}\":1"))).join(",");
    let lines = format!("{{{wide}}}\n{}", "{\"k0\":2}\n".repeat(6000));
    let rows =
        through(lines, "", "{sort: [k0]}, {sequence: n}, {filter: n > 6000},").await.unwrap();
    assert_eq!(rows.lines().nth(1).unwrap(), format!("2{}6001", ",".repeat(300)));
}
