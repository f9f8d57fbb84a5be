//! The system refuses the binary something. It says so, keeps the earlier output, and tidies up.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use crate::files::binary::Ended;
use crate::files::{Folder, assert_says};
use crate::recovery::file_sink::staged;

const BINARY: &str = env!("CARGO_BIN_EXE_samovar");
const OLD: &str = "old\n";
/// No file may have more than 25,600 bytes, which to a writer is like a full disk.
const SMALL_DISK: &str = "-f 50";
const SPILLING: &str = "--memory-limit 100K --spill-folder spill";

fn job(steps: &str) -> Folder {
    Folder::job(&format!("steps: [{steps}]")).with("out.csv", OLD)
}

/// Runs the job under a `ulimit`, with its own folder for the temporary one.
fn run_limited(folder: &Folder, limit: &str, options: &str) -> Ended {
    let script = format!("ulimit {limit} && exec \"$0\" run job.yaml {options}");
    let mut command = Command::new("sh");
    command.args(["-c", &script, BINARY]).current_dir(folder.path(""));
    Ended::of(command.env("NO_COLOR", "1").env("TMPDIR", folder.path("")))
}

/// Every file at any depth, but for the job and the lock on its checkpoints.
fn files(folder: &Folder) -> Vec<String> {
    let entries = walkdir::WalkDir::new(folder.path("")).sort_by_file_name().into_iter();
    let files = entries.map(Result::unwrap).filter(|it| it.file_type().is_file());
    let names =
        files.map(|it| it.path().strip_prefix(folder.path("")).unwrap().display().to_string());
    names.filter(|name| name != "job.yaml" && name != "saved/lock").collect()
}

#[track_caller]
fn assert_keeps_only(folder: &Folder, outputs: &[&str]) {
    assert_eq!(files(folder), outputs);
    outputs.iter().for_each(|name| assert_eq!(folder.read(name), OLD));
}

fn numbers(count: u64) -> String {
    (1..=count).fold("n\n".to_owned(), |text, n| text + &format!("{n}\n"))
}

/// Goes on until a child has ended.
fn ended(mut child: Child) -> Ended {
    drop(child.stdin.take());
    let stderr = std::io::read_to_string(child.stderr.take().unwrap()).unwrap();
    Ended { code: child.wait().unwrap().code().unwrap(), stdout: String::new(), stderr }
}

#[test]
fn a_full_disk_fails_each_writer() {
    let writers = [
        ("write_csv", "out.csv", ""),
        ("write_csv", "out.csv.gz", ""),
        ("write_csv", "out.zip", ""),
        ("write_csv", "out.csv", "file: { early: true }"),
        ("write_json", "out.jsonl", ""),
        ("write_arrow", "out.arrow", ""),
        ("write_xml", "out.xml", ""),
        #[cfg(feature = "parquet")]
        ("write_parquet", "out.parquet", ""),
        #[cfg(feature = "excel")]
        ("write_excel", "out.xlsx", ""),
        #[cfg(feature = "excel")]
        ("write_cells", "out.xlsx", ""),
    ];
    for (step, path, options) in writers {
        let yaml = format!("steps: [generate: 50000, {step}: {{ path: {path}, {options} }}]");
        let folder = Folder::job(&yaml).with(path, OLD);
        let said = run_limited(&folder, SMALL_DISK, "").with_code(1).stderr;
        assert_says(
            said,
            &[&format!("`{step}`: cannot write {path}: File too large"), "ulimit -f"],
        );
        assert_keeps_only(&folder, &[path]);
    }
}

/// The staged rows fit, and the sheet that is made of them does not.
#[cfg(feature = "excel")]
#[test]
fn a_disk_that_fills_while_a_workbook_is_made_fails_its_writer() {
    for step in ["write_excel", "write_cells"] {
        let yaml = format!("steps: [generate: 2000, {step}: {{ path: out.xlsx }}]");
        let folder = Folder::job(&yaml).with("out.xlsx", OLD);
        let said = run_limited(&folder, SMALL_DISK, "").with_code(1).stderr;
        assert_says(&said, &["cannot write out.xlsx", "File too large"]);
        assert!(!said.contains("panicked"), "{said}");
        assert_keeps_only(&folder, &["out.xlsx"]);
    }
}

#[test]
fn a_full_disk_under_one_output_keeps_the_others_back() {
    let folder = job("generate: 3, write_csv: out.csv, write_csv: { path: parts, parts: true }, \
                      write_csv: /dev/full");
    let said = folder.samovar("run job.yaml").with_code(1).stderr;
    assert_says(said, &["cannot write /dev/full: No space left", "free some space"]);
    assert_keeps_only(&folder, &["out.csv"]);
}

