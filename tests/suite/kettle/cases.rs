//! Runs each file in tests/kettle that has a `.expected` file beside it, as it is and converted.
//!
//! That file has sections, each under a line that starts with `## `:
//!
//! - `## arguments --param a=b`: more arguments, for the sections that follow
//! - `## rows STEP`: the CSV that leaves a step; with `## sorted STEP`, in any order
//! - `## run`: the run succeeds; `## file PATH`: and writes this text
//! - `## fails CODE`: the run ends with this exit code, and says each of the lines
//! - `## sql`: runs each line on the database `test.db`
//! - `## query SQL`: after the run, the CSV that this gives there
//! - `## only sqlite`: though it starts with `## sql`, it is not tried on servers
//! - `## unconverted`: the file is not converted
//!
//! A case runs in a copy of tests/kettle. `CASE=name` picks those whose paths hold the name.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::files::Folder;
use crate::files::binary::Ended;

pub const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kettle");

#[test]
fn each_file_gives_what_is_expected() {
    let wanted = std::env::var("CASE").unwrap_or_default();
    let mut cases = files();
    cases.retain(|it| it.extension().is_some_and(|it| it == "expected"));
    cases.retain(|it| it.to_string_lossy().contains(&wanted));
    assert!(!cases.is_empty());
    let failures =
        cases.iter().filter_map(|it| Some(format!("{}: {}", it.display(), check(it).err()?)));
    let failures = Vec::from_iter(failures);
    assert!(failures.is_empty(), "\n{}", failures.join("\n\n"));
}

/// Relative to [`CASES`].
pub fn files() -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(CASES).sort_by_file_name().into_iter().map(Result::unwrap);
    let files = entries.filter(|it| it.file_type().is_file());
    files.map(|it| it.path().strip_prefix(CASES).unwrap().to_owned()).collect()
}

pub fn copy_of_cases() -> Folder {
    files().iter().fold(Folder::new(), |folder, file| {
        folder.with(file.to_str().unwrap(), std::fs::read(Path::new(CASES).join(file)).unwrap())
    })
}

fn check(expected: &Path) -> Result<(), String> {
    check_once(expected, None, false)?;
    check_once(expected, None, true).map_err(|why| format!("after `convert`: {why}"))
}

/// With `database`, the connection `db` is sent to that URL.
pub fn check_once(expected: &Path, database: Option<&str>, converts: bool) -> Result<(), String> {
    let mut files = ["kjb", "hwf", "ktr", "hpl"].into_iter().map(|it| expected.with_extension(it));
    let file = files.find(|it| Path::new(CASES).join(it).exists()).ok_or("it has no file")?;
    let expected =
        format!("\n{}", std::fs::read_to_string(Path::new(CASES).join(expected)).unwrap());
    if converts && (expected.contains("\n## unconverted") || expected.contains("\n## fails 7")) {
        return Ok(());
    }
    let (folder, file) = (copy_of_cases(), file.display().to_string());
    Case { folder, file, database, arguments: "", has_run: false }.check(&expected, converts)
}

struct Case<'a> {
    folder: Folder,
    file: String,
    database: Option<&'a str>,
    arguments: &'a str,
    has_run: bool,
}

impl<'a> Case<'a> {
    fn check(mut self, expected: &'a str, converts: bool) -> Result<(), String> {
        for section in expected.split("\n## ").skip(1) {
            let (title, body) = section.split_once('\n').unwrap_or((section, ""));
            let (kind, subject) = title.split_once(' ').unwrap_or((title, ""));
            let actual = match kind {
                "unconverted" | "only" => continue,
                "arguments" => {
                    (self.arguments, self.has_run) = (subject, false);
                    continue;
                }
                "rows" | "sorted" => {
                    self.samovar(
                        &["preview", "--all", "--format", "csv", "--step", subject],
                        0,
                        converts,
                    )?
                    .stdout
                }
                "sql" => {
                    self.on_database(
                        "run",
                        "execute_sql",
                        "when: before, sql",
                        json!(Vec::from_iter(body.lines())),
                    )?;
                    continue;
                }
                "query" => {
                    if !std::mem::replace(&mut self.has_run, true) {
                        self.samovar(&["run"], 0, converts)?;
                    }
                    self.on_database(
                        "preview --all --format csv --step read_table",
                        "read_table",
                        "query",
                        json!(subject),
                    )?
                }
                "run" | "file" => {
                    if !std::mem::replace(&mut self.has_run, true) {
                        self.samovar(&["run"], 0, converts)?;
                    }
                    let text = || std::fs::read_to_string(self.folder.path(subject));
                    if kind == "run" {
                        String::new()
                    } else {
                        text().map_err(|why| format!("{title}: {why}"))?
                    }
                }
                "fails" => {
                    self.has_run = true;
                    let said = self.samovar(&["run"], subject.parse().unwrap(), converts)?.stderr;
                    match body.lines().find(|line| !converts && !said.contains(line)) {
                        Some(line) => return Err(format!("{line:?} is not in:\n{said}")),
                        None => continue,
                    }
                }
                _ => return Err(format!("`{kind}` is no kind of section")),
            };
            let lines = |text: &str| {
                let mut lines =
                    Vec::from_iter(text.trim_end_matches('\n').split('\n').map(str::to_owned));
                if kind == "sorted" {
                    lines[1..].sort();
                }
                lines
            };
            if lines(&actual) != lines(body) {
                return Err(format!("{title}: expected\n{body}\nbut found\n{actual}"));
            }
        }
        Ok(())
    }

    /// What a native step prints.
    fn on_database(
        &self,
        command: &str,
        step: &str,
        option: &str,
        value: serde_json::Value,
    ) -> Result<String, String> {
        let url = self.database.unwrap_or("sqlite:test.db");
        let yaml = format!("steps: [{{ {step}: {{ url: '{url}', {option}: {value} }} }}]");
        std::fs::write(self.folder.path("sql.yaml"), yaml).unwrap();
        let ended = self.folder.samovar(&format!("{command} sql.yaml"));
        if ended.code == 0 { Ok(ended.stdout) } else { Err(ended.stderr) }
    }

    fn samovar(&self, words: &[&str], code: i32, converts: bool) -> Result<Ended, String> {
        let call = |words: &[&str], file: &str, arguments: &str, code| {
            let mut command = self.folder.command("");
            command.env("KETTLE_HOME", self.folder.path("")).env("TZ", "UTC");
            command.args(words).arg(file).env("DB_PASSWORD", crate::servers::PASSWORD);
            if let Some(url) = self.database.filter(|_| file == self.file) {
                command.args(["--connection", &format!("db={url}")]);
            }
            let ended = Ended::of(command.args(arguments.split_whitespace()));
            match ended.code == code {
                true => Ok(ended),
                false => Err(format!("{words:?} ended with {}:\n{}", ended.code, ended.stderr)),
            }
        };
        if !converts {
            return call(words, &self.file, self.arguments, code);
        }
        let yaml = call(&["convert"], &self.file, self.arguments, 0)?.stdout;
        // A result must not depend on how rows are batched or steps are chained.
        let settings =
            if yaml.contains("\nsteps:") { "batch_size: 2\nchaining: false\n" } else { "" };
        std::fs::write(self.folder.path("converted.yaml"), format!("{settings}{yaml}")).unwrap();
        call(words, "converted.yaml", "", code)
    }
}
