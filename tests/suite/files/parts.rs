//! Folders of parts, without checkpoints.

use samovar::Transformation;
use samovar::steps::{Parts, WriteCsv, from_iter};

use super::{Folder, assert_says, mistake};

/// The content of each file that matches.
fn contents(folder: &Folder, pattern: &str) -> Vec<String> {
    let paths = glob::glob(&folder.path(pattern).to_string_lossy()).unwrap();
    paths.map(|path| std::fs::read_to_string(path.unwrap()).unwrap()).collect()
}

#[tokio::test]
async fn parts_roll_by_size_and_sort_in_the_order_of_their_rows() {
    let folder = Folder::new();
    let yaml = "steps: [generate: 5, write_csv: { path: '${here}/', parts: { size: 6 } }]";
    folder.load(yaml).unwrap().batch_size(1).run().await.unwrap();
    assert_eq!(contents(&folder, "part-*.csv"), ["n\n1\n2\n", "n\n3\n4\n", "n\n5\n"]);
    assert_eq!(folder.names().len(), 3);
}

#[tokio::test]
async fn a_run_adds_its_parts_only_if_it_succeeds() {
    let folder = Folder::new();
    for parts in ["true", "{}"] {
        let yaml =
            format!("steps: [generate: 1, write_json: {{ path: '${{here}}', parts: {parts} }}]");
        folder.load(&yaml).unwrap().run().await.unwrap();
    }
    let failing = "steps:
      - generate: 50
      - write_json: { path: '${here}', parts: { size: 1, by: n } }
      - abort: { when: n = 50 }";
    folder.load(failing).unwrap().batch_size(5).run().await.unwrap_err();
    assert_eq!(contents(&folder, "part-*.jsonl"), ["{\"n\":1}\n"; 2]);
    assert_eq!(folder.names().len(), 2);
}

#[tokio::test]
async fn every_value_has_a_folder_of_its_own() {
    let long = "é".repeat(200);
    let (long_a, long_b) = (format!("{long}a"), format!("{long}b"));
    let values =
        ["", "..", "../up", "a/b", "a%2Fb", "1.5", "__HIVE_DEFAULT_PARTITION__", &long_a, &long_b];
    let values = values.map(|it| Some(it.to_owned())).into_iter().chain([None]);
    let folder = Folder::new();
    let parts =
        WriteCsv::new(folder.path("").display().to_string()).parts(Parts::new().by(["value"]));
    let source = Transformation::new("parts").step("values", from_iter(Vec::from_iter(values)));
    source.step("parts", parts).run().await.unwrap();
    let (cut, whole): (Vec<_>, Vec<_>) =
        folder.names().into_iter().partition(|it| it.contains('~'));
    let expected = [
        "",
        "%2E%2E",
        "%2E.%2Fup",
        "%5F_HIVE_DEFAULT_PARTITION__",
        "1.5",
        "__HIVE_DEFAULT_PARTITION__",
        "a%252Fb",
        "a%2Fb",
    ];
    assert_eq!((cut.len(), whole), (2, expected.map(|it| format!("value={it}")).to_vec()));
    assert_eq!(contents(&folder, "value=a%2Fb/*"), ["value\na/b\n"]);
}

#[tokio::test]
async fn many_folders_that_take_turns_get_one_part_each() {
    let folder = Folder::new();
    let yaml = "steps:
      - generate: 600
      - compute: { a: n % 2, b: n % 200 }
      - write_csv: { path: '${here}', header: false, parts: { by: [a, b] } }";
    folder.load(yaml).unwrap().batch_size(50).run().await.unwrap();
    assert_eq!(contents(&folder, "a=*/b=*/*").len(), 200);
    assert_eq!(contents(&folder, "a=1/b=7/*"), ["7,1,7\n207,1,7\n407,1,7\n"]);
}

#[tokio::test]
async fn wrong_options_are_refused() {
    for (options, cause) in [
        ("path: '-', parts: true", "standard output cannot have `parts`"),
        ("path: out, parts: maybe", "true, false or a map"),
        ("path: out, parts: { size: big }", "such as 128M"),
        ("path: out, parts: { age: 0s }", "longer than zero"),
        ("path: out, parts: { by: [m] }", "no field `m`"),
        ("path: out, parts: { rows: 5 }", "`rows`"),
    ] {
        let yaml = format!("steps: [generate: 1, write_csv: {{ {options} }}]");
        assert_says(mistake(&yaml).await, &[cause]);
    }
}
