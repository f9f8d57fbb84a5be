//! The `file` option of the writers, and `write_text`.

use samovar::steps::{FileOptions, Generate, WriteCsv, custom};
use samovar::{Error, Flow, Input, Output, Result, Step, Transformation};

use super::{Folder, assert_says};

const ROWS: &str = "rows: [{ n: 1, to: a }, { n: 2, to: b }, { n: 3, to: a }]";

async fn run(folder: &Folder, steps: &str) -> Result<()> {
    folder.load(&format!("batch_size: 2\nsteps: [{ROWS}, {steps}]"))?.run().await.map(drop)
}

#[tokio::test]
async fn files_are_numbered_or_named_by_a_field() {
    let folder = Folder::new();
    let steps = "write_csv: { path: '${here}/n', file: { rows: 2, suffix: '{{{#09}.csv', columns: { N: n } } },
        compute: { to: \"concat('${here}/', \\\"to\\\")\" },
        write_json: { path: '', file: { path_field: to, suffix: .jsonl, columns: { n: n } } }";
    run(&folder, steps).await.unwrap();
    assert_eq!(folder.names(), ["a.jsonl", "b.jsonl", "n{09.csv", "n{10.csv"]);
    assert_eq!([folder.read("n{09.csv"), folder.read("n{10.csv")], ["N\n1\n2\n", "N\n3\n"]);
    assert_eq!(folder.read("a.jsonl"), "{\"n\":1}\n{\"n\":3}\n");
}

#[tokio::test]
async fn appending_keeps_what_is_there_and_a_failure_adds_nothing() {
    let folder = Folder::new();
    let step = "write_csv: { path: '${here}/log', file: { append: true, columns: { n: n } } }";
    run(&folder, step).await.unwrap();
    run(&folder, &format!("{step}, compute: {{ x: 1 / (n - 3) }}, write_csv: '${{here}}/x'"))
        .await
        .unwrap_err();
    run(&folder, step).await.unwrap();
    assert_eq!(
        (folder.names(), &*folder.read("log")),
        (vec!["log".to_owned()], "n\n1\n2\n3\n1\n2\n3\n")
    );
    let array = "write_json: { path: '${here}/a.json', file: { append: true } }";
    assert_says(run(&folder, array).await.unwrap_err(), &["cannot be appended to"]);
}

#[tokio::test]
async fn appended_rows_start_on_a_line_of_their_own() {
    let folder = Folder::new().with("log", "n\n0");
    let step = "write_csv: { path: '${here}/log', file: { append: true, columns: { n: n } } }";
    run(&folder, step).await.unwrap();
    assert_eq!(folder.read("log"), "n\n0\n1\n2\n3\n");
}

#[tokio::test]
async fn two_steps_that_append_to_a_new_file_give_it_one_header() {
    let folder = Folder::new();
    let step = "write_csv: { path: '${here}/log', file: { append: true, columns: { n: n } } }";
    run(&folder, &format!("{step}, {step}")).await.unwrap();
    assert_eq!(folder.read("log"), "n\n1\n2\n3\n1\n2\n3\n");
}

#[tokio::test]
async fn two_steps_that_append_to_a_new_compressed_file_give_it_one_header() {
    for name in ["log.gz", "log.zst"] {
        let (folder, path) = (Folder::new(), format!("'${{here}}/{name}'"));
        let step =
            format!("write_csv: {{ path: {path}, file: {{ append: true, columns: {{ n: n }} }} }}");
        run(&folder, &format!("{step}, {step}")).await.unwrap();
        let read = folder.load(&format!("steps: [read_csv: {path}]")).unwrap();
        assert_eq!(read.collect::<i64>().await.unwrap(), [1, 2, 3, 1, 2, 3]);
    }
}

#[tokio::test]
async fn without_rows_a_file_has_its_header_is_blank_or_stays() {
    for (choice, text) in [("header", "n,to\n"), ("blank", ""), ("nothing", "old")] {
        let folder = Folder::new().with("out", "old");
        let step =
            format!("write_csv: {{ path: '${{here}}/out', file: {{ if_empty: {choice} }} }}");
        run(&folder, &format!("filter: n > 5, {step}")).await.unwrap();
        assert_eq!((folder.names().len(), &*folder.read("out")), (1, text));
    }
}

#[tokio::test]
async fn an_early_file_stays_when_the_run_fails_after_its_step() {
    struct FailsAtTheEnd;

    impl Step for FailsAtTheEnd {
        async fn process_row(&mut self, input: &mut Input, _: &mut Output) -> Result<Flow> {
            input.get_batch();
            if input.is_ended() { Err(Error::new("too late")) } else { Ok(Flow::NeedInput) }
        }
    }

    for (file, names) in [(FileOptions::new().early(), vec!["out"]), (FileOptions::new(), vec![])] {
        let folder = Folder::new();
        let writer = WriteCsv::new(folder.path("out").display().to_string()).file(file);
        let steps =
            Transformation::new("early").step("numbers", Generate::new(3)).step("file", writer);
        steps.step("fails", custom(|| FailsAtTheEnd)).run().await.unwrap_err();
        assert_eq!(folder.names(), names);
    }
}

#[tokio::test]
async fn text_is_written_as_it_is_told() {
    let folder = Folder::new();
    let steps = "compute: { to: \"case n when 1 then 'a||b' when 2 then 'Zoë ~€~' end\" },
        write_text: { path: '${here}/out', separator: '||', quote: '~', line_end: '', between: /,
          header: <, footer: '!', end: '>', formats: { n: '00' }, nulls: { to: '-' }, widths: { to: 7 },
          encoding: ascii, lossy: true }";
    run(&folder, steps).await.unwrap();
    assert_eq!(folder.read("out"), "<01||~a||b   ~/02||~Zo? ~~?~~~/03||-!>");
}

/// A link in the other spelling makes a folder look as if its file system ignored case.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn names_that_differ_only_in_case_are_refused_where_they_are_one_file() {
    let folder = Folder::new().with("out/old", "");
    let steps = "compute: { to: \"concat('${here}/out/', case n when 1 then 'a' else 'A' end)\" },
        write_csv: { path: '', file: { path_field: to, columns: { n: n } } }";
    run(&folder, steps).await.unwrap();
    assert_eq!([folder.read("out/a"), folder.read("out/A")], ["n\n1\n", "n\n2\n3\n"]);
    std::os::unix::fs::symlink("out", folder.path("OUT")).unwrap();
    assert_says(run(&folder, steps).await.unwrap_err(), &["another spelling"]);
    let two = "write_csv: '${here}/out/b', write_csv: '${here}/out/B'";
    assert_says(run(&folder, two).await.unwrap_err(), &["writes the same file"]);
}
