//! An output file appears whole, and only when the run has succeeded.

use samovar::ErrorKind;

use super::{Folder, assert_says, mistake};

#[tokio::test]
async fn success_replaces_the_file_and_makes_missing_folders() {
    let folder = Folder::new().with("out.csv", "old");
    let yaml = "steps: [generate: 2, write_csv: '${here}/out.csv', write_csv: '${here}/a/b.csv']";
    folder.load(yaml).unwrap().run().await.unwrap();
    assert_eq!([folder.read("out.csv"), folder.read("a/b.csv")], ["n\n1\n2\n"; 2]);
    assert_eq!(folder.names(), ["a", "out.csv"]);
}

#[tokio::test]
async fn a_failure_in_a_later_step_leaves_the_old_file() {
    let folder = Folder::new().with("out.csv", "old");
    let yaml = "steps: [generate: 50000, write_csv: '${here}/out.csv', abort: { when: n = 50000 }]";
    let error = folder.load(yaml).unwrap().run().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Failed);
    assert_eq!(folder.read("out.csv"), "old");
    assert_eq!(folder.names(), ["out.csv"]);
}

#[tokio::test]
async fn a_cancelled_run_leaves_nothing() {
    let folder = Folder::new();
    let endless = folder.load("steps: [generate, write_csv: '${here}/out.csv']").unwrap();
    let run = endless.execute().await.unwrap();
    assert!(!folder.path("out.csv").exists());
    run.kill_all_no_wait();
    assert_eq!(run.wait_until_finished().await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(folder.names().is_empty());
}

#[tokio::test]
async fn a_file_can_be_rewritten_in_place() {
    let folder = Folder::new().with("n.csv", "n\n1\n2\n");
    let yaml = "steps: [read_csv: '${here}/n.csv', filter: n > 1, write_csv: '${here}/n.csv']";
    folder.load(yaml).unwrap().run().await.unwrap();
    assert_eq!(folder.read("n.csv"), "n\n2\n");
}

#[tokio::test]
async fn options_shape_the_text() {
    let folder = Folder::new();
    let yaml = "steps:
      - rows: [{ a: =1+1, b: x;y, c: -3 }]
      - write_csv:
          path: ${here}/out.csv
          header: false
          delimiter: ;
          crlf: true
          escape_formulas: true";
    folder.load(yaml).unwrap().run().await.unwrap();
    assert_eq!(folder.read("out.csv"), "\"'=1+1\";\"x;y\";-3\r\n");
}

#[tokio::test]
async fn a_path_that_cannot_be_honoured_is_refused() {
    let paths = [
        ("gs://bucket/out.csv", "`gs://` paths are not supported"),
        ("out.csv.xz", "`.xz`"),
        ("out.tar.gz", "`.tar.gz`"),
        ("out.zip/a.csv", "cannot be added to out.zip"),
        ("out.parquet", "`.parquet`"),
        ("~/out.csv", "${env.HOME}"),
        ("out/", "not the name of a file"),
    ];
    for (path, cause) in paths {
        assert_says(mistake(&format!("steps: [generate: 1, write_csv: '{path}']")).await, &[cause]);
    }
    let parquet = mistake("steps: [generate: 1, write_json: out.parquet]").await;
    assert_says(parquet, &["cannot write a `.parquet` file", "use `write_parquet`"]);
    let twice = mistake("steps: [generate: 1, write_csv: out.csv, write_csv: ./out.csv]").await;
    assert_says(twice, &["writes the same file"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_replaced_file_keeps_its_links_and_permissions() {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = Folder::new().with("real.csv", "old");
    fs::set_permissions(folder.path("real.csv"), Permissions::from_mode(0o600)).unwrap();
    symlink("real.csv", folder.path("link.csv")).unwrap();
    let yaml = "steps: [generate: 1, write_csv: '${here}/link.csv']";
    folder.load(yaml).unwrap().run().await.unwrap();
    assert_eq!(folder.read("real.csv"), "n\n1\n");
    assert_eq!(folder.path("real.csv").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
