//! Columns of a fixed width.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use samovar::steps::ReadFixedWidth;
use samovar::{Result, Transformation};
use tokio::runtime::Runtime;

use super::{Folder, assert_says, mistake, seeded};
use crate::recovery::support::assert_resumes;

const WIDTHS: &str = "widths: { id: 3, name: 5, day: 10 }";

async fn run(content: impl AsRef<[u8]>, yaml: &str) -> Result<Folder> {
    let folder = Folder::new().with("in", content);
    folder.load(yaml)?.run().await.map(|_| folder)
}

async fn read(content: &str, options: &str) -> String {
    let yaml = format!(
        "steps:
          - read_fixed_width: {{ path: '${{here}}/in', {WIDTHS}, {options} }}
          - write_csv: ${{here}}/out"
    );
    run(content, &yaml).await.unwrap().read("out")
}

#[tokio::test]
async fn widths_are_in_characters() {
    let file = "Title\n  1Zoë  2026-01-31\r\n\n22 漢字漢字漢2026-02-01  \r  3 Bo";
    assert_eq!(
        read(file, "skip: 1, line_field: line").await,
        "id,name,day,line\n1,Zoë,2026-01-31,2\n22,漢字漢字漢,2026-02-01,4\n3,Bo,,5\n"
    );
    assert_eq!(read("007 Bo  \n", "trim: false").await, "id,name,day\n007, Bo  ,\n");
}

#[tokio::test]
async fn bad_lines_go_to_the_error_hop_whole() {
    let yaml = format!(
        "steps:
          - name: in
            read_fixed_width: {{ path: '${{here}}/in', {WIDTHS}, fields: {{ id: integer }} }}
            errors: {{ count: ~, description: ~ }}
          - write_csv: ${{here}}/good
          - {{ from: in.errors, write_csv: '${{here}}/bad' }}"
    );
    let folder = run(b"  1Ann\n  xBob\n  3Cy   2026-01-31 more\n  4Zo\xeb\n", &yaml).await.unwrap();
    assert_eq!(folder.read("good"), "id,name,day\n1,Ann,\n");
    assert_eq!(
        folder.read("bad"),
        "id,name,day,error_fields,error_codes\n\
         x,Bob,,id,conversion\n\
         3,Cy,2026-01-31 more,,layout\n\
         4,Zo\u{fffd},,,encoding\n"
    );
    let yaml = format!("steps: [read_fixed_width: {{ path: '${{here}}/in', {WIDTHS} }}]");
    let error = run(format!("  1\n{}\n", "x".repeat(19)), &yaml).await.err().unwrap();
    assert_says(error, &["in:2", "longer than 18 characters"]);
}

#[tokio::test]
async fn a_value_is_never_cut() {
    let content = "name,id\nZoë,1\nBartholomew,2\n\"a\nb\",3\nAnn,1000\n,5\n";
    let yaml = "steps:
      - read_csv: ${here}/in
      - name: out
        write_fixed_width: { path: '${here}/out', widths: { id: 3, name: 5 }, header: true }";
    let error = run(content, yaml).await.err().unwrap();
    assert_says(error, &["field `name`", "\"Bartholomew\" has 11 characters, but its width is 5"]);
    let with_hop = format!(
        "{yaml}
      - {{ from: out.errors, select: [id, error_fields] }}
      - write_csv: ${{here}}/bad"
    );
    let folder = run(content, &with_hop).await.unwrap();
    assert_eq!(folder.read("out"), "id name \n  1Zoë  \n  5     \n");
    assert_eq!(folder.read("bad"), "id,error_fields\n2,name\n3,name\n1000,id\n");
}

#[tokio::test]
async fn wrong_widths_are_refused() {
    let cases = [
        ("read_fixed_width: { path: a, widths: {} }", "1 to 16384 columns"),
        ("read_fixed_width: { path: a, widths: { a: 0 } }", "the width of `a` is 0"),
        ("read_fixed_width: { path: a, widths: { a: 65537 } }", "more than 65536"),
        ("read_fixed_width: { path: a, widths: { a: 1 }, fields: { b: date } }", "no column `b`"),
        ("write_fixed_width: { path: a, widths: { a: 1 } }", "`b` has no width"),
    ];
    for (step, cause) in cases {
        assert_says(mistake(&format!("steps: [rows: [{{ a: 1, b: 2 }}], {step}]")).await, &[cause]);
    }
}

#[tokio::test]
async fn short_lines_of_many_columns_come_in_several_batches() {
    let folder = Folder::new().with("in", "1\n".repeat(5000));
    let source = ReadFixedWidth::new(folder.path("in").display().to_string()).line_field("line");
    let source = (0..300).fold(source, |source, column| source.width(format!("c{column}"), 1));
    let job = Transformation::new("wide").step("in", source);
    let lines: Vec<i64> =
        job.step("line", samovar::steps::Select::keep(["line"])).collect().await.unwrap();
    assert!(lines.into_iter().eq(1..=5000));
}

#[tokio::test(start_paused = true)]
async fn it_resumes() {
    let lines = String::from_iter((0..1500).map(|n| format!("{n:5}{}\r\n", "é".repeat(1000))));
    let folder = Folder::new().with("in", format!("Title\n{lines}"));
    assert_resumes(100, |wire| {
        let source = ReadFixedWidth::new(folder.path("in").display().to_string());
        let source = source.skip(1).width("n", 5).width("text", 1000);
        Transformation::new("resume").step("in", source).step("wire", wire)
    })
    .await;
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn rows_survive_a_round_trip(
        rows in vec((option::of("[aé漢\t]([a é]{0,4}[b😀])?"), any::<Option<i64>>(), any::<Option<bool>>()), 1..20),
        encoding in proptest::sample::select(&["utf-8", "utf-16le", "gb18030"][..]),
    ) {
        let mut csv = csv::Writer::from_writer(b"s,n,b\n".to_vec());
        rows.iter().for_each(|row| csv.serialize(row).unwrap());
        let options = format!("path: '${{here}}/out', widths: {{ s: 6, n: 20, b: 5 }}, encoding: {encoding}");
        let fields = "fields: { s: string, n: integer, b: boolean }";
        let write = format!(
            "steps:
              - read_csv: {{ path: '${{here}}/in', keep_blank_rows: true, {fields} }}
              - write_fixed_width: {{ {options} }}"
        );
        let read: Vec<(Option<String>, Option<i64>, Option<bool>)> = Runtime::new().unwrap().block_on(async {
            let folder = run(csv.into_inner().unwrap(), &write).await?;
            folder.load(&format!("steps: [read_fixed_width: {{ {options}, {fields} }}]"))?.collect().await
        }).unwrap();
        prop_assert_eq!(read, rows);
    }
}
