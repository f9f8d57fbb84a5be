//! How the binary ends: its exit code, its report, and what it leaves.

use super::{Folder, assert_says};

#[test]
fn each_way_to_fail_has_its_code_and_keeps_the_old_output() {
    let failures = [
        ("generate: 3, abort: no rows wanted", 1, "no rows wanted"),
        ("read_csv: lost.csv", 3, "lost.csv"),
        ("generate: 3, write_csv: job.yaml/a.csv", 3, "cannot write"),
        ("generate: 3, filter: m > 0", 7, "no field `m`"),
        ("generate: [", 7, "not valid YAML"),
    ];
    for (steps, code, cause) in failures {
        let folder =
            Folder::job(&format!("steps: [{steps}, write_csv: out.csv]")).with("out.csv", "old");
        let ended = folder.samovar("run job.yaml --report report.json").with_code(code);
        assert_says(ended.stderr, &[cause]);
        assert_eq!(folder.json("report.json")["status"], "failed");
        assert_says(&folder.json("report.json")["error"], &[cause]);
        assert_eq!(folder.read("out.csv"), "old");
        assert_eq!(folder.names(), ["job.yaml", "out.csv", "report.json"]);
    }
}

#[test]
fn wrong_usage_is_2() {
    let folder = Folder::job("steps: [generate: 1]");
    for option in ["--fast", "--param rows", "--memory-limit lots", "--log-level loud"] {
        let ended = folder.samovar(&format!("run job.yaml {option}")).with_code(2);
        assert_says(ended.stderr, &[option.split(' ').next().unwrap()]);
    }
}

#[test]
fn a_lost_file_or_an_undeclared_parameter_is_7() {
    let folder = Folder::job("steps: [generate: 1]");
    assert_says(folder.samovar("run lost.yaml").with_code(7).stderr, &["cannot read lost.yaml"]);
    assert_says(folder.samovar("run job.yaml -p a=1").with_code(7).stderr, &["no parameter `a`"]);
}

#[test]
fn the_report_has_every_steps_counters() {
    let folder = Folder::job("steps: [generate: 10, filter: n > 7, write_csv: out.csv]");
    folder.samovar("run job.yaml --report report.json").with_code(0);
    let report = folder.json("report.json");
    assert_eq!(report["status"], "finished");
    assert!(report["error"].is_null());
    assert_eq!(report["steps"][1]["name"], "filter");
    assert_eq!(report["steps"][1]["read"], 10);
    assert_eq!(report["steps"][2]["output"], 3);
}

#[cfg(unix)]
#[test]
fn a_signal_cancels_a_run_that_waits_for_input() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::{Command, Stdio};

    let yaml = "steps:
      - read_csv: { path: '-', fields: { n: integer } }
      - write_csv: out.csv
      - write_csv: '-'";
    for signal in ["INT", "TERM"] {
        let folder = Folder::job(yaml).with("out.csv", "old");
        let mut command = folder.command("run job.yaml --report report.json");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        // Standard input stays open, and a row that has come through shows that the run is on.
        let mut input = child.stdin.take().unwrap();
        input.write_all(b"n\n42\n").unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "42"));

        let kill = format!("kill -{signal} {}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert_eq!(child.wait().unwrap().code(), Some(130));
        assert_eq!(folder.json("report.json")["status"], "cancelled");
        assert_eq!(folder.read("out.csv"), "old");
        assert_eq!(folder.names(), ["job.yaml", "out.csv", "report.json"]);
    }
}
