//! Checkpoints and savepoints through the binary.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use crate::files::Folder;
use crate::files::binary::Ended;

/// Its `log` step shows that rows are moving.
const JOB: &str = "
params: { rate: 200 }
batch_size: 10
steps:
  - generate: 100000
  - throttle: ${rate}
  - log: { message: moving, rows: 1 }
  - name: totals
    group_by: { aggregates: { rows: count(*), total: sum(n) } }
  - write_csv: totals.csv
";
const RUN: &str = "run job.yaml --checkpoint-dir saved --checkpoint-every 1h";
const TOTALS: &str = "rows,total\n100000,5000050000\n";

/// Sends SIGTERM once rows are moving. Returns the exit code and the rest of standard error.
fn terminate(folder: &Folder, options: &str) -> (i32, String) {
    let mut child =
        folder.command(&format!("{RUN} {options}")).stderr(Stdio::piped()).spawn().unwrap();
    let mut stderr = BufReader::new(child.stderr.take().unwrap());
    assert!(stderr.by_ref().lines().any(|line| line.unwrap().contains("moving")));
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -TERM {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
    let rest = std::io::read_to_string(stderr).unwrap();
    (child.wait().unwrap().code().unwrap(), rest)
}

#[test]
fn sigterm_stops_with_a_savepoint_and_the_same_command_resumes() {
    let folder = Folder::job(JOB);
    let (code, said) = terminate(&folder, "");
    assert!(code == 130 && said.contains("savepoint: saved/savepoint-"), "{code}: {said}");
    assert!(!folder.path("totals.csv").exists());

    let listed = folder.samovar("checkpoints saved").with_code(0).stdout;
    for expected in ["saved/savepoint-", "saved/checkpoint-0000000001", "totals", "count(*)"] {
        assert!(listed.contains(expected), "{listed}");
    }
    let resumed = folder.samovar(&format!("{RUN} --param rate=1e9")).with_code(0);
    assert!(resumed.stderr.contains("resumed from checkpoint 1"), "{}", resumed.stderr);
    assert_eq!(folder.read("totals.csv"), TOTALS);

    assert!(folder.samovar(RUN).with_code(3).stderr.contains("has finished"));
    folder.samovar(&format!("{RUN} --param rate=1e9 --fresh")).with_code(0);
}

#[test]
fn a_run_can_start_from_a_savepoint_with_another_checkpoint_folder() {
    let folder = Folder::job(JOB);
    let (_, said) = terminate(&folder, "--savepoint-dir kept");
    let savepoint = said.lines().find_map(|line| line.strip_prefix("savepoint: ")).unwrap();
    std::fs::remove_dir_all(folder.path("saved")).unwrap();
    folder
        .samovar(&format!("run job.yaml --checkpoint-dir other --from {savepoint} -p rate=1e9"))
        .with_code(0);
    assert_eq!(folder.read("totals.csv"), TOTALS);
}

#[test]
fn with_drain_sigterm_finishes_the_run() {
    let folder = Folder::job(JOB);
    assert_eq!(terminate(&folder, "--drain").0, 0);
    let totals = folder.read("totals.csv");
    let (rows, total) = totals.lines().nth(1).unwrap().split_once(',').unwrap();
    let rows: u64 = rows.parse().unwrap();
    assert_eq!(total, (rows * (rows + 1) / 2).to_string());
}

#[test]
fn a_damaged_checkpoint_is_named_and_nothing_runs() {
    let folder = Folder::job(JOB);
    terminate(&folder, "");
    let folder = folder.with("saved/checkpoint-0000000001", "garbage");
    for (command, code) in [(RUN, 3), ("checkpoints saved", 1)] {
        let said = folder.samovar(command).with_code(code).stderr;
        assert!(said.contains("saved/checkpoint-0000000001: it is damaged"), "{said}");
    }
}

#[test]
fn checkpoint_options_need_a_folder() {
    for option in
        ["--checkpoint-every 1s", "--checkpoint-mode unaligned", "--fresh", "--restarts 1"]
    {
        let refused = Folder::job(JOB).samovar(&format!("run job.yaml {option}")).with_code(2);
        assert!(refused.stderr.contains("--checkpoint-dir"), "{}", refused.stderr);
    }
}

#[test]
fn standard_input_and_pipes_are_refused_with_checkpoints() {
    for path in ["'-'", "/dev/stdin"].into_iter().take(if cfg!(unix) { 2 } else { 1 }) {
        let folder = Folder::job(&format!("steps: [read_csv: {path}, write_csv: out.csv]"));
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(b"n\n1\n").unwrap();
        drop(writer);
        let refused = Ended::of(folder.command(RUN).stdin(reader)).with_code(7);
        assert!(refused.stderr.contains("cannot be read again"), "{}", refused.stderr);
        assert!(!folder.path("out.csv").exists());
    }
}
