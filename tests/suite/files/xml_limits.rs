//! XML that would take too much memory, or reach outside its file.

use super::xml_reading::read;
use super::{Folder, assert_says};

#[tokio::test]
async fn entities_are_never_expanded() {
    let folder = Folder::new().with("other.txt", "other text").with("other.dtd", "<!ENTITY a 'x'>");
    let [text, dtd] =
        ["other.txt", "other.dtd"].map(|name| folder.path(name).display().to_string());
    let doctypes = [
        format!("<!DOCTYPE r [<!ENTITY a SYSTEM '{text}'>]>"),
        format!("<!DOCTYPE r SYSTEM '{dtd}'>"),
        "<!DOCTYPE r [<!ENTITY b 'x'><!ENTITY a '&b;&b;'>]>".into(),
    ];
    for doctype in doctypes {
        for record in ["<o><n>&a;</n></o>", "<o n='&a;'/>"] {
            let error = read(format!("{doctype}<r>{record}</r>"), "", "").await.unwrap_err();
            assert_says(error, &["\"&a;\"", "never expanded"]);
        }
        assert_eq!(read(format!("{doctype}<r><o n='1'/></r>"), "", "").await.unwrap(), "{n:1}");
    }
    let defaults = "<!DOCTYPE r [<!ATTLIST o n CDATA '1'>]><r><o m='2'/></r>";
    assert_says(read(defaults, "", "").await.unwrap_err(), &["default values"]);
}

#[tokio::test]
async fn nesting_is_limited_above_and_in_records() {
    let nested = |depth| format!("{}<o n='1'/>{}", "<a>".repeat(depth), "</a>".repeat(depth));
    for options in ["records: //o", "records: /a, paths: {n: .//@n}"] {
        assert_eq!(read(nested(99), options, "").await.unwrap(), "{n:1}");
        assert_says(
            read(nested(10_000), options, "").await.unwrap_err(),
            &["more than 100 levels"],
        );
    }
}

#[tokio::test]
async fn records_are_limited_in_size_and_in_how_long_they_wait() {
    let long = |mebibytes| format!("<x><![CDATA[{}]]></x>", "x".repeat(1 << 20)).repeat(mebibytes);
    let endless = format!("<r><o n='1'/>\n<o>{}", "x".repeat(65 << 20));
    assert_says(read(endless, "", "").await.unwrap_err(), &["in.xml:2", "64 MiB"]);
    let text = format!("<r><o/>{}<sum>2</sum></r>", long(33));
    let late = "records: /r/o, paths: {sum: ../sum}";
    assert_says(read(&text, late, "").await.unwrap_err(), &["field `sum`", "16 MiB after"]);
    let text = format!("<r><o/>{}<sum>2</sum></r>", long(2));
    assert_eq!(read(&text, late, "").await.unwrap(), "{sum:2}");
}
