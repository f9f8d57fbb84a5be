//! The XPath of `read_xml`.

use samovar::Result;

use super::assert_says;
use super::xml_reading::read;

const SHOP: &str = r#"<shop xmlns:p="urn:p" day="mon">
  <head><by>Ann</by></head>
  <batch id="a">
    <name>first</name>
    <order n="1" p:n="x"><status>open</status><tag>t</tag><tag k="v">u</tag><p:sum>10</p:sum></order>
    <order n="2"><status>done</status><p:sum>25.5</p:sum><order n="3"/></order>
    <total>35.5</total>
  </batch>
  <batch id="b">
    <order n="4"> loose  <b>bold</b>
    </order>
  </batch>
</shop>"#;

/// The values of one path, with `-` for null.
async fn values(records: &str, path: &str) -> Result<String> {
    let options =
        format!("records: \"{records}\", paths: {{v: \"{path}\"}}, fields: {{v: string}}");
    let rows = read(SHOP, &options, "").await?;
    Ok(rows.replace("{v:", "").replace('}', "").replace("null", "-"))
}

#[tokio::test]
async fn records_are_chosen_by_names_positions_and_conditions() {
    let paths = [
        ("/shop/batch/order", "1 2 4"),
        ("shop/*/child::order", "1 2 4"),
        ("//order", "1 2 3 4"),
        ("//batch//order", "1 2 3 4"),
        ("/shop/batch[2]/order", "4"),
        ("/shop/batch[@id = 'a']/order[2]", "2"),
        ("/shop/batch/order[last()]", "2 4"),
        ("/shop/batch/order[position() < 2]", "1 4"),
        ("/shop/batch[total > 30]/order", "1 2"),
        ("/shop/batch[name]//order", "1 2 3"),
        ("//order[status = 'open' or @n >= 4]", "1 4"),
        ("//order[not(status) and @n != 3]", "4"),
        ("/shop/batch/order[status][2]", "2"),
        ("//order[count(tag) = 2]", "1"),
        ("//order[contains(., 'bold')]", "4"),
        ("//*[starts-with(local-name(), 'ord')][sum = 25.50]", "2"),
        ("/shop/nothing", ""),
    ];
    for (path, expected) in paths {
        assert_eq!(values(path, "@n").await.unwrap(), expected, "{path}");
    }
    assert_eq!(values("//order/@n", ".").await.unwrap(), "1 2 3 4");
    assert_eq!(values("//tag/text()", ".").await.unwrap(), "t u");
}

#[tokio::test]
async fn fields_are_found_in_and_around_the_record() {
    let paths = [
        ("./status/text()", "open done -"),
        ("sum", "10 25.5 -"),
        ("p:*", "10 25.5 -"),
        ("q:sum", "- - -"),
        ("@p:n", "x - -"),
        ("tag[2]", "u - -"),
        ("tag[@k]/../@n", "1 - -"),
        ("string(tag)", "t - -"),
        ("count(.//*)", "4 3 1"),
        ("normalize-space(text())", "- - loose"),
        ("name(*[last()])", "p:sum order b"),
        ("local-name(*[last()])", "sum order b"),
        ("../@id", "a a b"),
        ("name(..)", "batch batch batch"),
        ("../name", "first first -"),
        ("../total", "35.5 35.5 -"),
        ("../order[1]/@n", "1 1 4"),
        ("../*[local-name() = 'name']/text()", "first first -"),
        ("../../@day", "mon mon mon"),
        ("../../head[by = 'Ann']/by", "Ann Ann Ann"),
        ("/shop/head/by", "Ann Ann Ann"),
        ("/shop/batch[2]/@id", "b b b"),
        ("../../../../@id", "- - -"),
    ];
    for (path, expected) in paths {
        // The second is the same, but has each batch held in memory.
        for records in ["/shop/batch/order", "/shop/batch[*]/order"] {
            assert_eq!(values(records, path).await.unwrap(), expected, "{path} in {records}");
        }
    }
    assert_eq!(values("//order", "../@n").await.unwrap(), "- - 2 -");
}

#[tokio::test]
async fn a_path_gives_one_value_or_an_error() {
    for path in ["tag", "../order/@n", "/shop/batch/@id"] {
        let error = values("/shop/batch/order", path).await.unwrap_err();
        assert_says(error, &["in.xml:", "field `v`", "more than once"]);
    }
    assert_says(values("/order", ".").await.unwrap_err(), &["the root element is \"shop\""]);
}

#[tokio::test]
async fn the_rest_of_xpath_is_refused_by_name() {
    let deep = format!("{}a{}", "a[".repeat(99), "]".repeat(99));
    let paths = [
        ("following-sibling::a", "the axis `following-sibling::`"),
        ("a | b", "the union"),
        ("a + 1", "arithmetic"),
        ("concat(a, b)", "`concat()`"),
        ("a/node()", "`node()`"),
        ("(a)[1]", "`string(path)`"),
        ("position()", "not a path"),
        ("//a", "`//` outside the record"),
        ("..", "an element around the records"),
        ("count(../order)", "`count()` outside"),
        ("a[../../@id = 1]", "leaving the record"),
        ("a/../../b", "leaving the record"),
        ("a[", "ends too early"),
        ("a]", "`]` is not expected"),
        (&deep, "more than 32"),
    ];
    for (path, cause) in paths {
        assert_says(values("//order", path).await.unwrap_err(), &["in the XPath", cause]);
    }
    assert_says(values("//order[../name]", ".").await.unwrap_err(), &["leaving the record"]);
}
