//! A shell that is given one command at a time, as a reader would type them.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use crate::folder::Folder;

/// Follows the output of each command that succeeds.
const END: &str = "-- the command has ended --";

pub struct Shell {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Shell {
    pub fn new(folder: &Folder) -> Self {
        let mut bash = folder.command("bash");
        let mut child = bash.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut shell = Self { child, output };
        shell.send("exec 2>&1; trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT");
        // So a failure ends it, also in the middle of a loop.
        shell.send("set -e");
        shell
    }

    /// All that the command says. After a failure, the shell has gone.
    pub fn run(&mut self, command: &str) -> Result<String, String> {
        self.send(&format!("{command}\nprintf '\\n{END}\\n'"));
        let mut said = String::new();
        loop {
            match self.line() {
                None => return Err(format!("`{command}` failed:\n{said}")),
                Some(line) if line.trim_end() == END => return Ok(said),
                Some(line) => said += &line,
            }
        }
    }

    /// Leaves a command running until the shell is dropped. Returns the first line that it says.
    pub fn start(&mut self, command: &str) -> String {
        self.send(&format!("{command} &"));
        self.line().unwrap_or_default()
    }

    fn send(&mut self, text: &str) {
        // If it has gone, its output says why.
        _ = writeln!(self.child.stdin.as_ref().unwrap(), "{text}");
    }

    fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        (self.output.read_line(&mut line).unwrap() > 0).then_some(line)
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        while self.line().is_some() {}
        _ = self.child.wait();
    }
}
