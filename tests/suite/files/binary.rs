//! Runs the real binary in a test's folder.

use std::process::Command;

use super::Folder;

pub struct Ended {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let code = output.status.code().unwrap();
        Self { code, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn with_code(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.stderr);
        self
    }
}

impl Folder {
    /// A folder with this text in `job.yaml`.
    pub fn job(yaml: &str) -> Self {
        Self::new().with("job.yaml", yaml)
    }

    /// The arguments are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_samovar"));
        command.args(arguments.split_whitespace()).current_dir(&self.0).env("NO_COLOR", "1");
        command
    }

    pub fn samovar(&self, arguments: &str) -> Ended {
        Ended::of(&mut self.command(arguments))
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }
}
