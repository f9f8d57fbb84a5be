//! A temporary folder that looks like the repository's root, with the files that snippets name.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with_examples() -> Self {
        let folder = Self::new();
        output(folder.command("cp").args(["-R", &format!("{ROOT}/examples"), "."])).unwrap();
        folder
    }

    pub fn with_inputs() -> Self {
        let (folder, script) = (Self::with_examples(), format!("{ROOT}/tests/manual/inputs.sh"));
        output(folder.command("bash").arg(script)).unwrap();
        folder
    }

    pub fn copy(&self) -> Self {
        let copy = Self::new();
        output(self.command("cp").args(["-R", "."]).arg(copy.0.path())).unwrap();
        copy
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// It finds `samovar` on its path, and none of the user's settings, such as a proxy.
    pub fn command(&self, program: &str) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_samovar")).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command.current_dir(&self.0).env_clear().env("PATH", path).env("HOME", self.0.path());
        command.env("API_TOKEN", "a-token").env("KAFKA_PASSWORD", "a-password");
        command
    }

    /// The arguments are split at spaces.
    pub fn samovar(&self, arguments: &str) -> Result<String, String> {
        output(self.command("samovar").args(arguments.split_whitespace()))
    }
}

/// Standard output if it succeeds, and else all that it said.
pub fn output(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    if output.status.success() { Ok(stdout) } else { Err(stdout + &stderr) }
}

pub fn ensure(holds: bool, otherwise: impl Into<String>) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}
