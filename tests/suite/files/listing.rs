//! `list_files`, and how readers take their paths.

use super::{Folder, assert_says};

fn tree() -> Folder {
    let files = ["a.csv", "b.txt", ".hidden.csv", ".samovar-1.tmp", "sub/c.csv"];
    files.iter().fold(Folder::new(), |it, name| it.with(&format!("in/{name}"), "n\n1\n2"))
}

async fn rows(folder: &Folder, steps: &str) -> samovar::Result<String> {
    let yaml = format!("batch_size: 2\nsteps: [{steps}, write_csv: '${{here}}/out.csv']");
    folder.load(&yaml)?.run().await.map(|_| folder.read("out.csv"))
}

#[tokio::test]
async fn a_folder_is_listed_by_name_kind_and_depth() {
    for (options, names) in [
        ("", "a.csv b.txt"),
        ("hidden: true", ".hidden.csv a.csv b.txt"),
        (r"recursive: true, include: '.*\.csv'", "a.csv c.csv"),
        ("kind: all, exclude: 'a.*'", "b.txt sub"),
        ("kind: folders", "sub"),
        ("itself: true", "in"),
    ] {
        let step =
            format!("list_files: {{ path: '${{here}}/in', fields: {{ n: name }}, {options} }}");
        let found = rows(&tree(), &step).await.unwrap();
        assert_eq!(Vec::from_iter(found.lines().skip(1)).join(" "), names, "{options}");
    }
}

#[tokio::test]
async fn each_row_names_a_path_and_nothing_found_is_a_choice() {
    let steps = |options| {
        format!(
            "rows: [{{ id: 1, p: '${{here}}/in/a.csv' }}, {{ id: 2, p: '${{here}}/none' }}],
             list_files: {{ path_field: p, fields: {{ l: lines, u: unterminated }}, {options} }},
             select: [id, l, u]"
        )
    };
    assert_eq!(rows(&tree(), &steps("if_none: skip")).await.unwrap(), "id,l,u\n1,2,true\n");
    assert_eq!(rows(&tree(), &steps("if_none: keep")).await.unwrap(), "id,l,u\n1,2,true\n2,,\n");
    assert_says(rows(&tree(), &steps("")).await.unwrap_err(), &["there is no file", "none"]);
}

#[cfg(unix)]
#[tokio::test]
async fn links_that_lead_back_or_nowhere_are_passed_over() {
    let folder = tree();
    std::os::unix::fs::symlink(folder.path("in"), folder.path("in/sub/up")).unwrap();
    std::os::unix::fs::symlink(folder.path("gone"), folder.path("in/broken")).unwrap();
    let step = "list_files: { path: '${here}/in', recursive: true, fields: { n: name } }";
    assert_eq!(rows(&folder, step).await.unwrap(), "n\na.csv\nb.txt\nc.csv\n");
}

#[tokio::test]
async fn a_literal_path_is_no_pattern_and_an_optional_one_may_be_missing() {
    let options = "fields: { n: integer }, literal: true";
    assert_says(tree().copy("in/*.csv", options).await.unwrap_err(), &["*.csv"]);
    assert_eq!(
        tree().copy("in/*.csv", &format!("{options}, required: false")).await.unwrap(),
        "n\n"
    );
}

#[tokio::test]
async fn without_a_sample_a_check_needs_no_file() {
    let yaml =
        "steps: [read_csv: { path: '${here}/later.csv', fields: { n: integer }, sample: false }]";
    let folder = Folder::new();
    folder.load(yaml).unwrap().check().await.unwrap();
    assert_says(folder.load(yaml).unwrap().run().await.unwrap_err(), &["later.csv"]);
}

#[tokio::test]
async fn properties_and_sections_are_rows() {
    let folder =
        Folder::new().with("a", "x=1\n# no\ny : \\u00e9\nx=2").with("b", "[s]\nx = C:\\n\n");
    let found = rows(&folder, "read_properties: '${here}/a'").await.unwrap();
    assert_eq!(found, "key,value,section\nx,2,\ny,é,\n");
    let found = rows(&folder, "read_properties: { path: '${here}/b', ini: true }").await.unwrap();
    assert_eq!(found, "key,value,section\nx,C:\\n,s\n");
}