#[test]
fn rows_that_fill_the_disk_as_they_are_appended_are_taken_back() {
    let old = "n\n".repeat(12_000);
    let folder = job("generate: 1000, write_csv: { path: out.csv, file: { append: true } }");
    let folder = folder.with("out.csv", &old);
    assert_says(run_limited(&folder, SMALL_DISK, "").with_code(1).stderr, &["out.csv: File too"]);
    assert!(folder.read("out.csv") == old);
    assert_eq!(files(&folder), ["out.csv"]);
}

#[test]
fn a_full_or_missing_spill_folder_is_named() {
    let steps = [
        "sort: [n desc]",
        "unique: [n]",
        "group_by: { keys: [n], aggregates: { rows: count(*) } }",
        "watermark: { time: n, unit: ms }, unique: { keys: [n], expire: 100h }",
    ];
    for step in steps {
        let folder = job(&format!("generate: 100000, {step}, filter: n < 0, write_csv: out.csv"));
        for cause in ["No such file", "File too large"] {
            let said = run_limited(&folder, SMALL_DISK, SPILLING).with_code(1).stderr;
            assert_says(said, &["cannot spill", "to spill:", cause, "`spill_folder`"]);
            assert_keeps_only(&folder, &["out.csv"]);
            fs::create_dir_all(folder.path("spill")).unwrap();
        }
    }
}

#[test]
fn checkpoints_that_do_not_fit_leave_nothing() {
    // Only the manifest has more than 512 bytes.
    let folder = job("generate: 5, filter: n > 0, sort: [n], unique: [n], write_csv: out.csv");
    let said = run_limited(&folder, "-f 1", "--checkpoint-dir saved").with_code(1).stderr;
    assert_says(said, &["cannot write saved/checkpoint-0000000004: File too large", "ulimit -f"]);
    assert_keeps_only(&folder, &["out.csv"]);

    folder.samovar("run job.yaml --checkpoint-dir saved").with_code(0);
    assert_eq!(folder.read("out.csv"), numbers(5));
}

#[test]
fn a_run_whose_output_filled_the_disk_resumes_when_there_is_room() {
    let folder = Folder::job(
        "{ batch_size: 100, steps: [generate: 8000, throttle: 20000, write_csv: out.csv] }",
    );
    let (folder, options) =
        (folder.with("out.csv", OLD), "--checkpoint-dir saved --checkpoint-every 1ms");
    assert_says(run_limited(&folder, SMALL_DISK, options).with_code(1).stderr, &["File too large"]);
    assert_eq!(folder.read("out.csv"), OLD);

    folder.samovar(&format!("run job.yaml {options}")).with_code(0);
    assert!(folder.read("out.csv") == numbers(8000));
    assert_eq!(staged(&folder.path("")).len(), 0);
}

#[test]
fn a_closed_pipe_fails_the_run() {
    let folder = job("generate: {}, write_csv: out.csv, write_csv: '-'");
    let mut command = folder.command("run job.yaml");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    assert_says(ended(child).with_code(1).stderr, &["cannot write standard output: Broken pipe"]);
    assert_keeps_only(&folder, &["out.csv"]);
}

#[test]
fn a_log_that_nobody_reads_fails_no_run() {
    let folder = job("generate: 3, log: {}, write_csv: out.csv");
    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    assert!(folder.command("run job.yaml").stderr(closed).status().unwrap().success());
    assert_eq!(folder.read("out.csv"), numbers(3));
}

