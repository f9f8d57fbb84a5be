//! What `read_xml` makes of good records and of bad ones.

use samovar::steps::ReadXml;
use samovar::{Result, Transformation};

use super::documents::{self, utf16};
use super::{Folder, assert_says};
use crate::recovery::support::assert_resumes;

pub(super) async fn read(content: impl AsRef<[u8]>, options: &str, steps: &str) -> Result<String> {
    documents::read("xml", content, options, steps).await
}

#[tokio::test]
async fn common_forms_give_the_same_rows() {
    let clean =
        "<r>\n<o id=\"1\"><name>Zoë &amp; co</name><x>1.5</x></o>\n<o id=\"2\"><x>2</x></o>\n</r>";
    let declared = |name| format!("<?xml version='1.0' encoding='{name}'?>\n{clean}");
    let forms = [
        clean.into(),
        clean.replace('\n', "\r\n").into(),
        clean.replace("><", ">\r  <").replace('"', "'").replace('=', " = ").into(),
        clean.replace("Zoë &amp; co", "Zo&#xEB;<![CDATA[ & ]]><!-- </o> -->c&#111;").into(),
        clean.replace("<x>2", "<?note </o>?><x>\n 2\n").replace("</o>\n", "</o >").into(),
        clean.replace("x>", "p:x>").replace("<o ", "<o xmlns='urn:o' xmlns:p='urn:p' ").into(),
        clean.replace("<x>2", "<name xsi:nil='true'/><x>2").into(),
        format!("<!DOCTYPE r [<!-- ' > --><!ELEMENT r ANY><!ENTITY a '<'>]>{clean}<!-- end -->\n")
            .into(),
        format!("\u{feff}{}", declared("ISO-8859-1")).into(),
        declared("utf-16").into(),
        declared("ISO-8859-1").chars().map(|it| it as u8).collect(),
        utf16(&declared("UTF-16")),
    ];
    for form in forms {
        let expected = "{id:1,name:Zoë & co,x:1.5} {id:2,name:null,x:2.0}";
        assert_eq!(
            read(&form, "", "").await.unwrap(),
            expected,
            "{}",
            String::from_utf8_lossy(&form)
        );
    }
}

#[tokio::test]
async fn fields_are_attributes_leaves_and_own_text() {
    let text =
        "<r><o id='1' a:t='x'><id>007</id><a><b/></a><e/><day>31.01.2026</day></o><o>own</o></r>";
    assert_eq!(
        read(text, "", "").await.unwrap(),
        "{@id:1,t:x,id:007,e:,day:2026-01-31,o:null} {@id:null,t:null,id:null,e:null,day:null,o:own}"
    );
    assert_says(read("<r><o><a><b/></a></o></r>", "", "").await.unwrap_err(), &["nested", "`a`"]);
    assert_eq!(read("<r/>", "fields: {n: integer}", "").await.unwrap(), "");
}

#[tokio::test]
async fn a_bad_record_is_named_and_takes_no_other_with_it() {
    let faults: [(&[u8], _); 9] = [
        (b"<n>x</n>", "is not an integer"),
        (b"<n>1</n><n>2</n>", "more than once"),
        (b"<n><m/></n>", "has elements inside it"),
        (b"<n>1</m>", "\"</m>\" comes while \"<n>\" is open"),
        (b"<n>1 < 2</n>", "is not a tag"),
        (b"<n>a & b</n>", "`&amp;`"),
        (b"<n a=1>1</n>", "an attribute in"),
        (b"<n>&nbsp;</n>", "\"&nbsp;\""),
        (b"<n>\xeb</n>", "`encoding`"),
    ];
    for (fault, cause) in faults {
        let text = [b"<r><o><n>1</n></o>\n<o>\n", fault, b"</o>\n<o><n>3</n></o></r>"].concat();
        let options = "fields: {n: integer}, line_field: at";
        assert_says(read(&text, options, "").await.unwrap_err(), &["in.xml:3:", cause]);
        let good = "{from: in.errors, filter: 'false'}, {from: in, filter: 'true'},";
        assert_eq!(read(&text, options, good).await.unwrap(), "{n:1,at:1} {n:3,at:4}");
        let rejected = read(&text, options, "{from: in.errors, select: [xml_record]},").await;
        assert_says(rejected.unwrap(), &["{xml_record:<o>\\n<n", "</o>}"]);
    }
}

#[tokio::test]
async fn a_new_element_is_refused_only_if_it_would_have_been_written() {
    let sample = format!("<o n='1' s='{}'><a><b/></a></o>\n", "x".repeat(1000)).repeat(1500);
    let text = format!("<r>{sample}<o n='2'><a/><new/></o></r>");
    assert_says(read(&text, "", "").await.unwrap_err(), &["in.xml:1501", "\"new\"", "not a field"]);
    assert_eq!(read(&text, "", "{filter: n = 2}, {select: [n]},").await.unwrap(), "{n:2}");
}

#[tokio::test]
async fn a_broken_document_fails_even_with_an_error_hop() {
    let documents = [
        (
            "<r><o n='1'/>\n",
            "in.xml:2: step `in`: the XML is not well-formed: \"<r>\" is never closed",
        ),
        (
            "<r><o n='1'/>\n<o>\n</r>",
            "in.xml:2: step `in`: the XML is not well-formed: \"<o>\" is never",
        ),
        ("<r><o n='1'/></s>", "\"</s>\" comes while"),
        ("<r><o n='1'/></r></r>", "closes nothing"),
        ("<r><o n='1/><o n='2'/></r>", "is not a tag"),
        ("<r><o n='1'/></r><!-- ", "never closed"),
        ("a,b\n1,2\n", "outside the root element"),
        ("<?xml version='1.0' encoding='ebcdic'?><r/>", "`ebcdic`"),
        ("", "is empty"),
    ];
    for (text, cause) in documents {
        let error = read(text, "", "{from: in.errors, filter: 'true'},").await.unwrap_err();
        assert_says(error, &[cause]);
    }
}

#[tokio::test(start_paused = true)]
async fn files_resume_with_what_is_around_their_records() {
    let order = |n| format!("<o><n>{n}</n><text>{}</text></o>\n", "é".repeat(1000));
    let batch = |it: usize| {
        format!("<b id='{it}'>{}<sum>{it}</sum></b>", String::from_iter((it..it + 40).map(order)))
    };
    let text = format!("<r><day>2026-01-31</day>{}</r>", String::from_iter((0..30).map(batch)));
    let folder = Folder::new().with("a.xml", format!("<r>{}</r>", batch(99))).with("b.xml", text);
    assert_resumes(100, |wire| {
        let source = ReadXml::new(folder.path("*.xml").display().to_string()).records("/r/b/o");
        let paths = [("n", "n"), ("batch", "../@id"), ("sum", "../sum"), ("day", "/r/day")];
        let source = paths.into_iter().fold(source, |source, (name, path)| source.path(name, path));
        Transformation::new("resume").step("in", source).step("wire", wire)
    })
    .await;
}
