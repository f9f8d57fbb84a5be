//! A file as people save it gives the clean file's rows, or a message that names the cause.

use super::{Folder, assert_says, copy};

const CLEAN: &str = "id,name\n1,Zoë\n2,Bob\n";

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[tokio::test]
async fn common_forms_need_no_options() {
    let forms = [
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n"),
        CLEAN.replace("id,name", " id , name "),
        CLEAN.trim_end().to_owned(),
        format!("\u{feff}{CLEAN}"),
        format!("\n\n{CLEAN}"),
        format!("sep=:\n{}", CLEAN.replace(',', ":")),
    ];
    for form in forms {
        assert_eq!(copy(&form, "").await.unwrap(), CLEAN, "{form:?}");
    }
    assert_eq!(copy(utf16(&format!("\u{feff}{CLEAN}")), "").await.unwrap(), CLEAN);
}

#[tokio::test]
async fn options_name_the_other_forms() {
    let forms: [(&[u8], &str); 5] = [
        (b"id,name\n1,Zo\xeb\n2,Bob\n", "encoding: windows-1252"),
        (&utf16(CLEAN), "encoding: utf-16le"),
        ("id#name\n1#Zoë\n2#Bob\n".as_bytes(), "delimiter: '#'"),
        ("id,name\n1,'Zoë'\n2,'Bob'\n".as_bytes(), r#"quote: "'""#),
        ("1,Zoë\n2,Bob\n".as_bytes(), "header: false, fields: { id: integer, name: string }"),
    ];
    for (form, options) in forms {
        assert_eq!(copy(form, options).await.unwrap(), CLEAN, "{options}");
    }
}

#[tokio::test]
async fn a_doubtful_file_is_refused_with_the_cause() {
    let files: [(&[u8], &[&str]); 7] = [
        (b"a,b;c\n1,2;3\n", &["in.csv:1", "could be ',' or ';'", "set `delimiter`"]),
        (b"id,name\n1,Zo\xeb\n", &["in.csv:2", "not UTF-8", "set `encoding`"]),
        (&utf16("id,name\n1,Bob\n"), &["in.csv:1", "utf-16le"]),
        (b"Sales,,\n1,2,3\n", &["in.csv:1", "title", "`skip: 1`"]),
        (b"Sales\nid,name\n", &["in.csv:1", "title", "`skip: 1`"]),
        (b"id,name\n1,a\n2,\"b\n3,c\n", &["in.csv:3", "never closed"]),
        (b"", &["in.csv is empty", "`fields`"]),
    ];
    for (file, parts) in files {
        assert_says(copy(file, "").await.unwrap_err(), parts);
    }
}

#[tokio::test]
async fn unnamed_and_repeated_columns_are_numbered() {
    assert_eq!(copy("a,,a\n1,2,3\n", "").await.unwrap(), "a,field_2,a_3\n1,2,3\n");
    assert_eq!(copy("1,2\n", "header: false").await.unwrap(), "field_1,field_2\n1,2\n");
}

#[tokio::test]
async fn a_pattern_reads_files_by_name_and_matches_their_columns() {
    let folder = Folder::new()
        .with("b.csv", "Name;ID\r\nBob;2\r\n")
        .with("a.csv", "id,name\n1,Zoë")
        .with("c.csv", "")
        .with(".hidden.csv", "other\n");
    assert_eq!(folder.copy("*.csv", "").await.unwrap(), CLEAN);
}

#[tokio::test]
async fn files_with_other_columns_are_refused() {
    let folder = Folder::new().with("a.csv", CLEAN).with("b.csv", "id,city\n3,Oslo\n");
    assert_says(
        folder.copy("*.csv", "").await.unwrap_err(),
        &["b.csv:1", "lacks the column `name`"],
    );
}

#[tokio::test]
async fn a_name_that_looks_like_a_pattern_is_that_file() {
    let folder = Folder::new().with("sales[1].csv", CLEAN);
    assert_eq!(folder.copy("sales[1].csv", "").await.unwrap(), CLEAN);
}

#[tokio::test]
async fn a_path_without_text_behind_it_is_refused() {
    let folder = Folder::new().with("data/a.csv", CLEAN);
    let paths = [
        ("*.csv", "no file matches"),
        ("lost.csv", "cannot open"),
        ("a.csv.bz2", "`.bz2` files"),
        ("a.xlsx", "use `read_excel`"),
    ];
    for (path, cause) in paths {
        assert_says(folder.copy(path, "").await.unwrap_err(), &[cause]);
    }
}