/// Runs the job as a user who may write everything in its folder but the folder `locked`.
fn run_locked_out(folder: &Folder, options: &str) -> Ended {
    const NOBODY: u32 = 65_534;
    let allow = |name: &str, mode| {
        fs::set_permissions(folder.path(name), Permissions::from_mode(mode)).unwrap();
    };
    files(folder).iter().for_each(|name| allow(name, 0o666));
    [("", 0o777), ("job.yaml", 0o644), ("locked", 0o555)]
        .into_iter()
        .for_each(|it| allow(it.0, it.1));
    // Root may write anywhere, and another user may be unable to reach the binary by its path.
    let mut command = Command::new("/proc/self/fd/0");
    if fs::metadata(folder.path("")).unwrap().uid() == 0 {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.args(["run", "job.yaml"]).args(options.split_whitespace()).env("NO_COLOR", "1");
    let ended = Ended::of(command.stdin(File::open(BINARY).unwrap()).current_dir(folder.path("")));
    allow("locked", 0o755);
    ended
}

#[test]
fn a_read_only_folder_is_named() {
    let cases = [
        ("locked/out.csv", "", 3, "cannot write locked/out.csv: cannot make a file in"),
        ("locked/new/out.csv", "", 3, "cannot write locked/new/out.csv"),
        (
            "/dev/null",
            "--memory-limit 100K --spill-folder locked",
            1,
            "cannot spill rows to locked",
        ),
        ("/dev/null", "--report locked/report.json", 3, "cannot write locked/report.json"),
        ("new.csv", "--checkpoint-dir locked", 3, "cannot keep checkpoints in locked"),
    ];
    for (path, options, code, cause) in cases {
        let folder =
            job(&format!("generate: 50000, sort: [n], write_csv: out.csv, write_csv: {path}"));
        let folder = folder.with("locked/out.csv", OLD);
        let said = run_locked_out(&folder, options).with_code(code).stderr;
        assert_says(said, &[cause, "Permission denied"]);
        assert_keeps_only(&folder, &["locked/out.csv", "out.csv"]);
    }
}

#[cfg(feature = "excel")]
#[test]
fn a_missing_temporary_folder_is_named() {
    let folder = job("generate: 3, write_csv: out.csv, write_excel: out.xlsx");
    let ended = Ended::of(folder.command("run job.yaml").env("TMPDIR", "lost")).with_code(1);
    assert_says(ended.stderr, &["cannot write out.xlsx: cannot make a file in lost"]);
    assert_keeps_only(&folder, &["out.csv"]);
}

#[test]
fn a_staged_file_that_vanishes_keeps_every_output_back() {
    let folder = job("read_csv: { path: '-', fields: { n: integer } }, write_csv: out.csv, \
                      write_csv: second/out.csv, write_csv: '-'");
    let folder = folder.with("second/out.csv", OLD);
    let mut command = folder.command("run job.yaml");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(b"n\n42\n").unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "42"));

    fs::remove_file(staged(&folder.path("second")).remove(0)).unwrap();
    let said = ended(child).with_code(1).stderr;
    assert_says(said, &["cannot write second/out.csv", ".tmp, which held its rows, is gone"]);
    assert_keeps_only(&folder, &["out.csv", "second/out.csv"]);
}

#[test]
fn an_input_that_vanishes_before_its_turn_is_named() {
    let folder = job("read_csv: in/*.csv, write_csv: out.csv, write_csv: '-'");
    let folder = (0..300).fold(folder, |it, n| it.with(&format!("in/{n:03}.csv"), numbers(5000)));
    let mut command = folder.command("run job.yaml");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // The pipe holds the run back until more is read.
    let mut output = child.stdout.take().unwrap();
    output.read_exact(&mut [0]).unwrap();
    fs::remove_dir_all(folder.path("in")).unwrap();
    std::io::copy(&mut output, &mut std::io::sink()).unwrap();
    assert_says(ended(child).with_code(1).stderr, &["`read_csv`", "in/", ".csv: No such file"]);
    assert_keeps_only(&folder, &["out.csv"]);
}

#[test]
fn a_run_fails_when_its_checkpoints_vanish() {
    let yaml = "params: { rate: 10 }\nbatch_size: 1\nsteps: [generate: 5000, throttle: '${rate}', \
                log: { message: moving, rows: 1 }, write_csv: out.csv]";
    let folder = Folder::job(yaml).with("out.csv", OLD);
    let mut command = folder.command("run job.yaml --checkpoint-dir saved --checkpoint-every 1ms");
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(child.stderr.take().unwrap());
    assert!(said.by_ref().lines().any(|line| line.unwrap().contains("moving")));

    fs::remove_file(folder.path("saved/lock")).unwrap();
    let said = std::io::read_to_string(said).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert_says(said, &["too many checkpoints in a row", "saved/lock has been removed"]);
    assert_eq!(folder.read("out.csv"), OLD);

    fs::remove_dir_all(folder.path("saved")).unwrap();
    folder.samovar("run job.yaml --checkpoint-dir saved --param rate=1e9").with_code(0);
    assert!(folder.read("out.csv") == numbers(5000));
    assert_eq!(staged(&folder.path("")).len(), 0);
}

/// With one more each time, a later step is the one that is refused.
#[test]
fn too_few_descriptors_are_named_wherever_they_run_out() {
    for options in [SPILLING.to_owned(), format!("{SPILLING} --checkpoint-dir saved")] {
        let fails = |limit: &u32| {
            let folder = job("read_csv: in.csv, sort: [n], write_csv: out.csv");
            let folder = folder.with("in.csv", numbers(20_000));
            fs::create_dir(folder.path("spill")).unwrap();
            let Ended { code, stderr, .. } = run_limited(&folder, &format!("-n {limit}"), &options);
            if code == 0 {
                assert!(folder.read("out.csv") == numbers(20_000));
                return false;
            }
            assert_says(&stderr, &["Too many open files", "help: "]);
            assert!(!stderr.contains("panicked"), "{stderr}");
            fs::remove_file(folder.path("in.csv")).unwrap();
            assert_keeps_only(&folder, &["out.csv"]);
            true
        };
        assert!((1..30).contains(&(5..35).take_while(fails).count()));
    }
}
