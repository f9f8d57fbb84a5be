//! What the binary logs, where, and what it never does.

use serde_json::Value;

use super::binary::Ended;
use super::{Folder, assert_says};

const CHATTY: &str = "steps: [generate: 2, log: seen]";

fn objects(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_level_chooses_what_is_logged() {
    let log = |options| Folder::job(CHATTY).samovar(&format!("run -q job.yaml {options}")).stderr;
    assert_eq!(log("").lines().count(), 2);
    assert_eq!(log("--log-level warn"), "");
    assert_says(log("--log-level info"), &["seen", "I=0, O=0, R=0, W=2, U=0, E=0"]);
}

#[test]
fn as_json_every_line_is_an_object() {
    let folder = Folder::job("steps:\n  - generate: 2\n  - compute: { z: 1 / (n - 2) }\n");
    let events = objects(&folder.samovar("run job.yaml --log-format json").with_code(1).stderr);
    assert!(events.iter().any(|event| event["span"]["step"] == "generate"));
    let error = events.last().unwrap();
    assert_eq!([&error["level"], &error["step"], &error["field"]], ["ERROR", "compute", "z"]);
    assert_eq!(error["line"], 3);
}

#[test]
fn a_log_file_takes_the_log_and_is_added_to() {
    let folder = Folder::job(CHATTY);
    for _ in 0..2 {
        let ended = folder.samovar("run job.yaml --log-file run.log --log-rotation never");
        assert!(!ended.with_code(0).stderr.contains("seen"));
    }
    assert_eq!(folder.read("run.log").matches("seen").count(), 4);
}

#[test]
fn a_rotated_log_file_has_the_date_in_its_name() {
    let folder = Folder::job(CHATTY);
    folder.samovar("run job.yaml --log-file run.log --log-format json").with_code(0);
    let dated = folder.names().into_iter().rfind(|name| name.starts_with("run.log.2")).unwrap();
    assert_eq!(objects(&folder.read(&dated)).last().unwrap()["status"], "finished");
}

#[test]
fn values_from_the_environment_reach_no_log_error_or_report() {
    let jobs = [
        "steps: [read_csv: '${env.TOKEN}.csv']",
        "vars: { rows: '${env.TOKEN}' }\nsteps: [generate: '${rows}']",
        "steps: [rows: [key: '${env.TOKEN}'], log, abort]",
        "steps: [generate: 1, compute: { x: 'cast(${env.TOKEN} as int)' }]",
    ];
    let long = format!("hunter2\"\\{}", "0123456789".repeat(22));
    for (job, token) in jobs.iter().flat_map(|job| [(job, "hunter2"), (job, &long)]) {
        for options in ["", "--log-format json", "--log-file log --log-rotation never"] {
            let folder = Folder::job(job).with("log", "");
            let arguments = format!("run job.yaml --log-level trace --report report {options}");
            let ended = Ended::of(folder.command(&arguments).env("TOKEN", token));
            let said = ended.stderr + &folder.read("log") + &folder.read("report");
            assert!(!said.contains("hunter2"), "{said}");
            assert_says(folder.read("report"), &["${env.TOKEN}"]);
        }
    }
}

#[test]
fn data_is_written_with_the_values_that_logs_hide() {
    let folder = Folder::job("steps: [rows: [key: '${env.TOKEN}'], write_csv: '-']");
    let ended = Ended::of(folder.command("run job.yaml").env("TOKEN", "hunter2"));
    assert_eq!(ended.stdout, "key\nhunter2\n");
}

#[test]
fn a_secret_that_is_given_on_the_command_line_is_hidden() {
    let folder = Folder::job(
        "params: { db: ~ }\nsteps: [generate: 1, abort: { message: '${api_token} ${db} ${day}' }]",
    );
    let given = "--var api_token=oolong --param db=mysql://ada:sencha@here/shop --var day=monday";
    let ended = folder.samovar(&format!("run job.yaml --report report.json {given}")).with_code(1);
    for text in [ended.stderr, folder.read("report.json")] {
        assert_says(text, &["******** mysql://ada:********@here/shop monday"]);
    }
}
