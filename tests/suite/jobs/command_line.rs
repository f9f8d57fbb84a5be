//! Jobs through the binary.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::files::{Folder, assert_says};

const NIGHTLY: &str = "
params: { rate: 500 }
entries:
  - { name: before, run: note.yaml }
  - variables: { set: { file: totals.csv } }
  - { name: slow, run: slow.yaml, on_failure: abort, on_success: [] }
  - abort: it has failed
";
const NOTE: &str = "steps: [generate: 1, write_csv: { path: notes.csv, file: { append: true } }]";
const SLOW: &str = "
batch_size: 10
steps:
  - generate: 100000
  - throttle: ${rate}
  - group_by: { aggregates: { total: sum(n) } }
  - write_csv: ${file}
";

fn nightly() -> Folder {
    Folder::job(NIGHTLY).with("note.yaml", NOTE).with("slow.yaml", SLOW)
}

#[test]
fn a_job_that_is_killed_resumes_inside_its_transformation() {
    let (folder, run) = (nightly(), "run job.yaml --checkpoint-dir saved --checkpoint-every 50ms");
    let mut command = folder.command(&format!("{run} --log-level debug"));
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("slow") && line.contains("Checkpoint 2 is complete")));
    child.kill().unwrap();
    child.wait().unwrap();

    folder.samovar(&format!("{run} --param rate=1e9 --report report.json")).with_code(0);
    assert_eq!(folder.read("totals.csv"), "total\n5000050000\n");
    assert_eq!(folder.read("notes.csv"), "n\n1\n");
    let entries = &folder.json("report.json")["entries"];
    assert_eq!([&entries[0]["runs"], &entries[2]["runs"]], [0, 1]);
    assert!(entries[2]["written"].as_u64().unwrap() < 100_000, "{entries}");
}

#[test]
fn the_options_for_a_savepoint_are_refused_for_a_job() {
    let run = "run job.yaml --checkpoint-dir saved --drain --savepoint-dir kept";
    let said = Folder::job("entries: [log: hello]").samovar(run).with_code(7).stderr;
    assert_says(said, &["`--drain`", "`--savepoint-dir`"]);
}

#[test]
fn a_job_is_checked_and_drawn() {
    let folder = nightly();
    assert_eq!(folder.samovar("check job.yaml").with_code(0).stderr, "job.yaml: ok\n");
    let picture = folder.samovar("graph job.yaml").with_code(0).stdout;
    assert_says(
        picture,
        &["before (run)\n▼\nvariables", "slow (run)\n└─ failure ─▶ abort (abort)"],
    );
    assert_says(folder.samovar("steps --entries").with_code(0).stdout, &["condition"]);
    assert_says(folder.samovar("schema --job").with_code(0).stdout, &["on_failure"]);
    folder.samovar("preview job.yaml").with_code(7);
}

#[test]
fn kitchen_fails_only_for_an_error() {
    let folder = crate::kettle::copy_of_cases().with("no.yaml", "entries: [condition: 'false']");
    folder.samovar("kitchen -file=TRANS.kjb -param:text=given").with_code(0);
    assert!(folder.read("notes.txt").ends_with("given\n"));
    assert_says(folder.samovar("kitchen /file:ABORT.kjb").with_code(1).stderr, &["gave up"]);
    folder.samovar("kitchen -file=JOB-refused.kjb").with_code(7);
    folder.samovar("kitchen -file=no.yaml").with_code(0);
    folder.samovar("run no.yaml").with_code(1);
}

#[test]
fn a_secret_that_only_a_child_uses_is_hidden() {
    let child = "steps: [generate: 1, abort: 'the key ${env.KEY} is wrong']";
    let folder = Folder::job("entries: [run: child.yaml]").with("child.yaml", child);
    let mut command = folder.command("run job.yaml");
    let said =
        crate::files::binary::Ended::of(command.env("KEY", "hunter2hunter2")).with_code(1).stderr;
    assert!(said.contains("is wrong") && !said.contains("hunter2"), "{said}");
}

#[test]
fn a_password_in_an_error_reaches_neither_the_log_file_nor_the_report() {
    let folder = Folder::job("entries: [abort: 'cannot reach mysql://ada:oolong@db']");
    let run = "run job.yaml --log-file log --log-rotation never --report report.json";
    folder.samovar(run).with_code(1);
    for text in ["log", "report.json"].map(|name| folder.read(name)) {
        assert!(text.contains("cannot reach") && !text.contains("oolong"), "{text}");
    }
}

#[test]
fn a_file_of_variables_is_in_utf_8() {
    let job =
        "entries: [variables: { file: set.properties }, write_file: { path: out, text: '${who}' }]";
    let folder = Folder::job(job).with("set.properties", b"# caf\xe9\nwho=Zo\xc3\xab");
    folder.samovar("run job.yaml").with_code(0);
    assert_eq!(folder.read("out"), "Zoë");
    let folder = folder.with("set.properties", b"who=Zo\xeb\n");
    assert_says(folder.samovar("run job.yaml").stderr, &["`who` in set.properties is not UTF-8"]);
}

#[cfg(feature = "sqlite")]
#[test]
fn a_transformation_can_ask_for_its_jobs_row_in_the_log_table() {
    let job = "
log_tables: { url: 'sqlite:log.db', runs: { table: runs }, create: true }
entries: [run: load.yaml]";
    let load =
        "steps: [generate: 1, get_log_entry: { batch: run, of_job: true }, write_csv: out.csv]";
    let folder = Folder::job(job).with("load.yaml", load);
    for run in 1..=2 {
        folder.samovar("run job.yaml").with_code(0);
        assert_eq!(folder.read("out.csv"), format!("n,run\n1,{run}\n"));
    }
}
