//! JSON as people have it. `json_documents` has the layouts, line ends and byte-order marks.

use samovar::Result;

use super::{Folder, assert_says, documents};

async fn read(content: impl AsRef<[u8]>, options: &str) -> Result<String> {
    documents::read("json", content, options, "").await
}

#[tokio::test]
async fn keys_that_look_alike_are_one_column() {
    let folder = Folder::new()
        .with("1.json", r#"[{" id ": 1, "City": "Oslo", "o": {"k": 1}}]"#)
        .with("2.json", r#"{"ID": 2, "city ": "Rome", "O": {"k": 2}}"#);
    let steps = "{read_json: {path: '${here}/*.json', fields: {CITY: string}, paths: {o: $.o.k}}},";
    assert_eq!(folder.rows(steps).await.unwrap(), "{id:1,CITY:Oslo,o:1} {id:2,CITY:Rome,o:2}");
}

#[tokio::test]
async fn keys_that_share_a_record_stay_apart() {
    let rows = read("{\"e\":1}\n{\"E\":2}\n{\"e\":3,\"E\":4}\n", "").await.unwrap();
    assert_eq!(rows, "{e:1,E:null} {e:null,E:2} {e:3,E:4}");
    let sample = format!("{{\"e\":\"{}\"}}\n", "x".repeat(1000)).repeat(1500);
    let error = read(sample + "{\"e\":\"a\",\"E\":\"b\"}\n", "").await.unwrap_err();
    assert_says(error, &["in.json:1501", "\"E\" twice"]);
}

#[tokio::test]
async fn declared_strings_are_read_as_in_csv() {
    let fields = "fields: {x: number, n: integer, day: date, ok: boolean}";
    let rows = [["1.234,5", "1 000", "31.01.2026", "Yes"], ["0,25", " 007 ", "1.2.2026", "FALSE"]];
    let json =
        rows.map(|[x, n, day, ok]| serde_json::json!({"x": x, "n": n, "day": day, "ok": ok}));
    let csv = format!("x;n;day;ok\n{}\n", rows.map(|row| row.join(";")).join("\n"));
    let expected = "{x:1234.5,n:1000,day:2026-01-31,ok:true} {x:0.25,n:7,day:2026-02-01,ok:false}";
    assert_eq!(documents::read("csv", csv, fields, "").await.unwrap(), expected);
    assert_eq!(read(serde_json::json!(json).to_string(), fields).await.unwrap(), expected);
}

#[tokio::test]
async fn masks_give_the_same_answer_from_every_format() {
    let fields = "fields: {d: {type: date, format: MM/dd/yy}, x: {type: number, format: '#,##0.0', locale: de}}";
    let (json, expected) = (r#"{"d":"03/04/26","x":"1.234,5"}"#, "{d:2026-03-04,x:1234.5}");
    assert_eq!(
        documents::read("csv", "d;x\n03/04/26;1.234,5\n", fields, "").await.unwrap(),
        expected
    );
    assert_eq!(read(json, fields).await.unwrap(), expected);
    let steps = format!("{{parse_json: {{field: t, {fields}}}}}, {{select: [d, x]}},");
    let rows = documents::read("json", format!("{{\"t\":{json}}}"), "", &steps).await;
    assert_eq!(rows.unwrap(), expected);
    #[cfg(feature = "xml")]
    assert_eq!(
        documents::read("xml", "<r><o d='03/04/26' x='1.234,5'/></r>", fields, "").await.unwrap(),
        expected
    );
}

#[tokio::test]
async fn a_number_keeps_its_point_among_strings_with_commas() {
    let rows = read(r#"[{"x":"1,5"},{"x":1.234}]"#, "fields: {x: number}").await;
    assert_eq!(rows.unwrap(), "{x:1.5} {x:1.234}");
}

#[tokio::test]
async fn undeclared_strings_stay_as_they_are_unless_they_are_dates() {
    let text = r#"[{"day":"31 Jan 2026","code":"007","x":"1,5","ok":"yes"}]"#;
    assert_eq!(read(text, "").await.unwrap(), "{day:2026-01-31,code:007,x:1,5,ok:yes}");
}

#[tokio::test]
async fn what_is_ambiguous_names_the_option_that_settles_it() {
    let cases: [(&[u8], _, _, _); 3] = [
        (br#"[{"a":"03/04/2026"}]"#, "", "date_order: day_first", "{a:2026-04-03}"),
        (br#"[{"a":"1,234"}]"#, "fields: {a: number},", "decimal: ','", "{a:1.234}"),
        (b"[{\"a\":\"Zo\xeb\"}]", "", "encoding: windows-1252", "{a:Zoë}"),
    ];
    for (text, fields, option, expected) in cases {
        let name = option.split(':').next().unwrap();
        assert_says(read(text, fields).await.unwrap_err(), &["in.json:1", name]);
        assert_eq!(read(text, &format!("{fields} {option}")).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_title_is_not_passed_over() {
    let error = read("Orders in May\n{\"n\":1}\n", "").await.unwrap_err();
    assert_says(error, &["in.json:1", "Orders in May", "not valid JSON"]);
}
