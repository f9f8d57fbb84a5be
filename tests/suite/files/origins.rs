//! Rows can say which file and line they came from, and a field can name the files.

use samovar::steps::{ReadCsv, Rows};
use samovar::{Transformation, Type};

use super::{Folder, assert_says};
use crate::recovery::support::{assert_rescales, assert_resumes};

async fn run(folder: &Folder, steps: &str) -> samovar::Result<String> {
    folder.load(&format!("steps:{steps}\n  - write_csv: ${{here}}/out"))?.run().await?;
    Ok(folder.read("out").replace(&folder.path("").display().to_string(), ""))
}

#[tokio::test]
async fn rows_have_their_file_and_line() {
    let folder = Folder::new()
        .with("a.csv", "n,text\n1,\"two\nlines\"\n\nbad,x\n2,y\n")
        .with("b.csv", "text,n\nz,3\n")
        .with("c.jsonl", "{\"n\":1}\n\n{\"n\":\"bad\"}\n{\"n\":2}\n");
    let steps = |step: &str, path: &str| {
        format!(
            "
  - name: in
    {step}: {{ path: '${{here}}/{path}', fields: {{ n: integer }}, file_field: f, line_field: l }}
  - {{ from: in.errors, write_csv: '${{here}}/errors' }}
  - {{ from: in, select: [n, f, l] }}"
        )
    };
    let csv = run(&folder, &steps("read_csv", "*.csv")).await.unwrap();
    assert_eq!(csv, "n,f,l\n1,a.csv,2\n2,a.csv,6\n3,b.csv,2\n");
    let json = run(&folder, &steps("read_json", "*.jsonl")).await.unwrap();
    assert_eq!(json, "n,f,l\n1,c.jsonl,1\n2,c.jsonl,4\n");
}

#[tokio::test]
async fn a_field_names_the_files() {
    let folder = Folder::new().with("a.csv", "n,text\n1,x\n2,y\n").with("b.csv", "text;n\nz;3\n");
    let list = "
  - rows:
    - { tag: one, file: '${here}/b.csv' }
    - { tag: all, file: '${here}/*.csv' }";
    for columns in ["fields: { n: integer, text: string }", "path: '${here}/a.csv'"] {
        let steps = format!(
            "{list}\n  - read_csv: {{ path_field: file, {columns} }}\n  - select: [tag, n, text]"
        );
        let rows = run(&folder, &steps).await.unwrap();
        assert_eq!(rows, "tag,n,text\none,3,z\nall,1,x\nall,2,y\nall,3,z\n");
    }
    let undeclared = run(&folder, &format!("{list}\n  - read_csv: {{ path_field: file }}")).await;
    assert_says(undeclared.unwrap_err(), &["`fields`", "`path`"]);
}

#[tokio::test]
async fn a_field_that_names_no_file_fails_the_run() {
    let folder = Folder::new();
    for (path, cause) in [("~", "null"), ("lost.csv", "lost.csv"), ("'-'", "not a file")] {
        let steps = format!(
            "
  - rows: [{{ file: {path} }}]
  - read_csv: {{ path_field: file, fields: {{ n: integer }} }}"
        );
        assert_says(run(&folder, &steps).await.unwrap_err(), &[cause]);
    }
}

#[tokio::test(start_paused = true)]
async fn named_files_resume_and_rescale() {
    let text: String = (0..600).map(|n| format!("{n},{}\n", "x".repeat(2000))).collect();
    let folder = Folder::new().with("a.csv", format!("n,text\n{text}"));
    let path = folder.path("a.csv").display().to_string();
    let job = |wire, copies| {
        let list = (0..4).fold(Rows::new(), |rows, turn| {
            rows.row([("turn", turn.into()), ("file", path.as_str().into())])
        });
        let read =
            ReadCsv::from_field("file").field("n", Type::Integer).field("text", Type::String);
        let listed = Transformation::new("listed").step("list", list);
        listed.step("read", read).copies(copies).step("wire", wire)
    };
    assert_resumes(700, |wire| job(wire, 1)).await;
    assert_rescales(700, job).await;
}
