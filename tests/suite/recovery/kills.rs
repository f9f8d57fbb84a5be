//! The real binary is killed at random moments and resumed by the same command.
//!
//! `KILLS=500 cargo test --test suite kills` sets how many kills there are in each mode.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::process::Stdio;
use std::time::Duration;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::files::Folder;

const ROWS: u64 = 20_000;
const USERS: u64 = 50;

/// Numbered rows through a shuffle, a join and a window. Rows are up to 200 ms out of order.
const JOB: &str = "
params: { rate: 20000 }
batch_size: 128
steps:
  - name: users
    read_json: users.jsonl
  - name: events
    read_csv: events-*.csv
  - throttle: ${rate}
  - watermark: { time: ts, unit: ms, delay: 200ms }
  - name: named
    join: { table: users, keys: [user] }
    copies: 2
  - name: teams
    window: { tumbling: 1s, keys: [team], aggregates: { rows: count(*), total: sum(n) } }
    copies: 3
  - sort: [window_start, team]
  - select: [window_start, team, rows, total]
  - write_csv: windows.csv
  - from: named
    select: [n, team]
  - write_csv: { path: parts, header: false, parts: { age: 50ms } }
";

fn inputs() -> Folder {
    let lines = |rows: std::ops::Range<u64>, line: fn(u64) -> String| {
        rows.fold(String::new(), |mut text, n| {
            writeln!(text, "{}", line(n)).unwrap();
            text
        })
    };
    let users = lines(0..USERS, |user| format!(r#"{{"user":{user},"team":"team {}"}}"#, user % 7));
    (0..4).fold(Folder::job(JOB).with("users.jsonl", users), |folder, file| {
        let rows = file * ROWS / 4..(file + 1) * ROWS / 4;
        let events = lines(rows, |n| {
            format!("{n},{},{},{}", 1000 + n - n * 7919 % 200, n * 31 % USERS, "x".repeat(100))
        });
        folder.with(&format!("events-{file}.csv"), format!("n,ts,user,padding\n{events}"))
    })
}

/// What a finished run has written.
#[derive(PartialEq)]
struct Output {
    windows: String,
    /// The lines of all parts, sorted.
    rows: Vec<String>,
}

fn output(folder: &Folder) -> Output {
    let parts = std::fs::read_dir(folder.path("parts")).unwrap().map(|entry| entry.unwrap().path());
    let texts: Vec<String> = parts.map(|part| std::fs::read_to_string(part).unwrap()).collect();
    let mut rows: Vec<String> =
        texts.iter().flat_map(|text| text.lines().map(str::to_owned)).collect();
    rows.sort();
    assert!(!folder.names().iter().any(|name| name.starts_with('.')), "{:?}", folder.names());
    Output { windows: folder.read("windows.csv"), rows }
}

/// Kills and resumes one run until it finishes. Its first life is up to `millis` long. Returns how
/// many kills hit it.
pub fn run_with_kills(folder: &Folder, mode: &str, millis: u64, random: &mut TestRng) -> u32 {
    kill_until(folder, &format!("--checkpoint-mode {mode}"), "checkpoints/finished", millis, random)
}

/// The same with any `options`, until the file `finished` is there.
pub fn kill_until(
    folder: &Folder,
    options: &str,
    finished: &str,
    millis: u64,
    random: &mut TestRng,
) -> u32 {
    let command =
        format!("run job.yaml -q --checkpoint-dir checkpoints --checkpoint-every 10ms {options}");
    let mut kills = 0;
    while !folder.path(finished).exists() {
        let mut child = folder.command(&command).stderr(Stdio::piped()).spawn().unwrap();
        // Lives get longer, so that the run ends even on a machine that is very slow.
        let longest = millis + 20 * u64::from(kills);
        std::thread::sleep(Duration::from_micros(random.next_u64() % (longest * 1000)));
        child.kill().unwrap();
        let ended = child.wait_with_output().unwrap();
        let said = String::from_utf8_lossy(&ended.stderr);
        assert!(
            matches!(ended.status.code(), None | Some(0)) && said.is_empty(),
            "{options}: {said}"
        );
        kills += u32::from(ended.status.code().is_none());
    }
    kills
}

pub fn wanted_kills() -> u32 {
    std::env::var("KILLS").map_or(8, |kills| kills.parse().unwrap())
}

fn kill_in(mode: &str, check: fn(&Output, &Output)) {
    let straight = inputs();
    straight.samovar("run job.yaml --param rate=1e9").with_code(0);
    let expected = output(&straight);
    assert_eq!(expected.rows.len() as u64, ROWS);

    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let (mut kills, mut runs) = (0, 0);
    while kills < wanted_kills() {
        let folder = inputs();
        kills += run_with_kills(&folder, mode, 300, &mut random);
        runs += 1;
        check(&output(&folder), &expected);
    }
    println!("{mode}: {kills} kills in {runs} runs");
}

fn is_the_same(found: &Output, expected: &Output) {
    assert_eq!(found.windows, expected.windows);
    assert!(found.rows == expected.rows, "{} rows in the parts", found.rows.len());
}

fn has_lost_nothing(found: &Output, expected: &Output) {
    let counts = |output: &Output| {
        let mut counts: BTreeMap<String, u64> = BTreeMap::new();
        for line in output.windows.lines().skip(1) {
            let [start, team, rows, _] = line.split(',').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            *counts.entry(format!("{start} {team}")).or_default() += rows.parse::<u64>().unwrap();
        }
        counts
    };
    let found_counts = counts(found);
    assert!(counts(expected).iter().all(|(window, rows)| found_counts[window] >= *rows));
    let mut distinct = found.rows.clone();
    distinct.dedup();
    assert!(distinct == expected.rows, "{} distinct rows in the parts", distinct.len());
}

#[test]
fn aligned_gives_the_uninterrupted_output() {
    kill_in("aligned", is_the_same);
}

#[test]
fn unaligned_gives_the_uninterrupted_output() {
    kill_in("unaligned", is_the_same);
}

#[test]
fn at_least_once_loses_nothing() {
    kill_in("at-least-once", has_lost_nothing);
}
